//! The gateway's command-line flags and environment variables.

use std::{env, ffi::OsString, path::PathBuf};

use myelin_listener::assignment;
use myelin_tunnel::{RelayCredential, RelayUrl};

use crate::{
    access::{ANY_HOST, HostPattern, Origin},
    edge::BasePath,
};

#[derive(Debug, Clone, clap::Args)]
pub struct Flags {
    /// The address to listen on. Anything but loopback needs TLS
    #[arg(long, env = "MYELIN_HOST", default_value = "127.0.0.1")]
    pub host: String,

    /// The first port to try, or 0 for any that is free
    #[arg(long, env = "MYELIN_PORT", default_value_t = 58627)]
    pub port: u16,

    /// A name that clients may reach the server by. A leading dot takes in subdomains
    #[arg(long = "allowed-host", value_name = "NAME", env = "MYELIN_ALLOWED_HOSTS", value_delimiter = ',')]
    pub allowed_hosts: Vec<String>,

    /// A web origin whose pages may call the server, such as https://app.example.com
    #[arg(long = "cors-origin", value_name = "ORIGIN", env = "MYELIN_CORS_ORIGINS", value_delimiter = ',')]
    pub cors_origins: Vec<String>,

    #[command(flatten)]
    pub exposure: myelin_listener::Flags,

    /// Ask for no credential: whoever can connect can run commands on this machine
    #[arg(long)]
    pub dangerous_bypass_auth: bool,

    /// Serve the web UI in this folder, to anyone who can connect
    #[arg(long, value_name = "DIR", env = "MYELIN_WEB_ASSETS")]
    pub web_assets: Option<PathBuf>,

    /// The URL prefix under which a proxy shows the server, such as /agent
    #[arg(long, value_name = "PATH", env = "MYELIN_BASE_PATH")]
    pub base_path: Option<BasePath>,

    /// Let admins call every gRPC method under /api/v1/debug. Loopback only
    #[arg(long)]
    pub debug_endpoints: bool,

    /// Let admins stop the server with POST /api/v1/shutdown when it listens off loopback
    #[arg(long)]
    pub allow_remote_shutdown: bool,

    /// The relay for Remote Control. Its credential goes in MYELIN_RELAY_TOKEN
    #[arg(long, value_name = "URL", env = "MYELIN_RELAY")]
    pub relay: Option<String>,

    /// Be reachable through the relay, and print a link for a phone or another machine
    #[arg(long, visible_alias = "rc")]
    pub remote_control: bool,

    /// For a crashed gateway's successor: the same, but what keeps the tunnel shut does not stop the server
    #[arg(long, hide = true)]
    pub resume_remote_control: bool,
}

impl Flags {
    /// Variables that no other role needs to see.
    pub const SECRET_VARIABLES: [&str; 1] = [RelayCredential::VARIABLE];

    /// The arguments that give another process these same flags.
    pub fn to_args(&self) -> Vec<OsString> {
        let mut args = vec![assignment("--host", &self.host), assignment("--port", self.port.to_string())];
        args.extend(self.allowed_hosts.iter().map(|name| assignment("--allowed-host", name)));
        args.extend(self.cors_origins.iter().map(|origin| assignment("--cors-origin", origin)));
        args.extend(self.exposure.to_args());
        args.extend(self.dangerous_bypass_auth.then(|| "--dangerous-bypass-auth".into()));
        args.extend(self.web_assets.iter().map(|path| assignment("--web-assets", path)));
        args.extend(self.base_path.iter().map(|path| assignment("--base-path", path.to_string())));
        args.extend(self.debug_endpoints.then(|| "--debug-endpoints".into()));
        args.extend(self.allow_remote_shutdown.then(|| "--allow-remote-shutdown".into()));
        args.extend(self.relay.iter().map(|url| assignment("--relay", url)));
        args.extend(self.remote_control.then(|| "--remote-control".into()));
        args
    }

    /// The gateway's secrets that may lie outside the home, and that the agent's tools must not read.
    pub fn secret_files(&self) -> impl Iterator<Item = PathBuf> {
        self.exposure.tls_key.clone().into_iter().chain(RelayCredential::file())
    }

    pub(crate) fn relay(&self) -> Result<Option<RelayUrl>, String> {
        let url = self.relay.as_deref().filter(|url| !url.is_empty());
        url.map(str::parse).transpose().map_err(|reason| format!("--relay {reason}"))
    }

    /// The debug routes have three locks: the flag, a loopback address, and an admin's credential.
    pub(crate) fn unlocks_debug(&self, on_loopback: bool) -> bool {
        self.debug_endpoints && on_loopback && !self.dangerous_bypass_auth
    }

    pub(crate) fn allows_shutdown(&self, on_loopback: bool) -> bool {
        on_loopback || self.allow_remote_shutdown
    }

    pub(crate) fn host_patterns(&self) -> Result<Vec<HostPattern>, String> {
        let mut names = listed(&self.allowed_hosts, "KIMI_CODE_ALLOWED_HOSTS");
        if env::var_os("KIMI_CODE_DISABLE_HOST_CHECK").is_some_and(|value| value == "1") {
            names.push(ANY_HOST.to_owned());
        }
        let parse = |name: &String| {
            HostPattern::parse(name)
                .ok_or_else(|| format!("--allowed-host: {name:?} is not a name such as agent.example.com"))
        };
        // An IPv6 address is no pattern, and needs none.
        HostPattern::parse(&self.host).map(Ok).into_iter().chain(names.iter().map(parse)).collect()
    }

    pub(crate) fn origins(&self) -> Result<Vec<Origin>, String> {
        let parse = |origin: &String| {
            Origin::parse(origin).ok_or_else(|| {
                format!("--cors-origin: {origin:?} is not an origin such as https://app.example.com")
            })
        };
        listed(&self.cors_origins, "KIMI_CODE_CORS_ORIGINS").iter().map(parse).collect()
    }
}

/// A flag's values, with those of Kimi Code's variable for it.
fn listed(values: &[String], variable: &str) -> Vec<String> {
    let inherited = env::var(variable).unwrap_or_default();
    let all = values.iter().map(String::as_str).chain(inherited.split(','));
    all.map(str::trim).filter(|value| !value.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        flags: Flags,
    }

    impl Flags {
        pub(crate) fn of(args: &[&str]) -> Self {
            Command::parse_from(["myelin"].iter().chain(args)).flags
        }
    }

    #[test]
    fn flags_are_handed_on_whole() {
        let args = [
            "--host=::1",
            "--port=0",
            "--allowed-host=.a.example",
            "--allowed-host=b.example",
            "--cors-origin=https://c.example",
            "--tls-cert=-my cert.pem",
            "--tls-key=key.pem",
            "--insecure-no-tls",
            "--trusted-proxy=10.0.0.0/8,::1/128",
            "--dangerous-bypass-auth",
            "--web-assets=dist",
            "--base-path=/agent",
            "--debug-endpoints",
            "--allow-remote-shutdown",
            "--relay=https://relay.example",
            "--remote-control",
        ];
        assert_eq!(Flags::of(&args).to_args(), args);
    }

    #[test]
    fn what_is_for_loopback_stays_there() {
        let debug = |args| [true, false].map(|on_loopback| Flags::of(args).unlocks_debug(on_loopback));
        assert_eq!(debug(&[]), [false, false]);
        assert_eq!(debug(&["--debug-endpoints"]), [true, false]);
        assert_eq!(debug(&["--debug-endpoints", "--dangerous-bypass-auth"]), [false, false]);
        let shutdown = |args| [true, false].map(|on_loopback| Flags::of(args).allows_shutdown(on_loopback));
        assert_eq!(shutdown(&[]), [true, false]);
        assert_eq!(shutdown(&["--allow-remote-shutdown"]), [true, true]);
    }
}
