//! Repositories to measure on.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;

use anyhow::Result;

use crate::lab::Who;
use crate::process::Run;

#[derive(Debug, Clone, Copy)]
pub(super) struct Shape {
    files: usize,
    /// In each of those, of about 40 bytes.
    lines: usize,
    commits: usize,
    /// Of 100 MB that do not compress.
    huge_files: usize,
    /// Half are branches, and half tags.
    refs: usize,
}

pub(super) const SMALL: Shape =
    Shape { files: 200, lines: 50, commits: 50, huge_files: 0, refs: 0 };
pub(super) const LARGE: Shape = Shape { files: 20_000, commits: 5_000, ..SMALL };
pub(super) const TENFOLD: Shape = Shape { files: 200_000, commits: 50_000, ..SMALL };
pub(super) const ODD_SHAPES: [(&str, Shape); 4] = [
    ("50,000 tiny files", Shape { files: 50_000, lines: 1, ..SMALL }),
    ("three files of 100 MB", Shape { huge_files: 3, ..SMALL }),
    ("100,000 commits", Shape { commits: 100_000, lines: 5, ..SMALL }),
    ("10,000 refs", Shape { refs: 10_000, ..SMALL }),
];

/// The first commit adds every file, 50 to a folder; each later one changes one.
fn write_history(stream: &mut impl Write, shape: Shape) -> Result<()> {
    for commit in 0..shape.commits {
        let time = 1_700_000_000 + commit;
        writeln!(stream, "commit refs/heads/main\nmark :{}", commit + 1)?;
        writeln!(stream, "committer Benchmark <benchmark@localhost> {time} +0000\ndata 6\nChange")?;
        let changed = commit * 7919 % shape.files;
        for file in if commit == 0 { 0..shape.files } else { changed..changed + 1 } {
            let line = |line| {
                format!("let value_{line} = combine({file}, {commit}, {});\n", file * 31 + line)
            };
            let content: String = (0..shape.lines).map(line).collect();
            writeln!(stream, "M 100644 inline src/module{}/file{file}.txt", file / 50)?;
            writeln!(stream, "data {}\n{content}", content.len())?;
        }
        for file in (0..shape.huge_files).filter(|_| commit == 0) {
            const BYTES: u64 = 100_000_000;
            writeln!(stream, "M 100644 inline assets/{file}.bin\ndata {BYTES}")?;
            std::io::copy(&mut File::open("/dev/urandom")?.take(BYTES), stream)?;
        }
    }
    for number in 0..shape.refs {
        let (kind, commit) = (["heads", "tags"][number % 2], number % shape.commits + 1);
        writeln!(stream, "reset refs/{kind}/other-{number}\nfrom :{commit}")?;
    }
    Ok(stream.flush()?)
}

pub(super) fn create(lab: &Path, checkout: &Path, shape: Shape) -> Result<()> {
    let input = lab.join("history");
    write_history(&mut BufWriter::new(File::create(&input)?), shape)?;
    Who::User
        .command(lab, "git")
        .args(["init", "--quiet", "--initial-branch=main"])
        .arg(checkout)
        .run()?;
    git(lab, checkout).args(["fast-import", "--quiet"]).stdin(File::open(input)?).run()?;
    git(lab, checkout).args(["reset", "--quiet", "--hard"]).run()
}

pub(super) fn copy(lab: &Path, checkout: &Path, copy: &Path) -> Result<()> {
    Who::User.command(lab, "cp").arg("--archive").args([checkout, copy]).run()?;
    git(lab, copy).args(["update-index", "--refresh"]).run()
}

pub(super) fn commit_count(lab: &Path, checkout: &Path) -> Result<u32> {
    let count = ["rev-list", "--count", "--no-merges", "main", "--branches=bench-*"];
    Ok(git(lab, checkout).args(count).read()?.parse()?)
}

pub(super) fn git(lab: &Path, checkout: &Path) -> std::process::Command {
    let mut git = Who::User.command(lab, "git");
    git.current_dir(checkout);
    git
}
