//! What the engine counts and times. Model calls are measured in `work/chat.rs`, and tools in `work/spans.rs`.

use std::{sync::LazyLock, time::Instant};

use myelin_proto::{Event, FailureKind, Interaction, MAIN_AGENT, TurnEnded, event::Kind, turn_ended::Cause};
use myelin_service::telemetry::{
    self, KeyValue,
    metrics::{self, Histogram, Level},
};

/// Bucket bounds for what may take from an instant to an hour, in seconds.
pub(crate) const LENGTHY: &[f64] = &[0.01, 0.05, 0.25, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 180.0, 600.0, 3600.0];

pub(crate) static SESSIONS: Level = Level::new();
pub(crate) static TURNS: Level = Level::new();

static COMMIT: LazyLock<Histogram<f64>> = LazyLock::new(|| {
    metrics::seconds("myelin.commit.duration", "Time until a session's events are on disk", metrics::BRIEF)
});
static TURN: LazyLock<Histogram<f64>> = LazyLock::new(|| {
    metrics::seconds("myelin.turn.duration", "Time from a turn's start to its end", LENGTHY)
});
static WAIT: LazyLock<Histogram<f64>> = LazyLock::new(|| {
    metrics::seconds("myelin.interaction.duration", "Time that an approval or question waited", LENGTHY)
});

pub(crate) fn publish_levels() {
    SESSIONS.publish("myelin.sessions.loaded", "Sessions in this engine's memory");
    TURNS.publish("myelin.turns.running", "Turns in progress, those that wait for a person too");
}

/// Times `commit`, and counts what its `events` end once they are stored.
pub(crate) async fn observe_commit<T, E>(
    commit: impl Future<Output = Result<T, E>>,
    events: &[&Event],
) -> Result<T, E> {
    let started = telemetry::is_on().then(Instant::now);
    let outcome = commit.await;
    if let Some(started) = started {
        let failure = outcome.is_err().then(|| KeyValue::new("error.type", "storage_failed"));
        COMMIT.record(started.elapsed().as_secs_f64(), failure.as_slice());
        events.iter().filter(|_| outcome.is_ok()).for_each(|event| count(event));
    }
    outcome
}

fn count(event: &Event) {
    match &event.kind {
        Some(Kind::TurnEnded(ended)) => {
            let mut labels = turn_outcome(ended);
            labels.push(KeyValue::new(
                "myelin.agent",
                if event.agent_id == MAIN_AGENT { "main" } else { "other" },
            ));
            TURN.record(ended.duration_ms as f64 / 1000.0, &labels);
        }
        Some(Kind::InteractionSettled(settled)) => count_wait(settled, event.at_ms),
        _ => {}
    }
}

fn count_wait(settled: &Interaction, at_ms: i64) {
    let labels = [
        KeyValue::new("myelin.interaction.kind", word(settled.category().as_str_name(), "INTERACTION_KIND_")),
        KeyValue::new("myelin.outcome", word(settled.state().as_str_name(), "INTERACTION_STATE_")),
    ];
    WAIT.record(at_ms.saturating_sub(settled.created_at_ms).max(0) as f64 / 1000.0, &labels);
}

pub(crate) fn turn_outcome(ended: &TurnEnded) -> Vec<KeyValue> {
    let mut labels = vec![KeyValue::new("myelin.outcome", word(ended.state().as_str_name(), "TURN_STATE_"))];
    if let Some(Cause::Failure(failure)) = &ended.cause {
        labels.push(error_type(failure.kind()));
    }
    labels
}

pub(crate) fn error_type(kind: FailureKind) -> KeyValue {
    KeyValue::new("error.type", word(kind.as_str_name(), "FAILURE_KIND_"))
}

fn word(value: &str, prefix: &str) -> String {
    value.trim_start_matches(prefix).to_ascii_lowercase()
}
