//! Finds the items of a Markdown checklist, including those that CommonMark does not recognise.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

const BULLETS: [char; 6] = ['-', '*', '+', '•', '–', '—'];

/// One checkbox and its text.
#[derive(Debug, Default)]
pub(super) struct Item {
    /// Counted from 1.
    pub(super) line_number: usize,
    /// The bytes that it covers, from the start of its first line.
    pub(super) range: Range<usize>,
    /// Its text and the lines indented below it.
    pub(super) prompt: String,
    pub(super) is_ticked: bool,
    /// Its number, in an ordered list.
    pub(super) list_number: Option<u32>,
    /// The prompt as CommonMark delimits it, if that includes the malformed items that follow.
    pub(super) unsplit_prompt: Option<String>,
    /// Whether it is one of those malformed items.
    pub(super) is_split_off: bool,
}

/// A checklist's items, and the CommonMark structure around them. Map keys are offsets of lines.
#[derive(Debug, Default)]
pub(super) struct Document {
    pub(super) items: Vec<Item>,
    /// Each starts with `line N: `.
    pub(super) warnings: Vec<String>,
    /// The end of each fenced code block.
    pub(super) fence_ends: HashMap<usize, usize>,
    /// The end of each HTML comment that starts a line.
    pub(super) comment_ends: HashMap<usize, usize>,
    /// The end of each list item.
    pub(super) list_item_ends: HashMap<usize, usize>,
    pub(super) heading_levels: HashMap<usize, usize>,
}

/// A checkbox that CommonMark recognises.
struct StandardBox {
    marker: Range<usize>,
    item_end: usize,
    is_ticked: bool,
}

/// A line that starts like an item.
struct BoxLine<'a> {
    /// `None` for a mark such as `~`, whose meaning differs between tools.
    is_ticked: Option<bool>,
    marker: &'a str,
    text: &'a str,
}

/// Parses `text`. An error starts with `line N: `, and means that an item could be neither run nor skipped safely.
pub(super) fn parse_document(text: &str) -> Result<Document, String> {
    let mut document = Document::default();
    let boxes = document.read_structure(text);
    // The end of the fence or comment that the current line is in, and the line that opened it.
    let mut literal_end = 0;
    let mut literal_line_number = 0;
    for (line_number, (offset, line)) in (1..).zip(iter_lines(text, 0)) {
        let item = Item { line_number, list_number: parse_list_number(line), ..Item::default() };
        if let Some(StandardBox { marker, item_end, is_ticked }) = boxes.get(&offset) {
            let end = match is_ticked {
                true => find_block_end(text, offset, |_, line| parse_box_line(line).is_some()),
                false => *item_end,
            };
            let prompt = unindent(&text[marker.end..end.max(marker.end)]);
            document.items.push(Item { range: offset..end, prompt, is_ticked: *is_ticked, ..item });
            continue;
        }
        if offset >= literal_end
            && let Some(end) = document.find_literal_end(text, offset, line)
        {
            literal_end = end;
            literal_line_number = line_number;
        }
        let box_line = parse_box_line(line);
        if offset < literal_end {
            if box_line.is_some() && literal_end > text.len() {
                return Err(format!(
                    "line {literal_line_number}: a code fence or comment is never closed, and hides the item on line {line_number}"
                ));
            }
            continue;
        }
        let enclosing = document.items.last_mut().filter(|item| offset < item.range.end);
        let Some(BoxLine { is_ticked, marker, text: item_text }) = box_line else {
            if enclosing.is_none() && has_stray_box(line) {
                document.warnings.push(format!(
                    "line {line_number}: this checkbox is not a task, since it does not start a list item"
                ));
            }
            continue;
        };
        let mut is_split_off = false;
        if let Some(enclosing) = enclosing {
            if measure_indent(line) > measure_indent(&text[enclosing.range.start..]) {
                continue;
            }
            // CommonMark reads the line as a continuation of the item above.
            let start = boxes[&enclosing.range.start].marker.end;
            let prompt = unindent(&text[start..offset]);
            enclosing.unsplit_prompt = Some(std::mem::replace(&mut enclosing.prompt, prompt));
            enclosing.range.end = offset;
            is_split_off = true;
        }
        let previous_box = boxes.range(..offset).next_back();
        is_split_off |= previous_box
            .is_some_and(|(_, previous)| !previous.is_ticked && offset < previous.item_end);
        let Some(is_ticked) = is_ticked else {
            return Err(format!(
                "line {line_number}: the checkbox {marker} is neither open nor ticked"
            ));
        };
        let end = find_block_end(text, offset, |offset, line| {
            boxes.contains_key(&offset) || (is_ticked && parse_box_line(line).is_some())
        });
        let prompt = unindent(&text[offset + line.len() - item_text.len()..end]);
        document.items.push(Item { range: offset..end, prompt, is_ticked, is_split_off, ..item });
    }
    for item in document.items.iter_mut().filter(|item| item.prompt.is_empty() && !item.is_ticked) {
        document
            .warnings
            .push(format!("line {}: this item has no text, so it is not a task", item.line_number));
        item.is_ticked = true;
    }
    Ok(document)
}

impl Document {
    /// Records the block structure, and returns the checkboxes that are not inside an open item.
    fn read_structure(&mut self, text: &str) -> BTreeMap<usize, StandardBox> {
        let line_starts: Vec<usize> = iter_lines(text, 0).map(|(offset, _)| offset).collect();
        let find_line_start =
            |offset| line_starts[line_starts.partition_point(|&start| start <= offset) - 1];
        let mut boxes = BTreeMap::new();
        let mut item_end = 0;
        let mut open_item_end = 0;
        for (event, range) in Parser::new_ext(text, Options::ENABLE_TASKLISTS).into_offset_iter() {
            match event {
                Event::Start(Tag::Item) => {
                    // The range can include the indentation of the next item.
                    item_end =
                        range.start + text[range.clone()].trim_end_matches([' ', '\t']).len();
                    let start = range.end - text[range].trim_start().len();
                    self.list_item_ends.entry(find_line_start(start)).or_insert(item_end);
                }
                Event::TaskListMarker(is_ticked) if range.start >= open_item_end => {
                    if !is_ticked {
                        open_item_end = item_end;
                    }
                    let line_start = find_line_start(range.start);
                    boxes.insert(line_start, StandardBox { marker: range, item_end, is_ticked });
                }
                Event::Start(Tag::Heading { level, .. }) => {
                    self.heading_levels.insert(find_line_start(range.start), level as usize);
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
                    let block = text[range.clone()].trim_end();
                    let is_closed = block.contains('\n') && block.ends_with(&block[..3]);
                    let end =
                        if is_closed || range.end < text.len() { range.end } else { usize::MAX };
                    self.fence_ends.insert(find_line_start(range.start), end);
                }
                _ => {}
            }
        }
        boxes
    }

    /// Returns the end of the fence or comment that `line` opens: `usize::MAX` if it is never closed.
    fn find_literal_end(&mut self, text: &str, offset: usize, line: &str) -> Option<usize> {
        let is_in_item = self.items.last().is_some_and(|item| offset < item.range.end);
        if is_in_item || !line.trim_start().starts_with("<!--") {
            return self.fence_ends.get(&offset).copied();
        }
        let end = text[offset..].find("-->").map_or(usize::MAX, |index| offset + index + 3);
        self.comment_ends.insert(offset, end);
        Some(end)
    }
}

/// Yields each line of `text` from the offset `start`, with its offset and its line break.
pub(super) fn iter_lines(text: &str, start: usize) -> impl Iterator<Item = (usize, &str)> {
    text[start..].split_inclusive('\n').scan(start, |next_offset, line| {
        Some((std::mem::replace(next_offset, *next_offset + line.len()), line))
    })
}

fn is_padding(character: char) -> bool {
    character.is_whitespace() || ['\u{200b}', '\u{feff}'].contains(&character)
}

fn strip_indent(line: &str) -> &str {
    line.trim_start_matches(|character| character == '>' || is_padding(character))
}

fn measure_indent(line: &str) -> usize {
    let indent = &line[..line.len() - strip_indent(line).len()];
    indent.chars().map(|character| if character == '\t' { 4 } else { 1 }).sum()
}

/// Returns the end of the line at `start` and of the lines indented below it, up to one for which `is_boundary` holds.
fn find_block_end(text: &str, start: usize, is_boundary: impl Fn(usize, &str) -> bool) -> usize {
    let indent = measure_indent(&text[start..]);
    let mut later_lines =
        iter_lines(text, start).skip(1).filter(|(_, line)| !line.trim().is_empty());
    later_lines
        .find(|&(offset, line)| measure_indent(line) <= indent || is_boundary(offset, line))
        .map_or(text.len(), |(offset, _)| offset)
}

/// Splits `line` into the number of its ordered-list marker and the rest.
fn split_list_number(line: &str) -> Option<(u32, &str)> {
    let (number, rest) = strip_indent(line).split_once(['.', ')'])?;
    Some((number.parse().ok().filter(|_| !number.starts_with('+'))?, rest))
}

pub(super) fn parse_list_number(line: &str) -> Option<u32> {
    split_list_number(line).map(|(number, _)| number)
}

fn parse_box_line(line: &str) -> Option<BoxLine<'_>> {
    let unindented = strip_indent(line);
    let after_bullet =
        unindented.strip_prefix(BULLETS).or(split_list_number(line).map(|(_, rest)| rest));
    let content = after_bullet.unwrap_or(unindented).trim_start_matches(is_padding);
    let (mark, text) = match content.chars().next()? {
        '☐' => ("", &content['☐'.len_utf8()..]),
        symbol @ ('☑' | '☒') => ("x", &content[symbol.len_utf8()..]),
        _ => content.strip_prefix('[').or(content.strip_prefix("\\["))?.split_once(']')?,
    };
    let mark = mark.trim_end_matches(['\\', '\u{fe0f}']).trim_matches(is_padding);
    let is_ticked = match mark {
        // A link or its definition.
        _ if text.starts_with(['(', '[', ':']) && !mark.is_empty() => return None,
        "" => Some(false),
        "x" | "X" | "✓" | "✔" | "✅" => Some(true),
        _ if after_bullet.is_some()
            && mark.chars().count() == 1
            && !mark.contains(char::is_alphanumeric) =>
        {
            None
        }
        _ => return None,
    };
    Some(BoxLine { is_ticked, marker: &content[..content.len() - text.len()], text })
}

/// Whether `line` has an open checkbox outside a code span, as in a table or a heading.
fn has_stray_box(line: &str) -> bool {
    line.split('`').step_by(2).any(|text| text.contains("[ ]") || text.contains('☐'))
}

/// Task fingerprints in journals depend on this exact result.
fn unindent(item: &str) -> String {
    let (first_line, rest) = item.split_once('\n').unwrap_or((item, ""));
    let count_blanks = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let indent =
        rest.lines().filter(|line| !line.trim().is_empty()).map(count_blanks).min().unwrap_or(0);
    let rest = rest.lines().map(|line| line[indent.min(count_blanks(line))..].trim_end());
    [first_line.trim()].into_iter().chain(rest).collect::<Vec<_>>().join("\n").trim().to_owned()
}
