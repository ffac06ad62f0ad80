//! The methods that a client calls, and the one call that can be open.

use std::vec;

use futures_util::FutureExt;
use myelin_client::{reason_of, sessions};
use myelin_proto::{
    ContentPart, ErrorReason, Prompt, PromptState, SettingsPatch, SubmitPromptRequest, Terms,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tonic::Response;
use ulid::Ulid;

use super::rpc::{Code, Error, decode};
use super::waiting::Waiting;
use super::{Server, commands, input, session};
use crate::record::{Input, Record};
use crate::render::{self, COMMAND_KEY, plan_status};

/// How many records are replayed between two looks at the input.
const REPLAY_BURST: usize = 64;
const MOST_SUBMISSIONS: usize = 256;

pub(super) struct OpenCall {
    pub(super) id: Value,
    pub(super) work: Work,
}

pub(super) enum Work {
    Prompt(OwnPrompt),
    /// With its outcome, once it has ended.
    Compaction(Option<Result<Value, Error>>),
    Replay(Replay),
    Waiting(Waiting),
}

pub(super) struct OwnPrompt {
    pub(super) id: String,
    /// The slash command that it stands for.
    command: Option<String>,
    /// The engine has taken it.
    accepted: bool,
    /// Another client has steered it into the running turn.
    pub(super) joined: bool,
    pub(super) cancelled: bool,
}

pub(super) struct Replay {
    rest: vec::IntoIter<Record>,
    events: u64,
    requests: u64,
    cancelled: bool,
}

pub(super) struct Submitted {
    prompt_id: String,
    /// The id of the call, if that was `steer`.
    steer: Option<Value>,
    outcome: anyhow::Result<Prompt>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with user_input")]
struct InputParams {
    user_input: Input,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with enabled")]
struct PlanModeParams {
    enabled: bool,
}

pub(super) fn status(word: &str) -> Value {
    json!({"status": word})
}

fn new_prompt_id() -> String {
    format!("msg_{}", Ulid::generate())
}

impl Server {
    /// `None` if the response comes later.
    pub(super) async fn dispatch(
        &mut self,
        id: &Value,
        method: &str,
        params: Value,
    ) -> Result<Option<Value>, Error> {
        if self.call.is_some() && matches!(method, "initialize" | "prompt" | "replay") {
            return Err(Code::WrongState.saying("a turn or a replay is running; wait for it, or cancel it"));
        }
        match method {
            "initialize" => self.initialize(decode(params)?).await.map(Some),
            "prompt" => self.prompt(id, decode::<InputParams>(params)?.user_input).await,
            "steer" => self.steer(id, decode::<InputParams>(params)?.user_input).map(|()| None),
            "cancel" => self.cancel().await.map(|()| Some(json!({}))),
            "replay" => self.replay(id).await.map(|()| None),
            "set_plan_mode" => {
                let PlanModeParams { enabled } = decode(params)?;
                self.set_plan_mode(enabled).await?;
                Ok(Some(json!({"status": "ok", "plan_mode": enabled})))
            }
            _ => Err(Code::UnknownMethod.saying(format!("there is no method {method:?}"))),
        }
    }

    pub(super) fn finish_call(&mut self, outcome: Result<Value, Error>) {
        if let Some(call) = self.call.take() {
            // A client may read the file as soon as it has the response.
            self.journal.flush();
            self.output.respond(&call.id, outcome);
        }
    }

    async fn prompt(&mut self, id: &Value, user_input: Input) -> Result<Option<Value>, Error> {
        // The prompt would wait behind a turn that is waiting for one of these.
        self.send_requests(|_| true).await;
        if let Input::Text(text) = &user_input
            && let Some(command) = commands::parse(text)
        {
            return self.run_command(id, command).await;
        }
        let content = self.content_of(user_input)?;
        self.start_prompt(id, content, None);
        Ok(None)
    }

    fn content_of(&mut self, user_input: Input) -> Result<Vec<ContentPart>, Error> {
        let is_text = matches!(user_input, Input::Text(_));
        let content = input::content(user_input)?;
        self.text_of_parts = (!is_text).then(|| ContentPart::join_text(&content));
        Ok(content)
    }

    pub(super) fn start_prompt(&mut self, id: &Value, content: Vec<ContentPart>, command: Option<&str>) {
        let prompt_id = new_prompt_id();
        let own = OwnPrompt {
            id: prompt_id.clone(),
            command: command.map(str::to_owned),
            accepted: false,
            joined: false,
            cancelled: false,
        };
        self.call = Some(OpenCall { id: id.clone(), work: Work::Prompt(own) });
        let metadata_json = command.map(|command| json!({COMMAND_KEY: command}).to_string());
        self.submit(prompt_id, None, SubmitPromptRequest { content, metadata_json, ..Default::default() });
    }

    fn steer(&mut self, id: &Value, user_input: Input) -> Result<(), Error> {
        let is_prompting = matches!(self.call, Some(OpenCall { work: Work::Prompt(_), .. }));
        if !is_prompting && self.reader.renderer().running_prompt().is_none() {
            return Err(Code::WrongState.saying("no turn is running"));
        } else if matches!(self.call, Some(OpenCall { work: Work::Waiting(_), .. })) {
            return Err(Code::WrongState.saying("this client's prompt still waits behind another turn"));
        } else if self.submissions.len() >= MOST_SUBMISSIONS {
            return Err(Code::WrongState.saying("too much steered input is waiting"));
        }
        let request =
            SubmitPromptRequest { content: self.content_of(user_input)?, steer: true, ..Default::default() };
        self.submit(new_prompt_id(), Some(id.clone()), request);
        Ok(())
    }

    fn submit(&mut self, prompt_id: String, steer: Option<Value>, request: SubmitPromptRequest) {
        let request = SubmitPromptRequest {
            session_id: self.session.id.clone(),
            prompt_id: Some(prompt_id.clone()),
            settings: Some(SettingsPatch { model: self.model.clone(), ..SettingsPatch::default() }),
            client: Some(self.client.clone()),
            needs_media: true,
            terms: Some(Terms { withheld_tools: self.capabilities.withheld_tools(), ..self.terms.clone() }),
            ..request
        };
        let mut engine = self.engine.clone();
        let submission = async move {
            let outcome = match engine
                .call(|link| async { sessions(link).submit_prompt(request.clone()).await })
                .await
            {
                // An earlier attempt got through.
                Err(error) if reason_of(&error) == Some(ErrorReason::PromptIdInUse) => Ok(Prompt::default()),
                answer => answer.map(|accepted| accepted.prompt.unwrap_or_default()),
            };
            Submitted { prompt_id, steer, outcome }
        };
        self.submissions.push_back(submission.boxed_local());
    }

    pub(super) async fn take_submitted(&mut self, Submitted { prompt_id, steer, outcome }: Submitted) {
        if let Some(id) = steer {
            let outcome = outcome.map_err(Error::from).and_then(|prompt| match prompt.state() {
                PromptState::Blocked => Err(Code::WrongState.saying("a hook blocked the input")),
                _ => Ok(status("steered")),
            });
            return self.output.respond(&id, outcome);
        }
        let own = match &mut self.call {
            Some(OpenCall { work: Work::Prompt(own), .. }) if own.id == prompt_id => own,
            // Its turn is over already.
            _ => return,
        };
        own.accepted = true;
        let outcome = match outcome {
            Ok(_) if own.cancelled => self.cancel_call().await,
            outcome => outcome.map(drop),
        };
        let Err(error) = outcome else { return };
        let outcome = match (reason_of(&error), &self.call) {
            (
                Some(ErrorReason::SkillNotFound | ErrorReason::SkillNotForUsers),
                Some(OpenCall { work: Work::Prompt(OwnPrompt { command: Some(command), .. }), .. }),
            ) => {
                let turn = commands::answer(command, error.to_string());
                return self.wait_with(Waiting::Turn(turn));
            }
            _ => Err(error.into()),
        };
        self.finish_call(outcome);
    }

    async fn cancel(&mut self) -> Result<(), Error> {
        let has_joined = matches!(&self.call, Some(OpenCall { work: Work::Prompt(own), .. }) if own.joined);
        match self.reader.renderer().running_prompt() {
            _ if self.call.is_some() && !has_joined => Ok(self.cancel_call().await?),
            Some(_) => Ok(self.engine.abort(&self.session.id, None).await?),
            None => Err(Code::WrongState.saying("no turn is running")),
        }
    }

    /// The call then ends by itself.
    pub(super) async fn cancel_call(&mut self) -> anyhow::Result<()> {
        match self.call.as_mut().map(|call| &mut call.work) {
            None => {}
            Some(Work::Replay(replay)) => replay.cancelled = true,
            Some(Work::Compaction(_)) => self.engine.abort(&self.session.id, None).await?,
            Some(Work::Waiting(_)) => self.wait_with(Waiting::Cancelled),
            // The turn is another client's, and goes on.
            Some(Work::Prompt(own)) if own.joined => self.wait_with(Waiting::Cancelled),
            Some(Work::Prompt(own)) => {
                own.cancelled = true;
                if own.accepted {
                    self.engine.abort(&self.session.id, Some(own.id.clone())).await?;
                } else {
                    self.block_prompt_hooks().await;
                }
            }
        }
        Ok(())
    }

    /// Whether the open call is a prompt that was cancelled before the engine took it.
    pub(super) fn is_taking_back(&self) -> bool {
        matches!(&self.call, Some(OpenCall { work: Work::Prompt(own), .. }) if own.cancelled && !own.accepted)
    }

    pub(super) async fn set_plan_mode(&mut self, enabled: bool) -> anyhow::Result<()> {
        // With no change there is no event, but the client still expects to be told.
        if self.reader.renderer().plan_mode() == enabled {
            self.output.send(&plan_status(enabled));
        }
        let patch = SettingsPatch { plan_mode: Some(enabled), ..SettingsPatch::default() };
        session::change_settings(&mut self.engine, &self.session.id, patch).await?;
        self.sync().await
    }

    async fn replay(&mut self, id: &Value) -> Result<(), Error> {
        self.sync().await?;
        let read = |link| async { render::records(link, &self.session.id).await.map(Response::new) };
        let rest = self.engine.call(read).await?.into_iter();
        let replay = Replay { rest, events: 0, requests: 0, cancelled: false };
        self.call = Some(OpenCall { id: id.clone(), work: Work::Replay(replay) });
        Ok(())
    }

    pub(super) fn replay_some(&mut self) {
        let Some(OpenCall { work: Work::Replay(replay), .. }) = &mut self.call else { return };
        for Record { message, .. } in
            replay.rest.by_ref().take(if replay.cancelled { 0 } else { REPLAY_BURST })
        {
            *(if message.request_id().is_some() { &mut replay.requests } else { &mut replay.events }) += 1;
            self.output.send(&message);
        }
        if replay.cancelled || replay.rest.len() == 0 {
            let status = if replay.cancelled { "cancelled" } else { "finished" };
            let counts = json!({"status": status, "events": replay.events, "requests": replay.requests});
            self.finish_call(Ok(counts));
        }
    }
}
