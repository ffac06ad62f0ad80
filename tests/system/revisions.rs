//! A timeline's revision, and the pages that the gateway keeps by it.

use myelin_proto::GetTimelineRequest;
use reqwest::Method;
use serde_json::json;

use crate::harness::{Envelope, Gate, Reply, Role, Server, Session, until};

/// Reads each page twice, so that the second comes from what the gateway has kept.
async fn pages_hold(session: &Session, text: &str) -> [bool; 2] {
    let holds = async |path: &str| {
        session.get(path).await;
        session.get(path).await.to_string().contains(text)
    };
    [holds("/history").await, holds("/transcript?agent_id=main").await]
}

#[tokio::test]
async fn a_known_revision_spares_the_state_until_the_session_changes() {
    let server = Server::start().await;
    let (session, grpc) = (server.session().await, server.grpc().await);
    let read = async |known_revision: &str| {
        let (session_id, known_revision) = (session.id.clone(), known_revision.to_owned());
        let request = GetTimelineRequest { session_id, known_revision, page_size: 1, ..Default::default() };
        grpc.sessions().get_timeline(request).await.unwrap().into_inner()
    };
    let first = read("").await;
    let again = read(&first.revision).await;
    assert!(first.state.is_some() && again.state.is_none() && again.revision == first.revision);
    session.run("hello").await;
    let later = read(&first.revision).await;
    assert!(later.state.is_some() && later.revision != first.revision);
}

#[tokio::test]
async fn a_kept_page_outlasts_no_turn_undo_crash_or_deletion() {
    let (server, gate) = (Server::start().await, Gate::default());
    let session = server.session().await;
    assert_eq!(pages_hold(&session, "herons").await, [false; 2]);
    server.model.script("count", [Reply::saying("Three herons.")]);
    session.run("count").await;
    assert_eq!(pages_hold(&session, "herons").await, [true; 2]);
    session.post(":undo", json!({})).await;
    assert_eq!(pages_hold(&session, "herons").await, [false; 2]);

    server.model.script("again", [Reply::saying("Two storks.").after(Reply::saying("egrets").wait(&gate))]);
    session.prompt("again").await;
    until("the unstored text", async || pages_hold(&session, "egrets").await[1]).await;
    server.kill(Role::Engine).await;
    session.finish().await;
    assert_eq!(pages_hold(&session, "egrets").await, [false; 2]);
    assert_eq!(pages_hold(&session, "storks").await, [true; 2]);

    session.post(":delete", json!({})).await;
    let request = session.api.request(Method::GET, &session.path("/history")).await;
    assert_eq!(Envelope::of(request).await.code(), 40401);
}
