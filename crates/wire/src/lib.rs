//! Wire, the stdio protocol of Kimi CLI, and its recordings. This crate is a client of the engine.

pub mod record;
pub mod render;
