//! Reverse calls: the tools and hooks that other programs lend a session, and the calls that wait on them.

mod offer;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Instant,
};

use futures_util::future::join_all;
use myelin_proto::{
    ContentPart, HookAnswer, HooksEnded, HooksStarted, LentHookCall, LentToolCall, ToolAnswer,
    lend_response::Kind,
};
use myelin_tools::hooks::Event;
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use self::offer::Hook;
pub(crate) use self::offer::Tool;
use crate::{agent::ToolResult, limits, site::Site};

/// How many messages can wait for a lender that does not read.
const QUEUE: usize = 1024;
const GONE: &str = "The program that lent this tool went away before it answered. \
    The call may have had some effect.";

/// One session's.
#[derive(Default)]
pub(crate) struct Lenders {
    all: Mutex<Vec<Arc<Lender>>>,
    /// That of the latest durable event, by which a lender puts news of hooks among the events.
    position: AtomicU64,
}

pub(crate) struct Lender {
    queue: mpsc::Sender<Kind>,
    /// Cancelled after its prompts are aborted, so that none slips past a hook that can no longer answer.
    pub(crate) gone: CancellationToken,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Taken away before the prompts that name it are aborted.
    id: Option<String>,
    tools: Vec<Arc<Tool>>,
    hooks: Vec<Arc<Hook>>,
    report_hooks: bool,
    last_call: u64,
    open: HashMap<u64, oneshot::Sender<Answer>>,
}

pub(crate) enum Answer {
    Tool(ToolAnswer),
    Hook(HookAnswer),
}

/// Tells the lender when a call is given up on.
struct OpenCall<'a>(&'a Lender, u64);

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        if self.0.state.lock().open.remove(&self.1).is_some() {
            self.0.tell(Kind::Withdrawn(self.1));
        }
    }
}

impl Lender {
    pub(crate) fn answer(&self, answer: Answer) {
        let (Answer::Tool(ToolAnswer { call, .. }) | Answer::Hook(HookAnswer { call, .. })) = answer;
        if let Some(waiting) = self.state.lock().open.remove(&call) {
            let _ = waiting.send(answer);
        }
    }

    pub(crate) fn give_up_id(&self) -> Option<String> {
        self.state.lock().id.take()
    }

    /// For news that a lender who is not reading can do without.
    fn tell(&self, message: Kind) {
        let _ = self.queue.try_send(message);
    }

    /// `None` if the lender goes away first.
    async fn ask(&self, request: impl FnOnce(u64) -> Kind) -> Option<Answer> {
        let (waiting, answer) = oneshot::channel();
        let call = {
            let state = &mut *self.state.lock();
            state.last_call += 1;
            state.open.insert(state.last_call, waiting);
            OpenCall(self, state.last_call)
        };
        let exchange = async {
            // If the stream has ended, the lender is about to be gone.
            let _ = self.queue.send(request(call.1)).await;
            answer.await.ok()
        };
        self.gone.run_until_cancelled(exchange).await?
    }
}

impl Lenders {
    pub(crate) fn join(&self, id: Option<String>) -> (Arc<Lender>, mpsc::Receiver<Kind>) {
        let (queue, messages) = mpsc::channel(QUEUE);
        let lender = Arc::new(Lender {
            queue,
            gone: CancellationToken::new(),
            state: Mutex::new(State { id, ..State::default() }),
        });
        self.all.lock().push(lender.clone());
        (lender, messages)
    }

    pub(crate) fn reach(&self, position: u64) {
        self.position.store(position, Ordering::Relaxed);
    }

    fn present(&self) -> Vec<Arc<Lender>> {
        let mut lenders = self.all.lock();
        lenders.retain(|lender| !lender.gone.is_cancelled());
        lenders.clone()
    }

    pub(crate) fn tools(&self) -> Vec<Arc<Tool>> {
        self.present().iter().flat_map(|lender| lender.state.lock().tools.clone()).collect()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.present().is_empty()
    }

    pub(crate) fn has(&self, id: &str) -> bool {
        self.present().iter().any(|lender| lender.state.lock().id.as_deref() == Some(id))
    }

    pub(crate) fn has_hooks(&self) -> bool {
        self.present().iter().any(|lender| !lender.state.lock().hooks.is_empty())
    }

    pub(crate) fn hooks(&self, event: Event, target: &str) -> Vec<(Arc<Lender>, Arc<Hook>)> {
        let mut matching = Vec::new();
        if matches!(event, Event::SessionStart | Event::SessionEnd) {
            return matching;
        }
        for lender in self.present() {
            let state = lender.state.lock();
            let hooks =
                state.hooks.iter().filter(|hook| hook.event == event && hook.matcher.is_match(target));
            matching.extend(hooks.map(|hook| (lender.clone(), hook.clone())));
        }
        matching
    }

    /// Runs lent hooks beside so many commands, and gives the reason of the first that blocks.
    pub(crate) async fn run_hooks(
        &self,
        event: Event,
        target: &str,
        input_json: &str,
        lent: Vec<(Arc<Lender>, Arc<Hook>)>,
        (command_count, commands): (usize, impl Future<Output = Option<String>>),
    ) -> Option<String> {
        let (began, name) = (Instant::now(), event.name());
        let count = u32::try_from(lent.len() + command_count).unwrap_or(u32::MAX);
        let position = self.position.load(Ordering::Relaxed);
        self.report(Kind::HooksStarted(HooksStarted {
            event: name.into(),
            target: target.into(),
            count,
            position,
        }));
        let asked = lent.iter().map(|(lender, hook)| async move {
            let request = |call| {
                Kind::HookCall(LentHookCall {
                    call,
                    hook_id: hook.id.clone(),
                    event: name.into(),
                    target: target.into(),
                    input_json: input_json.into(),
                    position,
                })
            };
            match timeout(hook.timeout, lender.ask(request)).await.ok()?? {
                Answer::Hook(answer) => answer.block.map(|reason| event.explain_block(&reason)),
                Answer::Tool(_) => None,
            }
        });
        let (of_commands, of_lenders) = tokio::join!(commands, join_all(asked));
        let block = of_commands.or_else(|| of_lenders.into_iter().flatten().next());
        self.report(Kind::HooksEnded(HooksEnded {
            event: name.into(),
            target: target.into(),
            block: block.clone(),
            position: self.position.load(Ordering::Relaxed),
            duration_ms: u64::try_from(began.elapsed().as_millis()).unwrap_or(u64::MAX),
        }));
        block
    }

    fn report(&self, message: Kind) {
        for lender in self.present().iter().filter(|lender| lender.state.lock().report_hooks) {
            lender.tell(message.clone());
        }
    }
}

pub(crate) async fn call_tool(site: &Site, request: LentToolCall) -> ToolResult {
    let lends_it =
        |lender: &Arc<Lender>| lender.state.lock().tools.iter().any(|tool| tool.name == request.name);
    let Some(lender) = site.lenders.present().into_iter().find(lends_it) else {
        return Err("The program that lent this tool has gone away, so the call did not run.".into()).into();
    };
    match lender.ask(|call| Kind::ToolCall(LentToolCall { call, ..request })).await {
        Some(Answer::Tool(answer)) => take_answer(site, answer).await,
        Some(Answer::Hook(_)) => Err("The program that lent this tool gave no result.".into()).into(),
        None => Err(GONE.into()).into(),
    }
}

async fn take_answer(site: &Site, answer: ToolAnswer) -> ToolResult {
    let ToolAnswer { mut content, is_error, detail_json, .. } = answer;
    let mut output = ContentPart::join_text(&content);
    if output.len() > limits::LENT_OUTPUT_BYTES {
        output.truncate(output.floor_char_boundary(limits::LENT_OUTPUT_BYTES));
        output += "\n[The rest was cut off.]";
    }
    if let Err(error) = site.take_in(&mut content).await {
        output += &format!("\n[Its media could not be kept: {error}]");
        content.clear();
    }
    let media = ContentPart::attachments(&content).cloned().collect();
    ToolResult { output, is_error, media, detail_json, ..ToolResult::default() }
}
