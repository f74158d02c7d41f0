//! A sandbox's only way out: an HTTP proxy that holds to an [`Egress`] policy, and a broker that puts
//! the real key into requests for a model.
//!
//! The [`Gateway`] runs on the host. In the sandbox, a small relay listens on the loopback and
//! carries each connection over its own stdio. This crate knows no provider and no agent.
//!
//! ```
//! use cofferdam_core::{Env, ModelApi};
//! use cofferdam_gateway::{Egress, Gateway, KeyRules, Span};
//!
//! let rules = KeyRules::new(Vec::new(), |_| None).with([ModelApi {
//!     keys: &["ACME_KEY"],
//!     base_urls: &["ACME_URL"],
//!     default_url: Some("https://api.acme.example"),
//!     routes: &["chat/completions"],
//! }]);
//! let (news, _heard) = tokio::sync::mpsc::unbounded_channel();
//! let gateway = Gateway::new(Egress::DenyAll, rules, news, Default::default());
//!
//! // The key stays out. Once the gateway is connected to a machine, a placeholder stands for it.
//! let inside = gateway.disguise(&Env::from_iter([("ACME_KEY", "real"), ("CI", "1")]), Span::Run);
//! assert_eq!((inside.get("ACME_KEY"), inside.get("CI")), (None, Some("1")));
//! ```

mod broker;
mod dial;
mod gateway;
mod keys;
mod ledger;
mod policy;
mod relay;
mod server;

pub use broker::PLACEHOLDER_PREFIX;
pub use gateway::{Gateway, Span};
pub use keys::KeyRules;
pub use policy::{Egress, HostPattern};

fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
