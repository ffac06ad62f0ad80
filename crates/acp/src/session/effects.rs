//! From the view to the editor, with the files that an update needs.

use agent_client_protocol::v1::schema::{self as acp, SessionUpdate, StopReason};
use base64::prelude::{BASE64_STANDARD, Engine};
use myelin_proto::{
    AttachmentKind, ContentPart, FileChange, FileVersion, Interaction, InteractionState, content_part,
};

use super::Open;
use crate::choices::Choices;
use crate::permissions::Asker;
use crate::view::Effect;

impl Open {
    /// The editor shows its own prompts itself, unless it has asked for the history.
    pub(super) async fn carry_out_effects(&mut self, is_history: bool) {
        for effect in std::mem::take(&mut self.view.effects) {
            match effect {
                Effect::Update(update) => self.send(update),
                Effect::Input { prompt_id, .. } if !is_history && self.is_own(&prompt_id) => {}
                Effect::Input { content, .. } => self.show_input(content).await,
                Effect::Call { update, is_new, change } => self.show_call(update, is_new, change).await,
                Effect::Interaction { interaction, appends } => self.follow(interaction, appends),
                Effect::Settings { before, now } => {
                    let mut choices = self.choices.clone();
                    choices.follow(&before, &now);
                    self.adopt(choices);
                }
                Effect::Ended { prompt_id, outcome } => self.finish(Some(&prompt_id), outcome),
                Effect::CompactionEnded { completed: true } => self.finish(None, Ok(StopReason::EndTurn)),
                Effect::CompactionEnded { .. } => {
                    self.finish(None, Err("the summary was not finished".into()))
                }
            }
        }
    }

    pub(super) fn adopt(&mut self, choices: Choices) {
        if choices.mode() != self.choices.mode() {
            self.send(SessionUpdate::CurrentModeUpdate(acp::CurrentModeUpdate::new(choices.mode())));
        }
        if choices != self.choices {
            self.send(SessionUpdate::ConfigOptionUpdate(acp::ConfigOptionUpdate::new(choices.options())));
            self.choices = choices;
        }
    }

    /// Asks about what is pending, and withdraws the request for what was settled elsewhere.
    fn follow(&mut self, interaction: Interaction, appends: bool) {
        let id = interaction.id.clone();
        if interaction.state() != InteractionState::Pending {
            self.asked.remove(&id).inspect(|request| request.abort());
        } else if !self.asked.contains_key(&id) {
            let (editor, session_id, cwd) = (self.editor.clone(), self.id.clone(), self.cwd.clone());
            let (key, asker) = (id.clone(), Asker { editor, session_id, cwd, interaction, appends });
            self.asked.insert(key, self.replies.spawn(async move { (id, asker.ask().await) }));
        }
    }

    async fn show_input(&mut self, content: Vec<ContentPart>) {
        for part in content {
            let block = match &part.kind {
                Some(content_part::Kind::Attachment(attachment)) => {
                    let file_id = attachment.file_id().filter(|_| attachment.kind() == AttachmentKind::Image);
                    match self.file(file_id).await {
                        Some(bytes) => acp::ContentBlock::Image(acp::ImageContent::new(
                            BASE64_STANDARD.encode(bytes),
                            &attachment.media_type,
                        )),
                        None => format!("[Attached: {} {}]", attachment.media_type, attachment.name).into(),
                    }
                }
                _ => ContentPart::join_text(&[part]).into(),
            };
            self.send(SessionUpdate::UserMessageChunk(acp::ContentChunk::new(block)));
        }
    }

    async fn show_call(&mut self, mut update: acp::ToolCallUpdate, is_new: bool, change: Option<FileChange>) {
        if let Some(diff) = self.whole_diff(change).await {
            update.fields.content = Some(vec![diff.into()]);
        }
        if !is_new {
            self.send(SessionUpdate::ToolCallUpdate(update));
        } else if let Ok(call) = update.try_into() {
            self.send(SessionUpdate::ToolCall(call));
        }
    }

    /// `None` unless the engine kept both versions, and they are text.
    async fn whole_diff(&mut self, change: Option<FileChange>) -> Option<acp::Diff> {
        let change = change?;
        let old_text = match change.before {
            Some(version) => Some(self.text_of(version).await?),
            None => None,
        };
        Some(
            acp::Diff::new(self.cwd.join(change.path), self.text_of(change.after?).await?).old_text(old_text),
        )
    }

    async fn text_of(&mut self, version: FileVersion) -> Option<String> {
        String::from_utf8(self.file(version.file_id.as_deref()).await?).ok()
    }

    async fn file(&mut self, file_id: Option<&str>) -> Option<Vec<u8>> {
        myelin_client::session_file(self.engine.transport(), &self.id, file_id?).await.ok()
    }
}
