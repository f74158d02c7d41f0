//! The user's toolchains work in the native sandbox, and the secrets beside them stay out.
//! Cargo works with the set-up cache.
//!
//! Rustup is the real one. Node and Python are the real programs, laid out as nvm and pyenv do.

use crate::support::{Project, Sandbox, assert_contains};

pub(super) fn add_rustup(project: &mut Project) {
    project.sh("cd; mkdir -p .cargo/bin; cp $COFFERDAM_LAB/bin/rustup .cargo/bin; ln -s rustup .cargo/bin/cargo; ln -s rustup .cargo/bin/rustc; \
                ln -s $COFFERDAM_LAB/rustup .rustup");
    project.set("PATH", format!("{}/.cargo/bin:/usr/bin:/bin", project.home().display()));
    project.variables.extend(std::env::vars().filter(|(name, _)| name == "RUSTUP_TOOLCHAIN"));
}

fn reply(install: &str, search_path: &str, prompt: &str) -> String {
    let mut project = Project::new(Sandbox::Native);
    add_rustup(&mut project);
    project.sh(&format!("cd; {install}"));
    let home = project.home().display().to_string();
    project.set("PATH", format!("{}:/usr/bin:/bin", search_path.replace('~', &home)));
    project
        .run(&[&prompt.replace('~', &home)])
        .is("no-changes", "completed")
        .text("/reply")
        .replace(&home, "~")
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn cargo_under_rustup() {
    let install = "echo token >.cargo/credentials.toml";
    let prompt = "cd /tmp; cargo new -q hello; cd hello; cargo run -q; ls ~/.cargo; touch ~/.cargo/bin/x || echo read-only";
    assert_eq!(reply(install, "~/.cargo/bin", prompt), "Hello, world!\nbin\nread-only");
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn node_under_nvm() {
    let install = r#"echo token >.npmrc; mkdir -p .nvm/versions/node/v1; cd .nvm/versions/node/v1; mkdir -p bin etc lib/node_modules/tool
        cp "$(command -v node)" bin; echo token >etc/npmrc; ln -s ../lib/node_modules/tool/cli.js bin/tool; cd lib/node_modules/tool
        printf '#!/usr/bin/env node\nconsole.log(process.execPath, require("./word"), require("os").userInfo().username)' >cli.js
        echo 'module.exports = "works"' >word.js; chmod +x cli.js"#;
    let reply =
        reply(install, "~/.nvm/versions/node/v1/bin", "tool; ls -A ~; ls ~/.nvm/versions/node/v1");
    assert_eq!(reply, "~/.nvm/versions/node/v1/bin/node works agent\n.nvm\nbin\nlib");
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn python_under_pyenv() {
    let install = r#"echo token >.pypirc; mkdir -p .pyenv/shims .pyenv/libexec .pyenv/versions/3/bin .pyenv/versions/3/lib; cd .pyenv; echo 3 >version
        cp /usr/bin/python3 versions/3/bin/python; cp -r "$(/usr/bin/python3 -c 'import os; print(os.path.dirname(os.__file__))')" versions/3/lib
        printf '#!/bin/sh\nexport PYENV_ROOT="%s"\nexec "$PYENV_ROOT/libexec/pyenv" python "$@"' "$PWD" >shims/python
        printf '#!/bin/sh\nname=$1; shift; exec "$PYENV_ROOT/versions/$(cat "$PYENV_ROOT/version")/bin/$name" "$@"' >libexec/pyenv
        chmod +x shims/python libexec/pyenv"#;
    let reply = reply(
        install,
        "~/.pyenv/shims",
        "python -c 'import json, ssl, sys; print(sys.prefix)'; ls -A ~",
    );
    assert_eq!(reply, "~/.pyenv/versions/3\n.pyenv");
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn the_setup_cache_spares_cargo_a_dependency_and_never_a_changed_source() {
    let mut project = Project::new(Sandbox::Docker);
    add_rustup(&mut project);
    project.sh(r#"for name in ../dependency ../inner; do cargo new -q --lib $name; done
        (cd ../inner; git add -A; git commit -qm Start)
        git -c protocol.file.allow=always submodule add -q ../inner; mkdir src; commit src/lib.rs ''
        commit .gitignore '/target'; commit Cargo.lock 'version = 4'
        printf '[package]\nname = "own"\nedition = "2021"\n[dependencies]\n' >Cargo.toml
        printf 'dependency.path = "/dependency"\ninner.path = "inner"\n' >>Cargo.toml
        git add -A; git commit -qm Depend"#);
    let sysroot = project.sh("realpath $(rustc --print sysroot)");
    project.configure_sandbox(
        "setup_cache = 'Cargo.toml'\nenv.PATH = '/rust/bin:/usr/bin:/bin'\n\
         hooks.sandbox.on_sandbox_ready = 'cargo build --offline'",
        &format!(
            "{}\nmounts = [{{ host_path = {sysroot:?}, sandbox_path = '/rust', readonly = true }},\
             {{ host_path = '../dependency', sandbox_path = '/dependency', readonly = true }}]",
            Sandbox::Docker.settings()
        ),
    );
    let build =
        "cargo build --offline 2>&1 | grep -Eo '^ *Compiling [a-z]+|^error: changed' | xargs";
    assert_eq!(project.run(&[build]).reply(), "");

    project.sh(r#"commit src/lib.rs 'compile_error!("changed");'"#);
    let second = project.run(&[build]);
    assert_contains(&second.stderr, "restored the set-up from the cache");
    assert_eq!(second.reply(), "Compiling inner Compiling own error: changed");
}
