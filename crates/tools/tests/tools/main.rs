//! The tools against real files, processes and kernel mechanisms.
#![cfg(test)]

mod calls;
mod files;
mod guard;
#[cfg(target_os = "linux")]
mod sandbox;
mod scene;
mod search;
mod shell;
