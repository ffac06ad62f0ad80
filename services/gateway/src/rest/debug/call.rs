//! Calls any method of any service, knowing nothing but its descriptor.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{Request, State},
    http::Method,
};
use myelin_proto::{GetAgentRequest, GetSessionRequest, search_service_server};
use myelin_service::Authorized;
use prost::Message;
use prost_reflect::{DynamicMessage, MessageDescriptor, MethodDescriptor};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::time::{Instant, timeout, timeout_at};
use tonic::{
    Status, Streaming,
    client::Grpc,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
};

use super::{DESCRIPTORS, channels::Scope, to_json};
use crate::{
    access::Caller,
    envelope::Reply,
    error::{Code, Error},
    rest::{
        App,
        extract::{MAX_BODY, Path, Query, receive},
        route::Outcome,
    },
};

const PATIENCE: Duration = Duration::from_secs(30);
/// A stream may never end, so it is read for this long, or until it has brought [`MAX_BODY`] bytes.
const LISTENING: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
pub(super) struct Target {
    session_id: Option<String>,
    agent_id: Option<String>,
    service: String,
    member: String,
}

#[derive(Deserialize)]
pub(super) struct Argument {
    arg: Option<String>,
}

pub(super) async fn call(
    State(app): State<Arc<App>>,
    caller: Caller,
    Path(target): Path<Target>,
    Query(Argument { arg }): Query<Argument>,
    request: Request,
) -> Outcome<Value> {
    let json = match *request.method() {
        Method::POST => receive(request.into_body()).await?,
        _ => arg.unwrap_or_default().into(),
    };
    let method = target.method()?;
    let requests = target.requests(&method, &json)?;
    let transport = match method.parent_service().full_name() {
        search_service_server::SERVICE_NAME => caller.engine.transport().through(&app.indexer),
        _ => caller.engine.transport(),
    };
    let result = timeout(PATIENCE, async {
        target.check_exists(&caller).await?;
        let mut responses = open(transport, &method, requests).await?;
        if method.is_server_streaming() {
            return listen(responses).await;
        }
        responses.message().await?.as_ref().map_or(Ok(Value::Null), to_json)
    });
    let late = |_| Error::new(Code::Internal, format!("there was no result within {} s", PATIENCE.as_secs()));
    Ok(Reply::new(result.await.map_err(late)??))
}

impl Target {
    fn scope(&self) -> Scope {
        match (&self.session_id, &self.agent_id) {
            (None, _) => Scope::App,
            (Some(_), None) => Scope::Session,
            (Some(_), Some(_)) => Scope::Agent,
        }
    }

    fn method(&self) -> Result<MethodDescriptor, Error> {
        let service = DESCRIPTORS.services().find(|service| service.name() == self.service);
        let service = service.ok_or_else(|| Error::invalid("service", "is not in /api/v1/debug/channels"))?;
        let needed = Scope::of(&service);
        if needed > self.scope() {
            return Err(Error::invalid(
                "service",
                format!("needs a path with {}", needed.fields().join(" and ")),
            ));
        }
        let method = service.methods().find(|method| method.name() == self.member);
        method.ok_or_else(|| Error::invalid("member", format!("is not a method of {}", service.name())))
    }

    async fn check_exists(&self, caller: &Caller) -> Result<(), Status> {
        match (self.session_id.clone(), self.agent_id.clone()) {
            (None, _) => Ok(()),
            (Some(session_id), None) => {
                caller.engine.sessions().get_session(GetSessionRequest { session_id }).await.map(drop)
            }
            (Some(session_id), Some(agent_id)) => {
                caller.engine.agents().get_agent(GetAgentRequest { session_id, agent_id }).await.map(drop)
            }
        }
    }

    fn requests(&self, method: &MethodDescriptor, json: &[u8]) -> Result<Vec<DynamicMessage>, Error> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json).trim_ascii();
        let given = if json.is_empty() { Ok(json!([])) } else { serde_json::from_slice(json) };
        let given = given.map_err(|error| Error::invalid("arg", format!("is not JSON: {error}")))?;
        let parameters = self.scope().parameters(method);
        let first_is_object =
            parameters.first().is_some_and(|first| !first.is_list() && first.kind().as_message().is_some());
        let arguments = match given {
            Value::Array(arguments) => arguments,
            // It cannot be meant for the first parameter, so it names them.
            Value::Object(_) if !first_is_object => return Ok(vec![self.request(method, given)?]),
            only => vec![only],
        };
        if method.is_client_streaming() && !arguments.is_empty() {
            return arguments.into_iter().map(|fields| self.request(method, fields)).collect();
        }
        if arguments.len() > parameters.len() {
            return Err(Error::invalid("arg", format!("holds more than {} arguments", parameters.len())));
        }
        let fields: Map<_, _> =
            parameters.iter().map(|field| field.name().to_owned()).zip(arguments).collect();
        Ok(vec![self.request(method, fields.into())?])
    }

    fn request(&self, method: &MethodDescriptor, mut fields: Value) -> Result<DynamicMessage, Error> {
        let supplied = Scope::Agent.fields().iter().zip([&self.session_id, &self.agent_id]);
        for (name, id) in supplied.filter(|(name, _)| method.input().get_field_by_name(name).is_some()) {
            if let (Some(fields), Some(id)) = (fields.as_object_mut(), id) {
                fields.insert((*name).to_owned(), id.as_str().into());
            }
        }
        DynamicMessage::deserialize(method.input(), fields)
            .map_err(|error| Error::invalid("arg", error.to_string()))
    }
}

/// On the wire, a single request or response is a stream of one.
pub(super) async fn open(
    transport: Authorized,
    method: &MethodDescriptor,
    requests: Vec<DynamicMessage>,
) -> Result<Streaming<DynamicMessage>, Status> {
    let path = format!("/{}/{}", method.parent_service().full_name(), method.name());
    let path = path.parse().map_err(|_| Status::internal("the method's name is not a path"))?;
    let mut client = Grpc::new(transport).max_decoding_message_size(usize::MAX);
    client.ready().await?;
    let requests = tonic::Request::new(tokio_stream::iter(requests));
    Ok(client.streaming(requests, path, Reflective(method.output())).await?.into_inner())
}

async fn listen(mut responses: Streaming<DynamicMessage>) -> Result<Value, Error> {
    let (deadline, mut messages, mut bytes) = (Instant::now() + LISTENING, Vec::new(), 0);
    let ended = loop {
        let Ok(next) = timeout_at(deadline, responses.message()).await else { break false };
        let Some(message) = next? else { break true };
        messages.push(to_json(&message)?);
        bytes += message.encoded_len();
        if bytes > MAX_BODY {
            break false;
        }
    };
    Ok(json!({ "messages": messages, "ended": ended }))
}

/// Writes any message, and reads those of one type.
#[derive(Clone)]
struct Reflective(MessageDescriptor);

impl Codec for Reflective {
    type Encode = DynamicMessage;
    type Decode = DynamicMessage;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        self.clone()
    }

    fn decoder(&mut self) -> Self {
        self.clone()
    }
}

impl Encoder for Reflective {
    type Item = DynamicMessage;
    type Error = Status;

    fn encode(&mut self, message: DynamicMessage, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        message.encode(buffer).map_err(|error| Status::internal(error.to_string()))
    }
}

impl Decoder for Reflective {
    type Item = DynamicMessage;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<DynamicMessage>, Status> {
        let message = DynamicMessage::decode(self.0.clone(), buffer);
        message.map(Some).map_err(|error| Status::internal(error.to_string()))
    }
}
