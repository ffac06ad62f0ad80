//! From Kimi CLI's recordings to sessions.
//!
//! The engine gets typed events, and the recording itself for what they cannot hold.

mod calls;
mod find;
mod media;
mod plan;
mod read;
mod steps;
mod turns;

use myelin_proto::ImportSessionRequest;

pub use self::find::{recordings_in, work_dir_of};
pub use self::plan::{output_of, plan_of, questions_of};
pub use self::read::{BadLine, Recording, Unusable};
use crate::render::write_line;

impl Recording {
    /// `None` if the recording holds no turn.
    pub fn into_request(self, cwd: String) -> Option<ImportSessionRequest> {
        let mut recording = Vec::new();
        self.records.iter().for_each(|record| write_line(&mut recording, record));
        // The first record has a time in microseconds, and outlasts growing, copying and renaming.
        // A fork shares it, and the engine tells the two apart by their records.
        let identity = recording.split(|byte| *byte == b'\n').next().unwrap_or_default().to_vec();
        let (events, files) = turns::convert(self.records);
        (!events.is_empty()).then_some(ImportSessionRequest { identity, cwd, events, files, recording })
    }
}
