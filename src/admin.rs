//! `myelin token`, `backup` and `instances`. None of their calls is safe to repeat, so none is retried.

use std::io::{self, IsTerminal, Write};
use std::path::{self, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use myelin_proto::access_service_client::AccessServiceClient;
use myelin_proto::server_service_client::ServerServiceClient;
use myelin_proto::{
    BackupRequest, CreateTokenRequest, Identity, ListTokensRequest, RevokeTokenRequest, Role,
    RotateServerTokenRequest, Token,
};
use myelin_service::Home;

use crate::report::{name_of, printable};
use crate::say;
use myelin_client::{LocalEngine, answer};

#[derive(clap::Subcommand)]
pub(crate) enum TokenCommand {
    /// Replace the server's own token, and close every connection made with the old one
    Rotate,
    /// Make a named token and print it, this once
    Create {
        /// Recorded with the prompts and approvals of whoever holds it
        name: String,
        #[arg(long)]
        role: RoleName,
    },
    /// List the named tokens
    List,
    /// End a named token, and close every connection made with it
    Revoke { name: String },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum RoleName {
    /// Reads sessions
    Viewer,
    /// Also prompts and approves
    Operator,
    /// Also manages the server
    Admin,
}

impl From<RoleName> for Role {
    fn from(name: RoleName) -> Self {
        match name {
            RoleName::Viewer => Self::Viewer,
            RoleName::Operator => Self::Operator,
            RoleName::Admin => Self::Admin,
        }
    }
}

pub(crate) async fn token(home: Home, command: TokenCommand) -> anyhow::Result<ExitCode> {
    let mut access = AccessServiceClient::new(LocalEngine::attach(&home).await?.transport());
    let mut stdout = io::stdout();
    match command {
        TokenCommand::Rotate => {
            let rotated = answer(access.rotate_server_token(RotateServerTokenRequest {}).await)?;
            say(&format!("the new token is in {}", home.token_file().display()));
            if stdout.is_terminal() {
                writeln!(stdout, "{}", rotated.secret)?;
            }
        }
        TokenCommand::Create { name, role } => {
            let identity = Some(Identity { name, role: Role::from(role).into() });
            let created = answer(access.create_token(CreateTokenRequest { identity }).await)?;
            writeln!(stdout, "{}", created.secret).context("the token was made but could not be printed")?;
            say("keep this token now: it cannot be shown again");
        }
        TokenCommand::List => {
            let listed = answer(access.list_tokens(ListTokensRequest {}).await)?;
            if listed.tokens.is_empty() {
                say("there are no named tokens");
            }
            print_rows(listed.tokens.into_iter().map(row))?;
        }
        TokenCommand::Revoke { name } => {
            answer(access.revoke_token(RevokeTokenRequest { name: name.clone() }).await)?;
            say(&format!("revoked {name}"));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn print_rows(mut rows: impl Iterator<Item = String>) -> io::Result<()> {
    match rows.try_for_each(|row| writeln!(io::stdout(), "{row}")) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

fn row(token: Token) -> String {
    let identity = token.identity.unwrap_or_default();
    let created = jiff::Timestamp::from_millisecond(token.created_at_ms).unwrap_or_default();
    let role = name_of(identity.role().as_str_name());
    format!("{}\t{role}\t{created:.0}", printable::exact(&identity.name))
}

pub(crate) async fn backup(home: Home, file: PathBuf) -> anyhow::Result<ExitCode> {
    let path = path::absolute(file)?.to_str().context("the backup's path must be valid UTF-8")?.to_owned();
    let mut server = ServerServiceClient::new(LocalEngine::attach(&home).await?.transport());
    answer(server.backup(BackupRequest { path: path.clone() }).await)?;
    say(&format!("wrote {path}"));
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn instances(home: &Home) -> anyhow::Result<ExitCode> {
    let instances = myelin_gateway::instances(home).context("cannot read the instance registry")?;
    if instances.is_empty() {
        say("no gateway is running");
    }
    print_rows(instances.iter().map(|instance| {
        let started = jiff::Timestamp::from_millisecond(instance.started_at).unwrap_or_default();
        let [url, version, id] =
            [&instance.url, &instance.host_version, &instance.server_id].map(|text| printable::exact(text));
        format!("{url}\t{}\t{started:.0}\t{version}\t{id}", instance.pid)
    }))?;
    Ok(ExitCode::SUCCESS)
}
