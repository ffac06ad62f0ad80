//! Which v1 payloads each of the engine's events gives.

use myelin_proto::{self as proto, event::Kind, interaction, turn_ended::Cause};

use super::{
    body::{
        ApprovalResolved, Body, MetaPatch, PromptEnd, PromptOrigin, QuestionAnswered, QuestionDismissed,
        StepPlace, TurnError, WorkChanged,
    },
    tasks,
};
use crate::{
    dialect::words::{InterruptReason, StepOutcome, Verdict, answers, finish_reason},
    model::{ApprovalItem, Display, QuestionItem, RawJson, Time, TurnReason, content, non_empty},
};

/// The only hook whose words join a turn: it keeps the agent from stopping.
const INPUT_HOOK: &str = "Stop";

/// A durable event gives as many as it spans.
pub(super) fn bodies<'a>(session_id: &'a str, event: &'a proto::Event) -> Option<Vec<Body<'a>>> {
    let at = Time(event.at_ms);
    let only = match event.kind.as_ref()? {
        Kind::TextDelta(delta) => text_delta(delta),
        Kind::ToolInputDelta(delta) => Body::ToolDelta {
            turn_id: delta.turn,
            tool_call_id: &delta.tool_call_id,
            name: &delta.tool_name,
            arguments_part: &delta.text,
        },
        Kind::ToolProgressed(progressed) => Body::ToolProgress {
            turn_id: progressed.turn,
            tool_call_id: &progressed.tool_call_id,
            update: progressed.progress.as_ref()?.into(),
        },
        Kind::SessionCreated(session) => Body::SessionCreated { session: session.as_ref().into() },
        Kind::SessionUpdated(updated) => meta_updated(updated),
        Kind::ActivityChanged(activity) => Body::WorkChanged(WorkChanged {
            busy: activity.busy,
            main_turn_active: activity.main_turn_active,
            pending_interaction: activity.pending_interaction().into(),
            last_turn_reason: TurnReason::of(activity.last_turn()),
        }),
        Kind::AgentCreated(_) => Body::AgentCreated {},
        Kind::PromptSubmitted(submitted) => return prompt_submitted(submitted, at),
        Kind::PromptWithdrawn(withdrawn) => {
            Body::PromptAborted { prompt_id: &withdrawn.prompt_id, aborted_at: at }
        }
        Kind::TurnStarted(started) => return Some(turn_started(started)),
        Kind::TurnEnded(ended) => return Some(turn_ended(ended, at)),
        Kind::StepStarted(started) => Body::StepStarted(StepPlace::new(started.turn, started.step)),
        Kind::StepEnded(ended) => step_ended(ended),
        Kind::InteractionOpened(opened) => match opened.kind.as_ref()? {
            interaction::Kind::Approval(_) => Body::ApprovalRequested(ApprovalItem::new(session_id, opened)?),
            interaction::Kind::Questionnaire(_) => {
                Body::QuestionRequested(QuestionItem::new(session_id, opened)?)
            }
        },
        Kind::InteractionSettled(settled) => interaction_settled(settled, at)?,
        Kind::ToolStarted(started) => Body::ToolStarted {
            turn_id: started.turn,
            tool_call_id: &started.tool_call_id,
            name: &started.tool_name,
            args: RawJson(&started.input_json),
            description: started.plan.as_ref().and_then(|plan| non_empty(&plan.action)),
            display: started.plan.as_ref().and_then(Display::of),
        },
        Kind::ToolFinished(finished) => Body::ToolResult {
            turn_id: finished.turn,
            tool_call_id: &finished.tool_call_id,
            output: &finished.output,
            is_error: finished.is_error,
        },
        Kind::TaskStarted(task) => return Some(tasks::started(&event.agent_id, task)),
        Kind::TaskDetached(task) => return Some(tasks::detached(task).collect()),
        Kind::TaskEnded(task) => return Some(tasks::ended(task)),
        Kind::InputAdded(added) => return input_added(added, at),
        Kind::CompactionStarted(started) => Body::CompactionStarted {
            trigger: if started.manual { "manual" } else { "auto" },
            instruction: started.instruction.as_deref(),
        },
        Kind::CompactionEnded(ended) => match &ended.completed {
            Some(completed) => Body::CompactionCompleted { result: completed.into() },
            None => Body::CompactionCancelled {},
        },
        Kind::TurnsRemoved(removed) => {
            let proto::Removal { from_turn, turn_count, .. } = *removed.removal.as_ref()?;
            Body::ContextUndone { turns: turn_count.saturating_sub(from_turn), from_turn_id: from_turn }
        }
        Kind::FailureNoted(failure) => Body::Error(failure.into()),
        Kind::WarningRaised(note) => Body::Warning { message: &note.text },
        Kind::HookBlocked(result) => Body::HookResult {
            turn_id: None,
            hook_event: &result.event,
            content: result.reason.as_str().into(),
            blocked: true,
        },
        Kind::TaskOutput(_)
        | Kind::ArchiveChanged(_)
        | Kind::SettingsChanged(_)
        | Kind::TurnResumed(_)
        | Kind::ReplyRecorded(_)
        | Kind::TodosReplaced(_) => return None,
    };
    Some(vec![only])
}

fn text_delta(delta: &proto::TextDelta) -> Body<'_> {
    let (turn_id, text) = (delta.turn, &delta.text);
    match delta.kind() {
        proto::TextKind::Unspecified | proto::TextKind::Answer => {
            Body::AssistantDelta { turn_id, delta: text }
        }
        proto::TextKind::Thinking => Body::ThinkingDelta { turn_id, delta: text },
    }
}

fn meta_updated(updated: &proto::SessionUpdated) -> Body<'_> {
    let title = updated.title.as_deref();
    let patch = MetaPatch {
        title,
        is_custom_title: title.map(|_| updated.custom_title),
        last_prompt: updated.last_prompt.as_deref(),
        metadata: updated.metadata_json.as_deref().and_then(non_empty).map(RawJson),
    };
    Body::MetaUpdated { title, patch }
}

fn prompt_submitted(submitted: &proto::PromptSubmitted, at: Time) -> Option<Vec<Body<'_>>> {
    let prompt = submitted.prompt.as_ref()?;
    let mut bodies = vec![Body::PromptSubmitted {
        prompt_id: &prompt.id,
        user_message_id: &prompt.id,
        status: prompt.state().into(),
        content: content(&prompt.content),
        created_at: Time(prompt.created_at_ms),
        submitted_by: prompt.submitted_by.as_deref(),
    }];
    if prompt.state() == proto::PromptState::Queued {
        let queue_length = submitted.queue_length;
        bodies.push(Body::PromptQueued {
            prompt_id: &prompt.id,
            content: content(&prompt.content),
            queue_length,
        });
    } else if prompt.state() == proto::PromptState::Blocked {
        bodies.push(Body::PromptCompleted {
            prompt_id: &prompt.id,
            finished_at: at,
            reason: PromptEnd::Blocked,
        });
    }
    Some(bodies)
}

fn turn_started(started: &proto::TurnStarted) -> Vec<Body<'_>> {
    let (turn_id, prompt_id) = (started.turn, &started.prompt_id);
    if let Some(notice) = &started.notice {
        let origin = tasks::origin(notice);
        return vec![
            Body::TurnStarted { turn_id, origin, prompt_id: None, prompt: None },
            tasks::notified(notice),
        ];
    }
    let origin = match started.origin() {
        proto::Origin::ParentAgent => PromptOrigin::SystemTrigger { name: "subagent" },
        _ => PromptOrigin::User,
    };
    let prompt = Some(proto::ContentPart::join_text(&started.input));
    let mut bodies = vec![
        Body::TurnStarted { turn_id, origin, prompt_id: Some(prompt_id), prompt },
        Body::PromptStarted { prompt_id },
    ];
    bodies.extend(proto::ContentPart::skills(&started.input).zip(1..).map(|(skill, number)| {
        Body::SkillActivated {
            activation_id: format!("{prompt_id}.skill{number}"),
            skill_name: &skill.name,
            skill_args: non_empty(&skill.arguments),
            trigger: "user-slash",
        }
    }));
    bodies
}

fn input_added(added: &proto::InputAdded, at: Time) -> Option<Vec<Body<'_>>> {
    let input = added.input.as_ref()?;
    Some(match input.origin() {
        proto::Origin::User => vec![
            Body::TurnSteered {
                turn_id: added.turn,
                input: content(&input.content),
                origin: PromptOrigin::User,
            },
            Body::PromptSteered {
                active_prompt_id: &added.active_prompt_id,
                prompt_ids: input.prompt_id.as_deref().into_iter().collect(),
                content: content(&input.content),
                steered_at: at,
            },
        ],
        proto::Origin::Task => vec![tasks::notified(input.notice.as_ref()?)],
        proto::Origin::Hook | proto::Origin::ParentAgent | proto::Origin::Unspecified => {
            vec![Body::HookResult {
                turn_id: Some(added.turn),
                hook_event: INPUT_HOOK,
                content: proto::ContentPart::join_text(&input.content).into(),
                blocked: true,
            }]
        }
    })
}

fn turn_ended(ended: &proto::TurnEnded, at: Time) -> Vec<Body<'_>> {
    let prompt_id = &ended.prompt_id;
    let turn = |reason, error, interrupt_reason| Body::TurnEnded {
        turn_id: ended.turn,
        reason,
        duration_ms: ended.duration_ms,
        error,
        interrupt_reason,
    };
    let prompt = |reason| Body::PromptCompleted { prompt_id, finished_at: at, reason };
    let mut bodies = match &ended.cause {
        None => vec![turn(TurnReason::Completed, None, None), prompt(PromptEnd::Completed)],
        Some(Cause::Failure(failure)) => {
            let (error, why) = (TurnError::from(failure), InterruptReason::of_failure(failure));
            vec![
                turn(TurnReason::Failed, Some(error), Some(why)),
                Body::Error(error),
                prompt(PromptEnd::Failed),
            ]
        }
        Some(Cause::Cancelled(reason)) => vec![
            turn(TurnReason::Cancelled, None, Some(InterruptReason::of_cancel(*reason))),
            Body::PromptAborted { prompt_id, aborted_at: at },
        ],
    };
    // The last one is the prompt's.
    if prompt_id.is_empty() {
        bodies.pop();
    }
    bodies
}

fn step_ended(ended: &proto::StepEnded) -> Body<'_> {
    let (place, reply) = (StepPlace::new(ended.turn, ended.step), ended.reply.as_ref());
    match StepOutcome::of(ended.end.as_ref()) {
        StepOutcome { retry: Some(retry), .. } => Body::StepRetrying { place, retry: retry.into() },
        StepOutcome { reason: Some(reason), message, .. } => Body::StepInterrupted { place, reason, message },
        StepOutcome { reason: None, .. } => Body::StepCompleted {
            place,
            usage: reply.and_then(|reply| reply.usage).unwrap_or_default().into(),
            finish_reason: reply.and_then(finish_reason),
            timing: reply.map(Into::into).unwrap_or_default(),
        },
    }
}

fn interaction_settled(settled: &proto::Interaction, at: Time) -> Option<Body<'_>> {
    let (id, resolved_by) = (&settled.id, settled.settled_by.as_deref());
    Some(match settled.kind.as_ref()? {
        interaction::Kind::Approval(approval) => {
            let verdict = Verdict::new(settled, approval.response.as_ref());
            Body::ApprovalResolved(ApprovalResolved {
                approval_id: id,
                verdict,
                resolved_at: at,
                resolved_by,
            })
        }
        interaction::Kind::Questionnaire(asked) if settled.state() == proto::InteractionState::Answered => {
            let answers = answers(asked);
            Body::QuestionAnswered(QuestionAnswered {
                question_id: id,
                answers,
                resolved_at: at,
                resolved_by,
            })
        }
        interaction::Kind::Questionnaire(_) => {
            Body::QuestionDismissed(QuestionDismissed { question_id: id, dismissed_at: at, resolved_by })
        }
    })
}
