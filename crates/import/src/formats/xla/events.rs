//! From XLA's events, in either of its formats, to the rows of a profile.
//!
//! An event gives neither its GPU's vendor nor whether a launch was only captured, so the calls and
//! the GPU work are held until the file ends.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use wavetap_profile::{
    Call, CallKind, Caller, Dispatch, Finding, Frame, NameId, Origin, ProcessId, Range, Severity,
    Span, Transfer, TransferKind,
};
use wavetap_topology::{Gpu, Vendor};

use super::details::Details;
use crate::formats::common::copies;
use crate::formats::common::nested_frames::NestedFrames;
use crate::formats::common::nesting::Nesting;
use crate::frame::{DeviceId, Import, Input, call_kind};
use crate::json::NameCache;
use crate::stack_frames;

/// What a group of lines is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Plane {
    Gpu(u32),
    Host,
    /// A TPU, or what only describes the profile.
    Other,
}

impl Plane {
    /// TensorFlow puts the host's name in front.
    pub fn named(name: &str) -> Self {
        let number = name.split_once("/device:GPU:").map(|(_, rest)| rest.split(' ').next());
        match number.flatten().and_then(|number| number.parse().ok()) {
            Some(number) => Self::Gpu(number),
            None if name.contains("/host:") || name.contains("python") => Self::Host,
            None => Self::Other,
        }
    }

    /// The other lines of a GPU repeat its streams by operator or step, or hold counters.
    pub fn has_events_on(self, line: &str) -> bool {
        match self {
            Self::Gpu(_) => line.starts_with("Stream #"),
            Self::Host => true,
            Self::Other => false,
        }
    }
}

/// An event with the stats that are read. A text that it lacks is empty.
#[derive(Default)]
pub struct Event<'a> {
    pub name: &'a str,
    /// Its stream, or its thread.
    pub line: u32,
    pub start_ns: i64,
    pub end_ns: i64,
    pub correlation: Option<u64>,
    pub is_in_graph: bool,
    pub step: Option<u32>,
    pub kernel_details: &'a str,
    pub copy_details: &'a str,
    pub fill_details: &'a str,
    /// JAX's name for its operation, TensorFlow's, and that of the HLO instruction.
    pub scopes: [&'a str; 3],
}

enum Work {
    Kernel(Dispatch),
    /// A transfer, with the number of its destination GPU.
    Transfer(Transfer, Option<u32>),
}

#[derive(Clone, Copy)]
enum Callee {
    Function(NameId, CallKind),
    /// XLA names these after their work. The function is unknown.
    Launch,
    Copy {
        is_async: bool,
    },
    Fill,
}

pub struct Events {
    process: ProcessId,
    /// What the file says of each GPU.
    pub gpus: BTreeMap<u32, Gpu>,
    vendor: Option<Vendor>,
    work: Vec<(u32, Work)>,
    calls: Vec<(Call, Callee)>,
    steps: Vec<(Span, u32)>,
    kernel_names: NameCache<NameId>,
    callees: NameCache<Callee>,
    frames: NameCache<Frame>,
    python: NestedFrames,
    nesting: Nesting,
    has_unknown_work: bool,
}

impl Events {
    pub fn new(process: ProcessId) -> Self {
        let (gpus, vendor, work, calls, steps, kernel_names, callees) = Default::default();
        let (frames, python, nesting, has_unknown_work) = Default::default();
        Self {
            process,
            gpus,
            vendor,
            work,
            calls,
            steps,
            kernel_names,
            callees,
            frames,
            python,
            nesting,
            has_unknown_work,
        }
    }

    pub fn add(&mut self, plane: Plane, event: &Event<'_>, import: &mut Import<'_, '_>) {
        match plane {
            Plane::Gpu(number) => self.add_work(number, event, import),
            Plane::Host => self.add_host_event(event, import),
            Plane::Other => {}
        }
    }

    fn add_work(&mut self, gpu: u32, event: &Event<'_>, import: &mut Import<'_, '_>) {
        let Event { name, correlation, is_in_graph: graph, .. } = *event;
        let (start_ns, end_ns) = (Some(event.start_ns), Some(event.end_ns));
        let is_scope = |scope: &&str| !scope.is_empty() && !scope.starts_with("XlaModule:");
        let operator = event.scopes.into_iter().find(is_scope).map(|scope| import.name(scope));
        let caller = Caller { operator, ..Caller::default() };
        let transfer = |row, destination| {
            Work::Transfer(
                Transfer { start_ns, end_ns, correlation, graph, caller, ..row },
                destination,
            )
        };
        let mut work = if !event.copy_details.is_empty() {
            let details = Details(event.copy_details);
            transfer(details.copy(name), details.number("dest"))
        } else if !event.fill_details.is_empty() {
            transfer(Details(event.fill_details).fill(), None)
        } else if !event.kernel_details.is_empty() || name.starts_with("CudaGraphExec") {
            if event.kernel_details.contains("private_mem") {
                self.vendor = Some(Vendor::Amd);
            }
            let kernel = self.kernel_names.get(name.as_bytes(), |_| import.kernel_name(name));
            let sizes = Details(event.kernel_details).kernel();
            Work::Kernel(Dispatch { kernel, start_ns, end_ns, correlation, graph, caller, ..sizes })
        } else {
            let no_work = ["Memory", "Marker", "Barrier", "Sync", "<UNKNOWN>"];
            self.has_unknown_work |=
                runtime_of(name).is_none() && !no_work.iter().any(|word| name.contains(word));
            return;
        };
        let (Work::Kernel(Dispatch { lane, .. }) | Work::Transfer(Transfer { lane, .. }, _)) =
            &mut work;
        (lane.process, lane.stream) = (self.process, Some(event.line));
        self.work.push((gpu, work));
    }

    fn add_host_event(&mut self, event: &Event<'_>, import: &mut Import<'_, '_>) {
        let Event { name, line: thread, start_ns, end_ns, correlation, .. } = *event;
        let (process, span) = (self.process, Span { start: start_ns, end: end_ns });
        if correlation.is_some() {
            let callee = self.callee(event, import);
            let call = Call { process, thread, start_ns, end_ns, correlation, ..Call::default() };
            self.calls.push((call, callee));
        } else if let Some(function) = name.strip_prefix('$') {
            let frame = self.frames.get(name.as_bytes(), |_| python_frame(function, import));
            self.python.add(process, thread, span, frame);
        } else if name != "<UNKNOWN>" {
            self.steps.extend(event.step.map(|number| (span, number)));
            let name = import.name(name);
            self.nesting
                .add(import, Range { process, thread, name, start_ns, end_ns, depth: None });
        }
    }

    fn callee(&mut self, event: &Event<'_>, import: &mut Import<'_, '_>) -> Callee {
        let name = event.name;
        let callee = self.callees.get(name.as_bytes(), |_| match runtime_of(name) {
            Some(vendor) => {
                self.vendor = Some(vendor);
                // `cuGraphLaunch (CudaGraph:24)`
                let function = name.split(' ').next().unwrap_or(name);
                Callee::Function(import.name(function), call_kind(function))
            }
            None if name.starts_with("Memcpy") => Callee::Copy { is_async: true },
            None if name.starts_with("Memset") => Callee::Fill,
            None if name.starts_with("Memory") || name == "<UNKNOWN>" => {
                Callee::Function(import.name(name), CallKind::Other)
            }
            None => Callee::Launch,
        });
        match callee {
            Callee::Copy { .. } => {
                Callee::Copy { is_async: Details(event.copy_details).number("async") != Some(0) }
            }
            callee => callee,
        }
    }

    pub fn finish(mut self, input: &Input, import: &mut Import<'_, '_>) {
        let vendor = self.gpus.values().find_map(|gpu| gpu.vendor).or(self.vendor).or_else(|| {
            // Only the tracer for CUDA names calls after their work.
            let is_unnamed = |(_, callee): &(Call, Callee)| !matches!(callee, Callee::Function(..));
            self.calls.iter().any(is_unnamed).then_some(Vendor::Nvidia)
        });
        self.steps.sort_by_key(|(span, _)| span.start);
        let launches = self.add_calls(vendor, import);
        let mut gpu = |number: u32, import: &mut Import<'_, '_>| {
            let known = Gpu { vendor, ..self.gpus.entry(number).or_default().clone() };
            let id = match vendor {
                Some(Vendor::Nvidia) => DeviceId::Visible(number),
                // XLA counts from the first agent that had work.
                _ => DeviceId::Ordinal(number),
            };
            import.gpu(self.process, id, &number.to_string(), &known)
        };
        let mut ids = FxHashMap::default();
        let has_work = !self.work.is_empty();
        self.work.sort_by_key(|(_, work)| match work {
            Work::Kernel(row) => row.start_ns,
            Work::Transfer(row, _) => row.start_ns,
        });
        for (number, work) in self.work {
            let own = *ids.entry(number).or_insert_with(|| gpu(number, import));
            let launch = |correlation: Option<u64>| -> (Option<u32>, bool) {
                correlation.and_then(|id| launches.get(&id).copied()).unwrap_or_default()
            };
            match work {
                Work::Kernel(mut row) => {
                    let (step, is_graph) = launch(row.correlation);
                    (row.lane.gpu, row.caller.step, row.graph) = (own, step, row.graph || is_graph);
                    import.add_dispatch(row);
                }
                Work::Transfer(mut row, destination) => {
                    let (step, is_graph) = launch(row.correlation);
                    (row.caller.step, row.graph) = (step, row.graph || is_graph);
                    if row.kind == TransferKind::PeerToPeer {
                        row.source_gpu = Some(own);
                        row.destination_gpu = destination.map(|number| gpu(number, import));
                    }
                    import.add_transfer(copies::on(own, row));
                }
            }
        }
        self.python.finish(import);
        self.nesting.flush(import);
        if self.has_unknown_work {
            import.report_unknown("events on GPU streams that are neither kernels nor copies");
        }
        if !has_work {
            let message = format!(
                "{} has no work on any GPU. If the program used one, XLA could not start CUPTI or \
                 ROCm's tracer: its log says why.",
                input.path().display()
            );
            import.report(Finding::new(Severity::Warning, "not_traced", message));
        }
    }

    /// Adds the calls. Returns, by correlation id, each call's step and whether it launched a
    /// graph.
    fn add_calls(
        &mut self,
        vendor: Option<Vendor>,
        import: &mut Import<'_, '_>,
    ) -> FxHashMap<u64, (Option<u32>, bool)> {
        let runtime = if vendor == Some(Vendor::Amd) { "hip" } else { "cu" };
        let [launch, copy, async_copy, fill] =
            ["LaunchKernel", "Memcpy", "MemcpyAsync", "MemsetAsync"]
                .map(|function| import.name(&format!("{runtime}{function}")));
        let with_work: FxHashSet<_> = (self.work.iter())
            .filter_map(|(_, work)| match work {
                Work::Kernel(row) => row.correlation,
                Work::Transfer(row, _) => row.correlation,
            })
            .collect();
        let graph_calls = self.calls.iter().filter(|(_, callee)| {
            matches!(callee, Callee::Function(name, _) if import.catalog().names[*name].contains("Graph"))
        });
        // XLA does not record where a capture begins and ends.
        let capturing: FxHashSet<_> = graph_calls.map(|(call, _)| call.thread).collect();
        let mut launches = FxHashMap::default();
        self.calls.sort_by_key(|(call, _)| call.start_ns);
        for (call, callee) in std::mem::take(&mut self.calls) {
            let has_work = call.correlation.is_some_and(|id| with_work.contains(&id));
            let (name, kind) = match callee {
                Callee::Function(name, kind) => (name, kind),
                Callee::Launch if !has_work && capturing.contains(&call.thread) => {
                    (launch, CallKind::Capture)
                }
                Callee::Launch => (launch, CallKind::Launch),
                Callee::Copy { is_async: true } => (async_copy, CallKind::Other),
                Callee::Copy { is_async: false } => (copy, CallKind::Other),
                Callee::Fill => (fill, CallKind::Other),
            };
            let begun = self.steps.partition_point(|(span, _)| span.start <= call.start_ns);
            let step = self.steps[..begun].last().filter(|(span, _)| call.start_ns < span.end);
            let cause = (step.map(|(_, number)| *number), kind == CallKind::GraphLaunch);
            launches.extend(call.correlation.filter(|_| has_work).map(|id| (id, cause)));
            let stack = self.python.at(call.process, call.thread, call.start_ns, import);
            import.add_call(Call { name, kind, stack, ..call });
        }
        launches
    }
}

/// The vendor whose runtime has a function of this name.
fn runtime_of(name: &str) -> Option<Vendor> {
    let runtimes = [("hip", Vendor::Amd), ("cuda", Vendor::Nvidia), ("cu", Vendor::Nvidia)];
    let is_it = |(start, _): &(&str, Vendor)| {
        name.strip_prefix(start).is_some_and(|rest| rest.starts_with(char::is_uppercase))
    };
    let has_arguments = name.split(' ').next().is_some_and(|it| it.contains(['(', '<']));
    runtimes.into_iter().find(is_it).filter(|_| !has_arguments).map(|(_, vendor)| vendor)
}

/// From `train.py:12 step`, or `builtins len`.
fn python_frame(text: &str, import: &mut Import<'_, '_>) -> Frame {
    let (place, function) = text.split_once(' ').unwrap_or(("", text));
    let names = &mut import.catalog().names;
    let Some((file, line)) = place.rsplit_once(':') else {
        return Frame { function: Some(names.intern(function)), ..Frame::default() };
    };
    // Without its folder, nothing tells the program's own file from one of JAX.
    let frame = stack_frames::python_in_trace(function, file, line.parse().ok(), names);
    Frame { origin: Origin::Package, ..frame }
}
