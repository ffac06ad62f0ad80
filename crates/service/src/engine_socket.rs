//! The Unix socket on which a home's engine listens, and the lock that makes that engine the only one.

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;

use tokio::net::{UnixListener, UnixStream};

use crate::Home;
use crate::home::at;

const SOCKET: &str = "engine.sock";
const LOCK: &str = "engine.lock";

/// The right to be the home's engine. It ends when dropped, or with the process however that dies.
#[derive(Debug)]
pub struct Lock {
    _file: File,
}

/// Takes the home's lock, or returns `None` if another engine holds it.
pub fn lock(home: &Home) -> io::Result<Option<Lock>> {
    let path = home.path().join(LOCK);
    let file = File::options().create(true).append(true).mode(0o600).open(&path).map_err(at(&path))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(Lock { _file: file })),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(at(&path)(error)),
    }
}

/// Listens on the home's socket. The lock proves that a socket already there is stale.
pub fn listen(home: &Home, _lock: &Lock) -> io::Result<UnixListener> {
    let bind = || {
        let address = Address::of(home)?;
        match fs::remove_file(&address.path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let listener = UnixListener::bind(&address.path)?;
        fs::set_permissions(&address.path, Permissions::from_mode(0o600))?;
        Ok(listener)
    };
    bind().map_err(at(&home.path().join(SOCKET)))
}

/// Makes one attempt to reach the home's engine.
pub async fn connect(home: &Home) -> io::Result<UnixStream> {
    let address = Address::of(home)?;
    UnixStream::connect(&address.path).await
}

/// A name for the socket that fits in a socket address, which holds about a hundred bytes.
struct Address {
    path: PathBuf,
    /// On Linux the path leads through this descriptor.
    _folder: File,
}

impl Address {
    fn of(home: &Home) -> io::Result<Self> {
        let folder = File::open(home.path())?;
        let path = if cfg!(target_os = "linux") {
            format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()).into()
        } else {
            home.path().join(SOCKET)
        };
        Ok(Self { path, _folder: folder })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_engine_holds_a_home_at_a_time() {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home::open(scratch.path()).unwrap();
        let first = lock(&home).unwrap().unwrap();
        assert!(lock(&home).unwrap().is_none());
        drop(first);
        assert!(lock(&home).unwrap().is_some());
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn a_stale_socket_is_replaced_however_long_its_path() {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home::open(&scratch.path().join("long".repeat(50))).unwrap();
        let lock = lock(&home).unwrap().unwrap();
        drop(listen(&home, &lock).unwrap());
        assert_eq!(connect(&home).await.unwrap_err().kind(), io::ErrorKind::ConnectionRefused);

        let listener = listen(&home, &lock).unwrap();
        let _client = connect(&home).await.unwrap();
        listener.accept().await.unwrap();
    }
}
