//! The traces of PyTorch's profiler, which its library Kineto writes, and those that were merged
//! from several. A trace of a writer that is not known is read here too, for its ranges.
//!
//! What `device` means depends on the tracer under Kineto: see [`Header::device`].

mod collectives;
mod events;
mod header;
mod merged;
mod processes;
mod python;

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use wavetap_profile::{
    Call, Caller, Collective, Dispatch, Finding, GpuId, Lane, NameId, ProcessId, Range, Severity,
    Span, Transfer, TransferKind,
};
use wavetap_topology::{HipOrdinal, Vendor};

use self::events::{HostEvent, Kineto, RangeKind, Record, Work};
use self::header::Header;
use self::merged::Origin;
use self::processes::Processes;
use super::event::Trace;
use super::threads::Threads;
use crate::formats::common::launches::{Function, GridUnit, Launches, Waiting};
use crate::frame::{Claim, DeviceId, Format, Import, Input, Richness, Stop};
use crate::json::{self, Consumer, NameCache, TextRange, Value, has_key};

pub const FORMAT: Format = Format { recognise, read };

fn recognise(input: &Input) -> Option<Claim> {
    let head = json::head(input)?;
    let has_all = |keys: &[&str]| keys.iter().all(|key| has_key(head, key));
    let signs: [&[&str]; 4] =
        [&["traceEvents"], &["deviceProperties"], &["distributedInfo"], &["ph", "pid"]];
    let richness = || if merged::is_merged(head) { Richness::Merged } else { Richness::Timeline };
    signs.into_iter().any(has_all).then(|| Claim::whole_run("PyTorch", input, richness()))
}

fn read(input: &Input, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let mut reader = Reader { input, import, state: State::default() };
    let integrity = json::read(input, &mut reader)?;
    let had_events = !reader.state.processes.is_empty();
    reader.finish(integrity.is_complete());
    integrity.report(input, import, had_events)
}

struct Reader<'a, 'run, 'sink> {
    input: &'a Input,
    import: &'a mut Import<'run, 'sink>,
    state: State,
}

#[derive(Default)]
struct State {
    header: Header,
    has_gpu_events: bool,
    /// Whether the events so far have times far from 0.
    is_far_from_zero: bool,
    processes: Processes,
    programs: FxHashMap<u32, String>,
    gpus: FxHashMap<(ProcessId, u32), GpuId>,
    /// The vendor of the runtime that the calls go to.
    called_vendor: Option<Vendor>,
    kernels: NameCache<NameId>,
    functions: NameCache<(NameId, Function)>,
    ranges: NameCache<NameId>,
    shapes: NameCache<NameId>,
    types: NameCache<NameId>,
    threads: Threads,
    python: python::Python,
    launches: Launches,
    /// Copies whose `device` is a CPU's number, until it is known which GPUs their processes used.
    to_host: Vec<Work>,
    /// The process, the stream and the device of all other work, where there can be such copies.
    lanes: BTreeSet<(ProcessId, Option<u32>, u32)>,
    not_taken: BTreeSet<&'static str>,
    unknown: BTreeSet<&'static str>,
}

/// Stands for the device of work that names no GPU.
const UNSTATED: u32 = u32::MAX;

/// A minute. If a trace has later times than this, it does not count from its own start.
const FAR_FROM_ZERO_NS: i64 = 60_000_000_000;

impl State {
    /// Kineto writes 0 for a missing timestamp. Such a span is made to run backwards, so that the
    /// shared checks report it.
    fn checked(&self, span: Option<Span>) -> Span {
        let span = span.filter(|span| span.start != 0 || !self.is_far_from_zero);
        span.unwrap_or(Span { start: 0, end: -1 })
    }
}

impl Consumer for Reader<'_, '_, '_> {
    type Dialect = Trace<Kineto>;

    fn member(&mut self, key: &[u8], value: Value<'_>) {
        self.state.header.add(key, value);
    }

    fn record(&mut self, record: Record, bytes: &[u8]) {
        match record {
            Record::Function(HostEvent { origin, thread, name, span }) => {
                self.state.header.is_from_pytorch = true;
                let (process, span) =
                    (self.process(origin, Some(span)), self.state.checked(Some(span)));
                self.state.python.add(process, thread, span, name.of(bytes), self.import);
            }
            Record::Range { host, kind, arguments, inputs, gradient } => {
                self.state.header.is_from_pytorch |= kind != RangeKind::Foreign;
                self.add_range(&host, kind, (arguments, inputs), bytes);
                if let Some(gradient) = gradient {
                    let process = self.process(host.origin, None);
                    self.state.launches.callers.add_gradient(
                        process,
                        host.thread,
                        host.span,
                        gradient,
                    );
                }
            }
            Record::Call { host, correlation, request } => {
                let process = self.process(host.origin, Some(host.span));
                let Span { start: start_ns, end: end_ns } = self.state.checked(Some(host.span));
                let State { functions, called_vendor, launches, python, has_gpu_events, .. } =
                    &mut self.state;
                let (name, function) = functions.get(host.name.of(bytes), |name| {
                    let runtimes = [("hip", Vendor::Amd), ("cu", Vendor::Nvidia)];
                    let runtime = runtimes.into_iter().find(|(start, _)| name.starts_with(start));
                    *called_vendor = called_vendor.or(runtime.map(|(_, vendor)| vendor));
                    (self.import.name(name), Function::named(name))
                });
                let thread = host.thread;
                let call = Call {
                    process,
                    thread,
                    name,
                    start_ns,
                    end_ns,
                    correlation,
                    ..Call::default()
                };
                let forward = || launches.callers.forward_operator(process, thread, start_ns);
                let call = Call { stack: python.stack_of(&call, forward, self.import), ..call };
                let request = request.map(|request| *request).unwrap_or_default();
                launches.add_call(call, function, request, self.import);
                *has_gpu_events = true;
            }
            Record::Work(work) if self.state.header.names_cpu_for(work.transfer) => {
                self.state.to_host.push(*work);
            }
            Record::Work(work) => self.add_work(&work, bytes),
            Record::Wait(label, wait) => {
                let process = self.state.processes.find(Origin { label, pid: None });
                process
                    .into_iter()
                    .zip([*wait])
                    .for_each(|(process, wait)| self.state.launches.waits.add(process, wait));
            }
            Record::ProcessName { pid, name } => {
                self.state.programs.insert(pid, json::decode(name.of(bytes)).into_owned());
            }
            Record::Unknown(what) => _ = self.state.unknown.insert(what),
            Record::NotTaken(what) => _ = self.state.not_taken.insert(what),
        }
    }
}

/// Shapes as `[[16, 512], []]`, however the JSON was formatted.
fn spaced(shapes: &str) -> String {
    shapes.replace(char::is_whitespace, "").replace(',', ", ")
}

/// [`Caller::inputs`]: each input's value where `values` has it, and otherwise its type.
fn described(types: Value<'_>, values: Value<'_>) -> String {
    let mut values = values.elements();
    let inputs = types.elements().map(|kind| {
        let value = values.next().filter(|value| !value.unquoted().is_empty());
        String::from_utf8_lossy(value.unwrap_or(kind).0)
    });
    format!("[{}]", Vec::from_iter(inputs).join(", "))
}

impl Reader<'_, '_, '_> {
    fn add_range(
        &mut self,
        host: &HostEvent,
        kind: RangeKind,
        places: (TextRange, [TextRange; 3]),
        bytes: &[u8],
    ) {
        let (arguments, [shapes, types, values]) = places;
        let HostEvent { thread, span, .. } = *host;
        let process = self.process(host.origin, Some(span));
        let name = self.state.ranges.get(host.name.of(bytes), |name| self.import.name(name));
        let depth = Some(self.state.threads.depth(process, thread, span));
        let Span { start: start_ns, end: end_ns } = self.state.checked(Some(span));
        self.import.add_range(Range { process, thread, name, start_ns, end_ns, depth });
        if !matches!(kind, RangeKind::Operator | RangeKind::Annotation) {
            return;
        }
        let (text, arguments) = (host.name.of(bytes), Value(arguments.of(bytes)));
        let shapes = Some(shapes.of(bytes)).filter(|text| !text.is_empty());
        let shapes = shapes.map(|it| self.state.shapes.get(it, |it| self.import.name(&spaced(it))));
        let [types, values] = [types, values].map(|it| Value(it.of(bytes)));
        let operator = &self.import.catalog().names[name];
        let has_settings = operator.contains("conv") || operator.contains("attention");
        let inputs = types.is_present().then(|| match has_settings {
            true => self.import.name(&described(types, values)),
            false => self
                .state
                .types
                .get(types.0, |_| self.import.name(&described(types, Value::default()))),
        });
        let caller = Caller { operator: Some(name), shapes, inputs, step: None };
        let callers = &mut self.state.launches.callers;
        let own = |call| Collective { process, called_ns: Some(span.start), ..call };
        if text == collectives::OPERATOR {
            if let Some(call) = collectives::described(arguments, self.import) {
                callers.add_collective(thread, span, own(call), false);
            }
        } else if text.starts_with(collectives::MARK) {
            let call = collectives::marked(&json::decode(text), arguments);
            callers.add_collective(thread, span, own(call), true);
            callers.add_operator(process, thread, span, caller);
        } else if let Some(step) =
            text.strip_prefix(b"ProfilerStep#").and_then(|it| Value(it).number())
        {
            callers.add_step(process, span, step);
        } else if kind == RangeKind::Operator {
            callers.add_operator(process, thread, span, caller);
        }
    }

    fn add_work(&mut self, work: &Work, bytes: &[u8]) {
        let Work { stream, queue, correlation, graph, request, .. } = *work;
        let process = self.process(Origin { label: work.label, pid: None }, work.span);
        let vendor = self.state.header.vendor().or(work.vendor).or(self.state.called_vendor);
        let lane = Lane { gpu: self.gpu(process, work.device, vendor), process, stream, queue };
        if self.state.header.is_from_sdk() {
            self.state.lanes.insert((process, stream, work.device));
        }
        let Span { start, end } = self.state.checked(work.span);
        let (start_ns, end_ns) = (Some(start), Some(end));
        let waiting = if let Some(kind) = work.transfer {
            let own = Some(lane.gpu);
            let [source_gpu, destination_gpu] = match (work.peers, kind) {
                (Some(peers), _) => peers.map(|peer| Some(self.gpu(process, peer, vendor))),
                (_, TransferKind::HostToDevice | TransferKind::Fill) => [None, own],
                (_, TransferKind::DeviceToHost) => [own, None],
                // Only on NVIDIA, since HIP uses the same name for a copy to another GPU.
                (_, TransferKind::DeviceToDevice) if vendor == Some(Vendor::Nvidia) => [own, own],
                _ => [None, None],
            };
            Waiting::Transfer(Transfer {
                lane,
                kind,
                start_ns,
                end_ns,
                correlation,
                graph,
                bytes: request.bytes,
                source_gpu,
                destination_gpu,
                caller: Caller::default(),
                pageable: work.pageable,
            })
        } else {
            let name = work.name.of(bytes);
            let dispatch = Dispatch {
                lane,
                kernel: self.state.kernels.get(name, |name| self.import.kernel_name(name)),
                start_ns,
                end_ns,
                correlation,
                graph,
                vgprs: work.registers,
                lds_bytes: work.shared_memory,
                ..Dispatch::default()
            };
            let unit = (vendor != Some(Vendor::Amd)).then_some(GridUnit::Blocks);
            let arguments = work.collective.map(|arguments| Value(arguments.of(bytes)));
            let call = arguments.and_then(|it| collectives::described(it, self.import));
            Waiting::Kernel(dispatch, request, unit, call.map(Box::new))
        };
        self.state.has_gpu_events = true;
        self.state.launches.add_work(waiting, self.import);
    }

    #[inline]
    fn process(&mut self, origin: Origin, span: Option<Span>) -> ProcessId {
        let State { header, processes, is_far_from_zero, .. } = &mut self.state;
        let time = span.map_or(0, |span| span.start);
        *is_far_from_zero |= time > FAR_FROM_ZERO_NS;
        processes
            .find(origin)
            .unwrap_or_else(|| processes.add(origin, time, header, self.input, self.import))
    }

    fn gpu(&mut self, process: ProcessId, number: u32, vendor: Option<Vendor>) -> GpuId {
        *self.state.gpus.entry((process, number)).or_insert_with(|| {
            let (id, known) = self.state.header.device(number, vendor);
            let label = if number == UNSTATED { String::new() } else { number.to_string() };
            self.import.gpu(process, id, &label, &known)
        })
    }

    /// Assigns each held copy to the GPU of its stream, or else to its process's only GPU.
    fn add_copies_to_host(&mut self) {
        let lanes = std::mem::take(&mut self.state.lanes);
        // The only device of each process and stream. A key without a stream covers the whole
        // process.
        let mut only = FxHashMap::default();
        for (process, stream, device) in lanes {
            for key in [(process, Some(stream)), (process, None)] {
                only.entry(key).or_insert(Some(device)).take_if(|known| *known != device);
            }
        }
        for work in std::mem::take(&mut self.state.to_host) {
            let process = self.process(Origin { label: work.label, pid: None }, work.span);
            let keys = [(process, Some(work.stream)), (process, None)];
            let device = keys.iter().find_map(|key| *only.get(key)?);
            self.add_work(&Work { device: device.unwrap_or(UNSTATED), ..work }, &[]);
        }
    }

    fn finish(mut self, is_complete: bool) {
        self.add_copies_to_host();
        let had_events = !self.state.processes.is_empty();
        let file = self.input.path().display().to_string();
        if had_events || !self.state.header.devices.is_empty() {
            self.list_devices(&file);
        }
        let Self { input, import, state } = self;
        let State {
            mut header,
            processes,
            programs,
            launches,
            python,
            not_taken,
            unknown,
            has_gpu_events,
            ..
        } = state;
        python.finish(import);
        processes.finish(&header, &programs, import);
        launches.finish(import);
        std::mem::take(&mut header.warnings).report("PyTorch's profiler", input, import);
        if !unknown.is_empty() {
            import.report_unknown(&Vec::from_iter(unknown).join(" and "));
        }
        if !not_taken.is_empty() {
            import.report_not_taken(&Vec::from_iter(not_taken).join(" and "));
        }
        if is_complete && !has_gpu_events {
            let message = if header.is_from_pytorch || !had_events {
                format!(
                    "{file} has no GPU work and no calls to HIP or CUDA. If the program used a \
                     GPU, add ProfilerActivity.CUDA to the profiler's activities."
                )
            } else {
                import.run().tool = "unknown writer of Chrome traces".to_owned();
                format!(
                    "{file} is a Chrome trace, but not of PyTorch, XLA or rocprof. Its events were read \
                     as ranges, since nothing tells which of them ran on a GPU."
                )
            };
            import.report(Finding::new(Severity::Warning, "not_traced", message));
        }
    }

    /// Adds the idle GPUs of the device table, if it numbers GPUs as the events do.
    fn list_devices(&mut self, file: &str) {
        let numbers: Vec<_> = self.state.header.devices.keys().copied().collect();
        let used: Vec<_> = self.state.gpus.iter().map(|(key, gpu)| (key.0, *gpu)).collect();
        if used.is_empty() || self.state.header.vendor() == Some(Vendor::Nvidia) {
            for number in numbers {
                let process = self.process(Origin::in_rank(None, None), None);
                let (_, known) = self.state.header.device(number, None);
                let id = DeviceId::Visible(number);
                self.import.gpu(process, id, &number.to_string(), &known);
            }
        } else if let ([only], [(process, gpu)]) = (&numbers[..], &used[..]) {
            self.import.aliases(*process, *gpu).hip = Some(HipOrdinal(*only));
        } else if numbers.len() > used.len() && self.import.machine().is_none() {
            let message = format!(
                "The process of {file} saw {} GPUs. The trace lists them by HIP number but uses \
                 another numbering for their work, so the idle ones are not shown. Give --topology \
                 to see them.",
                numbers.len()
            );
            self.import.report(Finding::new(Severity::Info, "idle_gpus_unknown", message));
        }
    }
}
