//! Kimi CLI's folders: `sessions/<MD5 of the work folder's path>/<session>/wire.jsonl`.

use std::fs;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use md5::{Digest, Md5};
use serde::Deserialize;

use crate::record::FILE_NAME;

/// Blocks. A subagent's own file is left out, since its parent's recording holds its events.
pub fn recordings_in(folder: &Path) -> impl Iterator<Item = Result<PathBuf, ignore::Error>> {
    let is_of_subagents =
        |path: &Path| path.ends_with("subagents") && path.with_file_name(FILE_NAME).exists();
    let walk = WalkBuilder::new(folder)
        .standard_filters(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(move |entry| !is_of_subagents(entry.path()))
        .build();
    let is_recording = |path: &PathBuf| path.to_string_lossy().ends_with(FILE_NAME) && path.is_file();
    walk.map(|entry| entry.map(ignore::DirEntry::into_path))
        .filter(move |path| path.as_ref().map_or(true, is_recording))
}

/// Blocks. The folder that a recording was made in, if `kimi.json` still lists it and it still exists.
pub fn work_dir_of(recording: &Path) -> Option<String> {
    #[derive(Deserialize)]
    struct Index {
        work_dirs: Vec<WorkDir>,
    }
    #[derive(Deserialize)]
    struct WorkDir {
        path: String,
    }

    let recording = recording.canonicalize().ok()?;
    let hash = recording.ancestors().nth(2)?.file_name()?;
    let index = fs::read(recording.ancestors().nth(4)?.join("kimi.json")).ok()?;
    let mut paths = serde_json::from_slice::<Index>(&index).ok()?.work_dirs.into_iter().map(|dir| dir.path);
    paths.find(|path| *hash == *hex::encode(Md5::digest(path)) && Path::new(path).is_dir())
}
