//! A model's API, answered from a script.

mod anthropic;
mod gemini;
mod openai;
mod wire;

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use cofferdam_core::RunId;
use futures_util::{StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use self::wire::{Api, Step, Turn};

/// What the agent has sent so far. Agents retry, so a script should choose its reply from this and
/// not from a count of calls.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Conversation {
    /// The model that was asked for.
    pub model: String,
    /// The key or token that came with the request.
    pub key: String,
    /// All the text of the user's messages.
    pub prompt: String,
    /// What each tool returned, oldest first.
    pub tool_results: Vec<String>,
    /// The whole request.
    pub body: Value,
}

/// The model's next move.
#[derive(Debug, Clone, PartialEq)]
pub enum Reply {
    /// Calls the agent's shell tool.
    Shell(String),
    /// Ends the turn with this text, sent in two pieces.
    Say(String),
    /// Ends the turn with this text, sent word by word with this delay before each event.
    SaySlowly(String, Duration),
    /// Sends this text, and stops at the limit of output tokens.
    Truncate(String),
    /// Answers with this HTTP error status.
    Fail(u16),
    /// Answers with this HTTP error status and this message.
    FailWith(u16, String),
    /// Answers that a subscription's limit is reached until this time, in seconds since 1970.
    LimitReached(u64),
}

type Body = UnsyncBoxBody<Bytes, Infallible>;

struct Script {
    reply: Box<dyn Fn(&Conversation) -> Reply + Send + Sync>,
    seen: Mutex<Vec<Conversation>>,
}

/// A server that plays a script over Anthropic's Messages API, OpenAI's Responses and Chat Completions
/// APIs, and Google's Gemini API. It runs until it is dropped.
///
/// Each answer counts 100 tokens of input, 300 read from the cache, and 25 of output. A request that
/// offers no shell tool, such as one for a title, gets a fixed answer and never reaches the script.
///
/// ```
/// use cofferdam_testkit::{ModelServer, Reply};
///
/// let server = ModelServer::start([127, 0, 0, 1].into(), |talk| match talk.tool_results.len() {
///     0 => Reply::Shell("echo hello > hello.txt".into()),
///     _ => Reply::Say("Done.".into()),
/// })?;
/// assert!(server.url().starts_with("http://127.0.0.1:"));
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct ModelServer {
    address: SocketAddr,
    script: Arc<Script>,
    _stop: oneshot::Sender<()>,
}

impl ModelServer {
    /// Listens on a free port of `address`, in a thread of its own.
    pub fn start(
        address: IpAddr,
        reply: impl Fn(&Conversation) -> Reply + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind((address, 0))?;
        listener.set_nonblocking(true)?;
        let script = Arc::new(Script { reply: Box::new(reply), seen: Mutex::default() });
        let (stop, stopped) = oneshot::channel();
        let server = Self { address: listener.local_addr()?, script: script.clone(), _stop: stop };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::spawn(move || {
            runtime.spawn(serve(listener, script));
            runtime.block_on(stopped)
        });
        Ok(server)
    }

    /// The value for `ANTHROPIC_BASE_URL` and `GOOGLE_GEMINI_BASE_URL`. `OPENAI_BASE_URL` adds `/v1`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<Conversation> {
        self.script.seen.lock().unwrap().clone()
    }
}

async fn serve(listener: std::net::TcpListener, script: Arc<Script>) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        let (connection, script) = (TokioIo::new(listener.accept().await?.0), script.clone());
        let service = service_fn(move |request| answer(request, script.clone()));
        tokio::spawn(http1::Builder::new().serve_connection(connection, service));
    }
}

async fn answer(
    request: Request<Incoming>,
    script: Arc<Script>,
) -> Result<Response<Body>, Infallible> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let Some((api, model)) = route(head.uri.path(), &body) else {
        // At 426 Codex gives up on a WebSocket at once.
        let status = if head.headers.contains_key("upgrade") { 426 } else { 404 };
        return Ok(failure(&anthropic::MESSAGES, status));
    };
    let mut conversation = Conversation { model, key: key_in(&head.headers), ..Default::default() };
    (api.read)(&body, &mut conversation);
    let tool = wire::shell_tool(&body);
    conversation.body = body;
    let reply = tool.map_or(Reply::Say("A scripted title".into()), |_| {
        script.seen.lock().unwrap().push(conversation.clone());
        (script.reply)(&conversation)
    });
    let step = match &reply {
        Reply::Shell(command) => Step::shell(tool.unwrap_or_default(), command),
        Reply::Say(text) | Reply::Truncate(text) => Step::say(text),
        Reply::SaySlowly(text, _) => Step::Say(text.split_inclusive(' ').collect()),
        Reply::FailWith(status, message) => {
            return Ok(build_error_response(*status, &(api.error)(*status, message)));
        }
        Reply::Fail(status) => return Ok(failure(&api, *status)),
        Reply::LimitReached(reset) => {
            let mut body = (api.error)(429, "a scripted failure");
            if head.uri.path() == "/v1/responses" {
                body["error"]["type"] = "usage_limit_reached".into();
                body["error"]["resets_at"] = (*reset).into();
            }
            let mut response = build_error_response(429, &body);
            for (name, value) in anthropic::limit_headers(*reset) {
                let name: hyper::header::HeaderName = name.parse().unwrap();
                response.headers_mut().insert(name, value.parse().unwrap());
            }
            return Ok(response);
        }
    };
    let turn = Turn {
        id: RunId::generate().to_string(),
        model: &conversation.model,
        step,
        is_truncated: matches!(reply, Reply::Truncate(_)),
    };
    let events = (api.answer)(&turn).into_iter().map(|event| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    });
    let events = events.chain([api.trailer.to_owned()]);
    let body = match reply {
        Reply::SaySlowly(_, delay) => {
            let frames = stream::iter(events).then(move |event| async move {
                tokio::time::sleep(delay).await;
                Ok(Frame::data(Bytes::from(event)))
            });
            StreamBody::new(frames).boxed_unsync()
        }
        _ => Full::from(events.collect::<String>()).boxed_unsync(),
    };
    Ok(response(200, "text/event-stream", body))
}

/// The API that a request is for, and the model that it names.
fn route(path: &str, body: &Value) -> Option<(Api, String)> {
    let api = match path {
        "/v1/messages" => anthropic::MESSAGES,
        "/v1/responses" => openai::RESPONSES,
        "/v1/chat/completions" => openai::CHAT,
        _ => {
            let model = path.strip_prefix("/v1beta/models/")?;
            return Some((gemini::GENERATE, model.strip_suffix(":streamGenerateContent")?.into()));
        }
    };
    Some((api, body["model"].as_str()?.to_owned()))
}

fn key_in(headers: &HeaderMap) -> String {
    let names = ["x-api-key", "x-goog-api-key", "authorization"];
    let key = names.into_iter().find_map(|name| headers.get(name)?.to_str().ok());
    key.unwrap_or_default().trim_start_matches("Bearer ").to_owned()
}

fn failure(api: &Api, status: u16) -> Response<Body> {
    build_error_response(status, &(api.error)(status, "a scripted failure"))
}

fn build_error_response(status: u16, body: &Value) -> Response<Body> {
    response(status, "application/json", Full::from(body.to_string()).boxed_unsync())
}

fn response(status: u16, content_type: &str, body: Body) -> Response<Body> {
    Response::builder().status(status).header("content-type", content_type).body(body).unwrap()
}
