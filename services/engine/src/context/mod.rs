//! What the model is told: its instructions, and the conversation as derived from turns.
//!
//! Every request goes through here, so what holds here holds for all: each call has exactly one result
//! and valid JSON arguments, no assistant message is empty, and what was sent once is sent the same again.

mod messages;
mod shrink;

use std::fmt::Write;

pub(crate) use self::{
    messages::{Media, Rendering, attachment_path, attachments_of, summary_message},
    shrink::{estimate, shrink},
};
use crate::{site::Surroundings, toolbox::Profile};

pub(crate) const SUMMARY_REQUEST: &str = include_str!("prompts/summary.md");
pub(crate) const TITLE_REQUEST: &str = include_str!("prompts/title.md");

pub(crate) fn system_prompt(profile: Profile, cwd: &str, surroundings: &Surroundings) -> String {
    let role = match profile {
        Profile::Main => include_str!("prompts/main.md"),
        Profile::Coder | Profile::Explore => include_str!("prompts/subagent.md"),
        Profile::Side => include_str!("prompts/side.md"),
    };
    let (habits, system) = (include_str!("prompts/habits.md"), std::env::consts::OS);
    let mut prompt = format!(
        "{role}\n{habits}\nThe system is {system}. The project, and your working directory, is {cwd}\n"
    );
    let mut skills = surroundings.skills.iter().filter(|skill| skill.for_model).peekable();
    if skills.peek().is_some() {
        prompt += "\nWhen one of these skills fits the job, load it with the Skill tool first:\n";
    }
    for skill in skills {
        let _ = writeln!(prompt, "- {}: {}", skill.name, skill.description);
    }
    if !surroundings.instructions.is_empty() {
        let _ = write!(
            prompt,
            "\nFollow these instructions from the user and the project:\n\n{}",
            surroundings.instructions
        );
    }
    prompt
}
