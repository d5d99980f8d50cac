//! From slices to the rows of a profile.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use wavetap_profile::{
    Call, Clock, Dispatch, GpuId, Lane, NameId, Process, ProcessId, Range, Span, Transfer,
    TransferKind,
};
use wavetap_topology::{Gpu, LogicalNode, RuntimeNode, Vendor};

use super::arguments::{Key, Value};
use super::category::{ALLOCATIONS, Category, Tool};
use super::slices::{Slice, Slicer};
use crate::formats::common::copies::{self, Unplaced, transfer_kind};
use crate::formats::common::nesting::Nesting;
use crate::formats::common::rocprof::is_wait;
use crate::formats::common::{exported, rocprof_sys};
use crate::frame::{DeviceId, Import, call_kind};

/// Traces whose boots are this close in wall-clock time are taken to share a clock.
const SAME_BOOT_NS: u64 = 10_000_000;

#[derive(Default)]
pub struct Events {
    processes: FxHashMap<Option<u32>, ProcessId>,
    kernel_names: FxHashMap<Rc<str>, NameId>,
    /// For kernels on a stream's track of rocprof-sys, which name their queue but not their GPU.
    gpus_of_queues: FxHashMap<(ProcessId, u32), GpuId>,
    /// rocprofv2 can write each kernel twice, once profiled and once traced.
    rocprofv2_kernels: Option<Category>,
    /// Copies between logical nodes, kept until it is known how the kernels name their GPUs.
    waiting_copies: Vec<(Transfer, [Option<NamedGpu>; 2])>,
    has_kernels_by_node: bool,
    exported_work: Option<ProcessId>,
    exported_gpus: FxHashMap<String, GpuId>,
    nesting: Nesting,
    host: rocprof_sys::Host,
    unplaced: Unplaced,
    has_known_category: bool,
    has_other_category: bool,
    pub is_from_omnitrace: bool,
    pub is_from_wavetap: bool,
}

/// An id, and how the file spells it.
type NamedGpu = (DeviceId, Value);

impl Events {
    pub fn add(&mut self, import: &mut Import<'_, '_>, slicer: &Slicer, slice: Slice) {
        self.is_from_omnitrace |= slice.category.tool() == Some(Tool::Omnitrace);
        self.has_known_category |= slice.category.tool().is_some();
        self.has_other_category |= slice.category == Category::Other;
        if slice.category == Category::Other && slice.track.device.is_some() {
            import.report_unknown("slices of other categories on the tracks of GPUs");
            return;
        }
        let is_exported = slice.category.tool() == Some(Tool::Wavetap);
        self.is_from_wavetap |= is_exported;
        let process = match slice.category {
            Category::Finding => {
                return import.report(exported::finding(
                    slice.arguments.text(Key::Code).unwrap_or_default(),
                    &slice.name,
                ));
            }
            Category::NotTaken(what) => return import.report_not_taken(what),
            Category::Note | Category::Lost => return,
            // An export makes up the pids of its GPU track groups.
            category if is_exported && category.is_on_gpu() => {
                *self.exported_work.get_or_insert_with(|| exported::work_process(import))
            }
            _ => self.process(import, slicer, &slice),
        };
        let Slice { start_ns, .. } = slice;
        let thread = slice.track.thread.or(slice.arguments.number(Key::Thread)).unwrap_or(0);
        match slice.category {
            Category::Kernel(tool) => self.add_kernel(import, process, &slice, tool),
            Category::Copy(tool) => self.add_copy(import, process, &slice, tool),
            Category::GpuWork(tool) => match work_of(&slice, tool) {
                Work::Kernel => self.add_kernel(import, process, &slice, tool),
                Work::Copy => self.add_copy(import, process, &slice, tool),
                Work::Allocation => import.report_not_taken(ALLOCATIONS),
                Work::Barrier => {}
            },
            Category::Call(_) => {
                let Some(end_ns) = slice.end_ns else { return };
                let (name, kind) = (import.name(&slice.name), call_kind(&slice.name));
                let correlation = correlation(&slice);
                import.add_call(Call {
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
                });
            }
            Category::Frame => {
                let line = slice.arguments.text(Key::Line).and_then(|it| it.rsplit('@').next());
                let location = line.or(slice.arguments.text(Key::File)).unwrap_or_default();
                let span = Span { start: start_ns, end: slice.end_ns.unwrap_or(start_ns) };
                self.host.add_frame((process, thread), span, &slice.name, location, import);
            }
            category => {
                let (name, end_ns) =
                    (import.name(&slice.name), slice.end_ns.unwrap_or(slicer.last_ns));
                let call = Call { process, thread, name, start_ns, end_ns, ..Call::default() };
                if category != Category::Range(Tool::RocprofSys)
                    || !self.host.add_if_mpi(call, import)
                {
                    self.nesting.add(
                        import,
                        Range { process, thread, name, start_ns, end_ns, depth: None },
                    );
                }
            }
        }
    }

    /// Whether the trace has slices, but none from a known tool.
    pub fn has_only_foreign_events(&self) -> bool {
        self.has_other_category && !self.has_known_category
    }

    pub fn finish(mut self, import: &mut Import<'_, '_>) {
        for (transfer, ends) in std::mem::take(&mut self.waiting_copies) {
            // With nothing to tie nodes to ordinals, a node would show as one more GPU.
            let stands_apart = !self.has_kernels_by_node && import.machine().is_none();
            let is_peer = matches!(&ends, [Some(from), Some(to)] if from.0 != to.0);
            if stands_apart && !is_peer && self.unplaced.only_gpu(transfer.lane.process).is_some() {
                self.unplaced.add(transfer);
            } else {
                self.place_copy(import, transfer, ends);
            }
        }
        self.nesting.flush(import);
        self.host.finish(import);
        self.unplaced.finish(import);
    }

    fn add_kernel(
        &mut self,
        import: &mut Import<'_, '_>,
        process: ProcessId,
        slice: &Slice,
        tool: Tool,
    ) {
        if tool == Tool::Rocprofv2
            && *self.rocprofv2_kernels.get_or_insert(slice.category) != slice.category
        {
            return;
        }
        let arguments = &slice.arguments;
        let named = agent(slice, Key::Agent).or_else(|| device(slice, tool));
        self.has_kernels_by_node |= matches!(named, Some((DeviceId::LogicalNode(_), _)));
        let mut lane = lane(process, slice);
        let queue = lane.queue.map(|queue| (process, queue));
        lane.gpu = match named {
            _ if tool == Tool::Wavetap => self.exported_gpu(import, slice),
            Some(named) => {
                let gpu = gpu(import, process, named);
                self.gpus_of_queues.extend(queue.map(|queue| (queue, gpu)));
                gpu
            }
            None => match queue.and_then(|queue| self.gpus_of_queues.get(&queue)) {
                Some(gpu) => *gpu,
                None => gpu(import, process, (DeviceId::Unstated, Value::Text("none".into()))),
            },
        };
        self.unplaced.saw_work_on(lane);
        let demangle = || import.kernel_name(&slice.name);
        let kernel = *self.kernel_names.entry(slice.name.clone()).or_insert_with(demangle);
        import.add_dispatch(Dispatch {
            lane,
            kernel,
            start_ns: Some(slice.start_ns),
            end_ns: slice.end_ns,
            correlation: correlation(slice),
            graph: arguments.get(Key::Graph).is_some(),
            grid: arguments.dimensions(Key::Grid),
            workgroup: arguments.dimensions(Key::Workgroup),
            lds_bytes: arguments.number(Key::Lds),
            scratch_bytes: arguments.number(Key::Scratch),
            vgprs: arguments.number(Key::Vgprs),
            agprs: arguments.number(Key::Agprs),
            sgprs: arguments.number(Key::Sgprs),
            ..Dispatch::default()
        });
    }

    fn add_copy(
        &mut self,
        import: &mut Import<'_, '_>,
        process: ProcessId,
        slice: &Slice,
        tool: Tool,
    ) {
        use TransferKind::*;
        let Some(kind) = transfer_kind(&slice.name) else {
            if !is_wait(&slice.name) {
                import.report_unknown(&format!("{:?} among its copies", slice.name));
            }
            return;
        };
        let transfer = Transfer {
            lane: lane(process, slice),
            kind,
            start_ns: Some(slice.start_ns),
            end_ns: slice.end_ns,
            correlation: correlation(slice),
            bytes: slice.arguments.number(Key::Bytes),
            graph: slice.arguments.get(Key::Graph).is_some(),
            ..Transfer::default()
        };
        if tool == Tool::Wavetap {
            let gpu = self.exported_gpu(import, slice);
            return import.add_transfer(copies::on(gpu, transfer));
        }
        if matches!(tool, Tool::Omnitrace | Tool::Rocprofv2) {
            return match device(slice, tool).map(|named| gpu(import, process, named)) {
                Some(gpu) => import.add_transfer(copies::on(gpu, transfer)),
                None => self.unplaced.add(transfer),
            };
        }
        // CPUs are agents too, and only the direction tells them from GPUs.
        let source = agent(slice, Key::SourceAgent)
            .filter(|_| matches!(kind, DeviceToHost | DeviceToDevice));
        let destination = agent(slice, Key::DestinationAgent).or_else(|| device(slice, tool));
        let ends = [source, destination.filter(|_| matches!(kind, HostToDevice | DeviceToDevice))];
        if tool == Tool::RocprofSys && !self.has_kernels_by_node {
            self.waiting_copies.push((transfer, ends));
        } else {
            self.place_copy(import, transfer, ends);
        }
    }

    fn place_copy(
        &mut self,
        import: &mut Import<'_, '_>,
        transfer: Transfer,
        ends: [Option<NamedGpu>; 2],
    ) {
        let [source, destination] = ends.map(|end| Some(gpu(import, transfer.lane.process, end?)));
        match copies::between(transfer, source, destination) {
            Some(transfer) => import.add_transfer(transfer),
            None => self.unplaced.add(transfer),
        }
    }

    fn exported_gpu(&mut self, import: &mut Import<'_, '_>, slice: &Slice) -> GpuId {
        let [key, uuid] =
            [Key::Gpu, Key::Uuid].map(|key| slice.arguments.text(key).unwrap_or("unknown"));
        self.exported_gpus.get(key).copied().unwrap_or_else(|| {
            let gpu = exported::gpu(import, key, uuid);
            *self.exported_gpus.entry(key.to_owned()).or_insert(gpu)
        })
    }

    fn process(
        &mut self,
        import: &mut Import<'_, '_>,
        slicer: &Slicer,
        slice: &Slice,
    ) -> ProcessId {
        *self.processes.entry(slice.track.pid).or_insert_with(|| {
            let described = slicer.tracks.process(slice.track.pid);
            let run = import.run();
            run.command = run.command.take().or(described.command.clone());
            let known = import.catalog().processes().len();
            let process = import.process(described);
            // Only a new process gets this clock: timestamps from another file of the run may not
            // be on it.
            if import.catalog().processes().len() > known {
                let clock = clock(import, slicer, slice);
                import.process(Process { clock, pid: slice.track.pid, ..Process::default() });
            }
            process
        })
    }
}

/// The key of the clock that `slice` is timed by.
fn clock(import: &mut Import<'_, '_>, slicer: &Slicer, slice: &Slice) -> Option<String> {
    let boot = slicer.clocks.unix_offset()?;
    // Early Omnitrace passes off Unix time as time since boot.
    let offset = if slice.start_ns >= boot { 0 } else { boot };
    let catalog = import.catalog();
    let is_same =
        |clock: &&Clock| clock.unix_offset_ns.is_some_and(|it| it.abs_diff(offset) < SAME_BOOT_NS);
    let key = catalog
        .clocks()
        .iter()
        .find(is_same)
        .map_or_else(|| format!("boot {offset}"), |it| it.key.clone());
    catalog.add_clock(Clock { key: key.clone(), unix_offset_ns: Some(offset), ..Clock::default() });
    Some(key)
}

enum Work {
    Kernel,
    Copy,
    Allocation,
    Barrier,
}

/// Without annotations, which can be turned off, only the name is left to go by.
fn work_of(slice: &Slice, tool: Tool) -> Work {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| slice.name.starts_with(prefix));
    let copies =
        ["MEMORY_COPY_", "CopyHostTo", "CopyDeviceTo", "CopyBuffer", "FillBuffer", "FillImage"];
    match slice.arguments.text(Key::Operation) {
        Some("DISPATCH") => Work::Kernel,
        Some("COPY") => Work::Copy,
        Some(_) => Work::Barrier,
        None if tool == Tool::Rocprofv2 && slice.arguments.get(Key::Device).is_some() => {
            Work::Kernel
        }
        None if starts(&copies) && !slice.name.contains('(') => Work::Copy,
        None if starts(&["MEMORY_ALLOCAT", "SCRATCH_MEMORY_"]) => Work::Allocation,
        None if tool == Tool::Rocprofv2
            || matches!(&*slice.name, "Marker" | "Unknown command type") =>
        {
            Work::Barrier
        }
        None => Work::Kernel,
    }
}

/// rocprofiler-sdk's agent: `4`, or from ROCm 7 `Agent-4`, `GPU-0` or `CPU-0`.
fn agent(slice: &Slice, key: Key) -> Option<NamedGpu> {
    let id = match slice.arguments.text(key).and_then(|text| text.split_once(['-', ' '])) {
        Some(("Agent", number)) => DeviceId::LogicalOrKfdNode(number.parse().ok()?),
        Some(("GPU", number)) => DeviceId::Ordinal(number.parse().ok()?),
        _ => DeviceId::LogicalNode(LogicalNode(slice.arguments.number(key)?)),
    };
    Some((id, slice.arguments.get(key)?.clone()))
}

/// roctracer's device, or else the one in the track's name.
fn device(slice: &Slice, tool: Tool) -> Option<NamedGpu> {
    let stated = slice.arguments.number(Key::Device).map(|number| match tool {
        Tool::Rocprofv2 => (DeviceId::RuntimeNode(RuntimeNode(number)), number),
        _ => (DeviceId::OrdinalOrNode(number), number),
    });
    stated.or(slice.track.device).map(|(id, number)| (id, Value::Number(number.into())))
}

fn gpu(import: &mut Import<'_, '_>, process: ProcessId, (id, spelling): NamedGpu) -> GpuId {
    let known = Gpu { vendor: Some(Vendor::Amd), ..Gpu::default() };
    match spelling {
        Value::Number(number) => import.gpu(process, id, &number.to_string(), &known),
        Value::Text(text) => import.gpu(process, id, &text, &known),
    }
}

/// The lane of `slice`, still without its GPU.
fn lane(process: ProcessId, slice: &Slice) -> Lane {
    let stream = slice.arguments.number(Key::Stream).or(slice.track.stream);
    let queue = slice.arguments.number(Key::Queue).or(slice.track.queue);
    Lane { process, stream, queue, ..Lane::default() }
}

/// The correlation id. `perfetto::Flow::ProcessScoped` also encodes it in the id of a flow.
fn correlation(slice: &Slice) -> Option<u64> {
    slice
        .arguments
        .number(Key::Correlation)
        .or_else(|| Some(slice.flow? ^ slice.track.process_uuid?))
}
