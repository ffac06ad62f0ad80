//! Anthropic's Messages API, which several other vendors also serve.

mod decode;
mod encode;
mod settings;

pub(crate) use self::decode::Decoder;
pub(crate) use self::encode::encode;

/// Starts a stored signature that is really the data of a redacted thinking block.
const REDACTED: &str = "redacted|";
