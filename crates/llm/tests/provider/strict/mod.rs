//! Servers that refuse what each real API is known to refuse. Each answers a request that it accepts with
//! thinking, text and two calls.

mod anthropic;
mod chat;
mod gemini;
mod responses;

use myelin_llm::Api;
use serde_json::{Value, json};

use crate::support::*;

/// Every API, with a model for each generation that it treats differently.
pub(crate) const MODELS: [(Api, &str); 7] = [
    (Api::OpenAiChat, "gpt-5.2"),
    (Api::KimiChat, "kimi-k2.6"),
    (Api::OpenAiResponses, "gpt-5.4"),
    (Api::Anthropic, "claude-sonnet-4-5"),
    (Api::Anthropic, "claude-opus-5-5"),
    (Api::Gemini, "gemini-2.5-pro"),
    (Api::Gemini, "gemini-3-pro-preview"),
];

type Verdict = Result<(), String>;

/// Unlike the real one, it gives no reason in its answer, so that a concession cannot hide a bad request.
pub(crate) async fn strict((api, name): (Api, &'static str)) -> Provider {
    let respond = move |seen: &Seen| {
        let verdict = match api {
            Api::OpenAiChat => chat::check(seen, false),
            Api::KimiChat => chat::check(seen, true),
            Api::OpenAiResponses => responses::check(seen),
            Api::Anthropic => anthropic::check(seen, name),
            Api::Gemini => gemini::check(seen, name),
        };
        let Err(why) = verdict else { return sse(&events(api, name).concat()) };
        eprintln!("{name} refuses: {why}\n{}", seen.body);
        response(400, "", "refused")
    };
    let mut provider = Provider::answering(respond).await.speaking(api, name);
    provider.model.api_key = Some("sk-key".into());
    provider.model.base_url.truncate(provider.model.base_url.len() - if api == Api::Gemini { 3 } else { 0 });
    provider
}

/// The answer, event by event.
pub(crate) fn events(api: Api, name: &str) -> Vec<String> {
    let named = |data: Value| format!("event: {}\n{}", string(&data["type"]), event(data.clone()));
    match api {
        Api::OpenAiChat | Api::KimiChat => chat::answer(api == Api::KimiChat),
        Api::OpenAiResponses => responses::answer().into_iter().map(named).collect(),
        Api::Anthropic => anthropic::answer(name).into_iter().map(named).collect(),
        Api::Gemini => {
            gemini::answer(name).into_iter().map(|data| event(data).replace('\n', "\r\n")).collect()
        }
    }
}

fn require(holds: bool, rule: &str) -> Verdict {
    if holds { Ok(()) } else { Err(rule.into()) }
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn only_keys(value: &Value, allowed: &str) -> Verdict {
    let mut keys = value.as_object().ok_or("not an object")?.keys();
    keys.try_for_each(|key| require(allowed.split(' ').any(|it| it == key), &format!("unknown field {key}")))
}

fn is_identifier(value: &Value) -> bool {
    let text = string(value);
    (1..=64).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

fn is_object_text(value: &Value) -> bool {
    serde_json::from_str::<Value>(string(value)).is_ok_and(|parsed| parsed.is_object())
}

fn is_web_image(url: &Value) -> bool {
    let starts = |start: &str| string(url).starts_with(start);
    starts("https://")
        || ["png", "jpeg", "gif", "webp"].iter().any(|it| starts(&format!("data:image/{it};base64,")))
}

/// `is_basic` adds the rules of Moonshot and Gemini to those that all share.
fn check_schema(root: &Value, is_basic: bool) -> Verdict {
    require(root["type"] == "object" && root["properties"].is_object(), "the root must be an object")?;
    let banned = ["anyOf", "oneOf", "allOf", "enum", "const", "not", "$ref"];
    require(banned.iter().all(|key| root.get(key).is_none()), "a combinator at the root")?;
    check_node(root, root, is_basic)
}

fn check_node(node: &Value, root: &Value, is_basic: bool) -> Verdict {
    let has = |key| node.get(key).is_some();
    require(!node["items"].is_array() && !node["required"].is_boolean(), "not draft 2020-12")?;
    require(!node["exclusiveMinimum"].is_boolean(), "not draft 2020-12")?;
    if is_basic {
        require(!["$ref", "$schema", "oneOf", "allOf"].into_iter().any(has), "an unsupported keyword")?;
        require(has("type") != has("anyOf"), "one of type and anyOf is needed")?;
        let is_defined = |name| node["properties"].get(string(name)).is_some();
        require(list(&node["required"]).iter().all(is_defined), "a required property is not defined")?;
    } else {
        require(node["type"] != json!("array") || has("items"), "an array without items")?;
        let reference = string(&node["$ref"]).trim_start_matches('#');
        require(root.pointer(reference).is_some(), "a reference to nothing")?;
    }
    let named = ["properties", "$defs"].into_iter().filter_map(|key| node[key].as_object());
    let children = named.flat_map(|all| all.values()).chain(list(&node["anyOf"])).chain(node.get("items"));
    children.into_iter().try_for_each(|child| check_node(child, root, is_basic))
}
