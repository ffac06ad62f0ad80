//! `myelin import`: turns Kimi CLI's recordings into sessions.

use std::io::{self, Write};
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use myelin_client::{LocalEngine, working_folder};
use myelin_proto::ImportOutcome;
use myelin_proto::import_service_client::ImportServiceClient;
use myelin_service::Home;
use myelin_wire::import::{Recording, Unusable, recordings_in, work_dir_of};

use crate::report::printable::exact;
use crate::say;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// A wire.jsonl, or a folder to search for them, such as ~/.kimi
    path: PathBuf,
    /// Where the sessions work. The default is the folder that Kimi CLI noted for each, or else this one
    #[arg(short, long, value_name = "DIR")]
    work_dir: Option<PathBuf>,
}

pub(crate) async fn main(home: Home, flags: Flags) -> anyhow::Result<ExitCode> {
    let work_dir = flags.work_dir.map(path::absolute).transpose()?;
    let mut importer = Importer { engine: LocalEngine::attach(&home).await?, work_dir };
    if !flags.path.is_dir() {
        let is_session =
            importer.import(&flags.path).await.with_context(|| flags.path.display().to_string())?;
        ensure!(is_session, "{}: it holds no turn", flags.path.display());
        return Ok(ExitCode::SUCCESS);
    }
    let (mut sessions, mut skipped, mut failed) = (0, 0, 0);
    for found in recordings_in(&flags.path) {
        let outcome = match found {
            Ok(file) => importer.import(&file).await.with_context(|| file.display().to_string()),
            Err(error) => Err(error.into()),
        };
        match outcome {
            Ok(true) => sessions += 1,
            Ok(false) => skipped += 1,
            Err(error) => {
                say(&format!("{error:#}"));
                let is_foreign = matches!(error.downcast_ref(), Some(Unusable::KimiCode));
                *(if is_foreign { &mut skipped } else { &mut failed }) += 1;
            }
        }
    }
    ensure!(sessions + skipped + failed > 0, "there is no wire.jsonl under {}", flags.path.display());
    say(&format!("sessions: {sessions}, skipped: {skipped}, failed: {failed}"));
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Reads a recording, and tells the user of each line that it leaves out.
pub(crate) fn read(file: &Path) -> Result<Recording, Unusable> {
    let recording = Recording::read(file)?;
    for bad in &recording.bad_lines {
        say(&format!("{}: line {} is left out: {}", file.display(), bad.number, bad.problem));
    }
    Ok(recording)
}

struct Importer {
    engine: LocalEngine,
    work_dir: Option<PathBuf>,
}

impl Importer {
    /// False if the recording holds no turn.
    async fn import(&mut self, file: &Path) -> anyhow::Result<bool> {
        let recording = read(file)?;
        let cwd = match &self.work_dir {
            Some(folder) => folder.to_str().context("--work-dir must be valid UTF-8")?.to_owned(),
            None => work_dir_of(file).map_or_else(working_folder, Ok)?,
        };
        let Some(request) = &recording.into_request(cwd) else { return Ok(false) };
        let import = |link| async { ImportServiceClient::new(link).import_session(request.clone()).await };
        let imported = self.engine.call(import).await?;
        let outcome = match imported.outcome() {
            ImportOutcome::Created | ImportOutcome::Unspecified => "imported",
            ImportOutcome::Unchanged => "unchanged",
            ImportOutcome::Replaced => "updated",
            ImportOutcome::Diverged => {
                say(&format!(
                    "{}: it has records that its session lacks, but the session has changed since; \
                     delete the session to import it afresh",
                    file.display()
                ));
                "kept"
            }
        };
        let session = imported.session.unwrap_or_default();
        writeln!(io::stdout(), "{}\t{outcome}\t{}", session.id, exact(&session.title))?;
        Ok(true)
    }
}
