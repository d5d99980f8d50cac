//! The small tables of a profile.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{
    Aliases, Clock, Finding, GpuEntry, InstructionTrace, Names, Process, Run, Span, Total, Window,
};

/// Everything in a profile that is not an event. Events refer to its rows by id.
///
/// Rows are only ever added, so an id stays valid while a profile is read.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// The names of kernels, calls and ranges.
    pub names: Names,
    /// The hardware properties of each GPU that counter formulas need.
    pub properties: Vec<crate::Property>,
    /// The benchmark results that came with the profile.
    pub ceilings: Vec<crate::Ceiling>,
    /// The links between GPUs, if a topology describes them.
    pub links: Vec<crate::Link>,
    /// The numbers that each GPU had in each process.
    pub aliases: Vec<Aliases>,
    /// When each process was recorded.
    pub windows: Vec<Window>,
    /// When each process ran with recording paused.
    pub pauses: Vec<crate::Pause>,
    /// The runs of the program.
    pub runs: Vec<Run>,
    /// Sums that imported files give in place of events.
    pub totals: Vec<Total>,
    /// What was lost, refused or damaged.
    pub findings: Vec<Finding>,
    /// The dispatches whose instructions were traced or sampled.
    pub traces: Vec<InstructionTrace>,
    /// The stacks that calls and thread samples refer to.
    pub stacks: crate::Stacks,
    clocks: Vec<Clock>,
    clock_places: FxHashMap<String, usize>,
    gpus: Vec<GpuEntry>,
    gpu_ids: FxHashMap<String, GpuId>,
    processes: Vec<Process>,
    process_ids: FxHashMap<String, ProcessId>,
}

/// Identifies a GPU in a [`Catalog`]. It is unrelated to any runtime's or tool's device number.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct GpuId(u32);

impl GpuId {
    /// The GPU's index in the catalog.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A process in a [`Catalog`]. It is not a pid.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct ProcessId(u32);

impl Catalog {
    /// Adds a GPU. If the key is already known, the existing entry stays, and takes the less
    /// certain of the two identities.
    pub fn add_gpu(&mut self, entry: GpuEntry) -> GpuId {
        if let Some(id) = self.gpu_id(&entry.key) {
            if entry.identity > self[id].identity {
                (self[id].identity, self[id].reason) = (entry.identity, entry.reason);
            }
            return id;
        }
        let id = GpuId(self.gpus.len() as u32);
        self.gpu_ids.insert(entry.key.clone(), id);
        self.gpus.push(entry);
        id
    }

    pub fn gpu_id(&self, key: &str) -> Option<GpuId> {
        self.gpu_ids.get(key).copied()
    }

    /// Every GPU, in the order they were added.
    pub fn gpus(&self) -> impl ExactSizeIterator<Item = (GpuId, &GpuEntry)> {
        self.gpus.iter().enumerate().map(|(index, entry)| (GpuId(index as u32), entry))
    }

    /// Adds a process, unless its key is known.
    pub fn add_process(&mut self, process: Process) -> ProcessId {
        self.process_id(&process.key).unwrap_or_else(|| {
            let id = ProcessId(self.processes.len() as u32);
            self.process_ids.insert(process.key.clone(), id);
            self.processes.push(process);
            id
        })
    }

    /// Adds a process as a new one, even if its key is known. Importers name processes after their
    /// files, so two profiles may share a key. From now on the key refers to the new process.
    pub(crate) fn add_distinct_process(&mut self, mut process: Process) -> ProcessId {
        let (key, id) = (process.key.clone(), ProcessId(self.processes.len() as u32));
        if self.process_ids.insert(key.clone(), id).is_some() {
            process.key = format!("{key} ({})", id.0 + 1);
        }
        self.processes.push(process);
        id
    }

    /// Removes a process that no event refers to, with its aliases. Returns `false` unless it is
    /// the last process, since the ids of the others must stay valid.
    pub fn remove_last_process(&mut self, id: ProcessId) -> bool {
        let is_last = id.0 as usize + 1 == self.processes.len();
        let Some(process) = self.processes.pop_if(|_| is_last) else { return false };
        self.process_ids.remove(&process.key);
        self.aliases.retain(|aliases| aliases.process != id);
        true
    }

    pub fn process_id(&self, key: &str) -> Option<ProcessId> {
        self.process_ids.get(key).copied()
    }

    /// Every process, in the order they were added.
    pub fn processes(&self) -> impl ExactSizeIterator<Item = (ProcessId, &Process)> {
        self.processes.iter().enumerate().map(|(index, entry)| (ProcessId(index as u32), entry))
    }

    /// Adds a clock, unless its key is known.
    ///
    /// The first clock defines the common timeline. A later clock with no offset of its own is
    /// aligned by wall-clock time, whose error is unknown.
    pub fn add_clock(&mut self, mut clock: Clock) {
        if self.clock_places.contains_key(&clock.key) {
            return;
        }
        if let Some(first) = self.clocks.first()
            && let (Some(own), Some(common)) = (clock.unix_offset_ns, first.unix_offset_ns)
            && clock.is_identity()
            && (clock.collectives.is_none() || own != common)
        {
            clock.offset_ns = own.saturating_sub(common).saturating_add(first.offset_ns);
            (clock.error_ns, clock.collectives) = (None, None);
        }
        self.place_clock(clock);
    }

    /// Adds a clock without aligning it, and replaces any clock with the same key.
    pub fn place_clock(&mut self, clock: Clock) {
        match self.clock_places.get(&clock.key) {
            Some(place) => self.clocks[*place] = clock,
            None => {
                self.clock_places.insert(clock.key.clone(), self.clocks.len());
                self.clocks.push(clock);
            }
        }
    }

    /// A catalog with only the GPUs, their links and the clocks, which the parts of a store share.
    pub fn hosts_only(&self) -> Self {
        let (clocks, gpus, gpu_ids) =
            (self.clocks.clone(), self.gpus.clone(), self.gpu_ids.clone());
        let (links, clock_places) = (self.links.clone(), self.clock_places.clone());
        Self { clocks, clock_places, gpus, gpu_ids, links, ..Self::default() }
    }

    /// The same profile with every clock on the common timeline, to be stored with events whose
    /// times have been mapped already.
    pub fn with_aligned_clocks(mut self) -> Self {
        let aligned = |window: &Window| {
            let Span { start, end } = self.aligned(window);
            Window { start_ns: start, end_ns: end, ..*window }
        };
        self.windows = self.windows.iter().map(aligned).collect();
        let aligned = |pause: &crate::Pause| {
            let Span { start, end } = self.paused(pause);
            crate::Pause { start_ns: start, end_ns: end, ..*pause }
        };
        self.pauses = self.pauses.iter().map(aligned).collect();
        self.traces = (std::mem::take(&mut self.traces).into_iter())
            .map(|trace| InstructionTrace { start_ns: self.trace_start(&trace), ..trace })
            .collect();
        let common = |clock: &Clock| Some(clock.unix_offset_ns?.saturating_sub(clock.offset_ns));
        let common = self.clocks.iter().find_map(common);
        for clock in &mut self.clocks {
            clock.unix_offset_ns = clock.unix_offset_ns.and(common);
            (clock.offset_ns, clock.drift_ppb) = (0, 0);
        }
        self
    }

    pub fn clocks(&self) -> &[Clock] {
        &self.clocks
    }

    /// The clock of a process, if anything is known of it.
    pub fn clock_of(&self, process: ProcessId) -> Option<&Clock> {
        self.clock(self[process].clock_key())
    }

    pub fn clock(&self, key: &str) -> Option<&Clock> {
        self.clock_places.get(key).map(|place| &self.clocks[*place])
    }

    /// The clock of a process, if its times need mapping.
    pub fn shifting_clock(&self, process: ProcessId) -> Option<&Clock> {
        self.clock_of(process).filter(|clock| !clock.is_identity())
    }

    /// A window on the common timeline.
    pub fn aligned(&self, window: &Window) -> Span {
        let clock = self.shifting_clock(window.process);
        let align = |time| clock.map_or(time, |clock| clock.align(time));
        Span { start: align(window.start_ns), end: align(window.end_ns) }
    }

    /// A pause on the common timeline.
    pub fn paused(&self, &crate::Pause { process, start_ns, end_ns }: &crate::Pause) -> Span {
        self.aligned(&Window { process, start_ns, end_ns })
    }

    /// When a traced dispatch started, on the common timeline.
    pub fn trace_start(&self, trace: &InstructionTrace) -> Option<i64> {
        let clock = self.shifting_clock(trace.process);
        trace.start_ns.map(|time| clock.map_or(time, |clock| clock.align(time)))
    }

    /// From the start of the first window to the end of the last. The times that users see and
    /// enter are relative to its start.
    pub fn recorded(&self) -> Option<Span> {
        self.windows.iter().map(|window| self.aligned(window)).reduce(Span::hull)
    }
}

macro_rules! index_by {
    ($id:ty => $table:ident: $row:ty) => {
        impl Index<$id> for Catalog {
            type Output = $row;

            fn index(&self, id: $id) -> &$row {
                &self.$table[id.0 as usize]
            }
        }

        impl IndexMut<$id> for Catalog {
            fn index_mut(&mut self, id: $id) -> &mut $row {
                &mut self.$table[id.0 as usize]
            }
        }
    };
}
index_by!(GpuId => gpus: GpuEntry);
index_by!(ProcessId => processes: Process);
