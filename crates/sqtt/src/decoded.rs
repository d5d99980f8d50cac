//! The results of decoding a whole stream.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;

use crate::{Header, Location};

/// The sums over one stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decoded {
    pub header: Header,
    /// The totals of each instruction that was executed.
    pub totals: BTreeMap<Location, Totals>,
    /// Where waves began, by address in memory.
    pub entries: BTreeMap<u64, Entry>,
    /// The code objects that the stream says were loaded, by id.
    pub loads: BTreeMap<u64, Load>,
    /// The number of waves on each compute unit.
    pub waves: BTreeMap<u8, u64>,
    /// The number of records of all waves, attributed or not.
    pub records: u64,
    pub losses: Losses,
}

/// The sums over the records of one instruction, as rocprofv3 defines them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// The number of records.
    pub hits: u64,
    /// The sum of their durations.
    pub latency: u64,
    /// The sum of their stalls, which `latency` includes.
    pub stall: u64,
    /// The sum of the gaps between the wave's latest end so far and each record's start.
    pub idle: u64,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.hits = self.hits.saturating_add(other.hits);
        self.latency = self.latency.saturating_add(other.latency);
        self.stall = self.stall.saturating_add(other.stall);
        self.idle = self.idle.saturating_add(other.idle);
    }
}

/// The waves that began at one address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// The instruction at the address, if its code object was available.
    pub location: Option<Location>,
    /// The number of waves, on all compute units.
    pub waves: u64,
}

/// Where a code object was in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    /// The offset that the loader added to the ELF addresses.
    pub address: u64,
    /// The size in memory, in bytes.
    pub size: u64,
}

impl Load {
    /// Whether an address in memory is inside it.
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.size
    }
}

/// What a stream lacks, and what could not be decoded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    /// How often the hardware says that it dropped tokens.
    pub lost_packets: u64,
    /// Whether the stream is truncated: it ends where the hardware cannot have ended it.
    pub is_cut: bool,
    /// The I/O error that ended the stream early.
    pub read_error: Option<String>,
    /// Invalid tokens: of an unknown kind, or with a timestamp that is days ahead.
    pub impossible_tokens: u64,
    /// The waves whose end is not in the stream.
    pub waves_without_end: u64,
    /// The waves whose start is not in the stream.
    pub waves_without_start: u64,
    /// Instruction tokens that match no wave, and issue tokens that no instruction token completed.
    pub stray_tokens: u64,
    /// The records that belong to no known instruction, and so to no totals.
    pub unattributed: u64,
    /// How often a record did not fit the next instruction of its wave.
    pub mismatches: u64,
    /// The ids of the code objects that traced waves ran but that were not available.
    pub missing_code_objects: BTreeSet<u64>,
    /// The first few addresses to which traced waves went, and where no code is known.
    pub unknown_addresses: BTreeSet<u64>,
    /// How often a wave entered the trap handler or was switched out.
    pub traps: u64,
    /// How often the GPU stalled because the trace could not be written fast enough.
    pub trace_stalls: u64,
}

impl AddAssign<&Self> for Losses {
    fn add_assign(&mut self, other: &Self) {
        self.lost_packets += other.lost_packets;
        self.is_cut |= other.is_cut;
        self.read_error = self.read_error.take().or_else(|| other.read_error.clone());
        self.impossible_tokens += other.impossible_tokens;
        self.waves_without_end += other.waves_without_end;
        self.waves_without_start += other.waves_without_start;
        self.stray_tokens += other.stray_tokens;
        self.unattributed += other.unattributed;
        self.mismatches += other.mismatches;
        self.missing_code_objects.extend(&other.missing_code_objects);
        self.unknown_addresses.extend(&other.unknown_addresses);
        self.traps += other.traps;
        self.trace_stalls += other.trace_stalls;
    }
}
