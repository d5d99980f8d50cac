//! Parsers for option values that several commands share.

use std::ops::RangeInclusive;
use std::time::Duration;

/// A time with a unit, or a number of seconds.
pub fn parse_time(text: &str) -> Result<Duration, String> {
    let parsed = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text.replace('µ', "u")).ok(),
    };
    parsed.ok_or_else(|| "write a time such as 2, 1.5s, 200ms or 3m".to_owned())
}

/// A number, or a range of them.
pub fn parse_range(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let last = if last.is_empty() { Ok(u64::MAX) } else { last.trim().parse() };
    let range = first.trim().parse().ok().zip(last.ok()).map(|(first, last)| first..=last);
    range
        .filter(|range| !range.is_empty())
        .ok_or("write an id or a range, such as 3, 10-19 or 100-")
}
