//! Waits that CUPTI reports as copies.
//!
//! On NVIDIA, the CPU does a host-to-host copy after the stream's earlier work has ended. CUPTI
//! times the copy from the call, so the record is mostly that wait, and the GPU does no work. XLA
//! makes such a copy for every result that it reads back. On AMD, the GPU does the copy.

use std::collections::BTreeMap;

use wavetap_topology::Vendor;

use crate::units::{counted, duration};
use crate::{Batch, Catalog, Event, Finding, GpuId, Severity, Span, Transfer, TransferKind};

/// For each GPU, the number of waits that were removed, and their total time.
#[derive(Default)]
pub struct Waits(BTreeMap<GpuId, (u64, u64)>);

impl Waits {
    /// If the batch has any waits, counts them and returns the remaining transfers.
    pub fn take_from(&mut self, batch: Batch<'_>, catalog: &Catalog) -> Option<Vec<Transfer>> {
        let Batch::Transfers(rows) = batch else { return None };
        let is_wait = |row: &Transfer| {
            row.kind == TransferKind::HostToHost
                && catalog[row.lane.gpu].gpu.vendor == Some(Vendor::Nvidia)
        };
        let (waits, others): (Vec<_>, _) =
            rows.iter().any(is_wait).then(|| rows.iter().copied().partition(is_wait))?;
        for row in waits {
            self.add(row.lane.gpu, (1, row.span().map_or(0, Span::duration)));
        }
        Some(others)
    }

    /// Adds the waits that were removed from other batches.
    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(gpu, sums)| self.add(gpu, sums));
    }

    fn add(&mut self, gpu: GpuId, (count, total_ns): (u64, u64)) {
        let sums = self.0.entry(gpu).or_default();
        *sums = (sums.0 + count, sums.1.saturating_add(total_ns));
    }

    /// One finding for each GPU.
    pub fn findings(&self, catalog: &Catalog) -> Vec<Finding> {
        let finding = |(gpu, (count, total_ns)): (&GpuId, &(u64, u64))| {
            let message = format!(
                "{} from host memory to host memory took {} in streams of {}. The CPU does such a \
                 copy after waiting for the stream, so it does not count as GPU work.",
                counted(*count, "copy", "copies"),
                duration(*total_ns),
                catalog[*gpu].label(),
            );
            Finding::new(Severity::Info, "host_copies", message).on(*gpu)
        };
        self.0.iter().map(finding).collect()
    }
}
