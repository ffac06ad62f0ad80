//! Reaches a server, as a sandboxed process or over HTTP, and keeps its secrets out of what goes wrong.

use std::collections::HashMap;
use std::error::Error;
use std::io::Cursor;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use parking_lot::Mutex;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::RoleClient;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::unix::pipe;
use tokio::process::ChildStderr;
use tokio::time::timeout;
use tokio_util::io::StreamReader;
use tokio_util::task::AbortOnDropHandle;

use super::config::Entry;
use crate::Workspace;
use crate::guard::Access;
use crate::local::blocking;
use crate::sandbox::{Exit, Extras, Process};
use crate::text::{abridge, tail};

const LARGEST_MESSAGE_BYTES: usize = 16 << 20;
const KEPT_STDERR_BYTES: usize = 16 << 10;
const SHOWN_BYTES: usize = 1000;
/// Shorter values are settings such as `1`, which would blot out parts of every message.
const SHORTEST_SECRET: usize = 4;
/// How long the exit status and last words of a process may trail the closing of its output.
const LINGER: Duration = Duration::from_millis(500);

/// A server's process. Dropping it ends the process and all that it started.
pub(super) struct Child {
    process: Process,
    /// How it ended, once it has.
    ending: Option<String>,
    stderr: Arc<Mutex<Vec<u8>>>,
    reader: AbortOnDropHandle<()>,
}

type Pipes = AsyncRwTransport<RoleClient, Pin<Box<dyn AsyncRead + Send>>, pipe::Sender>;

impl Child {
    pub(super) async fn start(entry: &Entry, workspace: &Workspace) -> Result<(Self, Pipes), String> {
        let config = &entry.config;
        let (extras, stdin) = Extras::with_input(config.env.0.clone().into_iter().collect())?;
        let cwd = config.cwd.clone().unwrap_or_default();
        let cwd = move |workspace: &Workspace| workspace.resolve(&cwd, Access::Read);
        let command = config.command.as_deref().unwrap_or_default();
        let mut process =
            workspace.spawn_with(command, config.args.clone(), cwd, !entry.in_project, extras).await?;
        let (stdout, pipe) = process.take_output().ok_or("it has no output pipes")?;
        let stderr = Arc::default();
        let reader = AbortOnDropHandle::new(tokio::spawn(keep_latest(pipe, Arc::clone(&stderr))));
        // The library drops a reply that it cannot read, and its call would wait for the timeout.
        let lines = myelin_json::lines(stdout, LARGEST_MESSAGE_BYTES as u64);
        let stdout: Pin<Box<dyn AsyncRead + Send>> = Box::pin(StreamReader::new(lines.map_ok(Cursor::new)));
        let pipes = AsyncRwTransport::new_client(stdout, stdin).with_max_line_length(LARGEST_MESSAGE_BYTES);
        Ok((Self { process, ending: None, stderr, reader }, pipes))
    }

    /// Safe to cancel.
    pub(super) async fn exited(&mut self) {
        if self.ending.is_none() {
            self.ending = Some(match self.process.exit().await {
                Ok(Exit::Code(code)) => format!("it exited with code {code}"),
                Ok(Exit::Signal(signal)) => format!("it was killed by signal {signal}"),
                Err(error) => error.to_string(),
            });
        }
    }

    /// Improves on `symptom` with how the process ended and what it last said. Call it once.
    pub(super) async fn diagnose(&mut self, symptom: String, redactor: &Redactor) -> String {
        let _ = timeout(LINGER, async {
            self.exited().await;
            (&mut self.reader).await
        })
        .await;
        let cause = self.ending.clone().unwrap_or(symptom);
        match redactor.redact(&String::from_utf8_lossy(&self.stderr.lock())).trim() {
            "" => cause,
            said => format!("{cause}; it said: {}", tail(said, SHOWN_BYTES).replace(char::is_control, " ")),
        }
    }

    /// Gives the process, whose input is closed, a moment to leave by itself. Waits until all are gone.
    pub(super) async fn end(mut self) {
        let _ = timeout(LINGER, self.exited()).await;
        self.process.end().await;
    }
}

async fn keep_latest(mut pipe: ChildStderr, kept: Arc<Mutex<Vec<u8>>>) {
    let mut chunk = [0; 4096];
    while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
        let mut kept = kept.lock();
        kept.extend_from_slice(&chunk[..length]);
        let excess = kept.len().saturating_sub(KEPT_STDERR_BYTES);
        kept.drain(..excess);
    }
}

/// The transport renews an expired session and repeats the refused request once.
pub(super) async fn http(
    entry: &Entry,
    workspace: &Workspace,
) -> Result<StreamableHttpClientTransport<reqwest::Client>, String> {
    let mut headers = entry.config.headers.0.clone();
    if let Some(token) = bearer_token(entry, workspace)? {
        headers.retain(|name, _| !name.eq_ignore_ascii_case("authorization"));
        headers.insert("authorization".into(), format!("Bearer {token}"));
    }
    let mut checked = HashMap::new();
    for (name, value) in headers {
        let header = HeaderName::try_from(&name).ok().zip(HeaderValue::try_from(value.trim()).ok());
        let (name, mut value) = header.ok_or("headers: a name or value is not valid in HTTP")?;
        value.set_sensitive(true);
        checked.insert(name, value);
    }
    let config =
        StreamableHttpClientTransportConfig::with_uri(entry.config.url.as_deref().unwrap_or_default())
            .custom_headers(checked)
            .max_sse_event_size(LARGEST_MESSAGE_BYTES)
            .max_json_response_size(LARGEST_MESSAGE_BYTES)
            .reinit_on_expired_session(true);
    // Making its client reads the system's certificates.
    blocking(move || Ok(StreamableHttpClientTransport::from_config(config))).await
}

pub(super) fn bearer_token(entry: &Entry, workspace: &Workspace) -> Result<Option<String>, String> {
    let Some(name) = &entry.config.bearer_token_env_var else { return Ok(None) };
    let (token, hint) = if entry.in_project {
        (
            workspace.environment.get(name).map(str::to_owned),
            ", or is a secret, which only the user's mcp.json may name",
        )
    } else {
        let of_client = workspace.environment.get_even_if_secret(name).map(str::to_owned);
        (of_client.or_else(|| std::env::var(name).ok()), "")
    };
    token.map(Some).ok_or_else(|| format!("bearerTokenEnvVar: {name} is not set{hint}"))
}

/// Removes an entry's secrets from text that its server or a library wrote.
pub(super) struct Redactor(Vec<String>);

impl Redactor {
    pub(super) fn new(entry: &Entry, workspace: &Workspace) -> Self {
        let config = &entry.config;
        let token = bearer_token(entry, workspace).ok().flatten();
        // Hosted servers often take their key as part of the address.
        let url = config.url.as_deref().and_then(|url| reqwest::Url::parse(url).ok()).map(String::from);
        let values = config.env.0.values().chain(config.headers.0.values()).chain(&token).chain(&url);
        // A server may quote a header without its scheme.
        let forms =
            values.flat_map(|value| [value.trim(), value.split_whitespace().last().unwrap_or_default()]);
        let mut secrets: Vec<_> =
            forms.filter(|form| form.len() >= SHORTEST_SECRET).map(str::to_owned).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(secrets)
    }

    fn redact(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"))
    }

    /// An error and its causes, on one line.
    pub(super) fn describe(&self, error: &(dyn Error + 'static)) -> String {
        // This wrapper does not give up its source, which tells a refused connection from a bad certificate.
        let error = match error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
            Some(StreamableHttpError::Client(inner)) => inner,
            _ => error,
        };
        let mut text = String::new();
        for cause in std::iter::successors(Some(error), |&error| error.source()).map(ToString::to_string) {
            if !text.contains(&cause) {
                text.extend([if text.is_empty() { "" } else { ": " }, &cause]);
            }
        }
        abridge(&self.redact(&text), SHOWN_BYTES).replace(char::is_control, " ")
    }
}
