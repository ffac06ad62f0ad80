//! A scratch home and project, and short ways to call tools in them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use myelin_tools::{
    Call, Control, Environment, LocalCall, Outcome, Plan, Sandbox, SandboxMode, SandboxSettings, Workspace,
};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const HOST: &str = env!("CARGO_BIN_EXE_myelin-tools-test-host");
pub(crate) const SECRET: &str = "the-server-secret";

/// `base` holds `user/.myelin`, `user/project` and `keys/tls`.
pub(crate) struct Scene {
    pub(crate) base: PathBuf,
    pub(crate) home: PathBuf,
    pub(crate) key: PathBuf,
    pub(crate) workspace: Workspace,
    _scratch: TempDir,
}

impl Scene {
    pub(crate) fn new() -> Self {
        Self::with(SandboxMode::On, Path::new(HOST))
    }

    pub(crate) fn with(mode: SandboxMode, launcher: &Path) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let base = scratch.path().canonicalize().unwrap();
        let (home, root, key) = (base.join("user/.myelin"), base.join("user/project"), base.join("keys/tls"));
        for secret in [&home.join("server.token"), &home.join("sessions/other/notes"), &key] {
            put(secret, SECRET);
        }
        fs::create_dir(&root).unwrap();
        let settings = SandboxSettings {
            mode,
            home: home.clone(),
            launcher: launcher.into(),
            hidden: vec![key.clone()],
        };
        let variables = [
            ("PATH", std::env::var("PATH").unwrap()),
            ("HOME", base.join("user").display().to_string()),
            ("INNOCENT", format!("--header {SECRET}")),
        ];
        let workspace = Workspace {
            root,
            session_dir: home.join("sessions/one"),
            sandbox: Arc::new(Sandbox::new(settings)),
            environment: Environment::new(variables.map(|(name, value)| (name.into(), value)), &[SECRET]),
        };
        Self { base, home, key, workspace, _scratch: scratch }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.workspace.root.join(name)
    }

    pub(crate) fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        put(&self.path(name), content);
    }

    pub(crate) fn get(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn link(&self, name: &str, target: impl AsRef<Path>) {
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }

    pub(crate) fn plan(&self, tool: &str, arguments: Value) -> Result<Plan, String> {
        call(tool, arguments).plan(&self.workspace)
    }

    pub(crate) async fn run(&self, tool: &str, arguments: Value) -> Outcome {
        call(tool, arguments).run(self.workspace.clone(), control()).await
    }

    pub(crate) async fn ok(&self, tool: &str, arguments: Value) -> String {
        let outcome = self.run(tool, arguments).await;
        assert!(!outcome.is_error, "{}", outcome.output);
        outcome.output
    }

    pub(crate) async fn fails(&self, tool: &str, arguments: Value, because: &str) {
        let outcome = self.run(tool, arguments.clone()).await;
        assert!(outcome.is_error && outcome.output.contains(because), "{tool} {arguments}: {outcome:?}");
    }
}

pub(crate) fn put(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

pub(crate) fn call(tool: &str, arguments: Value) -> LocalCall {
    match Call::parse(tool, &arguments.to_string()).unwrap() {
        Call::Local(call) => call,
        other => panic!("not a local call: {other:?}"),
    }
}

/// Approved, so that commands also run where the kernel has no sandbox.
pub(crate) fn control() -> Control {
    Control {
        cancel: Default::default(),
        progress: tokio::sync::mpsc::channel(1).0,
        approved: true,
        detached: Default::default(),
        unattended: false,
    }
}

pub(crate) async fn until(what: &str, condition: impl Fn() -> bool) {
    for _ in 0..2000 {
        if condition() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("gave up waiting until {what}");
}

/// Starts a plain child, one that ignores SIGTERM, one that tidies up on it, and an orphan in a group or
/// session of its own. Each writes its id to `pids`, and ends by itself within a minute.
pub(crate) const FAMILY: &str = r#"
    bash -c 'echo $$ >> pids; exec sleep 60' &
    bash -c 'trap "" TERM; echo $$ >> pids; exec sleep 60' &
    bash -c 'trap "echo > tidied" TERM; sleep 60 & echo $$ >> pids; wait' &
    (set -m; $(command -v setsid) bash -c 'trap "" TERM; echo $$ >> pids; exec sleep 60' &)
"#;

impl Scene {
    fn family(&self) -> Vec<rustix::process::Pid> {
        let pids = fs::read_to_string(self.path("pids")).unwrap_or_default();
        pids.lines().filter_map(|pid| rustix::process::Pid::from_raw(pid.parse().ok()?)).collect()
    }

    pub(crate) fn living(&self) -> usize {
        self.family().into_iter().filter(|pid| rustix::process::test_kill_process(*pid).is_ok()).count()
    }

    pub(crate) async fn family_starts(&self) {
        until("the family starts", || self.living() == 4).await;
    }

    pub(crate) async fn family_ends(&self) {
        assert_eq!(self.family().len(), 4);
        until("the family ends", || self.living() == 0).await;
        assert!(self.path("tidied").exists(), "SIGTERM came before SIGKILL");
    }
}
