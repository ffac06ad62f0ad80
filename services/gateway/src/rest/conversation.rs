//! Reads as many of a session's turns as a page of messages takes.

use myelin_proto::{
    GetPromptRequest, GetTimelineRequest, MAIN_AGENT, MAX_PAGE_TURNS, Session, SessionState,
    get_timeline_request::Cursor,
};
use serde::Serialize;
use utoipa::ToSchema;

use super::message::{self, Entry, Message, Place, Role};
use crate::{
    engine::Engine,
    error::{Code, Error},
};

/// A turn may hold two messages or hundreds, so the first read is small and sizes the next.
const FIRST_READ_TURNS: usize = 16;

/// The newest `limit` messages that match.
#[derive(Default)]
pub(super) struct Selection {
    pub limit: usize,
    pub before: Option<Place>,
    pub after: Option<Place>,
    pub role: Option<Role>,
}

impl Selection {
    fn admits(&self, entry: &Entry) -> bool {
        self.before.is_none_or(|before| entry.place < before)
            && self.after.is_none_or(|after| entry.place > after)
            && self.role.is_none_or(|role| entry.role() == role)
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct MessagePage<'a> {
    pub items: Vec<Message<'a>>,
    has_more: bool,
}

/// An unbroken run of the main agent's turns, which grows towards the past.
pub(super) struct Conversation<'a> {
    engine: &'a Engine,
    session_id: &'a str,
    /// Newest first.
    reads: Vec<SessionState>,
}

impl<'a> Conversation<'a> {
    pub(super) fn new(engine: &'a Engine, session_id: &'a str) -> Self {
        Self { engine, session_id, reads: Vec::new() }
    }

    /// Starts at the turn that holds the message `id`, and gives its place, if there is such a message.
    pub(super) async fn seek(&mut self, id: &str) -> Result<Option<Place>, Error> {
        let Some(turn) = self.locate(id).await? else { return Ok(None) };
        self.read(Some(Cursor::FromTurn(turn)), 1).await?;
        let place = self.entries().find(|entry| entry.id(self.session_id) == id).map(|entry| entry.place);
        if place.is_none() {
            self.reads.clear();
        }
        Ok(place)
    }

    /// Reads on until the page is full and it is known whether there is more.
    pub(super) async fn fill(&mut self, selection: &Selection) -> Result<(), Error> {
        if self.reads.is_empty() {
            self.read(None, FIRST_READ_TURNS.min(selection.limit / 2 + 1)).await?;
        }
        let floor = selection.after.map_or(0, |after| after.turn);
        let (mut found, mut turns_read) = (0, 0);
        while let Some(last) = self.reads.last().and_then(|state| state.agent(MAIN_AGENT))
            && let Some(oldest) = last.turns.first().map(|turn| turn.number).filter(|oldest| *oldest > floor)
        {
            found += message::entries(last).filter(|entry| selection.admits(entry)).count();
            turns_read += last.turns.len();
            if found > selection.limit || selection.role == Some(Role::System) {
                break;
            }
            let likely = ((selection.limit + 1 - found) * turns_read).div_ceil(found.max(1));
            let wanted = likely.min(turns_read * FIRST_READ_TURNS).min((oldest - floor) as usize);
            self.read(Some(Cursor::BeforeTurn(oldest)), wanted).await?;
        }
        Ok(())
    }

    /// Newest first.
    pub(super) fn page(&self, selection: &Selection) -> MessagePage<'_> {
        let mut matches = self.entries().filter(|entry| selection.admits(entry));
        let items =
            matches.by_ref().take(selection.limit).map(|entry| entry.render(self.session_id)).collect();
        MessagePage { items, has_more: matches.next().is_some() }
    }

    pub(super) fn message(&self, place: Place) -> Option<Message<'_>> {
        self.entries().find(|entry| entry.place == place).map(|entry| entry.render(self.session_id))
    }

    /// The session as it was when the newest of the turns were read.
    pub(super) fn state(&self) -> Result<(&SessionState, &Session), Error> {
        let found = self.reads.first().and_then(|state| Some((state, state.session.as_ref()?)));
        found.ok_or_else(|| Error::new(Code::Internal, "the engine sent no session"))
    }

    /// The number of the turn that held the message `id`. After an undo, another turn may have it.
    async fn locate(&self, id: &str) -> Result<Option<u32>, Error> {
        if let Some(turn) = message::turn_of(self.session_id, id) {
            return Ok(Some(turn));
        }
        let request = GetPromptRequest { session_id: self.session_id.to_owned(), prompt_id: id.to_owned() };
        match self.engine.sessions().get_prompt(request).await.map_err(Error::from) {
            Ok(found) => {
                let found = found.into_inner();
                let prompt = found.prompt.filter(|_| found.agent_id == MAIN_AGENT);
                Ok(prompt.and_then(|prompt| prompt.turn))
            }
            Err(error) if error.kind == Code::PromptNotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn read(&mut self, cursor: Option<Cursor>, turns: usize) -> Result<(), Error> {
        let request = GetTimelineRequest {
            session_id: self.session_id.to_owned(),
            page_size: turns.min(MAX_PAGE_TURNS as usize) as u32,
            cursor,
            ..Default::default()
        };
        let page = self.engine.sessions().get_timeline(request).await?.into_inner();
        self.reads.push(page.state.unwrap_or_default());
        Ok(())
    }

    fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.reads.iter().filter_map(|state| state.agent(MAIN_AGENT)).flat_map(message::entries)
    }
}
