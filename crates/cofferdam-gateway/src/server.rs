//! One connection from the sandbox: requests for a proxy, and requests for a model.

use std::io;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use cofferdam_core::{ModelApi, Refusal};
use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self as client, SendRequest};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, StatusCode, Uri, Version};
use hyper_util::rt::TokioIo;

use crate::broker::Grant;
use crate::dial::{Duplex, Failure, Protocol, is_permanent};
use crate::gateway::Shared;
use crate::ledger::Tally;
use crate::locked;
use crate::policy::{Destination, Pass};

/// The most that is held of one stream, and so the longest head of a request.
const BUFFER_BYTES: usize = 128 * 1024;
const MAX_ERROR_BYTES: usize = 1 << 20;
/// What holds for one connection only. Hyper sees to `expect` and `transfer-encoding` itself.
const HOP_HEADERS: [&str; 9] = [
    "connection",
    "expect",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

type Response = hyper::Response<Either<Incoming, Full<Bytes>>>;

struct Visit {
    shared: Arc<Shared>,
    /// The last request's connection, for the next one. It ends with the sandbox's own.
    kept: Mutex<Option<Onward>>,
    /// After a CONNECT. With no stream, that was to the gateway itself.
    tunnel: Mutex<Option<Tunnel>>,
}

type Tunnel = (OnUpgrade, Option<Box<dyn Duplex>>);

struct Onward {
    /// Where it leads, how, and whether it was dialled for a model.
    purpose: (Destination, Protocol, bool),
    sender: SendRequest<Incoming>,
    proxy_login: Option<Option<HeaderValue>>,
}

/// Serves until the connection ends. Nothing of it outlives this future.
pub(crate) async fn serve(stream: impl Duplex, shared: Arc<Shared>) -> Option<()> {
    let visit = Visit { shared, kept: Mutex::default(), tunnel: Mutex::default() };
    let (mut inside, outside) = visit.answer_requests(Box::new(stream)).await?;
    match outside {
        Some(mut outside) => {
            let size = BUFFER_BYTES / 2;
            tokio::io::copy_bidirectional_with_sizes(&mut inside, &mut outside, size, size)
                .await
                .ok()
                .map(drop)
        }
        // A program that sends even its loopback through the proxy.
        None => visit.answer_requests(inside).await.map(drop),
    }
}

impl Visit {
    /// Returns both ends of a tunnel, if the last request was for one.
    async fn answer_requests(
        &self,
        stream: Box<dyn Duplex>,
    ) -> Option<(Box<dyn Duplex>, Option<Box<dyn Duplex>>)> {
        let mut http = http1::Builder::new();
        http.max_buf_size(BUFFER_BYTES).preserve_header_case(true).auto_date_header(false);
        // BusyBox's wget shuts its side as soon as it has asked.
        http.half_close(true);
        let service = service_fn(|request| self.answer(request));
        http.serve_connection(TokioIo::new(stream), service).with_upgrades().await.ok()?;
        let (inside, outside) = locked(&self.tunnel).take()?;
        Some((Box::new(TokioIo::new(inside.await.ok()?)), outside))
    }

    /// An error closes the connection, as the server's own did.
    async fn answer(&self, mut request: Request<Incoming>) -> io::Result<Response> {
        let is_tunnel = request.method() == Method::CONNECT;
        let to = Destination::of(request.uri())
            .filter(|_| is_tunnel || request.uri().scheme().is_some());
        match to {
            Some(to) if !self.shared.is_own(&to) => self.proxy(to, request).await,
            Some(_) if is_tunnel => Ok(self.open_tunnel(&mut request, None)),
            None if is_tunnel || request.uri().authority().is_some() => Ok(plain(
                StatusCode::BAD_REQUEST,
                "needs a host and a port, or an http or https URL",
            )),
            _ => self.broker(request).await,
        }
    }

    fn open_tunnel(
        &self,
        request: &mut Request<Incoming>,
        outside: Option<Box<dyn Duplex>>,
    ) -> Response {
        *locked(&self.tunnel) = Some((hyper::upgrade::on(request), outside));
        *locked(&self.kept) = None;
        Response::new(Either::Right(Full::default()))
    }

    async fn proxy(&self, to: Destination, mut request: Request<Incoming>) -> io::Result<Response> {
        if !self.shared.egress.filters() {
            return Ok(plain(
                StatusCode::FORBIDDEN,
                "is no proxy for a sandbox with a network of its own",
            ));
        }
        let tally = self.shared.ledger.tally(&to, false);
        let answered = async {
            let pass = Pass::to(&to, self.shared.patterns())?;
            if request.method() != Method::CONNECT {
                return self.send(&to, Some(&pass), &tally, request).await;
            }
            let upstream =
                self.shared.dialer.dial(&to, Protocol::Tunnel, Some(&pass), tally.clone()).await?;
            Ok(Ok(self.open_tunnel(&mut request, Some(upstream.stream))))
        };
        conclude(answered.await, &to, &tally, plain)
    }

    async fn broker(&self, request: Request<Incoming>) -> io::Result<Response> {
        let (mut head, body) = request.into_parts();
        let path = head.uri.path().trim_start_matches('/').to_owned();
        let (id, path) = path.split_at(path.find('/').unwrap_or(path.len()));
        let Some(grant) = self.shared.grant(id) else {
            return Ok(json(
                StatusCode::FORBIDDEN,
                "has no model at this URL, or its run has ended",
            ));
        };
        let tally = self.shared.ledger.tally(&grant.to, true);
        let answered = async {
            drop_hop_headers(&mut head.headers);
            grant.authorize(&mut head, path)?;
            self.send(&grant.to, None, &tally, Request::from_parts(head, body)).await
        };
        let answered = answered.await;
        if let Err(Failure::Unreachable(cause)) = &answered {
            tally.warn_once(format!("the model's API at {} cannot be reached: {cause}", grant.to));
        }
        without_keys(conclude(answered, &grant.to, &tally, json)?, &grant).await
    }

    /// Passes a request on to its URL. Neither body is held back, and no redirect is followed.
    async fn send(
        &self,
        to: &Destination,
        pass: Option<&Pass>,
        tally: &Tally,
        mut request: Request<Incoming>,
    ) -> Result<io::Result<Response>, Failure> {
        let purpose = (to.clone(), Protocol::of(request.uri()), pass.is_none());
        let mut kept = locked(&self.kept).take().filter(|kept| kept.purpose == purpose);
        if let Some(onward) = &mut kept
            && onward.sender.ready().await.is_err()
        {
            kept = None;
        }
        let mut onward = match kept {
            Some(onward) => onward,
            None => {
                let upstream = self.shared.dialer.dial(to, purpose.1, pass, tally.clone()).await?;
                let mut http = client::Builder::new();
                http.max_buf_size(BUFFER_BYTES).preserve_header_case(true);
                let opened = http.handshake(TokioIo::new(upstream.stream)).await;
                let (sender, connection) = opened.map_err(io::Error::other)?;
                tokio::spawn(connection);
                Onward { purpose, sender, proxy_login: upstream.proxy_login }
            }
        };
        address(&mut request, &onward).map_err(io::Error::other)?;
        let response = onward.sender.send_request(request).await;
        *locked(&self.kept) = Some(onward);
        Ok(response.map_err(io::Error::other).map(|mut response| {
            drop_hop_headers(response.headers_mut());
            *response.version_mut() = Version::HTTP_11;
            response.map(Either::Left)
        }))
    }
}

/// Writes the head for the next hop. `Host` is the one that was judged, whatever the sandbox wrote.
fn address(request: &mut Request<Incoming>, onward: &Onward) -> hyper::http::Result<()> {
    let host = match &onward.purpose {
        (to @ Destination { port: 80, .. }, Protocol::Http, _)
        | (to @ Destination { port: 443, .. }, Protocol::Https, _) => to.host.to_string(),
        (to, ..) => to.to_string(),
    };
    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    let origin = onward.proxy_login.as_ref().map(|_| format!("http://{host}")).unwrap_or_default();
    *request.uri_mut() = format!("{origin}{}{query}", request.uri().path()).parse::<Uri>()?;
    *request.version_mut() = Version::HTTP_11;
    let headers = request.headers_mut();
    drop_hop_headers(headers);
    headers.insert(header::HOST, host.try_into()?);
    headers
        .extend(onward.proxy_login.clone().flatten().map(|it| (header::PROXY_AUTHORIZATION, it)));
    Ok(())
}

fn drop_hop_headers(headers: &mut HeaderMap) {
    let listed = headers.get_all(header::CONNECTION).iter().flat_map(HeaderValue::to_str);
    let listed: Vec<String> =
        listed.flat_map(|names| names.split(',')).map(|it| it.trim().into()).collect();
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    for name in listed.iter().map(String::as_str).chain(HOP_HEADERS) {
        headers.remove(name);
    }
}

/// Counts a request, and answers one that did not get through.
fn conclude(
    answered: Result<io::Result<Response>, Failure>,
    to: &Destination,
    tally: &Tally,
    say: fn(StatusCode, &str) -> Response,
) -> io::Result<Response> {
    let response = match answered {
        Err(Failure::Refused(refusal)) => {
            tally.refuse(refusal);
            return Ok(refused(to, refusal, say));
        }
        Err(Failure::Unreachable(cause)) if is_permanent(&cause) => {
            let message =
                format!("could not reach {to}: {cause}; {}", ModelApi::PERMANENT_FAILURE_NOTE);
            let mut response = say(StatusCode::BAD_GATEWAY, &message);
            // Anthropic's and OpenAI's clients obey this header.
            response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
            Ok(response)
        }
        Err(Failure::Unreachable(cause)) => {
            Ok(say(StatusCode::BAD_GATEWAY, &format!("could not reach {to}: {cause}")))
        }
        Ok(response) => response,
    };
    tally.add(|it| it.requests += 1);
    response
}

/// Of a refused CONNECT, most programs show only the status line, so that has the reason too.
fn refused(to: &Destination, refusal: Refusal, say: fn(StatusCode, &str) -> Response) -> Response {
    let mut response = say(StatusCode::FORBIDDEN, &format!("refused {to}: {refusal}"));
    if let Ok(reason) =
        hyper::ext::ReasonPhrase::try_from(format!("Refused by Cofferdam: {refusal}"))
    {
        response.extensions_mut().insert(reason);
    }
    response
}

async fn without_keys(mut response: Response, grant: &Grant) -> io::Result<Response> {
    for value in response.headers_mut().values_mut() {
        *value = HeaderValue::from_maybe_shared(grant.without_keys(value.as_bytes()))
            .map_err(io::Error::other)?;
    }
    if response.status().is_success() {
        return Ok(response);
    }
    let (mut head, body) = response.into_parts();
    let said = Limited::new(body, MAX_ERROR_BYTES).collect().await.unwrap_or_default().to_bytes();
    head.headers.remove(header::CONTENT_LENGTH);
    Ok(Response::from_parts(head, Either::Right(grant.without_keys(&said).into())))
}

fn plain(status: StatusCode, problem: &str) -> Response {
    own_answer(status, "text/plain", format!("Cofferdam's gateway {problem}\n"))
}

/// In the shape that the model services give their own errors.
fn json(status: StatusCode, problem: &str) -> Response {
    let error = serde_json::json!({"type": "gateway_error", "message": format!("Cofferdam's gateway {problem}")});
    own_answer(
        status,
        "application/json",
        serde_json::json!({"type": "error", "error": error}).to_string(),
    )
}

fn own_answer(status: StatusCode, kind: &'static str, body: String) -> Response {
    let mut response = Response::new(Either::Right(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}
