//! `cofferdam generate`: what shells, `man` and editors need to know of this program.

use std::path::PathBuf;

use clap::CommandFactory;
use cofferdam::{Error, ErrorKind, Result};

use crate::args::CommandLine;
use crate::{config, render};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Product {
    /// Print a shell's completions
    Completions {
        /// The shell that will read them
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    Man {
        /// Where they go, such as ~/.local/share/man/man1
        folder: PathBuf,
    },
    /// Print a JSON Schema for config.toml
    Schema,
}

pub(crate) fn generate(product: Product) -> Result<()> {
    let mut command = CommandLine::command();
    match product {
        Product::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command, "cofferdam", &mut script);
            render::line(String::from_utf8_lossy(&script).trim_end());
        }
        Product::Man { folder } => {
            let written = std::fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(command, &folder));
            written.map_err(|cause| {
                Error::new(
                    ErrorKind::Io,
                    format!("could not write to {}: {cause}", folder.display()),
                )
                .with_hint("name a folder that you may write to")
            })?;
        }
        Product::Schema => render::line(&format!("{:#}", config::schema())),
    }
    Ok(())
}
