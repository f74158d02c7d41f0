//! Gives each checklist item an id that survives edits to its list, and that no other item has.
//!
//! An item has no id of its own, so the journal keeps a registry of the ids given to each list.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use cofferdam::Result;
use cofferdam_core::{IoContext, cache};
use serde::{Deserialize, Serialize};

use super::items::Item;
use super::outline::Outline;
use crate::Task;
use crate::journal::{self, Entry, Journal, Latest};
use crate::source::ListWarning;

const MAX_SLUG_BYTES: usize = 32;
const MAX_REWORDING_WARNINGS: usize = 20;
const COMMAND_KEY_PREFIX: &str = "command:";

/// Where a checklist comes from.
pub(in crate::source) enum Origin<'a> {
    File(&'a Path),
    Command(&'a str),
}

impl Origin<'_> {
    /// Returns the registry's key: a path relative to `root` where possible, or a digest, since a command may hold a secret.
    fn to_key(&self, root: &Path) -> String {
        match self {
            Self::Command(command) => format!("{COMMAND_KEY_PREFIX}{}", cache::digest(command)),
            Self::File(path) => {
                let path = fs::canonicalize(path).unwrap_or_else(|_| PathBuf::from(path));
                path.strip_prefix(root).unwrap_or(&path).to_string_lossy().into_owned()
            }
        }
    }
}

/// The id of one item, with digests of what identifies the item.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    id: String,
    first_line: String,
    headings: String,
    prompt: String,
    /// Whether the list had the item when it was last read.
    is_listed: bool,
}

/// The records of each list: those of removed items, and then the others in list order.
type Registry = BTreeMap<String, Vec<Record>>;

/// The id of each item, and what the user should know about how they were matched.
pub(super) struct Assignment {
    pub(super) ids: Vec<String>,
    pub(super) warnings: Vec<ListWarning>,
}

/// Assigns ids to `items`, and stores them in `journal`. `root` is the repository root.
pub(super) fn assign_ids(
    journal: &Journal,
    root: &Path,
    origin: &Origin,
    items: &[Item],
    outline: &Outline,
) -> Result<Assignment> {
    let path = journal.get_checklists_path();
    let _lock = lock_registry(&path)?;
    let mut registry = journal::read::<Registry>(&path)?.unwrap_or_default();
    let list_key = origin.to_key(root);
    let build_record = |(index, item): (usize, &Item)| Record {
        id: String::new(),
        first_line: cache::digest(get_first_line(item).to_lowercase()),
        headings: cache::digest(outline.get_heading_path(index)),
        prompt: cache::digest(&item.prompt),
        is_listed: true,
    };
    let records: Vec<Record> = items.iter().enumerate().map(build_record).collect();
    let previous_key = match registry.contains_key(&list_key) {
        true => Some(list_key.clone()),
        false => find_renamed_list(&registry, root, &records),
    };
    let mut taken_ids: HashSet<String> =
        registry.values().flatten().map(|record| record.id.clone()).collect();
    let previous = previous_key.as_ref().and_then(|key| registry.remove(key));
    let mut matcher = Matcher {
        journal,
        items,
        records,
        unmatched: previous.clone().unwrap_or_default(),
        warnings: Vec::new(),
    };
    matcher.match_previous_records();
    let new_indexes = matcher.generate_ids(&list_key, &mut taken_ids);
    matcher.warn_of_rewording(&new_indexes, &taken_ids, previous.is_none());

    let Matcher { records, unmatched, warnings, .. } = matcher;
    let ids = records.iter().map(|record| record.id.clone()).collect();
    let removed = unmatched.into_iter().map(|record| Record { is_listed: false, ..record });
    let current: Vec<Record> = removed.chain(records).collect();
    if previous.as_ref() != Some(&current) || previous_key.as_ref() != Some(&list_key) {
        registry.insert(list_key, current);
        journal::write(&path, &registry)?;
    }
    Ok(Assignment { ids, warnings })
}

/// Locks the registry at `path` until the file is dropped, so that two backlogs do not assign one id.
fn lock_registry(path: &Path) -> Result<File> {
    let lock_path = path.with_extension("lock");
    let file = journal::make_room_for(&lock_path).and_then(|()| File::create(&lock_path));
    file.and_then(|file| file.lock().map(|()| file)).doing("lock", &lock_path)
}

/// Returns the key of a list that no longer exists and most of whose items are in `records`.
fn find_renamed_list(registry: &Registry, root: &Path, records: &[Record]) -> Option<String> {
    let first_lines: HashSet<&str> = records.iter().map(|record| &*record.first_line).collect();
    let missing_lists = registry
        .iter()
        .filter(|(key, _)| key.starts_with(COMMAND_KEY_PREFIX) || !root.join(key).is_file());
    let scored = missing_lists
        .filter_map(|(key, previous)| Some((count_majority(previous, &first_lines)?, key)));
    scored.max().map(|(_, key)| key.clone())
}

/// Counts the listed records of `previous` that are in `first_lines`. Returns `None` unless they are more than half.
fn count_majority(previous: &[Record], first_lines: &HashSet<&str>) -> Option<usize> {
    let listed = previous.iter().filter(|record| record.is_listed);
    let shared_count =
        listed.clone().filter(|record| first_lines.contains(&*record.first_line)).count();
    (shared_count * 2 > listed.count()).then_some(shared_count)
}

struct Matcher<'a> {
    journal: &'a Journal,
    items: &'a [Item],
    /// One for each item. The id is empty until it is assigned.
    records: Vec<Record>,
    /// The list's previous records that no item has matched.
    unmatched: Vec<Record>,
    warnings: Vec<ListWarning>,
}

impl Matcher<'_> {
    fn match_previous_records(&mut self) {
        let surviving_sections = self.find_surviving_sections();
        self.match_by(|record| Some(format!("{}{}", record.prompt, record.headings)));
        self.match_by(|record| Some(format!("{}{}", record.first_line, record.headings)));
        // An item was moved, or its heading was edited. If its section was replaced by another, it is new work.
        let journal = self.journal;
        let moved_indexes = self.match_by(|record| {
            let is_candidate = record.is_listed
                && (surviving_sections.contains(&record.headings)
                    || read_done_entry(journal, &record.id).is_none());
            is_candidate.then(|| record.first_line.clone())
        });
        self.warn_of_skipped(&moved_indexes, "was done under another heading");
    }

    /// Returns the `headings` of the previous sections that still exist, or most of whose items are in new sections.
    fn find_surviving_sections(&self) -> HashSet<String> {
        let listed: Vec<Record> =
            self.unmatched.iter().filter(|record| record.is_listed).cloned().collect();
        let previous_sections: HashSet<&str> =
            listed.iter().map(|record| &*record.headings).collect();
        let in_new_sections =
            self.records.iter().filter(|record| !previous_sections.contains(&*record.headings));
        let first_lines = in_new_sections.map(|record| &*record.first_line).collect();
        let sections = listed.chunk_by(|left, right| left.headings == right.headings);
        let renamed = sections.filter(|section| count_majority(section, &first_lines).is_some());
        renamed
            .map(|section| &section[0])
            .chain(&self.records)
            .map(|record| record.headings.clone())
            .collect()
    }

    /// Gives items the ids of the unmatched records with the same `get_key`, and returns the indexes of those items.
    fn match_by(&mut self, get_key: impl Fn(&Record) -> Option<String>) -> Vec<usize> {
        let mut groups: HashMap<String, (Vec<usize>, Vec<usize>)> = HashMap::new();
        for (index, key) in self
            .unmatched
            .iter()
            .enumerate()
            .filter_map(|(index, record)| Some((index, get_key(record)?)))
        {
            groups.entry(key).or_default().0.push(index);
        }
        for (index, record) in
            self.records.iter().enumerate().filter(|(_, record)| record.id.is_empty())
        {
            if let Some((_, item_indexes)) = get_key(record).and_then(|key| groups.get_mut(&key)) {
                item_indexes.push(index);
            }
        }
        let mut matched_indexes = Vec::new();
        for (record_indexes, item_indexes) in groups.into_values() {
            // If one of several identical items was deleted, assume the first: it finishes first.
            let deleted_count = record_indexes.len().saturating_sub(item_indexes.len());
            for (&record_index, item_index) in
                record_indexes[deleted_count..].iter().zip(item_indexes)
            {
                self.records[item_index].id = std::mem::take(&mut self.unmatched[record_index].id);
                matched_indexes.push(item_index);
            }
        }
        self.unmatched.retain(|record| !record.id.is_empty());
        matched_indexes
    }

    /// Gives each remaining item an id that is not in `taken_ids`, and returns the indexes of those with no journal entry.
    ///
    /// The short id comes from the first line alone, and is the one in journals that predate the registry.
    fn generate_ids(&mut self, list_key: &str, taken_ids: &mut HashSet<String>) -> Vec<usize> {
        let mut candidates = Vec::new();
        for (index, item) in
            self.items.iter().enumerate().filter(|&(index, _)| self.records[index].id.is_empty())
        {
            let slug = build_slug(get_first_line(item));
            let short_id = format!("{slug}{}", &self.records[index].first_line[..6]);
            let entry = read_entry(self.journal, &short_id);
            let prompts = [Some(&item.prompt), item.unsplit_prompt.as_ref()];
            let has_other_prompt = entry.as_ref().is_some_and(|entry| {
                !prompts.into_iter().flatten().any(|prompt| has_prompt(entry, prompt))
            });
            // Of the items that share a short id, the first in this order gets it.
            candidates.push((
                has_other_prompt,
                item.is_ticked,
                index,
                entry.is_some(),
                short_id,
                slug,
            ));
        }
        candidates.sort();
        let mut adopted_indexes = Vec::new();
        let mut new_indexes = Vec::new();
        let mut duplicate_counts: HashMap<String, usize> = HashMap::new();
        for (_, _, index, has_entry, mut id, slug) in candidates {
            let record = &mut self.records[index];
            let is_adopted = has_entry && !taken_ids.contains(&id);
            if is_adopted { &mut adopted_indexes } else { &mut new_indexes }.push(index);
            let seed = format!("{list_key}\n{}{}", record.headings, record.first_line);
            while !taken_ids.insert(id.clone()) {
                let duplicate_count = duplicate_counts.entry(seed.clone()).or_default();
                *duplicate_count += 1;
                id = format!("{slug}{}", &cache::digest(format!("{seed}{duplicate_count}"))[..10]);
            }
            record.id = id;
        }
        self.warn_of_skipped(
            &adopted_indexes,
            "was done by a backlog that did not record its list",
        );
        new_indexes
    }

    /// Adds one warning for the open items at `indexes` that are done, since they were matched by first line alone.
    fn warn_of_skipped(&mut self, indexes: &[usize], reason: &str) {
        let is_skipped = |&index: &usize| {
            !self.items[index].is_ticked
                && read_done_entry(self.journal, &self.records[index].id).is_some()
        };
        let skipped_indexes: BTreeSet<usize> = indexes.iter().copied().filter(is_skipped).collect();
        let Some(&first_index) = skipped_indexes.first() else { return };
        let others = match skipped_indexes.len() - 1 {
            0 => String::new(),
            count => format!(", like {count} more"),
        };
        self.warn(first_index, format!("this item is skipped{others}, since one with its text {reason}; reword it if it is new work"));
    }

    /// Warns of each finished item that was removed while one of the items at `new_indexes` was added.
    fn warn_of_rewording(
        &mut self,
        new_indexes: &[usize],
        taken_ids: &HashSet<String>,
        is_unregistered: bool,
    ) {
        if new_indexes.is_empty() {
            return;
        }
        let removed_ids: Vec<String> = if is_unregistered {
            // The latest backlog may have been this list, before the registry existed.
            let latest = journal::read::<Latest>(&self.journal.latest()).ok().flatten();
            let ids = latest.into_iter().flat_map(|latest| latest.tasks).map(|report| report.task);
            ids.filter(|id| !taken_ids.contains(id)).collect()
        } else {
            self.unmatched
                .iter()
                .filter(|record| record.is_listed)
                .map(|record| record.id.clone())
                .collect()
        };
        let journal = self.journal;
        let finished =
            removed_ids.iter().filter_map(|id| Some((id, read_done_entry(journal, id)?.title)));
        for (id, title) in finished.take(MAX_REWORDING_WARNINGS) {
            let title_words = split_words(&title);
            let scores = new_indexes.iter().rev().map(|&index| {
                (
                    split_words(get_first_line(&self.items[index]))
                        .intersection(&title_words)
                        .count(),
                    index,
                )
            });
            if let Some((shared_count, index)) =
                scores.max_by_key(|&(shared_count, _)| shared_count)
                && !self.items[index].is_ticked
                && (!is_unregistered || shared_count * 2 > title_words.len())
            {
                self.warn(index, format!(
                    "this item is new and the finished task {id} ({title:?}) is no longer listed; if it was only reworded, its work will be done again unless it is ticked"
                ));
            }
        }
    }

    fn warn(&mut self, item_index: usize, message: String) {
        self.warnings.push(ListWarning {
            task_id: Some(self.records[item_index].id.clone()),
            message: format!("line {}: {message}", self.items[item_index].line_number),
        });
    }
}

/// Returns the journal entry of the task `id`. A damaged one is reported when the task starts.
pub(super) fn read_entry(journal: &Journal, id: &str) -> Option<Entry> {
    journal::read(&journal.task(id)).ok().flatten()
}

fn read_done_entry(journal: &Journal, id: &str) -> Option<Entry> {
    (!id.is_empty()).then(|| read_entry(journal, id))?.filter(|entry| entry.done.is_some())
}

/// Whether `entry` was written for a task with this `prompt`.
pub(super) fn has_prompt(entry: &Entry, prompt: &str) -> bool {
    entry.fingerprint == Task::new("", prompt).fingerprint()
}

fn get_first_line(item: &Item) -> &str {
    item.prompt.lines().next().unwrap_or_default()
}

fn split_words(text: &str) -> HashSet<String> {
    let words = text.split(|character: char| !character.is_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

/// Returns the first ASCII words of `line`, each followed by a hyphen.
fn build_slug(line: &str) -> String {
    let line = line.to_lowercase();
    let mut slug = String::new();
    for word in line
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
    {
        if slug.len() + word.len() > MAX_SLUG_BYTES {
            break;
        }
        slug += &format!("{word}-");
    }
    slug
}
