//! Google's Gemini API: `streamGenerateContent` as server-sent events.

mod decode;
mod encode;
mod settings;

pub(crate) use self::decode::Decoder;
pub(crate) use self::encode::encode;
pub(crate) use self::settings::stand_in_signature;
