//! OpenAI's Chat Completions, and Moonshot's.

use super::*;

pub(super) fn check(Seen { head, body, .. }: &Seen, is_kimi: bool) -> Verdict {
    require(
        head.starts_with("POST /v1/chat/completions ") && head.contains("authorization: Bearer sk-key"),
        "path or key",
    )?;
    let own = if is_kimi { "thinking" } else { "max_tokens reasoning_effort" };
    only_keys(
        body,
        &format!("model messages tools stream stream_options max_completion_tokens prompt_cache_key {own}"),
    )?;
    require(body["tools"] != json!([]), "empty tools")?;
    for tool in list(&body["tools"]) {
        check_schema(&tool["function"]["parameters"], is_kimi)?;
    }
    let must_reason = is_kimi && body["thinking"]["type"] != "disabled";
    let (mut open, mut ids) = (Vec::new(), Vec::new());
    for message in list(&body["messages"]) {
        let (content, calls) = (&message["content"], list(&message["tool_calls"]));
        if message["role"] == "tool" {
            let position = open.iter().position(|id| *id == &message["tool_call_id"]);
            open.remove(position.ok_or("a result without a call")?);
            require(content.is_string(), "a tool message holds only text")?;
            continue;
        }
        require(open.is_empty(), "a call without a result")?;
        require(
            !(string(content).is_empty() && list(content).is_empty() && calls.is_empty()),
            "an empty message",
        )?;
        list(content).iter().try_for_each(|part| check_part(part, is_kimi))?;
        let has_reasoning = !string(&message["reasoning_content"]).is_empty();
        require(has_reasoning || calls.is_empty() || !must_reason, "reasoning_content is missing")?;
        for call in calls {
            only_keys(call, "id type function")?;
            let (id, function) = (&call["id"], &call["function"]);
            require(
                !string(id).is_empty() && (is_kimi || string(id).len() <= 40) && !ids.contains(&id),
                "a bad id",
            )?;
            require(
                is_identifier(&function["name"]) && is_object_text(&function["arguments"]),
                "a bad call",
            )?;
            open.push(id);
            ids.push(id);
        }
    }
    require(open.is_empty(), "a call without a result")
}

fn check_part(part: &Value, is_kimi: bool) -> Verdict {
    let kind = string(&part["type"]);
    let url = &part[kind]["url"];
    let is_valid = match kind {
        "text" => !string(&part["text"]).is_empty(),
        "image_url" if is_kimi => string(url).starts_with("data:image/") && !string(url).contains("svg"),
        "image_url" => is_web_image(url),
        "video_url" => is_kimi && string(url).starts_with("data:video/"),
        _ => false,
    };
    require(is_valid, "a bad part")
}

pub(super) fn answer(is_kimi: bool) -> Vec<String> {
    let ids = if is_kimi { ["functions.read:0", "functions.list:1"] } else { ["call_a", "call_b"] };
    let call = |call: Value| delta(json!({"tool_calls": [call]}));
    let usage =
        json!({"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 60}});
    vec![
        delta(json!({"role": "assistant", "reasoning_content": "h"})),
        delta(json!({"reasoning_content": "m"})),
        say("on it"),
        call(json!({"index": 0, "id": ids[0], "function": {"name": "read", "arguments": "{\"path\":"}})),
        call(json!({"index": 0, "function": {"arguments": "\"a\"}"}})),
        call(json!({"index": 1, "id": ids[1], "function": {"name": "list", "arguments": "{}"}})),
        finish("tool_calls"),
        event(json!({"choices": [], "usage": usage})),
        DONE.into(),
    ]
}
