//! The `*_results.json` of `rocprofv3 --output-format json`: for each process some tables, and then
//! records that refer to them.
//!
//! A record names its GPU by a handle, which the process's table of agents maps to a KFD node.

mod agents;
mod records;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use rustc_hash::FxHashMap;
use wavetap_profile::{
    Call, CallKind, CountedDispatch, Dispatch, GpuEntry, GpuId, Identity, Lane, NameId, Process,
    ProcessId, Range, Transfer, TransferKind,
};
use wavetap_topology::{Gpu, Vendor};

use self::agents::Agents;
use self::records::{Copy, Event, Kernel, Operation, Record, Registers, Results};
use super::NAME_LOST;
use super::common::copies;
use super::common::nesting::Nesting;
use crate::frame::{Claim, DeviceId, Format, Import, Input, Readings, Richness, Stop, call_kind};
use crate::json::{self, Consumer, Value, decode, has_key};

pub const FORMAT: Format = Format { recognise, read };

fn recognise(input: &Input) -> Option<Claim> {
    let head = json::head(input)?;
    let is_results = has_key(head, "rocprofiler-sdk-tool")
        || (has_key(head, "logical_node_id") && has_key(head, "buffer_records"));
    is_results.then(|| Claim::whole_run("rocprofv3", input, Richness::Records))
}

fn read(input: &Input, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let (entry, not_taken, has_events, readings) = Default::default();
    let mut reader = Reader { import, entry, not_taken, has_events, readings };
    let integrity = json::read(input, &mut reader)?;
    reader.end_entry();
    let Reader { not_taken, has_events, readings, .. } = reader;
    import.add_readings(readings);
    if !not_taken.is_empty() {
        import.report_not_taken(&Vec::from_iter(not_taken).join(" and "));
    }
    integrity.report(input, import, has_events)
}

struct Reader<'a, 'run, 'sink> {
    import: &'a mut Import<'run, 'sink>,
    entry: Entry,
    not_taken: BTreeSet<String>,
    has_events: bool,
    readings: Readings,
}

/// What has been read of one process.
#[derive(Default)]
struct Entry {
    described: Option<Process>,
    process: Option<ProcessId>,
    agents: Option<Agents>,
    gpus: FxHashMap<u64, Option<GpuId>>,
    /// The name of each kind of record, and those of its operations.
    kinds: Vec<(String, Vec<String>)>,
    meanings: FxHashMap<(usize, usize), Meaning>,
    /// Most symbols never run, so a name is demangled only when it is needed.
    symbols: FxHashMap<u64, (String, Registers)>,
    kernels: FxHashMap<u64, (NameId, Registers)>,
    messages: FxHashMap<u64, NameId>,
    nesting: Nesting,
    /// Events that came before the tables, as they do once a tool has sorted the keys.
    early: Vec<Event>,
    /// Kernels with their dispatch ids. They come before the calls, and are added after them.
    kernel_rows: Vec<(Dispatch, Option<u64>)>,
    counters: FxHashMap<u64, NameId>,
    /// By dispatch id, the kernels with counters, and their rows once the kernel trace has them.
    counted: BTreeMap<u64, (Kernel, Option<Dispatch>)>,
}

#[derive(Clone, Copy)]
enum Meaning {
    Call(NameId, CallKind),
    /// The name, and whether the marker nests in the other ranges of its thread.
    Marker(NameId, bool),
    NotTaken,
}

impl Consumer for Reader<'_, '_, '_> {
    type Dialect = Results;

    fn member(&mut self, key: &[u8], value: Value<'_>) {
        let is_repeated = match key {
            b"metadata" => self.entry.described.is_some(),
            b"agents" => self.entry.agents.is_some(),
            _ => false,
        };
        if is_repeated {
            self.end_entry();
        }
        match key {
            b"metadata" => self.entry.described = Some(process(value)),
            b"agents" => self.entry.agents = Some(Agents::new(value)),
            _ => {
                let text = |name: Value<'_>| name.text().unwrap_or_default();
                let kind = |kind: Value<'_>| {
                    (text(kind.get("kind")), kind.get("operations").elements().map(text).collect())
                };
                self.entry.kinds = value.elements().map(kind).collect();
            }
        }
    }

    fn record(&mut self, record: Record, bytes: &[u8]) {
        match record {
            Record::Symbol { id, name, registers } => {
                self.entry.symbols.insert(id, (decode(name.of(bytes)).into_owned(), registers));
            }
            Record::Counter { id, name } => {
                self.entry.counters.insert(id, self.import.name(&decode(name.of(bytes))));
            }
            Record::Message { correlation, text } => {
                self.entry.messages.insert(correlation, self.import.name(&decode(text.of(bytes))));
            }
            Record::Event(event) if self.entry.described.is_none() => self.entry.early.push(event),
            Record::Event(event) => self.add(event),
        }
    }
}

impl Reader<'_, '_, '_> {
    fn add(&mut self, event: Event) {
        self.has_events = true;
        match event {
            Event::Kernel(mut kernel) => match (kernel.dispatch_id, kernel.is_counted) {
                (Some(id), true) => {
                    if !self.import.wants_counters() {
                        kernel.values = Vec::new();
                    }
                    match self.entry.counted.get_mut(&id) {
                        // With `--replay-mode kernel`, each pass has a record under the same id.
                        Some((first, _)) => {
                            kernel.values.retain(|new| first.values.iter().all(|it| it.0 != new.0));
                            first.values.append(&mut kernel.values);
                        }
                        None => _ = self.entry.counted.insert(id, (*kernel, None)),
                    }
                }
                (id, _) => {
                    let row = self.add_kernel(&kernel);
                    if let Some((_, traced)) = id.and_then(|id| self.entry.counted.get_mut(&id)) {
                        traced.get_or_insert(row);
                    }
                }
            },
            Event::Copy(copy) => self.add_copy(&copy),
            Event::Operation(operation) => self.add_operation(&operation),
            Event::Sample => self.leave_out("PC samples"),
        }
    }

    fn add_kernel(&mut self, kernel: &Kernel) -> Dispatch {
        let process = self.process();
        let gpu = self.gpu(kernel.agent).unwrap_or_else(|| self.unknown_gpu(kernel.agent));
        let Entry { kernels, symbols, .. } = &mut self.entry;
        let (name, Registers { vgprs, agprs, sgprs }) =
            *kernels.entry(kernel.symbol).or_insert_with(|| match symbols.get(&kernel.symbol) {
                Some((name, registers)) => (self.import.kernel_name(name), *registers),
                None => (self.import.name(NAME_LOST), Registers::default()),
            });
        let lane = Lane { gpu, process, ..kernel.row.lane };
        let row = Dispatch { lane, kernel: name, vgprs, agprs, sgprs, ..kernel.row };
        self.entry.kernel_rows.push((row, kernel.dispatch_id));
        row
    }

    fn add_copy(&mut self, copy: &Copy) {
        let process = self.process();
        let (source_gpu, destination_gpu) = (self.gpu(copy.source), self.gpu(copy.destination));
        let kind = match (source_gpu, destination_gpu) {
            _ if self.entry.agents.is_none() => TransferKind::Copy,
            (Some(_), Some(_)) => TransferKind::DeviceToDevice,
            (Some(_), None) => TransferKind::DeviceToHost,
            (None, Some(_)) => TransferKind::HostToDevice,
            (None, None) => TransferKind::HostToHost,
        };
        let transfer = Transfer {
            lane: Lane { process, stream: copy.stream, ..Lane::default() },
            kind,
            start_ns: Some(copy.span.start),
            end_ns: Some(copy.span.end),
            correlation: copy.correlation,
            bytes: copy.bytes,
            ..Transfer::default()
        };
        match copies::between(transfer, source_gpu, destination_gpu) {
            Some(transfer) => self.import.add_transfer(transfer),
            None => self.leave_out("copies that name no GPU"),
        }
    }

    fn add_operation(&mut self, record: &Operation) {
        let Operation { kind, operation, thread, correlation, span } = *record;
        let (process, start_ns, end_ns) = (self.process(), span.start, span.end);
        let known = self.entry.meanings.get(&(kind, operation)).copied();
        match known.unwrap_or_else(|| self.learn_meaning(kind, operation)) {
            Meaning::Call(name, kind) => self.import.add_call(Call {
                process,
                thread,
                name,
                kind,
                start_ns,
                end_ns,
                correlation,
                error: None,
                stream: None,
                event: None,
                stack: None,
            }),
            Meaning::Marker(function, nests) => {
                let message = correlation.and_then(|id| self.entry.messages.get(&id));
                let name = *message.unwrap_or(&function);
                let range = Range { process, thread, name, start_ns, end_ns, depth: None };
                if nests {
                    self.entry.nesting.add(self.import, range);
                } else {
                    self.import.add_range(range);
                }
            }
            Meaning::NotTaken => {}
        }
    }

    fn learn_meaning(&mut self, kind: usize, operation: usize) -> Meaning {
        let (domain, operations) = self.entry.kinds.get(kind).cloned().unwrap_or_default();
        let meaning = match operations.get(operation) {
            Some(function) if domain.starts_with("MARKER_CORE") => {
                let is_loose = function.contains("RangeStart") || function.contains("ProcessRange");
                Meaning::Marker(self.import.name(function), !is_loose)
            }
            Some(function) if domain.contains("_API") => {
                Meaning::Call(self.import.name(function), call_kind(function))
            }
            _ => {
                match domain.to_lowercase().replace('_', " ") {
                    domain if domain.is_empty() => {
                        self.import.report_unknown("records of other kinds")
                    }
                    domain => self.leave_out(&format!("{domain} records")),
                }
                Meaning::NotTaken
            }
        };
        *self.entry.meanings.entry((kind, operation)).or_insert(meaning)
    }

    fn leave_out(&mut self, what: &str) {
        if !self.not_taken.contains(what) {
            self.not_taken.insert(what.to_owned());
        }
    }

    /// The entry's process. The first call adds it, with all its GPUs.
    fn process(&mut self) -> ProcessId {
        if let Some(process) = self.entry.process {
            return process;
        }
        let described = self.entry.described.clone().unwrap_or_default();
        let run = self.import.run();
        run.command = run.command.take().or_else(|| described.command.clone());
        let process = *self.entry.process.insert(self.import.process(described));
        if let Some(Agents { machine, nodes }) = &mut self.entry.agents {
            if let Some(machine) = machine.take() {
                self.import.set_machine(machine);
            }
            let mut nodes = Vec::from_iter(nodes.iter().map(|(handle, node)| (*node, *handle)));
            nodes.sort_unstable();
            for (node, handle) in nodes {
                let (label, known) = (handle.to_string(), amd_gpu());
                let gpu = node
                    .map(|node| self.import.gpu(process, DeviceId::KfdNode(node), &label, &known));
                gpu.into_iter().for_each(|gpu| self.import.note_agent_handle(process, handle, gpu));
                self.entry.gpus.insert(handle, gpu);
            }
        }
        process
    }

    fn gpu(&self, handle: u64) -> Option<GpuId> {
        *self.entry.gpus.get(&handle)?
    }

    /// A handle means nothing outside its process, so no topology can stand in for the agents.
    fn unknown_gpu(&mut self, handle: u64) -> GpuId {
        let process = self.process();
        let catalog = self.import.catalog();
        let reason = "The file's table of agents is damaged, so its agent handles cannot be matched \
                      to GPUs.";
        let gpu = catalog.add_gpu(GpuEntry {
            key: format!("{}/agent {handle}", catalog[process].key),
            gpu: amd_gpu(),
            identity: Identity::Unresolved,
            reason: Some(reason.to_owned()),
        });
        self.import.aliases(process, gpu).label = Some(handle.to_string());
        self.entry.gpus.insert(handle, Some(gpu));
        gpu
    }

    fn end_entry(&mut self) {
        mem::take(&mut self.entry.early).into_iter().for_each(|event| self.add(event));
        for (number, (kernel, traced)) in mem::take(&mut self.entry.counted) {
            let dispatch = traced.unwrap_or_else(|| self.add_kernel(&kernel));
            let row = CountedDispatch { number, dispatch };
            for (id, value) in kernel.values {
                match self.entry.counters.get(&id) {
                    Some(name) => self.readings.add(&row, *name, value),
                    None => {
                        self.import.report_damage("it has values for counters that have no name")
                    }
                }
            }
        }
        for (row, number) in mem::take(&mut self.entry.kernel_rows) {
            self.import.add_numbered_dispatch(row, number, None);
        }
        if self.entry.described.is_some() {
            self.process();
        }
        mem::take(&mut self.entry).nesting.flush(self.import);
    }
}

fn process(metadata: Value<'_>) -> Process {
    let words: Vec<_> = metadata.get("command").elements().filter_map(Value::text).collect();
    Process {
        pid: metadata.get("pid").number(),
        host: metadata.get("node").get("hostname").text(),
        command: (!words.is_empty()).then(|| words.join(" ")),
        ..Process::default()
    }
}

fn amd_gpu() -> Gpu {
    Gpu { vendor: Some(Vendor::Amd), ..Gpu::default() }
}
