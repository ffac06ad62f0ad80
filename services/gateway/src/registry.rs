//! The file by which tools on this machine find a running gateway.

use std::{
    fs, io,
    net::{IpAddr, SocketAddr},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use myelin_service::{Home, VERSION, write_atomically};
use rustix::{io::Errno, process};
use serde::{Deserialize, Serialize};
use tokio::{task::spawn_blocking, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::model::Time;

const HEARTBEAT: Duration = Duration::from_secs(15);

#[derive(Clone, Serialize)]
struct Entry {
    server_id: String,
    pid: u32,
    host: IpAddr,
    port: u16,
    started_at: i64,
    heartbeat_at: i64,
    host_version: &'static str,
}

/// This gateway's entry, which is removed on drop.
pub(crate) struct Registration {
    path: Arc<Path>,
    entry: Entry,
}

impl Registration {
    pub(crate) async fn create(
        home: &Home,
        server_id: &str,
        address: SocketAddr,
        Time(started_at): Time,
    ) -> io::Result<Self> {
        let folder = home.instances_dir();
        let entry = Entry {
            server_id: server_id.to_owned(),
            pid: std::process::id(),
            host: address.ip(),
            port: address.port(),
            started_at,
            heartbeat_at: started_at,
            host_version: VERSION,
        };
        let registration = Self { path: folder.join(format!("{server_id}.json")).into(), entry };
        registration.write().await?;
        spawn_blocking(move || remove_dead_entries(&folder)).await??;
        Ok(registration)
    }

    /// Refreshes the entry until `shutdown`. A write is never abandoned, or it could outlive the removal.
    pub(crate) async fn keep(mut self, shutdown: &CancellationToken) {
        while timeout(HEARTBEAT, shutdown.cancelled()).await.is_err() {
            self.entry.heartbeat_at = Time::now().0;
            if let Err(error) = self.write().await {
                tracing::warn!(%error, "cannot refresh the instance registry");
            }
        }
    }

    async fn write(&self) -> io::Result<()> {
        let (path, contents) = (self.path.clone(), serde_json::to_vec(&self.entry)?);
        spawn_blocking(move || write_atomically(&path, &contents)).await?
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // An entry that stays behind is removed by the next gateway to start.
        let _ = fs::remove_file(&self.path);
    }
}

fn remove_dead_entries(folder: &Path) -> io::Result<()> {
    let paths = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    for path in paths.filter(|path: &PathBuf| path.extension().is_some_and(|extension| extension == "json")) {
        if owner(&path).is_some_and(|pid| process::test_kill_process(pid) == Err(Errno::SRCH)) {
            // Another gateway may be doing the same.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

fn owner(path: &Path) -> Option<process::Pid> {
    #[derive(Deserialize)]
    struct Owned {
        pid: u32,
    }
    let Owned { pid } = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    process::Pid::from_raw(pid.try_into().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_entries_of_dead_processes_are_cleared_away() {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home::open(scratch.path()).unwrap();
        let file = |name: &str| home.instances_dir().join(format!("{name}.json"));
        let owned_by = |pid: u32| format!(r#"{{"pid":{pid}}}"#);
        // No kernel gives out a process id this high.
        write_atomically(&file("dead"), owned_by(i32::MAX as u32).as_bytes()).unwrap();
        write_atomically(&file("alive"), owned_by(std::process::id()).as_bytes()).unwrap();
        write_atomically(&file("torn"), b"{").unwrap();
        let present = || ["dead", "alive", "torn", "own"].map(|name| file(name).exists());

        let own = Registration::create(&home, "own", ([127, 0, 0, 1], 1).into(), Time(0)).await.unwrap();
        assert_eq!(present(), [false, true, true, true]);
        drop(own);
        assert_eq!(present(), [false, true, true, false]);
    }
}
