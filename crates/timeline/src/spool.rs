//! Sorts more occurrences than memory should hold: full runs wait in nameless temporary files.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::env;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use wavetap_profile::Span;

/// One slice to draw.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Occurrence {
    pub span: Span,
    /// Of two with the same span, the lower encloses the higher.
    pub level: u16,
    pub subject: u32,
    pub correlation: Option<u64>,
}

/// The level of everything that is not on a host thread.
pub const OFF_HOST: u16 = u16::MAX;

/// By start; then a call before the work that it caused; then the outer before the inner.
impl Ord for Occurrence {
    fn cmp(&self, other: &Self) -> Ordering {
        let tie = |it: &Self| {
            (it.level == OFF_HOST, Reverse(it.span.end), it.level, it.subject, it.correlation)
        };
        self.span.start.cmp(&other.span.start).then_with(|| tie(self).cmp(&tie(other)))
    }
}

impl PartialOrd for Occurrence {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

pub struct Spool {
    run_length: usize,
    latest: Vec<Occurrence>,
    runs: Vec<File>,
}

impl Default for Spool {
    fn default() -> Self {
        // 20 MB.
        Self { run_length: 512 << 10, latest: Vec::new(), runs: Vec::new() }
    }
}

impl Spool {
    pub fn add(&mut self, occurrence: Occurrence) -> io::Result<()> {
        if self.latest.len() == self.run_length {
            self.write_run().map_err(|error| {
                io::Error::other(format!(
                    "cannot sort events in {} ({error}). Set TMPDIR to a folder with room",
                    env::temp_dir().display()
                ))
            })?;
        }
        self.latest.push(occurrence);
        Ok(())
    }

    fn write_run(&mut self) -> io::Result<()> {
        self.latest.sort_unstable();
        let mut file = BufWriter::new(tempfile::tempfile()?);
        for occurrence in self.latest.drain(..) {
            file.write_all(encode(occurrence).as_flattened())?;
        }
        file.rewind()?;
        self.runs.push(file.into_inner()?);
        Ok(())
    }

    /// Hands over every occurrence, in order.
    pub fn drain(mut self, mut take: impl FnMut(Occurrence) -> io::Result<()>) -> io::Result<()> {
        self.latest.sort_unstable();
        let mut runs: Vec<Box<dyn Iterator<Item = io::Result<Occurrence>>>> =
            vec![Box::new(self.latest.into_iter().map(Ok))];
        for file in self.runs {
            let mut file = BufReader::new(file);
            runs.push(Box::new((0..self.run_length).map(move |_| decode(&mut file))));
        }
        let mut heads = BinaryHeap::new();
        for (index, run) in runs.iter_mut().enumerate() {
            heads.extend(run.next().transpose()?.map(|head| Reverse((head, index))));
        }
        while let Some(mut first) = heads.peek_mut() {
            let Reverse((occurrence, index)) = *first;
            take(occurrence)?;
            match runs[index].next().transpose()? {
                Some(next) => *first = Reverse((next, index)),
                None => _ = PeekMut::pop(first),
            }
        }
        Ok(())
    }
}

fn encode(Occurrence { span, level, subject, correlation }: Occurrence) -> [[u8; 8]; 4] {
    let rest = u64::from(subject) | u64::from(level) << 32 | u64::from(correlation.is_some()) << 48;
    [span.start as u64, span.end as u64, correlation.unwrap_or(0), rest].map(u64::to_le_bytes)
}

fn decode(file: &mut impl Read) -> io::Result<Occurrence> {
    let mut words = [[0; 8]; 4];
    file.read_exact(words.as_flattened_mut())?;
    let [start, end, correlation, rest] = words.map(u64::from_le_bytes);
    Ok(Occurrence {
        span: Span { start: start as i64, end: end as i64 },
        level: (rest >> 32) as u16,
        subject: rest as u32,
        correlation: (rest >> 48 == 1).then_some(correlation),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn runs_on_disk_come_back_whole_and_sorted(
            rows: Vec<(i64, i64, u16, u32, Option<u64>)>,
            run_length in 1..20usize,
        ) {
            let mut spool = Spool { run_length, ..Spool::default() };
            let mut expected = Vec::new();
            for (start, end, level, subject, correlation) in rows {
                let row = Occurrence { span: Span { start, end }, level, subject, correlation };
                spool.add(row)?;
                expected.push(row);
            }
            expected.sort();
            let mut drained = Vec::new();
            spool.drain(|row| {
                drained.push(row);
                Ok(())
            })?;
            prop_assert_eq!(drained, expected);
        }
    }
}
