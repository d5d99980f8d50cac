//! Adds events: drops duplicates, reclassifies disguised copies, and checks timestamps.

use std::rc::Rc;

use wavetap_profile::{
    Call, CallKind, Collective, Dispatch, Event, Frame, GpuId, Message, NameId, ProcessId, Range,
    Span, ThreadSample, Transfer,
};

use super::super::given::{Given, Kind, Owner, Sample, Samples, Source};
use super::super::grouping::WORKLOAD_TOOL;
use super::super::lanes::Work;
use super::super::launches::Request;
use super::{Import, Role};
use crate::formats::common::copies;
use crate::formats::common::disguises::Disguise;

/// The events that the current file has supplied for one process.
#[derive(Default)]
pub(super) struct Part {
    given: Given,
    /// How many events of each kind have been looked at for `samples`.
    sampled: [usize; Kind::COUNT],
    samples: Vec<Sample>,
}

impl Import<'_, '_> {
    /// Adds a kernel execution. Timestamps that are 0 or run backwards are cleared and reported.
    pub fn add_dispatch(&mut self, row: Dispatch) {
        self.add_kernel(row, None, None);
    }

    /// Adds a kernel execution with its dispatch id and submission time, if the file has them.
    ///
    /// When rocprofv3 replays a kernel for each group of counters, every execution has the same
    /// ids. The program launched it once, so only the first counts.
    pub fn add_numbered_dispatch(
        &mut self,
        row: Dispatch,
        number: Option<u64>,
        submitted_ns: Option<i64>,
    ) {
        if let Some(number) = number {
            self.note_dispatch_number(number, row.lane);
            let ids = row.correlation.map(|id| (row.lane.process, number, id, row.kernel));
            if let Some(ids) = ids.filter(|_| number > 0)
                && self.last_dispatches.insert(row.lane.gpu, ids) == Some(ids)
            {
                self.replayed_kernels += u64::from(self.file.role == Role::Events);
                return;
            }
        }
        // A workload's columns are joined from several runs, so its submission times are unusable.
        let submitted_ns = submitted_ns.filter(|_| self.run().tool != WORKLOAD_TOOL);
        self.add_kernel(row, submitted_ns, None);
    }

    /// Adds a kernel execution together with the NCCL or RCCL call that launched it.
    pub fn add_dispatch_of(&mut self, row: Dispatch, call: Option<Box<Collective>>) {
        self.add_kernel(row, None, call);
    }

    #[inline]
    fn add_kernel(
        &mut self,
        mut row: Dispatch,
        submitted_ns: Option<i64>,
        mut call: Option<Box<Collective>>,
    ) {
        let names = &self.builder.catalog.names;
        let disguise = self.shared.disguises.entry(row.kernel);
        let disguise = *disguise.or_insert_with(|| Disguise::in_name(&names[row.kernel]));
        match disguise.filter(|disguise| disguise.fits(&row)) {
            Some(Disguise::Transfer { kind, .. }) => {
                let Dispatch { lane, start_ns, end_ns, correlation, graph, caller, .. } = row;
                let transfer = Transfer {
                    lane,
                    kind,
                    start_ns,
                    end_ns,
                    correlation,
                    graph,
                    caller,
                    ..Transfer::default()
                };
                return self.add_transfer(copies::on(lane.gpu, transfer));
            }
            Some(Disguise::Barrier) => return,
            None => {}
        }
        if self.is_new(Kind::Kernel, &row, Some(row.lane.gpu), None) {
            self.checks.check_times(row.lane.gpu, &mut row.start_ns, &mut row.end_ns);
            self.checks.add_dispatch(&row);
            self.note(Kind::Kernel, &mut row, None);
            self.note_kernel_for_traces(row.lane);
            self.note_times(&row);
            if let Some(call) = &mut call {
                self.shift(row.lane.process, &mut **call);
            }
            let names = &self.builder.catalog.names;
            row.collective = self.shared.collective_kernels.operation(row.kernel, names);
            if self.lanes.hold(Work::Kernel(row, call), submitted_ns) {
                self.release_work(false);
            }
        }
    }

    /// Adds a copy or a fill, with its times checked like a kernel's.
    pub fn add_transfer(&mut self, mut row: Transfer) {
        if self.is_new(Kind::Transfer, &row, Some(row.lane.gpu), None) {
            self.checks.check_times(row.lane.gpu, &mut row.start_ns, &mut row.end_ns);
            self.note(Kind::Transfer, &mut row, None);
            if self.lanes.hold(Work::Transfer(row), None) {
                self.release_work(false);
            }
        }
    }

    /// Adds a call. [`call_kind`](super::super::call_kind) gives its kind. An importer should add a
    /// call before its GPU work or soon after, so that the two can be checked against each other.
    pub fn add_call(&mut self, mut row: Call) {
        if !self.is_new(Kind::Call, &row, None, Some(row.name)) {
            return;
        }
        self.note_function(row.name);
        self.checks.add_call(&row);
        if !self.checks.check_host_times(row.start_ns, row.end_ns) {
            return;
        }
        let function = row.name;
        self.note(Kind::Call, &mut row, Some(function));
        let request = match row.kind {
            _ if row.error.is_some() => None,
            CallKind::Launch => Some(Request::Kernel),
            CallKind::GraphLaunch => Some(Request::Graph),
            _ => self.transfer_functions.contains(&function).then_some(Request::Transfer),
        };
        if let Some(request) = request {
            self.launches.add_call(&row, request);
        }
        self.widen_window(&row);
        self.builder.add_call(row);
    }

    /// Records that the work of this call ran, although the file has no event for that work.
    pub fn mark_as_run(&mut self, process: ProcessId, correlation: u64) {
        self.launches.tie(process, correlation, None);
    }

    /// Adds a marker, an annotation or an operator.
    pub fn add_range(&mut self, mut row: Range) {
        if self.is_new(Kind::Range, &row, None, None)
            && self.checks.check_host_times(row.start_ns, row.end_ns)
        {
            self.note(Kind::Range, &mut row, None);
            self.widen_window(&row);
            self.builder.add_range(row);
        }
    }

    /// Returns the id of the stack in which `parent` calls `frame`.
    pub fn stack(&mut self, process: ProcessId, parent: Option<u32>, frame: Frame) -> u32 {
        let numbers = self.shared.stack_numbers.entry(process).or_default();
        numbers.of(process, parent, frame, &mut self.builder.catalog.stacks)
    }

    /// Adds what a thread was doing.
    pub fn add_thread_sample(&mut self, mut row: ThreadSample) {
        if self.is_new(Kind::ThreadSample, &row, None, None) && row.start_ns < row.end_ns {
            self.note(Kind::ThreadSample, &mut row, None);
            self.widen_window(&row);
            self.builder.add_thread_sample(row);
        }
    }

    /// Adds an MPI operation. Its calls must be added separately.
    pub fn add_message(&mut self, mut row: Message) {
        if self.is_new(Kind::Message, &row, None, None) && row.start_ns <= row.end_ns {
            self.note(Kind::Message, &mut row, None);
            self.builder.add_message(row);
        }
    }

    pub(super) fn release_work(&mut self, is_end: bool) {
        let (mut lanes, mut launches) =
            (std::mem::take(&mut self.lanes), std::mem::take(&mut self.launches));
        lanes.release(&mut launches, is_end, |work| match work {
            Work::Kernel(mut row, call) => {
                if row.collective.is_some() {
                    let collective =
                        call.map(|call| *call).unwrap_or_default().carried_out_by(&row);
                    row.collective = Some(collective.operation);
                    self.builder.add_collective(collective);
                }
                self.widen_window(&row);
                self.builder.add_dispatch(row);
            }
            Work::Transfer(row) => {
                self.widen_window(&row);
                self.builder.add_transfer(row);
            }
        });
        (self.lanes, self.launches) = (lanes, launches);
    }

    /// Returns true unless an earlier file has supplied this event.
    #[inline]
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
        let (process, span) = (event.process(), event.span());
        if self.file.parts.entry(process).or_default().sampled[kind as usize] < Samples::KEPT {
            self.sample(kind, span, process, gpu);
        }
        let covers = |given: &Given| given.covers(kind, function, span);
        let is_in_original = |original: &Rc<Source>| {
            let described = &self.builder.catalog[process];
            let is_told_apart = described.pid.or(described.rank).is_some();
            covers(if is_told_apart { &original.of_process } else { &original.of_file })
        };
        let is_in_this_run = self.earlier_files.iter().any(covers);
        let repeats = is_in_this_run
            || self.originals.get(&process).is_some_and(|all| all.iter().any(is_in_original));
        self.file.repeats |= repeats;
        self.file.repeats_other_run |= repeats && !is_in_this_run;
        !repeats
    }

    /// Samples a process's first events. If an earlier file has the same first event, this process
    /// repeats that file's, whatever the files are called.
    #[cold]
    fn sample(&mut self, kind: Kind, span: Option<Span>, process: ProcessId, gpu: Option<GpuId>) {
        let id = gpu.and_then(|gpu| self.ids.get(&(process, gpu)));
        if id.is_some_and(|id| id.counts_from_zero()) {
            self.private_numbers.extend(gpu.map(|gpu| (gpu, process)));
        }
        let part = self.file.parts.entry(process).or_default();
        part.sampled[kind as usize] += 1;
        let Some(span) = span.filter(|span| 0 < span.start && span.start < span.end) else {
            return;
        };
        let described = &self.builder.catalog[process];
        let device = id.and_then(|id| id.number());
        let owner = Owner { pid: described.pid, rank: described.rank, device };
        let sample = Sample { kind, span, owner };
        // A later recording window of a process may use another time base, so it is not compared.
        let is_first = !part.samples.iter().any(|earlier| earlier.kind == kind);
        if is_first
            && !self.shifts.contains_key(&process)
            && let Some(original) = self.shared.samples.source_of(&sample)
        {
            self.originals.entry(process).or_default().push(original);
        }
        part.samples.push(sample);
    }

    /// Records that the file supplied `event`, and shifts its timestamps to its process's clock.
    #[inline]
    fn note(&mut self, kind: Kind, event: &mut impl Event, function: Option<NameId>) {
        self.file.given.add(kind, event.span());
        let given = &mut self.file.parts.entry(event.process()).or_default().given;
        given.add(kind, event.span());
        function.into_iter().for_each(|name| _ = given.add_function(name));
        self.shift(event.process(), event);
    }

    #[inline]
    fn shift(&self, process: ProcessId, event: &mut impl Event) {
        if let Some(shift) = self.shifts.get(&process) {
            event.map_times(|time| time.saturating_add(*shift));
        }
    }

    #[inline]
    fn widen_window(&mut self, event: &impl Event) {
        if let Some(span) = event.span() {
            let window = self.windows.entry(event.process()).or_insert(span);
            *window = window.hull(span);
        }
    }

    pub(super) fn note_function(&mut self, name: NameId) {
        if self.file.given.add_function(name) {
            let text = &self.builder.catalog.names[name];
            self.checks.captures_streams |= text.contains("BeginCapture");
            if text.contains("Memcpy") || text.contains("Memset") {
                self.transfer_functions.insert(name);
            }
        }
    }

    /// Saves what a file supplied for each process, to compare later files with.
    pub(super) fn keep_parts(
        &mut self,
        parts: impl IntoIterator<Item = (ProcessId, Part)>,
        file: &Given,
    ) {
        let (of_file, mut parts) = (Rc::new(file.clone()), Vec::from_iter(parts));
        parts.sort_by_key(|(process, _)| *process);
        for (process, Part { given, samples, .. }) in parts {
            if !given.is_empty() {
                self.with_events.insert(process);
                let source = Source { process, of_process: given, of_file: of_file.clone() };
                self.shared.samples.add(source, samples);
            }
        }
    }
}
