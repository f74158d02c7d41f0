//! Finds the text inside a tag among all that an agent says.

/// How far back from the end of an iteration's text an answer may start.
const MAX_BYTES: usize = 8 << 20;

pub(crate) struct Tagged {
    opening: String,
    closing: String,
    text: String,
}

impl Tagged {
    pub(crate) fn new(tag: &str) -> Self {
        Self { opening: format!("<{tag}>"), closing: format!("</{tag}>"), text: String::new() }
    }

    /// Pieces are lines or blocks, unless a tag goes on from one into the next.
    pub(crate) fn push(&mut self, piece: &str) {
        let spans = |tag: &str| {
            tag.char_indices().skip(1).map(|(cut, _)| tag.split_at(cut)).any(|(start, rest)| {
                self.text.ends_with(start) && (piece.starts_with(rest) || rest.starts_with(piece))
            })
        };
        if !spans(&self.opening) && !spans(&self.closing) {
            self.text.push('\n');
        }
        self.text += piece;
        if self.text.len() > 2 * MAX_BYTES {
            self.text.drain(..self.text.floor_char_boundary(self.text.len() - MAX_BYTES));
        }
    }

    /// What is in the last whole pair of tags.
    pub(crate) fn last(&self) -> Option<&str> {
        let (before, _) = self.text.rsplit_once(&self.closing)?;
        let (_, after_opening) = before.rsplit_once(&self.opening)?;
        after_opening.split(&self.closing).next().map(str::trim)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn found(pieces: &[&str]) -> Option<String> {
        let mut tagged = Tagged::new("plan");
        pieces.iter().for_each(|piece| tagged.push(piece));
        tagged.last().map(str::to_owned)
    }

    #[test]
    fn the_last_whole_pair_counts_and_keeps_its_lines() {
        let said =
            ["<plan>old</plan> I will use <plan>:", "<plan>", "a", "b", "</plan> </plan> <plan>"];
        assert_eq!(found(&said).unwrap(), "a\nb");
        assert_eq!(found(&["</plan> <plan>never closed"]), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_is_found_wherever_its_tags_are_split(answer in "[a-z{}é]{0,20}", a in 0..6usize, b in 1..6usize, c in 1..7usize) {
            let (opening, closing) = ("<plan>".split_at(a), "</plan>".split_at(b.min(c)));
            let end = closing.1.split_at(b.abs_diff(c));
            let middle = format!("{}{answer}{}", opening.1, closing.0);
            prop_assert_eq!(found(&["so", opening.0, &middle, end.0, end.1]), Some(answer));
        }
    }
}
