//! Model providers behind one streaming interface.
//!
//! [`Client::stream`] makes one attempt at one model call. Retries belong to the caller, and dropping
//! the future or the [`Reply`] cancels the call.
//!
//! Each provider API is a module that turns a [`Request`] into an HTTP call and the answer's events into
//! [`Piece`]s. Connections, deadlines, size limits and the meaning of errors are shared between them.

mod client;
mod dialect;
mod error;
mod http;
mod openai_chat;
mod output;
mod reply;
mod request;

pub use client::Client;
pub use error::{Error, ErrorKind};
pub use http::check_base_url;
pub use output::{Completion, Finish, Piece, Progress, Usage};
pub use reply::Reply;
pub use request::{Abilities, Api, Block, Message, Model, Part, Request, ToolCall, ToolSpec};
