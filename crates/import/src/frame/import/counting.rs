//! The counters of a run, and of the runs that replay it.

use std::io;

use rustc_hash::{FxHashMap, FxHashSet};
use wavetap_profile::{
    Builder, Counters, Dispatch, Event, Finding, GpuId, PassId, PassJoin, ProcessId, Severity,
    Span, Timing,
};
use wavetap_topology::{Device, Vendor};

use super::super::grouping::WORKLOAD_TOOL;
use super::super::readings::undo_summed_waves;
use super::super::{Readings, checks};
use super::Import;

/// What a file is read for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::frame) enum Role {
    /// Everything in the file.
    #[default]
    Events,
    /// Only the counters, since another file has supplied the run's events.
    Counters,
    /// Only the counters, which come from another run of the same program.
    Replay,
}

/// The passes of one program.
#[derive(Default)]
pub(in crate::frame) struct Passes {
    /// Whether the file that supplies the events is just one of several passes.
    pub are_apart: bool,
    /// The name of the pass being read. Defaults to its file's path.
    pub label: Option<String>,
    /// The run index and the processes of the first pass, to which replays are attributed.
    pub first: Option<(usize, Vec<ProcessId>)>,
    join: PassJoin,
    ids: FxHashMap<String, PassId>,
    failure: Option<io::Error>,
}

/// The counter state of one run.
#[derive(Default)]
pub(super) struct Counting {
    pub has_counters: bool,
    /// Kernel timestamps by process and correlation id, kept for counter tables that have none.
    pub times: Option<FxHashMap<(ProcessId, u64), Span>>,
    /// The processes for which this run has supplied counters.
    pub processes: FxHashSet<ProcessId>,
    described: FxHashSet<GpuId>,
}

impl Passes {
    /// Joins the held passes and adds their counters to `builder`.
    pub fn finish(self, builder: &mut Builder<'_>) {
        if let Some(error) = self.failure.or_else(|| self.join.finish(builder).err()) {
            let message = format!(
                "Counters were lost, because the temporary file for joining passes failed \
                 ({error}). Set TMPDIR to a folder with free space."
            );
            builder.catalog.findings.push(Finding::new(Severity::Error, "counters_lost", message));
        }
    }

    fn hold(&mut self, label: String, counters: Counters) {
        let pass = *self.ids.entry(label).or_insert_with_key(|label| self.join.add_pass(label));
        self.failure = self.failure.take().or_else(|| self.join.hold(pass, counters).err());
    }
}

impl Import<'_, '_> {
    /// Whether this file's counters are needed. If not, the importer should skip parsing them.
    pub fn wants_counters(&self) -> bool {
        self.builder.wants_counters() && self.file.may_count
    }

    /// Adds counters. The dispatches that they belong to must be added separately.
    pub fn add_counters(&mut self, mut counters: Counters) {
        self.leave_out_repeated(&mut counters);
        self.prepare(&mut counters);
        if self.file.role == Role::Replay || self.shared.passes.are_apart {
            let label = self.pass_label();
            return self.shared.passes.hold(label, counters);
        }
        match self.shared.passes.join.complete(counters) {
            Ok(counters) => self.builder.add_counters(counters),
            Err(error) => self.shared.passes.failure = Some(error),
        }
    }

    /// Like [`add_counters`](Self::add_counters), for a whole file that has one value per record.
    pub fn add_readings(&mut self, readings: Readings) {
        if self.run().tool == WORKLOAD_TOOL {
            self.shared.passes.join.timing = Timing::Median;
        }
        let (has_groups, file) = (readings.has_groups, self.file.given.path.display().to_string());
        let passes = match readings.into_passes() {
            Ok(passes) => passes,
            Err(error) => return self.shared.passes.failure = Some(error),
        };
        let findings = passes.rotation.as_ref().map(|it| it.findings(&file, &self.builder.catalog));
        findings.into_iter().flatten().for_each(|finding| self.report(finding));
        let take = |pass, mut counters| {
            if has_groups
                && let Some(replays) = undo_summed_waves(&mut counters, &self.builder.catalog)
            {
                let message = format!(
                    "In {file}, SQ_WAVES is {replays} times the waves of each grid, probably \
                     because it was summed over {replays} replays. It was divided by {replays}. \
                     Other counters that are in several groups may still be too high."
                );
                self.report(Finding::new(Severity::Warning, "counters_summed", message));
            }
            let Some(number) = pass else { return self.add_counters(counters) };
            self.leave_out_repeated(&mut counters);
            self.prepare(&mut counters);
            let label = format!("pass {number} of {}", self.pass_label());
            self.shared.passes.hold(label, counters);
        };
        if let Err(error) = passes.read(take) {
            self.shared.passes.failure = Some(error);
        }
    }

    /// The machine's AMD GPUs in HIP order, and the index of `gpu` among them.
    pub fn among_amd_gpus(&self, gpu: GpuId) -> Option<(Vec<&Device>, usize)> {
        let is_amd = |device: &&Device| device.is_identified() && device.is_from(Vendor::Amd);
        let devices: Vec<_> = self.machine()?.devices.iter().filter(is_amd).collect();
        let known = &self.builder.catalog[gpu].gpu;
        let is_it = |it: &&Device| (it.gpu.kfd_node, it.gpu.pci) == (known.kfd_node, known.pci);
        let place = devices.iter().position(is_it)?;
        Some((devices, place))
    }

    pub(super) fn note_times(&mut self, row: &Dispatch) {
        if let Some(times) = &mut self.counting.times {
            times.extend(row.correlation.map(|id| (row.lane.process, id)).zip(row.span()));
        }
    }

    /// Drops the rows of a copied file if the original's counters have been read. If only the
    /// original's kernels have been read, assigns the rows to the original's process.
    fn leave_out_repeated(&mut self, counters: &mut Counters) {
        let original = |process| {
            Some(self.originals.get(&process)?.first()?.process).filter(|it| *it != process)
        };
        if !self.originals.is_empty() {
            counters.retain(|row| {
                original(row.dispatch.lane.process)
                    .is_none_or(|it| !self.shared.with_counters.contains(&it))
            });
        }
        for lane in counters.dispatches.iter_mut().map(|row| &mut row.dispatch.lane) {
            match original(lane.process) {
                Some(process) => lane.process = process,
                None => _ = self.with_events.insert(lane.process),
            }
            self.counting.processes.insert(lane.process);
        }
    }

    fn pass_label(&self) -> String {
        let file = || self.file.given.path.display().to_string();
        self.shared.passes.label.clone().unwrap_or_else(file)
    }

    /// Validates or fills in each row's timestamps, and records the hardware layout of its GPU.
    fn prepare(&mut self, counters: &mut Counters) {
        self.counting.has_counters |= !counters.columns.is_empty();
        for row in counters.dispatches.iter_mut().map(|row| &mut row.dispatch) {
            let traced =
                || self.counting.times.as_ref()?.get(&(row.lane.process, row.correlation?));
            let own = row.span().filter(|span| checks::can_be(span.start, span.end));
            let span = own.or_else(|| traced().copied());
            (row.start_ns, row.end_ns) = (span.map(|it| it.start), span.map(|it| it.end));
            let gpu = row.lane.gpu;
            if self.counting.described.insert(gpu)
                && let Some(device) = self.among_amd_gpus(gpu).map(|(all, at)| all[at].clone())
            {
                self.builder.catalog.add_layout(gpu, &device);
            }
        }
    }
}
