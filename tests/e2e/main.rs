//! End-to-end tests, as one program so that they link once.
//!
//! A test below a module named `native`, `docker`, `podman`, `remote`, `ssh`, `kubernetes`, `exec` or `lab`
//! needs that, and is ignored by plain `cargo test`. `cargo xtask test` provides them all.

#[macro_use]
mod support;

mod answers;
mod backlog;
mod backlog_host_code;
mod backlog_settings;
mod bad_input;
mod brakes;
mod careless_agent;
mod chaos;
mod complete_commits;
mod completion;
mod confinement;
mod conformance;
mod container_options;
mod conversations;
mod display;
mod docs;
mod doctor;
mod endings;
mod exec_commands;
mod git_formats;
mod history;
mod history_cache;
mod images;
mod init;
mod interactive;
mod keys;
mod lab;
mod landing;
mod landing_atomicity;
mod large_files;
mod library;
mod looping;
mod meddling;
mod output_streams;
mod prompts;
mod protected_paths;
mod queue;
mod records;
mod recovery;
mod registry;
mod repositories;
mod sandcastle;
mod secrets;
mod setup;
mod setup_cache;
mod steps;
mod strategies;
mod submodules;
mod task_lists;
mod task_states;
