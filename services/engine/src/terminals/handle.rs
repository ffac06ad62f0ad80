//! One terminal: the handle that callers share, and the task that moves its bytes.

use std::{sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt, stream};
use myelin_proto::{ApiError, ErrorReason, Terminal, TerminalExit, watch_terminal_response::Kind};
use myelin_tools::terminal::{self, Keyboard, Screen};
use tokio::{
    sync::{
        mpsc::{self, error::TrySendError},
        watch,
    },
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::scrollback::Scrollback;
use crate::{limits, now_ms};

const INPUT_BYTES: usize = 64 << 10;
const WAITING_INPUTS: usize = 64;
const LONGEST_SIDE: u32 = 1000;
/// How long output is read after the shell's exit, if a job of its own keeps the terminal open.
const LAST_WORDS: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub(super) struct Size {
    pub(super) columns: u16,
    pub(super) rows: u16,
}

impl Size {
    pub(super) fn new(columns: u32, rows: u32) -> Result<Self, ApiError> {
        let side =
            |field, cells| limits::count(field, Some(cells), cells, LONGEST_SIDE).map(|cells| cells as u16);
        Ok(Self { columns: side("cols", columns)?, rows: side("rows", rows)? })
    }
}

enum Input {
    Text(String),
    Resize(Size),
}

struct State {
    description: Terminal,
    scrollback: Scrollback,
}

pub(crate) struct Handle {
    pub(super) id: String,
    pub(super) session_id: String,
    state: watch::Receiver<State>,
    inputs: mpsc::Sender<Input>,
    hang_up: CancellationToken,
}

pub(super) struct Driver {
    state: watch::Sender<State>,
    inputs: mpsc::Receiver<Input>,
    hang_up: CancellationToken,
}

impl Handle {
    pub(super) fn new(description: Terminal, hang_up: CancellationToken) -> (Arc<Self>, Driver) {
        let (id, session_id) = (description.id.clone(), description.session_id.clone());
        let (changes, state) = watch::channel(State { description, scrollback: Scrollback::default() });
        let (inputs, waiting) = mpsc::channel(WAITING_INPUTS);
        let driver = Driver { state: changes, inputs: waiting, hang_up: hang_up.clone() };
        (Arc::new(Self { id, session_id, state, inputs, hang_up }), driver)
    }

    pub(crate) fn describe(&self) -> Terminal {
        self.state.borrow().description.clone()
    }

    pub(super) fn is_running(&self) -> bool {
        self.state.borrow().description.exit.is_none()
    }

    pub(crate) fn write(&self, data: String) -> Result<(), ApiError> {
        limits::check_length("data", &data, INPUT_BYTES)?;
        self.send(Input::Text(data))
    }

    pub(crate) fn resize(&self, columns: u32, rows: u32) -> Result<(), ApiError> {
        self.send(Input::Resize(Size::new(columns, rows)?))
    }

    fn send(&self, input: Input) -> Result<(), ApiError> {
        self.inputs.try_send(input).map_err(|error| match error {
            TrySendError::Full(_) => {
                ApiError::new(ErrorReason::LimitReached, "the terminal has not read its earlier input yet")
            }
            TrySendError::Closed(_) => ApiError::invalid("terminal_id", "the terminal has exited"),
        })
    }

    pub(super) fn hang_up(&self) {
        self.hang_up.cancel();
    }

    /// Returns once its processes are gone.
    pub(crate) async fn close(&self) {
        self.hang_up();
        // This fails only for a terminal that never started.
        let _ = self.state.clone().wait_for(|state| state.description.exit.is_some()).await;
    }

    /// A watcher holds nobody up: one that falls behind misses what the scrollback has let go.
    pub(crate) fn watch(&self, since_seq: u64) -> impl Stream<Item = Kind> + use<> {
        let (past, seen) = {
            let scrollback = &self.state.borrow().scrollback;
            (scrollback.after(since_seq), scrollback.last_seq())
        };
        let news = stream::unfold(Some((self.state.clone(), seen)), |position| async {
            let (mut changes, seen) = position?;
            let has_news =
                |state: &State| state.scrollback.last_seq() > seen || state.description.exit.is_some();
            let state = changes.wait_for(has_news).await.ok()?;
            let (outputs, exit) = (state.scrollback.after(seen), state.description.exit);
            let seen = state.scrollback.last_seq();
            drop(state);
            let news = outputs.into_iter().map(Kind::Output).chain(exit.map(Kind::Exit));
            Some((stream::iter(news), exit.is_none().then_some((changes, seen))))
        });
        let replay =
            [Kind::Replayed(past.len() as u32)].into_iter().chain(past.into_iter().map(Kind::Output));
        stream::iter(replay).chain(news.flatten())
    }
}

impl Driver {
    pub(super) async fn run(self, terminal: terminal::Terminal) {
        let (Self { state, inputs, hang_up }, terminal::Terminal { mut shell, keyboard, mut screen }) =
            (self, terminal);
        let exit = tokio::select! {
            exit = shell.exit() => exit,
            () = hang_up.cancelled() => Ok(None),
            // Neither ends the terminal: a shell may close its streams and go on.
            (_, _, ()) = async {
                tokio::join!(type_in(keyboard, inputs, &state), record(&mut screen, &state), std::future::pending())
            } => Ok(None),
        };
        if !hang_up.is_cancelled() {
            let _ = timeout(LAST_WORDS, record(&mut screen, &state)).await;
        }
        // An interactive shell ignores SIGTERM, but not the hang-up that this sends.
        drop(screen);
        shell.end().await;
        state.send_modify(|state| {
            let code = exit.inspect_err(|error| state.scrollback.push(format!("{error}\r\n"))).ok().flatten();
            state.description.exit = Some(TerminalExit { at_ms: now_ms(), code });
        });
    }
}

async fn record(screen: &mut Screen, state: &watch::Sender<State>) {
    while let Some(output) = screen.read().await {
        state.send_modify(|state| state.scrollback.push(output));
        // A program that never stops writing must not keep the thread.
        tokio::task::yield_now().await;
    }
}

/// Writing and resizing fail only once the shell has gone, which its exit reports.
async fn type_in(mut keyboard: Keyboard, mut inputs: mpsc::Receiver<Input>, state: &watch::Sender<State>) {
    while let Some(input) = inputs.recv().await {
        match input {
            Input::Text(text) => _ = keyboard.write(&text).await,
            Input::Resize(Size { columns, rows }) => {
                let _ = keyboard.resize(columns, rows);
                state.send_modify(|state| {
                    (state.description.cols, state.description.rows) = (columns.into(), rows.into())
                });
            }
        }
    }
}
