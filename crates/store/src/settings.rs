//! The settings files of engines that share a database.

use sqlx::AnyConnection;

use crate::{Error, Result, Store, writer::Write};

pub struct SettingsFile {
    pub body: Vec<u8>,
    /// The file that a deployment last applied.
    pub seed: Vec<u8>,
}

/// Where a file's new contents come from.
pub enum Revision {
    /// A deployment applies them.
    Seed,
    ByHand,
    /// An edit of these contents, which fails with [`Error::Conflict`] if they have changed meanwhile.
    Of(Vec<u8>),
}

pub(crate) struct SettingsWrite {
    name: &'static str,
    body: Vec<u8>,
    revision: Revision,
}

impl Store {
    pub async fn settings_file(&self, name: &str) -> Result<Option<SettingsFile>> {
        let query = sqlx::query_as("SELECT body, seed FROM settings WHERE name = $1").bind(name);
        Ok(query.fetch_optional(&self.readers).await?.map(|(body, seed)| SettingsFile { body, seed }))
    }

    /// Changes when any file does.
    pub async fn settings_digest(&self) -> Result<Vec<u8>> {
        let query = "SELECT COALESCE(string_agg(sha256(body), '' ORDER BY name), '') FROM settings";
        Ok(sqlx::query_scalar(query).fetch_one(&self.readers).await?)
    }

    pub async fn put_settings_file(
        &self,
        name: &'static str,
        body: Vec<u8>,
        revision: Revision,
    ) -> Result<()> {
        self.write(Write::Settings(SettingsWrite { name, body, revision })).await
    }
}

pub(crate) async fn write(connection: &mut AnyConnection, write: &SettingsWrite) -> Result<()> {
    let (seed, expected) = match &write.revision {
        Revision::Seed => (Some(write.body.as_slice()), None),
        Revision::ByHand => (None, None),
        Revision::Of(old) => (None, Some(old.as_slice())),
    };
    let query = sqlx::query(
        "INSERT INTO settings (name, body, seed) VALUES ($1, $2, COALESCE($3, ''))
         ON CONFLICT (name) DO UPDATE SET body = $2, seed = COALESCE($3, settings.seed)
         WHERE settings.body = COALESCE($4, settings.body)",
    );
    let query = query.bind(write.name).bind(write.body.as_slice()).bind(seed).bind(expected);
    if query.execute(connection).await?.rows_affected() == 1 { Ok(()) } else { Err(Error::Conflict) }
}
