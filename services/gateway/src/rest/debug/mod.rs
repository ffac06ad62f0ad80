//! `/api/v1/debug`: every gRPC method by reflection, four fixed reads, and a socket of the engine's events.
//!
//! None of these routes states a need, so all of them are for admins.

mod call;
mod channels;
mod reads;
mod socket;

use std::sync::{Arc, LazyLock};

use axum::{Router, routing::get};
use prost_reflect::{DescriptorPool, DynamicMessage, SerializeOptions};
use serde_json::Value;

use super::App;
use crate::error::{Code, Error};

pub(super) static DESCRIPTORS: LazyLock<DescriptorPool> = LazyLock::new(|| {
    DescriptorPool::decode(myelin_proto::DESCRIPTORS).expect("the build has checked the descriptors")
});

pub(super) fn router() -> Router<Arc<App>> {
    let call = || get(call::call).post(call::call);
    Router::new()
        .route("/api/v1/debug/channels", get(channels::list))
        .route("/api/v1/debug/{service}/{member}", call())
        .route("/api/v1/debug/session/{session_id}/{service}/{member}", call())
        .route("/api/v1/debug/session/{session_id}/agent/{agent_id}/{service}/{member}", call())
        .route("/api/v1/debug/session/{session_id}/association", get(reads::association))
        .route("/api/v1/debug/session/{session_id}/agent/{agent_id}/runtime-binding", get(reads::binding))
        .route("/api/v1/debug/workspace/{workspace_id}/snapshot", get(reads::workspace))
        .route("/api/v1/debug/workspaces", get(reads::workspaces))
        .route("/api/v1/debug/ws", get(socket::accept))
}

/// With the names and numbers as `proto/` writes them.
pub(super) fn to_json(message: &DynamicMessage) -> Result<Value, Error> {
    const OPTIONS: SerializeOptions = SerializeOptions::new()
        .use_proto_field_name(true)
        .stringify_64_bit_integers(false)
        .skip_default_fields(false);
    let json = message.serialize_with_options(serde_json::value::Serializer, &OPTIONS);
    json.map_err(|error| Error::new(Code::Internal, format!("the result is not JSON: {error}")))
}
