//! Group commit: one connection writes for everyone, and one sync serves all who were waiting.

use myelin_proto::Workspace;
use sqlx::{AnyConnection, Connection};
use tokio::sync::{mpsc, oneshot, watch};

use crate::{Error, Result, Store, StoredToken, feed, files, items, log, preferences, tokens, workspaces};

/// Writes that can wait at once, and so the size of the largest group.
const QUEUE: usize = 1024;

pub(crate) enum Write {
    Session(Box<log::Rows>),
    Items { session_id: String, rows: Vec<items::ItemRow> },
    DeleteSession { id: String },
    File(files::FileWrite),
    Workspace(Workspace),
    Preference(preferences::PreferenceWrite),
    PutToken(StoredToken),
    DeleteToken { name: String },
}

impl Write {
    fn adds_to_feed(&self) -> bool {
        match self {
            Self::Session(rows) => !rows.marks.is_empty(),
            Self::Items { .. } | Self::DeleteSession { .. } => true,
            _ => false,
        }
    }
}

pub(crate) struct Request {
    write: Write,
    done: oneshot::Sender<Result<()>>,
}

pub struct Writer {
    connection: AnyConnection,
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
}

impl Writer {
    pub(crate) fn new(
        connection: AnyConnection,
        head: u64,
    ) -> (mpsc::Sender<Request>, watch::Receiver<u64>, Self) {
        let (sender, requests) = mpsc::channel(QUEUE);
        let (feed_head, watcher) = watch::channel(head);
        (sender, watcher, Self { connection, requests, feed_head, has_lineage: false })
    }

    /// Commits writes until every [`Store`] is gone.
    pub async fn run(mut self) {
        let mut group = Vec::new();
        while self.requests.recv_many(&mut group, QUEUE).await > 0 {
            // One write's failure must not be the others', so a failed group is tried again singly.
            let all_written = group.len() > 1 && self.transact(&group).await.is_ok();
            for request in group.drain(..) {
                let outcome =
                    if all_written { Ok(()) } else { self.transact(std::slice::from_ref(&request)).await };
                let _ = request.done.send(outcome);
            }
        }
        if let Err(error) = self.connection.close().await {
            tracing::warn!(%error, "the store did not close cleanly");
        }
    }

    /// sqlx's own transactions lose count when SQLite rolls back by itself, as it may on a full disk.
    async fn transact(&mut self, group: &[Request]) -> Result<()> {
        let adds_to_feed = group.iter().any(|request| request.write.adds_to_feed());
        let connection = &mut self.connection;
        let outcome = async {
            sqlx::query("BEGIN").execute(&mut *connection).await?;
            if adds_to_feed && !self.has_lineage {
                feed::begin_lineage(connection).await?;
            }
            for request in group {
                apply(connection, &request.write).await?;
            }
            let head = if adds_to_feed { Some(feed::head(connection).await?) } else { None };
            sqlx::query("COMMIT").execute(&mut *connection).await?;
            Ok(head)
        }
        .await;
        if outcome.is_err() {
            // This fails only if there is nothing left to roll back.
            let _ = sqlx::query("ROLLBACK").execute(connection).await;
        } else if let Ok(Some(head)) = outcome {
            self.has_lineage = true;
            self.feed_head.send_replace(head);
        }
        outcome.map(drop)
    }
}

async fn apply(connection: &mut AnyConnection, write: &Write) -> Result<()> {
    match write {
        Write::Session(rows) => log::write(connection, rows).await,
        Write::Items { session_id, rows } => {
            items::write(connection, session_id, rows).await?;
            feed::write(connection, session_id, &feed::Mark::Everything).await
        }
        Write::DeleteSession { id } => log::delete(connection, id).await,
        Write::File(write) => files::write(connection, write).await,
        Write::Workspace(workspace) => workspaces::write(connection, workspace).await,
        Write::Preference(write) => preferences::write(connection, write).await,
        Write::PutToken(token) => tokens::write(connection, token).await,
        Write::DeleteToken { name } => tokens::delete(connection, name).await,
    }
}
