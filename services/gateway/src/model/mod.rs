//! The JSON types that REST and the sockets share. They borrow from the engine's messages.

mod config;
mod content;
mod display;
mod interaction;
mod scalar;
mod session;

pub(crate) use config::{Config, spell_for_file};
pub(crate) use content::{ContentPart, content};
pub(crate) use display::{Display, PlanReview, Todo};
pub(crate) use interaction::{Answer, ApprovalItem, Question, QuestionItem};
pub(crate) use scalar::{RawJson, Time, non_empty};
pub(crate) use session::{PendingInteraction, PermissionMode, Session, TurnReason, Workspace};
