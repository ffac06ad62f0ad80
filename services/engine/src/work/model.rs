//! One call of the model: relaying its stream, and planning the tool calls that it makes.

use std::time::Instant;

use myelin_llm::{Completion, ErrorKind, Piece, Progress, Request, ToolSpec};
use myelin_proto::{Agent, Failure, FailureKind, Finish, Reply, TextKind, Usage};
use myelin_tools::Spec;
use ulid::Ulid;

use super::{Reporter, Site};
use crate::{
    agent::{ModelFailure, ModelReply, PlannedCall, Report},
    blocking,
    context::{self, Context},
    toolbox::{self, Profile},
};

struct Call {
    id: String,
    name: String,
    arguments: String,
    signature: Option<String>,
}

pub(crate) async fn call(site: Site, agent: Agent, context: Context, reporter: &Reporter) -> Report {
    match ask(site, agent, context, reporter).await {
        Ok(reply) => Report::Replied(Box::new(reply)),
        Err(failure) => Report::ModelFailed(failure),
    }
}

async fn ask(
    site: Site,
    agent: Agent,
    context: Context,
    reporter: &Reporter,
) -> Result<ModelReply, ModelFailure> {
    let settings = agent.settings.clone().unwrap_or_default();
    let model =
        site.engine.config.current().model(&settings.model, site.client.as_deref()).map_err(|error| {
            ModelFailure {
                failure: Failure::new(FailureKind::ModelNotConfigured, error.message),
                retry_after: None,
            }
        })?;
    let offered = toolbox::offered(&agent);
    let tools: Vec<ToolSpec<'_>> = offered
        .iter()
        .map(|spec| ToolSpec { name: spec.name, description: spec.description, parameters: &spec.parameters })
        .collect();
    let system = context::system_prompt(Profile::of(&agent), &site.cwd);
    let request = Request {
        system: &system,
        messages: &context.messages,
        tools: &tools,
        thinking: Some(&settings.thinking),
    };

    let asked = Instant::now();
    let mut stream = site.engine.models.stream(&model.endpoint, request).await?;
    let (mut calls, mut first_piece) = (Vec::new(), None);
    let completion = loop {
        match stream.next().await? {
            Progress::Done(completion) => break completion,
            Progress::Pieces(pieces) => {
                first_piece.get_or_insert_with(Instant::now);
                for piece in pieces {
                    if let Some(report) = take_piece(piece, &mut calls, &context) {
                        reporter.send(report).await;
                    }
                }
            }
        }
    };
    let first_piece = first_piece.unwrap_or_else(Instant::now);
    let reply = Reply {
        first_token_ms: u64::try_from((first_piece - asked).as_millis()).unwrap_or(u64::MAX),
        stream_ms: u64::try_from(first_piece.elapsed().as_millis()).unwrap_or(u64::MAX),
        ..reply(settings.model, &completion, !calls.is_empty())
    };
    Ok(ModelReply { reply, calls: plan(site, calls, offered).await })
}

fn take_piece(piece: Piece, calls: &mut Vec<Call>, context: &Context) -> Option<Report> {
    let input = |call: &Call, text| Report::ToolInput { id: call.id.clone(), name: call.name.clone(), text };
    match piece {
        Piece::Thinking(text) => Some(Report::Text { kind: TextKind::Thinking, text }),
        Piece::Text(text) => Some(Report::Text { kind: TextKind::Answer, text }),
        Piece::CallStart { id, name } => {
            let id = id.filter(|id| is_fresh(id, calls, context));
            let id = id.unwrap_or_else(|| format!("call_{}", Ulid::generate()));
            // Clients and providers both refuse a call without a name.
            let name = if name.is_empty() { "unnamed".into() } else { name };
            calls.push(Call { id, name, arguments: String::new(), signature: None });
            Some(input(calls.last()?, String::new()))
        }
        Piece::CallArguments { call, text } => {
            let call = calls.get_mut(call)?;
            call.arguments += &text;
            Some(input(call, text))
        }
        Piece::CallSignature { call, signature } => {
            calls.get_mut(call)?.signature = Some(signature);
            None
        }
    }
}

/// Some providers number calls from 0 in every reply, but clients tell calls apart by id.
fn is_fresh(id: &str, calls: &[Call], context: &Context) -> bool {
    !id.is_empty() && calls.iter().all(|call| call.id != id) && !context.has_call(id)
}

async fn plan(site: Site, calls: Vec<Call>, offered: Vec<&'static Spec>) -> Vec<PlannedCall> {
    if calls.is_empty() {
        return Vec::new();
    }
    blocking(move || {
        let workspace = site.workspace();
        let planned = calls.into_iter().map(|call| {
            let arguments = if call.arguments.is_empty() { "{}" } else { &call.arguments };
            // Parsed in full, since what is passed on as JSON must not trip a stricter or shallower parser.
            let input_is_json =
                serde_json::from_str::<serde_json::Map<String, serde_json::Value>>(arguments).is_ok();
            let mut plan = toolbox::plan(&call.name, arguments, &offered, &workspace);
            if !input_is_json {
                plan.refusal.get_or_insert_with(|| "The arguments are not a JSON object.".into());
            }
            PlannedCall { input_is_json, plan, signature: call.signature }
        });
        planned.collect()
    })
    .await
}

fn reply(model: String, completion: &Completion, has_calls: bool) -> Reply {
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
        let kind = match error.kind {
            ErrorKind::RateLimit => FailureKind::ProviderRateLimit,
            ErrorKind::Overloaded => FailureKind::ProviderOverloaded,
            ErrorKind::Connection => FailureKind::ProviderConnection,
            ErrorKind::Auth => FailureKind::ProviderAuth,
            ErrorKind::ContextOverflow => FailureKind::ContextOverflow,
            ErrorKind::Rejected => FailureKind::ProviderRejected,
        };
        let (transient, http_status) = (error.is_transient(), error.status.map(u32::from));
        let failure = Failure { kind: kind.into(), message: error.message, http_status, transient };
        Self { failure, retry_after: error.retry_after }
    }
}
