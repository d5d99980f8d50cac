//! Joins a thread's samples into stretches in which nothing changed.

use wavetap_wire::log::{Record, Sampled};

/// A stretch is logged once it is this long, so that a recorder which is killed loses no more.
const LONGEST_NS: u64 = 1_000_000_000;
/// A sample covers the time until the next sample, unless the gap is longer than this many periods.
const MOST_PERIODS: u64 = 4;

/// The latest stretch of a thread.
#[derive(Default)]
pub struct Stretch {
    open: Option<Sampled>,
    /// The time of its last sample.
    last: u64,
}

impl Stretch {
    /// Takes a sample whose `start` is its time.
    pub fn add(&mut self, sample: Sampled, period: u64, log: &mut Vec<Record>) {
        let time = sample.start.max(self.last);
        let follows = time - self.last <= MOST_PERIODS * period;
        let is_same =
            |it: &Sampled| Sampled { start: it.start, samples: it.samples, ..sample } == *it;
        match &mut self.open {
            Some(open) if follows && is_same(open) && time - open.start < LONGEST_NS => {
                open.samples += 1
            }
            _ => {
                self.close(if follows { time } else { self.last + period }, log);
                self.open = Some(Sampled { start: time, samples: 1, ..sample });
            }
        }
        self.last = time;
    }

    /// Extends the stretch to `time`, for a thread that has not run since its last sample.
    pub fn extend(&mut self, time: u64, period: u64, log: &mut Vec<Record>) {
        let Some(open) = &mut self.open else { return };
        let periods = time.saturating_sub(self.last + period / 2) / period;
        open.samples = open.samples.saturating_add(periods.try_into().unwrap_or(u32::MAX));
        self.last += periods * period;
        let sample = Sampled { start: time, ..*open };
        self.add(sample, period, log);
    }

    /// Ends the stretch one period after its last sample.
    pub fn finish(&mut self, period: u64, log: &mut Vec<Record>) {
        self.close(self.last + period, log);
    }

    /// For how long the thread has slept, as far as this stretch tells.
    pub fn asleep_for(&self) -> Option<u64> {
        self.open.filter(|open| open.is_blocked).map(|open| self.last - open.start)
    }

    fn close(&mut self, end: u64, log: &mut Vec<Record>) {
        log.extend(self.open.take().map(|it| Sampled { duration: end - it.start, ..it }.into()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_samples_are_joined_but_not_over_a_hole() {
        let (mut stretch, mut log) = (Stretch::default(), Vec::new());
        for (start, stack) in [(100, 1), (111, 1), (119, 2), (300, 2)] {
            stretch.add(Sampled { start, stack: Some(stack), ..Sampled::default() }, 10, &mut log);
        }
        stretch.extend(400, 10, &mut log);
        stretch.finish(10, &mut log);
        let expected = [(100, 19, 2, 1), (119, 10, 1, 2), (300, 110, 11, 2)].map(
            |(start, duration, samples, stack)| {
                Record::from(Sampled {
                    start,
                    duration,
                    samples,
                    stack: Some(stack),
                    ..Sampled::default()
                })
            },
        );
        assert_eq!(log, expected);
    }
}
