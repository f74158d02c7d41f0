//! Commands on the host, with the user's whole environment. They end with Cofferdam, however that ends.

use std::path::Path;
use std::time::Duration;

use cofferdam::{Command, Env, Error, ErrorKind, Result, RunId};
use cofferdam_core::MAX_TEXT_BYTES;
use cofferdam_core::host::{Holders, HostMachine};
use cofferdam_core::runner::{Output, Runner};
use cofferdam_git::users_environment;

use crate::checkout_copy::CheckoutCopy;
use crate::shop::Shop;
use crate::starting_commit::{
    copy_checkout_if_needed, find_starting_commit, list_previous_task_ids,
};

const TIME_LIMIT: Duration = Duration::from_secs(10 * 60);
const MAX_COMPLAINT_BYTES: usize = 4096;

/// Runs it at the top of the checkout, and returns what it prints. `name` is for messages.
pub(crate) async fn run(shop: &Shop, name: &str, command: Command, input: &str) -> Result<String> {
    run_in_directory(shop, shop.repository.root(), name, command, input).await
}

/// Runs the user's `command` that lists the tasks, and returns its stdout. It does not see what the
/// agents of earlier backlogs have landed.
pub(crate) async fn run_list_command(shop: &Shop, command: Command) -> Result<String> {
    let commit = find_starting_commit(shop, list_previous_task_ids(shop)).await?;
    let mut copy = copy_checkout_if_needed(shop, &commit, false).await?;
    run_user_command(shop, copy.as_mut(), "the command that lists the tasks", command).await
}

/// Runs the user's `on_delivered` command. It does not see what this backlog's agents have landed.
pub(crate) async fn run_delivery_command(shop: &Shop, command: Command) -> Result<()> {
    let mut copy = match shop.checkout_copy.get() {
        Some(copy) => Some(copy.lock().await),
        None => None,
    };
    run_user_command(shop, copy.as_deref_mut(), "`on_delivered`", command).await.map(drop)
}

/// Runs `command` in `copy`, or in the checkout if that is `None`, and returns its stdout.
async fn run_user_command(
    shop: &Shop,
    copy: Option<&mut CheckoutCopy>,
    name: &str,
    command: Command,
) -> Result<String> {
    let checkout = shop.repository.root().to_string_lossy();
    let command = command.envs(&Env::from_iter([("COFFERDAM_CHECKOUT", &*checkout)]));
    let Some(copy) = copy else { return run(shop, name, command, "").await };
    let result = run_in_directory(shop, copy.root(), name, command, "").await;
    let applied = copy.apply_changes(name).await;
    result.and_then(|stdout| applied.map(|()| stdout))
}

async fn run_in_directory(
    shop: &Shop,
    directory: &Path,
    name: &str,
    command: Command,
    input: &str,
) -> Result<String> {
    let (holders, id) = (Holders::default(), RunId::generate());
    let unasking = Env::from_iter([("GIT_TERMINAL_PROMPT", "0"), ("GH_PROMPT_DISABLED", "1")]);
    let machine =
        HostMachine::start(&holders, &id, directory, users_environment().overlaid(&unasking))?;
    let runner = Runner::new(&id, Box::new(machine));
    let failed = |how: String| {
        Error::new(ErrorKind::Command, format!("{name} {how}").trim_end())
            .with_hint("see that it works in your own shell, with no questions asked")
    };
    let running = async {
        let mut task = runner.start(command, input.to_owned().into()).await?;
        let (mut printed, mut complaint) = (Vec::new(), Vec::new());
        while printed.len() <= MAX_TEXT_BYTES {
            match task.next().await? {
                Output::Stdout(bytes) => printed.extend(bytes),
                Output::Stderr(bytes) => {
                    complaint.extend(bytes.iter().take(MAX_TEXT_BYTES - complaint.len()))
                }
                Output::Exit(status) if status.success() => {
                    return Ok(String::from_utf8_lossy(&printed).into_owned());
                }
                Output::Exit(status) => {
                    return Err(failed(format!(
                        "ended with {status}\n{}",
                        shop.redactor
                            .excerpt(&String::from_utf8_lossy(&complaint), MAX_COMPLAINT_BYTES)
                    )));
                }
            }
        }
        Err(failed("printed more than the limit of 16 MiB".into()))
    };
    let ended =
        shop.backlog.cancel.run_until_cancelled(tokio::time::timeout(TIME_LIMIT, running)).await;
    holders.end(&id).await?;
    ended
        .ok_or_else(Error::cancelled)?
        .unwrap_or_else(|_| Err(failed("did not end in ten minutes".into())))
}

/// Removes a host command's output from `error` before it is stored, since that may contain any of
/// the user's secrets.
pub(crate) fn strip_command_output(mut error: Error) -> Error {
    if error.kind == ErrorKind::Command {
        error.message = error.message.lines().next().unwrap_or_default().to_owned();
    }
    error
}
