//! Tests of real third-party programs. They run only in the lab, which has no route out.

mod agents;
mod brokering;
mod claude_code;
mod completion;
mod default_sandbox;
mod egress;
mod engine_outages;
mod engines;
mod generated_images;
mod git_versions;
mod hetzner;
mod instructions;
mod kubernetes;
mod model_errors;
mod outside_provider;
mod relay;
mod ssh_hosts;
mod toolchains;
mod vm_commands;
mod web;
mod workflows;

use std::path::PathBuf;

fn folder() -> PathBuf {
    crate::support::lab().expect("this test runs only in the lab: cargo xtask test")
}
