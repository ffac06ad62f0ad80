//! For random histories, in each dialect: the stream, folded, equals the page, before and after a restart.

use futures_util::future::join_all;
use rand::RngExt;
use serde_json::Value;

use crate::{
    harness::{Audience, EventFollower, Json, Pages, Server, seeded},
    workload::{Playwright, User},
};

const SESSIONS: usize = 6;
const TURNS: usize = 5;

#[tokio::test]
async fn stream_page_and_restart_agree_on_random_histories() {
    let (mut server, mut rng) = (Server::start().await, seeded());
    let mut users = Vec::new();
    for number in 0..SESSIONS {
        let session = if number % 3 == 0 { server.yolo_session().await } else { server.session().await };
        let prompts = Playwright { model: &server.model, rng: &mut rng }.turns(TURNS);
        users.push(User::new(session, prompts, rng.random()).await);
    }
    join_all(users.iter_mut().map(User::work)).await;

    let mut all_pages = Vec::new();
    for user in &mut users {
        let pages = Pages::read(&user.session).await;
        for audience in &mut user.audiences {
            audience.converge(&pages).await;
        }
        assert_eq!(user.audiences[0].connections(), 1);
        assert_eq!(pages.0["v1"].list().len() as u64, pages.0["session"]["last_seq"]);
        assert_deltas_make_the_messages(&user.audiences[0].events, &pages.0["messages"]);
        all_pages.push(pages);
    }

    server.restart().await;
    for (user, pages) in users.iter().zip(&all_pages) {
        pages.assert_unchanged(&user.session).await;
        Audience::join(&user.session).await.converge(pages).await;
        user.check_forks().await;
    }
}

/// A step that was stopped before it said anything leaves no message, so only steps with text count.
fn assert_deltas_make_the_messages(events: &EventFollower, messages: &Value) {
    assert!(!events.missed_text, "an offset was wrong");
    let streamed = events.steps.iter().map(|step| (step.thinking.clone(), step.answer.clone()));
    let joined = |message: &Value, kind: &str| -> String {
        message["content"].list().iter().filter_map(|part| part[kind].as_str()).collect()
    };
    let replies = messages["items"].list().iter().rev().filter(|message| message["role"] == "assistant");
    let listed = replies.map(|message| (joined(message, "thinking"), joined(message, "text")));
    let has_text = |(_, answer): &(String, String)| !answer.trim().is_empty();
    assert_eq!(streamed.filter(has_text).collect::<Vec<_>>(), listed.filter(has_text).collect::<Vec<_>>());
}
