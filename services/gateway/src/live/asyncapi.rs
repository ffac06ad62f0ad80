//! The AsyncAPI document, made from the types that the sockets read and write.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::{
    ToSchema,
    openapi::{AllOfBuilder, Ref, RefOr, Schema},
};

use crate::dialect::{v1, v3};

#[derive(Serialize)]
struct Document {
    asyncapi: &'static str,
    info: Info,
    #[serde(rename = "defaultContentType")]
    content_type: &'static str,
    channels: BTreeMap<&'static str, Channel>,
    operations: BTreeMap<String, Operation>,
    components: Components,
}

#[derive(Serialize)]
struct Info {
    title: &'static str,
    version: &'static str,
}

#[derive(Serialize)]
struct Channel {
    address: String,
    messages: BTreeMap<&'static str, Message>,
}

#[derive(Serialize)]
struct Message {
    payload: RefOr<Schema>,
}

#[derive(Serialize)]
struct Operation {
    /// As the server sees it: `send` or `receive`.
    action: &'static str,
    channel: Ref,
    messages: Vec<Ref>,
}

#[derive(Default, Serialize)]
struct Components {
    schemas: BTreeMap<String, RefOr<Schema>>,
}

impl Components {
    /// Adds a type and those that it is made of, and refers to it.
    fn add<T: ToSchema>(&mut self) -> RefOr<Schema> {
        let mut schemas = vec![(T::name().into_owned(), T::schema())];
        T::schemas(&mut schemas);
        self.schemas.extend(schemas);
        Ref::from_schema_name(T::name()).into()
    }
}

pub(crate) fn asyncapi(base_path: String) -> impl Serialize {
    let mut types = Components::default();
    let v1_request =
        AllOfBuilder::new().item(types.add::<v1::control::Head>()).item(types.add::<v1::control::Request>());
    let messages = [
        ("v1", "receive", "request", Schema::AllOf(v1_request.build()).into()),
        ("v1", "send", "ack", types.add::<v1::control::Ack>()),
        ("v1", "send", "control", types.add::<v1::control::Control>()),
        ("v1", "send", "event", types.add::<v1::Frame>()),
        ("v3", "receive", "request", types.add::<v3::control::Request>()),
        ("v3", "send", "control", types.add::<v3::control::Control>()),
        ("v3", "send", "message", types.add::<v3::Message>()),
    ];
    let mut document = Document {
        asyncapi: "3.0.0",
        info: Info { title: "Myelin's WebSockets", version: env!("CARGO_PKG_VERSION") },
        content_type: "application/json",
        channels: BTreeMap::new(),
        operations: BTreeMap::new(),
        components: types,
    };
    for (version, action, name, payload) in messages {
        let channel =
            || Channel { address: format!("{base_path}/api/{version}/ws"), messages: BTreeMap::new() };
        document.channels.entry(version).or_insert_with(channel).messages.insert(name, Message { payload });
        let operation =
            || Operation { action, channel: Ref::new(format!("#/channels/{version}")), messages: Vec::new() };
        let operation = document.operations.entry(format!("{version}_{action}")).or_insert_with(operation);
        operation.messages.push(Ref::new(format!("#/channels/{version}/messages/{name}")));
    }
    document
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reference_leads_somewhere() {
        let document = serde_json::to_value(asyncapi(String::new())).unwrap();
        let text = document.to_string();
        let targets: Vec<_> = text.split(r#""$ref":""#).skip(1).collect();
        assert!(text.contains("transcript.ops") && text.contains("tool_call.delta"));
        for target in targets {
            let pointer = &target[1..target.find('"').unwrap()];
            assert!(document.pointer(pointer).is_some(), "{pointer}");
        }
    }
}
