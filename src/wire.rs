//! `myelin wire`, `myelin info` and `myelin export`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use myelin_client::LocalEngine;
use myelin_service::{Home, VERSION};
use myelin_wire::record::PROTOCOL_VERSION;
use myelin_wire::render;
use serde_json::json;
use tonic::Response;

use crate::say;

/// The release of Kimi CLI whose Wire this is. Its clients refuse a version below 0.82.
const KIMI_CLI_VERSION: &str = "1.49.0";

/// The SDKs pass no subcommand, but `--wire` somewhere among the flags.
pub(crate) fn with_subcommand(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let begins_with_flag = arguments.get(1).is_some_and(|first| first.as_encoded_bytes().starts_with(b"-"));
    if begins_with_flag && arguments.iter().any(|argument| argument == "--wire") {
        arguments.insert(1, "wire".into());
    }
    arguments
}

pub(crate) async fn serve(home: Home, flags: myelin_wire::Flags) -> anyhow::Result<ExitCode> {
    myelin_wire::serve(&home, flags, say).await.map(|()| ExitCode::SUCCESS)
}

pub(crate) fn info(as_json: bool) -> anyhow::Result<ExitCode> {
    let text = if as_json {
        let versions = json!({
            "myelin_version": VERSION,
            "kimi_cli_version": KIMI_CLI_VERSION,
            "wire_protocol_version": PROTOCOL_VERSION,
            "agent_spec_versions": [],
        });
        format!("{versions}\n")
    } else {
        format!("Myelin {VERSION}\nWire {PROTOCOL_VERSION}, as in Kimi CLI {KIMI_CLI_VERSION}\n")
    };
    print(text.as_bytes())
}

pub(crate) async fn export(home: Home, session_id: String) -> anyhow::Result<ExitCode> {
    let render = |link| async { render::jsonl(link, &session_id).await.map(Response::new) };
    print(&LocalEngine::attach(&home).await?.call(render).await?)
}

fn print(bytes: &[u8]) -> anyhow::Result<ExitCode> {
    match io::stdout().write_all(bytes) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}
