//! Slash commands. Each is a turn, though most call no model.

use myelin_client::{LocalEngine, SKILL_PREFIX, SlashCommand, reason_of};
use myelin_proto::conversation_service_client::ConversationServiceClient;
use myelin_proto::workspace_service_client::WorkspaceServiceClient;
use myelin_proto::{
    ClearRequest, Client, CompactRequest, ContentPart, ErrorReason, ListSkillsRequest, PermissionMode,
};
use serde_json::{Value, json};

use super::Server;
use super::methods::{OpenCall, Work, status};
use super::rpc::Error;
use super::waiting::Waiting;
use crate::record::{Input, Message};
use crate::render::bare_turn;

/// Each with its description and aliases.
const BUILT_IN: [(&str, &str, &[&str]); 6] = [
    ("init", "Study the project and write its AGENTS.md", &[]),
    ("compact", "Summarise the context; what follows says what to keep", &[]),
    ("clear", "Empty the context", &["reset"]),
    ("yolo", "Switch approvals off or on, for this client's turns", &[]),
    ("afk", "Switch approvals and questions off or on, for this client's turns", &[]),
    ("plan", "Switch plan mode on or off", &[]),
];

const INIT_PROMPT: &str = "Study this project, then write an AGENTS.md at its root, or improve the one that is \
    there. Say what a coding agent needs and cannot see at a glance: how to build, test and lint, how the code \
    is laid out, and the conventions to keep. Be brief, and write only what you have checked.";

#[derive(Clone, Copy)]
pub(super) struct Command<'a> {
    text: &'a str,
    parsed: SlashCommand<'a>,
}

/// As `initialize` shows them. This is also where the engine first checks the client's config.
pub(super) async fn list(
    mut engine: LocalEngine,
    workspace_id: &str,
    client: &Client,
) -> anyhow::Result<Vec<Value>> {
    let request = &ListSkillsRequest { workspace_id: workspace_id.to_owned(), client: Some(client.clone()) };
    let list = |link| async { WorkspaceServiceClient::new(link).list_skills(request.clone()).await };
    let skills = engine.call(list).await?.skills;
    let built_in = BUILT_IN.map(|(name, description, aliases)| (name.to_owned(), description, aliases));
    let skills = skills.iter().filter(|skill| skill.for_users);
    let skills = skills.map(|skill| (format!("{SKILL_PREFIX}{}", skill.name), &*skill.description, &[][..]));
    let all = built_in.into_iter().chain(skills);
    Ok(all.map(|(name, description, aliases)| json!({"name": name, "description": description, "aliases": aliases})).collect())
}

/// A path is no command.
pub(super) fn parse(text: &str) -> Option<Command<'_>> {
    let parsed = SlashCommand::parse(text)?;
    let is_word = parsed.name.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c));
    (is_word || parsed.skill().is_some()).then_some(Command { text, parsed })
}

/// A turn that changed nothing in the session, and so is not recorded.
pub(super) fn answer(command: &str, output: String) -> Vec<Message> {
    bare_turn(Input::Text(command.to_owned()), [Message::text(output)])
}

impl Server {
    /// `None` if the response comes later.
    pub(super) async fn run_command(
        &mut self,
        id: &Value,
        command: Command<'_>,
    ) -> Result<Option<Value>, Error> {
        let Command { text, parsed: SlashCommand { name, arguments } } = command;
        let output = match (name, command.parsed.skill()) {
            (_, Some(skill)) => {
                self.start_prompt(id, vec![ContentPart::skill(skill, arguments)], Some(text));
                return Ok(None);
            }
            ("init", _) => {
                self.start_prompt(id, vec![ContentPart::text(INIT_PROMPT)], Some(text));
                return Ok(None);
            }
            _ if self.reader.renderer().is_in_turn() => {
                self.call =
                    Some(OpenCall { id: id.clone(), work: Work::Waiting(Waiting::Command(text.to_owned())) });
                return Ok(None);
            }
            ("compact", _) => match self.compact(arguments).await {
                Err(error) if reason_of(&error) == Some(ErrorReason::NothingToCompact) => {
                    "There is nothing to compact.".into()
                }
                started => {
                    started?;
                    self.call = Some(OpenCall { id: id.clone(), work: Work::Compaction(None) });
                    return Ok(None);
                }
            },
            ("clear" | "reset", _) => return Ok(Some(self.clear().await?)),
            ("plan", _) if matches!(arguments, "" | "on" | "off") => {
                return Ok(Some(self.switch_plan_mode(command).await?));
            }
            ("plan", _) => "Use /plan, /plan on or /plan off.".into(),
            ("yolo", _) => self.switch_mode(PermissionMode::Yolo, "Tools now run without asking."),
            ("afk", _) => self.switch_mode(PermissionMode::Auto, "The agent now asks nothing at all."),
            _ => format!("Myelin has no command /{name}."),
        };
        answer(text, output).iter().for_each(|message| self.output.send(message));
        Ok(Some(status("finished")))
    }

    async fn compact(&mut self, instruction: &str) -> anyhow::Result<()> {
        // An earlier compaction's end must not be taken for this one's.
        self.sync().await?;
        let request = &CompactRequest {
            session_id: self.session.id.clone(),
            instruction: Some(instruction.to_owned()).filter(|instruction| !instruction.is_empty()),
            client: Some(self.client.clone()),
        };
        let compact = |link| async { ConversationServiceClient::new(link).compact(request.clone()).await };
        self.engine.call(compact).await.map(drop)
    }

    async fn clear(&mut self) -> anyhow::Result<Value> {
        let request = &ClearRequest { session_id: self.session.id.clone() };
        self.engine
            .call(|link| async { ConversationServiceClient::new(link).clear(request.clone()).await })
            .await?;
        self.sync().await.map(|()| status("finished"))
    }

    async fn switch_plan_mode(&mut self, command: Command<'_>) -> anyhow::Result<Value> {
        let enabled = match command.parsed.arguments {
            "" => !self.reader.renderer().plan_mode(),
            word => word == "on",
        };
        self.output.send(&Message::TurnBegin { user_input: Input::Text(command.text.to_owned()) });
        let switched = self.set_plan_mode(enabled).await;
        if switched.is_ok() {
            self.output.send(&Message::text(if enabled { "Plan mode is on." } else { "Plan mode is off." }));
        }
        self.output.send(&Message::TurnEnd {});
        switched.map(|()| status("finished"))
    }

    fn switch_mode(&mut self, mode: PermissionMode, effect: &str) -> String {
        let is_on = self.terms.permission_mode() == mode;
        self.terms.set_permission_mode(if is_on { PermissionMode::Manual } else { mode });
        if is_on { "Commands and edits now wait for approval." } else { effect }.to_owned()
    }
}
