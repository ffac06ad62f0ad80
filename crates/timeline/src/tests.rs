use myelin_proto::*;

use super::*;

/// A timeline with its main agent in step 1 of turn 0, and the updates that got it there.
fn mid_step() -> (Timeline, Vec<Update>) {
    let prompt = Prompt { id: "p".into(), state: PromptState::Running.into(), ..Prompt::default() };
    let mut timeline = Timeline::default();
    let updates = [
        Kind::SessionCreated(Box::default()),
        Kind::AgentCreated(AgentCreated::default()),
        Kind::PromptSubmitted(PromptSubmitted { prompt: Some(prompt), queue_length: 0 }),
        Kind::TurnStarted(TurnStarted { prompt_id: "p".into(), ..TurnStarted::default() }),
        Kind::StepStarted(StepStarted { step: 1, ..StepStarted::default() }),
    ]
    .map(|kind| timeline.record(MAIN_AGENT, 1, kind));
    (timeline, updates.into())
}

fn text(kind: TextKind, text: &str) -> Kind {
    Kind::TextDelta(TextDelta { kind: kind.into(), text: text.into(), ..TextDelta::default() })
}

#[test]
fn offsets_count_utf16_units_per_kind_in_events_and_per_block_in_changes() {
    let (mut timeline, _) = mid_step();
    let pieces = [
        (TextKind::Answer, "😀"),
        (TextKind::Answer, "é"),
        (TextKind::Thinking, "hm"),
        (TextKind::Answer, "!"),
    ];
    let offsets = pieces.map(|(kind, piece)| {
        let mut update = timeline.record(MAIN_AGENT, 2, text(kind, piece));
        match (update.event.unwrap().kind, update.changes.pop().unwrap().kind) {
            (Some(Kind::TextDelta(delta)), Some(change::Kind::Append(append))) => {
                (delta.offset, append.block, append.offset)
            }
            other => panic!("{other:?}"),
        }
    });
    assert_eq!(offsets, [(0, 1, 0), (2, 1, 2), (0, 2, 0), (3, 3, 0)]);
}

#[test]
fn streamed_arguments_cost_linear_bytes() {
    let (mut timeline, _) = mid_step();
    let delta =
        ToolInputDelta { tool_call_id: "c".into(), text: "x".repeat(10), ..ToolInputDelta::default() };
    let sent: usize = (0..10_000)
        .flat_map(|_| timeline.record(MAIN_AGENT, 2, Kind::ToolInputDelta(delta.clone())).changes)
        .map(|change| match change.kind {
            Some(change::Kind::Frame(put)) => match put.frame {
                Some(Frame { kind: Some(frame::Kind::ToolCall(call)) }) => call.input_text.len(),
                other => panic!("{other:?}"),
            },
            other => panic!("{other:?}"),
        })
        .sum();
    assert!((100_000..=200_000).contains(&sent), "{sent}");
}

#[test]
fn numbers_taken_by_lost_deltas_are_not_reused() {
    let (mut live, stored) = mid_step();
    let seen = (0..50).map(|_| live.record(MAIN_AGENT, 2, text(TextKind::Answer, "a"))).last();
    let seen = seen.unwrap().event.unwrap();

    let mut restarted = Timeline::default();
    for update in &stored {
        restarted.replay(update.event.as_ref().unwrap());
    }
    restarted.record(MAIN_AGENT, 3, Kind::TurnResumed(TurnResumed { work_lost: true }));
    let next = restarted.record(MAIN_AGENT, 3, text(TextKind::Answer, "b")).event.unwrap();
    assert!(next.batch > seen.batch && next.position > seen.position);
    assert_eq!(next.seq, seen.seq);
}

#[test]
fn a_read_shows_the_state_at_its_position_though_the_store_is_ahead() {
    let (mut timeline, _) = mid_step();
    let then = timeline.state().clone();
    let cause = Some(turn_ended::Cause::Cancelled(CancelReason::User.into()));
    timeline.record(
        MAIN_AGENT,
        2,
        Kind::TurnEnded(TurnEnded { prompt_id: "p".into(), cause, ..TurnEnded::default() }),
    );
    let items = timeline.take_settled();
    assert_eq!(items.len(), 3, "the turn, its marker and its prompt");

    let mut read = then.agents[0].clone();
    attach(&mut read, then.position, items.clone());
    assert_eq!(read, then.agents[0]);

    let mut read = timeline.state().agents[0].clone();
    attach(&mut read, timeline.state().position, items);
    assert_eq!(
        (read.turns[0].state(), read.prompts[0].state()),
        (TurnState::Cancelled, PromptState::Aborted)
    );
    assert_eq!(read.markers.len(), 1);
}
