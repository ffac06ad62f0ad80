//! The flags with which roles serve and reach each other over TCP.

use std::net::SocketAddr;
use std::path::PathBuf;

use myelin_service::network::{Exposure, Remote, Tls, TlsSettings};

use super::Fatal;

#[derive(clap::Args)]
pub(crate) struct TlsFlags {
    /// This process's PEM certificate chain for gRPC, as a server and as a client
    #[arg(long, value_name = "FILE", env = "MYELIN_GRPC_CERT", requires = "grpc_key")]
    grpc_cert: Option<PathBuf>,
    /// That certificate's private key, in PEM
    #[arg(long, value_name = "FILE", env = "MYELIN_GRPC_KEY", requires = "grpc_cert")]
    pub(crate) grpc_key: Option<PathBuf>,
    /// The PEM certificates to trust for gRPC, in place of the system's
    #[arg(long, value_name = "FILE", env = "MYELIN_GRPC_CA")]
    grpc_ca: Option<PathBuf>,
    /// Demand of gRPC callers a certificate from --grpc-ca, besides their token
    #[arg(long, env = "MYELIN_GRPC_MUTUAL", value_parser = clap::builder::FalseyValueParser::new())]
    grpc_mutual: bool,
    /// The name to expect in other roles' certificates, in place of the host in their URL
    #[arg(long, value_name = "NAME", env = "MYELIN_GRPC_SERVER_NAME")]
    grpc_server_name: Option<String>,
}

impl TlsFlags {
    pub(crate) fn load(&self) -> Result<Tls, Fatal> {
        if self.grpc_mutual && (self.grpc_ca.is_none() || self.grpc_cert.is_none()) {
            return Err(Fatal("--grpc-mutual needs --grpc-cert, --grpc-key and --grpc-ca".into()));
        }
        let settings = TlsSettings {
            identity: self.grpc_cert.clone().zip(self.grpc_key.clone()),
            authority: self.grpc_ca.clone(),
            mutual: self.grpc_mutual,
            server_name: self.grpc_server_name.clone(),
        };
        Tls::load(settings).map_err(|error| Fatal(error.to_string()))
    }
}

#[derive(clap::Args)]
pub(crate) struct ListenFlags {
    /// Serve gRPC on this TCP address, as well as on the socket in the home
    #[arg(long, value_name = "ADDR", env = "MYELIN_LISTEN")]
    listen: Option<SocketAddr>,
    /// Allow --listen beyond loopback without TLS, as where something else encrypts the traffic
    #[arg(long, env = "MYELIN_INSECURE_NO_TLS", value_parser = clap::builder::FalseyValueParser::new())]
    insecure_no_tls: bool,
}

impl ListenFlags {
    pub(crate) fn exposure(&self, tls: &Tls) -> Result<Option<Exposure>, Fatal> {
        let Some(address) = self.listen else { return Ok(None) };
        if !address.ip().to_canonical().is_loopback() && !tls.is_served() && !self.insecure_no_tls {
            return Err(Fatal(format!(
                "gRPC on {address} without TLS would expose tokens to the network; pass --grpc-cert and \
                 --grpc-key, or --insecure-no-tls if something else encrypts the traffic"
            )));
        }
        Ok(Some(Exposure { address, tls: tls.clone() }))
    }
}

/// `None` if the flag names no URL.
pub(crate) fn remote(flag: &str, urls: &[String], tls: &Tls) -> Result<Option<Remote>, Fatal> {
    let remote = (!urls.is_empty()).then(|| Remote::new(urls, tls));
    remote.transpose().map_err(|error| Fatal(format!("{flag}: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_grpc_leaves_loopback_only_when_asked_to() {
        let plain = Tls::load(TlsSettings::default()).unwrap();
        let allowed = |address: &str, insecure_no_tls| {
            ListenFlags { listen: address.parse().ok(), insecure_no_tls }.exposure(&plain).is_ok()
        };
        for address in ["127.0.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            assert!(allowed(address, false), "{address}");
        }
        for address in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1"] {
            assert!(!allowed(address, false) && allowed(address, true), "{address}");
        }
    }
}
