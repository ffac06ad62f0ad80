//! The launcher process: confines itself, starts one program and answers for all of its descendants.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions};
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{self, SignalKind};
use tokio::time::timeout;

use super::request::{Exit, Mechanism, Program, Report, Request, encode};
use super::{input, platform};

/// The first argument that makes the binary a launcher.
pub const LAUNCH_SUBCOMMAND: &str = "sandbox";

/// The time between SIGTERM and SIGKILL.
pub(crate) const GRACE: Duration = Duration::from_secs(2);
/// SIGKILL is repeated, since a process can fork between being listed and being killed.
const KILL_ROUND: Duration = Duration::from_millis(20);
const KILL_ROUNDS: u32 = 250;

/// Runs as the launcher, given the arguments after [`LAUNCH_SUBCOMMAND`].
///
/// Call it before any thread exists: only a process with a single thread can enter a user namespace.
pub fn launch(arguments: Vec<OsString>) -> ExitCode {
    let mechanism = Mechanism::ALL.into_iter().find(|mechanism| arguments == [mechanism.name()]);
    let lifeline = io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from);
    let Some((mechanism, lifeline)) =
        mechanism.zip(lifeline.ok().filter(|socket| socket.local_addr().is_ok()))
    else {
        eprintln!("`{LAUNCH_SUBCOMMAND}` is how the server starts commands; it cannot be run by hand");
        return ExitCode::from(2);
    };
    match serve(mechanism, &lifeline) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            report(&lifeline, &Err(error.to_string()));
            ExitCode::FAILURE
        }
    }
}

fn serve(mechanism: Mechanism, lifeline: &UnixStream) -> io::Result<()> {
    // Leaves the server's terminal and process group, so that a signal to them spares the supervisor.
    rustix::process::setsid()?;
    let (first_byte, input) = input::receive(lifeline)?;
    let mut line = vec![first_byte];
    BufReader::new(lifeline).read_until(b'\n', &mut line)?;
    let Request { policy, program } = serde_json::from_slice(&line)?;
    platform::confine(mechanism, &policy)?;
    let Some(program) = program else {
        report(lifeline, &Ok(Exit::Code(0)));
        return Ok(());
    };
    platform::become_supervisor()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(supervise(program, input, lifeline))
}

fn report(mut lifeline: &UnixStream, report: &Report) {
    // If this fails, the server is gone and nobody is left to tell.
    let _ = encode(report).and_then(|line| lifeline.write_all(&line));
}

async fn supervise(program: Program, input: Option<OwnedFd>, lifeline: &UnixStream) -> io::Result<()> {
    lifeline.set_nonblocking(true)?;
    let mut server = tokio::net::UnixStream::from_std(lifeline.try_clone()?)?;
    let mut terminate = unix::signal(SignalKind::terminate())?;
    let child_exits = unix::signal(SignalKind::child())?;
    let mut family = Family { leader: start(program, input)?, child_exits, lifeline };
    tokio::select! {
        () = family.reap() => return Ok(()),
        _ = server.read_u8() => {}
        _ = terminate.recv() => {}
    }
    family.end().await;
    Ok(())
}

fn start(program: Program, input: Option<OwnedFd>) -> io::Result<Pid> {
    let Program { name, arguments, cwd, variables } = program;
    // Entered only now: a folder entered before the mounts would still show what they cover.
    std::env::set_current_dir(&cwd)
        .map_err(|error| io::Error::other(format!("cannot enter {}: {error}", cwd.display())))?;
    let null = File::options().write(true).open("/dev/null")?;
    let mut command = Command::new(&name);
    command.args(arguments).envs(variables);
    match input {
        Some(terminal) if rustix::termios::isatty(&terminal) => put_on_terminal(&mut command, terminal)?,
        input => _ = command.stdin(input.map_or_else(Stdio::null, Stdio::from)).process_group(0),
    }
    let child = command.spawn().map_err(|error| io::Error::other(format!("cannot start {name}: {error}")))?;
    // The server sees the end of the output only once this process has let go of the pipes too.
    let _ = rustix::stdio::dup2_stdout(&null).and(rustix::stdio::dup2_stderr(&null));
    Ok(Pid::from_child(&child))
}

/// The program leads a session that the terminal controls, as job control and Ctrl-C need.
#[allow(unsafe_code, reason = "std has no safe way to start a session between fork and exec")]
fn put_on_terminal(command: &mut Command, terminal: OwnedFd) -> io::Result<()> {
    command.stdout(terminal.try_clone()?).stderr(terminal.try_clone()?).stdin(terminal);
    let take_control = || {
        rustix::process::setsid()?;
        Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
    };
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(take_control) };
    Ok(())
}

/// The program, which leads a process group, and everything descended from it.
struct Family<'a> {
    leader: Pid,
    child_exits: unix::Signal,
    lifeline: &'a UnixStream,
}

impl Family<'_> {
    /// Collects processes as they end, and reports the leader's exit. Resolves when none is left.
    async fn reap(&mut self) {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.leader => {
                    let by_signal = || Exit::Signal(status.terminating_signal().unwrap_or_default());
                    report(self.lifeline, &Ok(status.exit_status().map_or_else(by_signal, Exit::Code)));
                }
                Ok(Some(_)) => {}
                Ok(None) => _ = self.child_exits.recv().await,
                Err(_) => return platform::wait_for_strays(self.leader).await,
            }
        }
    }

    async fn end(&mut self) {
        // A stopped process handles SIGTERM only once it is continued.
        platform::signal_descendants(self.leader, &[Signal::TERM, Signal::CONT]);
        let mut patience = GRACE;
        for _ in 0..KILL_ROUNDS {
            if timeout(patience, self.reap()).await.is_ok() {
                return;
            }
            platform::signal_descendants(self.leader, &[Signal::KILL]);
            patience = KILL_ROUND;
        }
    }
}
