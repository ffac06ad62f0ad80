//! A client of v3.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{Link, agents, append};
use crate::harness::{Json, Session, V3};

#[derive(Default)]
pub(super) struct EntityFollower {
    pub(super) link: Link,
    agents: BTreeMap<String, Entities>,
}

/// One agent's, by type and id.
#[derive(Default)]
pub(super) struct Entities(Map<String, Value>);

pub(super) async fn read(session: &Session, agent: &str) -> Option<Entities> {
    let page =
        session.api.try_get(&session.path(&format!("/history?agent_id={agent}&page_size=200"))).await?;
    let mut entities = Entities::default();
    page["messages"].list().iter().for_each(|message| entities.apply(message));
    assert_eq!(entities.0.len(), page["messages"].list().len(), "two entities share an id: {page}");
    Some(entities)
}

impl EntityFollower {
    pub(super) async fn poll(&mut self, session: &Session) -> Option<()> {
        if self.link.socket.is_none() {
            self.link.subscribe(session, V3, "subscribe", json!({"session_id": session.id})).await?;
            // The stream is laid over the history, so the history must be at least as new as its start.
            let socket = self.link.socket.take();
            self.agents.clear();
            for agent in agents(session).await? {
                self.agents.insert(agent.clone(), read(session, &agent).await?);
            }
            self.link.socket = socket;
        }
        for message in self.link.take() {
            if let Some(agent) = message["agent_id"].as_str() {
                self.agents.entry(agent.to_owned()).or_default().apply(&message);
            }
        }
        self.link.socket.is_some().then_some(())
    }

    pub(super) fn view(&self) -> Value {
        self.agents.iter().map(|(agent, entities)| (agent.clone(), entities.view())).collect()
    }
}

fn key(kind: &str, message: &Value) -> String {
    let id = message.get("message_id").unwrap_or(&message[format!("{kind}_id")]);
    format!("{kind} {}", id.text())
}

impl Entities {
    pub(super) fn view(&self) -> Value {
        self.0.clone().into()
    }

    fn apply(&mut self, message: &Value) {
        let kind = message["type"].text();
        if let Some(kind) = kind.strip_suffix(".delta") {
            let field = if kind == "tool_call" { "input_text" } else { "text" };
            let entity = self.0.get_mut(&key(kind, message));
            let entity = entity.unwrap_or_else(|| panic!("a delta came before its entity: {message}"));
            append(&mut entity[field], message[field].text());
        } else if !matches!(kind, "agent.state" | "tool.progress") {
            // The protocol lets the two sources differ in the time, and in what a removal names.
            let mut entity = message.clone();
            entity["timestamp"].take();
            let removed = entity.pointer_mut("/payload/removed_ids").map(Value::take);
            self.0.insert(key(kind, message), entity);
            removed.iter().for_each(|ids| self.remove(ids.list()));
        }
    }

    fn remove(&mut self, ids: &[Value]) {
        let is_named =
            |entity: &Value| ids.contains(&entity["turn_id"]) || ids.contains(&entity["system_id"]);
        let calls = self.0.values().filter(|entity| is_named(entity));
        let calls: Vec<Value> = calls.filter_map(|entity| entity.get("tool_call_id").cloned()).collect();
        self.0.retain(|_, entity| !is_named(entity) && !calls.contains(&entity["tool_call_id"]));
    }
}
