//! Follows the engine's notices, and passes them to every connection.

use std::{cell::LazyCell, sync::Arc};

use futures_util::StreamExt;
use myelin_proto::{NoticeId, WatchServerRequest, WatchServerResponse, watch_server_response::Kind};

use super::{Backoff, Shared, connection::Protocol, encode, outbox::Ending};
use crate::{
    dialect::{v1, v3},
    engine::Upstream,
    error::{Code, Error},
};

/// A rotation of the token costs fewer refusals in a row than this.
const LASTING_REFUSAL: u64 = 8;

pub(super) async fn follow(shared: Arc<Shared>, upstream: Upstream) {
    let (mut after, mut backoff, mut refusals) = (None, Backoff::default(), 0_u64);
    loop {
        if let Err(error) = watch(&shared, &upstream, &mut after, &mut backoff).await {
            tracing::debug!(%error, "lost the engine's notices");
            refusals = if error.kind == Code::Unauthenticated { refusals + 1 } else { 0 };
            if refusals == LASTING_REFUSAL {
                tracing::error!(
                    "the engine refuses this gateway's server token; give all roles the same one"
                );
            }
        }
        // An engine that comes up later has no notice that is old news here.
        after.get_or_insert_default();
        backoff.pause().await;
    }
}

async fn watch(
    shared: &Shared,
    upstream: &Upstream,
    after: &mut Option<NoticeId>,
    backoff: &mut Backoff,
) -> Result<(), Error> {
    let request = WatchServerRequest { after: after.clone() };
    let mut notices = upstream.as_gateway().await?.server().watch_server(request).await?.into_inner();
    // This stream is the proof that an engine can be reached, and takes the server's token.
    let _ready = myelin_service::ops::ready();
    while let Some(notice) = notices.message().await? {
        *backoff = Backoff::default();
        match &notice.kind {
            // A revocation may have been missed while there was no stream.
            Some(Kind::Watching(_) | Kind::AccessChanged(_)) => close_revoked(shared).await,
            Some(Kind::SessionDeleted(session)) => {
                announce(shared, &notice);
                unseat(shared, &session.id);
            }
            Some(
                Kind::Session(_)
                | Kind::WorkspaceCreated(_)
                | Kind::WorkspaceUpdated(_)
                | Kind::WorkspaceRemoved(_)
                | Kind::ConfigChanged(_)
                | Kind::ConfigWarnings(_),
            ) => announce(shared, &notice),
            None => {}
        }
        // The notices that were missed come after `Watching`, though they are older.
        if after.is_none() || !matches!(notice.kind, Some(Kind::Watching(_))) {
            *after = notice.id;
        }
    }
    Ok(())
}

/// The checks start together, so connections with the same credential share one question to the engine.
async fn close_revoked(shared: &Shared) {
    shared.authenticator.forget_all();
    let checks = shared.all_connections().into_iter().map(|connection| async move {
        if !shared.authenticator.still_valid(&connection.caller).await {
            connection.outbox.close(Ending::Revoked);
        }
    });
    futures_util::stream::iter(checks).for_each_concurrent(None, |check| check).await;
}

/// Ends a deleted session's subscriptions, and with the last of them its hub.
fn unseat(shared: &Shared, session_id: &str) {
    let Some(hub) = shared.hubs.find(session_id) else { return };
    hub.audience().dismiss_members();
    for connection in shared.all_connections() {
        connection.unsubscribe(session_id);
    }
}

fn announce(shared: &Shared, notice: &WatchServerResponse) {
    let v1_frame = LazyCell::new(|| v1::news(notice).map(|frame| encode(&frame)));
    let v3_frame = LazyCell::new(|| v3::news(notice).map(|message| encode(&message)));

    // An event from a session's log reaches the session's subscribers through its hub, in order.
    let logged = match &notice.kind {
        Some(Kind::Session(news)) => {
            news.session.as_ref().zip(news.event.as_ref().filter(|event| event.span > 0))
        }
        _ => None,
    };
    let hub = logged.and_then(|(session, event)| Some((shared.hubs.find(&session.id)?, event.seq)));
    let mut audience = hub.as_ref().map(|(hub, seq)| (hub.audience(), *seq));
    let claimed =
        audience.as_mut().and_then(|(audience, seq)| Some(audience.claim(*seq, v1_frame.as_ref()?)));
    let through_hub = |id| claimed.as_ref().is_some_and(|claimed| claimed(id));

    for connection in shared.connections.lock().values() {
        let frame = match connection.protocol {
            Protocol::V1 if through_hub(connection.id) => continue,
            Protocol::V1 => &*v1_frame,
            Protocol::V3 => &*v3_frame,
        };
        connection.outbox.extend(frame.clone());
    }
}
