//! The tools against real files, processes and kernel mechanisms.
#![cfg(test)]

mod calls;
mod fetch;
mod files;
mod guard;
mod hooks;
mod instructions;
mod mcp;
mod media;
mod outcomes;
mod rules;
mod rules_shell;
#[cfg(target_os = "linux")]
mod sandbox;
mod scene;
mod search;
mod shell;
mod skills;
