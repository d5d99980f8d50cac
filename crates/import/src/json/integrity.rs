//! Decides whether a document is complete, and reports what is wrong with it.

use std::io;

use wavetap_profile::{Finding, Severity};

use super::Fault;
use super::scan::Mark;
use crate::frame::{Import, Input, Stop, limits};

/// The state built from a document's marks. Positions are byte offsets in the decompressed content.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Integrity {
    depth: usize,
    /// Where the last bracket closed, if nothing has come since.
    just_closed: Option<u64>,
    lost_since: Option<u64>,
    skipped: Places,
    skipped_bytes: u64,
    mended: Places,
    invalid_text: Places,
    overwritten: Places,
    /// The offset of the first content outside all brackets.
    outside: Option<u64>,
    /// Where and why reading stopped early.
    stop: Option<String>,
}

#[derive(Debug, Default, PartialEq, Eq)]
struct Places {
    count: u64,
    first: u64,
}

/// No event is shorter, so fewer bad bytes than this cannot have replaced one.
const SHORTEST_EVENT: usize = 32;

impl Integrity {
    pub(super) fn add(&mut self, mark: Mark, at: u64) -> Result<(), Stop> {
        let past = |limit: String| Err(Stop::PastLimit(format!("at byte {at}, {limit}")));
        match mark {
            Mark::Opened if self.depth < limits::NESTING => {
                (self.depth, self.just_closed) = (self.depth + 1, None);
            }
            Mark::Opened | Mark::Refused(Fault::TooDeep) => {
                return past(format!("values are nested over {} deep", limits::NESTING));
            }
            Mark::Refused(_) => {
                return past(format!("a string is over {} MiB long", limits::STRING_BYTES >> 20));
            }
            Mark::Closed => {
                if self.depth == 0 {
                    self.outside.get_or_insert(at);
                }
                (self.depth, self.just_closed) = (self.depth.saturating_sub(1), Some(at + 1));
            }
            // Skipped bytes may hold closing brackets, which must not trigger the nesting limit.
            Mark::Lost => (self.lost_since, self.depth) = (Some(at), self.depth.min(8)),
            Mark::Found => {
                let start = self.lost_since.take().unwrap_or(at);
                self.skipped.add(start);
                self.skipped_bytes += at - start;
            }
            Mark::Mended => self.mended.add(at),
            Mark::InvalidText(..SHORTEST_EVENT) => self.invalid_text.add(at),
            Mark::InvalidText(_) => self.overwritten.add(at),
        }
        Ok(())
    }

    #[inline]
    pub(super) fn add_content(&mut self) {
        let after = self.just_closed.take();
        if self.depth == 0 {
            self.outside.get_or_insert(after.unwrap_or(0));
        }
    }

    pub(super) fn end(&mut self, length: u64, error: Option<io::Error>) {
        // After a gap the depth is unreliable, so any final closing bracket is accepted.
        let is_closed =
            if self.skipped.count > 0 { self.just_closed.is_some() } else { self.depth == 0 };
        self.stop = match (self.lost_since, error) {
            (lost, Some(error)) => {
                Some(format!("at byte {} of its content ({error})", lost.unwrap_or(length)))
            }
            (Some(at), None) => Some(format!(
                "at byte {at}: the {} bytes from there to its end hold no complete event",
                length - at
            )),
            (None, None) if is_closed => None,
            (None, None) => Some(format!("at byte {length}: it ends before its closing bracket")),
        };
    }

    /// Whether no part of the document is missing.
    pub fn is_complete(&self) -> bool {
        self.stop.is_none() && self.skipped.count == 0
    }

    /// Reports the damage that reading continued past, and returns the damage that stopped it.
    pub fn report(
        self,
        input: &Input,
        import: &mut Import<'_, '_>,
        had_events: bool,
    ) -> Result<(), Stop> {
        let first_gap = (self.skipped.count > 0).then_some(self.skipped.first);
        if let (false, Some(at)) = (had_events, first_gap.or(self.outside)) {
            return Err(Stop::Damaged(format!("at byte {at}: it holds only fragments of JSON")));
        }
        let path = input.path().display();
        let mut warn =
            |code, message| import.report(Finding::new(Severity::Warning, code, message));
        if let Some(places) = self.skipped.describe() {
            let bytes = self.skipped_bytes;
            let lost = format!("{bytes} bytes were skipped, and the events in them are missing");
            warn("damaged", format!("{path} is corrupt {places}: {lost}."));
        } else if let Some(at) = self.outside {
            let cause = "It is a fragment, or was written more than once, so events may be missing";
            let what = format!("has content outside its JSON document, from byte {at} on");
            warn("damaged", format!("{path} {what}. {cause}. All that is there was read."));
        }
        if let Some(places) = self.overwritten.describe() {
            let doubt = "If they overwrote a part of the file, the events in it are missing";
            warn("damaged", format!("{path} has many bytes that are not text {places}. {doubt}."));
        }
        if let Some(places) = self.mended.describe() {
            let how = "Those events were read by guessing where their values end";
            warn("damaged", format!("{path} has stray quotes or empty values {places}. {how}."));
        }
        if let Some(places) = self.invalid_text.describe() {
            let what = "has strings with invalid UTF-8, control characters or unknown escapes";
            let effect = "Their events are counted, but their names may be wrong";
            warn("invalid_text", format!("{path} {what} {places}. {effect}."));
        }
        self.stop.map_or(Ok(()), |stop| Err(Stop::Damaged(stop)))
    }

    #[cfg(test)]
    pub(super) fn is_whole(&self) -> bool {
        *self == Self { just_closed: self.just_closed, ..Self::default() }
    }
}

impl Places {
    fn add(&mut self, at: u64) {
        if self.count == 0 {
            self.first = at;
        }
        self.count += 1;
    }

    fn describe(&self) -> Option<String> {
        match self.count {
            0 => None,
            1 => Some(format!("at byte {}", self.first)),
            count => Some(format!("in {count} places, the first at byte {}", self.first)),
        }
    }
}
