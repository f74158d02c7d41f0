//! The patterns of `.dockerignore` and of `COPY`. Unlike git's, they start at the top of the context.

use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

#[derive(Debug, Default)]
pub(super) struct Patterns(Vec<Pattern>);

#[derive(Debug)]
struct Pattern {
    glob: GlobMatcher,
    /// The folders before its first wildcard.
    fixed_part: PathBuf,
    has_wildcard: bool,
    is_exception: bool,
}

impl Patterns {
    pub(super) fn parse<'a>(lines: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        let mut patterns = Vec::new();
        for (number, line) in
            lines.enumerate().filter(|(_, line)| !line.starts_with('#') && !line.trim().is_empty())
        {
            let (is_exception, text) = line
                .trim()
                .strip_prefix('!')
                .map_or((false, line.trim()), |rest| (true, rest.trim()));
            let path = cleaned(text);
            let is_wild =
                |part: &std::ffi::OsStr| part.to_string_lossy().contains(['*', '?', '[', '\\']);
            let glob =
                GlobBuilder::new(&as_glob(&path.to_string_lossy())).literal_separator(true).build();
            patterns.push(Pattern {
                glob: glob
                    .map_err(|problem| format!("line {}: {}", number + 1, problem.kind()))?
                    .compile_matcher(),
                fixed_part: path.iter().take_while(|part| !is_wild(part)).collect(),
                has_wildcard: path.iter().any(is_wild),
                is_exception,
            });
        }
        Ok(Self(patterns))
    }

    /// The last pattern that matches the path, or a folder above it, decides.
    pub(super) fn matches(&self, path: &Path) -> bool {
        let covers = |pattern: &&Pattern| {
            path.ancestors()
                .filter(|above| *above != Path::new(""))
                .any(|above| pattern.glob.is_match(above))
        };
        self.0.iter().rfind(covers).is_some_and(|pattern| !pattern.is_exception)
    }

    pub(super) fn may_match_below(&self, folder: &Path) -> bool {
        self.0.iter().any(|pattern| {
            pattern.fixed_part.starts_with(folder)
                || (pattern.has_wildcard && folder.starts_with(&pattern.fixed_part))
        })
    }

    pub(super) fn has_exceptions(&self) -> bool {
        self.0.iter().any(|pattern| pattern.is_exception)
    }
}

fn cleaned(pattern: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for part in Path::new(pattern).components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::ParentDir => _ = path.pop(),
            _ => {}
        }
    }
    path
}

/// To the engines braces are plain, and a leading `**.log` reaches into every folder.
fn as_glob(pattern: &str) -> String {
    let pattern = pattern.replace('{', "[{]").replace('}', "[}]");
    match pattern.strip_prefix("**").filter(|rest| !rest.is_empty() && !rest.starts_with('/')) {
        Some(rest) => format!("**/*{rest}"),
        None => pattern,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn patterns_start_at_the_top_and_the_last_one_wins() {
        let patterns = Patterns::parse(
            "# note\n*.md\n!README*\n /build/ \n**/*.key\n**.log\n./docs\n!docs/keep\na{b}".lines(),
        )
        .unwrap();
        let matches = |path: &str| patterns.matches(Path::new(path));
        assert!(
            ["a.md", "build/x/y", "a.key", "x/y/a.key", "x/a.log", "docs/a", "a{b}"]
                .into_iter()
                .all(matches)
        );
        assert!(
            !["x/a.md", "README.md", "x/build", "docs/keep/a", "# note", "ab"]
                .into_iter()
                .any(matches)
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_folder_above_a_match_is_never_skipped(pattern in r"(a|b|\*|\*\*|a\?)(/(a|b|\*|\*\*)){0,2}", path in "(a|b|ab)(/(a|b)){1,3}") {
            let (patterns, path) = (Patterns::parse(pattern.lines()).unwrap(), Path::new(&path));
            let parent = path.parent().unwrap();
            prop_assert!(!patterns.matches(path) || patterns.matches(parent) || patterns.may_match_below(parent));
        }
    }
}
