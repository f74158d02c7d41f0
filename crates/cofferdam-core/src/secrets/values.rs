//! Predicates on the shape of a value.

use super::names::is_listed;

/// Keywords, and the documented default passwords of development services.
const WELL_KNOWN_VALUES: &str = "true false none null undefined enabled disabled required optional \
    default test testing development production staging local localhost example dummy placeholder \
    redacted [redacted] password secret changeme change-me change_me changeit admin root user guest \
    postgres postgresql mysql mariadb mongo mongodb redis rabbitmq elastic keycloak minioadmin";
const FILE_EXTENSIONS: &str = "json pem key p8 p12 pfx jks crt yaml yml toml txt";
/// Prefixes that issuers put on their tokens.
const TOKEN_PREFIXES: &str = "sk- sk_live_ sk_test_ rk_live_ rk_test_ whsec_ ghp_ gho_ ghu_ ghs_ ghr_ \
    github_pat_ glpat- xoxb- xoxp- xoxa- xapp- npm_ pypi- hf_ dop_v1_ shpat_ AKIA ASIA AIza ya29. SG.";
const MIN_PREFIXED_TOKEN_BYTES: usize = 20;

/// Whether `value` is a setting even under a name such as `PASSWORD`.
pub(super) fn is_setting(value: &str) -> bool {
    let is_number = value.len() < 8 && value.bytes().all(|byte| byte.is_ascii_digit());
    is_number
        || is_listed(WELL_KNOWN_VALUES, &value.to_ascii_lowercase())
        || is_variable_reference(value)
        || is_path(value)
}

/// Whether `value` is `$NAME`, `process.env.NAME`, `${...}`, `$(...)` or `{{...}}`.
fn is_variable_reference(value: &str) -> bool {
    let is_enclosed = |(open, close)| value.starts_with(open) && value.ends_with(close);
    let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    [("${", "}"), ("$(", ")"), ("{{", "}}")].into_iter().any(is_enclosed)
        || ["$", "process.env."]
            .iter()
            .any(|prefix| value.strip_prefix(prefix).is_some_and(is_name))
}

/// Whether `value` is a file path or a list of paths. Base64 that starts with `/` is not.
pub(super) fn is_path(value: &str) -> bool {
    let has_only = |punctuation: &str| {
        value
            .chars()
            .all(|character| character.is_alphanumeric() || punctuation.contains(character))
    };
    let has_root = ["/", "./", "../", "~/"].iter().any(|root| value.starts_with(root));
    let has_extension =
        value.rsplit_once('.').is_some_and(|(_, extension)| is_listed(FILE_EXTENSIONS, extension));
    (has_root || has_extension)
        && has_only("/.-_~:@+ ")
        && !value.contains("://")
        && !(has_only("/+") && has_high_entropy(value))
}

/// Whether `word` has the prefix and the length of a well-known kind of token.
pub(super) fn has_token_prefix(word: &str) -> bool {
    word.len() >= MIN_PREFIXED_TOKEN_BYTES
        && TOKEN_PREFIXES.split(' ').filter_map(|prefix| word.strip_prefix(prefix)).any(|rest| {
            // `npm_config_registry` and `hf_transfer_enabled` are identifiers.
            rest.bytes().any(|byte| byte.is_ascii_digit()) || has_high_entropy(rest)
        })
}

/// Whether `word` looks generated.
///
/// Character frequencies say little about a short string, so this counts changes of character
/// class: about one per two characters in hex or base64, and few in names, models and versions.
pub(super) fn has_high_entropy(word: &str) -> bool {
    let mut character_count = 0;
    let mut transition_count = 0;
    for run in word.as_bytes().split(|byte| !byte.is_ascii_alphanumeric()) {
        let digit_transitions =
            count_pairs(run, |left, right| left.is_ascii_digit() != right.is_ascii_digit());
        if run.len() >= 32 || (run.len() >= 16 && digit_transitions >= 2) {
            return true;
        }
        character_count += run.len();
        transition_count += digit_transitions
            + count_pairs(run, |left, right| {
                left.is_ascii_lowercase() && right.is_ascii_uppercase()
            });
    }
    let is_uuid =
        word.len() == 36 && word.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    is_uuid
        || (character_count >= 12
            && transition_count >= 4
            && transition_count * 5 >= character_count)
}

fn count_pairs(bytes: &[u8], predicate: impl Fn(u8, u8) -> bool) -> usize {
    bytes.array_windows().filter(|[left, right]| predicate(*left, *right)).count()
}
