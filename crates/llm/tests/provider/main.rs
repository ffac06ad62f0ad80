//! The client against scripted providers on real loopback sockets.

#![allow(clippy::unwrap_used, reason = "the helpers are test code too")]

mod calls;
mod errors;
mod requests;
mod streams;
mod support;
mod transport;
