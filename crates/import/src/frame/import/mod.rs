//! What a format writes to.

mod counting;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use wavetap_profile::{
    Aliases, Builder, Call, CallKind, Catalog, Collective, Dispatch, Event, Finding, GpuId,
    InstructionTrace, NameId, Process, ProcessId, Range, Run, Severity, Span, Total, TotalOf,
    Transfer, Window, readable_kernel_name,
};
use wavetap_topology::{CudaOrdinal, Gpu, HipOrdinal, Machine, Vendor};

pub(super) use counting::{Passes, Role};

use super::checks::Checks;
use super::collectives::CollectiveKernels;
use super::given::{Given, Kind, Owner, Samples};
use super::resolver::{Origin, Resolver, Topology};
use super::{Claim, DeviceId, Holds, Richness, agree};
use crate::formats::att::HeldStream;

/// One run, as its files are read.
///
/// A format adds every event, whether or not the sink wants it: from them come the window of each
/// process and the checks. Events that a richer file of the run has given are dropped here.
pub struct Import<'a, 'sink> {
    builder: &'a mut Builder<'sink>,
    shared: &'a mut Shared,
    /// Its row in the catalog's runs.
    run: usize,
    /// For processes whose files name none.
    host: Option<String>,
    resolver: Resolver,
    resolved: FxHashMap<(ProcessId, DeviceId), GpuId>,
    /// The ids by which work has been added.
    ids: FxHashMap<(ProcessId, GpuId), DeviceId>,
    processes: Vec<ProcessId>,
    /// The names by which files tell processes apart, where that is not a pid.
    process_names: FxHashMap<ProcessId, String>,
    windows: FxHashMap<ProcessId, Span>,
    checks: Checks,
    counting: counting::Counting,
    earlier_files: Vec<Rc<Given>>,
    file: File,
    is_complete: bool,
    /// Raw thread traces, which are decoded together once all files of the run are known.
    pub(crate) streams: Vec<HeldStream>,
    /// In a run with such traces, the GPU of each dispatch, by its number.
    pub(crate) gpus_of_dispatches: Option<FxHashMap<u64, GpuId>>,
}

/// What is kept from run to run.
#[derive(Default)]
pub(super) struct Shared {
    samples: Samples,
    collective_kernels: CollectiveKernels,
    pub passes: Passes,
    /// The files with events that had been counted.
    pub repeats: BTreeSet<PathBuf>,
    /// The processes that ran kernels on a GPU which they know by a number of their own.
    pub users_by_private_number: BTreeMap<GpuId, BTreeSet<ProcessId>>,
}

/// The file that is being read.
#[derive(Default)]
struct File {
    given: Given,
    /// How many events of each kind have been compared with those of other runs.
    sampled: [usize; 4],
    role: Role,
    /// Whether its counters would be the first of the run, or of another pass.
    may_count: bool,
    repeats: bool,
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
        if runs.iter().any(|run| run.key == key) {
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
            process_names: FxHashMap::default(),
            windows,
            checks,
            counting: Default::default(),
            earlier_files,
            file,
            is_complete: false,
            streams: Vec::new(),
            gpus_of_dispatches: None,
        }
    }

    /// The small tables, for what has no method here: clocks, or more about a process.
    pub fn catalog(&mut self) -> &mut Catalog {
        &mut self.builder.catalog
    }

    /// The run, to add the tool's version or the command to.
    pub fn run(&mut self) -> &mut Run {
        &mut self.builder.catalog.runs[self.run]
    }

    /// The process of this run with that `pid`, `host` and `rank`, added if it is new. What is
    /// `None` matches anything, and is filled in when it becomes known. `key` and `run` are set
    /// here.
    pub fn process(&mut self, described: Process) -> ProcessId {
        self.process_called(None, described)
    }

    /// The same, for files that tell processes apart by a `name` of their own.
    pub fn process_called(&mut self, name: Option<String>, described: Process) -> ProcessId {
        let (name, described) = match self.file.role {
            Role::Replay => (None, Process { pid: None, ..described }),
            _ => (name, described),
        };
        let catalog = &mut self.builder.catalog;
        let same = self.processes.iter().find(|id| {
            let Process { pid, host, rank, .. } = &catalog[**id];
            agree(&self.process_names.get(id), &name.as_ref())
                && agree(pid, &described.pid)
                && agree(host, &described.host)
                && agree(rank, &described.rank)
        });
        if let Some(&id) = same {
            let known = &mut catalog[id];
            macro_rules! fill {
                ($($field:ident)*) => { $(known.$field = known.$field.take().or(described.$field);)* };
            }
            fill!(pid host rank world_size parent_pid command clock runtimes);
            return id;
        }
        let run = catalog.runs[self.run].key.clone();
        let key = format!("{run}#{}", self.processes.len());
        let host = described.host.or_else(|| self.host.clone());
        let id = catalog.add_process(Process { key, host, run: Some(run), ..described });
        self.processes.push(id);
        self.process_names.extend(name.map(|name| (id, name)));
        id
    }

    /// The machine of this run, as a side file or `--topology` describes it.
    pub fn machine(&self) -> Option<&Machine> {
        self.resolver.topology.as_ref().map(|topology| &topology.machine)
    }

    /// Takes the file's own description of the machine, before any GPU is asked for.
    pub fn set_machine(&mut self, machine: Machine) {
        self.resolver = Resolver::new(Some(Topology { machine, origin: Origin::Own }));
    }

    /// The GPU that `process` calls `id`, which the file spells `label`.
    ///
    /// `known` is what else the file says of that very GPU: its vendor, perhaps a name or an
    /// architecture, at best a PCI address or a UUID. The host is that of the process. To list an
    /// idle GPU of a file's device table, just ask for it.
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

    /// The GPU that the files of this run have named so far, if that is one.
    pub fn only_gpu(&self) -> Option<GpuId> {
        let mut gpus = self.resolved.values().copied();
        gpus.next().filter(|first| gpus.all(|other| other == *first))
    }

    /// The numbers that `gpu` had in `process`, to add to.
    pub fn aliases(&mut self, process: ProcessId, gpu: GpuId) -> &mut Aliases {
        let rows = &mut self.builder.catalog.aliases;
        let known = rows.iter().rposition(|row| (row.process, row.gpu) == (process, gpu));
        let index = known.unwrap_or_else(|| {
            rows.push(Aliases { gpu, process, ..Aliases::default() });
            rows.len() - 1
        });
        &mut rows[index]
    }

    /// The name of a call or a range.
    pub fn name(&mut self, text: &str) -> NameId {
        self.builder.catalog.names.intern(text)
    }

    /// The name of a kernel, demangled and without `.kd`. That is slow, so keep the result.
    pub fn kernel_name(&mut self, symbol: &str) -> NameId {
        self.name(&wavetap_profile::in_gnu_spelling(&readable_kernel_name(symbol.trim())))
    }

    /// Adds a kernel execution. Times that are 0 or run backwards are taken away and reported.
    pub fn add_dispatch(&mut self, row: Dispatch) {
        self.add_submitted_dispatch(row, None);
    }

    /// The same, from a file that also says when the host submitted it.
    pub fn add_submitted_dispatch(&mut self, row: Dispatch, submitted_ns: Option<i64>) {
        self.add_kernel(row, submitted_ns, None);
    }

    /// The same, from a file that says in which call of NCCL or RCCL it was launched.
    pub fn add_dispatch_of(&mut self, row: Dispatch, call: Option<&Collective>) {
        self.add_kernel(row, None, call);
    }

    #[inline]
    fn add_kernel(
        &mut self,
        mut row: Dispatch,
        submitted_ns: Option<i64>,
        call: Option<&Collective>,
    ) {
        if self.is_new(Kind::Kernel, &row, Some(row.lane.gpu), None) {
            self.checks.check_times(row.lane.gpu, &mut row.start_ns, &mut row.end_ns);
            self.checks.add_dispatch(&row);
            self.checks.check_start(&row, submitted_ns);
            self.note(Kind::Kernel, &row);
            self.note_times(&row);
            let names = &self.builder.catalog.names;
            row.collective = self.shared.collective_kernels.operation(row.kernel, names);
            if row.collective.is_some() {
                let collective = call.copied().unwrap_or_default().carried_out_by(&row);
                row.collective = Some(collective.operation);
                self.builder.add_collective(collective);
            }
            self.builder.add_dispatch(row);
        }
    }

    /// Adds a copy or a fill, with its times checked like a kernel's.
    pub fn add_transfer(&mut self, mut row: Transfer) {
        if self.is_new(Kind::Transfer, &row, Some(row.lane.gpu), None) {
            self.checks.check_times(row.lane.gpu, &mut row.start_ns, &mut row.end_ns);
            self.note(Kind::Transfer, &row);
            self.builder.add_transfer(row);
        }
    }

    /// Adds a call. [`call_kind`](super::call_kind) gives its kind.
    pub fn add_call(&mut self, row: Call) {
        if self.is_new(Kind::Call, &row, None, Some(row.name)) {
            self.note_function(row.name);
            self.checks.add_call(&row);
            if self.checks.check_host_times(row.start_ns, row.end_ns) {
                self.note(Kind::Call, &row);
                self.builder.add_call(row);
            }
        }
    }

    /// Adds a marker, an annotation or an operator.
    pub fn add_range(&mut self, row: Range) {
        if self.is_new(Kind::Range, &row, None, None)
            && self.checks.check_host_times(row.start_ns, row.end_ns)
        {
            self.note(Kind::Range, &row);
            self.builder.add_range(row);
        }
    }

    /// Adds the sum of events that the file does not list, unless another file of the run did.
    /// `gpu` is asked only then.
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
        if !self.builder.catalog.findings.contains(&finding) {
            self.builder.catalog.findings.push(finding);
        }
    }

    /// Says where this file is damaged, if reading went on after that: `line 7 was left out`.
    pub fn report_damage(&mut self, damage: &str) {
        self.file.is_damaged = true;
        let message = format!("{} is damaged: {damage}.", self.file.given.path.display());
        self.report(Finding::new(Severity::Error, "damaged", message));
    }

    /// Says that this file also holds `what`, such as `12 counters`, which the model cannot take.
    pub fn report_not_taken(&mut self, what: &str) {
        let path = self.file.given.path.display();
        let message = format!("{path} holds {what}, which wavetap does not read.");
        self.report(Finding::new(Severity::Info, "not_imported", message));
    }

    /// Whether no earlier file has given this event.
    fn is_new(
        &mut self,
        kind: Kind,
        event: &impl Event,
        gpu: Option<GpuId>,
        function: Option<NameId>,
    ) -> bool {
        if self.file.role != Role::Events {
            return false;
        }
        let span = event.span();
        if self.file.sampled[kind as usize] < Samples::KEPT {
            self.sample(kind, span, event.process(), gpu);
        }
        let repeats = self.earlier_files.iter().any(|given| given.covers(kind, function, span));
        self.file.repeats |= repeats;
        !repeats
    }

    /// A file whose first event another file has too is of that run, whatever its name.
    #[cold]
    fn sample(&mut self, kind: Kind, span: Option<Span>, process: ProcessId, gpu: Option<GpuId>) {
        if let Some(gpu) = gpu
            && self.ids.get(&(process, gpu)).is_some_and(|id| id.counts_from_zero())
        {
            self.shared.users_by_private_number.entry(gpu).or_default().insert(process);
        }
        let sampled = &mut self.file.sampled[kind as usize];
        *sampled += 1;
        let Some(span) = span.filter(|span| 0 < span.start && span.start < span.end) else {
            return;
        };
        let Process { pid, rank, .. } = self.builder.catalog[process];
        let device = gpu.and_then(|gpu| self.ids.get(&(process, gpu))?.number());
        let owner = Owner { pid, rank, device };
        if *sampled == 1 {
            self.earlier_files.extend(self.shared.samples.file_with(kind, span, owner));
        }
        self.shared.samples.add(kind, span, owner);
    }

    fn note(&mut self, kind: Kind, event: &impl Event) {
        self.file.given.add(kind, event.span());
        if let Some(span) = event.span() {
            let window = self.windows.entry(event.process()).or_insert(span);
            *window = window.hull(span);
        }
    }

    fn note_function(&mut self, name: NameId) {
        if self.file.given.add_function(name) {
            self.checks.captures_streams |=
                self.builder.catalog.names[name].contains("BeginCapture");
        }
    }

    /// Makes this run stand for the first pass of the program, which it replays.
    pub(super) fn replay(&mut self) {
        if let Some((run, processes)) = self.shared.passes.first.clone() {
            self.builder.catalog.runs.pop();
            (self.run, self.processes) = (run, processes);
        }
    }

    /// Keeps the times of kernels, for counters that come without.
    pub(super) fn keep_times(&mut self) {
        self.counting.times = Some(FxHashMap::default());
    }

    /// Whether counters are wanted of the file.
    pub(super) fn start_file_for(&mut self, role: Role, path: &Path) -> bool {
        let is_workload = self.run().tool == super::grouping::WORKLOAD_TOOL;
        let may_count = is_workload || !self.counting.has_counters;
        self.file = File { given: Given::new(path.to_owned()), role, may_count, ..File::default() };
        self.wants_counters()
    }

    /// Whether the file may add anything to those before it.
    pub(super) fn start_file(&mut self, path: &Path, claim: &Claim) -> bool {
        self.start_file_for(Role::Events, path);
        // A damaged file is filled in only from one that has the same times.
        let is_timeline = claim.richness >= Richness::Timeline;
        let has = |kind| {
            self.earlier_files.iter().any(|it| it.has_all(kind) || (it.has(kind) && !is_timeline))
        };
        let repeats = match claim.holds {
            Holds::Other => false,
            _ if self.is_complete => true,
            Holds::Kernels => has(Kind::Kernel),
            Holds::Transfers => has(Kind::Transfer),
            Holds::Everything | Holds::Work | Holds::HostEvents => false,
        };
        if repeats {
            self.shared.repeats.insert(path.to_owned());
        }
        !repeats
    }

    /// Whether the file had any event.
    pub(super) fn end_file(&mut self, claim: &Claim) -> bool {
        if self.file.role != Role::Events {
            return false;
        }
        let File { given, repeats, is_damaged, has_traces, .. } = mem::take(&mut self.file);
        if repeats {
            self.shared.repeats.insert(given.path.clone());
        }
        let had_events = repeats || has_traces || !given.is_empty();
        self.is_complete |=
            claim.holds == Holds::Everything && !is_damaged && given.has(Kind::Kernel);
        self.shared.samples.end_file(given.clone());
        self.earlier_files.push(Rc::new(if is_damaged { given } else { given.whole() }));
        had_events
    }

    /// Whether the run had kernels.
    pub(super) fn finish(mut self) -> bool {
        let (_, known) = self.shared.passes.first.get_or_insert((self.run, Vec::new()));
        let new: Vec<_> = self.processes.iter().filter(|id| !known.contains(id)).collect();
        known.extend(new);
        let catalog = &mut self.builder.catalog;
        let host = self.processes.first().map_or(self.host, |id| catalog[*id].host.clone());
        self.resolver.finish(catalog, &host);
        let windows: BTreeMap<_, _> = self.windows.into_iter().collect();
        for (process, span) in windows {
            catalog.windows.push(Window { process, start_ns: span.start, end_ns: span.end });
        }
        let has_kernels = self.earlier_files.iter().any(|given| given.has(Kind::Kernel));
        if has_kernels && self.checks.kernels == 0 {
            // They were counted with another run's.
            (self.checks.launches, self.checks.graph_launches) = (0, 0);
        }
        let findings = self.checks.findings(&catalog.runs[self.run].key);
        catalog.findings.extend(findings);
        has_kernels
    }
}
