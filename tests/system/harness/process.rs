//! Looking at and signalling the processes that a test started.

use std::fs;

use rustix::process::kill_process;
pub use rustix::process::{Pid, Signal};

use super::until;

pub fn parse(pid: &str) -> Pid {
    Pid::from_raw(pid.trim().parse().unwrap()).unwrap()
}

fn status(pid: Pid, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().to_owned()))
}

/// A process that has ended and only waits to be collected is not alive.
pub fn is_alive(pid: Pid) -> bool {
    let has_other_threads = status(pid, "Threads").is_some_and(|count| count != "1");
    has_other_threads || status(pid, "State").is_some_and(|state| !state.starts_with(['Z', 'X']))
}

pub async fn ended(pid: Pid) {
    until("a process to end", async || !is_alive(pid)).await;
}

pub fn signal(pid: Pid, signal: Signal) {
    kill_process(pid, signal).unwrap();
}

/// One that no other test has, so that any port on it is free.
pub fn own_loopback_address() -> std::net::Ipv4Addr {
    [127, rand::random_range(1..255), rand::random(), rand::random_range(1..255)].into()
}

/// The most memory that the process has ever held.
pub fn peak_memory_mib(pid: Pid) -> u64 {
    status(pid, "VmHWM").unwrap().trim_end_matches(" kB").parse::<u64>().unwrap() >> 10
}

/// The child of `parent` that runs this subcommand.
pub(super) fn child(parent: Pid, subcommand: &str) -> Option<Pid> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let all = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    all.filter(|pid| status(*pid, "PPid") == Some(parent.to_string())).find(|pid| {
        let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        line.split('\0').nth(1) == Some(subcommand)
    })
}
