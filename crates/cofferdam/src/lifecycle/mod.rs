//! The one lifecycle. Every entry point makes a [`Plan`], and a supervisor task then opens a
//! session, serves runs and commands in it, and closes it.

mod agent_loop;
mod answering;
mod archive;
mod attendance;
mod brakes;
mod cancel;
mod commands;
mod completion;
mod conversations;
mod copy;
mod delivery;
mod door;
mod events;
mod expansion;
mod folder;
mod hooks;
mod iteration;
mod job;
mod judge;
mod machine;
mod network;
mod opening;
mod plan;
mod recovery;
mod redact;
mod rent;
mod requests;
mod resumption;
mod saving;
mod session;
mod setup;
mod supervisor;
mod task;
mod trial;
mod turn;
mod verdict;

pub(crate) use commands::Errand;
pub(crate) use door::knock;
pub(crate) use job::Job;
pub(crate) use plan::{Plan, refuse, validate_named_branch};
pub(crate) use recovery::{demolish, recover, shell_in_kept};
pub(crate) use redact::Redactor;
pub(crate) use supervisor::{Request, Start, Transfer, supervise};
pub(crate) use task::Task;
pub(crate) use trial::{check_agent, find_keys, try_empty_sandbox};
