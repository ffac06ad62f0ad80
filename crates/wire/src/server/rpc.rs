//! JSON-RPC 2.0 on standard input and output, one object a line.

use std::io::{self, Write};

use futures_util::{Stream, stream};
use myelin_client::reason_of;
use myelin_json::mend_surrogates;
use myelin_proto::ErrorReason;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, BufReader};

use crate::record::Message;
use crate::render::write_line;

const LONGEST_LINE_MIB: u64 = 100;

#[derive(Clone, Copy)]
pub(super) enum Code {
    NotJson = -32700,
    InvalidRequest = -32600,
    UnknownMethod = -32601,
    InvalidParams = -32602,
    Internal = -32603,
    WrongState = -32000,
    NoModel = -32001,
    ModelCannot = -32002,
    ProviderFailed = -32003,
}

pub(super) struct Error {
    code: Code,
    pub(super) message: String,
}

impl Code {
    pub(super) fn saying(self, message: impl Into<String>) -> Error {
        Error { code: self, message: message.into() }
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        use ErrorReason::*;
        let code = match reason_of(&error) {
            Some(NoModel | UnknownModel) => Code::NoModel,
            Some(ModelLacksCapability) => Code::ModelCannot,
            Some(InvalidArgument | LimitReached | FileTooLarge) => Code::InvalidParams,
            Some(SessionBusy | PromptNotFound) => Code::WrongState,
            _ => Code::Internal,
        };
        code.saying(format!("{error:#}"))
    }
}

pub(super) enum Incoming {
    Call {
        id: Value,
        method: String,
        params: Value,
    },
    /// The outcome is a result, or an error's message.
    Response {
        id: String,
        outcome: Result<Value, String>,
    },
    Invalid(Error),
    Ignored,
}

/// Ends with the input, or when that cannot be read.
pub(super) fn incoming() -> impl Stream<Item = Incoming> {
    stream::unfold(BufReader::with_capacity(64 << 10, tokio::io::stdin()), |mut input| async move {
        let line = read_line(&mut input).await?;
        let is_cut = |line: &[u8]| line.len() as u64 == LONGEST_LINE_MIB << 20 && !line.ends_with(b"\n");
        if !is_cut(&line) {
            return Some((parse(&line), input));
        }
        while is_cut(&read_line(&mut input).await?) {}
        let error = Code::InvalidRequest.saying(format!("a line can be at most {LONGEST_LINE_MIB} MiB"));
        Some((Incoming::Invalid(error), input))
    })
}

async fn read_line(input: &mut (impl AsyncBufRead + Unpin)) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    let length = input.take(LONGEST_LINE_MIB << 20).read_until(b'\n', &mut line).await.ok()?;
    (length > 0).then_some(line)
}

fn parse(line: &[u8]) -> Incoming {
    let invalid = || Incoming::Invalid(Code::InvalidRequest.saying("this is not a JSON-RPC 2.0 message"));
    let mended = str::from_utf8(line).map(mend_surrogates);
    let line = mended.as_deref().map_or(line, str::as_bytes);
    let mut frame = match serde_json::from_slice(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)) {
        Ok(frame @ Value::Object(_)) if frame["jsonrpc"] == "2.0" => frame,
        Ok(_) => return invalid(),
        Err(error) => return Incoming::Invalid(Code::NotJson.saying(format!("this is not JSON: {error}"))),
    };
    match (frame["id"].take(), frame["method"].take()) {
        (id @ (Value::String(_) | Value::Number(_)), Value::String(method)) => {
            Incoming::Call { id, method, params: frame["params"].take() }
        }
        (Value::String(id), Value::Null) => {
            let outcome = match frame["error"].take() {
                Value::Null => Ok(frame["result"].take()),
                error => Err(error["message"].as_str().unwrap_or("The client gave an error.").to_owned()),
            };
            Incoming::Response { id, outcome }
        }
        (Value::Null, Value::String(_)) | (Value::Number(_), Value::Null) => Incoming::Ignored,
        (Value::Null, Value::Null) if !frame["error"].is_null() => Incoming::Ignored,
        _ => invalid(),
    }
}

/// The error names the field.
pub(super) fn decode<T: DeserializeOwned>(value: Value) -> Result<T, Error> {
    serde_path_to_error::deserialize(value).map_err(|error| Code::InvalidParams.saying(error.to_string()))
}

/// Lines wait here until [`Self::flush`], so that a burst of events costs one write.
#[derive(Default)]
pub(super) struct Output(Vec<u8>);

impl Output {
    pub(super) fn send(&mut self, message: &Message) {
        #[derive(Serialize)]
        struct Frame<'a> {
            jsonrpc: &'static str,
            method: &'static str,
            #[serde(skip_serializing_if = "Option::is_none")]
            id: Option<&'a str>,
            params: &'a Message,
        }

        let id = message.request_id();
        let method = if id.is_some() { "request" } else { "event" };
        write_line(&mut self.0, &Frame { jsonrpc: "2.0", method, id, params: message });
    }

    pub(super) fn respond(&mut self, id: &Value, outcome: Result<Value, Error>) {
        let frame = match outcome {
            Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            Err(Error { code, message }) => {
                json!({"jsonrpc": "2.0", "id": id, "error": {"code": code as i32, "message": message, "data": null}})
            }
        };
        write_line(&mut self.0, &frame);
    }

    /// Blocks while the client does not read, which is what holds the engine's stream back.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        io::stdout().write_all(&std::mem::take(&mut self.0))
    }
}
