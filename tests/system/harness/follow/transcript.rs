//! A client of the transcript stream, at grade `delta` for every agent.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{Link, append, upsert, utf16_length};
use crate::harness::{Json, Session, Turn, V1};

/// The lists beside the items: each one's name, and the name of one entry.
const COLLECTIONS: [(&str, &str); 5] = [
    ("tasks", "task"),
    ("interactions", "interaction"),
    ("todos", "todo"),
    ("prompts", "prompt"),
    ("attachments", "attachment"),
];

#[derive(Default)]
pub(super) struct TranscriptFollower {
    pub(super) link: Link,
    agents: BTreeMap<String, Transcript>,
}

pub(super) struct Transcript {
    state: Value,
    seq: u64,
}

pub(super) async fn read(session: &Session, agent: &str) -> Option<Transcript> {
    let page =
        session.api.try_get(&session.path(&format!("/transcript?agent_id={agent}&page_size=100"))).await?;
    Some(Transcript { seq: page["seq"].number(), state: page })
}

impl TranscriptFollower {
    pub(super) async fn poll(&mut self, session: &Session) -> Option<()> {
        self.fold_new(session).await?;
        if self.link.socket.is_none() {
            let since: BTreeMap<_, _> = self.agents.iter().map(|(agent, known)| (agent, known.seq)).collect();
            let request =
                json!({"session_id": session.id, "transcript": {"*": "delta"}, "transcript_since": since});
            self.link.subscribe(session, V1, "subscribe_v2", request).await?;
            self.fold_new(session).await?;
        }
        Some(())
    }

    async fn fold_new(&mut self, session: &Session) -> Option<()> {
        for frame in self.link.take() {
            let payload = &frame["payload"];
            match (frame["type"].text(), payload["agent_id"].as_str()) {
                ("transcript.reset", Some(agent)) if payload["has_more_older"] == true => {
                    let Some(page) = read(session, agent).await else {
                        self.link.socket = None;
                        return None;
                    };
                    self.agents.insert(agent.to_owned(), page);
                }
                ("transcript.reset", Some(agent)) => {
                    let empty =
                        Transcript { state: payload["snapshot"].clone(), seq: payload["seq"].number() };
                    self.agents.insert(agent.to_owned(), empty);
                }
                ("transcript.ops", Some(agent)) => {
                    self.agents.get_mut(agent).expect("ops came before any reset").apply_batch(payload);
                }
                _ => {}
            }
        }
        Some(())
    }

    pub(super) fn view(&self) -> Value {
        self.agents.iter().map(|(agent, transcript)| (agent.clone(), transcript.view())).collect()
    }
}

impl Transcript {
    pub(super) fn view(&self) -> Value {
        let mut view = json!({"items": self.state["items"], "meta": self.state["meta"]});
        for (list, entry) in COLLECTIONS {
            let by_id = |entity: &Value| (entity[format!("{entry}Id")].text().to_owned(), entity.clone());
            view[list] = self.state[list].list().iter().map(by_id).collect::<Map<_, _>>().into();
        }
        view
    }

    fn apply_batch(&mut self, batch: &Value) {
        if batch["seq"].number() > self.seq {
            self.seq += 1;
            assert_eq!(batch["seq"], self.seq, "a batch is missing before {batch}");
            batch["ops"].list().iter().for_each(|op| self.apply(op));
        }
    }

    fn apply(&mut self, op: &Value) {
        let items = &mut self.state["items"];
        match op["op"].text() {
            "turn.upsert" => put_header(items, "turnId", &op["turn"], "steps"),
            "step.upsert" => {
                put_header(&mut entry(items, "turnId", op)["steps"], "stepId", &op["step"], "frames")
            }
            "frame.upsert" => upsert(frames(items, op), "frameId", op["frame"].clone(), None),
            "append" => {
                let text = &mut entry(frames(items, &op["target"]), "frameId", &op["target"])["text"];
                assert_eq!(op["offset"], utf16_length(text.text()), "{op} does not continue {text}");
                append(text, op["text"].text());
            }
            name @ ("marker.upsert" | "taskref.upsert") => {
                let place = op["beforeTurn"].as_u64().and_then(|turn| first_from(items, turn));
                let key = if name == "marker.upsert" { "markerId" } else { "refId" };
                upsert(items, key, op["item"].clone(), place);
            }
            "items.remove" => self.remove(op["ids"].list()),
            "meta.merge" => self.merge_meta(&op["meta"]),
            other => {
                let collection =
                    COLLECTIONS.iter().find(|(_, entry)| other.strip_suffix(".upsert") == Some(entry));
                let (list, entry) = collection.unwrap_or_else(|| panic!("this client cannot fold {op}"));
                upsert(&mut self.state[list], &format!("{entry}Id"), op[entry].clone(), None);
            }
        }
    }

    fn remove(&mut self, ids: &[Value]) {
        let is_named = |item: &mut Value| {
            ["turnId", "markerId", "refId"].iter().filter_map(|key| item.get(key)).any(|id| ids.contains(id))
        };
        let gone: Vec<_> = self.state["items"].as_array_mut().unwrap().extract_if(.., is_named).collect();
        let turns = Turn::all_in(&json!({"items": gone}));
        let calls: Vec<_> =
            turns.iter().flat_map(|turn| turn.frames("tool")).map(|call| &call["toolCallId"]).collect();
        self.state["interactions"]
            .as_array_mut()
            .unwrap()
            .retain(|asked| !calls.contains(&&asked["toolCallId"]));
    }

    fn merge_meta(&mut self, patch: &Value) {
        for (key, value) in patch.as_object().unwrap() {
            match (key.as_str(), &mut self.state["meta"][key], value) {
                ("agent", Value::Object(known), Value::Object(fields)) => known.extend(fields.clone()),
                (_, known, _) => *known = value.clone(),
            }
        }
        // Plan is the only mode.
        if self.state["meta"]["modes"]["plan"].is_null() {
            self.state["meta"].as_object_mut().unwrap().remove("modes");
        }
    }
}

/// The entry of `list` that `reference` names by `key`. Parents must have been sent first.
fn entry<'a>(list: &'a mut Value, key: &str, reference: &Value) -> &'a mut Value {
    let found = list.as_array_mut().unwrap().iter_mut().find(|known| known[key] == reference[key]);
    found.unwrap_or_else(|| panic!("the {key} of {reference} is unknown"))
}

fn frames<'a>(items: &'a mut Value, reference: &Value) -> &'a mut Value {
    &mut entry(&mut entry(items, "turnId", reference)["steps"], "stepId", reference)["frames"]
}

fn first_from(list: &Value, ordinal: u64) -> Option<usize> {
    list.list().iter().position(|known| known["ordinal"].as_u64() >= Some(ordinal))
}

/// Upserts a turn or a step, which keeps its `children`.
fn put_header(list: &mut Value, key: &str, header: &Value, children: &str) {
    let known = list.list().iter().find(|known| known[key] == header[key]);
    let mut whole = header.clone();
    whole[children] = known.map_or(json!([]), |known| known[children].clone());
    let place = first_from(list, header["ordinal"].number());
    upsert(list, key, whole, place);
}
