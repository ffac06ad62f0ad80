//! A PostgreSQL server of the test's own, from the `initdb` and `postgres` on `PATH`.

use std::{os::unix::fs::chown, process::Stdio};

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{
    process::{self, Signal},
    until,
};

const PORT: u16 = 25432;
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    pub url: String,
    host: String,
    server: Option<Child>,
    data: TempDir,
}

/// `server` is a URL that names no database.
pub async fn new_database(server: &str) -> String {
    let name = format!("test_{}", rand::random::<u64>());
    let mut admin = PgConnection::connect(&format!("{server}/postgres")).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}"))).execute(&mut admin).await.unwrap();
    format!("{server}/{name}")
}

impl Postgres {
    pub async fn start() -> Self {
        let (data, host) = (tempfile::tempdir().unwrap(), process::own_loopback_address().to_string());
        if rustix::process::geteuid().is_root() {
            chown(data.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut postgres =
            Self { url: format!("postgres://myelin@{host}:{PORT}/postgres"), host, server: None, data };
        let made = postgres
            .command("initdb")
            .args(["--no-sync", "--auth=trust", "--username=myelin", "-EUTF8"])
            .output();
        let made = made.await.expect("PostgreSQL's initdb must be on PATH");
        assert!(made.status.success(), "{made:?}");
        std::fs::write(postgres.data.path().join("pg_hba.conf"), "host all all 127.0.0.0/8 trust\n").unwrap();
        postgres.start_again().await;
        postgres
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("PGDATA", self.data.path()).current_dir(self.data.path());
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    pub async fn start_again(&mut self) {
        let mut command = self.command("postgres");
        command.args(["-h", &self.host, "-p", &PORT.to_string(), "-k", ""]).stderr(Stdio::null());
        self.server = Some(command.spawn().unwrap());
        until("PostgreSQL", async || PgConnection::connect(&self.url).await.is_ok()).await;
    }

    /// Stops at once, so that the next start has to recover.
    pub async fn crash(&mut self) {
        self.quit().unwrap().wait().await.unwrap();
    }

    fn quit(&mut self) -> Option<Child> {
        let server = self.server.take()?;
        process::signal(process::parse(&server.id()?.to_string()), Signal::QUIT);
        Some(server)
    }

    pub async fn connect(&self) -> PgConnection {
        PgConnection::connect(&self.url).await.unwrap()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.quit();
    }
}
