//! Tool schemas as MCP servers write them.

use myelin_llm::{Request, ToolSpec};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::strict::*;

/// The schema as each strict server accepted it.
async fn as_sent(schema: &Value) -> Vec<Value> {
    let parameters = to_raw_value(schema).unwrap();
    let (tools, history) =
        ([ToolSpec { name: "f", description: "d", parameters: &parameters }], [user([text("go")])]);
    let places =
        ["function/parameters", "parameters", "input_schema", "functionDeclarations/0/parametersJsonSchema"];
    let mut sent = Vec::new();
    for model in MODELS {
        let provider = strict(model).await;
        provider.send(Request { tools: &tools, ..request(&history) }).await.done();
        let body = provider.last_body();
        sent.push(
            places.iter().find_map(|place| body.pointer(&format!("/tools/0/{place}"))).unwrap().clone(),
        );
    }
    sent
}

#[tokio::test]
async fn an_ordinary_schema_is_unchanged_and_loses_only_its_draft() {
    let plain = json!({"type": "object", "required": ["$ref"], "additionalProperties": false, "properties": {
        "$ref": {"type": "string", "enum": ["a"], "description": "anyOf"},
        "type": {"type": "array", "items": {"type": ["integer", "null"]}, "default": [{"$schema": 1}]},
    }});
    let mut with_draft = plain.clone();
    with_draft["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    for schema in [&plain, &with_draft] {
        assert_eq!(as_sent(schema).await, vec![plain.clone(); MODELS.len()]);
    }
}

#[tokio::test]
async fn a_union_at_the_root_becomes_one_object() {
    let string = json!({"type": "string"});
    let schema = json!({"type": "object", "anyOf": [
        {"properties": {"name": string, "body": string}, "required": ["name", "body"]},
        {"properties": {"name": string, "body": {"type": "number"}, "url": string}, "required": ["name", "url"]},
    ]});
    let properties = json!({"name": string, "body": {"anyOf": [string, {"type": "number"}]}, "url": string});
    let expected = json!({"type": "object", "properties": properties, "required": ["name"]});
    assert_eq!(as_sent(&schema).await, vec![expected; MODELS.len()]);
}

#[tokio::test]
async fn references_are_kept_where_understood_and_expanded_elsewhere() {
    let node = json!({"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}});
    let schema =
        json!({"type": "object", "$defs": {"node": node}, "properties": {"head": {"$ref": "#/$defs/node"}}});
    let sent = as_sent(&schema).await;
    assert_eq!(sent[0], schema);
    assert_eq!(
        sent[1]["properties"]["head"],
        json!({"type": "object", "properties": {"next": {"type": "object"}}})
    );
}

#[tokio::test]
async fn odd_schemas_are_accepted_and_keep_their_properties() {
    let odd_properties = [
        json!({}),
        json!(true),
        json!({"enum": ["a", 1]}),
        json!({"const": "a"}),
        json!({"type": "array"}),
        json!({"type": "array", "items": [{"type": "string"}, {"type": "number"}]}),
        json!({"type": "number", "exclusiveMinimum": true, "required": true}),
        json!({"type": "string", "anyOf": [{"enum": ["a"]}, {"type": "null"}]}),
        json!({"oneOf": [{"type": "string"}, {"allOf": [{"$ref": "#/properties/b"}]}]}),
        json!({"type": "object", "properties": {"x": {}}, "anyOf": [{"required": ["x"]}, {"required": ["y"]}]}),
        json!({"$ref": "#"}),
        json!({"$ref": "#/$defs/missing"}),
        json!({"$ref": "other.json"}),
    ];
    let roots = odd_properties
        .map(|a| json!({"properties": {"a": a, "b": {"type": "string"}}, "required": ["a", "z"]}));
    let object = json!({"type": "object", "properties": {"a": {"type": "string"}}});
    let indirect =
        [json!({"$ref": "#/definitions/it", "definitions": {"it": object}}), json!({"allOf": [object]})];
    for schema in roots.iter().chain(&indirect) {
        assert!(as_sent(schema).await.iter().all(|sent| sent["properties"]["a"].is_object()), "{schema}");
    }
    for schema in [json!({}), json!(null), json!({"type": "object"}), json!({"type": "string"})] {
        assert_eq!(as_sent(&schema).await[0], json!({"type": "object", "properties": {}}));
    }
}

#[tokio::test]
async fn references_that_multiply_are_not_expanded_without_bound() {
    let level = |n: usize| {
        let next = json!({"$ref": format!("#/$defs/{}", n + 1)});
        let properties: Value = (0..10).map(|key| (key.to_string(), next.clone())).collect();
        (n.to_string(), json!({"type": "object", "properties": properties}))
    };
    let schema = json!({"$ref": "#/$defs/0", "$defs": (0..30).map(level).collect::<Value>()});
    assert!(as_sent(&schema).await.iter().all(|sent| sent.to_string().len() < 200_000));
}
