//! What Sandcastle cannot be timed beside: floods of text, a huge repository, a wide backlog, and a long history of runs.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::repository::{self, LARGE, SMALL, TENFOLD};
use super::rows::{ASSISTANT_TEXT, COMMIT, Row, flood};
use super::{Contender, measure, median};
use crate::lab::Who;
use crate::process::Run;

const RUNS: usize = 10_000;

pub(super) fn assistant_text(lab: &Path) -> Result<()> {
    let mut seconds = Vec::new();
    for megabytes in [20, 200] {
        let work = format!("{megabytes} MB of assistant text");
        let row =
            Row { prompt: flood(ASSISTANT_TEXT, megabytes), ..Row::new("docker", &work, 0.0) };
        let [cli] = measure(lab, &row, [Contender::Cli])?;
        println!("{}: {:.2} s, {} MB of memory", row.name, cli.seconds, cli.megabytes);
        seconds.push(cli.seconds);
    }
    println!("ten times the text takes {:.1} times as long (target: 10)", seconds[1] / seconds[0]);
    Ok(())
}

pub(super) fn tenfold_repository(lab: &Path) -> Result<()> {
    let of = |shape| {
        measure(
            lab,
            &Row { shape, rounds: 1, ..Row::new("docker", "tenfold", 0.0) },
            [Contender::Cli],
        )
    };
    let ([large], [tenfold]) = (of(LARGE)?, of(TENFOLD)?);
    println!(
        "docker, ten times the large repository: {:.1} s and {} MB, {:.1} times as long (target: 10)",
        tenfold.seconds,
        tenfold.megabytes,
        tenfold.seconds / large.seconds
    );
    Ok(())
}

/// Each agent waits, so that all the sandboxes are open together.
pub(super) fn wide_backlog(lab: &Path) -> Result<()> {
    let row = Row { prompt: format!("sleep 15 && {COMMIT}"), rounds: 1, ..Row::backlog(32, 32) };
    let [cli] = measure(lab, &row, [Contender::Cli])?;
    println!("{}: {:.1} s, {} MB of memory (target: 100)", row.name, cli.seconds, cli.megabytes);
    Ok(())
}

/// The records are copies of a real run's, each in its own folder under its own id.
pub(super) fn listing(lab: &Path) -> Result<()> {
    let checkout = Who::User.home(lab).join("many-runs");
    repository::create(lab, &checkout, SMALL)?;
    let row = Row { iterations: 3, ..Row::new("native", "", 0.0) };
    Contender::Cli.command(lab, &row, &checkout).read()?;
    let runs = checkout.join(".git/cofferdam/runs");
    let real = fs::read_dir(&runs)?.next().context("the run left no record")??;
    let record = fs::read_to_string(real.path().join("record.json"))?;
    for number in 1..RUNS {
        let id = format!("{number:010}");
        fs::create_dir(runs.join(&id))?;
        fs::write(
            runs.join(&id).join("record.json"),
            record.replace(&*real.file_name().to_string_lossy(), &id),
        )?;
    }
    for (args, lines) in [(&["ls"][..], 22), (&["ls", "--all"], RUNS + 1), (&["ls", "--json"], 1)] {
        let time = || {
            let (mut ls, began) =
                (Who::User.command(lab, lab.join("bin/cofferdam")), Instant::now());
            let printed = ls.current_dir(&checkout).args(args).read()?;
            ensure!(
                printed.lines().count() == lines && !printed.contains("unreadable"),
                "{printed:.500}"
            );
            Ok(began.elapsed().as_secs_f64())
        };
        let times = std::iter::repeat_with(time).take(12).collect::<Result<Vec<_>>>()?;
        println!(
            "{} over {RUNS} runs: {:.0} ms (target: 200)",
            args.join(" "),
            1000.0 * median(times)
        );
    }
    Ok(())
}
