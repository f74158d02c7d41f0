//! All that Cofferdam itself says to an agent.

use super::Job;

/// Follows a wait for the model's service, in the same conversation.
pub(super) const CONTINUE_AFTER_WAIT: &str =
    "The model's service was unavailable for a while. Continue from where you stopped.";

/// Returns how a model must report completion and give up. `prompt_has_signal` is whether the
/// user's prompt says when to give the completion signal.
pub(super) fn build_signal_instructions(job: &Job, prompt_has_signal: bool) -> String {
    let options = &job.options;
    let completion = &options.completion_signals[0];
    let mut text = "You are running unattended: nobody can answer a question, and your work is \
                    accepted only if you report that it is complete."
        .to_owned();
    text += &match &job.examiner {
        _ if prompt_has_signal => {
            " Give the completion signal that the task names only when the task says to, as the \
             last line of your last message."
                .to_owned()
        }
        Some(examiner) => format!(
            " A valid answer between <{0}> and </{0}> reports that the task is complete.",
            examiner.tag()
        ),
        None => format!(
            " If, and only if, the whole task is done, make {completion} the last line of your \
             last message."
        ),
    };
    if prompt_has_signal || options.max_iterations > 1 {
        text += " If work remains that a later session can do, say what it is, and give no signal.";
    }
    if let Some(give_up) = options.give_up_signals.first() {
        text += &format!(
            " If you cannot do the task, or need an answer from a person, say why and make \
             {give_up} the last line."
        );
    }
    text + " Do not quote a signal anywhere else."
}

/// Returns the question for a model whose last message gave no clear signal.
pub(super) fn build_completion_question(job: &Job, prompt_has_signal: bool) -> String {
    let completion = &job.options.completion_signals[0];
    let condition = match prompt_has_signal {
        true => "the task's condition for the completion signal holds",
        false => "the whole task is done",
    };
    let give_up = job.options.give_up_signals.first();
    let give_up = give_up.map(|signal| format!(", and make {signal} the last line"));
    format!(
        "Your last message did not clearly report whether you have finished. If {condition}, reply \
         with only {completion}. Otherwise say what remains and why{}.",
        give_up.unwrap_or_default()
    )
}

/// Returns the request to a model whose commits lack what `omissions` describes.
pub(super) fn build_commit_request(omissions: &str) -> String {
    format!(
        "Only commits are accepted, and {omissions}. Commit what belongs to the work, and delete or \
         revert the rest. Change nothing else."
    )
}

/// Returns the feedback on a failed check. `failure` has the command and the end of its output.
pub(super) fn build_check_feedback(failure: &str, has_uncommitted_files: bool) -> String {
    let uncommitted = match has_uncommitted_files {
        true => " It saw only committed files, and some of yours are not committed.",
        false => "",
    };
    format!(
        "The work so far does not pass its check.{uncommitted} Fix the cause and commit.\n\n{failure}"
    )
}

/// Returns the feedback on any other `reason` for which the work cannot land.
pub(super) fn build_rejection_feedback(reason: &str) -> String {
    format!("The work so far cannot land. Fix the cause and commit.\n\n{reason}")
}

/// Returns each `<promise>` element in `prompt` that is not one of the job's signals.
pub(super) fn find_unknown_promises<'a>(job: &Job, prompt: &'a str) -> Vec<&'a str> {
    const END_TAG: &str = "</promise>";
    let options = &job.options;
    let is_known = |element: &str| {
        let mut signals = options.completion_signals.iter().chain(&options.give_up_signals);
        signals.any(|signal| signal.contains(element))
    };
    let elements = prompt.split_inclusive(END_TAG).filter(|part| part.ends_with(END_TAG));
    let elements = elements.filter_map(|part| Some(&part[part.rfind("<promise>")?..]));
    let mut unknown: Vec<&str> = elements
        .filter(|element| element.len() <= super::job::MAX_SIGNAL_BYTES && !is_known(element))
        .collect();
    unknown.sort_unstable();
    unknown.dedup();
    unknown
}
