//! Any history, from any model, against the strict server of each API.

use myelin_llm::{Api, Block, Completion, Finish, Part, Request, Usage};
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::strict::*;
use crate::support::*;

async fn step(provider: &Provider, history: &mut History) {
    let answer = provider.send(request(history)).await;
    answer.done();
    add_step(history, answer.blocks());
}

#[tokio::test]
async fn every_api_yields_the_same_answer() {
    for model in MODELS {
        let answer = strict(model).await.send(request(&[user([text("go")])])).await;
        let calls: Vec<_> = answer.calls.iter().map(|call| (&*call.name, &*call.arguments)).collect();
        assert_eq!((&*answer.thinking, &*answer.text), ("hm", "on it"), "{model:?}");
        assert_eq!(calls, [("read", r#"{"path":"a"}"#), ("list", "{}")], "{model:?}");
        let usage = Some(Usage { input: 40, output: 7, cache_read: 60, cache_write: 0 });
        assert_eq!(answer.done(), Completion { finish: Finish::ToolCalls, usage }, "{model:?}");
    }
}

#[tokio::test]
async fn a_model_gets_its_own_reasoning_back() {
    for model @ (api, name) in MODELS {
        let (provider, mut history) = (strict(model).await, vec![user([text("go")])]);
        step(&provider, &mut history).await;
        step(&provider, &mut history).await;
        let (pointer, expected) = match api {
            Api::OpenAiChat | Api::KimiChat => ("/messages/2/reasoning_content", json!("hm")),
            Api::OpenAiResponses => ("/input/1/encrypted_content", json!("sealed")),
            Api::Anthropic => ("/messages/1/content/0/signature", json!(name)),
            Api::Gemini => ("/contents/1/parts/1/thoughtSignature", json!(name)),
        };
        let body = provider.last_body();
        assert_eq!(body.pointer(pointer), Some(&expected), "{body}");
        if api == Api::Anthropic {
            assert_eq!(
                body["messages"][1]["content"][1],
                json!({"type": "redacted_thinking", "data": "hidden"})
            );
        }
    }
}

#[tokio::test]
async fn any_model_can_follow_any_other() {
    for first in MODELS {
        for second in MODELS {
            let (first, second) = (strict(first).await, strict(second).await);
            let mut history = vec![user([text("go")])];
            for provider in [&first, &second, &second] {
                step(provider, &mut history).await;
            }
            history.extend([assistant([Block::Text("done".into())]), user([text("more")])]);
            for provider in [&second, &first] {
                step(provider, &mut history).await;
            }
        }
    }
}

fn awkward_history() -> History {
    let long_id = "x".repeat(200);
    let link = |is_video| Part::MediaUrl { url: "https://media.example/a".into(), is_video };
    let all_media = ["image/png", "image/svg+xml", "video/mp4", "application/pdf"].map(media);
    vec![
        assistant([Block::Text("first".into())]),
        user([text(" \n")]),
        user([text("look"), text(""), link(false), link(true)]),
        user(all_media.clone()),
        assistant([thought("cancelled", None)]),
        assistant([Block::Text("\n".into())]),
        assistant([]),
        result("lost", [text("orphan")], false),
        assistant([Block::Text("so".into()), thought("trailing", Some("anthropic|other|x"))]),
        assistant([
            call("a.b:0", "read", "{}"),
            call(&long_id, "no such.tool", "{\"cut"),
            call("", "", "[]"),
        ]),
        user([text("steer")]),
        result(&long_id, [], true),
        result("a.b:0", all_media, true),
        assistant([call("same", "read", "{}"), call("same", "list", "{}"), call("c00000003", "read", "")]),
        result("same", [text("alpha")], false),
        result("same", [text("beta")], false),
        result("same", [text("gamma")], false),
        assistant([Block::Text("last".into())]),
    ]
}

#[tokio::test]
async fn an_awkward_history_is_accepted_wherever_it_is_cut_and_loses_no_text() {
    let history = awkward_history();
    for model in MODELS {
        let provider = strict(model).await;
        for end in 1..=history.len() {
            let full = request(&history[..end]);
            let bare = Request {
                tools: &[],
                system: " ",
                thinking: Some("off"),
                max_output_tokens: Some(10),
                ..full
            };
            for request in [full, bare] {
                provider.send(request).await.done();
                let sent = provider.last_body().to_string();
                let is_sent =
                    |word| sent.contains(&format!("{word}\"")) || sent.contains(&format!("{word}\\n"));
                let words = ["first", "look", "orphan", "steer", "alpha", "beta", "gamma", "last"];
                assert!(end < history.len() || words.into_iter().all(is_sent), "{sent}");
            }
        }
    }
}

#[tokio::test]
async fn the_prefix_stays_the_same_as_the_history_grows() {
    for model in MODELS {
        let (provider, mut history) = (strict(model).await, awkward_history());
        history.push(user([text("go")]));
        for _ in 0..3 {
            step(&provider, &mut history).await;
        }
        // Breakpoints move, and are no part of what is cached.
        let unmarked =
            |seen: Seen| seen.body.to_string().replace(r#","cache_control":{"type":"ephemeral"}"#, "");
        let bodies: Vec<String> = provider.seen().into_iter().map(unmarked).collect();
        for pair in bodies.windows(2) {
            let end = pair[0].rfind("],\"stream\"").or(pair[0].rfind("],\"generationConfig\"")).unwrap();
            assert!(pair[1].starts_with(&pair[0][..end]) && pair[1].ends_with(&pair[0][end..]), "{model:?}");
        }
    }
}

#[tokio::test]
async fn anthropic_breakpoints_follow_the_end_of_the_history() {
    let (provider, mut history) = (strict(MODELS[3]).await, vec![user([text("go")])]);
    for _ in 0..3 {
        step(&provider, &mut history).await;
    }
    let body = provider.last_body();
    for place in ["/tools/1", "/system/0", "/messages/2/content/1", "/messages/4/content/1"] {
        assert_eq!(body.pointer(place).unwrap()["cache_control"], json!({"type": "ephemeral"}), "{place}");
    }
}

#[tokio::test]
async fn an_image_in_a_result_reaches_the_model_unless_it_cannot_see() {
    let history = [
        user([text("go")]),
        assistant([call("c1", "read", "{}")]),
        result("c1", [media("image/png")], false),
    ];
    let url = "data:image/png;base64,QUJD";
    let places = [
        ("/messages/4/content/1/image_url/url", url),
        ("/messages/4/content/1/image_url/url", url),
        ("/input/2/output/0/image_url", url),
        ("/messages/2/content/0/content/0/source/data", "QUJD"),
        ("/messages/2/content/0/content/0/source/data", "QUJD"),
        ("/contents/2/parts/1/inlineData/data", "QUJD"),
        ("/contents/2/parts/0/functionResponse/parts/0/inlineData/data", "QUJD"),
    ];
    for (model, (place, expected)) in MODELS.into_iter().zip(places) {
        let mut provider = strict(model).await;
        provider.send(request(&history)).await.done();
        assert_eq!(provider.last_body().pointer(place).and_then(Value::as_str), Some(expected), "{model:?}");

        provider.model.abilities.images = Some(false);
        provider.send(request(&history)).await.done();
        let sent = provider.last_body().to_string();
        assert!(!sent.contains("QUJD") && sent.contains("image/png is left out"), "{sent}");
    }
}
