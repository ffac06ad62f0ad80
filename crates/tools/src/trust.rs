//! What a project has set up that runs only once the project is trusted.

use crate::{Workspace, hooks, mcp};

/// Words for the user if an untrusted workspace has any such thing. Blocks.
pub fn withheld(workspace: &Workspace) -> Option<String> {
    let has_hooks = hooks::project_has_any(workspace);
    let withheld = match (has_hooks, mcp::project_has_servers(workspace)) {
        (true, true) => "hooks and MCP servers",
        (true, false) => "hooks",
        (false, true) => "MCP servers",
        (false, false) => return None,
    };
    Some(format!("this project's {withheld} do not run until it is trusted; see `myelin trust`"))
}
