//! The agent's features, as `docs/agent.md` and `docs/extending.md` describe them.

mod attachments;
mod compaction;
mod conversation;
mod extensions;
mod models;
mod permissions;
mod tasks;

use crate::harness::{Server, Site};

/// `config` follows the scripted model's table.
async fn server_with(config: &str) -> Server {
    Server::on(Site::new().await.with_config(config), &[]).await
}
