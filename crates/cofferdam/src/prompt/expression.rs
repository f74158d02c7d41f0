//! Turns a shell script with `{{KEY}}` placeholders into a command.
//!
//! An argument's value is never part of the script. Each `{{KEY}}` becomes a reference to a
//! variable, written to suit the quotes around it, so that the value arrives as one word.

use std::collections::BTreeMap;

use cofferdam_core::{Command, Env, Result};

use super::quoting::{PLACEHOLDER, Quoting, Unsupported, find_quoting};
use super::template::{Token, tokens};
use super::{ARGUMENT_PREFIX, refuse};

/// Builds the command for `source`. `get_value` returns the value of a key, and is called once for each.
pub(super) fn build_command(
    source: &str,
    get_value: &mut dyn FnMut(&str) -> Result<String>,
) -> Result<Command> {
    let placeholder = char::from(PLACEHOLDER);
    if source.contains(placeholder) {
        return Err(refuse("a command contains a NUL character".into(), "remove it"));
    }
    let mut skeleton = String::new();
    let mut keys = Vec::new();
    append_skeleton(source, &mut skeleton, &mut keys);
    let quotings =
        find_quoting(&skeleton).map_err(|Unsupported { placeholder_index, construct, fix }| {
            let key = keys[placeholder_index];
            refuse(
                format!("{{{{{key}}}}} is {construct}, where a command cannot be given its value"),
                fix,
            )
        })?;

    let mut texts = skeleton.split(placeholder);
    let mut script = texts.next().unwrap_or_default().to_owned();
    let mut values = BTreeMap::new();
    for ((key, quoting), text) in keys.into_iter().zip(quotings).zip(texts) {
        let name = format!("{ARGUMENT_PREFIX}{key}");
        if quoting != Quoting::Comment && !values.contains_key(&name) {
            values.insert(name.clone(), get_value(key)?);
        }
        script += &match quoting {
            Quoting::Comment => key.to_owned(),
            Quoting::Unquoted => format!("\"${{{name}}}\""),
            Quoting::Single => format!("'\"${{{name}}}\"'"),
            Quoting::Double => format!("${{{name}}}"),
            // Where sh is bash, arithmetic runs commands that it finds in a variable.
            Quoting::Arithmetic => values[&name].parse::<i64>().map(|number| number.to_string()).map_err(|_| {
                refuse(format!("the argument {key} is used in arithmetic or in the name of a ${{...}}, but is not a number"), "pass a whole number")
            })?,
        };
        script += text;
    }
    let env = Env::from_iter(values);
    env.validate()?;
    Ok(Command::shell(script).envs(&env))
}

/// Appends `source` to `skeleton` with `PLACEHOLDER` for each `{{KEY}}`, and those keys to `keys`.
fn append_skeleton<'a>(source: &'a str, skeleton: &mut String, keys: &mut Vec<&'a str>) {
    for token in tokens(source) {
        match token {
            Token::Text(text) => *skeleton += text,
            // In a command, this is ordinary shell syntax.
            Token::Shell(text) => {
                *skeleton += "!`";
                append_skeleton(text, skeleton, keys);
                *skeleton += "`";
            }
            Token::Key(key) => {
                keys.push(key);
                skeleton.push(PLACEHOLDER.into());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Lines that print nothing, and that could be mistaken for the start of a construct.
    const PREAMBLES: [&str; 14] = [
        "",
        "# don't skip \"{{K}} `(\n",
        ": a#'\n' $# ${#X} $$#'\n'\n",
        ":;#'\n",
        ": \\\n #'\n",
        ": <<E\ndon't \"(\\\nE\n'\nE\n",
        ": <<'E F' <<-\\G # '\n`'\nE F\n\t\"\n\tG\n",
        ": \"$(case a in a) : '\"';; (b) :;; esac)\"\n",
        ": \"$(: case # ) '\n)\"\n",
        ": \"`: \\\"'\\\"`\" `: #'`\n",
        ": $((1 << 2)) \"${X:-\"'\"}\" ${X:-'}'} ${X:- #}\n",
        ": \\' \"\\\"'\" '\\'\n",
        "f() { (: ')'); }\n",
        ": \"$\" '$'\n",
    ];
    /// Commands that print the value between `<` and `>`.
    const COMMANDS: [&str; 13] = [
        "printf '<%s>' {{K}}",
        "printf %s \"<{{K}}>\"",
        "printf %s '<{{K}}>'",
        "printf %s \\<{{K}}\\>",
        "printf '<%s>' ${X:-{{K}}}",
        "printf '<%s>' \"${X:-{{K}}}\"",
        "printf '<%s>' \"${X:-${X:-\"{{K}}\"}}\"",
        "X={{K}}{{K}}; printf '<%s>' \"${X#{{K}}}\"; X=",
        "cat <<E\n<{{K}}>\nE",
        "cat <<-E | tr -d 12\n\t1<${X:-{{K}}}>2\n\tE",
        "cat <<E | sed \"1s/^'\\\"//\"\n'\"<{{K}}>\nE",
        "printf %s \"`printf '<%s>' {{K}}`\"",
        "cat <<E\n`printf '<%s>' {{K}}`\nE",
    ];
    /// Commands that print the output of the one at `@`.
    const WRAPPERS: [&str; 5] = [
        "@",
        "(\n@\n)",
        "printf %s \"$(\n@\n)\"",
        "printf %s \"$(case a in a)\n@\n;; esac)\"",
        "printf %s \"${X:-$(\n@\n)}\"",
    ];

    fn run_script(source: &str, value: &str) -> Result<String> {
        let command = build_command(source, &mut |_| Ok(value.to_owned()))?;
        let mut shell = std::process::Command::new(&command.argv[0]);
        let output = shell
            .args(&command.argv[1..])
            .envs(command.env.iter())
            .env_remove("X")
            .output()
            .unwrap();
        assert!(output.status.success(), "{source}\n{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout).unwrap())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 400, ..Default::default() })]

        #[test]
        fn a_value_reaches_the_command_as_text_in_any_construct(
            value in r#"(echo|\{\{K\}\}|\nE\n|[ '"`$();*\\\né#}]){0,12}"#,
            preambles in prop::array::uniform3(prop::sample::select(&PREAMBLES[..])),
            wrappers in prop::array::uniform2(prop::sample::select(&WRAPPERS[..])),
            command in prop::sample::select(&COMMANDS[..]),
        ) {
            let inner = format!("{}{command}", preambles[2]);
            let source = wrappers.iter().zip(preambles).fold(inner, |inner, (wrapper, preamble)| format!("{preamble}{}", wrapper.replace('@', &inner)));
            let output = run_script(&source, &value).unwrap();
            prop_assert_eq!(output.trim_end(), format!("<{value}>"), "{}", source);
        }

        #[test]
        fn each_placeholder_of_any_script_is_classified_or_rejected(script in r#"(\x00|\$\(|\$\{|<<|E|case |[ '"`$()}#\\\n\[-]){0,30}"#) {
            let placeholder_count = script.matches('\0').count();
            match find_quoting(&script) {
                Ok(quotings) => prop_assert_eq!(quotings.len(), placeholder_count),
                Err(unsupported) => prop_assert!(unsupported.placeholder_index < placeholder_count),
            }
        }
    }

    #[test]
    fn an_unsupported_construct_is_named() {
        for (source, construct) in [
            ("cat <<'E'\n{{K}}\nE", "in a here-document with a quoted delimiter"),
            ("cat <<{{K}}\nE", "in a here-document's delimiter"),
            (r#"echo "`echo \"{{K}}\"`""#, "in backticks"),
            ("echo $'{{K}}'", "in $'...' quotes"),
            ("echo \"${{K}}\"", "directly after a `$`"),
            ("echo \"${X:-'{{K}}'}\"", "after a single quote"),
            (&("$(${X:-".repeat(100_000) + "{{K}}"), "nested too deeply"),
        ] {
            let message = run_script(source, "a").unwrap_err().message;
            assert!(message.starts_with(&format!("{{{{K}}}} is {construct}")), "{message}");
        }
    }

    #[test]
    fn arithmetic_takes_numbers_only() {
        assert_eq!(run_script("echo $(({{K}} + 1)) {{K}}", "41").unwrap(), "42 41\n");
        for source in ["echo $(({{K}} + 1))", "(({{K}}))", "echo ${X:{{K}}}", "echo $[{{K}}]"] {
            assert!(run_script(source, "a[$(id)]").is_err(), "{source}");
        }
    }
}
