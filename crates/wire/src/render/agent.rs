//! One agent's events as messages, before a subagent's are wrapped.

use std::collections::{HashMap, HashSet};

use myelin_proto::event::Kind;
use myelin_proto::{
    CompactionEnded, Origin, Prompt, PromptState, ReplyRecorded, Settings, StepEnded, Task, TaskState,
    TextKind, ToolCallState, ToolFinished, ToolStarted, frame, step_end,
};
use serde_json::Value;

use super::{
    COMMAND_KEY, Files, bare_turn, content, display, interactions, piece, plan_status, seconds, tool_call,
    word,
};
use crate::record::{
    ContentPart, DisplayBlock, Input, Message, Notification, ReturnValue, StatusUpdate, StepRetry,
    TokenUsage, ToolCallRequest,
};

#[derive(Default)]
pub(super) struct Agent {
    pub(super) settings: Settings,
    /// What a subagent is working for.
    pub(super) task: Option<Task>,
    /// The running turn's prompt, which is empty if a task's end started it.
    pub(super) prompt_id: Option<String>,
    /// The slash commands that open prompts stand for.
    commands: HashMap<String, String>,
    /// Why a hook refused the prompt that comes next.
    blocked: String,
    pub(super) step: u32,
    /// The next step asks again what this one asked.
    retrying: bool,
    /// Wire shows steered input between steps.
    steered: Vec<Message>,
    /// What the results of the step's calls will show.
    displays: HashMap<String, Vec<DisplayBlock>>,
    /// The step's calls that add to the end of a file.
    pub(super) appends: HashSet<String>,
    compacting_on_request: bool,
}

impl Agent {
    pub(super) fn render(&mut self, kind: &Kind, cwd: &str, files: &Files) -> Vec<Message> {
        match kind {
            Kind::AgentCreated(created) => self.settings = created.settings.clone().unwrap_or_default(),
            Kind::SettingsChanged(settings) => {
                let switched = self.settings.plan_mode != settings.plan_mode;
                self.settings.clone_from(settings);
                return switched.then(|| plan_status(settings.plan_mode)).into_iter().collect();
            }
            Kind::HookBlocked(result) => self.blocked.clone_from(&result.reason),
            Kind::PromptSubmitted(submitted) => {
                return submitted.prompt.iter().flat_map(|prompt| self.take_prompt(prompt, files)).collect();
            }
            Kind::TurnStarted(started) => {
                (self.prompt_id, self.step, self.retrying) = (Some(started.prompt_id.clone()), 0, false);
                let command = self.commands.remove(&started.prompt_id).map(Input::Text);
                let user_input = command.unwrap_or_else(|| content::input(&started.input, files));
                return vec![Message::TurnBegin { user_input }];
            }
            Kind::TurnEnded(_) => {
                self.prompt_id = None;
                return self.steered.drain(..).chain([Message::TurnEnd {}]).collect();
            }
            Kind::StepStarted(_) => return self.start_step(),
            Kind::ReplyRecorded(recorded) => return self.reply(recorded),
            Kind::StepEnded(ended) => return self.end_step(ended).into_iter().collect(),
            Kind::InputAdded(added) => {
                return added.input.iter().filter_map(|input| self.take_input(input, files)).collect();
            }
            Kind::InteractionOpened(opened) => return interactions::recorded(opened),
            Kind::ToolStarted(started) => return self.start_call(started).into_iter().collect(),
            Kind::ToolFinished(finished) => return vec![self.result(finished, cwd, files)],
            Kind::TaskStarted(task) | Kind::TaskDetached(task) if task.detached => {
                self.displays.insert(task.tool_call_id.clone(), vec![display::background_task(task)]);
            }
            Kind::CompactionStarted(started) => {
                self.compacting_on_request = self.prompt_id.is_none();
                let command = format!("/compact {}", started.instruction()).trim_end().to_owned();
                let begin = Message::TurnBegin { user_input: Input::Text(command) };
                let begin = self.compacting_on_request.then_some(begin);
                return begin.into_iter().chain([Message::CompactionBegin {}]).collect();
            }
            Kind::CompactionEnded(ended) => return self.end_compaction(ended),
            Kind::TurnsRemoved(removed) => {
                let status = Message::StatusUpdate(self.context_status(removed.context_tokens));
                if !removed.clear {
                    return vec![status];
                }
                return bare_turn(
                    Input::Text("/clear".into()),
                    [Message::text("The context is empty."), status],
                );
            }
            _ => {}
        }
        Vec::new()
    }

    fn take_prompt(&mut self, prompt: &Prompt, files: &Files) -> Vec<Message> {
        let metadata: Value = serde_json::from_str(&prompt.metadata_json).unwrap_or_default();
        if prompt.state() != PromptState::Blocked {
            self.commands.extend(metadata[COMMAND_KEY].as_str().map(|text| (prompt.id.clone(), text.into())));
        } else if !self.is_in_turn() {
            return self.blocked_turn(prompt, files);
        }
        Vec::new()
    }

    pub(super) fn is_in_turn(&self) -> bool {
        self.prompt_id.is_some() || self.compacting_on_request
    }

    pub(super) fn blocked_turn(&self, prompt: &Prompt, files: &Files) -> Vec<Message> {
        bare_turn(content::input(&prompt.content, files), [Message::text(&self.blocked)])
    }

    fn start_step(&mut self) -> Vec<Message> {
        self.displays.clear();
        self.appends.clear();
        let mut messages = std::mem::take(&mut self.steered);
        if !std::mem::take(&mut self.retrying) {
            self.step += 1;
            messages.push(Message::StepBegin { n: self.step });
        }
        messages
    }

    fn reply(&mut self, recorded: &ReplyRecorded) -> Vec<Message> {
        let mut messages = Vec::new();
        for kind in recorded.frames.iter().filter_map(|frame| frame.kind.as_ref()) {
            match kind {
                frame::Kind::Text(block) if !block.text.is_empty() => {
                    match (messages.last_mut(), block.kind() == TextKind::Thinking) {
                        (Some(Message::ContentPart(ContentPart::Think { think: held, .. })), true)
                        | (Some(Message::ContentPart(ContentPart::Text { text: held })), false) => {
                            *held += &block.text;
                        }
                        _ => messages.push(piece(block.kind(), block.text.clone())),
                    }
                }
                frame::Kind::ToolCall(call) if call.state() != ToolCallState::Discarded => {
                    if display::appends(call) {
                        self.appends.insert(call.id.clone());
                    }
                    messages.push(tool_call(&call.id, &call.name, &call.input_text));
                }
                _ => {}
            }
        }
        messages.extend(recorded.reply.as_ref().map(|reply| {
            let context = reply.usage.map(|usage| self.context_status(usage.total_input()));
            let token_usage = reply.usage.map(|usage| TokenUsage {
                input_other: usage.input,
                output: usage.output,
                input_cache_read: usage.cache_read,
                input_cache_creation: usage.cache_write,
            });
            let plan_mode = Some(self.settings.plan_mode);
            Message::StatusUpdate(StatusUpdate { token_usage, plan_mode, ..context.unwrap_or_default() })
        }));
        messages
    }

    fn context_status(&self, tokens: u64) -> StatusUpdate {
        let window = Some(self.settings.max_context_tokens).filter(|window| *window > 0);
        StatusUpdate {
            context_usage: window.map(|window| (tokens as f64 / window as f64).min(1.0)),
            context_tokens: Some(tokens),
            max_context_tokens: window,
            ..StatusUpdate::default()
        }
    }

    fn end_step(&mut self, ended: &StepEnded) -> Option<Message> {
        let retry = match ended.end.as_ref()?.kind.as_ref()? {
            step_end::Kind::Completed(_) | step_end::Kind::Aborted(_) => return None,
            step_end::Kind::Failed(_) => return Some(Message::StepInterrupted {}),
            step_end::Kind::Crashed(_) => {
                let error_type = "engine_restart".into();
                StepRetry { next_attempt: 2, max_attempts: 2, error_type, ..StepRetry::default() }
            }
            step_end::Kind::Retried(retry) => {
                let failure = retry.failure.clone().unwrap_or_default();
                StepRetry {
                    next_attempt: retry.failed_attempt + 1,
                    max_attempts: retry.max_attempts,
                    wait_s: retry.delay_ms as f64 / 1000.0,
                    error_type: word(failure.kind().as_str_name(), "FAILURE_KIND_"),
                    status_code: failure.http_status,
                    ..StepRetry::default()
                }
            }
        };
        self.retrying = true;
        Some(Message::StepRetry(StepRetry { n: self.step, ..retry }))
    }

    fn take_input(&mut self, input: &myelin_proto::Input, files: &Files) -> Option<Message> {
        if input.origin() == Origin::User {
            self.steered.push(Message::SteerInput { user_input: content::input(&input.content, files) });
        }
        let notice = input.notice.as_ref()?;
        Some(Message::Notification(Notification {
            id: format!("notice_{}", notice.task_id),
            category: "task".into(),
            r#type: format!("task.{}", word(notice.state().as_str_name(), "TASK_STATE_")),
            source_kind: "background_task".into(),
            source_id: notice.task_id.clone(),
            title: notice.description.clone(),
            body: myelin_proto::ContentPart::join_text(&input.content),
            severity: if notice.state() == TaskState::Completed { "success" } else { "warning" }.into(),
            created_at: seconds(input.at_ms),
            ..Notification::default()
        }))
    }

    fn start_call(&mut self, started: &ToolStarted) -> Option<Message> {
        let plan = started.plan.as_ref().filter(|plan| plan.refusal.is_none())?;
        self.displays.extend(display::todos(plan).map(|block| (started.tool_call_id.clone(), vec![block])));
        plan.lent.then(|| {
            let (id, name) = (started.tool_call_id.clone(), started.tool_name.clone());
            Message::ToolCallRequest(ToolCallRequest {
                id,
                name,
                arguments: Some(started.input_json.clone()),
            })
        })
    }

    fn result(&mut self, finished: &ToolFinished, cwd: &str, files: &Files) -> Message {
        let planned = self.displays.remove(&finished.tool_call_id).unwrap_or_default();
        // A Wire client's own tool gets back exactly what it returned.
        let return_value = serde_json::from_str(&finished.detail_json).unwrap_or_else(|_| ReturnValue {
            is_error: finished.is_error,
            output: content::output(finished, files),
            display: match &finished.file_change {
                _ if finished.is_error => display::brief(&finished.output).into_iter().collect(),
                Some(change) => display::file_change(change, cwd, files),
                None => planned,
            },
            ..ReturnValue::default()
        });
        Message::ToolResult { tool_call_id: finished.tool_call_id.clone(), return_value }
    }

    fn end_compaction(&mut self, ended: &CompactionEnded) -> Vec<Message> {
        let mut messages = vec![Message::CompactionEnd {}];
        if let Some(completed) = &ended.completed {
            messages.extend(self.compacting_on_request.then(|| Message::text("The context is summarised.")));
            messages.push(Message::StatusUpdate(self.context_status(completed.tokens_after)));
        }
        messages.extend(std::mem::take(&mut self.compacting_on_request).then_some(Message::TurnEnd {}));
        messages
    }
}
