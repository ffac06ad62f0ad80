//! Uploads, attachments and kept versions of edited files, in chunks so that any size streams.

use myelin_proto::StoredFile;
use prost::Message;
use sqlx::AnyConnection;

use crate::{Result, Store, decode, seal, signed, writer::Write};

/// No chunk should be larger: sessions' commits wait behind it.
pub const CHUNK_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
pub enum Owner<'a> {
    Uploads,
    Session(&'a str),
}

impl<'a> Owner<'a> {
    fn key(self) -> &'a str {
        match self {
            Self::Uploads => "",
            Self::Session(id) => id,
        }
    }
}

pub(crate) struct FileWrite {
    owner: String,
    id: String,
    /// Each with its offset.
    chunks: Vec<(u64, Vec<u8>)>,
    then: Then,
}

enum Then {
    AwaitMore,
    Finish(StoredFile),
    Delete,
}

impl Store {
    async fn write_file(
        &self,
        owner: Owner<'_>,
        id: &str,
        chunks: Vec<(u64, Vec<u8>)>,
        then: Then,
    ) -> Result<()> {
        self.write(Write::File(FileWrite { owner: owner.key().to_owned(), id: id.to_owned(), chunks, then }))
            .await
    }

    /// The file cannot be found until [`Self::finish_file`].
    pub async fn put_chunk(&self, owner: Owner<'_>, id: &str, start: u64, bytes: Vec<u8>) -> Result<()> {
        self.write_file(owner, id, vec![(start, bytes)], Then::AwaitMore).await
    }

    /// Writes the bytes that end the file, which may be all of it, and makes it findable.
    pub async fn finish_file(&self, owner: Owner<'_>, file: &StoredFile, last: &[u8]) -> Result<()> {
        let starts = (file.size.saturating_sub(last.len() as u64)..).step_by(CHUNK_BYTES);
        let chunks = starts.zip(last.chunks(CHUNK_BYTES).map(<[u8]>::to_vec)).collect();
        self.write_file(owner, &file.id, chunks, Then::Finish(file.clone())).await
    }

    pub async fn delete_file(&self, owner: Owner<'_>, id: &str) -> Result<()> {
        self.write_file(owner, id, Vec::new(), Then::Delete).await
    }

    pub async fn file(&self, owner: Owner<'_>, id: &str) -> Result<Option<StoredFile>> {
        let query =
            sqlx::query("SELECT body FROM files WHERE owner = $1 AND id = $2").bind(owner.key()).bind(id);
        Ok(query.fetch_optional(&self.readers).await?.and_then(|row| decode(&row, 0)))
    }

    /// The bytes from `offset` to the end of their chunk. Empty at the end of the file.
    pub async fn read_chunk(&self, owner: Owner<'_>, id: &str, offset: u64) -> Result<Vec<u8>> {
        let query = "SELECT start, bytes FROM file_chunks WHERE owner = $1 AND id = $2 AND start <= $3
             ORDER BY start DESC LIMIT 1";
        let query = sqlx::query_as(query).bind(owner.key()).bind(id).bind(signed(offset));
        let (start, mut bytes): (i64, Vec<u8>) =
            query.fetch_optional(&self.readers).await?.unwrap_or_default();
        let before = usize::try_from(signed(offset) - start).unwrap_or(usize::MAX);
        bytes.drain(..before.min(bytes.len()));
        Ok(bytes)
    }

    /// `None` if the file is missing or not whole.
    pub async fn read_file(&self, owner: Owner<'_>, id: &str) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.file(owner, id).await? else { return Ok(None) };
        let query = "SELECT bytes FROM file_chunks WHERE owner = $1 AND id = $2 ORDER BY start";
        let chunks: Vec<Vec<u8>> =
            sqlx::query_scalar(query).bind(owner.key()).bind(id).fetch_all(&self.readers).await?;
        Ok(Some(chunks.concat()).filter(|bytes| bytes.len() as u64 == file.size))
    }
}

pub(crate) async fn write(connection: &mut AnyConnection, write: &FileWrite) -> Result<()> {
    let keyed =
        |statement: &'static str| sqlx::query(statement).bind(write.owner.as_str()).bind(write.id.as_str());
    for (start, bytes) in &write.chunks {
        let insert = keyed(
            "INSERT INTO file_chunks (owner, id, start, bytes) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
        );
        insert.bind(signed(*start)).bind(bytes.as_slice()).execute(&mut *connection).await?;
    }
    match &write.then {
        Then::AwaitMore => {}
        Then::Finish(file) => {
            let insert =
                keyed("INSERT INTO files (owner, id, body) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
            insert.bind(seal(file.encode_to_vec())).execute(connection).await?;
        }
        Then::Delete => {
            keyed("DELETE FROM files WHERE owner = $1 AND id = $2").execute(&mut *connection).await?;
            keyed("DELETE FROM file_chunks WHERE owner = $1 AND id = $2").execute(connection).await?;
        }
    }
    Ok(())
}
