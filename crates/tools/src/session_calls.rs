//! The arguments of the tools for tasks, plan mode and skills, which the caller carries out.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::call::{Arguments, require_distinct, require_text};
use crate::{Call, QuestionOption};

const DEFAULT_TASKS: usize = 20;
const MOST_TASKS: usize = 100;
const MOST_APPROACHES: usize = 3;
const LONGEST_LABEL_CHARACTERS: usize = 80;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TaskList {
    /// Leave out tasks that have ended. Default true.
    active_only: Option<bool>,
    /// Default 20.
    #[schemars(range(min = 1, max = MOST_TASKS))]
    limit: Option<usize>,
}

impl Arguments for TaskList {
    const NAME: &str = "TaskList";
    const DESCRIPTION: &str = "List background commands and subagents, with their ids and states.";

    fn into_call(self) -> Result<Call, String> {
        let limit = self.limit.unwrap_or(DEFAULT_TASKS);
        if !(1..=MOST_TASKS).contains(&limit) {
            return Err(format!("limit: must be from 1 to {MOST_TASKS}"));
        }
        Ok(Call::TaskList { active_only: self.active_only.unwrap_or(true), limit })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TaskOutput {
    task_id: String,
}

impl Arguments for TaskOutput {
    const NAME: &str = "TaskOutput";
    const DESCRIPTION: &str = "Get a background task's state and its output so far, without waiting. \
        Do not poll: you are told when a task ends.";

    fn into_call(self) -> Result<Call, String> {
        require_text("task_id", &self.task_id)?;
        Ok(Call::TaskOutput { task_id: self.task_id })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TaskStop {
    task_id: String,
    /// Accepted from models that know it from elsewhere. The call's own record keeps it.
    #[schemars(skip)]
    #[serde(rename = "reason")]
    _reason: Option<String>,
}

impl Arguments for TaskStop {
    const NAME: &str = "TaskStop";
    const DESCRIPTION: &str = "Stop a background command or subagent.";

    fn into_call(self) -> Result<Call, String> {
        require_text("task_id", &self.task_id)?;
        Ok(Call::TaskStop { task_id: self.task_id })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EnterPlanMode {}

impl Arguments for EnterPlanMode {
    const NAME: &str = "EnterPlanMode";
    const DESCRIPTION: &str = "Start planning a large or unclear change: explore and write a plan file, \
        changing nothing else until the user has reviewed it. Skip this for small tasks.";

    fn into_call(self) -> Result<Call, String> {
        Ok(Call::EnterPlanMode)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExitPlanMode {
    /// Approaches for the user to choose between, if the plan offers several.
    #[schemars(length(max = MOST_APPROACHES))]
    options: Option<Vec<QuestionOption>>,
}

impl Arguments for ExitPlanMode {
    const NAME: &str = "ExitPlanMode";
    const DESCRIPTION: &str =
        "Show the finished plan file to the user for review. Plan mode ends if they approve.";

    fn into_call(self) -> Result<Call, String> {
        let options = self.options.unwrap_or_default();
        if options.len() > MOST_APPROACHES {
            return Err(format!("options: give at most {MOST_APPROACHES}"));
        }
        require_distinct("options", "label", options.iter().map(|option| &*option.label))?;
        let is_long = |option: &QuestionOption| option.label.chars().count() > LONGEST_LABEL_CHARACTERS;
        if let Some(index) = options.iter().position(is_long) {
            return Err(format!("options[{index}].label: is over {LONGEST_LABEL_CHARACTERS} characters"));
        }
        Ok(Call::ExitPlanMode(options))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Skill {
    /// A name from the list of skills.
    skill: String,
    /// Text for the skill to work on.
    args: Option<String>,
}

impl Arguments for Skill {
    const NAME: &str = "Skill";
    const DESCRIPTION: &str = "Load a skill's instructions. Do so first when a listed skill fits the task.";

    fn into_call(self) -> Result<Call, String> {
        require_text("skill", &self.skill)?;
        Ok(Call::Skill { name: self.skill, arguments: self.args.unwrap_or_default() })
    }
}
