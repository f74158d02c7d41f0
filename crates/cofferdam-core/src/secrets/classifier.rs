//! Decides which parts of a value are secrets.

use super::MIN_SECRET_BYTES;
use super::names::{NameKind, classify_name, is_listed};
use super::values::{has_high_entropy, has_token_prefix, is_path, is_setting};

const MAX_LABEL_BYTES: usize = 100;
const MIN_URL_TOKEN_BYTES: usize = 20;
const AUTHORIZATION_SCHEMES: &str = "bearer basic token";

/// Returns the secrets in the `value` of the variable `name`: the whole value, parts of it, or
/// nothing for a setting. Each is a single line.
///
/// ```
/// use cofferdam_core::secrets::find_secrets;
///
/// assert!(find_secrets("NODE_ENV", "production").is_empty());
/// assert_eq!(find_secrets("DB", "postgres://app:swordfish@db/shop"), ["swordfish"]);
/// ```
pub fn find_secrets<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let value = value.trim();
    let kind = classify_name(name);
    let mut secrets: Vec<&str> =
        find_labelled_secrets(value).into_iter().map(|(_, secret)| secret).collect();
    if value.contains("-----BEGIN ") && (!secrets.is_empty() || kind != NameKind::Credential) {
        return deduplicate(secrets);
    }
    if kind == NameKind::Credential && !is_setting(value) {
        // The other lines of a document with known secrets, such as JSON, are boilerplate.
        if secrets.is_empty() || !value.contains('\n') {
            secrets.splice(
                0..0,
                value.lines().map(str::trim).filter(|line| !line.starts_with("-----")),
            );
        }
    } else if kind == NameKind::Unknown && !is_path(value) {
        secrets.extend(split_tokens(value).flat_map(find_generated_parts));
    }
    deduplicate(secrets)
}

/// Returns the secrets that `text`, such as a configuration file, itself marks as secrets: by a
/// field name, a URL's login, a token prefix or PEM armor. Each comes with its field name, or `""`.
pub fn find_labelled_secrets(text: &str) -> Vec<(&str, &str)> {
    let mut secrets = find_assignments(text);
    let tokens = text
        .split(|character: char| !character.is_ascii_alphanumeric() && !"-_.".contains(character));
    let unnamed = find_private_key_lines(text)
        .chain(find_url_logins(text))
        .chain(find_arguments(text))
        .chain(tokens.filter(|token| has_token_prefix(token)));
    secrets.extend(unnamed.map(|secret| ("", secret)));
    secrets
}

fn deduplicate(mut secrets: Vec<&str>) -> Vec<&str> {
    let mut seen = std::collections::HashSet::new();
    secrets.retain(|secret| !secret.is_empty() && seen.insert(*secret));
    secrets
}

fn split_tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| character.is_whitespace() || "\"',;{}[]".contains(character))
        .filter(|token| !token.is_empty())
}

/// Returns the high-entropy parts of `token`. The host of a URL is never one.
fn find_generated_parts(token: &str) -> Vec<&str> {
    if let Some((_, location)) = token.split_once("://") {
        let is_object_id = |part: &str| {
            matches!(part.len(), 40 | 64) && part.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        let parts =
            location.split(['/', '?', '&', '=', '#']).skip(1).flat_map(|part| part.split('.'));
        return parts
            .filter(|part| part.len() >= MIN_URL_TOKEN_BYTES && !is_object_id(part))
            .filter(|part| has_high_entropy(part))
            .collect();
    }
    let value = match token.trim_end_matches('=').split_once('=') {
        Some((label, _)) if classify_name(label) == NameKind::Public => return Vec::new(),
        Some((label, _)) if !has_high_entropy(label) => &token[label.len() + 1..],
        _ => token,
    };
    let is_generated = !is_path(value) && !value.contains("sha256:") && has_high_entropy(value);
    is_generated.then_some(value).into_iter().collect()
}

/// Returns the base64 lines of each PEM private key. They may be separated by a literal `\n`.
fn find_private_key_lines(text: &str) -> impl Iterator<Item = &str> {
    let bodies = text.split("-----BEGIN ").skip(1).filter_map(|block| {
        let (label, rest) = block.split_once("-----")?;
        label.contains("PRIVATE KEY").then(|| rest.split("-----").next())?
    });
    let is_base64 = |line: &&str| {
        line.len() >= MIN_SECRET_BYTES
            && line.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
    };
    bodies
        .flat_map(|body| body.split("\\n"))
        .flat_map(|line| line.trim_end_matches("\\r").split_whitespace())
        .filter(is_base64)
}

/// Returns the password of each URL, or its user name if that is a token.
fn find_url_logins(text: &str) -> impl Iterator<Item = &str> {
    text.split("://").skip(1).filter_map(|location| {
        let url = location
            .split(|character: char| character.is_whitespace() || character == '"')
            .next()?;
        let authority = url.split('/').next()?;
        // Users leave a `/` in a password unescaped. After a port, it starts the path.
        let has_open_password = authority.split_once(':').is_some_and(|(host, port)| {
            !host.starts_with('[') && !port.bytes().all(|byte| byte.is_ascii_digit())
        });
        let end = authority.rfind('@').or_else(|| url.find('@').filter(|_| has_open_password))?;
        let (user, password) = url[..end].split_once(':').unwrap_or((&url[..end], ""));
        if has_high_entropy(user)
            && (password.len() < MIN_SECRET_BYTES || password == "x-oauth-basic")
        {
            Some(user)
        } else if password.is_empty() || password == user || is_setting(password) {
            None
        } else if password.len() < MIN_SECRET_BYTES {
            // With its user name, a short password is long enough to search for.
            Some(&url[..=end])
        } else {
            Some(password)
        }
    })
}

/// Returns the word after `Bearer`, `Basic`, netrc's `password` or a flag such as `--token`.
fn find_arguments(text: &str) -> impl Iterator<Item = &str> {
    let is_netrc = text.contains("machine ");
    split_tokens(text).zip(split_tokens(text).skip(1)).filter_map(move |(previous, token)| {
        let is_flag = previous.starts_with("--")
            && !previous.contains('=')
            && classify_name(previous) == NameKind::Credential;
        // In prose, as in "Basic configuration", a plain word follows the scheme.
        let is_scheme = ["Bearer", "Basic"].iter().any(|scheme| previous.ends_with(scheme))
            && !token
                .trim_end_matches(['.', ':'])
                .bytes()
                .skip(1)
                .all(|byte| byte.is_ascii_lowercase());
        let is_labelled = is_flag || is_scheme || (is_netrc && previous == "password");
        (is_labelled && !token.starts_with('-') && !is_setting(token)).then_some(token)
    })
}

/// Returns each `name=value`, `name: value` and `"name": "value"` whose name is a credential's.
fn find_assignments(text: &str) -> Vec<(&str, &str)> {
    let mut assignments = Vec::new();
    let mut consumed = 0;
    for (index, separator) in text.match_indices(['=', ':']) {
        if index < consumed {
            continue;
        }
        let before = &text[text.ceil_char_boundary(index.saturating_sub(MAX_LABEL_BYTES))..index];
        let after = &text[index + 1..];
        // `auth:8080` is a host and a port.
        if separator == ":" && !after.starts_with([' ', '\t', '"', '\'']) {
            continue;
        }
        let mut labels =
            before.trim_end_matches([' ', '\t', '"', '\'']).rsplit(|character: char| {
                !character.is_ascii_alphanumeric() && !"-_.".contains(character)
            });
        let label = labels.next().unwrap_or_default();
        if classify_name(label) != NameKind::Credential {
            continue;
        }
        let (value, rest) = split_value(after);
        consumed = text.len() - rest.len();
        // In a data file, `key` alone names a lookup key. In source code, the value may be a call.
        let is_ambiguous = label == "key"
            || (value.contains(['(', '[']) && !after.trim_start().starts_with(['"', '\'']));
        if value.len() >= MIN_SECRET_BYTES
            && !is_setting(value)
            && !value.starts_with("-----BEGIN")
            && (!is_ambiguous || has_high_entropy(value))
        {
            assignments.push((label, value));
        }
    }
    assignments
}

/// Splits `text` into its leading value, without quotes or an authorization scheme, and the rest.
fn split_value(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches([' ', '\t']);
    let Some(quote) = text.chars().next().filter(|first| matches!(first, '"' | '\'')) else {
        let text = strip_scheme(text);
        if text.starts_with(['{', '[']) {
            return ("", text);
        }
        let is_end = |character: char| character.is_whitespace() || "\"',;&".contains(character);
        return text.split_at(text.find(is_end).unwrap_or(text.len()));
    };
    let text = strip_scheme(&text[1..]);
    let mut is_escaped = false;
    let end = text.find(|character| {
        let is_end = character == '\n' || (character == quote && !is_escaped);
        is_escaped = character == '\\' && !is_escaped;
        is_end
    });
    let (value, rest) = text.split_at(end.unwrap_or(text.len()));
    (value.trim(), rest)
}

fn strip_scheme(text: &str) -> &str {
    let scheme_length = text.bytes().take(8).position(|byte| byte == b' ');
    match scheme_length {
        Some(length) if is_listed(AUTHORIZATION_SCHEMES, &text[..length].to_ascii_lowercase()) => {
            &text[length + 1..]
        }
        _ => text,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn settings_contain_no_secret() {
        for assignment in [
            "NODE_ENV=production",
            "RUSTFLAGS=-D warnings -C target-cpu=x86-64-v3",
            "API_URL=https://api.example.com/v1/orders?page=2",
            "SUPABASE_URL=https://a1b2c3d4e5f6g7h8i9j0.supabase.co",
            "ARCHIVE=https://example.com/a/3f786850e387550fdab836ed7e6dc881de23001b.tar.gz",
            "ISSUER=http://auth:8080/realms/main/@me",
            "DATABASE_URL=postgres://postgres:postgres@localhost:5432/shop",
            "DATABASE_URL=postgres://shop_dev:shop_dev@db/shop",
            "DATABASE_URL=postgres://app:${DB_PASSWORD}@db/shop",
            "REMOTE=ssh://git@example.com/team/shop.git",
            "POSTGRES_PASSWORD=postgres",
            "TOKEN_URL=https://example.com/oauth/token",
            "AUTH_PROVIDER=microsoft",
            "AUTH_ENABLED=true",
            "MAX_TOKENS=4096",
            "SORT_KEY=created_at",
            "GIT_AUTHOR_NAME=Alexandra Example",
            "GIT_CONFIG_KEY_0=safe.directory",
            "GITHUB_SHA=3f786850e387550fdab836ed7e6dc881de23001b",
            "TENANT_ID=123e4567-e89b-12d3-a456-426614174000",
            "NEXT_PUBLIC_STRIPE_KEY=pk_test_a1B2c3D4e5F6g7H8i9J0",
            "GOOGLE_APPLICATION_CREDENTIALS=/home/me/shop-4f3a9b2c1d0e.json",
            "PWD=/tmp/.tmpA1b2C3/work",
            "PATH=/nix/store/0c3h9a1b2c3d4e5f6g7h8i9j0k1l2m3n-git/bin:/usr/bin",
            "LLM=claude-sonnet-4-5-20250929",
            "TARGET=x86_64-unknown-linux-gnu",
            "GREETING=Basic configuration of the token service",
            "CA=-----BEGIN CERTIFICATE-----\nMIIBa1B2c3D4e5F6g7H8i9J0\n-----END CERTIFICATE-----",
        ] {
            let (name, value) = assignment.split_once('=').unwrap();
            assert_eq!(find_secrets(name, value), [""; 0], "{assignment}");
        }
    }

    #[test]
    fn a_credential_name_or_high_entropy_makes_the_whole_value_secret() {
        for assignment in [
            "DB_PASSWORD=swordfish",
            "PGPASSWORD=correct horse battery",
            "apiKey=key-1234",
            "SECRET_KEY_BASE=not-random-at-all",
            "AWS_SECRET_ACCESS_KEY=/a1B2c3D4e5F6g7H8/i9J0k1L2m3N4o5P6q7R8s9",
            "VAULT_SECRET_ID=123e4567-e89b-12d3-a456-426614174000",
            "CLIENT_ID=ghp_madeup0000000000000000",
            "OTHER=a1b2-c3d4-e5f6",
        ] {
            let (name, value) = assignment.split_once('=').unwrap();
            assert_eq!(find_secrets(name, value), [value], "{assignment}");
        }
    }

    #[test]
    fn only_the_secret_part_of_a_structured_value_is_returned() {
        for (value, expected) in [
            ("redis://:p@ssw@rd-1@cache:6379/0", "p@ssw@rd-1"),
            ("mysql://app:sword/fish@db/shop", "sword/fish"),
            ("amqp://app:hunter2@queue", "app:hunter2@"),
            ("https://a1b2c3d4e5f6a7b8@errors.example.com/1", "a1b2c3d4e5f6a7b8"),
            ("https://hooks.example.com/T01/a1B2c3D4e5F6g7H8i9J0k1L2", "a1B2c3D4e5F6g7H8i9J0k1L2"),
            (r#"{"user": "app", "password": "a \"b\", c d"}"#, r#"a \"b\", c d"#),
        ] {
            assert_eq!(find_secrets("VALUE", value), [expected], "{value}");
        }
    }

    #[test]
    fn a_private_key_is_its_base64_lines() {
        for separator in ["\n", "\r\n", "\\n", " "] {
            let lines = [
                "-----BEGIN PRIVATE KEY-----",
                "bWFkZS11cA+/",
                "a2V5IGJvZHk=",
                "-----END PRIVATE KEY-----",
            ];
            for name in ["SIGNING_KEY", "VALUE"] {
                assert_eq!(find_secrets(name, &lines.join(separator)), lines[1..3]);
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_labelled_secret_is_found_in_every_container(secret in "[a-z]{4}[0-9][a-zA-Z0-9_-]{3,30}") {
            for template in [
                "postgres://app:%@db:5432/shop",
                "https://example.com/feed?page=2&access_token=%&sort=new",
                "Server=db;User Id=app;Password=%;Encrypt=true",
                "host=db password=% dbname=shop",
                "Authorization: Bearer %",
                "X-Api-Key: %",
                "--verbose --token %",
                "-Ddb.password=% -Xmx2g",
                r#"{"auth": {"clientSecret":"%"}}"#,
                "machine example.com login app password %",
            ] {
                let value = template.replace('%', &secret);
                prop_assert!(find_secrets("VALUE", &value).contains(&secret.as_str()), "{value}");
            }
        }

        #[test]
        fn a_generated_value_is_secret_under_any_name(value in "[0-9a-f]{32,64}|[A-Za-z0-9]{32,64}") {
            prop_assert_eq!(find_secrets("VALUE", &value), [&value]);
        }

        #[test]
        fn words_versions_and_paths_are_settings(value in "(/|\\./)?[a-z]{1,12}([-_./ ][a-z]{1,12}){0,4}(-[0-9]{1,3}\\.[0-9]{1,3})?") {
            prop_assert_eq!(find_secrets("VALUE", &value), [""; 0]);
        }

        #[test]
        fn any_input_gives_single_line_substrings(
            name in "TOKEN|VALUE|é",
            value in "(token|Bearer |://|-----BEGIN |PRIVATE KEY-----|a1B2c3D4|[=:@/\"'\\\\ \né]){0,20}",
        ) {
            for secret in find_secrets(&name, &value) {
                prop_assert!(!secret.is_empty() && !secret.contains('\n') && value.contains(secret));
            }
        }
    }
}
