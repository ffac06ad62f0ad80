//! Which tools an agent has, and what a call of one is going to do.

use myelin_proto::{
    Agent, PermissionMode, Todo, TodoStatus, ToolDisplay, ToolPlan, ToolRisk, tool_display as display,
};
use myelin_tools::{Call, Display, Plan, Risk, Spec, Workspace};
use sha2::{Digest, Sha256};

/// The kind of an agent, which decides its tools and instructions.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Profile {
    Main,
    Coder,
    Explore,
}

impl Profile {
    pub(crate) fn of(agent: &Agent) -> Self {
        let of_child = |name| Self::of_subagent(Some(name)).unwrap_or(Self::Explore);
        agent.delegation.as_ref().map_or(Self::Main, |delegation| of_child(&delegation.profile))
    }

    /// The error is for the model.
    pub(crate) fn of_subagent(name: Option<&str>) -> Result<Self, String> {
        match name {
            None | Some("" | "coder") => Ok(Self::Coder),
            Some("explore" | "plan") => Ok(Self::Explore),
            Some(other) => Err(format!("There is no subagent_type {other:?}. Use \"coder\" or \"explore\".")),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Main => "main",
            Self::Coder => "coder",
            Self::Explore => "explore",
        }
    }

    fn allows(self, tool: &str) -> bool {
        match self {
            Self::Main => true,
            Self::Coder => tool != "Agent",
            Self::Explore => matches!(tool, "Read" | "Glob" | "Grep"),
        }
    }
}

pub(crate) fn offered(agent: &Agent) -> Vec<&'static Spec> {
    let (profile, settings) = (Profile::of(agent), agent.settings.as_ref());
    let is_switched_off = |name: &str| {
        settings.is_some_and(|settings| {
            settings.disabled_tools.iter().any(|disabled| disabled == name)
                || (name == "AskUserQuestion" && settings.permission_mode() == PermissionMode::Auto)
        })
    };
    myelin_tools::specs()
        .iter()
        .filter(|spec| profile.allows(spec.name) && !is_switched_off(spec.name))
        .collect()
}

/// Blocks, since it resolves paths.
pub(crate) fn plan(name: &str, arguments: &str, offered: &[&Spec], workspace: &Workspace) -> ToolPlan {
    let planned = if offered.iter().any(|spec| spec.name == name) {
        Call::parse(name, arguments).and_then(|call| plan_call(name, call, workspace))
    } else {
        let names: Vec<&str> = offered.iter().map(|spec| spec.name).collect();
        Err(format!("There is no tool {name:?}. The tools are: {}.", names.join(", ")))
    };
    planned.unwrap_or_else(|refusal| ToolPlan {
        refusal: Some(refusal),
        ..harmless(format!("Calling {name}"), None)
    })
}

fn plan_call(name: &str, call: Call, workspace: &Workspace) -> Result<ToolPlan, String> {
    Ok(match call {
        Call::Local(local) => local_plan(name, local.plan(workspace)?),
        Call::TodoList(None) => harmless("Reading the todo list".into(), None),
        Call::TodoList(Some(list)) => harmless(
            "Updating the todo list".into(),
            Some(display::Kind::Todos(display::Todos { items: todos(list) })),
        ),
        Call::AskUserQuestion(_) => harmless("Asking the user".into(), None),
        Call::Agent(call) => {
            let profile = Profile::of_subagent(call.subagent_type.as_deref())?.name().to_owned();
            let shown = display::Kind::Delegate(display::Delegate { profile, prompt: call.prompt });
            harmless(format!("Delegating: {}", call.description), Some(shown))
        }
    })
}

fn harmless(action: String, shown: Option<display::Kind>) -> ToolPlan {
    let display = shown.map(|kind| ToolDisplay { kind: Some(kind) });
    ToolPlan { action, display, risk: ToolRisk::None.into(), ..ToolPlan::default() }
}

fn local_plan(name: &str, plan: Plan) -> ToolPlan {
    let risk = match plan.risk {
        Risk::Read => ToolRisk::None,
        Risk::SensitiveRead => ToolRisk::SensitiveRead,
        Risk::Edit => ToolRisk::Edit,
        Risk::Command => ToolRisk::Command,
    };
    let shown = match plan.display {
        Display::Command { command, cwd, description } => {
            display::Kind::Command(display::Command { command, cwd, description })
        }
        Display::Read { path } => display::Kind::Read(display::Read { path }),
        Display::Write { path, content } => display::Kind::Write(display::Write { path, content }),
        Display::Edit { path, before, after } => display::Kind::Edit(display::Edit { path, before, after }),
        Display::Glob { path, pattern } => display::Kind::Glob(display::Search { path, pattern }),
        Display::Grep { path, pattern } => display::Kind::Grep(display::Search { path, pattern }),
    };
    let grant_key = format!("{name}:{}", hex::encode(Sha256::digest(plan.subject)));
    ToolPlan { risk: risk.into(), grant_key, ..harmless(plan.action, Some(shown)) }
}

pub(crate) fn todos(list: Vec<myelin_tools::Todo>) -> Vec<Todo> {
    let todos = list.into_iter().map(|todo| {
        let status = match todo.status {
            myelin_tools::TodoStatus::Pending => TodoStatus::Pending,
            myelin_tools::TodoStatus::InProgress => TodoStatus::InProgress,
            myelin_tools::TodoStatus::Done => TodoStatus::Done,
        };
        Todo { title: todo.title, status: status.into() }
    });
    todos.collect()
}

pub(crate) fn describe_todos(todos: &[Todo]) -> String {
    if todos.is_empty() {
        return "The todo list is empty.".into();
    }
    let lines = todos.iter().map(|todo| {
        let status = match todo.status() {
            TodoStatus::Pending | TodoStatus::Unspecified => "pending",
            TodoStatus::InProgress => "in_progress",
            TodoStatus::Done => "done",
        };
        format!("[{status}] {}\n", todo.title)
    });
    lines.collect()
}
