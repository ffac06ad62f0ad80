//! Wire, the stdio protocol of Kimi CLI, and its recordings. This crate is a client of the engine.

mod flags;
pub mod import;
pub mod record;
pub mod render;
mod server;

pub use crate::{flags::Flags, server::serve};
