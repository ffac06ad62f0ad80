//! A scratch machine: a home, a project, a scripted model, and nothing of the real environment.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Stdio,
};

use sqlx::{AnyConnection, AssertSqlSafe, Connection};
use tempfile::TempDir;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
};

use super::{Model, eventually, postgres, within};

pub const API_KEY: &str = "sk-scripted-4f1c9a7be2d05836";

pub struct Site {
    pub model: Model,
    pub home: PathBuf,
    pub project: PathBuf,
    variables: Vec<(String, String)>,
    scratch: TempDir,
}

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Site {
    /// With a `config.toml` that names the scripted model.
    pub async fn new() -> Self {
        let site = Self::unconfigured().await;
        site.configure("");
        site
    }

    pub async fn unconfigured() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let [home, project, _, _] = ["home", "project", "user", "tmp"].map(|name| {
            fs::create_dir(scratch.path().join(name)).unwrap();
            scratch.path().join(name).canonicalize().unwrap()
        });
        let mut variables = Vec::new();
        if let Ok(server) = env::var("MYELIN_TEST_POSTGRES") {
            variables.push(("MYELIN_DATABASE".to_owned(), postgres::new_database(&server).await));
        }
        Self { model: Model::start().await, home, project, variables, scratch }
    }

    /// Writes `config.toml`: `settings`, and then the scripted model.
    pub fn configure(&self, settings: &str) {
        let url = &self.model.base_url;
        let config = format!(
            "{settings}\n[providers.scripted]\ntype = \"openai\"\nbase_url = \"{url}\"\n\
             api_key = \"{API_KEY}\"\n\n[models.scripted]\nprovider = \"scripted\"\n"
        );
        myelin_service::write_atomically(&self.home.join("config.toml"), config.as_bytes()).unwrap();
    }

    /// Adds to the end of `config.toml`, where the scripted model's table is open.
    pub fn with_config(self, more: &str) -> Self {
        let file = self.home.join("config.toml");
        fs::write(&file, fs::read_to_string(&file).unwrap() + more).unwrap();
        self
    }

    pub fn with_variable(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Starts from a copy of this SQLite store.
    pub fn with_store(mut self, file: &Path) -> Self {
        self.variables.retain(|(name, _)| name != "MYELIN_DATABASE");
        fs::write(self.store_file(), fs::read(file).unwrap()).unwrap();
        self
    }

    /// A path outside both the home and the project.
    pub fn elsewhere(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub fn store_file(&self) -> PathBuf {
        self.home.join("store.db")
    }

    pub fn token(&self) -> String {
        fs::read_to_string(self.home.join("server.token")).unwrap().trim().to_owned()
    }

    /// A file of the project. A missing one reads as empty.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.project.join(name)).unwrap_or_default()
    }

    pub fn write(&self, name: &str, text: &str) {
        let file = self.project.join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }

    /// Waits until a command has written a line to a file of the project.
    pub async fn line_in(&self, name: &str) -> String {
        eventually(name, async || Some(self.read(name).split_once('\n')?.0.to_owned())).await
    }

    /// Changes the store behind a stopped server's back. The statement must change some row.
    pub async fn edit_store(&self, sql: &str) {
        let mut store = self.open_store().await;
        let result = sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut store).await.unwrap();
        store.close().await.unwrap();
        assert_ne!(result.rows_affected(), 0, "{sql}");
    }

    pub async fn open_store(&self) -> AnyConnection {
        sqlx::any::install_default_drivers();
        let shared = self.variables.iter().rfind(|(name, _)| name == "MYELIN_DATABASE");
        let url = shared.map_or(format!("sqlite:{}", self.store_file().display()), |(_, url)| url.clone());
        AnyConnection::connect(&url).await.unwrap()
    }

    /// Starts `myelin` in the project, with all three streams piped.
    pub fn spawn(&self, arguments: &[&str]) -> Child {
        self.command(arguments).spawn().unwrap()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let binary = env::var_os("MYELIN_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_myelin").into());
        let mut command = Command::new(binary);
        command
            .args(arguments)
            .current_dir(&self.project)
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap_or_default())
            .env("HOME", self.elsewhere("user"))
            .env("TMPDIR", self.elsewhere("tmp"))
            .env("MYELIN_HOME", &self.home)
            .envs(self.variables.clone())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        command
    }

    /// Runs `myelin` to its end.
    pub async fn myelin(&self, arguments: &[&str]) -> Outcome {
        self.myelin_with_input(arguments, "").await
    }

    pub async fn myelin_with_input(&self, arguments: &[&str], input: &str) -> Outcome {
        let mut child = self.spawn(arguments);
        child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
        Outcome::of(child).await
    }
}

impl Outcome {
    pub async fn of(child: Child) -> Self {
        let output = within("the command to end", child.wait_with_output()).await.unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:?}");
        self
    }
}
