//! The HTTP client. kube's own leaves Nagle's algorithm on, which costs each command 40 ms.

use std::time::Duration;

use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::client::retry::RetryPolicy;
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

const KEEPALIVE: Duration = Duration::from_secs(30);

/// It blocks while a login command runs.
pub(crate) fn connect(mut config: Config) -> kube::Result<Client> {
    // A program may link two cryptography libraries, and then rustls picks neither.
    #[allow(deprecated, reason = "the rest of Cofferdam brings ring")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    if config.proxy_url.is_some() {
        // A command may leave its input unread for any time.
        config.write_timeout = None;
        return config.try_into();
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_connect_timeout(config.connect_timeout);
    let http = legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .retry(RetryPolicy::server_retry())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}
