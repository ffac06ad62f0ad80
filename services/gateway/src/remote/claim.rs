//! What must hold before a gateway may dial a relay: its flags, its secrets, and that no other process does.

use std::{
    env,
    fs::{self, File, TryLockError},
    io::{self, ErrorKind},
    path::Path,
};

use myelin_service::{Home, token, write_atomically};
use myelin_tunnel::{RelayCredential, RelayUrl, device::Dialer};
use rustix::{
    fs::{Mode, OFlags, fchmod, open},
    io::Errno,
};
use secrecy::{ExposeSecret, SecretString};

use crate::{
    Flags,
    error::{Code, Error},
};

const KEY_FILE: &str = "remote-control.key";
const HOME_LOCK: &str = "remote-control.lock";
const MACHINE_LOCK: &str = "myelin-remote-control.lock";

#[derive(Clone)]
pub(crate) struct Settings {
    home: Home,
    /// Or why the flags rule Remote Control out.
    relay: Result<RelayUrl, Error>,
}

impl Settings {
    pub(crate) fn new(home: Home, flags: &Flags, on_loopback: bool) -> Result<Self, String> {
        let refuse = |code, reason: &str| Err(Error::new(code, format!("Remote Control {reason}")));
        let relay = match flags.relay()? {
            _ if !on_loopback => refuse(Code::Invalid, "needs a server that listens on loopback"),
            _ if flags.dangerous_bypass_auth => {
                refuse(Code::Invalid, "cannot be used with --dangerous-bypass-auth")
            }
            None => refuse(
                Code::Internal,
                "needs a relay: start the server with --relay URL (or MYELIN_RELAY), and the relay's \
                 credential in MYELIN_RELAY_TOKEN. `myelin relay` runs one",
            ),
            Some(relay) if !relay.has_tls() && !relay.is_loopback() && !flags.exposure.insecure_no_tls => {
                refuse(
                    Code::Internal,
                    "would send tokens across the network in the clear; give --relay an https URL, or pass \
                 --insecure-no-tls if something else encrypts the traffic",
                )
            }
            Some(relay) => Ok(relay),
        };
        Ok(Self { home, relay })
    }
}

/// The right to run this machine's tunnel. It ends when dropped, or with the process however that dies.
pub(super) struct Claim {
    pub dialer: Dialer,
    _locks: [File; 2],
}

impl Claim {
    /// Blocks.
    pub(super) fn take(Settings { home, relay }: &Settings) -> Result<Self, Error> {
        let relay = relay.clone()?;
        let credential = RelayCredential::from_environment().map_err(failure)?;
        // Two processes may see different temporary folders, and must still not share one device.
        let locks = [lock(&env::temp_dir().join(MACHINE_LOCK))?, lock_home(home)?];
        let key = load_or_create_key(&home.path().join(KEY_FILE)).map_err(failure)?;
        Ok(Self { dialer: Dialer::new(relay, credential, &key).map_err(failure)?, _locks: locks })
    }
}

/// Whoever holds it owns the home's device key and link. Blocks.
pub(super) fn lock_home(home: &Home) -> Result<File, Error> {
    lock(&home.path().join(HOME_LOCK))
}

fn lock(path: &Path) -> Result<File, Error> {
    let unusable = |error: io::Error| failure(format!("cannot lock {}: {error}", path.display()));
    // In a shared folder the file may be another user's, or a trap.
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let opened = match open(path, flags | OFlags::CREATE | OFlags::EXCL, Mode::RUSR) {
        // Whatever the umask, the next user must be able to take it.
        Ok(new) => fchmod(&new, Mode::RUSR | Mode::RGRP | Mode::ROTH).map(|()| new),
        Err(Errno::EXIST) => open(path, flags, Mode::empty()),
        Err(error) => Err(error),
    };
    let file = File::from(opened.map_err(|error| unusable(error.into()))?);
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::new(
            Code::RemoteControlTaken,
            format!("another process runs Remote Control on this machine: it holds {}", path.display()),
        )),
        Err(TryLockError::Error(error)) => Err(unusable(error)),
    }
}

fn load_or_create_key(path: &Path) -> io::Result<SecretString> {
    if let Some(key) = read_secret(path)? {
        return Ok(key);
    }
    let key = token::generate();
    write_atomically(path, key.expose_secret().as_bytes())?;
    Ok(key)
}

/// A missing file and a blank one both mean that there is none. Blocks.
pub(super) fn read_secret(path: &Path) -> io::Result<Option<SecretString>> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').split_whitespace().next().map(Into::into)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(io::Error::new(error.kind(), format!("{}: {error}", path.display()))),
    }
}

pub(super) fn failure(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::Internal, format!("Remote Control: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_guarded_loopback_server_with_a_safe_relay_may_dial() {
        let scratch = tempfile::tempdir().unwrap();
        let refusal = |on_loopback, args: &[&str]| {
            let settings = Settings::new(Home::open(scratch.path()).unwrap(), &Flags::of(args), on_loopback);
            settings.unwrap().relay.err().map(|error| error.code())
        };
        let (secure, plain) = ("--relay=https://relay.example", "--relay=http://relay.example");
        assert_eq!(refusal(true, &[secure]), None);
        assert_eq!(refusal(false, &[secure]), Some(40001));
        assert_eq!(refusal(true, &[secure, "--dangerous-bypass-auth"]), Some(40001));
        assert_eq!(refusal(true, &["--relay="]), Some(50001));
        assert_eq!(refusal(true, &[plain]), Some(50001));
        assert_eq!(refusal(true, &[plain, "--insecure-no-tls"]), None);
        assert_eq!(refusal(true, &["--relay=http://[::1]:1"]), None);
    }
}
