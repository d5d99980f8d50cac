//! Work sites: what the kernels or transfers launched from one place in a program have in common.

use std::hash::{Hash, Hasher};

use wavetap_profile::{Caller, Dispatch, NameId, Transfer, TransferKind};

use super::Kind;

/// A copy's size is rounded down to this many significant bits, so that input-dependent sizes
/// create few sites.
const SIZE_BITS: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct WorkSite {
    pub kind: Kind,
    pub task: Task,
    /// The stream, or the queue if the stream is unknown.
    pub stream: Option<u32>,
    /// The caller, with `step` cleared.
    pub caller: Caller,
    pub is_in_graph: bool,
    /// Scratch bytes and vector registers per work-item, or 0 if unknown.
    pub scratch_bytes: u32,
    pub vgprs: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Task {
    Kernel(NameId),
    Transfer { kind: TransferKind, bytes: Option<u64>, pageable: Option<bool> },
}

impl WorkSite {
    #[inline]
    pub fn of_kernel(row: &Dispatch) -> Self {
        Self {
            kind: Kind::of(row),
            task: Task::Kernel(row.kernel),
            stream: row.lane.stream.or(row.lane.queue),
            caller: Caller { step: None, ..row.caller },
            is_in_graph: row.graph,
            scratch_bytes: row.scratch_bytes.unwrap_or(0),
            vgprs: row.vgprs.unwrap_or(0).saturating_add(row.agprs.unwrap_or(0)),
        }
    }

    pub fn of_transfer(row: &Transfer) -> Self {
        let rounded = |bytes: u64| {
            let dropped = (u64::BITS - bytes.leading_zeros()).saturating_sub(SIZE_BITS);
            bytes >> dropped << dropped
        };
        Self {
            kind: Kind::Transfer,
            task: Task::Transfer {
                kind: row.kind,
                bytes: row.bytes.map(rounded),
                pageable: row.pageable,
            },
            stream: row.lane.stream.or(row.lane.queue),
            caller: Caller { step: None, ..row.caller },
            is_in_graph: row.graph,
            scratch_bytes: 0,
            vgprs: 0,
        }
    }

    pub fn kernel(&self) -> Option<NameId> {
        match self.task {
            Task::Kernel(name) => Some(name),
            Task::Transfer { .. } => None,
        }
    }
}

/// Hashes only the fields that tend to differ.
impl Hash for WorkSite {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.task {
            Task::Kernel(name) => name.hash(state),
            Task::Transfer { bytes, .. } => bytes.hash(state),
        }
        (self.stream.unwrap_or(0), self.caller.shapes.unwrap_or_default()).hash(state);
    }
}
