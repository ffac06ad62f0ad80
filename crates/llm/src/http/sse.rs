//! Server-sent events, as the HTML standard defines them, with a size limit and no allocation per event.
//!
//! The `sse-stream` crate cannot stand in for this. It fails a stream at any field that it does not know,
//! where the standard says to skip it. The `error:` line in which older llama.cpp servers report a context
//! overflow would become "invalid line", and the overflow would go unrecognised.

use std::borrow::Cow;
use std::mem::take;

use crate::Error;

const MAX_EVENT_BYTES: usize = 16 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(crate) struct Event<'a> {
    /// Empty unless the server named the event.
    pub(crate) name: &'a [u8],
    pub(crate) data: Cow<'a, str>,
}

#[derive(Default)]
pub(crate) struct Decoder {
    /// The start of a line whose end is in a later chunk.
    partial_line: Vec<u8>,
    /// The last line ended in CR, so an LF that follows belongs to it.
    after_cr: bool,
    fields: Fields,
    /// `fields` holds the event that was returned last.
    dispatched: bool,
}

impl Decoder {
    /// Consumes `input` up to the end of the next event, or all of it if no event ends there.
    pub(crate) fn next(&mut self, input: &mut &[u8]) -> Result<Option<Event<'_>>, Error> {
        if take(&mut self.dispatched) {
            self.fields.name.clear();
            self.fields.data.clear();
        }
        while let Some((&first, rest)) = input.split_first() {
            if take(&mut self.after_cr) && first == b'\n' {
                *input = rest;
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', input).unwrap_or(input.len());
            let (mut line, rest) = input.split_at(end);
            if self.fields.data.len() + self.partial_line.len() + line.len() > MAX_EVENT_BYTES {
                let limit = MAX_EVENT_BYTES >> 20;
                return Err(Error::rejected(format!("an event in the reply is larger than {limit} MiB")));
            }
            let Some((&terminator, rest)) = rest.split_first() else {
                self.partial_line.extend_from_slice(take(input));
                break;
            };
            *input = rest;
            self.after_cr = terminator == b'\r';
            if !self.partial_line.is_empty() {
                self.partial_line.extend_from_slice(line);
                line = &self.partial_line;
            }
            self.dispatched = self.fields.read(line);
            self.partial_line.clear();
            if self.dispatched {
                // The strict check is several times faster on valid text.
                let data = self.fields.data.trim_ascii();
                let data = str::from_utf8(data).map_or_else(|_| String::from_utf8_lossy(data), Cow::Borrowed);
                return Ok(Some(Event { name: &self.fields.name, data }));
            }
        }
        Ok(None)
    }
}

#[derive(Default)]
struct Fields {
    name: Vec<u8>,
    data: Vec<u8>,
}

impl Fields {
    /// Returns whether `line` completes an event.
    fn read(&mut self, line: &[u8]) -> bool {
        let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        if let Some(value) = line.strip_prefix(b"data:") {
            self.add_data(value);
        } else if let Some(value) = line.strip_prefix(b"event:") {
            value.trim_ascii().clone_into(&mut self.name);
        } else if let Some(value) = line.strip_prefix(b"error:") {
            // Not in the standard, but how older llama.cpp servers report a failure.
            self.name = b"error".to_vec();
            self.add_data(value);
        } else if line.is_empty() {
            if !self.data.trim_ascii().is_empty() {
                return true;
            }
            self.name.clear();
            self.data.clear();
        }
        false
    }

    fn add_data(&mut self, value: &[u8]) {
        self.data.extend_from_slice(value.strip_prefix(b" ").unwrap_or(value));
        self.data.push(b'\n');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_for_every_line_ending_and_chunk_size() {
        let stream = "\u{feff}data: 界\n\n:\n\nevent: lost\n\nid: 1\nodd\ndata:a\ndata: b\n\ndata:\n\n\
                      event: error\ndata: c\n\ndata: d\n\ndata: unfinished\n";
        for ending in ["\n", "\r\n", "\r"] {
            let stream = stream.replace('\n', ending);
            for size in 1..=stream.len() {
                let (mut decoder, mut events) = (Decoder::default(), Vec::new());
                for mut chunk in stream.as_bytes().chunks(size) {
                    while let Some(event) = decoder.next(&mut chunk).unwrap() {
                        events.push(format!("{}={}", event.name.escape_ascii(), event.data));
                    }
                }
                assert_eq!(events, ["=界", "=a\nb", "error=c", "=d"], "{ending:?} in chunks of {size}");
            }
        }
    }
}
