//! OpenAI's Responses API, used without stored state: reasoning goes back and forth encrypted.

mod decode;
mod encode;

pub(crate) use self::decode::Decoder;
pub(crate) use self::encode::encode;
