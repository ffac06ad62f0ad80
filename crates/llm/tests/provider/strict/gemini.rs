//! Google's Gemini API.

use super::*;

pub(super) fn check(Seen { head, body, .. }: &Seen, name: &str) -> Verdict {
    let start = format!("POST /v1beta/models/{name}:streamGenerateContent?alt=sse ");
    require(head.starts_with(&start) && head.contains("x-goog-api-key: sk-key"), "path or key")?;
    only_keys(body, "systemInstruction contents tools generationConfig")?;
    let is_modern = name.starts_with("gemini-3");
    let thinking = &body["generationConfig"]["thinkingConfig"];
    only_keys(
        thinking,
        if is_modern { "includeThoughts thinkingLevel" } else { "includeThoughts thinkingBudget" },
    )?;
    require(
        thinking["thinkingBudget"].as_i64().is_none_or(|it| it == -1 || (128..=32_768).contains(&it)),
        "budget",
    )?;
    require(["", "LOW", "HIGH"].contains(&string(&thinking["thinkingLevel"])), "not a level of this model")?;
    for declaration in list(&body["tools"][0]["functionDeclarations"]) {
        check_schema(&declaration["parametersJsonSchema"], true)?;
    }
    let contents = list(&body["contents"]);
    require(contents.len() % 2 == 1, "the last turn must be the user's")?;
    let mut open = Vec::new();
    for (content, role) in contents.iter().zip(["user", "model"].iter().cycle()) {
        let parts = list(&content["parts"]);
        require(content["role"] == *role && !parts.is_empty(), "turns must alternate and have parts")?;
        parts.iter().try_for_each(|part| check_part(part, name, is_modern))?;
        let named = |key| {
            parts.iter().filter_map(|it| it.get(key)).map(|it| (&it["name"], &it["id"])).collect::<Vec<_>>()
        };
        require(named("functionResponse") == open, "responses must match the calls before them")?;
        open = named("functionCall");
        require(open.is_empty() || body["tools"].is_array(), "calls without tools")?;
        let first_call = parts.iter().find(|part| part.get("functionCall").is_some());
        require(
            !is_modern || first_call.is_none_or(|it| it["thoughtSignature"].is_string()),
            "an unsigned call",
        )?;
    }
    Ok(())
}

fn check_part(part: &Value, name: &str, is_modern: bool) -> Verdict {
    let signatures = ["", name, "skip_thought_signature_validator"];
    require(signatures.contains(&string(&part["thoughtSignature"])), "a corrupted signature")?;
    let data: Vec<_> =
        part.as_object().unwrap().iter().filter(|(key, _)| *key != "thoughtSignature").collect();
    let [(kind, data)] = data[..] else { return Err("a part holds one thing".into()) };
    let is_valid = match kind.as_str() {
        "text" => !string(data).is_empty(),
        "inlineData" => ["image/png", "video/mp4", "application/pdf"].contains(&string(&data["mimeType"])),
        "fileData" => string(&data["fileUri"]).starts_with("https://"),
        "functionCall" => data["args"].is_object() && is_identifier(&data["name"]),
        "functionResponse" => {
            let is_allowed = |it: &Value| is_modern && it["inlineData"]["mimeType"] != "video/mp4";
            list(&data["parts"]).iter().try_for_each(|part| check_part(part, name, is_modern))?;
            data["response"].is_object() && list(&data["parts"]).iter().all(is_allowed)
        }
        _ => false,
    };
    require(is_valid, &format!("a bad part: {part}"))
}

pub(super) fn answer(name: &str) -> Vec<Value> {
    let chunk = |parts: Value| json!({"candidates": [{"content": {"role": "model", "parts": parts}}], "usageMetadata": {"promptTokenCount": 100}});
    let usage = json!({"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 4, "thoughtsTokenCount": 3});
    vec![
        chunk(json!([{"text": "h", "thought": true}])),
        chunk(json!([{"text": "m", "thought": true}, {"text": "on it"}])),
        chunk(json!([
            {"functionCall": {"name": "read", "args": {"path": "a"}}, "thoughtSignature": name},
            {"functionCall": {"name": "list"}},
        ])),
        json!({"candidates": [{"content": {"parts": [{"text": ""}]}, "finishReason": "STOP"}], "usageMetadata": usage}),
    ]
}
