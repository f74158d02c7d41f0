//! Recognises the labels that put headings and items in a sequence: `Phase 2`, `3.`, `1.4`.

const KEYWORDS: [&str; 12] = [
    "phase",
    "step",
    "task",
    "stage",
    "part",
    "milestone",
    "wave",
    "sprint",
    "iteration",
    "round",
    "week",
    "day",
];
const NUMBER_WORDS: [&str; 11] =
    ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"];

/// A position in a sequence.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Label {
    /// One of `KEYWORDS`, `heading` for a heading's bare number, or `item` for an item's.
    pub(super) series: &'static str,
    /// The components of `1.4`. Empty if the position is not written in digits.
    pub(super) number: Vec<u32>,
}

impl Label {
    pub(super) fn from_list_number(number: u32) -> Self {
        Self { series: "item", number: vec![number] }
    }

    /// Parses `Phase 2: API`, `Final phase` or `2. API`, ignoring emphasis and leading symbols.
    pub(super) fn from_heading(title: &str) -> Option<Self> {
        Self::from_keyword(title).or_else(|| {
            let (number, rest) = split_number(strip_symbols(title))?;
            let is_delimited = rest
                .chars()
                .next()
                .is_none_or(|next| next.is_whitespace() || ".):*".contains(next));
            // A larger number is a year or a status code.
            (is_delimited && number[0] < 100).then_some(Self { series: "heading", number })
        })
    }

    /// Parses `2. API`, `1.4 API` or `Step 2: API` at the start of an item's `text`.
    pub(super) fn from_item(text: &str) -> Option<Self> {
        let Some((number, rest)) = split_number(text.trim_start_matches(['*', '_'])) else {
            return Self::from_keyword(text)
                .filter(|label| ["phase", "step", "stage"].contains(&label.series));
        };
        let is_label =
            rest.starts_with(['.', ')', ':']) || (number.len() > 1 && rest.starts_with([' ', '*']));
        is_label.then_some(Self { series: "item", number })
    }

    /// Parses a `title` that starts with one of `KEYWORDS` and a position.
    pub(super) fn from_keyword(title: &str) -> Option<Self> {
        let title = strip_symbols(title);
        let (first_word, rest) = split_word(title);
        let rest =
            rest.trim_start_matches(|next: char| next.is_whitespace() || "#-".contains(next));
        let (second_word, _) = split_word(rest);
        let find_keyword =
            |word: &str| KEYWORDS.into_iter().find(|keyword| keyword.eq_ignore_ascii_case(word));
        if ["final", "last"].iter().any(|word| word.eq_ignore_ascii_case(first_word)) {
            return Some(Self { series: find_keyword(second_word)?, number: Vec::new() });
        }
        let series = find_keyword(first_word)?;
        let is_position = matches!(second_word.as_bytes(), [b'A'..=b'Z'])
            || (!second_word.is_empty()
                && second_word.chars().all(|letter| "IVX".contains(letter)))
            || NUMBER_WORDS.iter().any(|word| word.eq_ignore_ascii_case(second_word));
        let number = split_number(rest).map(|(number, _)| number).or(is_position.then(Vec::new))?;
        Some(Self { series, number })
    }
}

fn strip_symbols(title: &str) -> &str {
    title.trim_start_matches(|character: char| !character.is_alphanumeric())
}

fn split_word(text: &str) -> (&str, &str) {
    text.split_at(text.find(|character: char| !character.is_alphabetic()).unwrap_or(text.len()))
}

/// Splits the dotted number at the start of `text` from the rest.
fn split_number(text: &str) -> Option<(Vec<u32>, &str)> {
    let end = text.find(|character: char| !character.is_ascii_digit() && character != '.');
    let digits = text[..end.unwrap_or(text.len())].trim_end_matches('.');
    let number =
        digits.split('.').map(|component| component.parse().ok()).collect::<Option<_>>()?;
    Some((number, &text[digits.len()..]))
}
