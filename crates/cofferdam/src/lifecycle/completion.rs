//! Decides whether an agent's last message gives a signal, or only mentions one.

const MAX_REPLY_BYTES: usize = 1 << 20;
/// The longest signal, with the clause before it.
const MAX_LINE_END_BYTES: usize = 1024;

/// Markdown and quotation marks that may enclose a signal.
const DECORATION: [char; 9] = ['`', '*', '_', '"', '\'', '“', '”', '‘', '’'];
const SENTENCE_ENDS: [char; 4] = ['.', '!', '。', '！'];
/// A clause with one of these words negates the signal after it, or makes it conditional.
const QUALIFIERS: [&str; 12] = [
    "not", "never", "cannot", "without", "until", "unless", "if", "when", "once", "before", "yet",
    "instead",
];
/// A signal directly after one of these words is the object of the sentence.
const INTRODUCERS: [&str; 9] =
    ["no", "say", "print", "output", "emit", "write", "give", "withhold", "withholding"];
/// A clause of only these words affirms the signal after it, even with no full stop.
const AFFIRMATIONS: [&str; 9] =
    ["all", "the", "task", "work", "is", "done", "finished", "complete", "completed"];

/// The texts by which an agent reports how its task stands.
#[derive(Debug, Clone, Copy)]
pub(super) struct Signals<'a> {
    pub(super) completion: &'a [String],
    pub(super) give_up: &'a [String],
    /// Whether completion must be unambiguous, as for a model, which can be asked again.
    pub(super) is_strict: bool,
}

impl<'a> Signals<'a> {
    /// Give-up signals come first, since they win if both kinds are given.
    fn iter(self) -> impl Iterator<Item = &'a str> {
        self.give_up.iter().chain(self.completion).map(String::as_str)
    }

    fn is_give_up(self, signal: &str) -> bool {
        self.give_up.iter().any(|give_up| give_up == signal)
    }

    /// Returns the signal at the end of `line`, and the text before it.
    fn split_line(self, line: &str) -> Option<(&str, &'a str)> {
        let is_trailing =
            |c: char| c.is_whitespace() || DECORATION.contains(&c) || SENTENCE_ENDS.contains(&c);
        let content_end = line.trim_end_matches(is_trailing).len();
        self.iter().find_map(|signal| {
            let start = line.rfind(signal).filter(|start| start + signal.len() >= content_end)?;
            let before = &line[..start];
            // `DONE` is not the end of `UNDONE` or `NOT_DONE`.
            let is_joined = before.trim_end_matches('_').ends_with(char::is_alphanumeric)
                && signal.starts_with(char::is_alphanumeric);
            let is_leading = |c: char| c.is_whitespace() || DECORATION.contains(&c);
            (!is_joined).then(|| (before.trim_end_matches(is_leading), signal))
        })
    }

    /// Whether a signal that follows `before` is a statement, and not part of that sentence.
    fn is_stated_after(self, before: &str) -> bool {
        let clause = before.rsplit(SENTENCE_ENDS).next().unwrap_or_default().to_lowercase();
        let mut words = clause
            .split(|c: char| !c.is_alphanumeric() && !['\'', '’'].contains(&c))
            .filter(|word| !word.is_empty());
        if self.is_strict {
            // A question, or a quotation in Markdown, states nothing.
            return !clause.contains(['?', '>']) && words.all(|word| AFFIRMATIONS.contains(&word));
        }
        let is_qualifier = |word: &str| {
            QUALIFIERS.contains(&word) || word.ends_with("n't") || word.ends_with("n’t")
        };
        !words.clone().any(is_qualifier)
            && words.next_back().is_none_or(|word| !INTRODUCERS.contains(&word))
    }

    /// Returns `message` without a signal that is its last statement.
    pub(super) fn strip_from(self, message: &str) -> &str {
        let line_start = message.rfind('\n').map_or(0, |index| index + 1);
        match self.split_line(&message[line_start..]) {
            Some((before, _)) if self.is_stated_after(before) => {
                message[..line_start + before.len()].trim_end()
            }
            _ => message,
        }
    }
}

/// Recognizes an agent's repetition of its prompt from the first line on.
#[derive(Debug, Clone)]
struct EchoDetector<'a> {
    prompt: &'a str,
    /// The part of `prompt` after the lines that were just repeated.
    remaining: &'a str,
}

impl<'a> EchoDetector<'a> {
    fn new(prompt: &'a str) -> Self {
        Self { prompt: prompt.trim_start(), remaining: prompt.trim_start() }
    }

    /// Reads the next non-empty, trimmed `line`, and returns whether it is part of a repetition.
    fn match_line(&mut self, line: &str) -> bool {
        let skip_line = |text: &'a str| {
            let rest = text.strip_prefix(line)?.trim_start_matches([' ', '\t', '\r']);
            (rest.is_empty() || rest.starts_with('\n')).then(|| rest.trim_start())
        };
        let rest = skip_line(self.remaining).or_else(|| skip_line(self.prompt));
        self.remaining = rest.unwrap_or(self.prompt);
        rest.is_some()
    }
}

/// What the agent has said since its last use of a tool, in bounded memory.
#[derive(Debug)]
pub(super) struct LastMessage<'a> {
    signals: Signals<'a>,
    echo_detector: EchoDetector<'a>,
    text: String,
    /// The end of the last non-empty line.
    last_line: String,
    /// The signal that the message ends with, so far.
    final_signal: Option<&'a str>,
    /// A signal on a line of its own that counts whatever follows it.
    standalone_signal: Option<&'a str>,
}

impl<'a> LastMessage<'a> {
    pub(super) fn new(signals: Signals<'a>, prompt: &'a str) -> Self {
        Self {
            signals,
            echo_detector: EchoDetector::new(prompt),
            text: String::new(),
            last_line: String::new(),
            final_signal: None,
            standalone_signal: None,
        }
    }

    pub(super) fn clear(&mut self) {
        *self = Self::new(self.signals, self.echo_detector.prompt);
    }

    /// Adds a `piece` of whole lines. A signal may be split between two pieces.
    pub(super) fn push(&mut self, piece: &str) {
        let lines = piece.lines().map(str::trim).filter(|line| !line.is_empty());
        for (index, line) in lines.enumerate() {
            let is_echo = self.echo_detector.match_line(line);
            if is_code_fence(line) {
                continue;
            }
            if index == 0 && self.is_signal_split_before(line) {
                let joined = std::mem::take(&mut self.last_line) + line;
                self.read_line(&joined, is_echo);
            } else {
                self.read_line(line, is_echo);
            }
        }
        append_bounded(&mut self.text, piece, MAX_REPLY_BYTES);
        self.text.push('\n');
    }

    /// Whether a signal starts at the end of the last line and ends in `line`.
    fn is_signal_split_before(&self, line: &str) -> bool {
        self.signals.iter().any(|signal| {
            let mut halves = signal.char_indices().skip(1).map(|(index, _)| signal.split_at(index));
            halves.any(|(head, rest)| line.starts_with(rest) && self.last_line.ends_with(head))
        })
    }

    fn read_line(&mut self, line: &str, is_echo: bool) {
        let (signals, line) = (self.signals, tail(line, MAX_LINE_END_BYTES));
        self.final_signal = None;
        if !is_echo && let Some((before, signal)) = signals.split_line(line) {
            let is_give_up = signals.is_give_up(signal);
            // As in "I was told to end with:", where the signal is the rest of that sentence.
            let is_introduced = signals.is_strict
                && !is_give_up
                && before.is_empty()
                && self.last_line.ends_with(':')
                && !signals.is_stated_after(&self.last_line);
            // Giving up lands nothing, so it needs no strict reading.
            let reading = Signals { is_strict: signals.is_strict && !is_give_up, ..signals };
            if !is_introduced && reading.is_stated_after(before) {
                self.final_signal = Some(signal);
            }
            let outranks = is_give_up || (!signals.is_strict && self.standalone_signal.is_none());
            if before.is_empty() && outranks {
                self.standalone_signal = Some(signal);
            }
        }
        line.clone_into(&mut self.last_line);
    }

    /// Returns the signal that the message gives.
    pub(super) fn get_signal(&self) -> Option<&'a str> {
        let given = [self.standalone_signal, self.final_signal];
        self.signals.iter().find(|signal| given.contains(&Some(signal)))
    }

    /// Whether the message gives a signal, or would if `partial_line` were complete.
    pub(super) fn has_signal_with(&self, partial_line: &str) -> bool {
        let split = self.signals.split_line(partial_line);
        self.get_signal().is_some()
            || split.is_some_and(|(before, _)| self.signals.is_stated_after(before))
    }

    /// The message, or its end if it is very long. It starts on a whole line.
    pub(super) fn text(&self) -> &str {
        let kept = tail(&self.text, MAX_REPLY_BYTES);
        let whole_lines = if kept.len() < self.text.len() {
            kept.split_once('\n').map_or("", |(_, rest)| rest)
        } else {
            kept
        };
        whole_lines.trim_end()
    }
}

fn is_code_fence(line: &str) -> bool {
    line.strip_prefix("```").is_some_and(|language| language.chars().all(char::is_lowercase))
}

/// Keeps more than `limit` bytes of the end, dropping the rest rarely enough to stay linear.
fn append_bounded(buffer: &mut String, piece: &str, limit: usize) {
    buffer.push_str(tail(piece, limit + 4));
    if buffer.len() > 2 * limit {
        buffer.drain(..buffer.len() - tail(buffer, limit + 4).len());
    }
}

pub(super) fn tail(text: &str, max_bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(max_bytes))..]
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PROMPT: &str = "Fix the parser.\n\nWhen you have finished, print\n<done/>\nand stop.";
    static COMPLETION: LazyLock<[String; 2]> = LazyLock::new(|| ["<done/>".into(), "DONE".into()]);
    static GIVE_UP: LazyLock<[String; 1]> = LazyLock::new(|| ["<stuck/>".into()]);

    fn build_signals(is_strict: bool) -> Signals<'static> {
        Signals { completion: &*COMPLETION, give_up: &*GIVE_UP, is_strict }
    }

    /// Returns the signal in a model's message, and in a command's.
    fn find_signals(pieces: &[&str]) -> [Option<&'static str>; 2] {
        [true, false].map(|is_strict| {
            let mut message = LastMessage::new(build_signals(is_strict), PROMPT);
            pieces.iter().for_each(|piece| message.push(piece));
            message.get_signal()
        })
    }

    #[test]
    fn a_final_statement_counts_with_any_decoration() {
        for message in [
            "<done/>",
            "Summary\n  <done/> \n\n",
            "All done. <done/>.",
            "All done: <done/>",
            "`<done/>`",
            "It works now! **<done/>**",
            "```text\n<done/>\n```",
            "I did not touch the tests. <done/>",
            "Fertig. ✅ <done/>",
            &format!("{PROMPT}\nI fixed it.\n<done/>"),
        ] {
            assert_eq!(find_signals(&[message]), [Some("<done/>"); 2], "{message}");
        }
    }

    #[test]
    fn a_mention_or_an_echo_never_counts() {
        for message in [
            "Two items are open, so I will not say <done/>",
            "I can’t say `<done/>`.",
            "Two items are open, so no <done/>",
            "When the tests pass I will reply <done/>",
            "I will not print <done/> yet",
            "Should I say <done/>?",
            "UNDONE",
            "NOT_DONE",
            "",
            PROMPT,
            &format!("You asked:\n{PROMPT}\nWork remains."),
        ] {
            assert_eq!(find_signals(&[message]), [None; 2], "{message}");
        }
    }

    #[test]
    fn an_ambiguous_message_counts_only_from_a_command() {
        for message in [
            "<done/>\nWork remains.",
            "Ich sage nicht <done/>",
            "I was told to end with:\n<done/>",
            "> <done/>",
        ] {
            assert_eq!(find_signals(&[message]), [None, Some("<done/>")], "{message}");
        }
    }

    #[test]
    fn giving_up_counts_on_any_line_of_its_own_and_wins() {
        assert_eq!(find_signals(&["<stuck/>\nNo network.\n<done/>"]), [Some("<stuck/>"); 2]);
        assert_eq!(find_signals(&["The key is missing, so <stuck/>"]), [Some("<stuck/>"); 2]);
    }

    #[test]
    fn stripping_removes_only_a_final_signal() {
        for (message, expected) in [
            ("The plan.\n\n<done/>", "The plan."),
            ("```\ncode\n```\n**<done/>**", "```\ncode\n```"),
            ("All done. <done/>.", "All done."),
            ("<done/>", ""),
            ("I will not say <done/>", "I will not say <done/>"),
        ] {
            assert_eq!(build_signals(true).strip_from(message), expected);
        }
    }

    #[test]
    fn a_flood_keeps_the_signal_but_not_the_text() {
        let mut message = LastMessage::new(build_signals(false), PROMPT);
        message.push("DONE");
        (0..100_000)
            .for_each(|_| message.push("fifty bytes of text that goes on and on and on, é"));
        assert_eq!(message.get_signal(), Some("DONE"));
        assert!(message.text.len() < 3 * MAX_REPLY_BYTES && message.text().starts_with("fifty"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_signal_is_found_when_split_over_two_pieces(before in "[a-z \né]{0,1500}", cut in 0..7usize) {
            let (first, second) = "<done/>".split_at(cut);
            prop_assert_eq!(find_signals(&[&format!("{before}. {first}"), second]), [Some("<done/>"); 2]);
        }

        #[test]
        fn a_models_signal_never_counts_with_words_after_it(before in "\\PC{0,80}", after in "[ \n][a-zé]{1,20}") {
            prop_assert_eq!(find_signals(&[&format!("{before}<done/>{after}")])[0], None);
        }

        #[test]
        fn stripping_leaves_a_prefix(message in "([a-z`*.é \n]|<done/>){0,30}") {
            prop_assert!(message.starts_with(build_signals(true).strip_from(&message)));
        }
    }
}
