//! Tests of the `myelin` binary as its users run it. Only the model is scripted; `harness` has the tools.
//!
//! | Variable | Effect |
//! | --- | --- |
//! | `MYELIN_TEST_SEED` | Repeats the random choices of a run that failed |
//! | `MYELIN_CRASH_ROUNDS` | How many rounds the crash test plays |
//! | `MYELIN_TEST_POSTGRES` | Gives each server a new database at this URL, which names none, in place of SQLite |
//! | `MYELIN_TEST_BINARY` | Tests this binary in place of the one that Cargo built |

// Processes are found through `/proc`, and commands need the sandbox.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, unreachable_pub, reason = "all of this crate is test code")]

mod harness;

mod access;
mod acp;
mod agent;
mod cluster;
mod config;
mod context;
mod crashes;
mod debug;
mod edge;
mod files;
mod files_git;
mod formats;
mod growth;
mod histories;
mod import;
mod limits;
mod lists;
mod ops;
mod recovery;
mod remote;
mod revisions;
mod roles;
mod run;
mod search;
mod settings;
mod storage;
mod streams;
mod supervision;
mod terminals;
mod tools;
mod traces;
mod wire;
mod workload;
