//! The public gRPC API and the stored event format, `myelin.v1`.

mod error;
mod helpers;

pub use error::ApiError;
pub use v1::*;

#[allow(clippy::large_enum_variant, reason = "generated")]
mod v1 {
    tonic::include_proto!("myelin.v1");
}

/// The encoded `FileDescriptorSet` of the package.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The id of the agent that every session has.
pub const MAIN_AGENT: &str = "main";

/// Stands for every agent not named, in a [`WatchSessionRequest`].
pub const EVERY_AGENT: &str = "*";

/// How many event numbers a [`Snapshot`] can replay.
pub const MAX_REPLAY: u64 = 1000;

/// How many turns a page can hold.
pub const MAX_PAGE_TURNS: u32 = 200;

/// The id of the file in which an imported session keeps what it was made from.
pub const RECORDING_FILE: &str = "recording";

/// How large an [`ImportSessionRequest`] can be.
pub const MAX_IMPORT_BYTES: usize = 256 << 20;
