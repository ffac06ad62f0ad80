//! The index on disk: opening or replacing it, committing to it, and merging its segments. It all blocks.

mod schema;
mod snapshot;

use std::{
    collections::HashSet,
    fs::{self, DirBuilder},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use myelin_proto::{FeedCursor, TextUnit};
use tantivy::{
    IndexReader, IndexSettings, IndexWriter, ReloadPolicy, Result, TantivyError, Term,
    directory::MmapDirectory,
    index::SegmentId,
    indexer::{IndexWriterOptions, LogMergePolicy, MergeCandidate, MergePolicy, NoMergePolicy},
};

use self::schema::{FORMAT, Fields};
pub(crate) use self::snapshot::Snapshot;
use crate::document::Document;

const WRITER_BYTES: usize = 48 << 20;
/// Hits are scattered, and each costs the decompression of its block.
const STORE_BLOCK_BYTES: usize = 4 << 10;
const CACHED_STORE_BLOCKS: usize = 8;

pub(crate) struct Index {
    files: tantivy::Index,
    directory: MmapDirectory,
    fields: Fields,
    reader: IndexReader,
    /// Held only while there is something to write, since it has threads and a heap.
    writer: Option<IndexWriter>,
    /// Started here and not by the writer, which could not say whether it is idle.
    merges: FuturesUnordered<BoxFuture<'static, (Vec<SegmentId>, bool)>>,
    merging: HashSet<SegmentId>,
    cursor: FeedCursor,
}

impl Index {
    /// Starts afresh if what is there is missing, damaged or outdated.
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        if !folder.try_exists()? {
            return Self::create(folder);
        }
        Self::verified(folder).or_else(|error| {
            tracing::warn!(%error, "rebuilding the search index");
            Self::create(folder)
        })
    }

    /// Replaces whatever is there with an empty index.
    pub(crate) fn create(folder: &Path) -> Result<Self> {
        if folder.try_exists()? {
            fs::remove_dir_all(folder)?;
        }
        DirBuilder::new().mode(0o700).create(folder)?;
        let (fields, schema) = Fields::with_schema();
        let settings = IndexSettings {
            docstore_blocksize: STORE_BLOCK_BYTES,
            docstore_compress_dedicated_thread: false,
            ..IndexSettings::default()
        };
        let directory = MmapDirectory::open(folder)?;
        let files = tantivy::Index::create(directory.clone(), schema, settings)?;
        Self::new(files, directory, fields, FeedCursor::default())
    }

    fn verified(folder: &Path) -> Result<Self> {
        let unfit = |why: &str| TantivyError::InternalError(why.to_owned());
        let directory = MmapDirectory::open(folder)?;
        let (files, (fields, schema)) = (tantivy::Index::open(directory.clone())?, Fields::with_schema());
        let meta = files.load_metas()?;
        let cursor = match &meta.payload {
            None if meta.segments.is_empty() => Some(FeedCursor::default()),
            payload => payload.as_deref().and_then(read_payload),
        };
        let cursor =
            cursor.filter(|_| meta.schema == schema).ok_or_else(|| unfit("it has another format"))?;
        if !files.validate_checksum()?.is_empty() {
            return Err(unfit("a file does not match its checksum"));
        }
        Self::new(files, directory, fields, cursor)
    }

    fn new(
        files: tantivy::Index,
        directory: MmapDirectory,
        fields: Fields,
        cursor: FeedCursor,
    ) -> Result<Self> {
        schema::register_tokenizers(files.tokenizers());
        let reader = files.reader_builder().reload_policy(ReloadPolicy::Manual);
        let reader = reader.doc_store_cache_num_blocks(CACHED_STORE_BLOCKS).try_into()?;
        let (merges, merging) = Default::default();
        Ok(Self { files, directory, fields, reader, writer: None, merges, merging, cursor })
    }

    /// That of the last commit.
    pub(crate) fn cursor(&self) -> FeedCursor {
        self.cursor
    }

    pub(crate) fn snapshot(&self) -> Result<Snapshot> {
        Snapshot::new(self.reader.searcher(), self.fields)
    }

    /// Keeps the units and the cursor together, or neither. After a failure the index must be opened again.
    pub(crate) fn commit(&mut self, units: Vec<TextUnit>, cursor: FeedCursor) -> Result<()> {
        let fields = self.fields;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            absent => absent.insert(open_writer(&self.files)?),
        };
        for unit in without_replaced(units) {
            writer.delete_term(match unit.session_gone {
                true => Term::from_field_text(fields.session, &unit.session_id),
                false => fields.unit_term(&unit.session_id, &unit.agent_id, unit.turn),
            });
            for document in Document::all_in(unit) {
                writer.add_document(fields.encode(&document))?;
            }
        }
        let mut commit = writer.prepare_commit()?;
        commit.set_payload(&format!("{FORMAT} {} {}", cursor.lineage, cursor.number));
        commit.commit()?;
        self.cursor = cursor;
        self.take_up_segments()
    }

    pub(crate) fn is_merging(&self) -> bool {
        !self.merges.is_empty()
    }

    /// Waits for a merge to end. Dropping the future loses nothing.
    pub(crate) async fn merged(&mut self) -> Result<()> {
        let Some((segments, succeeded)) = self.merges.next().await else { return Ok(()) };
        self.merging.retain(|segment| !segments.contains(segment));
        // A failed merge leaves its segments as they were, and the next commit tries again.
        if succeeded { self.take_up_segments() } else { Ok(()) }
    }

    pub(crate) fn has_writer(&self) -> bool {
        self.writer.is_some()
    }

    /// Nothing touches the folder afterwards, until the next commit.
    pub(crate) async fn close_writer(&mut self) {
        while self.merges.next().await.is_some() {}
        self.merging.clear();
        self.writer = None;
    }

    fn take_up_segments(&mut self) -> Result<()> {
        self.reader.reload()?;
        // tantivy remembers every file that it has ever mapped, until it is asked about them.
        self.directory.get_cache_info();
        let Some(writer) = &mut self.writer else { return Ok(()) };
        let mut free = self.files.searchable_segment_metas()?;
        free.retain(|segment| !self.merging.contains(&segment.id()));
        for MergeCandidate(segments) in merge_policy().compute_merge_candidates(&free) {
            self.merging.extend(&segments);
            self.merges.push(writer.merge(&segments).map(|outcome| (segments, outcome.is_ok())).boxed());
        }
        Ok(())
    }
}

fn read_payload(payload: &str) -> Option<FeedCursor> {
    let (lineage, number) = payload.strip_prefix(&format!("{FORMAT} "))?.split_once(' ')?;
    Some(FeedCursor { lineage: lineage.parse().ok()?, number: number.parse().ok()? })
}

fn open_writer(files: &tantivy::Index) -> Result<IndexWriter> {
    // With two threads, small merges go on beside a large one.
    let options = IndexWriterOptions::builder().memory_budget_per_thread(WRITER_BYTES).num_merge_threads(2);
    let writer = files.writer_with_options(options.build())?;
    writer.set_merge_policy(Box::new(NoMergePolicy));
    Ok(writer)
}

/// By default a segment of a few documents would be merged into one of ten thousand, over and over.
fn merge_policy() -> LogMergePolicy {
    let mut policy = LogMergePolicy::default();
    policy.set_min_layer_size(32);
    policy.set_level_log_size(2.5);
    policy.set_min_num_segments(6);
    policy.set_max_docs_before_merge(200_000);
    policy.set_del_docs_ratio_before_merge(0.25);
    policy
}

/// A turn's prompt and the finished turn usually arrive between two commits.
fn without_replaced(mut units: Vec<TextUnit>) -> Vec<TextUnit> {
    let mut later = HashSet::new();
    units.reverse();
    units.retain(|unit| {
        later.insert((unit.session_id.clone(), unit.agent_id.clone(), unit.turn)) || unit.session_gone
    });
    units.reverse();
    units
}
