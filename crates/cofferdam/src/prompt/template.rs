//! Splits a prompt file into text, `{{KEY}}` and `` !`command` ``.

use cofferdam_core::Env;

#[derive(Debug, PartialEq)]
pub(super) enum Token<'a> {
    Text(&'a str),
    Key(&'a str),
    Shell(&'a str),
}

/// A backslash before either form keeps it as text.
pub(super) fn tokens(text: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut done) = (Vec::new(), 0);
    for (at, _) in text.match_indices(['{', '!']) {
        let (before, rest) = text.split_at(at);
        let Some((token, length)) =
            (at >= done).then(|| key(rest).or_else(|| shell(before, rest))).flatten()
        else {
            continue;
        };
        match text[done..at].strip_suffix('\\') {
            Some(plain) => tokens.extend([Token::Text(plain), Token::Text(&rest[..length])]),
            None => tokens.extend([Token::Text(&text[done..at]), token]),
        }
        done = at + length;
    }
    tokens.push(Token::Text(&text[done..]));
    tokens.retain(|token| *token != Token::Text(""));
    tokens
}

fn key(text: &str) -> Option<(Token<'_>, usize)> {
    let inner = text.strip_prefix("{{")?.trim_start_matches(' ');
    let (name, after) = inner.split_at(inner.find([' ', '{', '}', '\n'])?);
    let after = after.trim_start_matches(' ').strip_prefix("}}")?;
    Env::is_valid_name(name).then_some((Token::Key(name), text.len() - after.len()))
}

fn shell<'a>(before: &str, text: &'a str) -> Option<(Token<'a>, usize)> {
    // In "use `println!` or `dbg!`" the mark ends a code span; it does not start a command.
    if before.ends_with(|c: char| c.is_alphanumeric() || c == '_' || c == '`') {
        return None;
    }
    let (command, _) = text.strip_prefix("!`")?.split_once('`')?;
    command
        .starts_with(|c: char| !c.is_whitespace())
        .then_some((Token::Shell(command), command.len() + 3))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Token::{Key, Shell, Text};
    use super::*;

    #[test]
    fn both_forms_are_found() {
        let expected =
            [Text("a {"), Key("K"), Text("} "), Key("L"), Text(":"), Shell("echo {{K}}")];
        assert_eq!(tokens("a {{{K}}} {{ L }}:!`echo {{K}}`"), expected);
    }

    #[test]
    fn code_that_only_looks_like_them_is_text() {
        for text in
            ["use `println!` or `dbg!`.", "the `!` of `a`", "${{ a.b }}", "{{}} {{1}}", "!`open"]
        {
            assert_eq!(tokens(text), [Text(text)]);
        }
        assert_eq!(tokens(r"\{{K}} \!`id`"), [Text("{{K}}"), Text(" "), Text("!`id`")]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn tokens_add_up_to_the_text(text in r"(\{\{|\}\}|!`|[{}!`K1é\n]){0,30}") {
            let rebuilt: String = tokens(&text).iter().map(|token| match token {
                Text(text) => (*text).to_owned(),
                Key(key) => format!("{{{{{key}}}}}"),
                Shell(command) => format!("!`{command}`"),
            }).collect();
            prop_assert_eq!(rebuilt, text);
        }
    }
}
