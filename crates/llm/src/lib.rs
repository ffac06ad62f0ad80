//! Model providers behind one streaming interface.
//!
//! [`Client::stream`] makes one model call. Retrying a transient failure belongs to the caller, and dropping
//! the future or the [`Reply`] cancels the call.
//!
//! Each provider API is a module that turns a [`Request`] into an HTTP call and the answer's events into
//! [`Piece`]s. They share the repair of history and schemas, connections, deadlines, size limits and the
//! meaning of errors.

mod anthropic;
mod client;
mod concession;
mod dialect;
mod error;
mod gemini;
mod http;
mod json;
mod openai;
mod openai_chat;
mod openai_responses;
mod output;
mod prompt;
mod reply;
mod request;
mod schema;
mod signature;
mod surrogates;

pub use client::Client;
pub use error::{Error, ErrorKind};
pub use http::check_base_url;
pub use output::{Completion, Finish, Piece, Progress, Usage};
pub use reply::Reply;
pub use request::{Abilities, Api, Block, Message, Model, Part, Request, ToolCall, ToolSpec};
