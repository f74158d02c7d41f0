//! `.env` files. The usual crates expand `$` and quote a bad line in their errors; neither will do
//! for a file of keys.

use std::path::Path;

use cofferdam_core::{Env, Error, ErrorKind, Result, read_text, settings_folder};

/// The variables of a checkout's file, if there is one. An empty value takes the host's, if it has one.
pub(crate) fn load(checkout: &Path) -> Result<Env> {
    let path = &checkout.join(settings_folder(checkout)).join(".env");
    if !path.exists() {
        return Ok(Env::default());
    }
    let pairs = parse(&read_text(path)?).map_err(|(line, problem)| {
        Error::new(ErrorKind::Config, format!("{}, line {line}: {problem}", path.display()))
            .with_hint("write one NAME=value on each line, and put a value in '…' if it has odd characters")
    })?;
    let fill = |(name, value): (String, String)| {
        let value = if value.is_empty() { std::env::var(&name).ok()? } else { value };
        Some((name, value))
    };
    Ok(pairs.into_iter().filter_map(fill).collect())
}

fn parse(text: &str) -> Result<Vec<(String, String)>, (usize, &'static str)> {
    let mut pairs = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let (line, after) = first_line(rest);
        if line.starts_with('#') {
            rest = after.trim_start();
            continue;
        }
        let line_number = || text[..text.len() - rest.len()].matches('\n').count() + 1;
        let (name, value, after) = assignment(rest).map_err(|problem| (line_number(), problem))?;
        pairs.push((name.to_owned(), value));
        rest = after.trim_start();
    }
    Ok(pairs)
}

/// Returns the variables in an application's own env file, whose dialect is unknown. Invalid lines
/// are skipped. Assignments in comments are included, since they often contain valid keys.
pub(crate) fn parse_leniently(text: &str) -> Vec<(String, String)> {
    let mut pairs = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        rest = rest
            .trim_start_matches(|character: char| character.is_whitespace() || character == '#');
        rest = match assignment(rest) {
            Ok((name, value, after)) => {
                pairs.push((name.to_owned(), value));
                after
            }
            Err(_) => first_line(rest).1,
        };
    }
    pairs
}

/// The name and value at the start of `text`, and what follows them.
fn assignment(text: &str) -> Result<(&str, String, &str), &'static str> {
    let equals = first_line(text).0.find('=').ok_or("there is no `=`")?;
    let name = match text[..equals].split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["export", name] if Env::is_valid_name(name) => name,
        _ => return Err("the name is not letters, digits and `_`"),
    };
    let raw = &text[equals + 1..];
    let opened = raw.trim_start_matches(|c: char| c.is_whitespace() && c != '\n');
    if opened.starts_with(['“', '‘', '„']) {
        return Err("the value is in curly quotes, where straight ones are needed");
    }
    let Some(quote) = opened.chars().next().filter(|first| matches!(first, '"' | '\'')) else {
        let (line, after) = first_line(raw);
        let comment =
            line.match_indices('#').find(|(at, _)| line[..*at].ends_with(char::is_whitespace));
        return Ok((
            name,
            line[..comment.map_or(line.len(), |(at, _)| at)].trim().to_owned(),
            after,
        ));
    };
    let (value, after) = quoted(&opened[1..], quote).ok_or("the quote is never closed")?;
    let (trailing, after) = first_line(after);
    if !trailing.trim().is_empty() && !trailing.trim().starts_with('#') {
        return Err("there is text after the closing quote");
    }
    Ok((name, value, after))
}

/// Single quotes keep everything. Double quotes know `\n`, `\"`, `\$` and `\\`.
fn quoted(text: &str, quote: char) -> Option<(String, &str)> {
    let (mut value, mut chars) = (String::new(), text.chars());
    loop {
        match chars.next()? {
            c if c == quote => return Some((value, chars.as_str())),
            '\\' if quote == '"' => match chars.next()? {
                'n' => value.push('\n'),
                c @ ('"' | '$' | '\\') => value.push(c),
                c => value.extend(['\\', c]),
            },
            c => value.push(c),
        }
    }
}

fn first_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn values_are_what_the_user_meant() {
        for (line, value) in [
            ("export K=v", "v"),
            ("  K = v w  ", "v w"),
            ("K=v # note", "v"),
            ("K= # note", ""),
            ("K=\"v\" # note", "v"),
            ("K=\"two\nlines\"", "two\nlines"),
            ("K=a$b#c=d", "a$b#c=d"),
            ("K=#fff", "#fff"),
            (r#"K='a\n"$b'"#, r#"a\n"$b"#),
            (r#"K="a\n\"\d""#, "a\n\"\\d"),
        ] {
            assert_eq!(
                parse(&format!("# top\n\n{line}\n\n")).unwrap(),
                [("K".into(), value.into())],
                "{line}"
            );
        }
    }

    #[test]
    fn an_error_names_the_line_on_which_the_entry_starts() {
        for entry in ["sk-secret", "K='sk-secret\nmore", "K=\"a\" b", "1K=v", "K=“v”"] {
            assert_eq!(parse(&format!("A=1\n\n{entry}\n")).unwrap_err().0, 3, "{entry}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn quoted_values_round_trip(pairs in prop::collection::vec(("[A-Z_][A-Z0-9_]{0,8}", "(?s).{0,30}"), 0..5)) {
            let escape = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"");
            let text: String = pairs.iter().map(|(name, value)| format!("{name}=\"{}\"\n", escape(value))).collect();
            prop_assert_eq!(parse(&text).unwrap(), pairs);
        }

        #[test]
        fn any_text_gives_valid_names_or_a_real_line_number(text in "[A-B=\"'#\\\\ \né]{0,30}") {
            match parse(&text) {
                Ok(pairs) => prop_assert!(pairs.iter().all(|(name, _)| Env::is_valid_name(name))),
                Err((line, _)) => prop_assert!(line <= text.lines().count()),
            }
        }
    }
}
