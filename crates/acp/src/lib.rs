//! The Agent Client Protocol on standard input and output. This crate is a client of the engine.
//!
//! One loop takes the editor's messages in order. Each open session has a task that watches it and
//! translates its timeline, so history, live work and a reconnect are shown by the same code.

mod calls;
mod choices;
mod content;
mod permissions;
mod server;
mod session;
mod stdio;
mod view;

use agent_client_protocol::v1::schema::{CancelNotification, ClientRequest};
use agent_client_protocol::{Agent, Client, Error, ErrorCode, V1};
use myelin_proto::ErrorReason;
use myelin_service::Home;
use serde_json::Value;
use tokio::sync::mpsc;

use crate::server::{Message, Server};

type Editor = agent_client_protocol::v1::ConnectionTo<Client>;
type Responder = agent_client_protocol::Responder<Value, V1>;

/// Serves until the input ends or a signal comes, and then cancels the prompts that are still open.
pub async fn serve(home: Home) -> anyhow::Result<()> {
    let (requests, inbox) = mpsc::channel(1);
    let cancels = requests.clone();
    let mut server = Server::new(home);
    let outcome = Agent
        .v1()
        .name("myelin")
        .on_receive_request(
            async move |request: ClientRequest, responder: Responder, _: Editor| {
                requests
                    .send(Message::Request(Box::new(request), Box::new(responder)))
                    .await
                    .map_err(|_| leaving())
            },
            agent_client_protocol::on_receive_request!(),
        )
        .on_receive_notification(
            async move |cancel: CancelNotification, _: Editor| {
                cancels.send(Message::Cancel(cancel.session_id)).await.map_err(|_| leaving())
            },
            agent_client_protocol::on_receive_notification!(),
        )
        .connect_with(stdio::lines(), async |editor| {
            server.run(editor, inbox).await;
            Ok(())
        })
        .await;
    server.close_all().await;
    Ok(outcome?)
}

fn leaving() -> Error {
    internal("Myelin is stopping")
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::INVALID_PARAMS, message)
}

fn internal(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::INTERNAL_ERROR, message)
}

/// Editors show only an error's message, so the cause goes there.
fn from_engine(error: anyhow::Error) -> Error {
    let code = match myelin_client::reason_of(&error) {
        Some(ErrorReason::SessionNotFound) => ErrorCode::RESOURCE_NOT_FOUND,
        Some(
            ErrorReason::InvalidArgument
            | ErrorReason::PathNotFound
            | ErrorReason::UnknownModel
            | ErrorReason::FileTooLarge,
        ) => ErrorCode::INVALID_PARAMS,
        _ => ErrorCode::INTERNAL_ERROR,
    };
    Error::new(code, format!("{error:#}"))
}

fn answer(responder: Responder, outcome: Result<Value, Error>) {
    // This fails only once the editor has gone, which the main loop notices.
    let _ = responder.respond_with_result(outcome);
}
