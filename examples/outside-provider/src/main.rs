//! The whole `cofferdam` command, with `kind = "nerdctl"`.

use cofferdam_cli::{Cli, Context, SandboxSettings};
use cofferdam_core::{Provider, Result};
use cofferdam_nerdctl::Nerdctl;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Settings {
    image: String,
    program: Option<String>,
}

impl SandboxSettings for Settings {
    const KIND: &str = "nerdctl";
    const ABOUT: &str = "A container of containerd's";

    fn build(self, _: &Context) -> Result<impl Provider> {
        Ok(Nerdctl::new(self.program.unwrap_or("nerdctl".into()), self.image))
    }
}

fn main() -> std::process::ExitCode {
    Cli::new().sandbox::<Settings>().main()
}
