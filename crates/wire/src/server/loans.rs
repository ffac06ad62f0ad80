//! The client's own tools and hooks: the engine's reverse calls as requests, and their results as answers.

use myelin_proto::{
    ContentPart, HookAnswer, LendResponse, LentHookCall, ToolAnswer, lend_request, lend_response::Kind,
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
        match message.kind {
            Some(Kind::ToolCall(call)) => {
                self.early_calls.push(call);
                self.reach(self.position);
            }
            Some(Kind::HookCall(call)) => self.call_hook(call).await,
            Some(Kind::Withdrawn(number)) => {
                self.early_calls.retain(|early| early.call != number);
                self.requests.retain(|request| {
                    !matches!(request.about, About::Tool(call) | About::Hook { call, .. } if call == number)
                });
            }
            Some(Kind::HooksStarted(started)) => {
                let (event, target) = (started.event, started.target);
                self.output.send(&Message::HookTriggered(HookTriggered {
                    event,
                    target,
                    hook_count: started.count,
                }));
            }
            Some(Kind::HooksEnded(ended)) => self.output.send(&Message::HookResolved(HookResolved {
                event: ended.event,
                target: ended.target,
                action: if ended.block.is_some() { HookAction::Block } else { HookAction::Allow },
                reason: ended.block.unwrap_or_default(),
                duration_ms: ended.duration_ms,
            })),
            Some(Kind::Receipt(_)) | None => {}
        }
    }

    /// Notes how far the client has been shown the session, and makes the calls that were waiting for that.
    pub(super) fn reach(&mut self, position: u64) {
        self.position = position;
        for call in self.early_calls.extract_if(.., |early| early.position <= position) {
            // Two subagents can have calls with the same id.
            let is_taken = self.requests.iter().any(|request| request.id == call.tool_call_id);
            let id =
                if is_taken { format!("{}_{}", call.tool_call_id, call.call) } else { call.tool_call_id };
            let request =
                ToolCallRequest { id: id.clone(), name: call.name, arguments: Some(call.input_json) };
            self.output.send(&Message::ToolCallRequest(request));
            self.requests.push(Request { id, about: About::Tool(call.call), sent: true });
        }
    }

    /// The numbers of a lost loan's calls mean something else on the next.
    pub(super) fn forget_loan_calls(&mut self) {
        self.early_calls.clear();
        self.requests.retain(|request| matches!(request.about, About::Interaction(_)));
    }

    async fn call_hook(&mut self, call: LentHookCall) {
        let about = About::Hook { call: call.call, gates_prompt: call.event == PROMPT_HOOK };
        let id = format!("hook_{}", Ulid::generate());
        self.requests.push(Request { id: id.clone(), about, sent: true });
        self.output.send(&Message::HookRequest(HookRequest {
            id,
            subscription_id: call.hook_id,
            event: call.event,
            target: call.target,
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
