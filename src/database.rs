//! What the command line does with a database's URL: keeping its password private, and `migrate-store`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::{env, io};

use anyhow::Context;
use myelin_service::Home;
use secrecy::SecretString;

use crate::say;

pub(crate) const VARIABLE: &str = "MYELIN_DATABASE";
const FLAG: &str = "--database";

/// Every process can read this one's arguments, the agent's tools too. So a server that was given a database
/// among them starts itself again with that in its environment, which is shielded.
pub(crate) fn move_out_of_arguments() -> io::Result<()> {
    let mut arguments: Vec<OsString> = env::args_os().collect();
    let Some(url) = take_url(&mut arguments) else { return Ok(()) };
    Err(Command::new(env::current_exe()?).arg0(&arguments[0]).args(&arguments[1..]).env(VARIABLE, url).exec())
}

fn take_url(arguments: &mut Vec<OsString>) -> Option<OsString> {
    arguments.get(1).filter(|command| *command == "up" || *command == "engine")?;
    let joined =
        |argument: &OsString| Some(OsString::from(argument.to_str()?.strip_prefix(FLAG)?.strip_prefix('=')?));
    let at = arguments.iter().position(|argument| argument == FLAG || joined(argument).is_some())?;
    if arguments[at] == FLAG {
        arguments.get(at + 1)?;
        return arguments.drain(at..at + 2).next_back();
    }
    joined(&arguments.remove(at))
}

/// The password file and the client's key that a connection to `url` may use.
pub(crate) fn secret_files(url: &str) -> Vec<PathBuf> {
    let named = ["PGPASSFILE", "PGSSLKEY"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let query = form_urlencoded::parse(url.split_once('?').unwrap_or_default().1.as_bytes());
    let keys = query
        .filter(|(name, _)| name == "sslkey" || name == "ssl-key")
        .map(|(_, path)| PathBuf::from(&*path));
    named
        .chain(keys)
        .chain(env::home_dir().map(|user| user.join(".pgpass")))
        .filter(|file| file.exists())
        .collect()
}

pub(crate) async fn migrate(home: Home, url: SecretString) -> anyhow::Result<ExitCode> {
    let count = myelin_engine::migrate_store(&home, &url).await.context("nothing was copied")?;
    say(&format!(
        "copied {count} sessions, and left the home as it was; start the server with --database, and give \
         engines on other machines the folder {}",
        home.path().join("sessions").display()
    ));
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_server_loses_the_flag_and_only_with_its_value() {
        for (given, url, left) in [
            ("myelin up --database url --port=1", Some("url"), "myelin up --port=1"),
            ("myelin engine --database=url", Some("url"), "myelin engine"),
            ("myelin up --database", None, "myelin up --database"),
            ("myelin run --database url", None, "myelin run --database url"),
        ] {
            let mut arguments = Vec::from_iter(given.split(' ').map(OsString::from));
            assert_eq!(take_url(&mut arguments), url.map(OsString::from));
            assert_eq!(arguments, Vec::from_iter(left.split(' ')));
        }
    }
}
