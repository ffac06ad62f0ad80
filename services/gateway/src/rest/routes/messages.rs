//! The main agent's conversation.

use serde::Deserialize;
use utoipa::ToSchema;

use crate::{
    access::{Caller, Need},
    envelope::Reply,
    error::{Code, Error},
    rest::{
        conversation::{Conversation, MessagePage, Selection},
        extract::{Path, Query},
        fields::{self, Text},
        message::{Message, Role},
        route::{Outcome, Route},
    },
};

/// How many messages a page holds.
pub(super) fn page_limit(page_size: Option<u32>) -> Result<usize, Error> {
    Ok(fields::page_size(page_size, 100)?.unwrap_or(50) as usize)
}

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/v1/sessions/{session_id}/messages", list)
            .needs(Need::Viewer)
            .summary("List messages, newest first"),
        Route::get("/api/v1/sessions/{session_id}/messages/{message_id}", read)
            .needs(Need::Viewer)
            .summary("Get a message"),
    ]
}

#[derive(Deserialize, ToSchema)]
struct MessageFilter {
    before_id: Option<Text>,
    after_id: Option<Text>,
    #[schema(minimum = 1, maximum = 100, default = 50)]
    page_size: Option<u32>,
    role: Option<Role>,
}

async fn list(
    caller: Caller,
    Path(session_id): Path<String>,
    Query(filter): Query<MessageFilter>,
) -> Outcome<MessagePage<'static>> {
    fields::one_cursor(("before_id", &filter.before_id), ("after_id", &filter.after_id))?;
    let limit = page_limit(filter.page_size)?;
    let mut selection = Selection { limit, role: filter.role, ..Selection::default() };
    let mut conversation = Conversation::new(&caller.engine, &session_id);
    if let Some(id) = filter.before_id.map(String::from) {
        selection.before = conversation.seek(&id).await?;
    }
    if let Some(id) = filter.after_id.map(String::from) {
        // This page starts at the newest message, not at its cursor.
        selection.after = Conversation::new(&caller.engine, &session_id).seek(&id).await?;
    }
    conversation.fill(&selection).await?;
    Ok(Reply::new(conversation.page(&selection)))
}

async fn read(caller: Caller, Path((session_id, id)): Path<(String, String)>) -> Outcome<Message<'static>> {
    let mut conversation = Conversation::new(&caller.engine, &session_id);
    let place = conversation.seek(&id).await?;
    match place.and_then(|place| conversation.message(place)) {
        Some(message) => Ok(Reply::new(message)),
        None => Err(Error::new(Code::MessageNotFound, format!("there is no message {id}"))),
    }
}
