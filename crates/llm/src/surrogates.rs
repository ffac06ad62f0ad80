//! Halves of UTF-16 surrogate pairs in JSON. A server that cuts its text by code units sends one half of an
//! emoji in one event and the other in the next, and neither is a string that can be read.

use std::borrow::Cow;
use std::ops::Range;

const HIGH: Range<u16> = 0xd800..0xdc00;
const LOW: Range<u16> = 0xdc00..0xe000;
/// The length of `\ud83d`.
const ESCAPE_BYTES: usize = 6;

#[derive(Default)]
pub(crate) struct Mender {
    /// The first half that ended a string in an earlier event.
    held: Option<u16>,
}

impl Mender {
    /// A first half that ends a string moves to the second half in a later event. Any other lone half
    /// becomes U+FFFD. Text that has none is not copied.
    pub(crate) fn mend<'a>(&mut self, json: &'a str) -> Cow<'a, str> {
        // It serves the whole event, since some servers send the same text in two fields.
        let earlier = self.held;
        let (mut mended, mut copied, mut next) = (String::new(), 0, 0);
        while let Some(found) = json.as_bytes().get(next..).and_then(|rest| memchr::memchr(b'\\', rest)) {
            let at = next + found;
            let Some(half) = half_at(json, at) else {
                next = at + 2;
                continue;
            };
            next = at + ESCAPE_BYTES;
            if HIGH.contains(&half) && half_at(json, next).is_some_and(|second| LOW.contains(&second)) {
                next += ESCAPE_BYTES;
                continue;
            }
            mended.push_str(&json[copied..at]);
            copied = next;
            if HIGH.contains(&half) && json[next..].starts_with('"') {
                self.held = Some(half);
            } else {
                let high = earlier.filter(|_| LOW.contains(&half));
                mended.push_str(&String::from_utf16_lossy(&Vec::from_iter(high.into_iter().chain([half]))));
                self.held = None;
            }
        }
        if copied == 0 { json.into() } else { (mended + &json[copied..]).into() }
    }
}

fn half_at(json: &str, at: usize) -> Option<u16> {
    let digits = json.get(at..at + ESCAPE_BYTES)?.strip_prefix("\\u")?;
    u16::from_str_radix(digits, 16).ok().filter(|unit| (HIGH.start..LOW.end).contains(unit))
}
