//! Passing [`Launch::instructions`] to a launch script, and merging them with the user's own.

use cofferdam_core::{Env, Launch, cache};
use serde_json::Value;

/// Returns the variables from which a launch script reads the instructions of `launch`: their text,
/// the text as it appears inside a JSON string, and a digest to name their file. Empty if there are none.
pub(crate) fn build_instruction_env(launch: &Launch) -> Env {
    let Some(instructions) = launch.instructions.as_deref() else { return Env::default() };
    let json = Value::from(instructions).to_string();
    Env::from_iter([
        ("COFFERDAM_INSTRUCTIONS", instructions),
        ("COFFERDAM_INSTRUCTIONS_JSON", &json[1..json.len() - 1]),
        ("COFFERDAM_INSTRUCTIONS_DIGEST", &cache::digest(instructions)),
    ])
}

/// Returns the values of the option with one of the `names` in `args`, in order. It reads
/// `--name value`, `--name=value`, `-n value`, `-n=value` and `-nvalue`.
pub(crate) fn find_option_values<'a>(args: &'a [String], names: &[&str]) -> Vec<&'a str> {
    let find_value = |(index, arg): (usize, &'a String)| {
        names.iter().find_map(|name| match arg.strip_prefix(name)? {
            "" => args.get(index + 1).map(String::as_str),
            suffix => suffix.strip_prefix('=').or((!name.starts_with("--")).then_some(suffix)),
        })
    };
    args.iter().enumerate().filter_map(find_value).collect()
}

/// Returns `instructions` after `user_text`, for an option of which only the last value takes effect.
pub(crate) fn merge_instructions(user_text: Option<&str>, instructions: &str) -> String {
    user_text.map_or_else(|| instructions.to_owned(), |text| format!("{text}\n\n{instructions}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_an_option_is_found_and_a_longer_name_is_not() {
        let args = "-c a --config b --config=c -cd -c=e --config-file f --config";
        let args: Vec<String> = args.split(' ').map(str::to_owned).collect();
        assert_eq!(find_option_values(&args, &["--config", "-c"]), ["a", "b", "c", "d", "e"]);
    }
}
