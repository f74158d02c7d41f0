//! The sections of a checklist, and the order that they imply.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::items::{Document, Item, iter_lines, parse_list_number};
use super::label::Label;
use crate::graph::Barrier;
use crate::task::truncate_context;

/// The level of a line such as `**Phase 2**`, below every Markdown heading.
const PARAGRAPH_LEVEL: usize = 7;
/// The level of a list item that groups the items below it.
const GROUP_LEVEL: usize = 8;
/// Bounds the number of sections around an item, so that ordering is linear in the number of items.
const MAX_DEPTH: usize = 12;

/// The whole document, a heading, or a list item that groups other items.
#[derive(Default)]
struct Section {
    parent: Option<usize>,
    level: usize,
    /// The offset at which a group ends.
    end: Option<usize>,
    title: String,
    label: Option<Label>,
    /// Its title and its own text, without its items and subsections.
    text: String,
    /// The indexes of its items, including those of its subsections.
    items: Range<usize>,
}

enum Node {
    Section(usize),
    Item(usize),
}

/// The tree of a checklist's sections.
pub(super) struct Outline {
    sections: Vec<Section>,
    /// The text of each section, shared between its tasks.
    contexts: Vec<Arc<str>>,
    /// The index of each item's innermost section.
    item_sections: Vec<usize>,
    /// In document order.
    nodes: Vec<Node>,
}

impl Outline {
    pub(super) fn new(text: &str, document: &Document) -> Self {
        let mut sections = vec![Section::default()];
        let mut item_sections = Vec::new();
        let mut nodes = Vec::new();
        let mut open_sections = vec![0];
        // Lines before these offsets are not context, and are not headings, respectively.
        let mut hidden_end = find_front_matter_end(text);
        let mut fence_end = 0;
        for (offset, line) in iter_lines(text, 0) {
            let item_index = item_sections.len();
            let item = document.items.get(item_index).filter(|item| item.range.start == offset);
            hidden_end = hidden_end.max(document.comment_ends.get(&offset).copied().unwrap_or(0));
            fence_end = fence_end.max(document.fence_ends.get(&offset).copied().unwrap_or(0));
            if offset < hidden_end && item.is_none() {
                continue;
            }
            let next_item = document.items.get(item_index + usize::from(item.is_some()));
            let section = (offset >= fence_end)
                .then(|| parse_section(document, offset, line, item, next_item))
                .flatten();
            let level = section.as_ref().map_or(GROUP_LEVEL, |section| section.level);
            while open_sections
                .pop_if(|&mut index| {
                    let Section { end, level: open_level, .. } = sections[index];
                    end.is_some_and(|end| end <= offset)
                        || (level < GROUP_LEVEL && open_level >= level)
                })
                .is_some()
            {}
            if let Some(section) = section.filter(|_| open_sections.len() < MAX_DEPTH) {
                let parent = open_sections.last().copied();
                nodes.push(Node::Section(sections.len()));
                open_sections.push(sections.len());
                let text = if item.is_some() { line.to_owned() } else { String::new() };
                sections.push(Section { parent, text, items: item_index..item_index, ..section });
            }
            let section_index = open_sections[open_sections.len() - 1];
            match item {
                Some(item) => {
                    hidden_end = item.range.end;
                    nodes.push(Node::Item(item_index));
                    item_sections.push(section_index);
                    open_sections
                        .iter()
                        .for_each(|&index| sections[index].items.end = item_index + 1);
                }
                None if line.trim().is_empty()
                    && sections[section_index].text.ends_with("\n\n") => {}
                None if offset >= fence_end
                    && ["---", "<details>", "</details>"].contains(&line.trim()) => {}
                None => sections[section_index].text += line,
            }
        }
        let contexts = sections
            .iter_mut()
            .map(|section| truncate_context(&std::mem::take(&mut section.text)))
            .collect();
        Self { sections, contexts, item_sections, nodes }
    }

    /// Returns the indexes of the sections around the item at `item_index`, outermost first.
    fn list_ancestors(&self, item_index: usize) -> Vec<usize> {
        let innermost = self.item_sections[item_index];
        let mut indexes: Vec<usize> =
            std::iter::successors(Some(innermost), |&index| self.sections[index].parent).collect();
        indexes.reverse();
        indexes
    }

    /// Returns the titles of the sections around the item at `item_index`, one on each line.
    pub(super) fn get_heading_path(&self, item_index: usize) -> String {
        let ancestors = self.list_ancestors(item_index);
        ancestors.iter().map(|&index| format!("{:.200}\n", self.sections[index].title)).collect()
    }

    /// Returns the text of the sections around the item at `item_index`.
    pub(super) fn get_context(&self, item_index: usize) -> Vec<Arc<str>> {
        let contexts =
            self.list_ancestors(item_index).into_iter().map(|index| self.contexts[index].clone());
        contexts.filter(|context| !context.is_empty()).collect()
    }

    /// Returns the order of the open `items`, as ranges of their indexes among the open items.
    pub(super) fn build_barriers(&self, items: &[Item]) -> Vec<Barrier> {
        let mut task_indexes = vec![0];
        for item in items {
            task_indexes.push(task_indexes[task_indexes.len() - 1] + usize::from(!item.is_ticked));
        }
        let to_tasks = |items: Range<usize>| task_indexes[items.start]..task_indexes[items.end];
        if !items.iter().any(is_parallel) {
            return self.order_by_labels(items, to_tasks);
        }
        let item_indexes: Vec<usize> = (0..items.len()).collect();
        let groups = item_indexes.chunk_by(|&left, &right| {
            is_parallel(&items[left])
                && is_parallel(&items[right])
                && self.item_sections[left] == self.item_sections[right]
        });
        Barrier::chain(groups.map(|group| to_tasks(group[0]..group[0] + group.len())))
    }

    /// Makes each labelled node wait for its previous labelled sibling, and for the node whose numbering it continues.
    fn order_by_labels(
        &self,
        items: &[Item],
        to_tasks: impl Fn(Range<usize>) -> Range<usize>,
    ) -> Vec<Barrier> {
        let mut barriers = Vec::new();
        let mut last_by_parent: HashMap<Option<usize>, Range<usize>> = HashMap::new();
        let mut last_by_series: HashMap<&str, (Vec<u32>, Range<usize>)> = HashMap::new();
        for node in &self.nodes {
            let (parent, label, tasks) = match *node {
                Node::Section(index) => {
                    let Section { parent, label, items, .. } = &self.sections[index];
                    (*parent, label.clone(), to_tasks(items.clone()))
                }
                Node::Item(index) => {
                    let Item { list_number, prompt, .. } = &items[index];
                    let label =
                        Label::from_item(prompt).or(list_number.map(Label::from_list_number));
                    (Some(self.item_sections[index]), label, to_tasks(index..index + 1))
                }
            };
            let Some(Label { series, number }) = label else { continue };
            let continued = match last_by_series.remove(series) {
                Some((previous_number, previous)) if previous_number < number => previous,
                _ => 0..0,
            };
            if tasks.is_empty() {
                last_by_series.insert(series, (number, continued));
                continue;
            }
            last_by_series.insert(series, (number, tasks.clone()));
            let sibling = last_by_parent
                .insert(parent, tasks.clone())
                .filter(|sibling| *sibling != continued);
            for earlier in sibling.into_iter().chain([continued]) {
                // A section can continue the numbering of one that contains it.
                let earlier = earlier.start..earlier.end.min(tasks.start);
                barriers.extend(
                    (!earlier.is_empty()).then(|| Barrier { earlier, later: tasks.clone() }),
                );
            }
        }
        barriers
    }
}

/// Whether the first line of `item` has the marker `[P]` outside a code span.
fn is_parallel(item: &Item) -> bool {
    let first_line = item.prompt.lines().next().unwrap_or_default();
    first_line.split('`').step_by(2).any(|text| {
        text.match_indices("[P]").any(|(index, _)| !text[..index].ends_with(char::is_alphabetic))
    })
}

fn find_front_matter_end(text: &str) -> usize {
    let has_key = |line: &str| line.split_once(':').is_some_and(|(key, _)| !key.contains(' '));
    if !text.starts_with("---\n") || !text.lines().nth(1).is_some_and(has_key) {
        return 0;
    }
    text.find("\n---\n").map_or(0, |index| index + 5)
}

/// Returns the section that `line` starts. `item` starts on that line, and `next_item` is the first after it.
fn parse_section(
    document: &Document,
    offset: usize,
    line: &str,
    item: Option<&Item>,
    next_item: Option<&Item>,
) -> Option<Section> {
    let title = line.trim();
    if let Some(&end) = document.list_item_ends.get(&offset)
        && next_item.is_some_and(|next_item| next_item.range.start < end)
        && item.is_none_or(|item| item.is_ticked)
    {
        let title = item
            .and_then(|item| item.prompt.lines().next())
            .unwrap_or(title.trim_start_matches(['-', '*', '+', ' ']));
        let label = parse_list_number(line)
            .map(Label::from_list_number)
            .or(Label::from_keyword(title))
            .or(Label::from_item(title));
        return Some(Section {
            level: GROUP_LEVEL,
            end: Some(end),
            title: title.to_owned(),
            label,
            ..Section::default()
        });
    }
    if item.is_some() {
        return None;
    }
    let summary = title
        .split_once("<summary>")
        .map(|(_, summary)| summary.trim_start_matches("<b>").trim_start_matches("<strong>"));
    let hash_count = line.len() - line.trim_start_matches('#').len();
    // CommonMark sees no heading directly below an HTML tag.
    let is_atx_heading = (1..PARAGRAPH_LEVEL).contains(&hash_count)
        && line[hash_count..].starts_with(char::is_whitespace);
    let title = summary.unwrap_or(title);
    let (level, label) = match document
        .heading_levels
        .get(&offset)
        .copied()
        .or(is_atx_heading.then_some(hash_count))
    {
        Some(level) => (level, Label::from_heading(title)),
        None if summary.is_some() || title.starts_with("**") || title.ends_with(':') => {
            (PARAGRAPH_LEVEL, Some(Label::from_keyword(title)?))
        }
        None => return None,
    };
    Some(Section {
        level,
        title: title.trim_matches(['#', ' ']).to_owned(),
        label,
        ..Section::default()
    })
}
