//! Operations: at least one for each change that the fold reports.

use myelin_proto::{self as proto, change::Kind};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    attachments::Attachment,
    entities::{Interaction, Meta, Prompt, Task, TodoList},
    items::{StepFrame, StepItem, TurnItem},
    markers::MarkerItem,
};
use crate::dialect::ids::Id;

/// How much of an agent's transcript a subscriber wants. Each grade includes those before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Grade {
    #[default]
    Off,
    Turn,
    Block,
    Delta,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "op")]
#[schema(as = transcript::Op)]
pub(crate) enum Op<'a> {
    #[serde(rename = "turn.upsert")]
    Turn { turn: TurnItem<'a> },
    #[serde(rename = "step.upsert", rename_all = "camelCase")]
    Step { turn_id: Id<'a>, step: StepItem<'a> },
    #[serde(rename = "frame.upsert", rename_all = "camelCase")]
    Frame { turn_id: Id<'a>, step_id: Id<'a>, frame: StepFrame<'a> },
    /// `offset` is in UTF-16 code units.
    #[serde(rename = "append")]
    Append { target: AppendTarget<'a>, offset: u64, text: &'a str },
    #[serde(rename = "marker.upsert", rename_all = "camelCase")]
    Marker { item: MarkerItem<'a>, before_turn: u32 },
    #[serde(rename = "taskref.upsert", rename_all = "camelCase")]
    TaskRef { item: MarkerItem<'a>, before_turn: u32 },
    #[serde(rename = "items.remove")]
    Remove { ids: Vec<Id<'a>> },
    #[serde(rename = "attachment.upsert")]
    Attachment { attachment: Attachment },
    #[serde(rename = "task.upsert")]
    Task { task: Task<'a> },
    #[serde(rename = "interaction.upsert")]
    Interaction { interaction: Interaction<'a> },
    #[serde(rename = "todo.upsert")]
    Todo { todo: TodoList<'a> },
    #[serde(rename = "prompt.upsert")]
    Prompt { prompt: Prompt<'a> },
    #[serde(rename = "meta.merge")]
    Meta { meta: Meta<'a> },
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum AppendTarget<'a> {
    #[serde(rename_all = "camelCase")]
    Frame { turn_id: Id<'a>, step_id: Id<'a>, frame_id: Id<'a> },
}

fn lowest_grade(change: &Kind) -> Grade {
    match change {
        Kind::Append(_) => Grade::Delta,
        Kind::Step(_) | Kind::Frame(_) => Grade::Block,
        Kind::Turn(_)
        | Kind::Prompt(_)
        | Kind::Interaction(_)
        | Kind::Task(_)
        | Kind::Todos(_)
        | Kind::Marker(_)
        | Kind::Agent(_) => Grade::Turn,
    }
}

/// Every change gives an operation at grade `delta`, so that no batch number goes missing there.
pub(super) fn of_changes<'a>(session_id: &'a str, changes: &'a [proto::Change], grade: Grade) -> Vec<Op<'a>> {
    let kinds = changes.iter().filter_map(|change| change.kind.as_ref());
    let mut ops = Vec::with_capacity(changes.len());
    for kind in kinds.filter(|kind| lowest_grade(kind) <= grade) {
        match kind {
            Kind::Marker(marker) => {
                ops.extend(
                    marker.removal().map(|removal| Op::Remove { ids: Id::removed_by(removal).collect() }),
                );
            }
            // Once, when a turn reads the prompt.
            Kind::Prompt(prompt) if prompt.steered || prompt.finished_at_ms.is_none() => {
                ops.extend(Attachment::of_prompt(prompt).map(|attachment| Op::Attachment { attachment }));
            }
            _ => {}
        }
        ops.extend(op(session_id, kind));
    }
    ops
}

fn op<'a>(session_id: &'a str, change: &'a Kind) -> Option<Op<'a>> {
    Some(match change {
        Kind::Turn(turn) => Op::Turn { turn: TurnItem::header(turn) },
        Kind::Step(step) => Op::Step { turn_id: Id::Turn(step.turn), step: StepItem::header(step) },
        Kind::Frame(put) => Op::Frame {
            turn_id: Id::Turn(put.turn),
            step_id: Id::Step(put.turn, put.step),
            frame: StepFrame::new(put.turn, put.step, put.frame.as_ref()?)?,
        },
        Kind::Append(append) => Op::Append {
            target: AppendTarget::Frame {
                turn_id: Id::Turn(append.turn),
                step_id: Id::Step(append.turn, append.step),
                frame_id: Id::TextFrame(append.turn, append.step, append.block),
            },
            offset: append.offset,
            text: &append.text,
        },
        Kind::Prompt(prompt) => Op::Prompt { prompt: prompt.as_ref().into() },
        Kind::Interaction(interaction) => {
            Op::Interaction { interaction: Interaction::new(session_id, interaction)? }
        }
        Kind::Task(task) => Op::Task { task: task.as_ref().into() },
        Kind::Todos(list) => Op::Todo { todo: list.into() },
        Kind::Marker(marker) => {
            let before_turn = marker.after_turn.map_or(0, |turn| turn.saturating_add(1));
            match MarkerItem::new(marker)? {
                item @ MarkerItem::Marker { .. } => Op::Marker { item, before_turn },
                item @ MarkerItem::TaskRef { .. } => Op::TaskRef { item, before_turn },
            }
        }
        Kind::Agent(agent) => Op::Meta { meta: Meta::patch(agent) },
    })
}

/// The batches that a client missed, whole.
#[derive(Serialize, ToSchema)]
#[schema(as = transcript::OpsPage)]
pub(crate) struct OpsPage<'a> {
    agent_id: &'a str,
    batches: Vec<Batch<'a>>,
    latest_seq: u64,
    /// False if they are no longer all held. Read a page instead.
    complete: bool,
}

#[derive(Serialize, ToSchema)]
#[schema(as = transcript::Batch)]
struct Batch<'a> {
    seq: u64,
    ops: Vec<Op<'a>>,
}

impl<'a> OpsPage<'a> {
    pub(crate) fn new(
        session_id: &'a str,
        agent_id: &'a str,
        listed: &'a proto::ListBatchesResponse,
    ) -> Self {
        let batches = listed.batches.iter().map(|batch| Batch {
            seq: batch.number,
            ops: of_changes(session_id, &batch.changes, Grade::Delta),
        });
        Self {
            agent_id,
            batches: batches.collect(),
            latest_seq: listed.latest_batch,
            complete: listed.complete,
        }
    }
}
