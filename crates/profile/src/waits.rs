//! Waits that CUPTI reports as copies.
//!
//! On NVIDIA the CPU does a copy from host memory to host memory, once the earlier work of its
//! stream has ended. CUPTI times it from the call, so the record is mostly that wait, and the GPU
//! has no part in it. XLA makes one for every result that it reads back. On AMD such a copy is
//! done by the GPU.

use std::collections::BTreeMap;

use wavetap_topology::Vendor;

use crate::units::{counted, duration};
use crate::{Catalog, Event, Finding, GpuId, Severity, Span, Transfer, TransferKind};

/// For each GPU, how many were taken out, and their time.
#[derive(Default)]
pub struct Waits(BTreeMap<GpuId, (u64, u64)>);

impl Waits {
    pub fn take_from(&mut self, rows: &mut Vec<Transfer>, catalog: &Catalog) {
        let is_wait = |row: &mut Transfer| {
            row.kind == TransferKind::HostToHost
                && catalog[row.lane.gpu].gpu.vendor == Some(Vendor::Nvidia)
        };
        for row in rows.extract_if(.., is_wait) {
            let (count, total_ns) = self.0.entry(row.lane.gpu).or_default();
            *count += 1;
            *total_ns = total_ns.saturating_add(row.span().map_or(0, Span::duration));
        }
    }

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
