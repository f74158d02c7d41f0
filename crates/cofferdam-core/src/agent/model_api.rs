/// A model's service, as the gateway must know it to keep its keys out of a sandbox.
///
/// In the sandbox, each of `keys` holds a placeholder, and each of `base_urls` leads to the gateway.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ModelApi {
    /// The variables that hold its keys and tokens. Requests carry one in `Authorization: Bearer`,
    /// `x-api-key`, `x-goog-api-key` or `api-key`.
    pub keys: &'static [&'static str],
    /// The variables that say where it is. The first that is set wins.
    pub base_urls: &'static [&'static str],
    /// Where it is otherwise. With neither, a key cannot be brokered.
    pub default_url: Option<&'static str>,
    /// The paths that take a POST for inference, without any `v1/` or `v1beta/` before them. A `*`
    /// stands for a model's name.
    pub routes: &'static [&'static str],
}

impl ModelApi {
    /// Ends the gateway's error message when a service is unreachable because of a misconfiguration,
    /// such as an untrusted certificate. An adapter must not report that failure as transient.
    pub const PERMANENT_FAILURE_NOTE: &str = "retrying will not help";
}
