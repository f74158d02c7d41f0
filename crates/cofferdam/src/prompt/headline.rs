//! Chooses the line of a prompt that describes its task.

/// Headings of the section that says what to do.
const TASK_HEADINGS: [&str; 7] =
    ["task", "your task", "the task", "goal", "objective", "issue", "instructions"];
/// Headings that name a part of a prompt, and say nothing about its task.
const SECTION_HEADINGS: [&str; 10] = [
    "context",
    "background",
    "overview",
    "summary",
    "role",
    "prompt",
    "description",
    "rules",
    "setup",
    "notes",
];

/// Returns the first line of `text` with a word in it. If that is a heading such as `# Context`,
/// returns the first line under a heading such as `# Task`, or else the first that is no heading.
pub(super) fn find_headline(text: &str) -> Option<&str> {
    let mut is_in_code_block = false;
    let lines = text.lines().map(str::trim).filter(move |line| {
        let is_fence = line.starts_with("```");
        is_in_code_block ^= is_fence;
        !is_fence && !is_in_code_block && !is_tag(line) && line.contains(char::is_alphanumeric)
    });
    let first_line = lines.clone().next()?;
    if !is_heading_among(first_line, &TASK_HEADINGS)
        && !is_heading_among(first_line, &SECTION_HEADINGS)
    {
        return Some(strip_marks(first_line));
    }
    let task_section = lines.clone().skip_while(|line| !is_heading_among(line, &TASK_HEADINGS));
    task_section.chain(lines).find(|line| !line.starts_with('#')).map(strip_marks)
}

fn is_heading_among(line: &str, titles: &[&str]) -> bool {
    let title = line.trim_start_matches('#').trim().trim_end_matches(':');
    line.starts_with('#') && titles.iter().any(|known| known.eq_ignore_ascii_case(title))
}

/// Whether `line` is only an XML tag, as in `<context>`.
fn is_tag(line: &str) -> bool {
    line.starts_with('<') && line.find('>') == Some(line.len() - 1)
}

fn strip_marks(line: &str) -> &str {
    let line = line.trim_start_matches('#').trim();
    line.strip_prefix("- ").unwrap_or(line)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_headline_describes_the_task() {
        for text in [
            "Fix the parser\nIt drops commas.",
            "# Fix the parser\n\n## Task\nDetails",
            "# Context\n\nThis is a shop.\n\n```\n# Task\nls\n```\n## TASK:\r\n\r\nFix the parser\r\n",
            "# Context\n\n<commits>\n</commits>\n## Details\n- Fix the parser",
        ] {
            assert_eq!(find_headline(text), Some("Fix the parser"), "{text}");
        }
        assert_eq!(find_headline("# Context\n---"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_headline_is_one_line_with_a_word(text in "([#`<> \né-]|Task|Context|fix){0,30}") {
            if let Some(headline) = find_headline(&text) {
                prop_assert!(!headline.contains('\n') && headline.contains(char::is_alphanumeric));
            }
        }
    }
}
