//! A sandbox's container, from its configuration to the commands in it.

mod account;
mod configuration;
mod create;
mod exec;
mod machine;
mod spare;

pub(crate) use account::Identity;
pub(crate) use configuration::ID_LABEL;
pub(crate) use create::{restart, start};
pub(crate) use spare::{remove_with_spare, warm_up};
