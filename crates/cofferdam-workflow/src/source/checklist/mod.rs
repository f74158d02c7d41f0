//! Tasks as a Markdown checklist.

mod identity;
mod items;
mod label;
mod outline;
#[cfg(test)]
mod tests;

use std::path::Path;

use cofferdam::Result;

pub(super) use self::identity::Origin;
use self::identity::{Assignment, assign_ids, has_prompt, read_entry};
use self::items::{Document, Item, parse_document};
use self::outline::Outline;
use super::{ListWarning, TaskList};
use crate::journal::Journal;
use crate::task::validate_task_count;
use crate::{Task, refuse};

/// Whether `text` has a checkbox that starts an item.
pub(super) fn has_items(text: &str) -> bool {
    !parse_document(text).is_ok_and(|document| document.items.is_empty())
}

/// Returns the open items of `text` as tasks. `name` is the list's name in messages, and `root` the repository root.
pub(super) fn load_checklist(
    text: &str,
    name: &str,
    origin: &Origin,
    journal: &Journal,
    root: &Path,
) -> Result<TaskList> {
    let document = parse_document(text).or_else(|problem| {
        refuse(
            format!("{name}, {problem}"),
            "write [ ] to run an item or [x] to skip it, and close each fence and comment",
        )
    })?;
    if document.items.is_empty() {
        let detail =
            document.warnings.first().map(|warning| format!("; {warning}")).unwrap_or_default();
        return refuse(
            format!("{name} is neither JSON Lines nor a checklist{detail}"),
            r#"start each task with "- [ ] ", or write it as {"id": "a", "prompt": "..."}"#,
        );
    }
    validate_task_count(document.items.iter().filter(|item| !item.is_ticked).count())?;
    let outline = Outline::new(text, &document);
    let Document { mut items, warnings: syntax_warnings, .. } = document;
    let Assignment { ids, warnings } = assign_ids(journal, root, origin, &items, &outline)?;
    rejoin_started_items(&mut items, &ids, journal);

    let barriers = outline.build_barriers(&items);
    let open_items =
        items.into_iter().zip(ids).enumerate().filter(|(_, (item, _))| !item.is_ticked);
    let tasks = open_items.map(|(index, (item, id))| Task {
        context: outline.get_context(index),
        ..Task::new(id, item.prompt)
    });
    let syntax_warnings =
        syntax_warnings.into_iter().map(|message| ListWarning { task_id: None, message });
    let warnings = syntax_warnings
        .chain(warnings)
        .map(|warning| ListWarning { message: format!("{name}, {}", warning.message), ..warning });
    Ok(TaskList { tasks: tasks.collect(), barriers, warnings: warnings.collect() })
}

/// Keeps malformed items in the prompt of the item above, if `journal` shows that an agent was given them that way.
fn rejoin_started_items(items: &mut [Item], ids: &[String], journal: &Journal) {
    let mut is_rejoined = false;
    for (item, id) in items.iter_mut().zip(ids) {
        if item.is_split_off {
            item.is_ticked |= is_rejoined;
            continue;
        }
        let started_prompt = item.unsplit_prompt.take_if(|prompt| {
            read_entry(journal, id).is_some_and(|entry| has_prompt(&entry, prompt))
        });
        is_rejoined = started_prompt.is_some();
        if let Some(prompt) = started_prompt {
            item.prompt = prompt;
        }
    }
}
