//! The build script, run on a relay that does not compile.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

use std::env::consts::ARCH;
use std::fs;
use std::process::Command;

#[test]
fn the_build_fails_when_the_relay_does_not_compile() {
    let directory = tempfile::tempdir().unwrap();
    let build_script = directory.path().join("build-script");
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "build.rs", "-o"]).arg(&build_script);
    assert!(rustc.status().unwrap().success());
    fs::create_dir(directory.path().join("relay")).unwrap();
    fs::write(directory.path().join("relay/main.rs"), r#"compile_error!("broken relay");"#)
        .unwrap();

    let output = Command::new(build_script)
        .current_dir(&directory)
        .env("OUT_DIR", directory.path().join("relay"))
        .env("TARGET", format!("{ARCH}-unknown-linux-gnu"))
        .envs([("RUSTC", "rustc"), ("CARGO_CFG_TARGET_OS", "linux")])
        .envs([("CARGO_CFG_TARGET_ARCH", ARCH), ("CARGO_CFG_TARGET_ENV", "gnu")])
        .output()
        .unwrap();
    let stderr_text = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && stderr_text.contains("broken relay"), "{output:?}");
}
