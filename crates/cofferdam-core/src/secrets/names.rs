//! Classifies the name of a variable, header, query parameter or JSON field.

/// What a name implies about its value.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum NameKind {
    /// The value is a credential, unless it is clearly a setting.
    Credential,
    /// The value is public even if it has high entropy, such as a commit id.
    Public,
    /// The value is a credential if it has high entropy.
    Unknown,
}

/// These also match at the end of a word, as in `PGPASSWORD` and `authtoken`.
const CREDENTIAL_SUFFIXES: &str = "password passwd passphrase secret secrets token apikey accesskey \
    secretkey privatekey authkey credential credentials";
const CREDENTIAL_WORDS: &str = "key keys pass pwd pw pat auth authorization bearer jwt cookie salt \
    pepper sig signature creds tokens passwords private mnemonic";
/// Before `key`, these words name a lookup key.
const LOOKUP_KEY_QUALIFIERS: &str =
    "sort partition primary foreign cache config routing range hash object";
/// As the last word, these name a property of a credential, as in `TOKEN_URL`.
const PROPERTY_WORDS: &str = "url uri endpoint path file dir directory sock socket port user username \
    email mode type method provider backend driver strategy scheme algorithm format enabled disabled \
    required prefix length size limit count ttl timeout expiry expiration lifetime in issuer audience \
    scope scopes realm store helper command cmd id";
/// As the last word, these name an identifier that is routinely published.
const IDENTIFIER_WORDS: &str = "sha sha1 sha256 commit revision rev ref branch tag version digest \
    checksum fingerprint image host hostname domain name region bucket model arn";

/// Whether the space-separated `list` contains `word`.
pub(super) fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry == word)
}

/// Classifies `name`, in snake, kebab, dotted or camel case.
pub(super) fn classify_name(name: &str) -> NameKind {
    let words = split_words(name);
    let Some(last_word) = words.last() else { return NameKind::Unknown };
    let has_word = |list| words.iter().any(|word| is_listed(list, word));
    let has_credential_word = (0..words.len()).any(|index| is_credential_word(&words, index));
    let is_published = has_word("public publishable") && !has_word("secret private password");
    if is_published
        || is_listed(IDENTIFIER_WORDS, last_word)
        || (last_word == "id" && !has_credential_word && !has_word("session"))
    {
        NameKind::Public
    } else if has_credential_word && !is_listed(PROPERTY_WORDS, last_word) {
        NameKind::Credential
    } else {
        NameKind::Unknown
    }
}

fn is_credential_word(words: &[String], index: usize) -> bool {
    let word = words[index].trim_end_matches(|character: char| character.is_ascii_digit());
    if word == "key" && index > 0 && is_listed(LOOKUP_KEY_QUALIFIERS, &words[index - 1]) {
        return false;
    }
    // `GOPRIVATE` and `PRIVATE_REGISTRY` are settings.
    if word == "private" {
        return index + 1 == words.len();
    }
    is_listed(CREDENTIAL_WORDS, word)
        || CREDENTIAL_SUFFIXES.split(' ').any(|suffix| word.ends_with(suffix))
}

/// Splits `name` into lower-case words.
fn split_words(name: &str) -> Vec<String> {
    let is_same_word = |left: &u8, right: &u8| {
        left.is_ascii_alphanumeric()
            && right.is_ascii_alphanumeric()
            && !(left.is_ascii_lowercase() && right.is_ascii_uppercase())
    };
    name.as_bytes()
        .chunk_by(is_same_word)
        .filter(|word| word[0].is_ascii_alphanumeric())
        .map(|word| String::from_utf8_lossy(word).to_ascii_lowercase())
        .collect()
}
