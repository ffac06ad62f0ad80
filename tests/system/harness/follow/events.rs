//! A client of v1's plain events.

use serde_json::{Value, json};

use super::{Link, utf16_length};
use crate::harness::{Json, Session, V1, until};

#[derive(Default)]
pub struct EventFollower {
    pub(super) link: Link,
    /// Every durable frame, from number 1 on.
    pub durable: Vec<Value>,
    /// One for each step of the main agent.
    pub steps: Vec<StepText>,
    /// A delta did not begin where the text before it ended, as after a reconnect.
    pub missed_text: bool,
    acknowledged: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct StepText {
    turn: u64,
    pub thinking: String,
    pub answer: String,
}

impl EventFollower {
    /// Every durable frame so far, as a new subscriber is sent them.
    pub async fn replay(session: &Session) -> Vec<Value> {
        let mut follower = Self::default();
        until("a replay", async || follower.poll(session).await.is_some()).await;
        follower.durable
    }

    pub(super) async fn poll(&mut self, session: &Session) -> Option<()> {
        self.fold_new(&session.id);
        if self.link.socket.is_none() {
            let mut cursor = json!({"seq": self.durable.len()});
            if let Some(last) = self.durable.last() {
                cursor["epoch"] = last["epoch"].clone();
            }
            let request = json!({"session_ids": [session.id], "cursors": {&session.id: cursor}});
            self.link.subscribe(session, V1, "subscribe", request).await?;
            self.acknowledged = false;
            self.fold_new(&session.id);
        }
        Some(())
    }

    fn fold_new(&mut self, session_id: &str) {
        for frame in self.link.take() {
            self.acknowledged |= frame["type"] == "ack";
            assert_ne!(frame["type"], "resync_required", "every event was there to replay: {frame}");
            if frame["session_id"] != session_id {
                continue;
            }
            if frame["volatile"] == true || self.keep(&frame) {
                self.follow_text(&frame);
            }
        }
    }

    /// False for a repeat. Global frames need no subscription, so they alone may come early or twice.
    fn keep(&mut self, frame: &Value) -> bool {
        let (seq, kind) = (frame["seq"].number() as usize, frame["type"].text());
        if seq == self.durable.len() + 1 {
            self.durable.push(frame.clone());
            return true;
        }
        let is_global = kind.starts_with("event.session.") || kind == "session.meta.updated";
        let excused = self.durable.get(seq - 1).map_or(!self.acknowledged, |known| known == frame);
        assert!(is_global && excused, "after number {} came {frame}", self.durable.len());
        false
    }

    fn follow_text(&mut self, frame: &Value) {
        if frame["payload"]["agentId"] != "main" {
            return;
        }
        let blank = || StepText { turn: frame["payload"]["turnId"].number(), ..StepText::default() };
        let text = match (frame["type"].text(), self.steps.last_mut()) {
            ("turn.step.started", _) => return self.steps.push(blank()),
            ("context.undone", _) => {
                return self.steps.retain(|step| step.turn < frame["payload"]["fromTurnId"].number());
            }
            ("turn.step.retrying", Some(step)) => return *step = blank(),
            ("thinking.delta", Some(step)) => &mut step.thinking,
            ("assistant.delta", Some(step)) => &mut step.answer,
            _ => return,
        };
        self.missed_text |= frame["offset"] != utf16_length(text);
        text.push_str(frame["payload"]["delta"].text());
    }
}
