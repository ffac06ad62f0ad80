//! The command line. Each command's flags live with the command.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::{admin, roles, run, up};

/// A coding agent as a durable network service.
#[derive(Parser)]
#[command(
    name = "myelin",
    version,
    after_help = "Myelin keeps its files in $MYELIN_HOME (default ~/.myelin)."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Start the server: an engine and a gateway, each restarted if it dies
    Up(up::Flags),
    /// Give the agent a task in this folder and follow its work
    Run(run::Flags),
    /// Manage the tokens that give access to the server
    #[command(subcommand)]
    Token(admin::TokenCommand),
    /// Write a consistent copy of the store, also while the server runs
    Backup {
        /// Where to write it; nothing may exist there yet
        file: PathBuf,
    },
    /// Run only the engine, which holds the sessions and runs the agent
    Engine(roles::engine::Flags),
    /// Run only the gateway, which serves REST and WebSocket
    // A supervisor restarts it with a second `--port`, which must win.
    #[command(args_override_self = true)]
    Gateway(roles::gateway::Flags),
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_flags_of_every_command_are_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn a_run_joins_at_most_one_session() {
        assert!(Cli::try_parse_from(["myelin", "run", "--session", "s", "hello"]).is_ok());
        assert!(Cli::try_parse_from(["myelin", "run", "--continue", "--session", "s", "hello"]).is_err());
    }
}
