//! Reading a `wire.jsonl`, whatever single lines of it are damaged.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use myelin_json::mend_surrogates;
use myelin_proto::MAX_IMPORT_BYTES;
use serde_json::Value;

use crate::record::{Line, Record};

/// A request holds the recording, and events that repeat most of it.
const MAX_FILE_BYTES: usize = MAX_IMPORT_BYTES / 2;
/// From 1970 to the year 5000. A time in milliseconds falls outside.
const SECONDS: Range<f64> = 0.0..1e11;
const CUT_SHORT: &str = "it is cut short";

#[derive(Debug, Default)]
pub struct Recording {
    pub records: Vec<Record>,
    pub bad_lines: Vec<BadLine>,
}

#[derive(Debug, PartialEq)]
pub struct BadLine {
    /// From 1.
    pub number: usize,
    pub problem: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("it is larger than {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error("it is one of Kimi Code's logs, which share only their name with Wire recordings")]
    KimiCode,
    #[error("it is not a Wire recording: line {}: {}", .0.number, .0.problem)]
    NotWire(BadLine),
}

impl Recording {
    /// Blocks.
    pub fn read(path: &Path) -> Result<Self, Unusable> {
        let mut bytes = Vec::new();
        if File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_FILE_BYTES {
            return Err(Unusable::TooLarge);
        }
        Self::parse(&bytes)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, Unusable> {
        // UTF-8 is left as bytes, so that damage counts against its own line alone.
        let bytes = match Encoding::for_bom(bytes) {
            Some((encoding, _)) if encoding != UTF_8 => {
                Cow::Owned(encoding.decode(bytes).0.into_owned().into_bytes())
            }
            bom => Cow::Borrowed(&bytes[bom.map_or(0, |(_, length)| length)..]),
        };
        let mut recording = Self::default();
        let lines = bytes
            .split(|byte| *byte == b'\n')
            .flat_map(|line| line.trim_ascii().split(|byte| *byte == b'\r'));
        for (line, number) in lines.zip(1..).filter(|(line, _)| !line.is_empty()) {
            match record(line) {
                Ok(record) => recording.records.extend(record),
                Err(_) if recording.records.is_empty() && is_kimi_codes(line) => {
                    return Err(Unusable::KimiCode);
                }
                Err(problem) => recording.bad_lines.push(BadLine { number, problem }),
            }
        }
        if recording.records.is_empty() && !recording.bad_lines.is_empty() {
            return Err(Unusable::NotWire(recording.bad_lines.swap_remove(0)));
        }
        Ok(recording)
    }
}

/// `None` for a header, whose version changes nothing in how lines are read.
fn record(line: &[u8]) -> Result<Option<Record>, String> {
    let line =
        str::from_utf8(line).map_err(|error| error.error_len().map_or(CUT_SHORT, |_| "it is not UTF-8"))?;
    match serde_json::from_str(&mend_surrogates(line)) {
        Err(error) if error.is_eof() => Err(CUT_SHORT.into()),
        Err(error) => Err(error.to_string().replace(" at line 1 column ", " at column ")),
        Ok(Line::Header(_)) => Ok(None),
        Ok(Line::Record(record)) if SECONDS.contains(&record.timestamp) => Ok(Some(*record)),
        Ok(Line::Record(_)) => Err("its timestamp is not in seconds since 1970".into()),
    }
}

fn is_kimi_codes(line: &[u8]) -> bool {
    serde_json::from_slice::<Value>(line)
        .is_ok_and(|line| line["type"].is_string() && line["time"].is_number())
}

#[cfg(test)]
mod tests {
    use super::*;

    const END: &str = r#"{"timestamp": 1.5, "message": {"type": "TurnEnd", "payload": {}}}"#;

    #[test]
    fn bad_lines_are_named_and_the_rest_is_kept() {
        let latin =
            b"{\"timestamp\": 1, \"message\": {\"type\": \"TextPart\", \"payload\": {\"text\": \"\xe9\"}}}";
        let milliseconds = END.replace("1.5", "1800000000000");
        let rest = format!("\r\n{milliseconds}\r\n{END}\r\n{}", &END[..20]);
        let file = [format!("\u{feff}{END}\r\n\r\n").as_bytes(), latin, rest.as_bytes()].concat();
        let recording = Recording::parse(&file).unwrap();
        let bad: Vec<_> = recording.bad_lines.iter().map(|bad| (bad.number, &bad.problem[..9])).collect();
        assert_eq!(
            (recording.records.len(), bad),
            (2, vec![(3, "it is not"), (4, "its times"), (6, "it is cut")])
        );
    }

    #[test]
    fn a_torn_character_costs_only_its_line_and_a_lone_surrogate_nothing() {
        let text =
            |text| END.replace("TurnEnd", "TextPart").replace("{}", &format!(r#"{{"text": "{text}"}}"#));
        let file = format!("{}\n{}\n{{\"鷺", text("\u{fffd}"), text(r"\ud83d"));
        let recording = Recording::parse(&file.as_bytes()[..file.len() - 1]).unwrap();
        assert_eq!(recording.records.len(), 2);
        assert_eq!(recording.bad_lines, [BadLine { number: 3, problem: CUT_SHORT.into() }]);
    }

    #[test]
    fn other_files_are_told_apart() {
        let log = br#"{"type": "metadata", "protocol_version": "1.4"}
            {"type": "note", "time": 1800000000000, "message": {"role": "user"}}"#;
        assert!(matches!(Recording::parse(log), Err(Unusable::KimiCode)));
        assert!(matches!(Recording::parse(b"a,b\n1,2\n"), Err(Unusable::NotWire(BadLine { number: 1, .. }))));
    }
}
