//! Case-insensitive gitignore patterns.

use std::path::{Path, PathBuf};

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// A compiled list of patterns.
pub(super) struct PatternSet {
    patterns: Gitignore,
    /// Matches the parent directories of the patterns.
    parents: Gitignore,
}

impl PatternSet {
    /// Compiles `patterns`. Of those that match a path, the last one decides.
    pub(super) fn compile<'a>(
        patterns: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self, ignore::Error> {
        let mut builder = GitignoreBuilder::new(".");
        let mut parents = GitignoreBuilder::new(".");
        for pattern in patterns.into_iter().map(fold_case) {
            let is_negated = pattern.starts_with('!');
            // A path such as `app/[id]/page.tsx` also matches itself.
            if pattern.contains(['[', '{', '\\', '#']) {
                let path = pattern.strip_prefix('!').unwrap_or(&pattern).trim_start_matches('/');
                let sign = if is_negated { "!" } else { "" };
                builder.add_line(None, &format!("{sign}/{}", escape_glob(path)))?;
            }
            builder.add_line(None, &pattern)?;
            let separators = pattern.trim_end_matches('/').match_indices('/');
            for parent in separators.map(|(index, _)| pattern[..index].trim_start_matches('/')) {
                if !is_negated && !parent.is_empty() && !parent.ends_with("**") {
                    // A prefix that ends inside `{a/b,c}` is not a valid glob, and not a parent.
                    let _ = parents.add_line(None, &format!("/{parent}"));
                }
            }
        }
        Ok(Self { patterns: builder.build()?, parents: parents.build()? })
    }

    /// Returns `Some(true)` if a pattern selects `path` or a parent of it, `Some(false)` if a `!`
    /// pattern does, and `None` if no pattern matches.
    pub(super) fn match_path(&self, path: &Path, is_directory: bool) -> Option<bool> {
        match self.patterns.matched_path_or_any_parents(fold_path(path), is_directory) {
            Match::None => None,
            matched => Some(matched.is_ignore()),
        }
    }

    /// Returns whether a pattern names a path below the directory `path`.
    pub(super) fn is_parent_of_pattern(&self, path: &Path) -> bool {
        self.parents.matched(fold_path(path), true).is_ignore()
    }
}

/// Folds case as a case-insensitive file system does, where `ſ` equals `s`.
fn fold_case(text: &str) -> String {
    text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}

pub(super) fn fold_path(path: &Path) -> PathBuf {
    fold_case(&path.to_string_lossy()).into()
}

fn escape_glob(path: &str) -> String {
    let escape = |c: char| r"\*?[]{}".contains(c).then_some('\\').into_iter().chain([c]);
    path.chars().flat_map(escape).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]

        #[test]
        fn a_path_used_as_a_pattern_matches_itself_in_any_case(
            components in prop::collection::vec(r"[a-zé#]{1,3}(\[[a-z]{1,2}\])?(\.[a-z])?", 1..4)
        ) {
            let pattern = components.join("/");
            let set = PatternSet::compile([pattern.as_str()]).unwrap();
            let path = PathBuf::from(pattern.to_uppercase());
            prop_assert_eq!(set.match_path(&path, false), Some(true));
            prop_assert_eq!(set.match_path(&path.join("child"), false), Some(true));
        }
    }
}
