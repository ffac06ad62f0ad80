//! Turns a model's tool call into typed arguments, or into a message that tells it what to correct.

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::local::LocalCall;

/// A well-formed call. Only `Local` runs in this crate; the others act on the session.
#[derive(Debug)]
pub enum Call {
    Local(LocalCall),
    /// The list that replaces the current one, or `None` to read it.
    TodoList(Option<Vec<Todo>>),
    AskUserQuestion(Vec<Question>),
    Agent(AgentCall),
    TaskList {
        active_only: bool,
        limit: usize,
    },
    TaskOutput {
        task_id: String,
    },
    TaskStop {
        task_id: String,
    },
    EnterPlanMode,
    /// The approaches that the user may choose between. Empty if the plan has only one.
    ExitPlanMode(Vec<QuestionOption>),
    Skill {
        name: String,
        arguments: String,
    },
}

impl Call {
    /// Checks a call without touching anything. The error is written for the model.
    pub fn parse(name: &str, arguments: &str) -> Result<Call, String> {
        let names = || crate::specs().iter().map(|spec| spec.name).collect::<Vec<_>>().join(", ");
        let tool = crate::spec::TOOLS
            .iter()
            .find(|tool| tool.name == name)
            .ok_or_else(|| format!("There is no tool named {name:?}. The tools are {}.", names()))?;
        (tool.parse)(arguments).map_err(|problem| format!("Invalid arguments for {name}: {problem}"))
    }
}

/// One tool's arguments. Comments on the fields become the descriptions that the model reads.
pub(crate) trait Arguments: DeserializeOwned + JsonSchema {
    const NAME: &str;
    const DESCRIPTION: &str;

    /// Checks what the types cannot.
    fn into_call(self) -> Result<Call, String>;

    fn parse(json: &str) -> Result<Call, String> {
        // Providers send no text at all for a call without arguments.
        let json = if json.trim().is_empty() { "{}" } else { json };
        if !json.trim_start().starts_with('{') {
            return Err("expected a JSON object".into());
        }
        let mut reader = serde_json::Deserializer::from_str(json);
        let arguments: Self =
            serde_path_to_error::deserialize(&mut reader).map_err(|error| error.to_string())?;
        reader.end().map_err(|error| error.to_string())?;
        arguments.into_call()
    }
}

pub(crate) fn require_text(field: &str, text: &str) -> Result<(), String> {
    if text.is_empty() { Err(format!("{field}: must not be empty")) } else { Ok(()) }
}

pub(crate) fn refuse_background(field: &str, asked: Option<bool>) -> Result<(), String> {
    match asked {
        Some(true) => Err(format!("{field}: is not supported; call again without it")),
        _ => Ok(()),
    }
}

/// Some models spell an omitted field as `null`.
pub(crate) fn null_as_default<'de, D, T>(reader: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(reader)?.unwrap_or_default())
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Todo {
    pub title: String,
    pub status: TodoStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TodoStatus {
    Pending,
    InProgress,
    Done,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TodoList {
    /// The whole new list. Omit to read the current one.
    todos: Option<Vec<Todo>>,
}

impl Arguments for TodoList {
    const NAME: &str = "TodoList";
    const DESCRIPTION: &str = "Keep a checklist, which the user sees, for work of several steps. \
        Have one item in progress at a time and mark each done as you finish it.";

    fn into_call(self) -> Result<Call, String> {
        for (index, todo) in self.todos.iter().flatten().enumerate() {
            require_text(&format!("todos[{index}].title"), &todo.title)?;
        }
        Ok(Call::TodoList(self.todos))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Question {
    pub question: String,
    /// A label of a word or two.
    #[serde(default, deserialize_with = "null_as_default")]
    pub header: String,
    #[schemars(length(min = 2, max = 4))]
    pub options: Vec<QuestionOption>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub multi_select: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct QuestionOption {
    pub label: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub description: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AskUserQuestion {
    #[schemars(length(min = 1, max = 4))]
    questions: Vec<Question>,
    #[schemars(skip)]
    background: Option<bool>,
}

impl Arguments for AskUserQuestion {
    const NAME: &str = "AskUserQuestion";
    const DESCRIPTION: &str = "Ask the user multiple-choice questions and wait for the answers. \
        Use it for decisions that only they can make. They can always type an answer of their own.";

    fn into_call(self) -> Result<Call, String> {
        refuse_background("background", self.background)?;
        if !(1..=4).contains(&self.questions.len()) {
            return Err("questions: give 1 to 4".into());
        }
        // Answers come back keyed by question text and label, so neither may repeat.
        require_distinct("questions", "question", self.questions.iter().map(|asked| &*asked.question))?;
        for (index, Question { options, .. }) in self.questions.iter().enumerate() {
            let field = format!("questions[{index}].options");
            if !(2..=4).contains(&options.len()) {
                return Err(format!("{field}: give 2 to 4"));
            }
            require_distinct(&field, "label", options.iter().map(|option| &*option.label))?;
        }
        Ok(Call::AskUserQuestion(self.questions))
    }
}

pub(crate) fn require_distinct<'a>(
    list: &str,
    key: &str,
    texts: impl Iterator<Item = &'a str>,
) -> Result<(), String> {
    let mut seen = Vec::new();
    for (index, text) in texts.enumerate() {
        let field = format!("{list}[{index}].{key}");
        require_text(&field, text)?;
        if seen.contains(&text) {
            return Err(format!("{field}: repeats an earlier one"));
        }
        seen.push(text);
    }
    Ok(())
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AgentCall {
    pub prompt: String,
    pub description: String,
    pub subagent_type: Option<String>,
    pub resume: Option<String>,
    pub background: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Agent {
    /// The complete task. The subagent sees nothing of this conversation.
    prompt: String,
    /// The task in three to five words.
    description: String,
    /// "coder" (the default), or "explore", which can only read and search.
    subagent_type: Option<String>,
    /// The id of an earlier subagent to continue.
    resume: Option<String>,
    /// Return a task id at once. You are told when the subagent finishes.
    run_in_background: Option<bool>,
}

impl Arguments for Agent {
    const NAME: &str = "Agent";
    const DESCRIPTION: &str = "Hand a self-contained task to a subagent with a context of its own, \
        and wait for its report.";

    fn into_call(self) -> Result<Call, String> {
        require_text("prompt", &self.prompt)?;
        Ok(Call::Agent(AgentCall {
            prompt: self.prompt,
            description: self.description,
            subagent_type: self.subagent_type.filter(|name| !name.is_empty()),
            resume: self.resume.filter(|id| !id.is_empty()),
            background: self.run_in_background == Some(true),
        }))
    }
}
