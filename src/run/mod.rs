//! `myelin run`: submits one prompt and follows its turn.

mod asker;
mod dialogue;
mod follow;
mod output;
mod submission;

use std::io::{self, IsTerminal, Read};
use std::process::{self, ExitCode};
use std::time::Duration;

use anyhow::{Context, ensure};
use myelin_proto::Usage;
use myelin_service::Home;
use myelin_service::shutdown::Signals;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::output::{Closed, Output};
use self::submission::Submission;
use crate::report::{Ending, Outcome, Report};
use crate::say;
use myelin_client::LocalEngine;

/// The statuses that a shell reports for a process that SIGINT or SIGPIPE ended.
const INTERRUPTED_EXIT: u8 = 130;
const CLOSED_OUTPUT_EXIT: u8 = 141;
/// How long a run that is over waits for the engine to take note.
const TIDY_LIMIT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The task, or `/skill:NAME ARGUMENTS`. With `-`, or none and a pipe, it is read from standard input
    prompt: Option<String>,
    /// Go on with this folder's latest session
    #[arg(short = 'c', long = "continue", conflicts_with = "session")]
    continue_latest: bool,
    /// Go on with this session
    #[arg(short, long, value_name = "ID")]
    session: Option<String>,
    /// Run commands and make edits without asking
    #[arg(short, long)]
    yolo: bool,
    /// Print one JSON object a line, ending with the result
    #[arg(long)]
    json: bool,
    /// Use this model, in this turn and the session's later ones
    #[arg(short, long, value_name = "ALIAS")]
    model: Option<String>,
}

pub(crate) async fn main(home: Home, flags: Flags) -> anyhow::Result<ExitCode> {
    let mut output = Output::new(flags.json);
    let interrupted = CancellationToken::new();
    let outcome = match run(&home, &flags, &mut output, &interrupted).await {
        Ok(outcome) => outcome,
        Err(error) => failure(error, None),
    };
    let status = outcome.status;
    Ok(match output.show(&Report::Result(outcome)).and_then(|()| output.flush()) {
        Err(Closed(error)) if error.kind() == io::ErrorKind::BrokenPipe => CLOSED_OUTPUT_EXIT.into(),
        Err(closed) => return Err(closed.into()),
        Ok(()) if status == Ending::Completed => ExitCode::SUCCESS,
        Ok(()) if interrupted.is_cancelled() => INTERRUPTED_EXIT.into(),
        Ok(()) => ExitCode::FAILURE,
    })
}

async fn run(
    home: &Home,
    flags: &Flags,
    output: &mut Output,
    interrupted: &CancellationToken,
) -> anyhow::Result<Outcome> {
    let prompt = read_prompt(flags.prompt.as_deref())?;
    let mut engine = LocalEngine::attach(home).await?;
    let submission = Submission::prepare(&mut engine, flags).await?;

    // A signal that comes during the submission is kept until there is a prompt to abort.
    let signals = Signals::listen()?;
    let queued = submission.submit(&mut engine, prompt).await?;
    let watch = abort_on_signal(signals, home.clone(), submission.clone(), interrupted.clone());
    let _watch = AbortOnDropHandle::new(tokio::spawn(watch));

    let followed = follow::follow(&mut engine, &submission, queued, output).await;
    // With nobody to read it, the agent should not go on working.
    if followed.as_ref().is_err_and(anyhow::Error::is::<Closed>)
        && !matches!(timeout(TIDY_LIMIT, submission.abort(&mut engine)).await, Ok(Ok(())))
    {
        say("the engine could not be told that this run is over; the session may keep its turn");
    }
    Ok(followed.unwrap_or_else(|error| failure(error, Some(submission.session_id))))
}

fn failure(error: anyhow::Error, session_id: Option<String>) -> Outcome {
    let error = Some(format!("{error:#}"));
    Outcome { status: Ending::Error, session_id, text: String::new(), error, usage: Usage::default() }
}

fn read_prompt(argument: Option<&str>) -> anyhow::Result<String> {
    let prompt = match argument {
        Some(prompt) if prompt != "-" => prompt.to_owned(),
        None if io::stdin().is_terminal() => String::new(),
        _ => {
            let mut bytes = Vec::new();
            io::stdin().read_to_end(&mut bytes).context("cannot read the prompt from standard input")?;
            encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").trim_matches('\n').to_owned()
        }
    };
    ensure!(!prompt.trim().is_empty(), "the prompt is empty; try: myelin run \"fix the failing test\"");
    Ok(prompt)
}

/// The first signal aborts the prompt, whose end the run then reports as usual. A second leaves at once.
///
/// This is a task of its own so that it works while the run is blocked on a full pipe.
async fn abort_on_signal(mut signals: Signals, home: Home, submission: Submission, seen: CancellationToken) {
    signals.next().await;
    seen.cancel();
    let abort = async {
        submission.abort(&mut LocalEngine::attach(&home).await?).await?;
        tokio::time::sleep(TIDY_LIMIT).await;
        anyhow::Ok(())
    };
    tokio::select! {
        () = signals.next() => {}
        outcome = abort => if let Err(error) = outcome {
            say(&format!("the prompt could not be aborted: {error:#}"));
        },
    }
    process::exit(INTERRUPTED_EXIT.into());
}
