//! The flags that say what stands between a listener and its clients.

use std::{
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use clap::builder::FalseyValueParser;

use crate::Networks;

#[derive(Debug, Clone, Default, clap::Args)]
#[group(skip)]
pub struct Flags {
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", env = "MYELIN_TLS_CERT", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", env = "MYELIN_TLS_KEY", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// Allow traffic off loopback without TLS, as behind a proxy that provides it
    #[arg(long, env = "MYELIN_INSECURE_NO_TLS", value_parser = FalseyValueParser::new())]
    pub insecure_no_tls: bool,

    /// Believe the X-Forwarded-For of a proxy at this address, or in a network such as 10.0.0.0/8
    #[arg(long = "trusted-proxy", value_name = "CIDR", env = "MYELIN_TRUSTED_PROXIES")]
    pub trusted_proxies: Vec<Networks>,
}

impl Flags {
    /// The arguments that give another process these same flags.
    pub fn to_args(&self) -> Vec<OsString> {
        let mut args = Vec::new();
        args.extend(self.tls_cert.iter().map(|path| assignment("--tls-cert", path)));
        args.extend(self.tls_key.iter().map(|path| assignment("--tls-key", path)));
        args.extend(self.insecure_no_tls.then(|| "--insecure-no-tls".into()));
        args.extend(self.trusted_proxies.iter().map(|list| assignment("--trusted-proxy", list.to_string())));
        args
    }
}

/// One argument, so that a value that starts with a dash is not taken for a flag.
pub fn assignment(flag: &str, value: impl AsRef<OsStr>) -> OsString {
    [flag.as_ref(), value.as_ref()].join(OsStr::new("="))
}
