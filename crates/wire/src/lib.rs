//! Wire, the stdio protocol of Kimi CLI, and its recordings. This crate is a client of the engine.

pub mod import;
mod flags;
pub mod record;
pub mod render;
mod server;

pub use crate::{flags::Flags, server::serve};
