//! What adapters share in starting their programs.

use cofferdam_core::{Command, Conversations, Installation, Interface, Launch, Transcripts};

/// The version that Cofferdam is tested with, and puts in the images that it makes.
pub(crate) fn pinned(program: &str, node: Option<(u32, u32)>) -> Option<Installation> {
    let mut pins = include_str!("../versions.txt").lines().filter_map(|line| line.split_once(' '));
    let (_, package) = pins.find(|(name, _)| *name == program)?;
    Some(Installation { package: package.to_owned(), program: program.to_owned(), node })
}

pub(crate) fn portable(
    fetch: &str,
    restore: &str,
    newest: &str,
    resume_command: &str,
) -> Conversations {
    let [fetch, restore, resume_command] = [fetch, restore, resume_command].map(str::to_owned);
    Conversations::Anywhere(Transcripts {
        fetch,
        restore,
        newest: Some(newest.to_owned()),
        resume_command,
    })
}

/// `command`, started by a script that gets `values` and then the command as its arguments. The
/// script can use the functions of `launch_helpers.sh`.
pub(crate) fn through(script: &str, values: &[&str], command: Command) -> Command {
    let script = [include_str!("launch_helpers.sh"), script].concat();
    Command::shell(script).args(values.iter().copied()).args(command.argv).envs(&command.env)
}

/// A prompt that starts with a slash would be taken for one of the program's own commands, which
/// succeeds without asking the model.
pub(crate) fn as_task(prompt: String) -> String {
    if prompt.trim_start().starts_with('/') { format!("Task:\n{prompt}") } else { prompt }
}

/// There, a program need not ask whether to trust the workspace, as it would in every new home.
pub(crate) fn is_attended_in_sandbox(launch: &Launch) -> bool {
    matches!(launch.interface, Interface::Terminal { is_confined: true, .. })
}

/// A person's first message, in a form that cannot pass for a flag, a file or a subcommand.
pub(crate) fn opening_message(launch: &Launch) -> Option<String> {
    let Interface::Terminal { prompt: Some(prompt), .. } = &launch.interface else { return None };
    let is_plain = !prompt.starts_with(['-', '@', '!']) && prompt.contains(char::is_whitespace);
    Some(if is_plain { as_task(prompt.clone()) } else { format!("Task:\n{prompt}") })
}
