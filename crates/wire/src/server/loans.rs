//! The client's own tools and hooks: the engine's reverse calls as requests, and their results as answers.

use myelin_proto::{
    ContentPart, HookAnswer, LendResponse, LentHookCall, LentToolCall, ToolAnswer, lend_request,
    lend_response::Kind,
};
use serde::Deserialize;
use serde_json::{Value, json};
use ulid::Ulid;

use super::requests::{About, Request};
use super::rpc::decode;
use super::{Server, input};
use crate::record::{
    HookAction, HookRequest, HookResolved, HookTriggered, Message, ReturnValue, ToolCallRequest,
};

const PROMPT_HOOK: &str = "UserPromptSubmit";
/// Well inside what the engine takes in one message, since a larger one would end the loan.
const LARGEST_RESULT_MIB: usize = 8;

#[derive(Deserialize)]
struct ToolResult {
    return_value: ReturnValue,
}

impl Server {
    pub(super) async fn take_loan_message(&mut self, message: LendResponse) {
        if let Some(Kind::Withdrawn(number)) = message.kind {
            self.early.retain(|early| {
                !matches!(early, Kind::ToolCall(LentToolCall { call, .. }) | Kind::HookCall(LentHookCall { call, .. }) if *call == number)
            });
            self.requests.retain(|request| {
                !matches!(request.about, About::Tool(call) | About::Hook { call, .. } if call == number)
            });
        } else {
            self.early.extend(message.kind);
            self.reach(self.position).await;
        }
    }

    /// Notes how far the client has been shown the session, and sends what was waiting for that.
    pub(super) async fn reach(&mut self, position: u64) {
        self.position = position;
        let due: Vec<_> = self.early.extract_if(.., |early| position_of(early) <= position).collect();
        for kind in due {
            match kind {
                Kind::ToolCall(call) => self.call_tool(call),
                Kind::HookCall(call) => self.call_hook(call).await,
                Kind::HooksStarted(started) => self.output.send(&Message::HookTriggered(HookTriggered {
                    target: self.shown_target(&started.event, started.target),
                    event: started.event,
                    hook_count: started.count,
                })),
                Kind::HooksEnded(ended) => self.output.send(&Message::HookResolved(HookResolved {
                    target: self.shown_target(&ended.event, ended.target),
                    event: ended.event,
                    action: if ended.block.is_some() { HookAction::Block } else { HookAction::Allow },
                    reason: ended.block.unwrap_or_default(),
                    duration_ms: ended.duration_ms,
                })),
                Kind::Receipt(_) | Kind::Withdrawn(_) => {}
            }
        }
    }

    /// Wire gives input in parts no target. Matchers still see its text, so that parts evade no hook.
    fn shown_target(&self, event: &str, target: String) -> String {
        if event == PROMPT_HOOK && self.text_of_parts.as_ref() == Some(&target) {
            String::new()
        } else {
            target
        }
    }

    fn call_tool(&mut self, call: LentToolCall) {
        // Two subagents can have calls with the same id.
        let is_taken = self.requests.iter().any(|request| request.id == call.tool_call_id);
        let id = if is_taken { format!("{}_{}", call.tool_call_id, call.call) } else { call.tool_call_id };
        let request = ToolCallRequest { id: id.clone(), name: call.name, arguments: Some(call.input_json) };
        self.output.send(&Message::ToolCallRequest(request));
        self.requests.push(Request { id, about: About::Tool(call.call), sent: true });
    }

    /// The numbers of a lost loan's calls mean something else on the next.
    pub(super) fn forget_loan_calls(&mut self) {
        self.early.clear();
        self.requests.retain(|request| matches!(request.about, About::Interaction(_)));
    }

    async fn call_hook(&mut self, call: LentHookCall) {
        let about = About::Hook { call: call.call, gates_prompt: call.event == PROMPT_HOOK };
        let id = format!("hook_{}", Ulid::generate());
        self.requests.push(Request { id: id.clone(), about, sent: true });
        self.output.send(&Message::HookRequest(HookRequest {
            id,
            subscription_id: call.hook_id,
            target: self.shown_target(&call.event, call.target),
            event: call.event,
            input_data: serde_json::from_str(&call.input_json).unwrap_or_default(),
        }));
        if self.is_taking_back() {
            self.block_prompt_hooks().await;
        }
    }

    /// Stops a prompt that is still waiting for the client's verdict on it.
    pub(super) async fn block_prompt_hooks(&mut self) {
        let gates = |request: &mut Request| matches!(request.about, About::Hook { gates_prompt: true, .. });
        for request in self.requests.extract_if(.., gates) {
            if let About::Hook { call, .. } = request.about {
                let block = Some("The prompt was cancelled.".into());
                self.loan.tell(lend_request::Kind::HookAnswer(HookAnswer { call, block })).await;
            }
        }
    }

    /// Whatever is not a clear block allows.
    pub(super) async fn answer_hook(&mut self, call: u64, outcome: Result<Value, String>) {
        let result = outcome.ok().filter(|result| result["action"] == "block");
        let block = result.map(|result| result["reason"].as_str().unwrap_or_default().to_owned());
        self.loan.tell(lend_request::Kind::HookAnswer(HookAnswer { call, block })).await;
    }

    pub(super) async fn answer_tool(&mut self, call: u64, outcome: Result<Value, String>) {
        let answer = outcome.and_then(tool_answer).unwrap_or_else(|problem| ToolAnswer {
            content: vec![ContentPart::text(problem)],
            is_error: true,
            ..ToolAnswer::default()
        });
        self.loan.tell(lend_request::Kind::ToolAnswer(ToolAnswer { call, ..answer })).await;
    }
}

/// Such a hook is called before the reply is recorded, so no position tells when its pieces have all come.
pub(super) fn judges_reply(message: &LendResponse) -> bool {
    matches!(&message.kind, Some(Kind::HookCall(call)) if matches!(&*call.event, "PreToolUse" | "Stop"))
}

fn position_of(message: &Kind) -> u64 {
    match message {
        Kind::ToolCall(call) => call.position,
        Kind::HookCall(call) => call.position,
        Kind::HooksStarted(started) => started.position,
        Kind::HooksEnded(ended) => ended.position,
        Kind::Receipt(_) | Kind::Withdrawn(_) => 0,
    }
}

/// The error is for the model.
fn tool_answer(result: Value) -> Result<ToolAnswer, String> {
    let unusable = |problem: String| format!("The tool's result could not be used: {problem}");
    let ToolResult { return_value } = decode(result).map_err(|error| unusable(error.message))?;
    let detail_json = json!(return_value).to_string();
    if detail_json.len() > LARGEST_RESULT_MIB << 20 {
        return Err(unusable(format!("it is over {LARGEST_RESULT_MIB} MiB")));
    }
    let mut content = input::content(return_value.output).map_err(|error| unusable(error.message))?;
    content.insert(0, ContentPart::text(return_value.message));
    content.retain(|part| *part != ContentPart::text(""));
    Ok(ToolAnswer { content, is_error: return_value.is_error, detail_json, ..ToolAnswer::default() })
}
