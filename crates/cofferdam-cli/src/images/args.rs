//! The arguments of the image commands.

use std::path::PathBuf;

use clap::Args;

use crate::args::Choice;
use crate::builtin::container::EngineKind;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Build the image that a run would use, or remove stale ones
    #[command(subcommand)]
    Image(ImageCommand),
    /// Build or remove this repository's Docker image
    #[command(subcommand, hide = !EngineKind::Docker.is_built_in())]
    Docker(EngineCommand),
    /// Build or remove this repository's Podman image
    #[command(subcommand, hide = !EngineKind::Podman.is_built_in())]
    Podman(EngineCommand),
}

#[derive(Debug, clap::Subcommand)]
pub(crate) enum ImageCommand {
    /// Build the image now, so that the first run need not
    Build {
        #[command(flatten)]
        choice: Box<Choice>,
    },
    /// Remove generated images and cached set-ups that no checkout uses any more, from Docker and Podman
    Clean {
        /// Remove those that are still used, too
        #[arg(long)]
        all: bool,
        /// Take settings from this file [default: .cofferdam/config.toml]
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
    },
}

#[derive(Debug, clap::Subcommand)]
pub(crate) enum EngineCommand {
    /// Build the image from the Dockerfile or Containerfile in .cofferdam
    BuildImage {
        #[command(flatten)]
        target: NamedImage,
        /// Build this file instead, with the current folder as its context
        #[arg(long, visible_alias = "containerfile", value_name = "FILE")]
        dockerfile: Option<PathBuf>,
    },
    /// Remove the image
    RemoveImage {
        #[command(flatten)]
        target: NamedImage,
    },
}

#[derive(Debug, Args)]
pub(crate) struct NamedImage {
    /// The image's name [default: the image setting, or cofferdam:FOLDER after the checkout]
    #[arg(long, value_name = "NAME")]
    pub(crate) image_name: Option<String>,

    /// Take settings from this file [default: .cofferdam/config.toml]
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
}
