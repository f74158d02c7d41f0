//! Compiles the relay for the system that this crate is built for. If the relay does not support
//! that system, the file is empty, and a sandbox's relay is compiled in a container.

use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::{env, fs, io};

fn main() -> io::Result<ExitCode> {
    println!("cargo::rerun-if-changed=relay");
    let cargo_says = |name| env::var(name).expect("cargo sets this");
    let program = PathBuf::from(cargo_says("OUT_DIR")).join("relay");
    if cargo_says("CARGO_CFG_TARGET_OS") != "linux"
        || !matches!(&*cargo_says("CARGO_CFG_TARGET_ARCH"), "x86_64" | "aarch64")
    {
        fs::write(&program, "")?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut rustc = Command::new(cargo_says("RUSTC"));
    rustc.args(include_str!("relay/flags.txt").split_whitespace());
    rustc.arg("-Clink-arg=-nostartfiles");
    // Or rustc would add musl's own start files.
    rustc
        .args((cargo_says("CARGO_CFG_TARGET_ENV") == "musl").then_some("-Clink-self-contained=no"));
    rustc.args(["--target", &cargo_says("TARGET")]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    if rustc.args(["relay/main.rs", "-o"]).arg(&program).status()?.success() {
        return Ok(ExitCode::SUCCESS);
    }
    println!("cargo::error=the relay did not compile for {}", cargo_says("TARGET"));
    Ok(ExitCode::FAILURE)
}
