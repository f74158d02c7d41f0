//! `cargo xtask dist`.

use std::fs;

use anyhow::{Context, Result};

use crate::cargo::{build, cargo, workspace};
use crate::process::{Run, command};

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "bash-completion/completions/cofferdam"),
    ("fish", "fish/vendor_completions.d/cofferdam.fish"),
    ("zsh", "zsh/site-functions/_cofferdam"),
];

/// The archive is laid out as a prefix such as `~/.local` is.
pub(crate) fn run() -> Result<()> {
    let built = build(cargo("build --locked --release --package cofferdam-cli"))?;
    let program = built.get("cofferdam").context("the CLI was not built")?;
    let target = command!("rustc", "--print", "host-tuple").read()?;
    let name = format!("cofferdam-{}-{target}", env!("CARGO_PKG_VERSION"));
    let staging = tempfile::tempdir()?;
    let (prefix, share) = (staging.path().join(&name), staging.path().join(&name).join("share"));

    let generated = COMPLETIONS.map(|(shell, path)| (vec!["completions", shell], path));
    for (words, path) in
        generated.into_iter().chain([(vec!["schema"], "cofferdam/config.schema.json")])
    {
        let (text, path) = (command!(program, "generate").args(words).read()?, share.join(path));
        fs::create_dir_all(path.parent().context("a file is in a folder")?)?;
        fs::write(path, text + "\n")?;
    }
    command!(program, "generate", "man", share.join("man/man1")).run()?;
    let (bin, doc) = (prefix.join("bin"), share.join("doc/cofferdam"));
    [&bin, &doc].into_iter().try_for_each(fs::create_dir_all)?;
    fs::copy(program, bin.join("cofferdam"))?;
    command!("cp", "-R", "README.md", "CHANGELOG.md", "LICENSE", "docs", doc)
        .current_dir(workspace())
        .run()?;

    let archive = program.with_file_name(format!("{name}.tar.gz"));
    command!("tar", "-czf", &archive, "-C", staging.path(), name).run()?;
    println!("{}", archive.display());
    Ok(())
}
