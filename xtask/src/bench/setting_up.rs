//! `init` and the image commands, beside Sandcastle's own.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;

use super::contender::in_checkout;
use super::repository::{self, LARGE, SMALL};
use super::{IMAGE, milliseconds};
use crate::lab::Who;
use crate::process::Run;

const ROUNDS: usize = 3;

/// In the order of their use: a name, and the arguments for Sandcastle and for the CLI.
const COMMANDS: [(&str, [Option<&str>; 2]); 4] = [
    (
        "init",
        [
            Some(
                "init --agent claude-code --sandbox docker --template blank --issue-tracker custom",
            ),
            Some("init --agent claude-code --sandbox docker --template blank --yes"),
        ],
    ),
    ("docker build-image", [Some("docker build-image"); 2]),
    ("docker remove-image", [Some("docker remove-image"); 2]),
    ("image clean", [None, Some("image clean")]),
];

pub(super) fn compare(lab: &Path) -> Result<()> {
    println!("\n| Work | Sandcastle | CLI |\n{}|", "|---".repeat(3));
    let products = [
        (lab.join("node_modules/.bin/sandcastle"), ".sandcastle"),
        (lab.join("bin/cofferdam"), ".cofferdam"),
    ];
    for (size, shape) in [("small", SMALL), ("large", LARGE)] {
        let checkout = Who::User.home(lab).join(format!("new-{size}"));
        repository::create(lab, &checkout, shape)?;
        let mut times = COMMANDS.map(|_| [Vec::new(), Vec::new()]);
        for way in (0..=ROUNDS).flat_map(|_| 0..products.len()) {
            let (program, settings) = (&products[way].0, checkout.join(products[way].1));
            for ((_, arguments), times) in COMMANDS.iter().zip(&mut times) {
                let Some(arguments) = arguments[way] else { continue };
                let (mut command, began) = (in_checkout(lab, program, &checkout), Instant::now());
                command.args(arguments.split(' ')).read()?;
                times[way].push(began.elapsed().as_secs_f64());
                // What `init` wrote needs a network.
                fs::write(settings.join("Dockerfile"), format!("FROM {IMAGE}\nRUN true\n"))?;
            }
            fs::remove_dir_all(settings)?;
        }
        for ((name, _), times) in COMMANDS.iter().zip(times) {
            println!("| `{name}`, {size} | {} |", times.map(milliseconds).join(" | "));
        }
        fs::remove_dir_all(checkout)?;
    }
    Ok(())
}
