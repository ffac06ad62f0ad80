//! Answers what a client sends.

mod terminals;
mod v1;
mod v3;

use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;

use super::{
    Shared,
    connection::{Connection, Protocol},
    encode,
    hub::{Seat, Wish},
    outbox::Ending,
    socket::HEARTBEAT_MS,
};
use crate::{
    dialect::{v1::control::Signal, v3::control::Control},
    error::{Code, Error},
    model::Time,
};

const MAX_SUBSCRIPTIONS: usize = 256;
/// In one filter, or one map of grades or transcript cursors.
const MAX_NAMES: usize = 256;
/// Of a session id, an agent id or a message type, in bytes.
const MAX_NAME_LENGTH: usize = 128;
const SLOW_READER: u32 = 42903;

#[derive(Clone, Copy)]
pub(super) struct Client<'a> {
    pub shared: &'a Shared,
    pub connection: &'a Connection,
}

impl Client<'_> {
    pub(super) fn greet(self) {
        match self.connection.protocol {
            Protocol::V1 => {
                self.send(&Signal::hello(&self.connection.public_id(), HEARTBEAT_MS).at(Time::now()))
            }
            Protocol::V3 => self.send(&Control::hello(&self.shared.server_id)),
        }
    }

    pub(super) async fn answer(self, frame: Bytes) {
        match self.connection.protocol {
            Protocol::V1 => self.answer_v1(&frame).await,
            Protocol::V3 => self.answer_v3(&frame).await,
        }
    }

    /// Says in the protocol's own terms why the socket is about to close, where it has any.
    pub(super) fn explain(self, ending: Ending) {
        let outbox = &self.connection.outbox;
        match (ending, self.connection.protocol) {
            (Ending::Overflow, Protocol::V1) => {
                let seats: Vec<_> = self.connection.seats.lock().values().cloned().collect();
                seats.iter().for_each(|seat| seat.demand_resync());
            }
            (Ending::Overflow, Protocol::V3) => {
                let msg = "too far behind: subscribe again and read the history";
                outbox.push_farewell(encode(&Control::Error { code: SLOW_READER, msg }));
            }
            _ => {}
        }
    }

    fn send(self, frame: &impl Serialize) {
        self.connection.outbox.push(encode(frame));
    }

    fn seat(self, session_id: &str) -> Option<Arc<Seat>> {
        self.connection.seats.lock().get(session_id).cloned()
    }

    /// Subscribes, or changes a subscription. A first subscription that fails leaves nothing behind.
    async fn join(self, session_id: &str, wish: impl FnOnce(&Seat) -> Wish) -> Result<(), Error> {
        let seat = match self.seat(session_id) {
            Some(seat) => seat,
            None => self.take_seat(session_id)?,
        };
        let outcome = seat.join(wish(&seat)).await;
        if outcome.is_err() && !seat.has_joined() {
            self.connection.unsubscribe(session_id);
        }
        outcome
    }

    fn take_seat(self, session_id: &str) -> Result<Arc<Seat>, Error> {
        let Connection { id, outbox, seats, .. } = self.connection;
        if session_id.is_empty() || session_id.len() > MAX_NAME_LENGTH {
            return Err(Error::new(Code::SessionNotFound, "there is no such session"));
        }
        if seats.lock().len() >= MAX_SUBSCRIPTIONS {
            return Err(too_many_subscriptions());
        }
        let seat = Arc::new(self.shared.hubs.seat(session_id, *id, outbox.clone()));
        seats.lock().insert(session_id.to_owned(), seat.clone());
        Ok(seat)
    }
}

fn too_many_subscriptions() -> Error {
    Error::new(Code::Invalid, format!("a connection may subscribe to at most {MAX_SUBSCRIPTIONS} sessions"))
}

fn check_names<'a>(field: &str, mut names: impl ExactSizeIterator<Item = &'a String>) -> Result<(), Error> {
    if names.len() > MAX_NAMES || names.any(|name| name.len() > MAX_NAME_LENGTH) {
        let message =
            format!("{field} may hold at most {MAX_NAMES} names, of at most {MAX_NAME_LENGTH} bytes each");
        return Err(Error::invalid(field, message));
    }
    Ok(())
}

/// The error's message names the field that is to blame.
fn parse<T: serde::de::DeserializeOwned>(frame: &[u8]) -> Result<T, Error> {
    let malformed = |error| Error::new(Code::Malformed, format!("the frame is not JSON: {error}"));
    let mended = str::from_utf8(frame).map(myelin_json::mend_surrogates);
    let mut json = serde_json::Deserializer::from_slice(mended.as_deref().map_or(frame, str::as_bytes));
    match serde_path_to_error::deserialize(&mut json) {
        Ok(parsed) => json.end().map(|()| parsed).map_err(malformed),
        Err(error) if error.inner().is_data() => {
            Err(Error::invalid(error.path().to_string(), error.to_string()))
        }
        Err(error) => Err(malformed(error.into_inner())),
    }
}
