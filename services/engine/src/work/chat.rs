//! A model's reply, traced and measured by OpenTelemetry's conventions for generative AI.

use std::{sync::LazyLock, time::Instant};

use myelin_llm::{Api, Completion, Error, ErrorKind, Finish, Model, Progress, Reply, Request, Usage};
use myelin_proto::FailureKind;
use myelin_service::telemetry::{
    self, Array, KeyValue, Value,
    metrics::{Histogram, meter, seconds},
};
use tracing::{Instrument, Span, info_span};
use url::Url;

use crate::{metrics::error_type, site::Site};

struct Instruments {
    duration: Histogram<f64>,
    first_chunk: Histogram<f64>,
    tokens: Histogram<u64>,
}

/// The bounds are the conventions', with two more for replies that take minutes.
static INSTRUMENTS: LazyLock<Instruments> = LazyLock::new(|| {
    let times: Vec<f64> = (0..16).map(|doublings| f64::from(1 << doublings) / 100.0).collect();
    Instruments {
        duration: seconds("gen_ai.client.operation.duration", "Time that a model call took", &times),
        first_chunk: seconds(
            "gen_ai.client.operation.time_to_first_chunk",
            "Time until a model's first output",
            &times,
        ),
        tokens: meter()
            .u64_histogram("gen_ai.client.token.usage")
            .with_description("Tokens of a model call")
            .with_unit("{token}")
            .with_boundaries((0..14).map(|power| 4_f64.powi(power)).collect())
            .build(),
    }
});

/// One request to a model. Dropping it early counts as a cancellation.
pub(super) struct Chat {
    reply: Reply,
    record: Option<Box<Record>>,
}

impl Chat {
    pub(super) async fn open(site: &Site, model: &Model, request: Request<'_>) -> Result<Self, Error> {
        let mut record = telemetry::is_on().then(|| Box::new(Record::begin(site, model, &request)));
        let span = record.as_ref().map_or_else(Span::none, |record| record.span.clone());
        let reply = site.engine.models.stream(model, request).instrument(span).await;
        if let (Some(record), Err(error)) = (&mut record, &reply) {
            record.fail(error);
        }
        Ok(Self { reply: reply?, record })
    }

    pub(super) async fn next(&mut self) -> Result<Progress, Error> {
        let progress = self.reply.next().await;
        if let Some(record) = &mut self.record {
            match &progress {
                Ok(Progress::Pieces(_)) if record.has_output => {}
                Ok(Progress::Pieces(_)) => record.note_first_output(),
                Ok(Progress::Done(completion)) => record.complete(completion),
                Err(error) => record.fail(error),
            }
        }
        if !matches!(progress, Ok(Progress::Pieces(_))) {
            self.record = None;
        }
        progress
    }
}

/// Ends its span, and is timed, when it is dropped.
struct Record {
    span: Span,
    started: Instant,
    labels: Vec<KeyValue>,
    has_output: bool,
    ending: Ending,
}

enum Ending {
    Cancelled,
    Completed,
    Failed(FailureKind),
}

impl Record {
    fn begin(site: &Site, model: &Model, request: &Request<'_>) -> Self {
        let operation = if matches!(model.api, Api::Gemini) { "generate_content" } else { "chat" };
        let span =
            info_span!("chat", otel.kind = "client", otel.name = format!("{operation} {}", model.name));
        let mut labels = vec![
            KeyValue::new("gen_ai.operation.name", operation),
            KeyValue::new("gen_ai.provider.name", provider(model.api)),
            KeyValue::new("gen_ai.request.model", model.name.clone()),
        ];
        labels.extend(server(&model.base_url).into_iter().flatten());
        let limit = request.max_output_tokens.or(model.max_output_tokens);
        let details = [
            Some(KeyValue::new("gen_ai.conversation.id", site.session_id.clone())),
            Some(KeyValue::new("gen_ai.request.stream", true)),
            limit.map(|limit| count("gen_ai.request.max_tokens", limit.into())),
        ];
        telemetry::describe(&span, labels.iter().cloned().chain(details.into_iter().flatten()));
        Self { span, started: Instant::now(), labels, has_output: false, ending: Ending::Cancelled }
    }

    fn note_first_output(&mut self) {
        self.has_output = true;
        let waited = self.started.elapsed().as_secs_f64();
        INSTRUMENTS.first_chunk.record(waited, &self.labels);
        telemetry::describe(&self.span, [KeyValue::new("gen_ai.response.time_to_first_chunk", waited)]);
    }

    fn complete(&mut self, completion: &Completion) {
        self.ending = Ending::Completed;
        let reason = match completion.finish {
            Finish::Stop => "stop",
            Finish::ToolCalls => "tool_call",
            Finish::Length => "length",
            Finish::Filtered => "content_filter",
        };
        let reasons = Value::Array(Array::String(vec![reason.into()]));
        telemetry::describe(&self.span, [KeyValue::new("gen_ai.response.finish_reasons", reasons)]);
        let Some(Usage { input, output, cache_read, cache_write }) = completion.usage else { return };
        // The conventions count cached tokens as input too.
        let input = input.saturating_add(cache_read).saturating_add(cache_write);
        let counts = [
            count("gen_ai.usage.input_tokens", input),
            count("gen_ai.usage.output_tokens", output),
            count("gen_ai.usage.cache_read.input_tokens", cache_read),
            count("gen_ai.usage.cache_creation.input_tokens", cache_write),
        ];
        telemetry::describe(&self.span, counts);
        for (kind, tokens) in [("input", input), ("output", output)] {
            let labels = [&self.labels[..], &[KeyValue::new("gen_ai.token.type", kind)]].concat();
            INSTRUMENTS.tokens.record(tokens, &labels);
        }
    }

    /// The provider's message stays out, since it may quote the request.
    fn fail(&mut self, error: &Error) {
        self.ending = Ending::Failed(failure_kind(error.kind));
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let error = match self.ending {
            Ending::Completed => None,
            Ending::Cancelled => Some(KeyValue::new("error.type", "cancelled")),
            Ending::Failed(kind) => Some(error_type(kind)),
        };
        self.labels.extend(error.clone());
        INSTRUMENTS.duration.record(self.started.elapsed().as_secs_f64(), &self.labels);
        telemetry::describe(&self.span, error);
        telemetry::conclude(&self.span, matches!(self.ending, Ending::Failed(_)));
    }
}

pub(super) fn failure_kind(kind: ErrorKind) -> FailureKind {
    match kind {
        ErrorKind::RateLimit => FailureKind::ProviderRateLimit,
        ErrorKind::Overloaded => FailureKind::ProviderOverloaded,
        ErrorKind::Connection => FailureKind::ProviderConnection,
        ErrorKind::Auth => FailureKind::ProviderAuth,
        ErrorKind::ContextOverflow => FailureKind::ContextOverflow,
        ErrorKind::Rejected => FailureKind::ProviderRejected,
    }
}

/// The conventions mean by this the API that is spoken, whoever serves it.
fn provider(api: Api) -> &'static str {
    match api {
        Api::OpenAiChat | Api::OpenAiResponses => "openai",
        Api::KimiChat => "moonshot_ai",
        Api::Anthropic => "anthropic",
        Api::Gemini => "gcp.gen_ai",
    }
}

/// The rest of the address may hold a key.
fn server(base_url: &str) -> Option<[KeyValue; 2]> {
    let url = Url::parse(base_url).ok()?;
    let port = count("server.port", url.port_or_known_default()?.into());
    Some([KeyValue::new("server.address", url.host_str()?.to_owned()), port])
}

fn count(name: &'static str, value: u64) -> KeyValue {
    KeyValue::new(name, i64::try_from(value).unwrap_or(i64::MAX))
}
