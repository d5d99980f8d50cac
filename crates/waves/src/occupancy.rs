//! How many waves a shader engine held over time, in memory that does not grow with the waves.

use std::collections::BTreeMap;
use std::io;

use serde::Serialize;
use wavetap_sqtt::{Location, Observer, Record, Wave};

use super::Streams;

/// The waves on all compute units of one shader engine.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Occupancy {
    pub shader_engine: u32,
    /// How many waves it ran.
    pub waves: u64,
    /// The compute units that ran any wave, with the same numbering as in wave records.
    pub compute_units: Vec<u8>,
    /// Where the first bucket begins.
    pub begin_cycle: u64,
    /// The last known cycle of any wave.
    pub end_cycle: u64,
    /// The length of each bucket.
    pub bucket_cycles: u64,
    /// The mean number of resident waves in each bucket.
    pub resident: Vec<f64>,
}

impl Streams<'_> {
    /// The occupancy of one stream, in at most `buckets` time buckets. A limit below 2 is raised to
    /// 2.
    pub fn occupancy(&self, stream: u32, buckets: usize) -> io::Result<Occupancy> {
        let unfinished = self.waves_of(stream).map(|at| self.trace.waves[at].end_cycle.is_none());
        let mut census = Census::new(buckets, unfinished.collect());
        let decoded = self.decode(stream, &mut census)?;
        Ok(Occupancy {
            shader_engine: self.raw(stream)?.shader_engine,
            waves: decoded.waves.values().sum(),
            compute_units: decoded.waves.into_keys().collect(),
            ..census.finish()
        })
    }
}

/// Counts resident waves per bucket. The length of a stream is not known before its end, so buckets
/// are merged as it goes on.
struct Census {
    most_buckets: u64,
    /// A bucket is `1 << shift` cycles long.
    shift: u32,
    buckets: BTreeMap<u64, Changes>,
    /// The waves that were there before the stream began.
    at_start: i128,
    last_cycle: u64,
    /// Which traced waves have no end, so that only their records tell how long they lasted.
    unfinished: Vec<bool>,
}

#[derive(Default)]
struct Changes {
    /// The waves that began, minus those that ended.
    waves: i128,
    /// The sum of those changes, each multiplied by its cycle.
    moment: i128,
}

impl Census {
    fn new(buckets: usize, unfinished: Vec<bool>) -> Self {
        let (most_buckets, buckets) = (buckets.max(2) as u64, BTreeMap::new());
        Self { most_buckets, shift: 0, buckets, at_start: 0, last_cycle: 0, unfinished }
    }

    fn change(&mut self, cycle: u64, waves: i128) {
        self.last_cycle = self.last_cycle.max(cycle);
        self.add(cycle >> self.shift, Changes { waves, moment: waves * i128::from(cycle) });
        while (self.last_cycle >> self.shift) - self.first_bucket() >= self.most_buckets {
            self.shift += 1;
            std::mem::take(&mut self.buckets).into_iter().for_each(|(at, it)| self.add(at / 2, it));
        }
    }

    fn add(&mut self, bucket: u64, changes: Changes) {
        let sums = self.buckets.entry(bucket).or_default();
        sums.waves += changes.waves;
        sums.moment += changes.moment;
    }

    fn first_bucket(&self) -> u64 {
        self.buckets.keys().next().copied().unwrap_or(0)
    }

    fn finish(mut self) -> Occupancy {
        if self.buckets.is_empty() {
            return Occupancy { bucket_cycles: 1, ..Occupancy::default() };
        }
        let open: i128 = self.buckets.values().map(|changes| changes.waves).sum();
        self.change(self.last_cycle, -(self.at_start + open));
        let (first, length, mut waves) = (self.first_bucket(), 1 << self.shift, self.at_start);
        let mean = |bucket: u64| {
            let changes = self.buckets.remove(&bucket).unwrap_or_default();
            let end = (i128::from(bucket) + 1) * length;
            let wave_cycles = waves * length + changes.waves * end - changes.moment;
            waves += changes.waves;
            wave_cycles as f64 / length as f64
        };
        Occupancy {
            resident: (first..=self.last_cycle >> self.shift).map(mean).collect(),
            begin_cycle: first << self.shift,
            end_cycle: self.last_cycle,
            bucket_cycles: length as u64,
            ..Occupancy::default()
        }
    }
}

impl Observer for Census {
    fn wants_records(&mut self, wave: &Wave) -> bool {
        wave.number.is_some_and(|number| self.unfinished.get(number as usize) == Some(&true))
    }

    fn record(&mut self, _: &Wave, record: &Record, _: Option<Location>) {
        self.last_cycle = self.last_cycle.max(record.end());
    }

    fn wave(&mut self, wave: &Wave) {
        match wave.begin {
            Some(begin) => self.change(begin, 1),
            None => self.at_start += 1,
        }
        if let Some(end) = wave.end {
            self.change(end.max(wave.begin.unwrap_or(0)), -1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(buckets: usize, stays: &[(Option<u64>, Option<u64>)]) -> (u64, u64, Vec<f64>) {
        let mut census = Census::new(buckets, Vec::new());
        stays.iter().for_each(|&(begin, end)| census.wave(&Wave { begin, end, ..Wave::default() }));
        let found = census.finish();
        (found.begin_cycle, found.bucket_cycles, found.resident)
    }

    #[test]
    fn a_bucket_has_the_mean_of_its_cycles() {
        let stays = [(Some(1028), Some(1036)), (Some(1024), Some(1050))];
        assert_eq!(of(4, &stays), (1024, 8, vec![1.5, 1.5, 1.0, 0.25]));
        assert_eq!(of(4, &[]), (0, 1, vec![]));
    }

    #[test]
    fn a_wave_without_a_start_or_an_end_reaches_to_the_edge() {
        let stays = [(None, Some(12)), (Some(8), Some(22)), (Some(16), None)];
        assert_eq!(of(4, &stays), (8, 4, vec![2.0, 1.0, 2.0, 1.0]));
    }
}
