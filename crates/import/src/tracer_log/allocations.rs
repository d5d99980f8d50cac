//! The track of what a process has allocated on each GPU.

use std::collections::BTreeMap;

use wavetap_profile::{GpuId, Quantity, Sample, Span};
use wavetap_wire::log::Allocated;

use super::{Recording, time};

/// For each GPU, the bytes currently allocated and the time of the last change.
#[derive(Default)]
pub struct Allocations(BTreeMap<GpuId, (u64, i64)>);

impl Recording<'_, '_> {
    pub(super) fn add_allocated(&mut self, logged: &Allocated) -> Option<()> {
        let (gpu, time) = (self.devices.gpu(logged.device)?, time(logged.time));
        if let Some(earlier) = self.allocations.0.insert(gpu, (logged.bytes, time)) {
            self.add_level(gpu, earlier, time);
        }
        Some(())
    }

    pub(super) fn finish_allocations(&mut self, end: i64) {
        let levels = std::mem::take(&mut self.allocations.0);
        levels.into_iter().for_each(|(gpu, level)| self.add_level(gpu, level, end));
    }

    /// Adds an allocation level, clipped to the process's recording windows.
    fn add_level(&mut self, gpu: GpuId, (bytes, start): (u64, i64), end: i64) {
        let catalog = &mut self.builder.catalog;
        let key = catalog[self.process].clock_key().to_owned();
        let clock = catalog.names.intern(&key);
        for span in self.windows.within(Span { start, end }).filter(|span| span.duration() > 0) {
            self.builder.add_sample(Sample {
                gpu,
                process: Some(self.process),
                clock,
                quantity: Quantity::Allocated,
                start_ns: span.start,
                end_ns: span.end,
                value: bytes as f64,
                cause: None,
            });
        }
    }
}
