//! What the three parsers of masks have in common.

use super::{Entry, Outcome, position};
use crate::Device;

/// A mask as a runtime read it.
#[derive(Clone, Debug, Default)]
pub(super) struct Reading<'m> {
    pub entries: Vec<Entry<'m>>,
    pub selected: Vec<&'m Device>,
}

impl<'m> Reading<'m> {
    /// Reads entries until one ends the list. `repeat` gives the outcome of naming a GPU twice.
    /// Every runtime ignores a trailing comma.
    pub fn new(
        mask: &str,
        repeat: fn(String) -> Outcome<'m>,
        mut read_entry: impl FnMut(&str, usize) -> Outcome<'m>,
    ) -> Self {
        let mut reading = Self::default();
        let mut ended = false;
        for (index, text) in mask.split_terminator(',').enumerate() {
            let outcome = match if ended { Outcome::NotRead } else { read_entry(text, index) } {
                Outcome::Selects(device) if position(&reading.selected, device).is_some() => {
                    repeat(format!("it names {} a second time", device.short_name()))
                }
                outcome => outcome,
            };
            match outcome {
                Outcome::Selects(device) => reading.selected.push(device),
                Outcome::Stops(_) | Outcome::Fails(_) => ended = true,
                Outcome::Skipped(_) | Outcome::NotRead => {}
            }
            reading.entries.push(Entry { text: text.to_owned(), outcome });
        }
        reading
    }

    pub fn fails(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry.outcome, Outcome::Fails(_)))
    }
}

/// The GPU with this index, or the end of the list.
pub(super) fn by_index<'m>(devices: &[&'m Device], index: i64) -> Outcome<'m> {
    let Ok(index) = usize::try_from(index) else { return stop("it is negative") };
    match (devices.get(index), devices.len()) {
        (Some(device), _) => Outcome::Selects(device),
        (None, 0) => stop("no GPU is left to choose from"),
        (None, 1) => stop("only one GPU is left at this step, and its index is 0"),
        (None, count) => stop(&format!("the GPUs left at this step are 0 to {}", count - 1)),
    }
}

/// The one GPU that `matches`, or the end of the list.
pub(super) fn by_unique_uuid<'m>(
    devices: &[&'m Device],
    matches: impl Fn(&Device) -> bool,
) -> Outcome<'m> {
    let matching: Vec<_> = devices.iter().copied().filter(|device| matches(device)).collect();
    match matching[..] {
        [device] => Outcome::Selects(device),
        [] => stop(NO_SUCH_UUID),
        _ => stop(&format!("it matches the UUIDs of {}", super::names(&matching))),
    }
}

pub(super) const NO_SUCH_UUID: &str = "no GPU left at this step has such a UUID";

pub(super) fn stop<'m>(reason: &str) -> Outcome<'m> {
    Outcome::Stops(reason.to_owned())
}

/// Ends the list at an entry that is no index and no UUID, naming the usual mistakes.
pub(super) fn stop_at_malformed<'m>(entry: &str) -> Outcome<'m> {
    stop(match entry.trim() {
        "" => "it is empty",
        entry if entry.contains(['"', '\'']) => "the quotes are part of the value",
        entry if entry.eq_ignore_ascii_case("all") => "masks have no keywords",
        entry if range(entry).is_some() => "masks have no ranges",
        entry if entry.contains([' ', ';']) => "only commas separate entries",
        _ => "it is neither an index nor a UUID",
    })
}

/// Parses a range such as `0-3`.
pub(super) fn range(entry: &str) -> Option<(usize, usize)> {
    let (first, last) = entry.split_once('-')?;
    Some((first.parse().ok()?, last.parse().ok()?))
}

/// C's `isspace`.
pub(super) fn is_c_space(c: char) -> bool {
    c.is_ascii_whitespace() || c == '\x0b'
}

/// Whether `text` starts with a minus sign, and the rest after either sign.
pub(super) fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text))
}
