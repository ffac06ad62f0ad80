//! REST and WebSocket access to the engine, in Kimi Code's protocol.

mod access;
mod dialect;
mod engine;
mod error;
mod live;
mod model;
