//! `myelin replay`: shows a recording in the terminal at its recorded pace. Nothing in it runs.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use myelin_client::LocalEngine;
use myelin_proto::{ApiError, MAIN_AGENT};
use myelin_service::Home;
use myelin_wire::import::{output_of, plan_of, questions_of};
use myelin_wire::record::{ContentPart, HookAction, Input, Message, Record, Verdict};
use myelin_wire::render;
use tokio::time::{Instant, sleep_until};

use crate::import;
use crate::report::{Report, Terminal};

/// In recorded seconds. A longer pause is most often somebody being away.
const LONGEST_PAUSE: f64 = 5.0;
const SLOWEST_SPEED: f64 = 0.01;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// A wire.jsonl, or a session's id
    #[arg(value_name = "FILE|SESSION")]
    source: PathBuf,
    /// How many times faster than it happened; `inf` for no pauses
    #[arg(long, value_name = "X", default_value = "1", value_parser = speed)]
    speed: f64,
}

fn speed(text: &str) -> Result<f64, String> {
    let speed = text.parse().ok().filter(|speed| *speed >= SLOWEST_SPEED);
    speed.ok_or_else(|| format!("must be a number of at least {SLOWEST_SPEED}"))
}

pub(crate) async fn main(home: Home, flags: Flags) -> anyhow::Result<ExitCode> {
    let source = flags.source.to_string_lossy();
    let records = if flags.source.exists() || source.contains(['/', '.']) {
        import::read(&flags.source).with_context(|| source.to_string())?.records
    } else {
        let engine = LocalEngine::attach(&home).await?;
        render::records(engine.transport(), &source).await.map_err(ApiError::from)?
    };
    match play(records, flags.speed).await {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

async fn play(records: Vec<Record>, speed: f64) -> io::Result<()> {
    let (mut terminal, mut narrator) = (Terminal::standard(), Narrator::default());
    let (mut due, mut last) = (Instant::now(), None);
    for record in records {
        let wait = last.replace(record.timestamp).map(|last| pause(record.timestamp - last, speed));
        if let Some(wait) = wait.filter(|wait| !wait.is_zero()) {
            terminal.flush()?;
            due += wait;
            sleep_until(due).await;
        }
        narrator
            .reports(MAIN_AGENT.to_owned(), record.message)
            .iter()
            .try_for_each(|it| terminal.show(it))?;
    }
    // The next step's start ends the answer's line, which a recording that breaks off leaves open.
    terminal.show(&Report::Step { agent: MAIN_AGENT.to_owned(), number: 0 })?;
    terminal.flush()
}

fn pause(recorded_seconds: f64, speed: f64) -> Duration {
    Duration::from_secs_f64(recorded_seconds.clamp(0.0, LONGEST_PAUSE) / speed)
}

#[derive(Default)]
struct Narrator {
    /// Of the calls that have no result yet, by agent and id.
    tool_names: HashMap<(String, String), String>,
}

impl Narrator {
    fn reports(&mut self, agent: String, message: Message) -> Vec<Report> {
        let notice = |message: String| vec![Report::Notice { message }];
        match message {
            Message::TurnBegin { user_input } | Message::SteerInput { user_input } if agent == MAIN_AGENT => {
                vec![Report::Step { agent, number: 0 }, Report::Notice { message: quoted(user_input) }]
            }
            Message::StepBegin { n } => vec![Report::Step { agent, number: n }],
            Message::ContentPart(ContentPart::Text { text }) => vec![Report::Text { agent, text }],
            Message::ContentPart(ContentPart::Think { think, .. }) => {
                vec![Report::Thinking { agent, text: think }]
            }
            Message::StepRetry(retry) => {
                vec![Report::Retry {
                    agent,
                    reason: retry.error_type,
                    delay_ms: (retry.wait_s * 1000.0) as u64,
                }]
            }
            Message::ToolCall(call) => {
                let (name, input) = (call.function.name, call.function.arguments.unwrap_or_default());
                self.tool_names.insert((agent.clone(), call.id.clone()), name.clone());
                vec![Report::ToolStarted { agent, id: call.id, plan: plan_of(&name, &input), name, input }]
            }
            Message::ToolResult { tool_call_id: id, return_value } => {
                let name = self.tool_names.remove(&(agent.clone(), id.clone())).unwrap_or_default();
                let (output, is_error) = (output_of(&return_value), return_value.is_error);
                let shown = Report::ToolOutput { agent: agent.clone(), id: id.clone(), text: output.clone() };
                let is_shown = !output.is_empty() && (!is_error || output.trim().contains('\n'));
                let finished = Report::ToolFinished { agent, id, name, output, is_error };
                is_shown.then_some(shown).into_iter().chain([finished]).collect()
            }
            Message::QuestionRequest(request) => (questions_of(request.questions).into_iter())
                .map(|question| Report::Question { agent: agent.clone(), id: request.id.clone(), question })
                .collect(),
            Message::SubagentEvent(wrapped) => {
                let name = wrapped.agent_id.or(wrapped.parent_tool_call_id).filter(|name| name != MAIN_AGENT);
                self.reports(name.unwrap_or_else(|| "subagent".into()), *wrapped.event)
            }
            Message::ApprovalResponse(answer) if answer.response == Verdict::Reject => {
                notice("Rejected.".into())
            }
            Message::ApprovalResponse(_) => notice("Approved.".into()),
            Message::HookResolved(hook) if hook.action == HookAction::Block => {
                notice(format!("A {} hook blocked this: {}", hook.event, hook.reason))
            }
            Message::PlanDisplay { content, .. } => notice(content),
            Message::Notification(news) => notice(news.title),
            Message::StepInterrupted {} => notice("The step was interrupted.".into()),
            Message::CompactionEnd {} => notice("The context was compacted.".into()),
            _ => Vec::new(),
        }
    }
}

fn quoted(input: Input) -> String {
    let parts = input.into_parts().into_iter().map(|part| match part {
        ContentPart::Text { text } | ContentPart::Think { think: text, .. } => text,
        _ => "[attachment]".to_owned(),
    });
    format!("> {}", parts.collect::<Vec<_>>().join("\n").replace('\n', "\n> "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_are_scaled_capped_and_never_negative() {
        let pauses = [(1.0, 4.0), (3600.0, 2.0), (-1.0, 1.0), (1.0, f64::INFINITY)];
        assert_eq!(pauses.map(|(seconds, speed)| pause(seconds, speed).as_millis()), [250, 2500, 0, 0]);
        assert!(["0", "-1", "nan", "fast"].iter().all(|text| speed(text).is_err()));
    }
}
