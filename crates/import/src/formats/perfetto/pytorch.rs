//! PyTorch's own Perfetto traces. Operators and calls are slices, and GPU work is render stage
//! events.
//!
//! They come in no useful order, so all are held until the file ends.

use std::cmp::Reverse;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use wavetap_profile::{
    Call, Caller, Clock, Dispatch, Lane, Process, Range, Span, Transfer, TransferKind,
};
use wavetap_topology::{Gpu, Vendor};

use super::arguments::Key;
use super::category::Category;
use super::messages::{Dimensions, GpuRenderStageEvent};
use super::slices::{Slice, Slicer};
use crate::formats::common::copies;
use crate::formats::common::launches::{Function, GridUnit, Launches, Request, Waiting};
use crate::formats::common::nesting::Nesting;
use crate::frame::{DeviceId, Import};

/// A kernel, a copy or a fill.
pub struct Stage {
    name: Rc<str>,
    /// `None` for a kernel.
    transfer: Option<TransferKind>,
    span: Span,
    pid: Option<u32>,
    device: u32,
    /// The major and minor compute capability, as two or three digits.
    capability: Option<u32>,
    stream: Option<u32>,
    correlation: Option<u64>,
    graph: bool,
    request: Request,
    registers: Option<u32>,
}

impl Stage {
    pub fn of(
        event: &GpuRenderStageEvent,
        (name, transfer): (Rc<str>, Option<TransferKind>),
        start: i64,
        registers: Option<u64>,
    ) -> Self {
        let text = |key: &str| {
            let pair = event.extra_data.iter().find(|pair| pair.name == key.as_bytes())?;
            str::from_utf8(&pair.value).ok()
        };
        let number = |key| text(key)?.parse::<u64>().ok();
        let small = |number: Option<u64>| number?.try_into().ok();
        let sizes = |sizes: &Option<Dimensions>| sizes.as_ref().map(|it| [it.x, it.y, it.z]);
        let (grid, block) = event
            .launch
            .as_ref()
            .map(|it| (sizes(&it.grid), sizes(&it.workgroup)))
            .unwrap_or_default();
        Self {
            name,
            transfer,
            span: Span { start, end: start.saturating_add_unsigned(event.duration) },
            pid: small(number("process_id")),
            device: small(number("device id")).unwrap_or(event.gpu_id),
            capability: text("arch").and_then(|arch| arch.strip_prefix("sm_")?.parse().ok()),
            stream: small(number("stream id").or(event.hw_queue_iid)),
            correlation: number("correlation"),
            graph: number("graph id") > Some(0),
            request: Request { grid, block, bytes: number("bytes") },
            registers: small(registers),
        }
    }
}

pub fn add(mut slices: Vec<Slice>, slicer: &mut Slicer, import: &mut Import<'_, '_>) {
    import.run().tool = "PyTorch".to_owned();
    let clock = Clock { key: "unix+0".to_owned(), unix_offset_ns: Some(0), ..Clock::default() };
    import.catalog().add_clock(clock.clone());
    let mut processes = FxHashMap::default();
    let mut process = |pid, import: &mut Import<'_, '_>| {
        let described = || Process { clock: Some(clock.key.clone()), ..slicer.tracks.process(pid) };
        *processes.entry(pid).or_insert_with(|| import.process(described()))
    };
    let (mut launches, mut nesting) = (Launches::default(), Nesting::default());
    let is_call = |slice: &Slice| matches!(slice.category, Category::Call(_));
    slices.sort_by_key(|slice| (is_call(slice), slice.start_ns, Reverse(slice.end_ns)));
    for slice in slices {
        let (process, thread) = (process(slice.track.pid, import), slice.track.thread.unwrap_or(0));
        let (name, start_ns, end_ns) =
            (import.name(&slice.name), slice.start_ns, slice.end_ns.unwrap_or(slicer.last_ns));
        if is_call(&slice) {
            let correlation = slice.arguments.number(Key::Correlation);
            let call =
                Call { process, thread, name, start_ns, end_ns, correlation, ..Call::default() };
            launches.add_call(call, Function::named(&slice.name), Request::default(), import);
            continue;
        }
        nesting.add(import, Range { process, thread, name, start_ns, end_ns, depth: None });
        let span = Span { start: start_ns, end: end_ns };
        if let Some(step) = slice.name.strip_prefix("ProfilerStep#").and_then(|it| it.parse().ok())
        {
            launches.callers.add_step(process, span, step);
        } else if slice.category == Category::Operator {
            let [shapes, inputs] = [Key::Shapes, Key::Types]
                .map(|key| slice.arguments.text(key).map(|it| import.name(it)));
            launches.callers.add_operator(
                process,
                thread,
                span,
                Caller { operator: Some(name), shapes, inputs, step: None },
            );
        }
    }
    nesting.flush(import);

    let mut kernels = FxHashMap::default();
    slicer.stages.sort_by_key(|stage| stage.span.start);
    for stage in std::mem::take(&mut slicer.stages) {
        let Stage { stream, correlation, graph, request, device, .. } = stage;
        let (process, arch) =
            (process(stage.pid, import), stage.capability.map(|it| format!("sm_{it}")));
        let known = Gpu { vendor: Some(Vendor::Nvidia), arch, ..Gpu::default() };
        let gpu = import.gpu(process, DeviceId::Visible(device), &device.to_string(), &known);
        let lane = Lane { gpu, process, stream, queue: None };
        let (start_ns, end_ns) = (Some(stage.span.start), Some(stage.span.end));
        let work = match stage.transfer {
            Some(kind) => {
                let row = Transfer {
                    lane,
                    kind,
                    start_ns,
                    end_ns,
                    correlation,
                    graph,
                    bytes: request.bytes,
                    ..Transfer::default()
                };
                Waiting::Transfer(copies::on(gpu, row))
            }
            None => {
                let kernel =
                    *kernels.entry(stage.name).or_insert_with_key(|name| import.kernel_name(name));
                let row = Dispatch {
                    lane,
                    kernel,
                    start_ns,
                    end_ns,
                    correlation,
                    graph,
                    vgprs: stage.registers,
                    ..Dispatch::default()
                };
                Waiting::Kernel(row, request, Some(GridUnit::Blocks), None)
            }
        };
        launches.add_work(work, import);
    }
    launches.finish(import);
}
