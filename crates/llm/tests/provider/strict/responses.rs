//! OpenAI's Responses.

use super::*;

pub(super) fn check(Seen { head, body, .. }: &Seen) -> Verdict {
    require(
        head.starts_with("POST /v1/responses ") && head.contains("authorization: Bearer sk-key"),
        "path or key",
    )?;
    only_keys(
        body,
        "model instructions input tools stream store include reasoning max_output_tokens prompt_cache_key",
    )?;
    require(
        body["store"] == false && body["include"] == json!(["reasoning.encrypted_content"]),
        "stateless",
    )?;
    require(body["max_output_tokens"].as_u64().is_none_or(|limit| limit >= 16), "a limit below 16")?;
    require(string(&body["prompt_cache_key"]).len() <= 64, "a long cache key")?;
    for tool in list(&body["tools"]) {
        require(
            tool["type"] == "function" && tool["strict"] == false && is_identifier(&tool["name"]),
            "a bad tool",
        )?;
        check_schema(&tool["parameters"], false)?;
    }
    let (input, mut open, mut ids) = (list(&body["input"]), Vec::new(), Vec::new());
    for (position, item) in input.iter().enumerate() {
        require(item.get("id").is_none(), "items are not stored")?;
        let id = &item["call_id"];
        match string(&item["type"]) {
            "message" => {
                require(item["role"] == "user" || item["content"].is_string(), "input in an answer")?
            }
            "reasoning" => {
                require(
                    item["encrypted_content"] == "sealed" && item["summary"].is_array(),
                    "bad reasoning",
                )?;
                let next = input.get(position + 1).ok_or("reasoning at the end")?;
                require(next["role"] != "user", "reasoning without its following item")?;
            }
            "function_call" => {
                require((1..=64).contains(&string(id).len()) && !ids.contains(&id), "a bad id")?;
                require(is_identifier(&item["name"]) && is_object_text(&item["arguments"]), "a bad call")?;
                open.push(id);
                ids.push(id);
            }
            "function_call_output" => {
                open.remove(open.iter().position(|it| *it == id).ok_or("a result without a call")?);
            }
            _ => return Err("an unknown item".into()),
        }
        for part in list(&item["content"]).iter().chain(list(&item["output"])) {
            let is_valid = match string(&part["type"]) {
                "input_text" => part["text"].is_string(),
                "input_image" => is_web_image(&part["image_url"]),
                "input_file" => {
                    part["filename"].is_string()
                        && string(&part["file_data"]).starts_with("data:application/pdf")
                }
                _ => false,
            };
            require(is_valid, "a bad part")?;
        }
    }
    require(open.is_empty(), "a call without a result")
}

pub(super) fn answer() -> Vec<Value> {
    let summary = json!([{"type": "summary_text", "text": "hm"}]);
    let output = json!([
        {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "sealed"},
        {"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": "output_text", "text": "on it"}]},
        {"type": "function_call", "id": "fc_1", "call_id": "call_a", "name": "read", "arguments": "{\"path\":\"a\"}"},
        {"type": "function_call", "id": "fc_2", "call_id": "call_b", "name": "list", "arguments": "{}"},
    ]);
    let deltas: [(&str, &[&str]); 4] = [
        ("reasoning_summary_text", &["h", "m"]),
        ("output_text", &["on ", "it"]),
        ("function_call_arguments", &["{\"path\":", "\"a\"}"]),
        ("function_call_arguments", &[]),
    ];
    let mut events =
        vec![json!({"type": "response.created", "response": {"status": "in_progress", "error": null}})];
    for (index, (item, (kind, deltas))) in list(&output).iter().zip(deltas).enumerate() {
        let opening =
            json!({"type": item["type"], "id": item["id"], "call_id": item["call_id"], "name": item["name"]});
        events.push(json!({"type": "response.output_item.added", "output_index": index, "item": opening}));
        let kind = format!("response.{kind}.delta");
        events
            .extend(deltas.iter().map(|delta| json!({"type": kind, "output_index": index, "delta": delta})));
        events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
    }
    let usage =
        json!({"input_tokens": 100, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 60}});
    let response = json!({"status": "completed", "error": null, "incomplete_details": null, "output": output, "usage": usage});
    events.push(json!({"type": "response.completed", "response": response}));
    events
}
