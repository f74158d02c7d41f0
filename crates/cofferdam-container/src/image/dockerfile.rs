//! The little that Cofferdam needs to know about a Dockerfile's text.

/// Each instruction's keyword, in upper case, and its arguments, with continued lines joined.
fn instructions(dockerfile: &str) -> Vec<(String, String)> {
    let lines =
        dockerfile.lines().map(str::trim).filter(|line| !line.starts_with('#') && !line.is_empty());
    let joined = lines.collect::<Vec<_>>().join("\n").replace("\\\n", " ");
    let split = joined.lines().filter_map(|line| line.split_once(char::is_whitespace));
    split
        .map(|(keyword, arguments)| (keyword.to_uppercase(), arguments.trim().to_owned()))
        .collect()
}

fn flags(arguments: &str) -> impl Iterator<Item = &str> {
    arguments.split_whitespace().take_while(|word| word.starts_with("--"))
}

/// The patterns of all that it takes from the context, or `None` if that could be anything.
pub(super) fn sources(dockerfile: &str) -> Option<Vec<String>> {
    let mut sources = Vec::new();
    for (keyword, arguments) in instructions(dockerfile) {
        let from_elsewhere = flags(&arguments).any(|flag| flag.starts_with("--from="));
        if keyword == "RUN" && flags(&arguments).any(|flag| !flag.contains("type=cache")) {
            return None;
        }
        if !matches!(keyword.as_str(), "COPY" | "ADD") || from_elsewhere {
            continue;
        }
        let rest = flags(&arguments)
            .fold(arguments.as_str(), |rest, flag| rest[flag.len()..].trim_start());
        let mut words: Vec<String> = serde_json::from_str(rest)
            .unwrap_or_else(|_| rest.split_whitespace().map(str::to_owned).collect());
        words.pop();
        let is_plain = |word: &String| {
            !word.contains(['$', '"', '\'', '`', '!', '#'])
                && !word.contains("..")
                && word.contains(|c| c != '.' && c != '/')
        };
        if !words.iter().all(is_plain) {
            return None;
        }
        sources.extend(words);
    }
    Some(sources)
}

/// The first thing in it that the classic builder does not know.
pub(super) fn buildkit_feature(dockerfile: &str) -> Option<String> {
    instructions(dockerfile).into_iter().find_map(|(keyword, arguments)| {
        let automatic = ["BUILDPLATFORM", "TARGETPLATFORM", "TARGETOS", "TARGETARCH"];
        let is_used = |name: &&&str| match keyword.as_str() {
            "ARG" => {
                arguments.split_whitespace().any(|word| word == **name)
                    && !dockerfile.contains(&format!("{name}:-"))
            }
            "FROM" => arguments.contains(**name) && !dockerfile.contains(&format!("ARG {name}=")),
            _ => false,
        };
        if let Some(name) = automatic.iter().find(is_used) {
            return Some(format!("the argument {name}"));
        }
        let classic: &[&str] = match keyword.as_str() {
            "RUN" => &[],
            "COPY" | "ADD" => &["--from", "--chown"],
            _ => return None,
        };
        let flag = flags(&arguments)
            .filter_map(|flag| flag.split('=').next())
            .find(|flag| !classic.contains(flag));
        // Only with its end on a line of its own: `<<` also turns up inside quotes.
        let delimiters = arguments.split_whitespace().filter_map(|word| word.strip_prefix("<<"));
        let has_heredoc = delimiters
            .map(|word| word.trim_matches(['-', '"', '\'']))
            .any(|end| !end.is_empty() && dockerfile.lines().any(|line| line.trim() == end));
        flag.map(|flag| format!("`{keyword} {flag}`"))
            .or_else(|| has_heredoc.then(|| "a heredoc".to_owned()))
    })
}

/// A line of build output without the engine's colours.
pub(super) fn readable(line: &str) -> Option<String> {
    let line = line
        .rsplit('\r')
        .find(|part| !part.is_empty())?
        .replace("\x1b[91m", "")
        .replace("\x1b[0m", "");
    (!line.trim().is_empty()).then(|| line.trim_end().chars().take(2000).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn only_what_is_copied_is_needed() {
        let dockerfile = "FROM a\n# COPY no .\ncopy --chown=1 a.json \\\n  # note\n  b*.lock ./\nADD [\"c d\", \"/x\"]\nCOPY --from=0 /e /f";
        assert_eq!(sources(dockerfile).unwrap(), ["a.json", "b*.lock", "c d"]);
        for anything in
            ["COPY . /x", "COPY ./ /x", "COPY $FILE /x", "RUN --mount=type=bind,target=/x true"]
        {
            assert_eq!(sources(anything), None, "{anything}");
        }
    }

    #[test]
    fn buildkit_syntax_is_recognised() {
        assert_eq!(
            buildkit_feature("RUN --mount=type=cache,target=/x a").unwrap(),
            "`RUN --mount`"
        );
        assert_eq!(
            buildkit_feature("FROM --platform=$BUILDPLATFORM a").unwrap(),
            "the argument BUILDPLATFORM"
        );
        assert_eq!(buildkit_feature("ARG TARGETARCH\nRUN get ${TARGETARCH:-amd64}"), None);
        assert_eq!(buildkit_feature("COPY --chmod=755 a b").unwrap(), "`COPY --chmod`");
        assert_eq!(buildkit_feature("RUN cat <<-'END' >x\ntext\nEND").unwrap(), "a heredoc");
        assert_eq!(
            buildkit_feature(
                "FROM --platform=x a\nCOPY --from=0 --chown=1 a b\nRUN echo $((1 <<2)) --mount"
            ),
            None
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn sources_are_found_however_the_line_is_broken(files in prop::collection::vec("[a-zé]{1,5}", 1..4), gap in r"( |\t| \\\n |  )") {
            let line = ["COPY", "--chown=1"].into_iter().chain(files.iter().map(String::as_str)).chain(["/to"]);
            prop_assert_eq!(sources(&line.collect::<Vec<_>>().join(&gap)), Some(files));
        }
    }
}
