//! Stands in for the `myelin` binary in this crate's tests: it is the launcher, and a server that runs one call.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use myelin_tools::{Call, Control, Environment, Sandbox, SandboxMode, SandboxSettings, Workspace};
use serde::Deserialize;

#[derive(Deserialize)]
struct Order {
    mode: SandboxMode,
    home: PathBuf,
    hidden: PathBuf,
    root: PathBuf,
    command: String,
    approved: bool,
}

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let [program, subcommand, argument] = &arguments[..] else { return Err("expected two arguments".into()) };
    if subcommand != myelin_tools::LAUNCH_SUBCOMMAND {
        return serve(serde_json::from_slice(argument.as_encoded_bytes())?);
    }
    // A copy named `myelin-without-namespace` plays a system that lacks that mechanism.
    if program.to_string_lossy().contains(&format!("-without-{}", argument.display())) {
        return Ok(ExitCode::FAILURE);
    }
    Ok(myelin_tools::launch(vec![argument.clone()]))
}

fn serve(order: Order) -> Result<ExitCode, Box<dyn std::error::Error>> {
    myelin_tools::shield_process();
    let Order { mode, home, hidden, root, command, approved } = order;
    let session_dir = home.join("sessions/one");
    let settings = SandboxSettings { mode, home, launcher: std::env::current_exe()?, hidden: vec![hidden] };
    let variables = std::env::vars().chain([("SERVER".into(), std::process::id().to_string())]);
    let environment = Environment::new(variables, &[]);
    let workspace = Workspace { root, session_dir, sandbox: Arc::new(Sandbox::new(settings)), environment };

    let Call::Local(call) = Call::parse("Bash", &serde_json::json!({ "command": command }).to_string())?
    else {
        return Err("Bash is not a local tool".into());
    };
    let control = Control {
        cancel: Default::default(),
        progress: tokio::sync::mpsc::channel(1).0,
        approved,
        detached: Default::default(),
        unattended: false,
    };
    let outcome = tokio::runtime::Runtime::new()?.block_on(call.run(workspace, control));
    print!("{}", outcome.output);
    Ok(if outcome.is_error { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
