//! Asking the model about a conversation rather than in it: for its summary, or its title.

use std::{sync::Arc, time::Duration};

use myelin_llm::{ErrorKind, Finish, Message, Part, Piece, Progress, Request};
use myelin_proto::{Failure, FailureKind, Point, Reply, Summary, compaction_ended::Completed};
use myelin_timeline::estimate_tokens;

use super::{chat::Chat, model};
use crate::{
    agent::{ModelFailure, backoff},
    context,
    site::Site,
};

const SYSTEM: &str =
    "You read a conversation between a user and a coding agent, and write what you are asked for.";
const MAX_OUTPUT_TOKENS: u64 = 8192;
/// Room for the question, and for the estimate to be low.
const MARGIN_TOKENS: u64 = 400;
const ATTEMPTS: u32 = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// What the system prompt and the tools are taken to cost until the provider has counted them.
const BASE_TOKENS: u64 = 3000;

pub(crate) struct Compaction {
    pub(crate) model: String,
    pub(crate) until: Point,
    pub(crate) instruction: Option<String>,
    /// The context before `until`.
    pub(crate) messages: Vec<Arc<Message>>,
    /// An estimate for the rest of it.
    pub(crate) kept_tokens: u64,
}

pub(crate) async fn compact(site: &Site, compaction: Compaction) -> Result<Box<Completed>, Failure> {
    let Compaction { model, until, instruction, messages, kept_tokens } = compaction;
    let wish =
        instruction.map(|words| format!("\nThe user asks this of the summary: {words}")).unwrap_or_default();
    let (text, reply) =
        ask(site, &model, &messages, format!("{}{wish}", context::SUMMARY_REQUEST), u64::MAX).await?;
    Ok(Box::new(Completed {
        tokens_after: BASE_TOKENS + estimate_tokens(&text) + kept_tokens,
        summary: Some(Summary { text, until: Some(until), ..Summary::default() }),
        message_count: messages.len() as u64,
        reply: Some(reply),
        ..Completed::default()
    }))
}

/// The conversation is cut down to `max_input` tokens, to what leaves room for the answer, and again for
/// as long as the provider finds it too long.
pub(crate) async fn ask(
    site: &Site,
    alias: &str,
    conversation: &[Arc<Message>],
    question: String,
    max_input: u64,
) -> Result<(String, Reply), Failure> {
    let model = model::resolve(site, alias)?;
    let window = if model.max_context_tokens == 0 { u64::MAX } else { model.max_context_tokens };
    let output =
        MAX_OUTPUT_TOKENS.min(window / 4).min(model.endpoint.max_output_tokens.map_or(u64::MAX, u64::from));
    let mut room = max_input.min(window.saturating_sub(output + MARGIN_TOKENS + estimate_tokens(&question)));
    let (mut attempt, mut words) = (0, output / 3);
    loop {
        attempt += 1;
        let mut messages = context::shrink(conversation, room);
        let size = context::estimate(&messages);
        messages.push(Arc::new(Message::User {
            parts: vec![Part::Text(format!("{question}\nNever go beyond {words} words."))],
        }));
        let request = Request {
            system: SYSTEM,
            messages: &messages,
            tools: &[],
            thinking: Some("off"),
            max_output_tokens: u32::try_from(output).ok(),
            cache_key: &site.session_id,
        };
        match answer(site, &model.endpoint, request).await {
            Ok((_, completion)) if completion.finish == Finish::Filtered => {
                return Err(Failure::new(
                    FailureKind::ProviderFiltered,
                    "the provider's filter stopped the reply",
                ));
            }
            // The last attempt is taken even so, since a session that cannot compact cannot go on.
            Ok((_, completion)) if completion.finish == Finish::Length && attempt < ATTEMPTS => words /= 2,
            Ok((text, _)) if text.trim().is_empty() => {
                return Err(Failure::new(FailureKind::ProviderRejected, "the model wrote nothing"));
            }
            Ok((text, completion)) => {
                return Ok((text.trim().to_owned(), model::reply(alias.to_owned(), &completion, false)));
            }
            Err(error) if attempt < ATTEMPTS && error.kind == ErrorKind::ContextOverflow => room = size / 2,
            Err(error) if attempt < ATTEMPTS && error.is_transient() => {
                tokio::time::sleep(
                    backoff(attempt).max(error.retry_after.unwrap_or_default()).min(LONGEST_WAIT),
                )
                .await;
            }
            Err(error) => return Err(ModelFailure::from(error).failure),
        }
    }
}

async fn answer(
    site: &Site,
    model: &myelin_llm::Model,
    request: Request<'_>,
) -> Result<(String, myelin_llm::Completion), myelin_llm::Error> {
    let (mut stream, mut text) = (Chat::open(site, model, request).await?, String::new());
    loop {
        match stream.next().await? {
            Progress::Done(completion) => return Ok((text, completion)),
            Progress::Pieces(pieces) => text.extend(pieces.into_iter().filter_map(|piece| match piece {
                Piece::Text(more) => Some(more),
                _ => None,
            })),
        }
    }
}
