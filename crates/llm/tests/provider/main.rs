//! The client against scripted providers on real loopback sockets.

#![allow(clippy::unwrap_used, reason = "the helpers are test code too")]

mod calls;
mod concessions;
mod dialects;
mod errors;
mod fixtures;
mod histories;
mod requests;
mod schemas;
mod settings;
mod streams;
mod strict;
mod support;
mod transport;
