//! How long a provider asks to be left alone.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::HeaderMap;

pub(super) fn parse(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let number = |name, per_second: f64| {
        Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? / per_second).ok()
    };
    let date = |name| DateTimeParser::new().parse_timestamp(text(name)?).ok();
    number("retry-after-ms", 1000.0).or_else(|| number("retry-after", 1.0)).or_else(|| {
        // The provider's own clock, where it tells it, is the one that its date refers to.
        let wait = date("retry-after")?.duration_since(date("date").unwrap_or(now));
        Some(wait.try_into().unwrap_or_default())
    })
}
