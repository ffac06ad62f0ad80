//! REST and WebSocket access to the engine, in Kimi Code's protocol.
//!
//! A request comes in through `edge`, passes the checks of `access`, and reaches a route of `rest` or a
//! socket of `live`. Those show the engine's messages through `model` and `dialect`. With `remote`, requests
//! also come from a relay.

mod access;
mod dialect;
mod edge;
mod engine;
mod entrances;
mod envelope;
mod error;
mod flags;
mod gateway;
mod live;
mod metrics;
mod model;
mod registry;
mod remote;
mod rest;
mod sign_in;

pub use edge::BasePath;
pub use flags::Flags;
pub use gateway::{Gateway, StartError};
pub use registry::{Instance, instances};
pub use remote::{RemoteLink, RemoteState, RemoteStatus};
pub use sign_in::SignIn;
