//! Write: creates, overwrites or extends a file, in the conventions that it already has.

use std::borrow::Cow;
use std::io::{self, Read as _, Write as _};

use schemars::JsonSchema;
use serde::Deserialize;

use super::replace::{Claim, starts_with_crlf_line, with_crlf};
use super::{FileTool, Job};
use crate::call::{Arguments, require_text};
use crate::guard::Access;
use crate::text::{BYTE_ORDER_MARK, not_text};
use crate::{Call, Display, Outcome};

/// How much of the old file is read to learn its conventions.
const SAMPLE_BYTES: u64 = 16 << 10;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Write {
    path: String,
    content: String,
    /// Default overwrite.
    mode: Option<Mode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Overwrite,
    Append,
}

impl Arguments for Write {
    const NAME: &str = "Write";
    const DESCRIPTION: &str = "Write a whole file, creating its folders. To change part of one, use Edit.";

    fn into_call(self) -> Result<Call, String> {
        require_text("path", &self.path)?;
        super::call(self)
    }
}

impl Write {
    fn appends(&self) -> bool {
        self.mode == Some(Mode::Append)
    }
}

impl FileTool for Write {
    fn path(&self) -> &str {
        &self.path
    }

    fn access(&self) -> Access {
        Access::Write
    }

    fn describe(&self, path: String) -> (&'static str, Display) {
        let verb = if self.appends() { "Appending to" } else { "Writing" };
        (verb, Display::Write { path, content: self.content.clone() })
    }

    fn run(&self, job: &Job) -> io::Result<Outcome> {
        let claim = Claim::new(&job.target);
        let current = claim.current()?;
        let mut sample = Vec::new();
        if let Some(old) = &current {
            old.take(SAMPLE_BYTES).read_to_end(&mut sample)?;
        }
        if self.appends() && sample.contains(&0) {
            return Err(not_text());
        }
        let content = match starts_with_crlf_line(&sample) {
            Some(true) => Cow::Owned(with_crlf(&self.content)),
            _ => Cow::Borrowed(&self.content),
        };
        let change = job.change(claim, current.as_ref(), |new| {
            if let Some(mut old) = current.as_ref().filter(|_| self.appends()) {
                new.write_all(&sample)?;
                io::copy(&mut old, new)?;
            } else if sample.starts_with(BYTE_ORDER_MARK) && !content.as_bytes().starts_with(BYTE_ORDER_MARK)
            {
                new.write_all(BYTE_ORDER_MARK)?;
            }
            new.write_all(content.as_bytes())
        })?;
        let verb = if self.appends() { "Appended" } else { "Wrote" };
        let output = format!("{verb} {} bytes to {}.", content.len(), job.workspace.shorten(&job.target));
        Ok(Outcome { change, ..Outcome::success(output) })
    }
}
