//! The OpenAPI document, made from the routes and the types in their handlers' signatures.

use axum::response::Response;
use myelin_service::VERSION;
use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::task::spawn_blocking;
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{RefOr, Schema},
};

use super::route::Route;
use crate::{
    access::Need,
    envelope::{self, TooLate, Violation},
    error::{Code, Error},
};

const JSON: &str = "application/json";
const FAILURE: &str = "FailureEnvelope";

/// The schemas of one handler's inputs and reply.
#[derive(Default)]
pub(super) struct Signature {
    pub query: Option<Value>,
    pub body: Option<Value>,
    pub data: Value,
    /// The body is a form that holds a file.
    pub takes_file: bool,
    /// The reply is a file, with no envelope.
    pub gives_file: bool,
    /// Success has the status 201.
    pub creates: bool,
    /// Success has the status 204.
    pub gives_nothing: bool,
    /// Those that the others refer to by name.
    named: Vec<(String, RefOr<Schema>)>,
}

impl Signature {
    fn of(route: &Route) -> Self {
        let mut signature = Self::default();
        (route.describe)(&mut signature);
        signature
    }

    pub(super) fn schema_of<T: ToSchema>(&mut self) -> Value {
        T::schemas(&mut self.named);
        json!(T::schema())
    }

    pub(super) fn reference_to<T: ToSchema>(&mut self) -> Value {
        T::schemas(&mut self.named);
        self.named.push((T::name().into_owned(), T::schema()));
        reference(&T::name())
    }
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

/// Answers with a document that is made for the occasion, since few ever ask for one.
pub(super) async fn serve<T: Serialize + 'static>(
    make: impl FnOnce() -> T + Send + 'static,
) -> Result<Response, Error> {
    let written = spawn_blocking(move || serde_json::to_vec(&make()).ok()).await.ok().flatten();
    written.map(envelope::json).ok_or_else(|| Error::new(Code::Internal, "cannot write the document"))
}

pub(super) fn document(routes: &[Route]) -> Value {
    let (mut paths, mut schemas) = (json!({}), Map::new());
    for route in routes {
        let signature = Signature::of(route);
        paths[route.path][route.method.as_str().to_lowercase()] = operation(route, &signature);
        schemas.extend(signature.named.into_iter().map(|(name, schema)| (name, json!(schema))));
    }
    schemas.insert(FAILURE.to_owned(), failure());
    schemas.sort_keys();
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Myelin", "version": VERSION },
        "security": [{ "bearer": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "bearer": { "type": "http", "scheme": "bearer" } },
            "schemas": schemas,
        },
    })
}

fn envelope_of(data: &Value) -> Value {
    json!({
        "type": "object",
        "required": ["code", "msg", "data", "request_id"],
        "properties": {
            "code": { "type": "integer" },
            "msg": { "type": "string" },
            "data": data,
            "request_id": { "type": "string" },
        },
    })
}

fn failure() -> Value {
    let mut schema = envelope_of(&json!({ "oneOf": [{ "type": "null" }, TooLate::schema()] }));
    schema["properties"]["code"]["minimum"] = json!(Code::Invalid as u32);
    schema["properties"]["details"] = json!({ "type": "array", "items": Violation::schema() });
    schema
}

fn operation(route: &Route, signature: &Signature) -> Value {
    let envelope = json!({ "anyOf": [envelope_of(&signature.data), reference(FAILURE)] });
    let mut operation = json!({
        "summary": route.summary,
        "x-role": route.need,
        "parameters": parameters(route.path, signature.query.as_ref().unwrap_or(&Value::Null)),
        "responses": {
            "200": { "description": "The outcome, good or bad.", "content": { JSON: { "schema": envelope } } },
        },
    });
    if let Some(body) = signature.body.as_ref().filter(|_| !route.method.is_safe()) {
        operation["requestBody"] = json!({ "content": { JSON: { "schema": body } } });
    }
    if signature.takes_file {
        let file = json!({ "type": "string", "format": "binary" });
        let form = json!({ "type": "object", "required": ["file"], "properties": { "file": file } });
        operation["requestBody"] = json!({ "content": { "multipart/form-data": { "schema": form } } });
    }
    if signature.creates || signature.gives_nothing {
        let answer = |description, schema| json!({ "description": description, "content": { JSON: { "schema": schema } } });
        operation["responses"] = json!({ "200": answer("A failure.", reference(FAILURE)) });
        if signature.creates {
            operation["responses"]["201"] = answer("What was made.", envelope_of(&signature.data));
        } else {
            operation["responses"]["204"] = json!({ "description": "It is done." });
        }
    }
    if signature.gives_file {
        operation["responses"] = json!({
            "200": { "description": "The file.", "content": { "*/*": {} } },
            "206": { "description": "The part that `Range` asks for.", "content": { "*/*": {} } },
            "416": { "description": "The range lies outside the file." },
            "304": { "description": "The file still has the tag in `If-None-Match`." },
        });
    }
    operation["responses"]["default"] = json!({
        "description": "A failure that has a status of its own, such as 401, 403, 413 or 429.",
        "content": { JSON: { "schema": reference(FAILURE) } },
    });
    if route.need == Need::Nothing {
        operation["security"] = json!([]);
    }
    operation
}

fn parameters(path: &str, query: &Value) -> Vec<Value> {
    let in_path =
        path.split(['{', '}']).skip(1).step_by(2).map(
            |name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }),
        );
    let in_query = query["properties"].as_object().into_iter().flatten().map(|(name, schema)| {
        let required = query["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        json!({ "name": name, "in": "query", "required": required, "schema": schema })
    });
    in_path.chain(in_query).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::rest::routes;

    #[test]
    fn no_two_types_share_a_schema_name() {
        let mut seen = HashMap::new();
        for (name, schema) in routes::all().iter().flat_map(|route| Signature::of(route).named) {
            let schema = json!(schema);
            assert_eq!(*seen.entry(name.clone()).or_insert_with(|| schema.clone()), schema, "{name}");
        }
    }

    /// A field that serde skips in one direction is left out of the schema altogether.
    #[test]
    fn a_field_that_travels_one_way_is_described() {
        let schemas = &document(&routes::all())["components"]["schemas"];
        for (schema, field) in [("McpEntry", "name"), ("McpEntry", "envKeys"), ("ConfigPatch", "yolo")] {
            assert!(schemas[schema]["properties"][field].is_object(), "{schema}.{field}");
        }
    }

    #[test]
    fn every_reference_leads_to_a_schema() {
        let document = document(&routes::all());
        let text = document.to_string();
        let references: Vec<_> = text.split(r##""$ref":"#"##).skip(1).collect();
        assert!(!references.is_empty());
        for (pointer, _) in references.iter().map(|rest| rest.split_once('"').unwrap()) {
            assert!(document.pointer(pointer).is_some(), "{pointer}");
        }
    }

    #[test]
    fn every_route_describes_the_refusals_of_the_guards() {
        for route in routes::all() {
            let fallback = &operation(&route, &Signature::of(&route))["responses"]["default"];
            assert_eq!(fallback["content"][JSON]["schema"], reference(FAILURE), "{}", route.path);
        }
    }

    #[test]
    fn only_the_health_check_is_open_and_viewers_change_nothing() {
        for route in routes::all() {
            assert_eq!(route.need == Need::Nothing, route.path == "/api/v1/healthz", "{}", route.path);
            let only_reads = ["/search", ":wait", "/export"].iter().any(|end| route.path.ends_with(end));
            assert!(route.method.is_safe() || only_reads || route.need != Need::Viewer, "{}", route.path);
        }
    }
}
