//! `myelin trust`: lets the working folder's own hooks and MCP servers run.

use std::process::ExitCode;

use myelin_client::{LocalEngine, working_folder};
use myelin_proto::UpdateWorkspaceRequest;
use myelin_proto::workspace_service_client::WorkspaceServiceClient;
use myelin_service::Home;

use crate::say;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// End the trust
    #[arg(long)]
    revoke: bool,
}

pub(crate) async fn main(home: Home, Flags { revoke }: Flags) -> anyhow::Result<ExitCode> {
    let mut engine = LocalEngine::attach(&home).await?;
    let workspace = engine.workspace(working_folder()?).await?;
    let request = &UpdateWorkspaceRequest { workspace_id: workspace.id, name: None, trusted: Some(!revoke) };
    engine
        .call(|link| async { WorkspaceServiceClient::new(link).update_workspace(request.clone()).await })
        .await?;
    let verb = if revoke { "stop" } else { "run" };
    say(&format!("the hooks and MCP servers of {} {verb} from each session's next turn", workspace.root));
    Ok(ExitCode::SUCCESS)
}
