//! The API's errors.

use serde_json::{Value, json};

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub(crate) struct Error {
    code: &'static str,
    message: String,
    details: Value,
}

/// The HTTP status and the usual message of an error code.
pub(crate) fn meaning(code: &str) -> Option<(u16, &'static str)> {
    Some(match code {
        "json_error" => (400, "invalid JSON"),
        "unauthorized" => (401, "unable to authenticate"),
        "token_readonly" => (401, "the token may only read"),
        "forbidden" => (403, "insufficient permissions"),
        "maintenance" => (403, "not possible during maintenance"),
        "resource_limit_exceeded" => (403, "server limit exceeded"),
        "not_found" => (404, "not found"),
        "conflict" => (409, "the resource changed during the request, please retry"),
        "uniqueness_error" => (409, "a field must be unique"),
        "resource_unavailable" => (412, "the resource is currently unavailable"),
        "invalid_input" => (422, "invalid input"),
        "placement_error" => (422, "error during placement"),
        "service_error" => (422, "error within a service"),
        "locked" => (423, "an action is already running on this resource"),
        "protected" => (423, "the resource is protected"),
        "rate_limit_exceeded" => (429, "limit of 3600 requests per hour reached"),
        "server_error" => (500, "internal server error"),
        "bad_gateway" => (502, "bad gateway"),
        "unavailable" => (503, "the service is currently unavailable"),
        "timeout" => (504, "the request timed out, please retry"),
        _ => return None,
    })
}

impl Error {
    pub(crate) fn new(code: &'static str) -> Self {
        let details = match code {
            "resource_limit_exceeded" => json!({"limits": [{"name": "server_limit"}]}),
            _ => Value::Null,
        };
        Self { code, message: meaning(code).unwrap().1.to_owned(), details }
    }

    pub(crate) fn not_found(kind: &str) -> Self {
        Self { message: format!("{kind} not found"), ..Self::new("not_found") }
    }

    pub(crate) fn invalid(field: &str, reason: &str) -> Self {
        Self {
            code: "invalid_input",
            message: format!("invalid input in field '{field}'"),
            details: json!({"fields": [{"name": field, "messages": [reason]}]}),
        }
    }

    pub(crate) fn not_unique(field: &str, message: &str) -> Self {
        Self {
            code: "uniqueness_error",
            message: message.to_owned(),
            details: json!({"fields": [{"name": field}]}),
        }
    }

    pub(crate) fn reply(self) -> (u16, Value) {
        let error = json!({"code": self.code, "message": self.message, "details": self.details});
        (meaning(self.code).unwrap().0, json!({"error": error}))
    }
}

pub(crate) fn required_text<'a>(body: &'a Value, field: &str) -> Result<&'a str> {
    let text = body[field].as_str().filter(|text| !text.is_empty());
    text.ok_or_else(|| Error::invalid(field, "must be a string that is not empty"))
}
