//! The two secrets of a registration: the relay's, which admits a device, and the device's, which names it.

use std::{env, fmt, fs, path::PathBuf, str::FromStr};

use axum::http::HeaderMap;
use myelin_service::Credential;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use crate::RelayUrl;

/// A relay does not limit guesses, so the credential must be out of their reach.
const SHORTEST_CREDENTIAL: usize = 16;

/// A hash of the device's secret. A relay therefore stores nothing, and only the device can claim the id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct DeviceId([u8; 16]);

impl DeviceId {
    pub(crate) fn of(secret: &[u8]) -> Self {
        let mut id = [0; 16];
        id.copy_from_slice(&Sha256::digest(secret)[..16]);
        Self(id)
    }
}

impl fmt::Display for DeviceId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}

impl FromStr for DeviceId {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

/// What a device shows to one relay. That relay can neither recover `key` nor pose as the device at another.
pub(crate) fn device_secret(key: &SecretString, relay: &RelayUrl) -> SecretString {
    hex::encode(Sha256::digest([relay.host(), key.expose_secret()].join("\0"))).into()
}

/// The secret that a relay shares with its devices.
#[derive(Debug)]
pub struct RelayCredential(pub(crate) SecretString);

impl RelayCredential {
    pub const VARIABLE: &str = "MYELIN_RELAY_TOKEN";
    const FILE_VARIABLE: &str = "MYELIN_RELAY_TOKEN_FILE";

    /// The file that the environment says holds it.
    pub fn file() -> Option<PathBuf> {
        env::var_os(Self::FILE_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from)
    }

    /// Blocks.
    pub fn from_environment() -> Result<Self, String> {
        let (variable, file_variable) = (Self::VARIABLE, Self::FILE_VARIABLE);
        let text = match (env::var(variable).ok().filter(|text| !text.is_empty()), Self::file()) {
            (Some(text), None) => text,
            (None, Some(file)) => fs::read_to_string(&file)
                .map_err(|error| format!("{file_variable}: cannot read {}: {error}", file.display()))?,
            (Some(_), Some(_)) => return Err(format!("set only one of {variable} and {file_variable}")),
            (None, None) => {
                return Err(format!(
                    "there is no relay credential; put it in {variable}, or in a file named by {file_variable}"
                ));
            }
        };
        text.parse()
    }

    /// Hashes are compared, so the time that it takes says nothing about the credential.
    pub(crate) fn is_borne_by(&self, headers: &HeaderMap) -> bool {
        Credential::of(headers).map(Sha256::digest) == Some(Sha256::digest(self.0.expose_secret()))
    }
}

impl FromStr for RelayCredential {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.len() < SHORTEST_CREDENTIAL || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!(
                "the relay credential must be {SHORTEST_CREDENTIAL} or more ASCII characters with no spaces, \
                 such as `openssl rand -hex 32` prints"
            ));
        }
        Ok(Self(text.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(key: &str, relay: &str) -> DeviceId {
        DeviceId::of(device_secret(&key.into(), &relay.parse().unwrap()).expose_secret().as_bytes())
    }

    #[test]
    fn an_id_depends_on_the_key_and_the_relays_name_alone() {
        let usual = id("key", "https://relay.example");
        assert_eq!(usual, id("key", "http://RELAY.example:8443/"));
        assert_ne!(usual, id("other", "https://relay.example"));
        assert_ne!(usual, id("key", "https://other.example"));
        assert_eq!(usual.to_string().to_uppercase().parse(), Ok(usual));
    }

    #[test]
    fn a_credential_is_long_and_what_an_editor_adds_is_no_part_of_it() {
        let credential: RelayCredential = "\u{feff}\r\n0123456789abcdef\r\n".parse().unwrap();
        assert_eq!(credential.0.expose_secret(), "0123456789abcdef");
        for bad in ["", "short", "0123456789abcdef\nsecond line"] {
            assert!(bad.parse::<RelayCredential>().is_err(), "{bad}");
        }
    }
}
