//! The file by which tools on this machine find a running gateway.

use std::{fs, io, net::SocketAddr, path::Path, sync::Arc, time::Duration};

use myelin_service::{Home, VERSION, write_atomically};
use rustix::{io::Errno, process};
use serde::{Deserialize, Serialize};
use tokio::{task::spawn_blocking, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::model::Time;

const HEARTBEAT: Duration = Duration::from_secs(15);

/// A running gateway. Times are in milliseconds.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Instance {
    pub server_id: String,
    pub pid: u32,
    pub host: String,
    pub port: u16,
    /// With the scheme and the base path.
    pub url: String,
    pub started_at: i64,
    pub heartbeat_at: i64,
    pub host_version: String,
}

/// This gateway's entry, which is removed on drop.
pub(crate) struct Registration {
    path: Arc<Path>,
    entry: Instance,
}

impl Registration {
    pub(crate) async fn create(
        home: &Home,
        server_id: &str,
        address: SocketAddr,
        url: &str,
        Time(started_at): Time,
    ) -> io::Result<Self> {
        let folder = home.instances_dir();
        let entry = Instance {
            server_id: server_id.to_owned(),
            pid: std::process::id(),
            host: address.ip().to_string(),
            port: address.port(),
            url: url.to_owned(),
            started_at,
            heartbeat_at: started_at,
            host_version: VERSION.to_owned(),
        };
        let registration = Self { path: folder.join(format!("{server_id}.json")).into(), entry };
        registration.write().await?;
        let home = home.clone();
        spawn_blocking(move || instances(&home)).await??;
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

/// The home's gateways, oldest first. It clears away the entries of dead ones, and blocks.
pub fn instances(home: &Home) -> io::Result<Vec<Instance>> {
    let files = match fs::read_dir(home.instances_dir()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        files => files?.flatten().map(|entry| entry.path()),
    };
    let entries = files.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
    let mut live: Vec<_> = entries.filter_map(|path| read_if_live(&path)).collect();
    live.sort_by_key(|instance| instance.started_at);
    Ok(live)
}

fn read_if_live(path: &Path) -> Option<Instance> {
    let instance: Instance = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    if process::test_kill_process(process::Pid::from_raw(instance.pid.try_into().ok()?)?) == Err(Errno::SRCH)
    {
        // Another reader may be doing the same.
        let _ = fs::remove_file(path);
        return None;
    }
    Some(instance)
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

        let own = Registration::create(&home, "own", ([127, 0, 0, 1], 1).into(), "", Time(0)).await.unwrap();
        assert_eq!(present(), [false, true, true, true]);
        drop(own);
        assert_eq!(present(), [false, true, true, false]);
    }
}
