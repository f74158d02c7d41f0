//! The vault against real git, with a plain folder as the sandbox.

mod bench;
mod branches;
mod limits;
mod recovery;
mod round_trip;
