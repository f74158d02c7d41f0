use std::future::IntoFuture;
use std::sync::{Arc, Mutex, PoisonError};

use cofferdam_core::{Error, ErrorKind, Report, Result};
use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::options::RunOptions;
use super::{Run, SandboxRun};
use crate::answer::Wanted;

/// A run that must give an answer. Awaiting it gives an [`Answered`], or an error whose report has
/// the run's commits and, in [`Report::invalid_output`], what was in the tag.
#[must_use = "nothing happens until this is awaited"]
pub struct Asking<R, T> {
    run: R,
    answer: Arc<Mutex<Option<T>>>,
}

/// The result of a run that was asked for an answer.
#[derive(Debug, Clone, PartialEq)]
pub struct Answered<T> {
    /// The answer as the agent gave it.
    pub output: T,
    /// The rest. A run can answer, and still be parked.
    pub report: Report,
}

fn ask<T: DeserializeOwned + Send + 'static>(
    options: &mut RunOptions,
    tag: String,
    schema: Option<Value>,
) -> Arc<Mutex<Option<T>>> {
    let answer = Arc::new(Mutex::new(None));
    let slot = answer.clone();
    let take = move |value: &Value| {
        let taken = T::deserialize(value).map_err(|fault| fault.to_string())?;
        *slot.lock().unwrap_or_else(PoisonError::into_inner) = Some(taken);
        Ok(())
    };
    options.output = Some(Wanted { tag, schema, taker: Some(Arc::new(take)) });
    answer
}

async fn conclude<T>(
    run: impl Future<Output = Result<Report>>,
    answer: Arc<Mutex<Option<T>>>,
) -> Result<Answered<T>> {
    let report = run.await?;
    let taken = answer.lock().unwrap_or_else(PoisonError::into_inner).take();
    if let Some(output) = taken.filter(|_| report.output.is_some()) {
        return Ok(Answered { output, report });
    }
    let reason = report.reason.as_deref().unwrap_or("an interactive run gives none");
    let mut error =
        Error::new(ErrorKind::Output, format!("the run ended with no answer: {reason}"))
            .with_hint(format!("`cofferdam show {}` says where its work is", report.id));
    error.report = Some(Box::new(report));
    Err(error)
}

macro_rules! answers {
    ($builder:ty, $lifetime:lifetime $(, $generic:lifetime)?) => {
        impl<$($generic)?> $builder {
            /// Asks for JSON, in `<tag>…</tag>`, that becomes a `T`. Call this last.
            ///
            /// A prompt file has the schema as `{{OUTPUT_SCHEMA}}`. A prompt that does not mention
            /// the tag gets a paragraph that asks for the answer.
            pub fn output<T>(mut self, tag: impl Into<String>) -> Asking<Self, T>
            where
                T: DeserializeOwned + schemars::JsonSchema + Send + 'static,
            {
                let schema = schemars::schema_for!(T).to_value();
                Asking { answer: ask(&mut self.run, tag.into(), Some(schema)), run: self }
            }

            /// Asks for the text in `<tag>…</tag>`. Call this last.
            pub fn output_text(mut self, tag: impl Into<String>) -> Asking<Self, String> {
                Asking { answer: ask(&mut self.run, tag.into(), None), run: self }
            }

            /// Asks for an answer in `<tag>…</tag>`, as [`Report::output`]. With no schema it is text.
            pub fn output_tag(mut self, tag: impl Into<String>) -> Self {
                self.run.output.get_or_insert_with(Wanted::untyped).tag = tag.into();
                self
            }

            /// Asks for an answer that is JSON and fits `schema`, by default in `<output>…</output>`.
            pub fn output_schema(mut self, schema: Value) -> Self {
                self.run.output.get_or_insert_with(Wanted::untyped).schema = Some(schema);
                self
            }
        }

        impl<$($generic,)? T> Asking<$builder, T> {
            /// Sets how often a missing or invalid answer is sent back. The default is 2.
            pub fn max_retries(self, count: u32) -> Self {
                Self { run: self.run.max_retries(count), ..self }
            }
        }

        impl<$($generic,)? T: Send + 'static> IntoFuture for Asking<$builder, T> {
            type Output = Result<Answered<T>>;
            type IntoFuture = BoxFuture<$lifetime, Self::Output>;

            fn into_future(self) -> Self::IntoFuture {
                Box::pin(conclude(self.run.into_future(), self.answer))
            }
        }
    };
}

answers!(Run, 'static);
answers!(SandboxRun<'a>, 'a, 'a);
