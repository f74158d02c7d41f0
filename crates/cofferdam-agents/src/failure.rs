//! Classifies an agent's failure: rejected credentials, a transient error, or neither.

use cofferdam_core::{AgentEvent, Error, ErrorKind, ModelApi};

const PERMANENT_FAILURE_NOTE: &str = ModelApi::PERMANENT_FAILURE_NOTE;
/// How services say that an account can pay for no more, often with the status of a rate limit.
const OUT_OF_CREDIT: &[&str] = &[
    "insufficient_quota",
    "credit balance is too low",
    "out of credits",
    "quota exceeded. check your plan",
    "reached its spend limit",
    "spend cap",
    "spending cap",
    // Google's, for a model that the plan does not include.
    "limit: 0,",
    "limit: 0\n",
];
/// Rejections of a key or a login that come with HTTP 400, or with no status.
const INVALID_CREDENTIALS: &[&str] = &[
    "api key not valid",
    "api_key_invalid",
    "api key expired",
    "organization has been disabled",
    "token has been revoked",
    "token revoked",
    "token could not be refreshed",
];
/// The gateway's own HTTP 403, which denies one route or host and says nothing about the key.
const GATEWAY_DENIALS: &[&str] =
    &["gateway refused", "refused by cofferdam", "gateway has no model"];
/// Connection failures that a retry would repeat.
const MISCONFIGURATIONS: &[&str] = &[PERMANENT_FAILURE_NOTE, "certificate"];
/// How the programs describe a server error or a failed connection without its HTTP status.
const TRANSIENT_ERRORS: &[&str] = &[
    "overloaded",
    "at capacity",
    "experiencing high demand",
    "server error",
    "server_error",
    "gateway could not reach",
    "unable to connect",
    "cannot connect",
    "could not connect",
    "connection dropped",
    "connection error",
    "connection closed",
    "connection failed",
    "connection lost",
    "connection refused",
    "connection reset",
    "connection was closed",
    "econnrefused",
    "econnreset",
    "etimedout",
    "eai_again",
    "error sending request",
    "fetch failed",
    "network error",
    "request timed out",
    "socket hang up",
    "stream disconnected",
];

/// Returns the error for a failure of the agent `title`. Its kind comes from the service's
/// `http_status` or, where that is misleading or missing, from the text of `cause`.
pub(crate) fn failure(title: &str, http_status: Option<u64>, cause: &str) -> Error {
    let lowercase_cause = cause.to_lowercase();
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| lowercase_cause.contains(phrase));
    let cause = if cause.is_empty() { "no reason given" } else { cause };
    let build_error =
        |kind, hint: &str| Error::new(kind, format!("{title} failed: {cause}")).with_hint(hint);
    let kind = match http_status {
        _ if mentions(GATEWAY_DENIALS) => {
            let hint = "check the model's base URL; docs/network.md lists what the gateway allows";
            return build_error(ErrorKind::Agent, hint);
        }
        None | Some(502) if mentions(MISCONFIGURATIONS) => {
            let hint = "check the model's base URL, the host's proxy and its CA certificates";
            return build_error(ErrorKind::Agent, hint);
        }
        _ if mentions(INVALID_CREDENTIALS) => ErrorKind::Credentials,
        _ if mentions(OUT_OF_CREDIT) => return out_of_credit(title, cause),
        Some(402) => return out_of_credit(title, cause),
        Some(401 | 403) => ErrorKind::Credentials,
        Some(429) => ErrorKind::RateLimit,
        // 501 and 505 reject the request's method or protocol version.
        Some(408 | 500 | 502..=504 | 506..=599) => ErrorKind::Overloaded,
        // Codex reports a truncated or filtered reply as a disconnected stream.
        None if mentions(&["incomplete response returned"]) => ErrorKind::Agent,
        None if mentions(&["not logged in"]) => ErrorKind::Credentials,
        None if mentions(&["usage limit", "rate limit", "rate_limit"]) => ErrorKind::RateLimit,
        None if mentions(TRANSIENT_ERRORS) => ErrorKind::Overloaded,
        _ => ErrorKind::Agent,
    };
    let hint = match kind {
        ErrorKind::Credentials => {
            "renew the key or the login; `cofferdam doctor` says which variable is used"
        }
        ErrorKind::RateLimit => "run again when the limit has reset",
        ErrorKind::Overloaded => "run again in a few minutes",
        _ => "the run's log has what the agent did before this",
    };
    build_error(kind, hint)
}

/// Returns the error for an account with no credit. Like a rejected key, that fails every later run.
pub(crate) fn out_of_credit(title: &str, cause: &str) -> Error {
    Error::new(ErrorKind::Credentials, format!("{title} failed: {cause}"))
        .with_hint("add credit to the key's account or raise its quota, or choose another model")
}

/// Returns the event for a failed request that the program will retry: a failure if the retry cannot
/// succeed, since some programs would continue for minutes, and otherwise a notice.
pub(crate) fn retry(title: &str, http_status: Option<u64>, cause: &str) -> AgentEvent {
    let error = failure(title, http_status, cause);
    if error.kind == ErrorKind::Credentials || cause.contains(PERMANENT_FAILURE_NOTE) {
        return AgentEvent::Failed(error);
    }
    AgentEvent::Notice(format!("the model's service failed: {cause}"))
}

/// The HTTP error status in a message, at its start or after a word such as "status".
pub(crate) fn status_in(message: &str) -> Option<u64> {
    let words = message.split(|character: char| !character.is_ascii_alphanumeric());
    let mut before = "status";
    words.filter(|word| !word.is_empty()).find_map(|word| {
        let is_announced =
            ["status", "code", "error"].contains(&std::mem::replace(&mut before, word));
        word.parse().ok().filter(|status| is_announced && (400..600).contains(status))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_announced_number_is_a_status() {
        for message in
            ["429 {}", "last status: 429 Too Many", "API error (429): x", r#"{"code":429}"#]
        {
            assert_eq!(status_in(message), Some(429), "{message}");
        }
        assert_eq!(status_in("line 429 of http://host:401/ has status 200"), None);
    }

    #[test]
    fn a_misleading_status_gives_way_to_the_words() {
        let kind = |status, cause| failure("It", status, cause).kind;
        assert_eq!(kind(Some(400), "API key not valid. Please pass"), ErrorKind::Credentials);
        assert_eq!(kind(Some(429), r#"{"code":"insufficient_quota"}"#), ErrorKind::Credentials);
        assert_eq!(kind(None, "You’ve hit your usage limit."), ErrorKind::RateLimit);
        assert_eq!(kind(Some(400), "no such rate limit"), ErrorKind::Agent);
        assert_eq!(kind(None, "Not logged in · Please run /login"), ErrorKind::Credentials);
    }

    #[test]
    fn only_a_transient_error_is_waited_out_and_only_the_services_403_rejects_the_key() {
        use ErrorKind::{Agent, Credentials, Overloaded};
        let permanent_cause = format!("could not reach a.test:443: why; {PERMANENT_FAILURE_NOTE}");
        for (status, cause, expected) in [
            (Some(500), "", Overloaded),
            (Some(502), "Cofferdam's gateway could not reach a.test:443: timed out", Overloaded),
            (None, "API Error: Unable to connect to API (ECONNRESET)", Overloaded),
            (None, "stream disconnected before completion: error sending request", Overloaded),
            (None, "stream disconnected before completion: Incomplete response returned", Agent),
            (Some(501), "", Agent),
            (Some(502), &permanent_cause, Agent),
            (None, "Unable to connect to API: Self-signed certificate detected", Agent),
            (Some(403), "Request not allowed", Credentials),
            (Some(403), "Cofferdam's gateway refused a.test:443: not inference", Agent),
            (Some(400), "Your credit balance is too low", Credentials),
            (Some(402), "", Credentials),
        ] {
            assert_eq!(failure("Agent", status, cause).kind, expected, "{status:?} {cause}");
        }
    }

    #[test]
    fn a_quota_of_nothing_is_not_waited_out() {
        let kind = |limit| {
            let cause = format!("Quota exceeded for metric: requests, limit: {limit}, model: pro");
            failure("It", Some(429), &cause).kind
        };
        assert_eq!([kind(0), kind(10)], [ErrorKind::Credentials, ErrorKind::RateLimit]);
    }
}
