//! OpenAI's Chat Completions API, Moonshot's variant, and the ways in which other servers depart from it.

mod calls;
mod chunk;
mod decode;
mod encode;
mod messages;
mod usage;

pub(crate) use self::decode::Decoder;
pub(crate) use self::encode::encode;
