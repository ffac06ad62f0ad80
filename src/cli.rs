//! The command line. Each command's flags live with the command.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::{admin, import, replay, roles, run, search, trust, up};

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
    /// Start the server: an engine, a gateway and an indexer, each restarted if it dies
    Up(up::Flags),
    /// Give the agent a task in this folder and follow its work
    Run(run::Flags),
    /// Find messages in every session
    Search(search::Flags),
    /// Let this folder's own hooks and MCP servers run
    Trust(trust::Flags),
    /// Serve an editor over the Agent Client Protocol, on standard input and output
    Acp,
    /// Turn Kimi CLI's recordings into sessions
    Import(import::Flags),
    /// Play a recording or a session in the terminal, at its recorded pace
    Replay(replay::Flags),
    /// Speak the Wire protocol on standard input and output, for editors and Kimi's agent SDKs
    Wire(Box<myelin_wire::Flags>),
    /// Print a session's record, in the format of wire.jsonl
    Export {
        /// The session's id
        session: String,
    },
    /// Print the versions of Myelin and of its protocols
    Info {
        /// Print them as the JSON that Kimi's agent SDKs ask for
        #[arg(long)]
        json: bool,
    },
    /// List the gateways that are running on this home
    Instances,
    /// Exit with 0 if the role that serves an ops address is ready
    Probe(crate::probe::Flags),
    /// Manage the tokens that give access to the server
    #[command(subcommand)]
    Token(admin::TokenCommand),
    /// Write a consistent copy of the store, also while the server runs
    Backup {
        /// Where to write it; nothing may exist there yet
        file: PathBuf,
    },
    /// Copy this home's store to an empty PostgreSQL database. The server must be stopped
    MigrateStore {
        /// Such as postgres://user@host/name
        #[arg(env = crate::database::VARIABLE, hide_env_values = true)]
        database: String,
    },
    /// Run only the engine, which holds the sessions and runs the agent
    Engine(roles::engine::Flags),
    /// Run only the gateway, which serves REST and WebSocket
    // A supervisor restarts it with a second `--port`, which must win.
    #[command(args_override_self = true)]
    Gateway(roles::gateway::Flags),
    /// Run only the indexer, which answers searches
    Indexer(roles::indexer::Flags),
    /// Run a relay, through which servers with --remote-control are reached
    Relay(roles::relay::Flags),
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
