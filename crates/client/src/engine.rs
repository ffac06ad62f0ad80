//! A client's way to the home's engine, which it starts if none runs.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::process::Stdio;
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, bail, ensure};
use myelin_proto::server_service_client::ServerServiceClient;
use myelin_proto::session_service_client::SessionServiceClient;
use myelin_proto::{ApiError, ErrorReason, GetServerRequest, GetServerResponse};
use myelin_service::{Authorized, Credential, Home, Link, Socket, VERSION, token};
use secrecy::ExposeSecret;
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep, timeout};
use tonic::{Response, Status};

/// How long one engine may take to make way for the next, its drain included.
pub const HANDOVER_LIMIT: Duration = Duration::from_secs(20);
/// How long a client that lost its engine leaves to a supervisor before it starts one itself.
const SUPERVISOR_HEAD_START: Duration = Duration::from_millis(500);
const ATTACH_POLL: Duration = Duration::from_millis(5);
const REATTACH_PAUSE: Duration = Duration::from_millis(50);
const MAX_LOG_BYTES: u64 = 1 << 20;

/// A connection, as the owner, to an engine that has answered.
#[derive(Clone)]
pub struct LocalEngine {
    home: Home,
    transport: Authorized,
    pub server: GetServerResponse,
}

/// Asks the home's engine about itself. `None` if there is none, or it is stopping.
pub async fn probe(home: &Home) -> anyhow::Result<Option<LocalEngine>> {
    let credential = Credential::new(token::load_or_create(home)?.expose_secret())
        .with_context(|| format!("{} must hold one line of text", home.token_file().display()))?;
    let transport = Link::new(home, Socket::Engine, Duration::ZERO).with(&credential);
    match answer(ServerServiceClient::new(transport.clone()).get_server(GetServerRequest {}).await) {
        Ok(server) => Ok(Some(LocalEngine { home: home.clone(), transport, server })),
        Err(error) if error.reason == ErrorReason::Unavailable => Ok(None),
        Err(error) => Err(error).context("the engine refused the token in the home"),
    }
}

pub fn answer<T>(outcome: Result<Response<T>, Status>) -> Result<T, ApiError> {
    Ok(outcome?.into_inner())
}

/// Why the engine refused, if that is what `error` is.
pub fn reason_of(error: &anyhow::Error) -> Option<ErrorReason> {
    error.downcast_ref::<ApiError>().map(|error| error.reason)
}

/// Whether attaching again may cure `error`: the engine went away, or the token was rotated.
pub fn is_disconnection(error: &ApiError) -> bool {
    matches!(error.reason, ErrorReason::Unavailable | ErrorReason::Unauthenticated)
}

/// Whether opening a stream again can be expected to work, after it ended with `status`.
pub fn is_passing(status: &Status) -> bool {
    let error = ApiError::from(status.clone());
    // A status with a source was made by the transport, when the connection broke.
    is_disconnection(&error)
        || error.reason == ErrorReason::LimitReached
        || std::error::Error::source(status).is_some()
}

pub fn sessions(transport: Authorized) -> SessionServiceClient<Authorized> {
    // The engine bounds what it sends, and a snapshot may be far larger than the default allows.
    SessionServiceClient::new(transport).max_decoding_message_size(usize::MAX)
}

impl LocalEngine {
    pub async fn attach(home: &Home) -> anyhow::Result<Self> {
        Self::attach_or_start(home, Instant::now()).await
    }

    /// Finds the successor of an engine that was lost.
    pub async fn reattach(&mut self) -> anyhow::Result<()> {
        sleep(REATTACH_PAUSE).await;
        *self = Self::attach_or_start(&self.home, Instant::now() + SUPERVISOR_HEAD_START).await?;
        Ok(())
    }

    pub fn transport(&self) -> Authorized {
        self.transport.clone()
    }

    /// Makes a call that is safe to repeat, again on the next engine if this one goes away.
    pub async fn call<T, Call>(&mut self, call: impl Fn(Authorized) -> Call) -> anyhow::Result<T>
    where
        Call: Future<Output = Result<Response<T>, Status>>,
    {
        let deadline = Instant::now() + HANDOVER_LIMIT;
        loop {
            match answer(call(self.transport()).await) {
                Err(error) if is_disconnection(&error) && Instant::now() < deadline => {
                    self.reattach().await?
                }
                outcome => return Ok(outcome?),
            }
        }
    }

    async fn attach_or_start(home: &Home, start_at: Instant) -> anyhow::Result<Self> {
        let attach = async {
            let mut starting: Option<Starting> = None;
            loop {
                if let Some(engine) = probe(home).await? {
                    return Ok(engine);
                }
                starting = match starting {
                    Some(engine) => engine.check(home)?,
                    None if Instant::now() < start_at => None,
                    None => Some(Starting::spawn(home).context("cannot start an engine")?),
                };
                sleep(ATTACH_POLL).await;
            }
        };
        let attached: anyhow::Result<Self> = timeout(HANDOVER_LIMIT, attach)
            .await
            .ok()
            .with_context(|| format!("no engine answers; see {}", home.engine_log_file().display()))?;
        let engine = attached?;
        ensure!(
            engine.server.version == VERSION,
            "the running engine is version {} and this program is {VERSION}; stop that engine, or use its version",
            engine.server.version,
        );
        Ok(engine)
    }
}

/// An engine that was started on demand and has not answered yet. It outlives this handle.
struct Starting {
    child: Child,
    /// Where its part of the log begins.
    log_start: u64,
}

impl Starting {
    fn spawn(home: &Home) -> io::Result<Self> {
        let log = File::options().create(true).append(true).mode(0o600).open(home.engine_log_file())?;
        if log.metadata()?.len() > MAX_LOG_BYTES {
            log.set_len(0)?;
        }
        let log_start = log.metadata()?.len();
        let child = Command::new(env::current_exe()?)
            .args(["engine", "--on-demand"])
            .env(Home::VARIABLE, home.path())
            // That address belongs to a server that someone watches over.
            .env_remove(myelin_service::ops::LISTEN_VARIABLE)
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log)
            .spawn()?;
        Ok(Self { child, log_start })
    }

    /// `None` if it gave way to another engine or was killed, and its own words if it failed.
    fn check(mut self, home: &Home) -> anyhow::Result<Option<Self>> {
        let Some(status) = self.child.try_wait()? else { return Ok(Some(self)) };
        if matches!(status.code(), None | Some(0)) {
            return Ok(None);
        }
        let log = fs::read(home.engine_log_file())?;
        let words = String::from_utf8_lossy(log.get(usize::try_from(self.log_start)?..).unwrap_or(&log));
        bail!("the engine did not start: {}", words.trim().trim_start_matches("myelin: "))
    }
}
