//! Sums that a file gives in place of events.

use crate::{CallKind, GpuId, NameId, ProcessId, TransferKind};

/// The totals of all events with one name, from a file that does not list the events. They are in
/// no event table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Total {
    pub of: TotalOf,
    /// The kernel, function or range, or what the file calls the transfers.
    pub name: NameId,
    pub process: ProcessId,
    /// Set for kernels and transfers.
    pub gpu: Option<GpuId>,
    pub call_kind: Option<CallKind>,
    pub transfer_kind: Option<TransferKind>,
    pub count: u64,
    pub total_ns: Option<u64>,
    pub min_ns: Option<u64>,
    pub max_ns: Option<u64>,
}

words! {
    TotalOf {
        #[default]
        Kernel = "kernel",
        Transfer = "transfer",
        Call = "call",
        Range = "range",
    }
}
