//! Waits that CUPTI reports as copies.
//!
//! On NVIDIA the CPU does a copy from host memory to host memory, once the earlier work of its
//! stream has ended. CUPTI times it from the call, so the record is mostly that wait, and the GPU
//! has no part in it. XLA makes one for every result that it reads back. On AMD such a copy is
//! done by the GPU.

use std::collections::BTreeMap;

use wavetap_topology::Vendor;

use crate::units::{counted, duration};
use crate::{Batch, Catalog, Event, Finding, GpuId, Severity, Span, Transfer, TransferKind};

/// For each GPU, how many were taken out, and their time.
#[derive(Default)]
pub struct Waits(BTreeMap<GpuId, (u64, u64)>);

impl Waits {
    /// Gives the other transfers, if the batch has any waits.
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

    /// Adds those that were taken from other batches.
    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(gpu, sums)| self.add(gpu, sums));
    }

    fn add(&mut self, gpu: GpuId, (count, total_ns): (u64, u64)) {
        let sums = self.0.entry(gpu).or_default();
        *sums = (sums.0 + count, sums.1.saturating_add(total_ns));
    }

    /// One for each GPU.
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
