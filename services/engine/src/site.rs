//! Where a turn runs, and what it finds there: instructions, skills, hooks and MCP tools.

use std::{path::PathBuf, sync::Arc};

use myelin_tools::{
    Environment, Workspace,
    hooks::{self, Hook},
    instructions, mcp,
    skills::{self, Skill},
    trust,
};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::{blocking, config::Client, engine::Engine, lending::Lenders};

#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) engine: Arc<Engine>,
    pub(crate) session_id: String,
    pub(crate) workspace_id: String,
    pub(crate) cwd: String,
    pub(crate) client: Option<Arc<Client>>,
    pub(crate) lenders: Arc<Lenders>,
    pub(crate) mcp: Arc<mcp::Servers>,
    /// Shared by the jobs of a turn, which keeps the start of its requests the same.
    pub(crate) surroundings: Arc<OnceCell<Surroundings>>,
}

pub(crate) struct Surroundings {
    pub(crate) workspace: Workspace,
    pub(crate) instructions: String,
    pub(crate) skills: Vec<Skill>,
    pub(crate) hooks: Vec<Hook>,
    pub(crate) mcp_tools: Vec<Arc<mcp::Tool>>,
    /// What the user should be told, until some job takes it to tell them.
    pub(crate) problems: parking_lot::Mutex<Vec<String>>,
}

impl Engine {
    /// `scope` names the folder of the home that tools may reach.
    pub(crate) fn tool_workspace(&self, root: &str, scope: &str, client: Option<&Client>) -> Workspace {
        let (config, token) = (self.config.current(), self.access.server_token());
        let mut secrets = config.secrets(client);
        secrets.push(token.expose_secret());
        Workspace {
            root: PathBuf::from(root),
            session_dir: self.home.session_dir(scope),
            sandbox: config.sandbox.clone(),
            environment: Environment::new(config.variables_for(client).clone(), &secrets),
        }
    }

    pub(crate) async fn skills(&self, workspace: Workspace, client: Option<&Client>) -> Vec<Skill> {
        let folders = self.config.current().skill_dirs_for(client);
        blocking(move || skills::discover(&workspace, &folders).0).await
    }
}

impl Site {
    pub(crate) fn workspace(&self) -> Workspace {
        self.engine.tool_workspace(&self.cwd, &self.session_id, self.client.as_deref())
    }

    pub(crate) async fn is_trusted(&self) -> bool {
        self.engine.workspace(&self.workspace_id).await.is_ok_and(|workspace| workspace.trusted)
    }

    /// The user's hooks, and the project's if it is trusted, with what is wrong with those.
    async fn hooks(&self, trusted: bool) -> (Vec<Hook>, Vec<String>) {
        let mut hooks = self.engine.config.current().hooks().to_vec();
        if !trusted {
            return (hooks, Vec::new());
        }
        let workspace = self.workspace();
        let (own, problems) = blocking(move || hooks::of_project(&workspace)).await;
        hooks.extend(own);
        (hooks, problems)
    }

    pub(crate) async fn current_hooks(&self) -> Vec<Hook> {
        self.hooks(self.is_trusted().await).await.0
    }

    pub(crate) async fn surroundings(&self) -> &Surroundings {
        self.surroundings.get_or_init(|| Box::pin(self.survey())).await
    }

    async fn survey(&self) -> Surroundings {
        let (workspace, config, trusted) =
            (self.workspace(), self.engine.config.current(), self.is_trusted().await);
        let (searched, folders) = (workspace.clone(), config.skill_dirs_for(self.client.as_deref()));
        let more_mcp = self.client.as_ref().map_or(&[][..], |client| &client.mcp_json);
        let files = blocking(move || {
            let (instructions, mut problems) = instructions::load(&searched);
            let (skills, skill_problems) = skills::discover(&searched, &folders);
            problems.extend(skill_problems);
            problems.extend(if trusted { None } else { trust::withheld(&searched) });
            if !searched.root.is_dir() {
                problems.push(format!("the session's folder {} is gone", searched.root.display()));
            }
            (instructions, skills, problems)
        });
        let ((instructions, skills, file_problems), (hooks, hook_problems), listing) =
            tokio::join!(files, self.hooks(trusted), self.mcp.refresh_with(&workspace, trusted, more_mcp));
        // Editors and `myelin run` see a session's warnings, and not the server's.
        let config_problems = config.file_warnings().into_iter().map(|warning| warning.message).collect();
        let problems = [config_problems, file_problems, hook_problems, listing.problems].concat();
        Surroundings {
            workspace,
            instructions,
            skills,
            hooks,
            mcp_tools: listing.tools,
            problems: parking_lot::Mutex::new(problems),
        }
    }

    /// Runs the matching hooks as they now are, for an event outside any turn. See [`Self::run_hooks`].
    pub(crate) async fn run_current_hooks(
        &self,
        event: hooks::Event,
        target: &str,
        details: impl FnOnce() -> Value,
    ) -> Option<String> {
        self.run_hooks(&self.current_hooks().await, event, target, details).await
    }

    /// Gives the reason if a hook blocks. `details` is an object, which joins the fields that all events have.
    pub(crate) async fn run_hooks(
        &self,
        hooks: &[Hook],
        event: hooks::Event,
        target: &str,
        details: impl FnOnce() -> Value,
    ) -> Option<String> {
        let matching: Vec<&Hook> = hooks.iter().filter(|hook| hook.matches(event, target)).collect();
        let lent = self.lenders.hooks(event, target);
        if matching.is_empty() && lent.is_empty() {
            return None;
        }
        let mut input =
            json!({"hook_event_name": event.name(), "session_id": self.session_id, "cwd": self.cwd});
        if let (Value::Object(input), Value::Object(details)) = (&mut input, details()) {
            input.extend(details);
        }
        let (input, workspace) = (input.to_string(), self.workspace());
        let commands = (matching.len(), hooks::run(&matching, &input, &workspace));
        Box::pin(self.lenders.run_hooks(event, target, &input, lent, commands)).await
    }
}
