//! Statistics of each GPU's tracks, and whether the GPU was throttled.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wavetap_profile::units::duration;
use wavetap_profile::{Catalog, Finding, GpuId, NameId, ProcessId, Quantity, Sample, Severity};

/// One track of a GPU.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct TrackSummary {
    /// What the track measures, including the unit.
    pub quantity: Quantity,
    /// For a track of allocated memory, the key of the process.
    pub process: Option<String>,
    pub min: f64,
    /// Weighted by time.
    pub mean: f64,
    pub max: f64,
    /// The time that the track's samples cover.
    pub duration_ns: u64,
}

#[derive(Default)]
pub struct Tracks {
    all: BTreeMap<(GpuId, Quantity, Option<ProcessId>), Sums>,
    /// The nanoseconds for which each cause throttled each GPU.
    throttled: BTreeMap<(GpuId, Option<NameId>), f64>,
}

#[derive(Clone, Copy)]
struct Sums {
    min: f64,
    max: f64,
    /// The sum of each value times its duration.
    integral: f64,
    duration_ns: u64,
}

impl Tracks {
    pub fn add(&mut self, samples: &[Sample]) {
        for sample in samples.iter().filter(|it| it.value.is_finite() && it.end_ns > it.start_ns) {
            let Sample { gpu, quantity, process, value, cause, .. } = *sample;
            let length = sample.span().duration();
            let sums = Sums {
                min: value,
                max: value,
                integral: value * length as f64,
                duration_ns: length,
            };
            self.add_sums((gpu, quantity, process), sums);
            if quantity == Quantity::Throttling && value > 0.0 {
                *self.throttled.entry((gpu, cause)).or_default() += value / 100.0 * length as f64;
            }
        }
    }

    pub fn merge(&mut self, later: Self) {
        later.all.into_iter().for_each(|(track, sums)| self.add_sums(track, sums));
        later
            .throttled
            .into_iter()
            .for_each(|(key, ns)| *self.throttled.entry(key).or_default() += ns);
    }

    fn add_sums(&mut self, track: (GpuId, Quantity, Option<ProcessId>), more: Sums) {
        let sums = self.all.entry(track).or_insert(Sums { integral: 0.0, duration_ns: 0, ..more });
        (sums.min, sums.max) = (sums.min.min(more.min), sums.max.max(more.max));
        sums.integral += more.integral;
        sums.duration_ns = sums.duration_ns.saturating_add(more.duration_ns);
    }

    pub fn of(&self, gpu: GpuId, catalog: &Catalog) -> Vec<TrackSummary> {
        let own = self.all.range((gpu, Quantity::default(), None)..);
        own.take_while(|(key, _)| key.0 == gpu)
            .map(|(&(_, quantity, process), sums)| TrackSummary {
                quantity,
                process: process.map(|process| catalog[process].key.clone()),
                min: sums.min,
                mean: sums.integral / sums.duration_ns as f64,
                max: sums.max,
                duration_ns: sums.duration_ns,
            })
            .collect()
    }

    /// The finding for a GPU that was throttled.
    pub fn throttling(&self, gpu: GpuId, catalog: &Catalog) -> Option<Finding> {
        let causes = || self.throttled.iter().filter(|((own, _), _)| *own == gpu);
        let ((_, cause), _) = causes().max_by(|a, b| a.1.total_cmp(b.1))?;
        let clock = self.all.get(&(gpu, Quantity::Clock, None)).map(|clock| {
            let [mean, max] = [clock.integral / clock.duration_ns as f64, clock.max];
            let [mean, max] = [mean, max].map(|value| Quantity::Clock.show(value));
            format!(" Its clock averaged {mean} and reached {max}.")
        });
        let message = format!(
            "{} was throttled by {} for {} of {}, which slowed its kernels.{}",
            catalog[gpu].label(),
            cause.map_or("an unknown cause", |cause| &catalog.names[cause]),
            duration(causes().map(|(_, time)| time).sum::<f64>() as u64),
            duration(self.all.get(&(gpu, Quantity::Throttling, None))?.duration_ns),
            clock.unwrap_or_default(),
        );
        Some(Finding::new(Severity::Warning, "throttled", message).on(gpu))
    }
}
