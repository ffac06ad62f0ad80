//! An engine's lease on a shared PostgreSQL database, and the sessions that it owns under it.
//!
//! A lease is a row, which ends by being deleted, and its sessions are then free. Every write locks that row
//! first, so none can commit once the lease has ended. All times are the database's.

use std::time::Duration;

use sqlx::{
    AnyConnection, ConnectOptions, Connection, Executor, PgPool,
    postgres::{PgConnectOptions, PgListener, PgPoolOptions},
};

use crate::{
    Error, Result, Store, Writer,
    database::{Database, POSTGRES_LOCK, POSTGRES_WRITER, remote_pool},
    schema,
};

/// How long a lease lasts after each renewal.
pub const LEASE: Duration = Duration::from_secs(7);
const SIGNAL: &str = "SELECT pg_notify($1, '')";
const CONNECTIONS: u32 = 4;
/// How many more sessions than another an engine takes before it passes new ones on, which costs a hop.
const SLACK: i64 = 4;

pub struct Applicant<'a> {
    /// Where other engines reach this one, if they can.
    pub address: &'a str,
    /// A random name for the new lease.
    pub token: &'a str,
    /// That of an engine that is known to be gone, whose lease need not be waited out.
    pub predecessor: &'a str,
}

pub struct Lease {
    number: i64,
    pool: PgPool,
    /// A renewal never waits behind other work.
    renewals: PgPool,
}

pub enum Holder {
    /// There is no such session.
    Missing,
    Nobody,
    Ourselves,
    Other {
        address: String,
    },
}

/// What a commit can wake other engines for.
#[derive(Clone, Copy, PartialEq)]
pub enum Topic {
    /// The change feed or the notices have grown.
    News,
    /// Tokens or settings files have changed.
    Settings,
    /// Engines have come or gone, or let sessions go.
    Members,
}

impl Topic {
    const ALL: [Self; 3] = [Self::News, Self::Settings, Self::Members];

    fn channel(self) -> &'static str {
        match self {
            Self::News => "myelin_news",
            Self::Settings => "myelin_settings",
            Self::Members => "myelin_members",
        }
    }

    pub(crate) async fn signal(self, connection: &mut AnyConnection) -> Result<()> {
        sqlx::query(SIGNAL).bind(self.channel()).execute(connection).await?;
        Ok(())
    }
}

/// Wake-ups, which may be lost. What they announce is in the tables.
pub struct Signals(PgListener);

impl Signals {
    pub async fn next(&mut self) -> Result<Topic> {
        let signal = self.0.recv().await?;
        Ok(Topic::ALL.into_iter().find(|topic| topic.channel() == signal.channel()).unwrap_or(Topic::News))
    }
}

pub(crate) fn pool(url: &str, size: u32) -> Result<PgPool> {
    let options = url.parse::<PgConnectOptions>()?.disable_statement_logging();
    let pool = remote_pool(PgPoolOptions::new(), size).after_connect(|connection, _| {
        Box::pin(async { connection.execute(POSTGRES_WRITER).await.map(drop) })
    });
    Ok(pool.connect_lazy_with(options))
}

impl Store {
    /// As [`Store::open`], for a PostgreSQL database that other engines may be using.
    pub async fn join(url: &str, applicant: Applicant<'_>) -> Result<(Self, Writer, Lease)> {
        let database = Database::postgres(url)?;
        let mut connection = database.connect_writer().await?;
        schema::migrate(&mut connection, true).await?;
        let number = apply_for_lease(&mut connection, applicant).await?;
        let lease = Lease { number, pool: pool(url, CONNECTIONS)?, renewals: pool(url, 1)? };
        let (store, writer) = Self::with_writer(database, connection, Some(number)).await?;
        Ok((store, writer, lease))
    }
}

async fn apply_for_lease(connection: &mut AnyConnection, applicant: Applicant<'_>) -> Result<i64> {
    let mut transaction = connection.begin().await?;
    let ended = sqlx::query("DELETE FROM engines WHERE token = $1").bind(applicant.predecessor);
    ended.execute(&mut *transaction).await?;
    sqlx::query(POSTGRES_LOCK).execute(&mut *transaction).await?;
    let query = sqlx::query_scalar(
        "INSERT INTO engines (number, token, address, expires_at)
         SELECT EXTRACT(EPOCH FROM clock_timestamp()) * 1e6, $1, $2, clock_timestamp() + make_interval(secs => $3)
         WHERE NOT EXISTS (SELECT 1 FROM engines WHERE expires_at > clock_timestamp() AND (address = '' OR $2 = ''))
         RETURNING number",
    );
    let query = query.bind(applicant.token).bind(applicant.address).bind(LEASE.as_secs_f64());
    let number = query.fetch_optional(&mut *transaction).await?.ok_or(Error::NotAlone)?;
    Topic::Members.signal(&mut transaction).await?;
    transaction.commit().await?;
    Ok(number)
}

impl Lease {
    /// Fails with [`Error::Fenced`] if the lease has ended.
    pub async fn renew(&self) -> Result<()> {
        let query = sqlx::query(
            "UPDATE engines SET expires_at = clock_timestamp() + make_interval(secs => $2) WHERE number = $1",
        );
        let renewed = query.bind(self.number).bind(LEASE.as_secs_f64()).execute(&self.renewals).await?;
        if renewed.rows_affected() == 1 { Ok(()) } else { Err(Error::Fenced) }
    }

    /// Tells the others to send no more sessions this way.
    pub async fn announce_drain(&self) -> Result<()> {
        self.change_members("UPDATE engines SET draining = TRUE WHERE number = $1").await
    }

    pub async fn end(&self) -> Result<()> {
        self.change_members("DELETE FROM engines WHERE number = $1").await
    }

    /// Ends the other engines' leases that have run out.
    pub async fn end_expired(&self) -> Result<()> {
        self.change_members(
            "DELETE FROM engines WHERE number IN
                 (SELECT number FROM engines WHERE number <> $1 AND expires_at < clock_timestamp() FOR UPDATE SKIP LOCKED)",
        )
        .await
    }

    async fn change_members(&self, statement: &'static str) -> Result<()> {
        if sqlx::query(statement).bind(self.number).execute(&self.pool).await?.rows_affected() > 0 {
            self.signal_members().await?;
        }
        Ok(())
    }

    async fn signal_members(&self) -> Result<()> {
        sqlx::query(SIGNAL).bind(Topic::Members.channel()).execute(&self.pool).await?;
        Ok(())
    }

    /// The addresses of the other engines that take sessions.
    pub async fn peers(&self) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(
            "SELECT address FROM engines
             WHERE number <> $1 AND address <> '' AND NOT draining AND expires_at > clock_timestamp()",
        );
        Ok(query.bind(self.number).fetch_all(&self.pool).await?)
    }

    /// The address of an engine that has just renewed its lease, and owns clearly fewer sessions than this one.
    pub async fn idler(&self) -> Result<Option<String>> {
        let query = sqlx::query_scalar(
            "SELECT address FROM engines, LATERAL (SELECT COUNT(*) AS owned FROM owners WHERE engine = number) AS load
             WHERE NOT draining AND expires_at > clock_timestamp() + make_interval(secs => $3 - 2)
                 AND owned + $2 <= (SELECT COUNT(*) FROM owners WHERE engine = $1)
             ORDER BY owned LIMIT 1",
        );
        Ok(query.bind(self.number).bind(SLACK).bind(LEASE.as_secs_f64()).fetch_optional(&self.pool).await?)
    }

    /// Keeps other engines from editing the settings files while the result lives.
    pub async fn lock_settings(&self) -> Result<impl Send + use<>> {
        let mut transaction = self.pool.begin().await?;
        sqlx::query("SELECT pg_advisory_xact_lock(120368058100079)").execute(&mut *transaction).await?;
        Ok(transaction)
    }

    pub async fn holder(&self, session_id: &str) -> Result<Holder> {
        let query = sqlx::query_as(
            "SELECT e.number, e.address FROM sessions s
             LEFT JOIN owners o ON o.session_id = s.id LEFT JOIN engines e ON e.number = o.engine WHERE s.id = $1",
        );
        let found: Option<(Option<i64>, Option<String>)> =
            query.bind(session_id).fetch_optional(&self.pool).await?;
        Ok(match found {
            None => Holder::Missing,
            Some((Some(number), _)) if number == self.number => Holder::Ourselves,
            Some((_, Some(address))) => Holder::Other { address },
            Some(_) => Holder::Nobody,
        })
    }

    /// False if someone owns it already.
    pub async fn claim(&self, session_id: &str) -> Result<bool> {
        let query =
            sqlx::query("INSERT INTO owners (session_id, engine) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        Ok(query.bind(session_id).bind(self.number).execute(&self.pool).await?.rows_affected() == 1)
    }

    pub async fn release(&self, session_ids: &[String]) -> Result<()> {
        let query = sqlx::query("DELETE FROM owners WHERE engine = $1 AND session_id = ANY($2)");
        query.bind(self.number).bind(session_ids).execute(&self.pool).await?;
        self.signal_members().await
    }

    /// Sessions that have work and no owner.
    pub async fn orphans(&self) -> Result<Vec<String>> {
        let query = "SELECT id FROM sessions WHERE busy = 1 AND NOT EXISTS (SELECT 1 FROM owners WHERE session_id = id)";
        Ok(sqlx::query_scalar(query).fetch_all(&self.pool).await?)
    }

    pub async fn signals(&self) -> Result<Signals> {
        let mut listener = PgListener::connect_with(&self.pool).await?;
        listener.listen_all(Topic::ALL.map(Topic::channel)).await?;
        Ok(Signals(listener))
    }
}

/// Keeps the lease from ending before the transaction does.
pub(crate) async fn fence(connection: &mut AnyConnection, lease: i64) -> Result<()> {
    let query = sqlx::query("SELECT 1 FROM engines WHERE number = $1 FOR KEY SHARE").bind(lease);
    query.fetch_optional(connection).await?.map(drop).ok_or(Error::Fenced)
}
