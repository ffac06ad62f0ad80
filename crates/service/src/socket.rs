//! The Unix sockets on which a home's roles listen, and the locks that leave each role to one process.

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;

use tokio::net::{UnixListener, UnixStream};

use crate::Home;
use crate::home::at;

/// The right to listen on a socket. It ends when dropped, or with the process however that dies.
#[derive(Debug)]
pub struct Lock {
    _file: File,
}

#[derive(Clone, Copy, Debug)]
pub enum Socket {
    Engine,
    Indexer,
}

impl Socket {
    pub(crate) fn role(self) -> &'static str {
        match self {
            Self::Engine => "engine",
            Self::Indexer => "indexer",
        }
    }

    fn file_name(self) -> String {
        format!("{}.sock", self.role())
    }

    /// Takes the role's lock, or returns `None` if another process holds it.
    pub fn lock(self, home: &Home) -> io::Result<Option<Lock>> {
        let path = home.path().join(self.role()).with_extension("lock");
        let file = File::options().create(true).append(true).mode(0o600).open(&path).map_err(at(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(at(&path)(error)),
        }
    }

    /// The lock proves that a socket already there is stale.
    pub fn listen(self, home: &Home, _lock: &Lock) -> io::Result<UnixListener> {
        let bind = || {
            let address = Address::of(home, self)?;
            match fs::remove_file(&address.path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
            let listener = UnixListener::bind(&address.path)?;
            fs::set_permissions(&address.path, Permissions::from_mode(0o600))?;
            Ok(listener)
        };
        bind().map_err(at(&home.path().join(self.file_name())))
    }

    /// Makes one attempt.
    pub async fn connect(self, home: &Home) -> io::Result<UnixStream> {
        let address = Address::of(home, self)?;
        UnixStream::connect(&address.path).await
    }
}

/// A name for the socket that fits in a socket address, which holds about a hundred bytes.
struct Address {
    path: PathBuf,
    /// On Linux the path leads through this descriptor.
    _folder: File,
}

impl Address {
    fn of(home: &Home, socket: Socket) -> io::Result<Self> {
        let folder = File::open(home.path())?;
        let path = if cfg!(target_os = "linux") {
            format!("/proc/self/fd/{}/{}", folder.as_raw_fd(), socket.file_name()).into()
        } else {
            home.path().join(socket.file_name())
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
        let first = Socket::Engine.lock(&home).unwrap().unwrap();
        assert!(Socket::Engine.lock(&home).unwrap().is_none());
        drop(first);
        assert!(Socket::Engine.lock(&home).unwrap().is_some());
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn a_stale_socket_is_replaced_however_long_its_path() {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home::open(&scratch.path().join("long".repeat(50))).unwrap();
        let lock = Socket::Engine.lock(&home).unwrap().unwrap();
        drop(Socket::Engine.listen(&home, &lock).unwrap());
        assert_eq!(Socket::Engine.connect(&home).await.unwrap_err().kind(), io::ErrorKind::ConnectionRefused);

        let listener = Socket::Engine.listen(&home, &lock).unwrap();
        let _client = Socket::Engine.connect(&home).await.unwrap();
        listener.accept().await.unwrap();
    }
}
