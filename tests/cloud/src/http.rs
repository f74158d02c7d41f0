//! Takes each request through the log, the faults, the rate limit and the token check.

use std::io;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::Response;
use hyper::body::Incoming;
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpListener;

use crate::error::{Error, Result};
use crate::project::Project;
use crate::rate_limit::RateLimit;
use crate::{Fault, OTHER_PROJECTS_TOKEN, READ_ONLY_TOKEN, Request, SECOND_TOKEN, TOKEN, routes};

pub(crate) async fn serve(listener: std::net::TcpListener, project: Project) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        let (connection, project) = (TokioIo::new(listener.accept().await?.0), project.clone());
        let service = service_fn(move |request| receive(request, project.clone()));
        tokio::spawn(http1::Builder::new().serve_connection(connection, service));
    }
}

async fn receive(
    request: hyper::Request<Incoming>,
    project: Project,
) -> io::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    // In a task of its own, since hyper drops this one when the client goes.
    tokio::spawn(answer(head, body, project)).await?
}

async fn answer(head: Parts, body: Bytes, project: Project) -> io::Result<Response<Full<Bytes>>> {
    let whole_target = head.uri.path_and_query().map_or("", |target| target.as_str());
    let target = whole_target.strip_prefix("/v1");
    let json = serde_json::from_slice(&body);
    let is_malformed = json.is_err() && !body.is_empty();
    let request = Request {
        method: head.method.to_string(),
        target: target.unwrap_or(whole_target).to_owned(),
        body: json.unwrap_or_default(),
        status: 0,
    };
    let (place_in_log, fault) = note_arrival(&project, &request);
    if let Some(Fault::Delay(delay)) = fault {
        tokio::time::sleep(delay).await;
    }

    let outcome = admit(&project, &head, fault).and_then(|project| match target {
        None => Err(Error::not_found("route")),
        Some(_) if is_malformed => Err(Error::new("json_error")),
        Some(_) => routes::follow(&project, &request, fault),
    });
    let (status, reply) = outcome.unwrap_or_else(Error::reply);
    let mut records = project.records();
    records.requests[place_in_log].status = status;
    match fault {
        Some(Fault::LoseReply) => Err(io::ErrorKind::ConnectionAborted.into()),
        _ if status == 429 => Ok(response(status, &reply, &RateLimit::exhausted())),
        _ => Ok(response(status, &reply, &records.rate_limit)),
    }
}

fn note_arrival(project: &Project, request: &Request) -> (usize, Option<Fault>) {
    let mut records = project.records();
    let line = format!("{} {}", request.method, request.target);
    let due = records.faults.iter().position(|(route, _)| line.starts_with(route));
    records.requests.push(request.clone());
    (records.requests.len() - 1, due.map(|place| records.faults.remove(place).1))
}

/// The project that the token is for.
fn admit(project: &Project, head: &Parts, fault: Option<Fault>) -> Result<Project> {
    if !project.records().rate_limit.admit() {
        return Err(Error::new("rate_limit_exceeded"));
    }
    if let Some(Fault::Refuse(code)) = fault {
        return Err(Error::new(code));
    }
    let authorization = head.headers.get("authorization").and_then(|value| value.to_str().ok());
    match authorization.and_then(|value| value.strip_prefix("Bearer ")) {
        Some(TOKEN | SECOND_TOKEN) => Ok(project.clone()),
        Some(READ_ONLY_TOKEN) if head.method == "GET" => Ok(project.clone()),
        Some(OTHER_PROJECTS_TOKEN) if head.method == "GET" => Ok(project.empty_neighbour()),
        Some(READ_ONLY_TOKEN | OTHER_PROJECTS_TOKEN) => Err(Error::new("token_readonly")),
        _ => Err(Error::new("unauthorized")),
    }
}

fn response(status: u16, reply: &Value, rate_limit: &RateLimit) -> Response<Full<Bytes>> {
    let mut response = Response::builder().status(status);
    for (name, value) in rate_limit.headers() {
        response = response.header(name, value);
    }
    if reply.is_null() {
        return response.body(Full::default()).unwrap();
    }
    response.header("content-type", "application/json").body(format!("{reply:#}\n").into()).unwrap()
}
