//! The `myelin` program: every role, their supervisor, and the terminal client.

mod admin;
mod cli;
mod database;
mod import;
mod probe;
mod replay;
mod report;
mod roles;
mod run;
mod search;
mod trust;
mod up;
mod wire;

use std::env;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use myelin_service::Home;

use crate::cli::{Cli, Command};

fn main() -> ExitCode {
    // The launcher enters a sandbox, which only a process with a single thread may do.
    let mut arguments = env::args_os().skip(1);
    if arguments.next().is_some_and(|first| first == myelin_tools::LAUNCH_SUBCOMMAND) {
        return myelin_tools::launch(arguments.collect());
    }
    execute(Cli::parse_from(wire::with_subcommand(env::args_os().collect())).command).unwrap_or_else(
        |error| {
            say(&format!("{error:#}"));
            roles::exit_code(&error)
        },
    )
}

fn execute(command: Command) -> anyhow::Result<ExitCode> {
    database::move_out_of_arguments().context("cannot start again without --database")?;
    myelin_tools::shield_process();
    let home = Home::locate().context("cannot open Myelin's home")?;
    match command {
        Command::Engine(flags) => roles::engine::main(home, flags),
        Command::Gateway(flags) => roles::gateway::main(home, flags),
        Command::Indexer(flags) => roles::indexer::main(home, flags),
        Command::Relay(flags) => roles::relay::main(home, flags),
        Command::Search(flags) => as_client(search::main(home, flags)),
        Command::Trust(flags) => as_client(trust::main(home, flags)),
        Command::Up(flags) => as_client(up::main(home, flags)),
        Command::Run(flags) => as_client(run::main(home, flags)),
        Command::Acp => as_client(async { myelin_acp::serve(home).await.map(|()| ExitCode::SUCCESS) }),
        Command::Import(flags) => as_client(import::main(home, flags)),
        Command::Replay(flags) => as_client(replay::main(home, flags)),
        Command::Wire(flags) => as_client(wire::serve(home, *flags)),
        Command::Info { json } => wire::info(json),
        Command::Export { session } => as_client(wire::export(home, session)),
        Command::Probe(flags) => as_client(probe::main(flags)),
        Command::Instances => admin::instances(&home),
        Command::Token(command) => as_client(admin::token(home, command)),
        Command::MigrateStore { database } => as_client(database::migrate(home, database.into())),
        Command::Backup { file } => as_client(admin::backup(home, file)),
    }
}

/// Runs `command` on this thread, where it may block on the terminal. One worker serves its connections
/// and signals meanwhile.
fn as_client(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let outcome = runtime.block_on(command);
    // A read of standard input cannot be cancelled, so it is not waited for.
    runtime.shutdown_background();
    outcome
}

/// Tells the user something on standard error, which may be closed.
fn say(message: &str) {
    let line = format!("myelin: {}\n", report::printable::prose(message));
    let _ = io::stderr().write_all(line.as_bytes());
}
