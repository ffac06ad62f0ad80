//! Reshaping the main agent's conversation, and asking about it on the side.

use myelin_proto::{
    ClearRequest, CompactRequest, CreateSideAgentRequest, UndoRequest, undo_response::Refusal,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{messages::page_limit, profile::SessionStatus};
use crate::{
    access::{Caller, Need},
    envelope::Reply,
    error::{Code, Error},
    rest::{
        conversation::{Conversation, MessagePage, Selection},
        extract::{Body, Path},
        route::{Outcome, Route},
    },
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post("/api/v1/sessions/{session_id}:compact", compact)
            .needs(Need::Operator)
            .summary("Start summarising the model's context"),
        Route::post("/api/v1/sessions/{session_id}:undo", undo)
            .needs(Need::Operator)
            .summary("Remove the last turns"),
        Route::post("/api/v1/sessions/{session_id}:clear", clear)
            .needs(Need::Operator)
            .summary("Remove every turn"),
        Route::post("/api/v1/sessions/{session_id}:btw", create_side_agent)
            .needs(Need::Operator)
            .summary("Make an agent with the main agent's context and no tools"),
    ]
}

#[derive(Deserialize, ToSchema)]
struct NewCompaction {
    /// What the summary should keep.
    instruction: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Started {}

async fn compact(
    caller: Caller,
    Path(session_id): Path<String>,
    Body(new): Body<NewCompaction>,
) -> Outcome<Started> {
    let instruction = new.instruction.filter(|text| !text.trim().is_empty());
    caller.engine.conversations().compact(CompactRequest { session_id, instruction, client: None }).await?;
    Ok(Reply::new(Started {}))
}

#[derive(Deserialize, ToSchema)]
struct Undo {
    /// How many turns that a user started.
    #[schema(minimum = 1, default = 1)]
    count: Option<u32>,
    /// Of the messages in the reply.
    #[schema(minimum = 1, maximum = 100, default = 50)]
    page_size: Option<u32>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum UndoOutcome<'a> {
    Done {
        messages: MessagePage<'a>,
        status: SessionStatus<'a>,
    },
    /// With the code 40911.
    #[serde(rename_all = "camelCase")]
    Refused {
        /// `empty`, `insufficient` or `compaction_boundary`.
        reason: &'static str,
        requested_count: u32,
        undoable_count: u32,
    },
}

async fn undo(
    caller: Caller,
    Path(session_id): Path<String>,
    Body(undo): Body<Undo>,
) -> Outcome<UndoOutcome<'static>> {
    let count = undo.count.unwrap_or(1);
    if count == 0 {
        return Err(Error::invalid("count", "must be at least 1"));
    }
    let selection = Selection { limit: page_limit(undo.page_size)?, ..Selection::default() };
    let undone =
        caller.engine.conversations().undo(UndoRequest { session_id: session_id.clone(), count }).await?;
    if let Some(refusal) = undone.into_inner().refusal {
        return Ok(refuse(count, refusal));
    }
    let mut conversation = Conversation::new(&caller.engine, &session_id);
    conversation.fill(&selection).await?;
    let (_, session) = conversation.state()?;
    Ok(Reply::new(UndoOutcome::Done { messages: conversation.page(&selection), status: session.into() }))
}

fn refuse(
    requested_count: u32,
    Refusal { undoable_count, at_compaction }: Refusal,
) -> Reply<UndoOutcome<'static>> {
    let (reason, more) = match (at_compaction, undoable_count) {
        (true, _) => ("compaction_boundary", "; older ones have been summarised"),
        (false, 0) => ("empty", ""),
        (false, _) => ("insufficient", ""),
    };
    let message = format!("{undoable_count} of {requested_count} turns can be undone{more}");
    Reply::with_code(
        Code::CannotUndo,
        &message,
        UndoOutcome::Refused { reason, requested_count, undoable_count },
    )
}

#[derive(Serialize, ToSchema)]
struct Cleared {
    cleared: bool,
}

async fn clear(caller: Caller, Path(session_id): Path<String>) -> Outcome<Cleared> {
    caller.engine.conversations().clear(ClearRequest { session_id }).await?;
    Ok(Reply::new(Cleared { cleared: true }))
}

#[derive(Serialize, ToSchema)]
struct SideAgent {
    /// Name it in a prompt.
    agent_id: String,
}

async fn create_side_agent(caller: Caller, Path(session_id): Path<String>) -> Outcome<SideAgent> {
    let created =
        caller.engine.conversations().create_side_agent(CreateSideAgentRequest { session_id }).await?;
    Ok(Reply::new(SideAgent { agent_id: created.into_inner().agent_id }))
}
