//! Which tools an agent has, and what a call of one is going to do.

use std::sync::Arc;

use myelin_llm::{Abilities, ToolSpec};
use myelin_proto::{
    Agent, PermissionMode, Ruling, Task, Todo, TodoStatus, ToolDisplay, ToolPlan, ToolRisk, task,
    tool_display as display,
};
use myelin_tools::{Call, Display, Plan, Risk, Rule, Verdict, Workspace};
use sha2::{Digest, Sha256};

use crate::{lending, site::Surroundings};

pub(crate) const PLAN_BYTES: u64 = 1 << 20;

/// The kind of an agent, which decides its tools and instructions.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Profile {
    Main,
    Coder,
    Explore,
    /// Takes a side question.
    Side,
}

impl Profile {
    pub(crate) fn of(agent: &Agent) -> Self {
        let of_child = |name| Self::of_subagent(Some(name)).unwrap_or(Self::Explore);
        let own = if agent.branch.is_some() { Self::Side } else { Self::Main };
        agent.delegation.as_ref().map_or(own, |delegation| of_child(&delegation.profile))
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
            Self::Side => "side",
        }
    }

    fn allows(self, tool: &str) -> bool {
        match self {
            Self::Main => true,
            Self::Coder => !matches!(
                tool,
                "Agent" | "EnterPlanMode" | "ExitPlanMode" | "TaskList" | "TaskOutput" | "TaskStop"
            ),
            Self::Explore => {
                matches!(tool, "Read" | "ReadMediaFile" | "Glob" | "Grep" | "FetchURL" | "Skill")
            }
            Self::Side => false,
        }
    }
}

pub(crate) fn is_built_in(name: &str) -> bool {
    myelin_tools::specs().iter().any(|spec| spec.name == name)
}

pub(crate) fn offered<'a>(
    agent: &Agent,
    surroundings: &'a Surroundings,
    lent: &'a [Arc<lending::Tool>],
    abilities: Abilities,
) -> Vec<ToolSpec<'a>> {
    let (profile, settings) = (Profile::of(agent), agent.settings.clone().unwrap_or_default());
    let is_of_use = |name: &str| match name {
        "AskUserQuestion" => settings.permission_mode() != PermissionMode::Auto,
        "ReadMediaFile" => abilities.images != Some(false),
        "Skill" => surroundings.skills.iter().any(|skill| skill.for_model),
        _ => true,
    };
    let built_in = myelin_tools::specs().iter().map(|spec| ToolSpec {
        name: spec.name,
        description: spec.description,
        parameters: &spec.parameters,
    });
    let external = surroundings.mcp_tools.iter().map(|tool| ToolSpec {
        name: &tool.name,
        description: &tool.description,
        parameters: &tool.parameters,
    });
    let lent = lent.iter().map(|tool| ToolSpec {
        name: &tool.name,
        description: &tool.description,
        parameters: &tool.parameters,
    });
    let is_disabled = |name: &str| settings.disabled_tools.iter().any(|disabled| disabled == name);
    built_in
        .chain(external)
        .chain(lent)
        .filter(|tool| profile.allows(tool.name) && is_of_use(tool.name) && !is_disabled(tool.name))
        .collect()
}

/// Blocks, since it resolves paths.
pub(crate) fn plan(
    name: &str,
    arguments: &str,
    offered: &[String],
    rules: &[Rule],
    workspace: &Workspace,
) -> ToolPlan {
    let planned = || {
        if !offered.iter().any(|offered| offered == name) {
            return Err(format!("There is no tool {name:?}. The tools are: {}.", offered.join(", ")));
        }
        let call = is_built_in(name).then(|| Call::parse(name, arguments)).transpose()?;
        let ruling = match myelin_tools::judge(rules, name, call.as_ref(), workspace) {
            Some(Verdict::Deny { pattern }) => {
                return Err(denial(&pattern));
            }
            Some(Verdict::Ask) => Ruling::Ask,
            Some(Verdict::Allow) => Ruling::Allow,
            None => Ruling::Unspecified,
        };
        let plan =
            call.map_or_else(|| Ok(external_plan(name, arguments)), |call| plan_call(name, call, workspace))?;
        // A call that is asked about only because of a rule has no narrower subject than its arguments.
        let grant_key =
            if plan.grant_key.is_empty() { grant_key(name, arguments) } else { plan.grant_key.clone() };
        Ok(ToolPlan { ruling: ruling.into(), grant_key, ..plan })
    };
    planned().unwrap_or_else(|refusal| ToolPlan {
        refusal: Some(refusal),
        ..harmless(format!("Calling {name}"), None)
    })
}

pub(crate) fn denial(pattern: &str) -> String {
    format!("The user's permission rule {pattern} denies this call.")
}

/// The resolved path that a plan was judged by, and that a person may have approved.
pub(crate) fn planned_path(plan: &ToolPlan) -> Option<&str> {
    use display::Kind::{Command, Edit, Glob, Grep, Read, Write};
    match plan.display.as_ref()?.kind.as_ref()? {
        Command(display::Command { cwd: path, .. })
        | Read(display::Read { path })
        | Write(display::Write { path, .. })
        | Edit(display::Edit { path, .. })
        | Glob(display::Search { path, .. })
        | Grep(display::Search { path, .. }) => Some(path),
        _ => None,
    }
}

fn grant_key(name: &str, subject: &str) -> String {
    format!("{name}:{}", hex::encode(Sha256::digest(subject)))
}

/// Approving an MCP tool for the session approves the tool, whatever its arguments.
fn external_plan(name: &str, arguments: &str) -> ToolPlan {
    let shown = display::Kind::External(display::External { input_json: arguments.to_owned() });
    ToolPlan {
        risk: ToolRisk::Command.into(),
        grant_key: grant_key(name, ""),
        ..harmless(format!("Calling {name}"), Some(shown))
    }
}

fn review_plan(options: Vec<myelin_tools::QuestionOption>, workspace: &Workspace) -> ToolPlan {
    let file = workspace.plan_file();
    let path = file.display().to_string();
    let plan =
        String::from_utf8_lossy(&workspace.read_bytes(&file, PLAN_BYTES).unwrap_or_default()).into_owned();
    let refusal =
        plan.trim().is_empty().then(|| format!("There is no plan to review. Write it to {path} first."));
    let options = options
        .into_iter()
        .map(|option| display::plan_review::Option { label: option.label, description: option.description });
    let shown = display::Kind::PlanReview(display::PlanReview { plan, path, options: options.collect() });
    ToolPlan {
        risk: ToolRisk::PlanReview.into(),
        refusal,
        ..harmless("Reviewing the plan".into(), Some(shown))
    }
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
        Call::EnterPlanMode => harmless("Entering plan mode".into(), None),
        Call::ExitPlanMode(options) => review_plan(options, workspace),
        Call::TaskList { .. } => harmless("Listing tasks".into(), None),
        Call::TaskOutput { task_id } => harmless(format!("Reading task {task_id}"), None),
        Call::TaskStop { task_id } => harmless(format!("Stopping task {task_id}"), None),
        Call::Skill { name, arguments } => harmless(
            format!("Loading the skill {name}"),
            Some(display::Kind::Skill(display::Skill { name, arguments })),
        ),
        Call::Agent(call) => {
            let profile = Profile::of_subagent(call.subagent_type.as_deref())?.name().to_owned();
            let shown = display::Kind::Delegate(display::Delegate {
                profile,
                prompt: call.prompt,
                background: call.background,
            });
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
        Risk::PlanEdit => ToolRisk::PlanEdit,
        Risk::Command => ToolRisk::Command,
    };
    let shown = match plan.display {
        Display::Command { command, cwd, description } => {
            display::Kind::Command(display::Command { command, cwd, description })
        }
        Display::Fetch { url } => display::Kind::Fetch(display::Fetch { url }),
        Display::Read { path } => display::Kind::Read(display::Read { path }),
        Display::Write { path, content } => display::Kind::Write(display::Write { path, content }),
        Display::Edit { path, before, after } => display::Kind::Edit(display::Edit { path, before, after }),
        Display::Glob { path, pattern } => display::Kind::Glob(display::Search { path, pattern }),
        Display::Grep { path, pattern } => display::Kind::Grep(display::Search { path, pattern }),
    };
    let grant_key = grant_key(name, &plan.subject);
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

pub(crate) fn describe_task(task: &Task) -> String {
    let state = task.state().as_str_name().trim_start_matches("TASK_STATE_").to_lowercase();
    let detail = match &task.kind {
        Some(task::Kind::Subagent(child)) => format!(", {}", child.agent_id),
        Some(task::Kind::Process(task::Process { exit_code: Some(code), .. })) => {
            format!(", exit code {code}")
        }
        _ => String::new(),
    };
    format!("{} ({state}{detail}): {}", task.id, task.description)
}
