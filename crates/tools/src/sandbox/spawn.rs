//! The server's side: chooses a mechanism, starts launchers and holds their lifelines.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use rustix::fs::Mode;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStderr, ChildStdout, Command};

use super::input::{self, Extras};
use super::request::{Exit, Mechanism, Policy, Program, Report, Request, encode};
use super::{LAUNCH_SUBCOMMAND, Sandbox, SandboxMode};
use crate::Workspace;
use crate::guard::open_folder;
use crate::local::blocking;

/// What common tools create in `$HOME` when first used.
const USUAL_FOLDERS: [&str; 5] = [".cache", ".config", ".local", ".cargo", ".npm"];

/// A program under its launcher. Dropping this ends the program and all that it started.
pub(crate) struct Process {
    launcher: Child,
    lifeline: Lines<BufReader<UnixStream>>,
}

impl Process {
    pub(crate) fn take_output(&mut self) -> Option<(ChildStdout, ChildStderr)> {
        self.launcher.stdout.take().zip(self.launcher.stderr.take())
    }

    /// Waits for the program itself, not for what it left running. Safe to cancel.
    pub(crate) async fn exit(&mut self) -> io::Result<Exit> {
        let line = self.lifeline.next_line().await?;
        let line = line.ok_or_else(|| io::Error::other("its launcher ended unexpectedly"))?;
        serde_json::from_str::<Report>(&line)?.map_err(io::Error::other)
    }

    /// Ends every process and waits until they are gone.
    pub(crate) async fn end(&mut self) {
        // Either step fails only if the launcher is gone already.
        let _ = self.lifeline.get_mut().shutdown().await;
        let _ = self.launcher.wait().await;
    }

    /// Holds the lifeline until the last process has ended by itself.
    pub(super) async fn outlive(mut self) {
        let _ = self.launcher.wait().await;
    }

    async fn send(&mut self, request: &Request) -> io::Result<()> {
        self.lifeline.get_mut().write_all(&encode(request)?).await
    }
}

impl Workspace {
    /// Starts a program in the folder that `cwd`, which may block, gives.
    ///
    /// Where the kernel cannot enforce the sandbox, only what a person `approved` runs.
    pub(crate) async fn spawn(
        &self,
        name: &str,
        arguments: Vec<String>,
        cwd: impl FnOnce(&Workspace) -> Result<PathBuf, String> + Send + 'static,
        approved: bool,
    ) -> Result<Process, String> {
        self.spawn_with(name, arguments, cwd, approved, Extras::default()).await
    }

    /// As [`Self::spawn`], for a program that takes input or variables of its own.
    pub(crate) async fn spawn_with(
        &self,
        name: &str,
        arguments: Vec<String>,
        cwd: impl FnOnce(&Workspace) -> Result<PathBuf, String> + Send + 'static,
        approved: bool,
        extras: Extras,
    ) -> Result<Process, String> {
        let failed = |error| format!("Cannot start the command: {error}.");
        let mechanism = match self.mechanism().await.map_err(failed)? {
            Ok(mechanism) => *mechanism,
            Err(_) if approved => Mechanism::Unconfined,
            Err(reasons) => {
                return Err(format!(
                    "The command was not run, because this system cannot enforce the sandbox ({reasons}). \
                     The user can approve each command, or set sandbox = \"off\" in config.toml."
                ));
            }
        };
        let (workspace, name) = (self.clone(), name.to_owned());
        let (mut process, request) = blocking(move || {
            let variables = [workspace.environment.variables(), &extras.variables].concat();
            let program = Program { name, arguments, cwd: cwd(&workspace)?, variables };
            let mut process = workspace.sandbox.start_launcher(mechanism).map_err(failed)?;
            if let Some(input) = &extras.input {
                input::send(process.lifeline.get_ref().get_ref(), input).map_err(failed)?;
            }
            Ok((process, workspace.request(mechanism, program).map_err(failed)?))
        })
        .await?;
        process.send(&request).await.map_err(failed)?;
        Ok(process)
    }

    fn request(&self, mechanism: Mechanism, mut program: Program) -> io::Result<Request> {
        open_folder(&self.session_dir, Mode::RWXU)?;
        if mechanism == Mechanism::Landlock {
            self.prepare_for_landlock(&mut program)?;
        }
        let policy = self.sandbox.policy(Some(self.session_dir.clone()), self.writable_folders());
        Ok(Request { policy, program: Some(program) })
    }

    /// Under Landlock a command cannot create anything directly in a folder above the server's home.
    fn prepare_for_landlock(&self, program: &mut Program) -> io::Result<()> {
        let private = self.session_dir.join("tmp");
        open_folder(&private, Mode::RWXU)?;
        program.variables.push(("TMPDIR".into(), private.to_string_lossy().into_owned()));

        let settings = &self.sandbox.settings;
        if let Some(user_home) = self.environment.get("HOME")
            && settings.mode == SandboxMode::On
            && settings.home.starts_with(user_home)
        {
            for name in USUAL_FOLDERS {
                // It usually exists. If it cannot be made, the command that needs it will say so.
                let _ = rustix::fs::mkdir(Path::new(user_home).join(name), Mode::RWXU);
            }
        }
        Ok(())
    }

    /// The kernel's answer is kept. A failure to ask it, such as running out of processes, is not.
    async fn mechanism(&self) -> io::Result<&Result<Mechanism, String>> {
        self.sandbox.mechanism.get_or_try_init(|| self.probe()).await
    }

    async fn probe(&self) -> io::Result<Result<Mechanism, String>> {
        if self.sandbox.mode() == SandboxMode::Off {
            return Ok(Ok(Mechanism::Unconfined));
        }
        let writable = (self.sandbox.mode() == SandboxMode::Workspace).then(Vec::new);
        let request = Request { policy: self.sandbox.policy(None, writable), program: None };
        let mut reasons = Vec::new();
        for mechanism in [Mechanism::Namespace, Mechanism::Landlock] {
            let sandbox = self.sandbox.clone();
            let mut process =
                tokio::task::spawn_blocking(move || sandbox.start_launcher(mechanism)).await??;
            match async { process.send(&request).await.and(process.exit().await) }.await {
                Ok(_) => {
                    tracing::info!(mechanism = mechanism.name(), ?reasons, "commands are sandboxed");
                    return Ok(Ok(mechanism));
                }
                Err(reason) => reasons.push(format!("{}: {reason}", mechanism.name())),
            }
        }
        tracing::warn!(?reasons, "the sandbox cannot be enforced, so only approved commands will run");
        Ok(Err(reasons.join("; ")))
    }
}

impl Sandbox {
    fn policy(&self, session_dir: Option<PathBuf>, writable: Option<Vec<PathBuf>>) -> Policy {
        let super::SandboxSettings { home, launcher, hidden, .. } = self.settings.clone();
        Policy { home, session_dir, hidden, launcher, writable }
    }

    /// Blocks until the binary is loaded.
    fn start_launcher(&self, mechanism: Mechanism) -> io::Result<Process> {
        let executable = self.executable.as_ref().map_err(|error| {
            io::Error::new(error.kind(), format!("cannot open {}: {error}", self.launcher().display()))
        })?;
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let lifeline = BufReader::with_capacity(256, UnixStream::from_std(ours)?).lines();
        let launcher = Command::new(executable.path())
            .arg0(self.launcher())
            .args([LAUNCH_SUBCOMMAND, mechanism.name()])
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        Ok(Process { launcher, lifeline })
    }
}
