//! The interface through which importers add events.

mod counting;
mod events;
mod processes;
mod traced;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use wavetap_profile::units::counted;
use wavetap_profile::{
    Aliases, Builder, CallKind, Catalog, Finding, GpuId, InstructionTrace, NameId, ProcessId, Run,
    Severity, Span, Total, TotalOf, Window, readable_kernel_name,
};
use wavetap_topology::{CudaOrdinal, Gpu, HipOrdinal, Machine, Vendor};

pub(super) use counting::{Passes, Role};
pub use processes::FirstEvent;
pub(super) use traced::Tables;

use super::checks::Checks;
use super::collectives::CollectiveKernels;
use super::given::{Given, Kind, Samples, Source};
use super::input::without_packing;
use super::lanes::Lanes;
use super::launches::Launches;
use super::resolver::{Origin, Resolver, Topology};
use super::{Claim, DeviceId, Holds, Input, Richness};
use crate::formats::att::HeldStream;
use crate::formats::common::disguises::Disguise;

/// One run, while its files are being read.
///
/// An importer adds every event, whether or not the sink wants it, because the checks and each
/// process's recording window depend on them. Events that a more detailed file of the run has
/// already supplied are dropped here.
pub struct Import<'a, 'sink> {
    builder: &'a mut Builder<'sink>,
    shared: &'a mut Shared,
    /// The index of this run in the catalog.
    run: usize,
    /// The default host, for processes whose files name none.
    host: Option<String>,
    resolver: Resolver,
    resolved: FxHashMap<(ProcessId, DeviceId), GpuId>,
    /// The file's own id for each GPU of each process.
    ids: FxHashMap<(ProcessId, GpuId), DeviceId>,
    processes: Vec<ProcessId>,
    /// Each process's pid at its first lookup, with its index in `processes`.
    processes_by_pid: BTreeSet<(Option<u32>, usize)>,
    /// The names by which files tell processes apart, where that is not a pid.
    process_names: FxHashMap<ProcessId, String>,
    windows: FxHashMap<ProcessId, Span>,
    /// The timestamp offset of each process that an earlier run recorded on another clock.
    shifts: FxHashMap<ProcessId, i64>,
    with_events: FxHashSet<ProcessId>,
    /// The GPUs that a process identifies only by an index into its own visible devices.
    private_numbers: BTreeSet<(GpuId, ProcessId)>,
    checks: Checks,
    lanes: Lanes,
    launches: Launches,
    transfer_functions: FxHashSet<NameId>,
    /// For each GPU, the process, dispatch id, correlation id and name of its latest kernel.
    last_dispatches: FxHashMap<GpuId, (ProcessId, u64, u64, NameId)>,
    replayed_kernels: u64,
    counting: counting::Counting,
    /// What the earlier files of this run have supplied.
    earlier_files: Vec<Given>,
    /// The range of start times in `earlier_files`.
    earlier_starts: Option<Span>,
    /// For each process that this run repeats, what was supplied for it earlier.
    originals: FxHashMap<ProcessId, Vec<Rc<Source>>>,
    file: File,
    is_complete: bool,
    /// Raw thread traces, which are decoded together once all files of the run are known.
    pub(crate) streams: Vec<HeldStream>,
    /// Kept only if thread traces or PC samples are among the inputs.
    pub(super) tables: Option<Tables>,
}

/// State that is kept across runs.
#[derive(Default)]
pub(super) struct Shared {
    samples: Samples,
    collective_kernels: CollectiveKernels,
    disguises: FxHashMap<NameId, Option<Disguise>>,
    /// The processes whose counters have been added.
    with_counters: FxHashSet<ProcessId>,
    tables: Vec<Tables>,
    stack_numbers: FxHashMap<ProcessId, wavetap_profile::StackNumbers>,
    /// These three sets mirror the catalog, so that a new entry needs no search of it.
    run_keys: FxHashSet<String>,
    aliased: FxHashSet<(ProcessId, GpuId)>,
    reported: FxHashSet<String>,
    pub recorded: processes::Recorded,
    pub passes: Passes,
    /// Copied, renamed or merged files whose events had already been counted.
    pub repeats: BTreeSet<PathBuf>,
    /// For each GPU, the processes that used it and identify it only by a visible-device index.
    pub users_by_private_number: BTreeMap<GpuId, BTreeSet<ProcessId>>,
}

#[derive(Default)]
struct File {
    given: Given,
    parts: FxHashMap<ProcessId, events::Part>,
    role: Role,
    /// Whether its counters are needed: the run has none yet, or the file is another pass.
    may_count: bool,
    repeats: bool,
    /// Whether it repeats events of another run, as a copied, renamed or merged file does.
    repeats_other_run: bool,
    is_damaged: bool,
    has_traces: bool,
}

impl<'a, 'sink> Import<'a, 'sink> {
    pub(super) fn new(
        builder: &'a mut Builder<'sink>,
        shared: &'a mut Shared,
        (name, tool): (&Path, &str),
        host: Option<String>,
        topology: Option<Topology>,
    ) -> Self {
        let runs = &mut builder.catalog.runs;
        let mut key = name.display().to_string();
        if shared.run_keys.is_empty() {
            shared.run_keys.extend(runs.iter().map(|run| run.key.clone()));
        }
        if !shared.run_keys.insert(key.clone()) && runs.iter().any(|run| run.key == key) {
            key = format!("{key} ({})", runs.len() + 1);
        }
        runs.push(Run { key, tool: tool.to_owned(), ..Run::default() });
        let (resolved, ids, processes, windows, checks, earlier_files, file) = Default::default();
        Self {
            run: runs.len() - 1,
            builder,
            shared,
            host,
            resolver: Resolver::new(topology),
            resolved,
            ids,
            processes,
            processes_by_pid: BTreeSet::new(),
            process_names: FxHashMap::default(),
            windows,
            checks,
            counting: Default::default(),
            earlier_files,
            file,
            is_complete: false,
            streams: Vec::new(),
            tables: None,
            shifts: FxHashMap::default(),
            with_events: FxHashSet::default(),
            private_numbers: BTreeSet::new(),
            lanes: Lanes::default(),
            launches: Launches::default(),
            transfer_functions: FxHashSet::default(),
            last_dispatches: FxHashMap::default(),
            replayed_kernels: 0,
            earlier_starts: None,
            originals: FxHashMap::default(),
        }
    }

    /// The catalog, for data that has no method here, such as clocks and process details.
    pub fn catalog(&mut self) -> &mut Catalog {
        &mut self.builder.catalog
    }

    /// The run, to add the tool's version or the command to.
    pub fn run(&mut self) -> &mut Run {
        &mut self.builder.catalog.runs[self.run]
    }

    /// The machine of this run, as a side file or `--topology` describes it.
    pub fn machine(&self) -> Option<&Machine> {
        self.resolver.topology.as_ref().map(|topology| &topology.machine)
    }

    /// Uses the file's own description of the machine. Call this before resolving any GPU.
    pub fn set_machine(&mut self, machine: Machine) {
        self.resolver = Resolver::new(Some(Topology { machine, origin: Origin::Own }));
    }

    /// Resolves the GPU that `process` calls `id`. `label` is the id as the file spells it.
    ///
    /// `known` is whatever else the file says about that GPU: its vendor, perhaps a name or an
    /// architecture, at best a PCI address or a UUID. The host is taken from the process. Calling
    /// this for an idle GPU from a file's device table adds it to the profile.
    pub fn gpu(&mut self, process: ProcessId, id: DeviceId, label: &str, known: &Gpu) -> GpuId {
        if let Some(gpu) = self.resolved.get(&(process, id)) {
            return *gpu;
        }
        let catalog = &mut self.builder.catalog;
        let known = Gpu { host: catalog[process].host.clone(), ..known.clone() };
        let gpu = self.resolver.resolve(catalog, id, &known);
        self.resolved.insert((process, id), gpu);
        self.ids.entry((process, gpu)).or_insert(id);
        let aliases = self.aliases(process, gpu);
        aliases.label = aliases.label.take().or(id.number().map(|_| label.to_owned()));
        match (id, known.vendor) {
            (DeviceId::Visible(n), Some(Vendor::Nvidia)) => aliases.cuda = Some(CudaOrdinal(n)),
            (DeviceId::Visible(n), _) => aliases.hip = Some(HipOrdinal(n)),
            (DeviceId::RuntimeNode(node), _) => aliases.runtime_node = Some(node),
            _ => {}
        }
        gpu
    }

    /// The GPU of this run, if its files have named exactly one so far.
    pub fn only_gpu(&self) -> Option<GpuId> {
        let mut gpus = self.resolved.values().copied();
        gpus.next().filter(|first| gpus.all(|other| other == *first))
    }

    /// The numbers by which `process` knew `gpu`, for the importer to fill in.
    pub fn aliases(&mut self, process: ProcessId, gpu: GpuId) -> &mut Aliases {
        let rows = &mut self.builder.catalog.aliases;
        let find = || rows.iter().rposition(|row| (row.process, row.gpu) == (process, gpu));
        let known = if self.shared.aliased.insert((process, gpu)) { None } else { find() };
        let index = known.unwrap_or_else(|| {
            rows.push(Aliases { gpu, process, ..Aliases::default() });
            rows.len() - 1
        });
        &mut rows[index]
    }

    /// Interns the name of a call or a range.
    pub fn name(&mut self, text: &str) -> NameId {
        self.builder.catalog.names.intern(text)
    }

    /// Interns a kernel name, demangled and without `.kd`. This is slow, so cache the result.
    pub fn kernel_name(&mut self, symbol: &str) -> NameId {
        self.name(&wavetap_profile::in_gnu_spelling(&readable_kernel_name(symbol.trim())))
    }

    /// Adds a total of events that the file does not list individually. Returns false, without
    /// calling `gpu`, if another file of the run has supplied those events.
    pub fn add_total(&mut self, row: Total, gpu: impl FnOnce(&mut Self) -> Option<GpuId>) -> bool {
        let (kind, function) = match row.of {
            TotalOf::Kernel => (Kind::Kernel, None),
            TotalOf::Transfer => (Kind::Transfer, None),
            TotalOf::Call => (Kind::Call, Some(row.name)),
            TotalOf::Range => (Kind::Range, None),
        };
        if self.earlier_files.iter().any(|given| given.covers(kind, function, None)) {
            self.file.repeats = true;
            return false;
        }
        self.file.given.add(kind, None);
        function.into_iter().for_each(|name| self.note_function(name));
        let count = match (row.of, row.call_kind) {
            (TotalOf::Kernel, _) => &mut self.checks.kernels,
            (_, Some(CallKind::Launch)) => &mut self.checks.launches,
            (_, Some(CallKind::GraphLaunch)) => &mut self.checks.graph_launches,
            _ => &mut 0,
        };
        *count = count.saturating_add(row.count);
        let gpu = gpu(self);
        self.builder.catalog.totals.push(Total { gpu, ..row });
        true
    }

    /// Adds a dispatch whose instructions were traced or sampled.
    pub fn add_trace(&mut self, trace: InstructionTrace) {
        self.file.has_traces = true;
        self.builder.catalog.traces.push(trace);
    }

    pub(crate) fn hold_stream(&mut self, stream: HeldStream) {
        self.file.has_traces = true;
        self.streams.push(stream);
    }

    /// Adds a finding. Damage that ends the reading is a [`Stop`](super::Stop) instead.
    pub fn report(&mut self, finding: Finding) {
        let is_new = self.shared.reported.insert(finding.message.clone());
        if is_new || !self.builder.catalog.findings.contains(&finding) {
            self.builder.catalog.findings.push(finding);
        }
    }

    /// Reports damage that reading continued past, such as `line 7 was left out`.
    pub fn report_damage(&mut self, damage: &str) {
        self.file.is_damaged = true;
        let message = format!("{} is damaged: {damage}.", self.file.given.path.display());
        self.report(Finding::new(Severity::Error, "damaged", message));
    }

    /// Reports that this file also holds `what`, such as `12 counters`, which is not imported.
    pub fn report_not_taken(&mut self, what: &str) {
        let path = self.file.given.path.display();
        let message = format!("{path} holds {what}, which wavetap does not read.");
        self.report(Finding::new(Severity::Info, "not_imported", message));
    }

    /// Reports that this file has totals instead of events.
    pub fn report_only_totals(&mut self) {
        let message = format!(
            "{} holds only sums. `report` counts them, but they have no timestamps, so timelines \
             and time ranges leave them out.",
            self.file.given.path.display()
        );
        self.report(Finding::new(Severity::Info, "totals_only", message));
    }

    /// Reports that `source` has no start times, so the kernels were given made-up ones.
    pub fn report_only_durations(&mut self, source: &str) {
        let message = format!(
            "{source} gives each kernel's duration but not its start time, so the kernels are laid \
             end to end. Only their durations are real."
        );
        self.report(Finding::new(Severity::Info, "durations_only", message));
    }

    /// Reports GPU work in this file that cannot be read, such as `12 render stage events`.
    pub fn report_unread_work(&mut self, what: &str) {
        let path = self.file.given.path.display();
        let message = format!(
            "{path} holds {what}, which wavetap does not read, so the GPU was busier than shown."
        );
        self.report(Finding::new(Severity::Warning, "not_traced", message));
    }

    /// Reports that this file holds `what`, which may or may not be GPU work.
    pub fn report_unknown(&mut self, what: &str) {
        let path = self.file.given.path.display();
        let message = format!(
            "{path} holds {what}, which wavetap does not know and left out. If that is GPU work, \
             the GPU was busier than shown."
        );
        self.report(Finding::new(Severity::Warning, "unknown_events", message));
    }

    /// Treats this run as a replay: its data goes to the run and processes of the first pass.
    pub(super) fn replay(&mut self) {
        if let Some((run, processes)) = self.shared.passes.first.clone() {
            self.builder.catalog.runs.pop();
            (self.run, self.processes) = (run, processes);
        }
    }

    /// Keeps kernel timestamps, for counter rows that have none.
    pub(super) fn keep_times(&mut self) {
        self.counting.times = Some(FxHashMap::default());
    }

    /// Starts a file in the given role. Returns whether its counters are needed.
    pub(super) fn start_file_for(&mut self, role: Role, path: &Path) -> bool {
        let is_workload = self.run().tool == super::grouping::WORKLOAD_TOOL;
        let may_count = is_workload || !self.counting.has_counters;
        self.file = File { given: Given::new(path.to_owned()), role, may_count, ..File::default() };
        self.wants_counters()
    }

    /// Whether a file that looks like a repeat of earlier files was recorded at another time.
    /// Profilers reuse one name for every run, and overwrite only the kinds of file that they
    /// write.
    pub(super) fn is_of_another_run(&self, input: &Input, claim: &Claim) -> bool {
        /// A file may begin with a kind of event that the others do not have.
        const SLACK_NS: i64 = 1_000_000_000;
        let would_repeat = match claim.holds {
            Holds::Everything | Holds::Kernels => {
                self.earlier_files.iter().any(|it| it.has_all(Kind::Kernel))
            }
            Holds::HostEvents | Holds::Transfers => self.is_complete,
            Holds::Work | Holds::Instructions | Holds::Other => false,
        };
        let is_apart = |(known, own): (Span, Span)| {
            own.end.saturating_add(SLACK_NS) < known.start
                || known.end.saturating_add(SLACK_NS) < own.start
        };
        would_repeat
            && claim.richness >= Richness::Timeline
            && self.earlier_starts.zip(crate::formats::first_times(input)).is_some_and(is_apart)
    }

    /// Starts a file. Returns false if it can add nothing to the earlier files.
    pub(super) fn start_file(&mut self, path: &Path, claim: &Claim) -> bool {
        self.start_file_for(Role::Events, path);
        // A damaged file is completed only from a file that has the same timestamps.
        let is_timeline = claim.richness >= Richness::Merged;
        let has = |kind| {
            self.earlier_files.iter().any(|it| it.has_all(kind) || (it.has(kind) && !is_timeline))
        };
        let repeats = match claim.holds {
            Holds::Other | Holds::Instructions => false,
            _ if self.is_complete => true,
            Holds::Kernels => has(Kind::Kernel),
            Holds::Transfers => has(Kind::Transfer),
            Holds::Everything | Holds::Work | Holds::HostEvents => false,
        };
        if repeats && self.is_copy_of_earlier_file(path) {
            self.shared.repeats.insert(path.to_owned());
        }
        !repeats
    }

    /// Whether an earlier file of the run has the same name, apart from its compression. Other
    /// repeats within a run are not reported, since the tool wrote those files together.
    fn is_copy_of_earlier_file(&self, path: &Path) -> bool {
        let plain = |path: &Path| without_packing(&path.to_string_lossy()).to_owned();
        self.earlier_files.iter().any(|earlier| plain(&earlier.path) == plain(path))
    }

    /// Ends the current file. Returns whether it had any event.
    pub(super) fn end_file(&mut self, claim: &Claim) -> bool {
        if self.file.role != Role::Events {
            return false;
        }
        let File { given, parts, repeats, repeats_other_run, is_damaged, has_traces, .. } =
            mem::take(&mut self.file);
        if repeats_other_run || (repeats && self.is_copy_of_earlier_file(&given.path)) {
            self.shared.repeats.insert(given.path.clone());
        }
        let had_events = repeats || has_traces || !given.is_empty();
        self.is_complete |=
            claim.holds == Holds::Everything && !is_damaged && given.has(Kind::Kernel);
        self.keep_parts(parts, &given);
        self.earlier_starts =
            self.earlier_starts.into_iter().chain(given.starts()).reduce(Span::hull);
        self.earlier_files.push(if is_damaged { given } else { given.whole() });
        had_events
    }

    /// Ends the run. Returns whether it had kernels.
    pub(super) fn finish(mut self) -> bool {
        self.release_work(true);
        let repeats_kernels =
            self.originals.values().flatten().any(|it| it.of_process.has(Kind::Kernel));
        self.remove_repeated_processes();
        self.shared.with_counters.extend(&self.counting.processes);
        for &(gpu, process) in
            self.private_numbers.iter().filter(|it| self.with_events.contains(&it.1))
        {
            self.shared.users_by_private_number.entry(gpu).or_default().insert(process);
        }
        let is_whole = |id: &ProcessId| self.processes.contains(id);
        self.shared
            .tables
            .extend(self.tables.take().filter(|_| self.originals.keys().all(is_whole)));
        let (_, known) = self.shared.passes.first.get_or_insert((self.run, Vec::new()));
        let new: Vec<_> = self.processes.iter().filter(|id| !known.contains(id)).collect();
        known.extend(new);
        let catalog = &mut self.builder.catalog;
        let host = self.processes.first().map_or(self.host, |id| catalog[*id].host.clone());
        self.resolver.finish(catalog, &host);
        let windows: BTreeMap<_, _> = self.windows.into_iter().collect();
        for (process, span) in windows {
            self.shared.recorded.add_window(process, span);
            catalog.windows.push(Window { process, start_ns: span.start, end_ns: span.end });
        }
        let has_kernels =
            repeats_kernels || self.earlier_files.iter().any(|given| given.has(Kind::Kernel));
        if has_kernels && self.checks.kernels == 0 {
            // The kernels of these launches were counted with another run.
            (self.checks.launches, self.checks.graph_launches) = (0, 0);
            self.launches = Launches::default();
        }
        let run = &catalog.runs[self.run].key;
        let mut findings = self.checks.findings(run, &self.launches, catalog);
        findings.extend(self.lanes.findings(run, catalog));
        if self.replayed_kernels > 0 {
            let message = format!(
                "In {run}, the profiler ran kernels again for each group of counters. Each launch \
                 counts once: {} left out, except for the counters.",
                counted(self.replayed_kernels, "replay was", "replays were"),
            );
            findings.push(Finding::new(Severity::Info, "replay_passes", message));
        }
        catalog.findings.extend(findings);
        has_kernels
    }
}
