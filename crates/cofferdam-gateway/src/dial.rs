//! Connections from the host outwards: directly or through its own proxy, with TLS or without.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use cofferdam_core::Refusal;
use futures_util::future::select_ok;
use http_body_util::Empty;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Request, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::SocksV5;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use if_addrs::IfAddr;
use rustix::process::{Resource, getrlimit};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpSocket;
use tokio::sync::{Semaphore, oneshot};
use tokio_rustls::TlsConnector;
use tokio_util::io::{InspectReader, InspectWriter};
use tower_service::Service;

use crate::ledger::Tally;
use crate::policy::{AttachedNetwork, Destination, Host, Pass};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// The head start of each address over the next, as RFC 8305 advises.
const STAGGER: Duration = Duration::from_millis(250);

/// Half of the process's files, so that no sandbox can use up those that saving its work needs.
static SOCKETS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(max_open_files() / 2));

pub(crate) fn max_open_files() -> usize {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1 << 20) as usize
}

static TLS: LazyLock<TlsConnector> = LazyLock::new(|| {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    #[allow(deprecated, reason = "bollard brings ring, and a second provider would make it panic")]
    let provider = rustls::crypto::ring::default_provider();
    let versions = rustls::ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .expect("ring has TLS 1.2 and 1.3");
    Arc::new(versions.with_root_certificates(roots).with_no_client_auth()).into()
});

pub(crate) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin + 'static {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Duplex for T {}

/// What a connection is for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Protocol {
    Http,
    Https,
    /// The sandbox's own bytes.
    Tunnel,
}

pub(crate) struct Upstream {
    pub(crate) stream: Box<dyn Duplex>,
    /// `Some` if it ends at the host's proxy, which wants whole URLs and perhaps this login.
    pub(crate) proxy_login: Option<Option<HeaderValue>>,
}

pub(crate) enum Failure {
    Refused(Refusal),
    Unreachable(io::Error),
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        Self::Unreachable(cause)
    }
}

impl Protocol {
    pub(crate) fn of(url: &Uri) -> Self {
        if url.scheme_str() == Some("https") { Self::Https } else { Self::Http }
    }
}

pub(crate) struct Dialer(Matcher);

impl Dialer {
    pub(crate) fn with_hosts_proxies() -> Self {
        Self(Matcher::from_system())
    }

    /// With no `pass`, the user chose the destination, and any address will do.
    pub(crate) async fn dial(
        &self,
        to: &Destination,
        protocol: Protocol,
        pass: Option<&Pass>,
        tally: Tally,
    ) -> Result<Upstream, Failure> {
        let place = SOCKETS.acquire().await;
        let connecting = async {
            let Upstream { stream, proxy_login } = self.connect(to, protocol, pass).await?;
            let sent = tally.clone();
            let stream = InspectWriter::new(stream, move |bytes: &[u8]| {
                let _held_while_open = &place;
                sent.add(|it| it.sent_bytes += bytes.len() as u64);
            });
            let stream = InspectReader::new(stream, move |bytes: &[u8]| {
                tally.count_received(bytes.len());
            });
            Ok(Upstream { stream: secure(stream, to, protocol).await?, proxy_login })
        };
        tokio::time::timeout(CONNECT_TIMEOUT, connecting).await.map_err(io::Error::from)?
    }

    async fn connect(
        &self,
        to: &Destination,
        protocol: Protocol,
        pass: Option<&Pass>,
    ) -> Result<Upstream, Failure> {
        let attached = if pass.is_some() { list_attached_networks()? } else { Vec::new() };
        let judge =
            |address: &SocketAddr| pass.map_or(Ok(()), |pass| pass.admits(address.ip(), &attached));
        let is_plain =
            protocol == Protocol::Http || (protocol == Protocol::Tunnel && to.port == 80);
        let url = format!("{}://{to}", if is_plain { "http" } else { "https" });
        let url: Uri = url.parse().map_err(io::Error::other)?;
        let Some(proxy) = self.0.intercept(&url).filter(|_| !to.host.is_loopback()) else {
            // The addresses that are judged are the ones that are used: there is no second lookup.
            let (open, closed): (Vec<_>, Vec<_>) =
                resolve(to).await?.partition(|it| judge(it).is_ok());
            closed.first().filter(|_| open.is_empty()).map(judge).transpose()?;
            return Ok(Upstream {
                stream: Box::new(first_to_answer(open).await?),
                proxy_login: None,
            });
        };
        // The proxy picks the address, so each that the host knows of must be fit.
        if let Some(pass) = pass {
            match (resolve(to).await, &to.host) {
                (Err(_), Host::Name(name)) => pass.admits_unresolved(name)?,
                (addresses, _) => addresses?.try_for_each(|address| judge(&address))?,
            }
        }
        let through = through_proxy(&proxy, to, url, protocol).await;
        Ok(through.map_err(|cause| {
            let kind = cause.downcast_ref().map_or(io::ErrorKind::Other, io::Error::kind);
            io::Error::new(kind, format!("through the host's proxy: {cause}"))
        })?)
    }
}

/// Returns whether `cause` is a misconfiguration, so that every new connection would fail too: a TLS
/// error, a denial by the host's proxy or firewall, or a name that DNS says does not exist.
pub(crate) fn is_permanent(cause: &io::Error) -> bool {
    // The standard library has no kind for `EAI_NONAME`. Without a network, glibc gives `EAI_AGAIN`.
    matches!(cause.kind(), io::ErrorKind::InvalidData | io::ErrorKind::PermissionDenied)
        || cause.to_string().ends_with("Name or service not known")
}

/// Read for each connection, since a host may change networks during a run.
fn list_attached_networks() -> io::Result<Vec<AttachedNetwork>> {
    let networks = if_addrs::get_if_addrs()?.into_iter().map(|interface| AttachedNetwork {
        address: interface.ip(),
        prefix_length: match interface.addr {
            IfAddr::V4(address) => address.prefixlen,
            IfAddr::V6(address) => address.prefixlen,
        },
    });
    Ok(networks.collect())
}

/// A lookup cannot be cancelled, so it keeps its place until it ends, and has a thread of its own:
/// the runtime's are needed for saving work, and are waited for at exit.
async fn resolve(to: &Destination) -> io::Result<std::vec::IntoIter<SocketAddr>> {
    static LOOKUPS: Semaphore = Semaphore::const_new(64);
    if let Host::Address(address) = to.host {
        return Ok(vec![(address, to.port).into()].into_iter());
    }
    let (place, name, (sender, found)) =
        (LOOKUPS.acquire().await, (to.host.bare(), to.port), oneshot::channel());
    std::thread::Builder::new()
        .spawn(move || drop((sender.send(name.to_socket_addrs()), place)))?;
    found.await.map_err(io::Error::other)?
}

async fn first_to_answer(addresses: Vec<SocketAddr>) -> io::Result<impl Duplex> {
    let attempt = async |(turn, address): (u32, SocketAddr)| {
        if turn > 0 {
            tokio::time::sleep(STAGGER * turn).await;
        }
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_nodelay(true).and(socket.set_keepalive(true))?;
        socket.connect(address).await
    };
    let attempts: Vec<_> = (0..).zip(addresses).map(attempt).map(Box::pin).collect();
    if attempts.is_empty() {
        return Err(io::Error::other("it has no address"));
    }
    Ok(select_ok(attempts).await?.0)
}

async fn secure(
    stream: impl Duplex,
    to: &Destination,
    protocol: Protocol,
) -> io::Result<Box<dyn Duplex>> {
    if protocol != Protocol::Https {
        return Ok(Box::new(stream));
    }
    let name = ServerName::try_from(to.host.bare()).map_err(io::Error::other)?;
    Ok(Box::new(TLS.connect(name, stream).await?))
}

async fn through_proxy(
    proxy: &Intercept,
    to: &Destination,
    url: Uri,
    protocol: Protocol,
) -> Result<Upstream, Box<dyn std::error::Error + Send + Sync>> {
    if matches!(proxy.uri().scheme_str(), Some("socks5" | "socks5h")) {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.to_owned(), password.to_owned());
        }
        let stream = socks.call(url).await?.into_inner();
        return Ok(Upstream { stream: Box::new(stream), proxy_login: None });
    }
    let address = Destination::of(proxy.uri()).ok_or("it is not http, https or socks5")?;
    let stream = first_to_answer(resolve(&address).await?.collect()).await?;
    let stream = secure(stream, &address, Protocol::of(proxy.uri())).await?;
    if protocol == Protocol::Http {
        return Ok(Upstream { stream, proxy_login: Some(proxy.basic_auth().cloned()) });
    }
    let mut request =
        Request::connect(to.to_string()).header(HOST, to.to_string()).body(Empty::<Bytes>::new())?;
    request
        .headers_mut()
        .extend(proxy.basic_auth().map(|login| (PROXY_AUTHORIZATION, login.clone())));
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection.with_upgrades());
    let response = sender.send_request(request).await?;
    if !response.status().is_success() {
        let kind = match response.status().as_u16() {
            401 | 403 | 407 => io::ErrorKind::PermissionDenied,
            _ => io::ErrorKind::Other,
        };
        return Err(io::Error::new(kind, format!("it answered {}", response.status())).into());
    }
    let stream = TokioIo::new(hyper::upgrade::on(response).await?);
    Ok(Upstream { stream: Box::new(stream), proxy_login: None })
}
