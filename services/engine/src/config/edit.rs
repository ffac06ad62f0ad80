//! Edits of the home's settings files, one at a time and all or nothing.

use std::{fs, io, path::Path, sync::Arc};

use myelin_proto::{ApiError, ErrorReason};
use serde_json::{Map, Value};

use super::{Config, ConfigFile, ConfigSource, document::Document};
use crate::{limits, notices::Notices};

/// The file that is being edited, and the settings that it had.
pub(crate) struct Draft<'a> {
    pub(super) old: &'a Config,
    pub(super) document: Document,
}

impl ConfigSource {
    /// Gives the settings that result. Blocks.
    pub(crate) fn edit(
        &self,
        notices: &Notices,
        change: impl FnOnce(&mut Draft) -> Result<(), ApiError>,
    ) -> Result<Arc<Config>, ApiError> {
        let mut known = self.text.lock();
        self.take_up(&mut known, notices);
        let old = self.current();
        let document = Document::parse(&known).filter(|_| old.problem.is_none());
        let document =
            document.ok_or_else(|| unusable(old.problem.as_deref().unwrap_or("config.toml is not TOML")))?;
        let mut draft = Draft { old: &old, document };
        change(&mut draft)?;
        let text = draft.document.into_text();
        if text != *known {
            ConfigFile::parse(&text).map_err(blame)?;
            replace_file(&self.home.config_file(), &text)?;
            self.take_up(&mut known, notices);
        }
        Ok(self.current())
    }

    /// For an edit of another settings file. Blocks.
    pub(crate) fn exclusively<T>(&self, edit: impl FnOnce() -> T) -> T {
        let _turn = self.text.lock();
        edit()
    }
}

impl Draft<'_> {
    /// Applies a caller's JSON merge patch.
    pub(crate) fn patch(&mut self, mut patch: Map<String, Value>) -> Result<(), ApiError> {
        self.old.drop_echoes(&mut patch);
        if let Some(Value::String(alias)) = patch.get("default_model")
            && !self.old.may_write_default(alias)?
        {
            patch.shift_remove("default_model");
        }
        self.merge(Value::Object(patch))
    }

    pub(super) fn merge(&mut self, patch: Value) -> Result<(), ApiError> {
        let merged = patch.as_object().map(|patch| self.document.merge(patch)).transpose();
        merged.map(drop).map_err(|problem| ApiError::invalid("", problem))
    }
}

/// The line that a problem names is in a text that the caller never sees.
fn blame(problem: String) -> ApiError {
    let placed = problem.strip_prefix("line ").and_then(|rest| rest.split_once(": "));
    let problem = placed.map_or(&*problem, |(_, rest)| rest);
    let (field, message) = problem.split_once(": ").unwrap_or(("", problem));
    ApiError::invalid(field, message)
}

pub(crate) fn unusable(problem: &str) -> ApiError {
    ApiError::new(ErrorReason::InvalidArgument, format!("the file must be mended by hand first: {problem}"))
}

/// Writes through a symbolic link, and keeps the file's mode. Blocks.
pub(crate) fn replace_file(path: &Path, text: &str) -> Result<(), ApiError> {
    if text.len() > limits::SETTINGS_FILE_BYTES {
        let message =
            format!("{} would be larger than {} bytes", path.display(), limits::SETTINGS_FILE_BYTES);
        return Err(ApiError::new(ErrorReason::LimitReached, message));
    }
    let write = || {
        if !path.is_symlink() && !path.try_exists()? {
            return myelin_service::write_atomically(path, text.as_bytes());
        }
        let target = path.canonicalize()?;
        let mode = fs::metadata(&target)?.permissions();
        if mode.readonly() {
            return Err(io::Error::other("it is read-only"));
        }
        myelin_service::write_atomically(&target, text.as_bytes())?;
        fs::set_permissions(&target, mode)
    };
    write().map_err(|error| {
        ApiError::new(ErrorReason::StorageFailed, format!("cannot write {}: {error}", path.display()))
    })
}
