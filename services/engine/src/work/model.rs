//! One call of the model in a turn: its request, and relaying its stream.

use std::{collections::HashSet, sync::Arc, time::Instant};

use myelin_llm::{Completion, Message, Piece, Progress, Request};
use myelin_proto::{Agent, Failure, FailureKind, Finish, Reply, Segment, TextKind, Usage, segment};
use myelin_tools::hooks::Event;
use serde_json::json;
use ulid::Ulid;

use super::{
    Reporter,
    chat::{Chat, failure_kind},
    plans::{self, Call},
};
use crate::{
    agent::{ModelFailure, ModelReply, Report},
    config::Model,
    context,
    site::Site,
    toolbox::{self, Profile},
};

/// However full the window seems, a reply gets this much, so that the provider is the one to say no.
const MIN_OUTPUT_TOKENS: u64 = 256;

pub(crate) struct Question {
    pub(crate) agent: Agent,
    pub(crate) messages: Vec<Arc<Message>>,
    pub(crate) discarded_calls: Arc<HashSet<String>>,
    /// The size of the context, as far as it is known.
    pub(crate) context_tokens: u64,
    /// `Stop` hooks can keep the turn going. They get one chance a turn, and only in the main agent's.
    pub(crate) may_be_held: bool,
}

pub(super) fn resolve(site: &Site, alias: &str) -> Result<Model, Failure> {
    let found = site.engine.config.current().model(alias, site.client.as_deref());
    found.map_err(|error| Failure::new(FailureKind::ModelNotConfigured, error.message))
}

pub(crate) async fn call(
    site: &Site,
    question: Question,
    reporter: &Reporter,
) -> Result<ModelReply, ModelFailure> {
    let Question { agent, messages, discarded_calls, context_tokens, may_be_held } = question;
    let settings = agent.settings.clone().unwrap_or_default();
    let model =
        resolve(site, &settings.model).map_err(|failure| ModelFailure { failure, retry_after: None })?;
    let surroundings = site.surroundings().await;
    let problems = std::mem::take(&mut *surroundings.problems.lock());
    for problem in problems {
        reporter.send(Report::Warning(problem)).await;
    }
    let lent = site.lenders.tools();
    let tools = toolbox::offered(&agent, surroundings, &lent, model.endpoint.abilities);
    // Some providers refuse a request whose input and output limit together exceed the window.
    let room =
        model.max_context_tokens.saturating_sub(context_tokens + context_tokens / 10).max(MIN_OUTPUT_TOKENS);
    let is_tight = model.max_context_tokens > 0
        && model.endpoint.max_output_tokens.is_some_and(|limit| room < limit.into());
    let request = Request {
        system: &context::system_prompt(Profile::of(&agent), &site.cwd, surroundings),
        messages: &messages,
        tools: &tools,
        thinking: Some(&settings.thinking),
        max_output_tokens: u32::try_from(room).ok().filter(|_| is_tight),
        cache_key: &site.session_id,
    };

    let asked = Instant::now();
    let mut stream = Chat::open(site, &model.endpoint, request).await?;
    let (mut output, mut first_piece) = (
        Output {
            history: &messages,
            discarded_calls: &discarded_calls,
            calls: Vec::new(),
            segments: Vec::new(),
        },
        None,
    );
    let completion = loop {
        match stream.next().await? {
            Progress::Done(completion) => break completion,
            Progress::Pieces(pieces) => {
                first_piece.get_or_insert_with(Instant::now);
                for report in pieces.into_iter().filter_map(|piece| output.take(piece)) {
                    reporter.send(report).await;
                }
            }
        }
    };
    let Output { calls, mut segments, .. } = output;
    let first_piece = first_piece.unwrap_or_else(Instant::now);
    let reply = Reply {
        first_token_ms: u64::try_from((first_piece - asked).as_millis()).unwrap_or(u64::MAX),
        stream_ms: u64::try_from(first_piece.elapsed().as_millis()).unwrap_or(u64::MAX),
        ..reply(settings.model.clone(), &completion, !calls.is_empty())
    };
    if segments.iter().all(|segment| segment.signature.is_none()) {
        segments.clear();
    }
    let objection = if may_be_held && calls.is_empty() {
        site.run_hooks(&surroundings.hooks, Event::Stop, "", || json!({"stop_hook_active": false})).await
    } else {
        None
    };
    let calls = plans::plan(site, calls, tools.iter().map(|tool| tool.name.to_owned()).collect()).await;
    Ok(ModelReply { reply, calls, segments, objection })
}

/// What the job must remember of a reply. Its text is kept by the session alone.
struct Output<'a> {
    history: &'a [Arc<Message>],
    discarded_calls: &'a HashSet<String>,
    calls: Vec<Call>,
    segments: Vec<Segment>,
}

impl Output<'_> {
    fn take(&mut self, piece: Piece) -> Option<Report> {
        let input =
            |call: &Call, text| Report::ToolInput { id: call.id.clone(), name: call.name.clone(), text };
        match piece {
            Piece::Thinking(text) => {
                self.extend(segment::Kind::ThinkingBytes(text.len() as u64));
                Some(Report::Text { kind: TextKind::Thinking, text })
            }
            Piece::ThinkingSignature(signature) => {
                self.extend(segment::Kind::ThinkingBytes(0));
                self.segments.last_mut()?.signature = Some(signature);
                None
            }
            Piece::Text(text) => {
                self.extend(segment::Kind::AnswerBytes(text.len() as u64));
                Some(Report::Text { kind: TextKind::Answer, text })
            }
            Piece::CallStart { id, name } => {
                let id =
                    id.filter(|id| self.is_fresh(id)).unwrap_or_else(|| format!("call_{}", Ulid::generate()));
                // Clients and providers both refuse a call without a name.
                let name = if name.is_empty() { "unnamed".into() } else { name };
                self.extend(segment::Kind::Call(u32::try_from(self.calls.len()).ok()?));
                self.calls.push(Call { id, name, arguments: String::new(), signature: None });
                Some(input(self.calls.last()?, String::new()))
            }
            Piece::CallArguments { call, text } => {
                let call = self.calls.get_mut(call)?;
                call.arguments += &text;
                Some(input(call, text))
            }
            Piece::CallSignature { call, signature } => {
                self.calls.get_mut(call)?.signature = Some(signature);
                None
            }
        }
    }

    /// Text joins the last segment if that is of its kind and not closed by a signature.
    fn extend(&mut self, more: segment::Kind) {
        use segment::Kind::{AnswerBytes, ThinkingBytes};
        let open = self.segments.last_mut().filter(|last| last.signature.is_none());
        match (open.and_then(|last| last.kind.as_mut()), more) {
            (Some(ThinkingBytes(bytes)), ThinkingBytes(more))
            | (Some(AnswerBytes(bytes)), AnswerBytes(more)) => *bytes += more,
            _ => self.segments.push(Segment { kind: Some(more), signature: None }),
        }
    }

    /// Some providers number calls from 0 in every reply, but clients tell calls apart by id.
    fn is_fresh(&self, id: &str) -> bool {
        let answers_it =
            |message: &Arc<Message>| matches!(&**message, Message::Tool { call_id, .. } if call_id == id);
        !id.is_empty()
            && !self.discarded_calls.contains(id)
            && self.calls.iter().all(|call| call.id != id)
            && !self.history.iter().any(answers_it)
    }
}

pub(super) fn reply(model: String, completion: &Completion, has_calls: bool) -> Reply {
    let finish = match completion.finish {
        myelin_llm::Finish::Length => Finish::MaxTokens,
        myelin_llm::Finish::Filtered => Finish::Filtered,
        myelin_llm::Finish::Stop | myelin_llm::Finish::ToolCalls if has_calls => Finish::ToolUse,
        myelin_llm::Finish::Stop | myelin_llm::Finish::ToolCalls => Finish::EndTurn,
    };
    let usage = completion.usage.as_ref().map(|usage| Usage {
        input: usage.input,
        output: usage.output,
        cache_read: usage.cache_read,
        cache_write: usage.cache_write,
    });
    Reply { model, finish: finish.into(), usage, ..Reply::default() }
}

impl From<myelin_llm::Error> for ModelFailure {
    fn from(error: myelin_llm::Error) -> Self {
        let kind = failure_kind(error.kind);
        let (transient, http_status) = (error.is_transient(), error.status.map(u32::from));
        let failure = Failure { kind: kind.into(), message: error.message, http_status, transient };
        Self { failure, retry_after: error.retry_after }
    }
}
