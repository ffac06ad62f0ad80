//! The frames that a v1 client sends.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, atomic::Ordering},
};

use futures_util::future::join_all;
use myelin_proto::{
    AbortPromptRequest, CloseTerminalRequest, GetTerminalRequest, ResizeTerminalRequest,
    WatchTerminalRequest, WriteTerminalRequest,
};

use super::{Client, MAX_SUBSCRIPTIONS, check_names, parse, too_many_subscriptions};
use crate::{
    dialect::{
        transcript::Grade,
        v1::control::{Ack, AckPayload, Head, Request, Signal, Subscribe, Subscriptions},
    },
    error::{Code, Error},
    live::{
        hub::{EventWish, Receipt, Wish},
        outbox::Ending,
        view::Grades,
    },
    model::Time,
};

/// The ack's code for a bad `subscribe_v2` or `unsubscribe_v2`.
const BAD_TRANSCRIPT_REQUEST: u32 = 1;
const TOKEN_REFUSED: u32 = 40112;

impl Client<'_> {
    pub(super) async fn answer_v1(self, frame: &[u8]) {
        let Head { name, id } = match parse(frame) {
            Ok(head) => head,
            Err(error) => return self.complain(None, &error),
        };
        let outcome = match (&id, parse(frame)) {
            (_, Ok(Request::Pong {})) => return,
            (_, Err(error)) if error.field.as_deref() == Some("type") => {
                return self.complain(id.as_deref(), &error);
            }
            (_, Err(error)) => Err(error),
            (Some(id), Ok(request)) => self.carry_out(id, request).await,
            (None, Ok(_)) => Err(Error::invalid("id", "id: the frame needs a string id")),
        };
        match (outcome, &id) {
            (Ok(()), _) => {}
            (Err(error), None) => self.complain(None, &error),
            (Err(error), Some(id)) => {
                let code = if name.ends_with("_v2") { BAD_TRANSCRIPT_REQUEST } else { error.code() };
                self.send(&Ack::refusal(id, code, &error.message));
            }
        }
    }

    /// For a frame that cannot have an ack.
    fn complain(self, request_id: Option<&str>, error: &Error) {
        self.send(
            &Signal::Error { code: error.code(), msg: &error.message, fatal: false, request_id }
                .at(Time::now()),
        );
    }

    fn acknowledge(self, id: &str, payload: AckPayload<'_>) {
        self.send(&Ack::success(id, payload));
    }

    /// Has sent the ack, unless it fails.
    async fn carry_out(self, id: &str, request: Request) -> Result<(), Error> {
        match request {
            Request::ClientHello { token, subscriptions, cursors, agent_filter } => {
                self.hello(id, token, Subscribe { session_ids: subscriptions, cursors, agent_filter })
                    .await?;
            }
            Request::Subscribe(subscribe) => self.subscribe(id, false, subscribe).await?,
            Request::SubscribeV2 { session_id, transcript, transcript_since } => {
                self.set_grades(id, &session_id, transcript, transcript_since).await?;
            }
            Request::UnsubscribeV2 { session_id, agent_ids } => {
                self.drop_grades(id, session_id, agent_ids).await?
            }
            Request::Unsubscribe { session_ids } => {
                session_ids.iter().for_each(|session_id| self.connection.unsubscribe(session_id));
                self.acknowledge(id, AckPayload::Subscriptions(&Subscriptions::default()));
            }
            Request::Abort { session_id, prompt_id } => {
                let request = AbortPromptRequest { session_id, prompt_id: Some(prompt_id) };
                let at_seq =
                    self.connection.caller.engine.sessions().abort_prompt(request).await?.into_inner().seq;
                self.acknowledge(id, AckPayload::Aborted { aborted: true, at_seq });
            }
            Request::TerminalAttach { session_id, terminal_id, since_seq } => {
                self.attach_terminal(id, WatchTerminalRequest { session_id, terminal_id, since_seq }).await?;
            }
            Request::TerminalDetach { session_id, terminal_id } => {
                self.acknowledge(
                    id,
                    self.detach_terminal(GetTerminalRequest { session_id, terminal_id }).await?,
                );
            }
            Request::TerminalInput { session_id, terminal_id, data } => {
                let request = WriteTerminalRequest { session_id, terminal_id, data };
                self.acknowledge(id, self.write_terminal(request).await?);
            }
            Request::TerminalResize { session_id, terminal_id, cols, rows } => {
                let request = ResizeTerminalRequest { session_id, terminal_id, cols, rows };
                self.acknowledge(id, self.resize_terminal(request).await?);
            }
            Request::TerminalClose { session_id, terminal_id } => {
                self.acknowledge(
                    id,
                    self.close_terminal(CloseTerminalRequest { session_id, terminal_id }).await?,
                );
            }
            Request::Pong {} => {}
        }
        Ok(())
    }

    async fn hello(self, id: &str, token: Option<String>, subscribe: Subscribe) -> Result<(), Error> {
        if let Some(token) = token
            && let Err(error) = self.shared.authenticator.authenticate(token.as_bytes()).await
        {
            if error.kind != Code::Unauthenticated {
                return Err(error);
            }
            self.send(&Ack::refusal(id, TOKEN_REFUSED, "the token is not valid"));
            self.connection.outbox.close(Ending::Refused);
            return Ok(());
        }
        self.connection.has_client_hello.store(true, Ordering::Relaxed);
        self.subscribe(id, true, subscribe).await
    }

    async fn subscribe(self, id: &str, is_hello: bool, subscribe: Subscribe) -> Result<(), Error> {
        let Subscribe { mut session_ids, mut cursors, mut agent_filter } = subscribe;
        session_ids.sort_unstable();
        session_ids.dedup();
        if session_ids.len() > MAX_SUBSCRIPTIONS {
            return Err(too_many_subscriptions());
        }
        agent_filter.values().try_for_each(|agents| check_names("agent_filter", agents.iter()))?;
        let receipt = &self.receipt(id, is_hello, session_ids.len());
        let joins = session_ids.iter().map(|session_id| {
            let (cursor, agents) =
                (cursors.remove(session_id), agent_filter.remove(session_id).unwrap_or_default());
            self.change_view(session_id, receipt, move |wish| {
                (wish.cursor, wish.view.agents) = (cursor, agents)
            })
        });
        join_all(joins).await;
        Ok(())
    }

    async fn set_grades(
        self,
        id: &str,
        session_id: &str,
        grades: BTreeMap<String, Grade>,
        since: BTreeMap<String, u64>,
    ) -> Result<(), Error> {
        check_names("transcript", grades.keys())?;
        check_names("transcript_since", since.keys())?;
        let change = |wish: &mut EventWish| (wish.view.grades, wish.since) = (Grades(grades), since);
        self.change_view(session_id, &self.receipt(id, false, 1), change).await;
        Ok(())
    }

    async fn drop_grades(
        self,
        id: &str,
        session_id: String,
        agent_ids: Option<BTreeSet<String>>,
    ) -> Result<(), Error> {
        let Some(seat) = self.seat(&session_id) else {
            let sessions = Subscriptions { accepted: vec![session_id], ..Subscriptions::default() };
            self.acknowledge(id, AckPayload::Subscriptions(&sessions));
            return Ok(());
        };
        let mut grades = Grades::default();
        if let Some(agent_ids) = agent_ids {
            grades = seat.event_view().grades;
            grades.turn_off(agent_ids);
        }
        self.set_grades(id, &session_id, grades.0, BTreeMap::new()).await
    }

    fn receipt(self, id: &str, is_hello: bool, sessions: usize) -> Arc<Receipt> {
        Receipt::new(id, is_hello, sessions, self.connection.outbox.clone())
    }

    /// Whatever `change` leaves alone stays as the connection had it.
    async fn change_view(
        self,
        session_id: &str,
        receipt: &Arc<Receipt>,
        change: impl FnOnce(&mut EventWish),
    ) {
        let joined = self.join(session_id, |seat| {
            let view = seat.event_view();
            let mut wish = EventWish { earlier: view.grades.clone(), view, ..EventWish::default() };
            change(&mut wish);
            Wish::V1 { wish, receipt: receipt.clone() }
        });
        if let Err(error) = joined.await {
            receipt.refuse(session_id, error);
        }
    }
}
