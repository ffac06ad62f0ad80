//! A session's log, as it is stored.

use myelin_proto::{Event, ListEventsRequest};
use prost_reflect::DynamicMessage;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    access::{Caller, Need},
    envelope::Reply,
    error::{Code, Error},
    rest::{
        debug::{DESCRIPTORS, to_json},
        extract::{Path, Query},
        fields,
        route::{Outcome, Route},
    },
};

const DEFAULT_PAGE: u32 = 100;
const MAX_PAGE: u32 = 500;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/v1/sessions/{session_id}/events", list)
            .needs(Need::Viewer)
            .summary("A page of the session's stored events, oldest first"),
    ]
}

#[derive(Deserialize, ToSchema)]
struct EventQuery {
    /// The `position` of the last event of the page before.
    after_position: Option<u64>,
    #[schema(minimum = 1, maximum = 500, default = 100)]
    page_size: Option<u32>,
}

#[derive(Default, Serialize, ToSchema)]
struct EventPage {
    /// Each is a `myelin.v1.Event`, with the field names of its definition.
    #[schema(value_type = Vec<Object>)]
    items: Vec<Value>,
    has_more: bool,
}

async fn list(
    caller: Caller,
    Path(session_id): Path<String>,
    Query(query): Query<EventQuery>,
) -> Outcome<EventPage> {
    let size = fields::page_size(query.page_size, MAX_PAGE)?.unwrap_or(DEFAULT_PAGE) as usize;
    let after_position = query.after_position.unwrap_or(0);
    let request = ListEventsRequest { session_id, after_position };
    let mut commits = caller.engine.sessions().list_events(request).await?.into_inner();
    let mut page = EventPage::default();
    while let Some(commit) = commits.message().await? {
        for event in &commit.events {
            if page.items.len() == size {
                return Ok(Reply::new(EventPage { has_more: true, ..page }));
            }
            page.items.push(reflect(event)?);
        }
    }
    Ok(Reply::new(page))
}

fn reflect(event: &Event) -> Result<Value, Error> {
    let unreadable = || Error::new(Code::Internal, "an event does not fit its definition");
    let definition = DESCRIPTORS.get_message_by_name("myelin.v1.Event").ok_or_else(unreadable)?;
    let mut reflected = DynamicMessage::new(definition);
    reflected.transcode_from(event).map_err(|_| unreadable())?;
    to_json(&reflected)
}
