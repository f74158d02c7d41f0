//! What is on disk about runs, and what can be done with one afterwards.

mod backlog_task;
mod branches;
mod claim;
mod diff;
mod discard;
mod gc;
mod land;
mod log;
mod past_run;
mod record;
mod secrets;
mod state;
mod summary;

pub(crate) use backlog_task::BacklogTask;
pub(crate) use branches::{Tips, parking_branches, run_parked_on};
pub(crate) use claim::{Claim, interrupted};
pub use diff::{ChangedFile, Diff};
pub use discard::{DeletedRef, Discarded};
pub use gc::{Collected, Gc};
pub use land::{LandRun, Landed};
pub(crate) use log::{EVENTS_FILE, RAW_FILE};
pub use log::{Log, Logged};
pub use past_run::{Details, PastCommit, PastRun};
pub(crate) use record::{FORMAT_VERSION, Fate, Record, Workspace};
pub use state::{Override, State};
pub use summary::Summary;
pub(crate) use summary::{ids, list};
