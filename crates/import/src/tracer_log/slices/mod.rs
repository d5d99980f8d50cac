//! Converts a log while it is being written.
//!
//! Most records of a log are finished launches that nothing later can change. A *slice* moves those
//! from the log's oldest segments into a part that holds only events. The other records go to the
//! log's *rest* file, which replaces those segments. The rest and the later segments are still a
//! valid log. A reader can read it at once or after the recorder was killed, and the recorder reads
//! it when the process has ended.

mod sieve;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};

use wavetap_profile::Builder;
use wavetap_wire::log::{Continued, Converted, Record, Tally, checksum_frame};

use super::Recording;
use super::segments::Segments;
use sieve::{Fate, Sieve};

/// The name of the part that holds a slice of the log `log_name`. Slices count from 1.
pub fn part_name(log_name: &str, slice: u32) -> String {
    format!("{log_name}.slice-{slice:06}")
}

/// The name of the log that a part is a slice of, and the number of that slice.
pub fn source_of(part: &str) -> Option<(&str, u32)> {
    let (log_name, slice) = part.rsplit_once(".slice-")?;
    Some((log_name, slice.parse().ok()?))
}

/// A slice that has been chosen, and has yet to be converted.
pub struct Slice {
    log: PathBuf,
    /// Its number among the slices of its log, from 1.
    pub number: u32,
    /// The first segment that this slice does not touch.
    next_segment: u32,
    /// The fate of each record before `next_segment`.
    fates: Vec<Fate>,
}

impl Slice {
    /// Chooses among the records before `next_segment`, which must already hold a record. Returns
    /// `Interrupted` once `is_cancelled` is true.
    pub fn choose(
        log: &Path,
        next_segment: u32,
        is_cancelled: &dyn Fn() -> bool,
    ) -> io::Result<Self> {
        Self::choose_with(Sieve::default(), log, next_segment, is_cancelled)
    }

    fn choose_with(
        mut sieve: Sieve,
        log: &Path,
        next_segment: u32,
        is_cancelled: &dyn Fn() -> bool,
    ) -> io::Result<Self> {
        let mut segments = open(log)?;
        loop {
            let record = next_record(&mut segments, is_cancelled)?;
            if segments.number() >= next_segment {
                break;
            }
            sieve.add(&record);
        }
        let number = segments.converted.slices.saturating_add(1);
        Ok(Self { log: log.to_owned(), number, next_segment, fates: sieve.finish() })
    }

    /// Adds its events to `builder`, and gives the bytes of the log's new rest.
    pub fn convert(
        &self,
        builder: &mut Builder<'_>,
        is_cancelled: &dyn Fn() -> bool,
    ) -> io::Result<Vec<u8>> {
        let damaged = || io::Error::new(io::ErrorKind::InvalidData, "the log is damaged");
        let (mut segments, mut kept) = (open(&self.log)?, Vec::new());
        let first = next_record(&mut segments, is_cancelled)?;
        first.encode(&mut kept);
        let Record::Process(process) = first else { return Err(damaged()) };
        let mut recording = Recording::start(process, builder);
        for fate in self.fates.iter().skip(1) {
            let record = next_record(&mut segments, is_cancelled)?;
            if *fate != Fate::Slice {
                record.encode(&mut kept);
            }
            if *fate != Fate::Rest {
                recording.add(record).ok_or_else(damaged)?;
            }
        }
        recording.add_tallies(&segments.converted);
        let converted = Converted {
            slices: self.number,
            next_segment: self.next_segment,
            ..recording.finish_slice()
        };

        let mut rest = Vec::new();
        Record::from(converted).encode(&mut rest);
        rest.append(&mut kept);
        rest.extend(checksum_frame(&rest));
        Record::from(Continued { segment: self.next_segment }).encode(&mut rest);
        Ok(rest)
    }
}

fn open(log: &Path) -> io::Result<Segments> {
    Segments::open(log)?.ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

fn next_record(segments: &mut Segments, is_cancelled: &dyn Fn() -> bool) -> io::Result<Record> {
    if is_cancelled() {
        return Err(io::ErrorKind::Interrupted.into());
    }
    segments.next_record()?.ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

impl Recording<'_, '_> {
    /// Adds the counts that earlier slices saved for the log's findings.
    pub(super) fn add_tallies(&mut self, converted: &Converted) {
        let add = |sum: &mut u64, more| *sum = sum.saturating_add(more);
        add(&mut self.collectives.without_call, converted.collectives_without_call);
        for Tally { device, count } in &converted.kernels_without_call {
            if let Some(gpu) = self.devices.gpu(*device) {
                add(self.launches.callless.entry(gpu).or_default(), *count);
            }
        }
    }

    /// Adds the events that were held back, and gives the counts for
    /// [`add_tallies`](Self::add_tallies).
    fn finish_slice(mut self) -> Converted {
        self.close_copies_older_than(i64::MAX);
        self.release_collectives();
        let tally = |(gpu, count): (&_, &u64)| {
            Some(Tally { device: self.devices.device_of(*gpu)?, count: *count })
        };
        Converted {
            collectives_without_call: self.collectives.without_call,
            kernels_without_call: self.launches.callless.iter().filter_map(tally).collect(),
            ..Converted::default()
        }
    }
}
