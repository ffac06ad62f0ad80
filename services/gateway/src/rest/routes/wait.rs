//! Waiting for a turn, for scripts that want no socket.

use std::time::Duration;

use myelin_proto::{
    Activity, ApiError, ErrorReason, InteractionKind, MAIN_AGENT, Update, WatchSessionRequest, event,
    watch_session_response::Kind,
};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use tonic::Status;
use utoipa::ToSchema;

use super::{interactions::pending, read_open_state};
use crate::{
    access::{Caller, Need},
    envelope::Reply,
    error::Error,
    model::{ApprovalItem, QuestionItem, Session},
    rest::{
        extract::{Body, Path},
        route::{Outcome, Route},
    },
};

/// Less than the minute after which proxies tend to give up.
const DEFAULT_TIMEOUT_MS: u64 = 30_000;
const MAX_TIMEOUT_MS: u64 = 3_600_000;
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post("/api/v1/sessions/{session_id}:wait", wait)
            .needs(Need::Viewer)
            .summary("Wait until the turn ends or needs a person"),
    ]
}

#[derive(Deserialize, ToSchema)]
struct WaitLimit {
    #[schema(maximum = 3600000, default = 30000)]
    timeout_ms: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct Waited<'a> {
    session: Session<'a>,
    /// Oldest first.
    pending_interactions: Vec<Awaiting<'a>>,
    timed_out: bool,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Awaiting<'a> {
    Approval(ApprovalItem<'a>),
    Question(QuestionItem<'a>),
}

async fn wait(
    caller: Caller,
    Path(session_id): Path<String>,
    Body(limit): Body<WaitLimit>,
) -> Outcome<Waited<'static>> {
    let limit = limit.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS);
    if limit > MAX_TIMEOUT_MS {
        return Err(Error::invalid("timeout_ms", format!("must be at most {MAX_TIMEOUT_MS}")));
    }
    let waited =
        timeout(Duration::from_millis(limit), until_pause(&caller, &session_id)).await.ok().transpose()?;
    let mut state = read_open_state(&caller, &session_id).await?;
    let session = state.session.take().unwrap_or_default();
    let pending_interactions = pending(&session_id, &state, |session_id, interaction| {
        let approval = ApprovalItem::new(session_id, interaction).map(Awaiting::Approval);
        approval.or_else(|| QuestionItem::new(session_id, interaction).map(Awaiting::Question))
    });
    let timed_out = waited.is_none() && !is_paused(session.activity.unwrap_or_default());
    Ok(Reply::new(Waited { session: Session::from(&session), pending_interactions, timed_out }))
}

/// A turn outlives a restart of the engine, and so does the wait for it.
async fn until_pause(caller: &Caller, session_id: &str) -> Result<(), Error> {
    loop {
        match watch(caller, session_id).await.map_err(ApiError::from) {
            Ok(true) => return Ok(()),
            Err(error) if !matches!(error.reason, ErrorReason::Unavailable | ErrorReason::LimitReached) => {
                return Err(error.into());
            }
            Ok(false) | Err(_) => sleep(RETRY_PAUSE).await,
        }
    }
}

/// False if the stream ends first.
async fn watch(caller: &Caller, session_id: &str) -> Result<bool, Status> {
    let request = WatchSessionRequest { session_id: session_id.to_owned(), ..WatchSessionRequest::default() };
    let mut stream = caller.engine.sessions().watch_session(tokio_stream::once(request)).await?.into_inner();
    while let Some(response) = stream.message().await? {
        let has_paused = match response.kind {
            Some(Kind::Snapshot(snapshot)) => {
                is_paused(snapshot.state.and_then(|state| state.session?.activity).unwrap_or_default())
            }
            Some(Kind::Updates(updates)) => updates.updates.iter().any(pauses),
            None => false,
        };
        if has_paused {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_paused(activity: Activity) -> bool {
    !activity.main_turn_active || activity.pending_interaction() != InteractionKind::Unspecified
}

fn pauses(update: &Update) -> bool {
    update.event.as_ref().is_some_and(|event| match event.kind {
        Some(event::Kind::TurnEnded(_)) => event.agent_id == MAIN_AGENT,
        Some(event::Kind::ActivityChanged(activity)) => is_paused(activity),
        _ => false,
    })
}
