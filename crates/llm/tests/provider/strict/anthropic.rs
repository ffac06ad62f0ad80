//! Anthropic's Messages.

use super::*;

pub(super) fn check(Seen { head, body, .. }: &Seen, name: &str) -> Verdict {
    require(head.starts_with("POST /v1/messages ") && head.contains("x-api-key: sk-key"), "path or key")?;
    require(head.contains("anthropic-version: 2023-06-01"), "no version")?;
    only_keys(body, "model max_tokens system messages tools stream thinking output_config")?;
    require(body.to_string().matches("cache_control").count() <= 4, "more than four breakpoints")?;
    for tool in list(&body["tools"]) {
        only_keys(tool, "name description input_schema eager_input_streaming cache_control")?;
        check_schema(&tool["input_schema"], false)?;
    }
    list(&body["system"]).iter().try_for_each(|block| check_block(block, name))?;
    let messages = list(&body["messages"]);
    require(messages.len() % 2 == 1, "the last message must be the user's")?;
    let (mut open, mut ids) = (Vec::new(), Vec::new());
    for (message, role) in messages.iter().zip(["user", "assistant"].iter().cycle()) {
        let blocks = list(&message["content"]);
        require(message["role"] == *role, "roles must alternate")?;
        require(
            !string(&blocks.last().ok_or("an empty message")?["type"]).contains("thinking"),
            "thinking last",
        )?;
        blocks.iter().try_for_each(|block| check_block(block, name))?;
        let answered: Vec<_> = blocks.iter().filter_map(|block| block.get("tool_use_id")).collect();
        let come_first = blocks[..answered.len()].iter().all(|block| block["type"] == "tool_result");
        require(answered == open && come_first, "results must follow their calls at once")?;
        open = blocks.iter().filter_map(|block| block.get("id")).collect();
        for id in &open {
            require(
                is_identifier(id) && !ids.contains(id) && body["tools"].is_array(),
                "a bad id, or no tools",
            )?;
            ids.push(id);
        }
    }
    check_thinking(head, body, name)
}

fn check_thinking(head: &str, body: &Value, name: &str) -> Verdict {
    let (thinking, messages) = (&body["thinking"], list(&body["messages"]));
    let limit = body["max_tokens"].as_u64().ok_or("no max_tokens")?;
    let is_adaptive_only = name == "claude-opus-5-5";
    require(is_adaptive_only || body.get("output_config").is_none(), "no effort on this model")?;
    require(
        thinking.get("block_binding").is_none() || head.contains("thinking-binding-controls"),
        "no beta",
    )?;
    match string(&thinking["type"]) {
        "adaptive" | "" if is_adaptive_only => Ok(()),
        "enabled" if !is_adaptive_only => {
            require((1024..limit).contains(&thinking["budget_tokens"].as_u64().unwrap()), "a bad budget")?;
            let is_prompt = |it: &Value| it["role"] == "user" && it["content"][0]["type"] != "tool_result";
            let opening = messages.get(messages.iter().rposition(is_prompt).unwrap() + 1);
            require(
                opening.is_none_or(|it| it["content"][0]["type"] == "thinking"),
                "a loop opens with thinking",
            )
        }
        "disabled" | "" if !is_adaptive_only => {
            require(!body.to_string().contains("signature"), "thinking is off")
        }
        _ => Err("not a mode of this model".into()),
    }
}

fn check_block(block: &Value, name: &str) -> Verdict {
    let source = &block["source"];
    let is_valid = match string(&block["type"]) {
        "text" => !string(&block["text"]).trim().is_empty(),
        "thinking" => {
            block["thinking"] == "hm" && block["signature"] == name && block.get("cache_control").is_none()
        }
        "redacted_thinking" => block["data"] == "hidden",
        "image" if source["type"] == "url" => is_web_image(&source["url"]),
        "image" => is_web_image(&json!(format!("data:{};base64,", string(&source["media_type"])))),
        "document" => source["media_type"] == "application/pdf",
        "tool_use" => block["input"].is_object() && is_identifier(&block["name"]),
        "tool_result" => {
            let content = list(&block["content"]);
            content.iter().try_for_each(|block| check_block(block, name))?;
            block["is_error"] != true
                || (!content.is_empty() && content.iter().all(|it| it["type"] == "text"))
        }
        _ => false,
    };
    require(is_valid, &format!("a bad block: {block}"))
}

pub(super) fn answer(name: &str) -> Vec<Value> {
    let thought = |text| json!({"type": "thinking_delta", "thinking": text});
    let input = |text| json!({"type": "input_json_delta", "partial_json": text});
    let call = |id, name| json!({"type": "tool_use", "id": id, "name": name, "input": {}});
    let signature = json!({"type": "signature_delta", "signature": name});
    let blocks = [
        (
            json!({"type": "thinking", "thinking": "", "signature": ""}),
            vec![thought("h"), thought("m"), signature],
        ),
        (json!({"type": "redacted_thinking", "data": "hidden"}), vec![]),
        (json!({"type": "text", "text": ""}), vec![json!({"type": "text_delta", "text": "on it"})]),
        (call("toolu_a", "read"), vec![input(""), input("{\"path\":"), input("\"a\"}")]),
        (call("toolu_b", "list"), vec![input("")]),
    ];
    let usage = json!({"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 1});
    let mut events = vec![
        json!({"type": "message_start", "message": {"content": [], "usage": usage}}),
        json!({"type": "ping"}),
    ];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.extend(
            deltas.iter().map(|it| json!({"type": "content_block_delta", "index": index, "delta": it})),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 7}}),
    );
    events.push(json!({"type": "message_stop"}));
    events
}
