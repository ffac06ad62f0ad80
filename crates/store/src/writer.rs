//! Group commit: one connection writes for everyone, and one sync serves all who were waiting.
//!
//! A transaction writes its rows first, and then what is numbered: the change feed and notices. Where several
//! engines write, that second part is under one lock, which lasts until the commit. So numbers rise in the
//! order of commits, and a reader that follows them skips none.

use std::{sync::Arc, time::Duration};

use myelin_proto::Workspace;
use sqlx::{AnyConnection, Connection};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{Instant, sleep},
};

use crate::{
    Error, Result, Store, StoredToken, Topic,
    database::{Database, PING_LIMIT, POSTGRES_LOCK, within},
    feed, files, items, leases, log, notices, preferences, settings, tokens, workspaces,
};

/// Writes that can wait at once, and so the size of the largest group.
const QUEUE: usize = 1024;
/// How long a write waits for a server that is away. By then the lease is about to be given up.
const OUTAGE_LIMIT: Duration = Duration::from_secs(5);
const OUTAGE_RETRY: Duration = Duration::from_millis(50);
/// For a server that has gone silent inside a transaction. The fork of a long session must fit.
const TRANSACTION_LIMIT: Duration = Duration::from_secs(60);

pub(crate) enum Write {
    Session(Box<log::Rows>),
    Items { session_id: String, rows: Vec<items::ItemRow> },
    DeleteSession { id: String },
    File(files::FileWrite),
    Workspace(Workspace),
    Preference(preferences::PreferenceWrite),
    PutToken(StoredToken),
    DeleteToken { name: String },
    Notice(Vec<u8>),
    Settings(settings::SettingsWrite),
}

impl Write {
    fn adds_to_feed(&self) -> bool {
        match self {
            Self::Session(rows) => !rows.marks.is_empty() || rows.copy_of.is_some(),
            Self::Items { .. } | Self::DeleteSession { .. } => true,
            _ => false,
        }
    }

    fn notices(&self) -> &[Vec<u8>] {
        match self {
            Self::Session(rows) => &rows.notices,
            Self::Notice(notice) => std::slice::from_ref(notice),
            _ => &[],
        }
    }

    fn changes_settings(&self) -> bool {
        matches!(self, Self::PutToken(_) | Self::DeleteToken { .. } | Self::Settings(_))
    }
}

pub(crate) struct Request {
    write: Write,
    done: oneshot::Sender<Result<()>>,
}

pub struct Writer {
    database: Database,
    connection: AnyConnection,
    /// The connection must be replaced before it is used.
    is_broken: bool,
    /// The fencing number of this engine's lease, where the database is shared.
    lease: Option<i64>,
    requests: mpsc::Receiver<Request>,
    feed_head: watch::Sender<u64>,
    has_lineage: bool,
}

impl Store {
    pub(crate) async fn write(&self, write: Write) -> Result<()> {
        let (done, outcome) = oneshot::channel();
        self.writes.send(Request { write, done }).await.map_err(|_| Error::Closed)?;
        outcome.await.map_err(|_| Error::Closed)?
    }

    pub(crate) async fn with_writer(
        database: Database,
        mut connection: AnyConnection,
        lease: Option<i64>,
    ) -> Result<(Self, Writer)> {
        let (writes, requests) = mpsc::channel(QUEUE);
        let feed_head = watch::Sender::new(feed::head(&mut connection).await?);
        let store = Self {
            readers: database.readers(),
            is_shared: lease.is_some(),
            writes,
            feed_head: feed_head.clone(),
        };
        Ok((
            store,
            Writer { database, connection, is_broken: false, lease, requests, feed_head, has_lineage: false },
        ))
    }
}

impl Writer {
    /// Commits writes until every [`Store`] is gone.
    pub async fn run(mut self) {
        let mut group = Vec::new();
        while self.requests.recv_many(&mut group, QUEUE).await > 0 {
            // One write's failure must not be the others', so a failed group is tried again singly.
            let mut outage = None;
            let all_written = group.len() > 1 && self.attempt(&group, &mut outage).await.is_ok();
            for request in group.drain(..) {
                let outcome = if all_written {
                    Ok(())
                } else {
                    self.attempt(std::slice::from_ref(&request), &mut outage).await
                };
                let _ = request.done.send(outcome);
            }
        }
        if let Err(error) = self.connection.close().await {
            tracing::warn!(%error, "the store did not close cleanly");
        }
    }

    /// Once the database has not answered, the rest of the group fails with that `outage`, untried.
    async fn attempt(&mut self, writes: &[Request], outage: &mut Option<Arc<str>>) -> Result<()> {
        if let Some(cause) = outage {
            return Err(Error::Unreachable(cause.clone()));
        }
        let outcome = self.transact(writes).await;
        if let Err(Error::Unreachable(cause)) = &outcome {
            *outage = Some(cause.clone());
        }
        outcome
    }

    /// sqlx's own transactions lose count when SQLite rolls back by itself, as it may on a full disk.
    async fn transact(&mut self, group: &[Request]) -> Result<()> {
        let outcome = if self.database.is_postgres {
            self.commit_remotely(group).await
        } else {
            self.commit_locally(group).await
        };
        if outcome.is_err() && !self.is_broken {
            // This fails only if there is nothing left to roll back, or the next BEGIN will fail too.
            let _ = self.say("ROLLBACK", TRANSACTION_LIMIT).await;
        } else if let Ok(Some(head)) = outcome {
            self.has_lineage = true;
            feed::raise(&self.feed_head, head);
        }
        outcome.map(drop)
    }

    async fn commit_locally(&mut self, group: &[Request]) -> Result<Option<u64>> {
        sqlx::query("BEGIN").execute(&mut self.connection).await?;
        let head = self.fill(group).await?;
        sqlx::query("COMMIT").execute(&mut self.connection).await?;
        Ok(head)
    }

    /// Waits out a short absence of the server, since a failed commit stops its session's work.
    async fn commit_remotely(&mut self, group: &[Request]) -> Result<Option<u64>> {
        let deadline = Instant::now() + OUTAGE_LIMIT;
        let head = loop {
            let prepared = async {
                if self.is_broken {
                    self.connection = self.database.connect_writer().await?;
                    self.is_broken = false;
                }
                self.say("BEGIN", PING_LIMIT).await?;
                within(TRANSACTION_LIMIT, self.fill(group)).await
            };
            match prepared.await {
                Err(error) if self.is_broken || error.is_transient() => {
                    self.is_broken = true;
                    if Instant::now() > deadline {
                        return Err(Error::Unreachable(error.to_string().into()));
                    }
                    sleep(OUTAGE_RETRY).await;
                }
                prepared => break prepared?,
            }
        };
        // A server that does not answer this may have committed, so nothing can be tried again.
        let committed = self.say("COMMIT", TRANSACTION_LIMIT).await;
        committed.map(|()| head).map_err(|error| Error::Unreachable(error.to_string().into()))
    }

    async fn say(&mut self, statement: &'static str, limit: Duration) -> Result<()> {
        let said =
            within(limit, async { Ok(sqlx::query(statement).execute(&mut self.connection).await?) }).await;
        self.is_broken = said.is_err() && self.database.is_postgres;
        said.map(drop)
    }

    async fn fill(&mut self, group: &[Request]) -> Result<Option<u64>> {
        if let Some(lease) = self.lease {
            leases::fence(&mut self.connection, lease).await?;
        }
        for request in group {
            apply(&mut self.connection, &request.write).await?;
        }
        self.number(group).await
    }

    /// Gives the feed's new head, if it has one.
    async fn number(&mut self, group: &[Request]) -> Result<Option<u64>> {
        let (connection, writes) = (&mut self.connection, || group.iter().map(|request| &request.write));
        let adds_to_feed = writes().any(Write::adds_to_feed);
        if self.lease.is_some() {
            if writes().any(Write::changes_settings) {
                Topic::Settings.signal(&mut *connection).await?;
            }
            let notices: Vec<_> = writes().flat_map(Write::notices).collect();
            if adds_to_feed || !notices.is_empty() {
                Topic::News.signal(&mut *connection).await?;
                sqlx::query(POSTGRES_LOCK).execute(&mut *connection).await?;
            }
            for notice in notices {
                notices::write(connection, notice).await?;
            }
        }
        if !adds_to_feed {
            return Ok(None);
        }
        if !self.has_lineage {
            feed::begin_lineage(connection).await?;
        }
        for request in group {
            add_to_feed(connection, &request.write).await?;
        }
        feed::head(connection).await.map(Some)
    }
}

async fn apply(connection: &mut AnyConnection, write: &Write) -> Result<()> {
    match write {
        Write::Session(rows) => log::write(connection, rows).await,
        Write::Items { session_id, rows } => items::write(connection, session_id, rows).await,
        Write::DeleteSession { id } => log::delete(connection, id).await,
        Write::File(write) => files::write(connection, write).await,
        Write::Workspace(workspace) => workspaces::write(connection, workspace).await,
        Write::Preference(write) => preferences::write(connection, write).await,
        Write::PutToken(token) => tokens::write(connection, token).await,
        Write::DeleteToken { name } => tokens::delete(connection, name).await,
        Write::Settings(write) => settings::write(connection, write).await,
        Write::Notice(_) => Ok(()),
    }
}

async fn add_to_feed(connection: &mut AnyConnection, write: &Write) -> Result<()> {
    match write {
        Write::Session(rows) => {
            if let Some((original, _)) = &rows.copy_of {
                feed::copy(connection, original, &rows.session.id).await?;
            }
            for mark in &rows.marks {
                feed::write(connection, &rows.session.id, mark).await?;
            }
            Ok(())
        }
        Write::Items { session_id, .. } => feed::write(connection, session_id, &feed::Mark::Everything).await,
        Write::DeleteSession { id } => feed::delete(connection, id).await,
        _ => Ok(()),
    }
}
