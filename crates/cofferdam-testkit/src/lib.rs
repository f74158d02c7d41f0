//! Tools for testing Cofferdam and its providers: the [`conformance_suite!`] that every provider
//! must pass, and a [`ModelServer`] that plays a script to real agent programs.
//!
//! This crate knows no provider and nothing of the agent loop.
//!
//! ```
//! use std::io::Write;
//!
//! use cofferdam_testkit::{ModelServer, Reply};
//!
//! let model = ModelServer::start([127, 0, 0, 1].into(), |_| Reply::Shell("git status".into()))?;
//!
//! // What an agent would send, given `model.url()` as its base URL.
//! let body = r#"{"model":"m","tools":[{"name":"bash"}],"messages":[{"role":"user","content":"Hi"}]}"#;
//! let mut agent = std::net::TcpStream::connect(model.url().trim_start_matches("http://"))?;
//! write!(agent, "POST /v1/messages HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
//!
//! assert!(std::io::read_to_string(agent)?.contains("git status"));
//! assert_eq!(model.requests()[0].prompt, "Hi");
//! # Ok::<(), std::io::Error>(())
//! ```

pub mod conformance;
mod model;

pub use model::{Conversation, ModelServer, Reply};
