//! Settings and flags that a command cannot honour. Each is rejected or reported, never dropped silently.

use cofferdam::Result;

use crate::args::Limits;
use crate::config::{Config, LandKind};
use crate::{refuse, render};

/// Returns the names in `options` whose flag is true.
fn list_given<const N: usize>(options: [(&'static str, bool); N]) -> Vec<&'static str> {
    options.into_iter().filter_map(|(name, is_given)| is_given.then_some(name)).collect()
}

/// Rejects what `config` or `flags` ask for that only a run with no steps and no attempts provides.
pub(crate) fn reject_single_run_settings(config: &Config, flags: &Limits) -> Result<()> {
    let given = list_given([
        ("`output_tag`", flags.output_tag.is_some() || config.output_tag.is_some()),
        ("`output_schema`", flags.output_schema.is_some() || config.output_schema.is_some()),
        ("`land = \"each-iteration\"`", config.land == Some(LandKind::EachIteration)),
    ]);
    let Some(name) = given.first() else { return Ok(()) };
    refuse(
        format!(
            "{name} does not apply in a backlog, or with steps or attempts: a task lands once, and has no output of its own"
        ),
        "leave it out, or use `cofferdam run` with --no-steps and no attempts; a step may have its own `output_tag`",
    )
}

/// Rejects `command_name`, which takes no steps, if a step of `config` must pass before work lands.
pub(crate) fn reject_gating_steps(config: &Config, command_name: &str, hint: &str) -> Result<()> {
    if config.steps.iter().any(|step| step.is_review() || step.command.is_some()) {
        let message =
            format!("{command_name} would land without the review and command steps in `steps`");
        return refuse(message, hint);
    }
    Ok(())
}

/// Rejects the flags of the agent loop, which an interactive run does not have.
pub(crate) fn reject_loop_flags(flags: &Limits) -> Result<()> {
    let given = list_given([
        ("--max-iterations", flags.max_iterations.is_some()),
        ("--idle-timeout", flags.idle_timeout.is_some()),
        ("--time-limit", flags.time_limit.is_some()),
        ("--budget", flags.budget.is_some()),
        ("--output-tag", flags.output_tag.is_some()),
        ("--output-schema", flags.output_schema.is_some()),
        ("--max-retries", flags.max_retries.is_some()),
    ]);
    let Some(name) = given.first() else { return Ok(()) };
    refuse(
        format!("{name} does not apply to an interactive run"),
        "leave out that or --interactive",
    )
}

/// Prints which limits of `config` an interactive run does not enforce. They are not rejected, since
/// one file serves both kinds of run, and the user at the terminal takes the loop's role.
pub(crate) fn report_loop_settings(config: &Config) {
    let given = list_given([
        ("`budget`", config.budget.is_some()),
        ("`time_limit`", config.time_limit.is_some()),
        ("`idle_timeout`", config.idle_timeout.is_some()),
        ("`output_tag`", config.output_tag.is_some()),
        ("`output_schema`", config.output_schema.is_some()),
        ("`land`", config.land == Some(LandKind::EachIteration)),
    ]);
    if !given.is_empty() {
        render::progress_line(&format!("note: only unattended runs use {}", given.join(", ")));
    }
}
