//! Ties the GPU work in a trace of PyTorch to the call that asked for it, which may hold its size
//! and says what it means.

mod callers;
mod waits;

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use wavetap_profile::{Call, CallKind, Caller, Collective, Dispatch, ProcessId, Transfer};

use self::callers::Callers;
pub use self::callers::Gradient;
pub use self::waits::Wait;
use self::waits::Waits;
use crate::frame::{Import, call_kind};

/// The requested grid, block or byte count. Some ROCm releases give these only on the call.
#[derive(Clone, Copy, Default)]
pub struct Request {
    pub grid: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    pub bytes: Option<u64>,
}

/// What a function of the runtime does.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Function {
    Launch(GridUnit),
    GraphLaunch,
    BeginCapture,
    EndCapture,
    Transfer,
    /// It waits for a stream or an event, makes a stream wait, or records an event.
    Wait,
    #[default]
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GridUnit {
    Blocks,
    WorkItems,
}

impl Function {
    pub fn named(name: &str) -> Self {
        match call_kind(name) {
            // Kineto writes their `globalWorkSize` as `grid`.
            CallKind::Launch if name.contains("ExtModule") || name.contains("HccModule") => {
                Self::Launch(GridUnit::WorkItems)
            }
            CallKind::Launch => Self::Launch(GridUnit::Blocks),
            CallKind::GraphLaunch => Self::GraphLaunch,
            _ if name.contains("StreamBeginCapture") => Self::BeginCapture,
            _ if name.contains("StreamEndCapture") => Self::EndCapture,
            _ if name.contains("Memcpy") || name.contains("Memset") => Self::Transfer,
            _ if ["StreamSynchronize", "EventSynchronize", "WaitEvent", "EventRecord"]
                .iter()
                .any(|it| name.contains(it)) =>
            {
                Self::Wait
            }
            _ => Self::Other,
        }
    }
}

/// GPU work that has not yet been joined with its call.
pub enum Waiting {
    /// With the unit of the request's grid, if that does not depend on the call, and the
    /// collective that the kernel itself describes.
    Kernel(Dispatch, Request, Option<GridUnit>, Option<Box<Collective>>),
    Transfer(Transfer),
}

type Correlation = (ProcessId, u64);

/// What a call says of its work.
#[derive(Clone, Default)]
struct Cause {
    function: Function,
    request: Request,
    caller: Caller,
    collective: Option<Box<Collective>>,
}

#[derive(Default)]
pub struct Launches {
    pub callers: Callers,
    pub waits: Waits,
    /// The calls whose work has not been seen.
    open: FxHashMap<Correlation, Cause>,
    graph_launches: FxHashMap<Correlation, Caller>,
    captures: FxHashMap<ProcessId, u32>,
    waiting: VecDeque<Waiting>,
}

/// How much work is held back. CUPTI lists a call just after its work, or after the kernels of its
/// graph. On ROCm, the calls come before all work.
const LOOKAHEAD: usize = 4096;

/// The most work-items that a workgroup can have, on the GPUs of both vendors.
const LARGEST_WORKGROUP: u128 = 1024;

impl Launches {
    /// Adds `call`, with the kind that follows from `function` and the calls before it.
    pub fn add_call(
        &mut self,
        call: Call,
        function: Function,
        request: Request,
        import: &mut Import<'_, '_>,
    ) {
        let captures = self.captures.entry(call.process).or_default();
        let key = call.correlation.map(|correlation| (call.process, correlation));
        let kind = match function {
            Function::Launch(_) if *captures > 0 => CallKind::Capture,
            // A runtime function and the driver function under it share their correlation.
            Function::Launch(_) if key.is_some_and(|key| self.open.contains_key(&key)) => {
                CallKind::Other
            }
            Function::Launch(_) => CallKind::Launch,
            Function::GraphLaunch => CallKind::GraphLaunch,
            Function::BeginCapture | Function::EndCapture => {
                let step = if function == Function::BeginCapture { 1 } else { -1 };

                *captures = captures.saturating_add_signed(step);
                CallKind::Other
            }
            Function::Wait => return self.waits.calls.push(call),
            Function::Transfer | Function::Other => CallKind::Other,
        };
        let mut cause = || {
            let (caller, collective) = self.callers.at(call.process, call.thread, call.start_ns);
            Cause { function, request, caller, collective: collective.map(Box::new) }
        };
        match (key, kind) {
            (Some(key), CallKind::GraphLaunch) => {
                _ = self.graph_launches.insert(key, cause().caller)
            }
            (Some(key), CallKind::Launch) => _ = self.open.insert(key, cause()),
            (Some(key), _)
                if function == Function::Transfer
                    && (request.bytes.is_some() || !self.open.contains_key(&key)) =>
            {
                self.open.insert(key, cause());
            }
            _ => {}
        }

        import.add_call(Call { kind, ..call });
    }

    pub fn add_work(&mut self, work: Waiting, import: &mut Import<'_, '_>) {
        if self.waiting.len() == LOOKAHEAD {
            self.complete_oldest(import);
        }
        self.waiting.push_back(work);
    }

    fn complete_oldest(&mut self, import: &mut Import<'_, '_>) {
        match self.waiting.pop_front() {
            Some(Waiting::Kernel(mut row, own, unit, described)) => {
                let Cause { function, request, caller, collective } =
                    self.cause(row.lane.process, row.correlation);
                let unit = if let Function::Launch(unit) = function { Some(unit) } else { unit };
                (row.grid, row.workgroup) =
                    shape(if own.grid.is_some() { own } else { request }, unit);
                let called_ns = collective.as_ref().and_then(|call| call.called_ns);
                let call = described
                    .or(collective)
                    .map(|call| Box::new(Collective { called_ns, ..*call }));
                let graph = row.graph || function == Function::GraphLaunch;
                import.add_dispatch_of(Dispatch { graph, caller, ..row }, call);
            }
            Some(Waiting::Transfer(row)) => {
                let Cause { function, request, caller, .. } =
                    self.cause(row.lane.process, row.correlation);
                let graph = row.graph || function == Function::GraphLaunch;
                import.add_transfer(Transfer {
                    graph,
                    bytes: row.bytes.or(request.bytes),
                    caller,
                    ..row
                });
            }
            None => {}
        }
    }

    fn cause(&mut self, process: ProcessId, correlation: Option<u64>) -> Cause {
        let Some(key) = correlation.map(|correlation| (process, correlation)) else {
            return Cause::default();
        };
        let of_graph = |caller: &Caller| Cause {
            function: Function::GraphLaunch,
            caller: *caller,
            ..Cause::default()
        };
        self.open
            .remove(&key)
            .or_else(|| self.graph_launches.get(&key).map(of_graph))
            .unwrap_or_default()
    }

    /// Adds the work that is still held back.
    pub fn finish(mut self, import: &mut Import<'_, '_>) {
        while !self.waiting.is_empty() {
            self.complete_oldest(import);
        }
        self.waits.finish(import);
    }
}

/// The grid in work-items, and the workgroup.
fn shape(request: Request, unit: Option<GridUnit>) -> ([Option<u64>; 3], [Option<u32>; 3]) {
    let can_be_workgroup =
        |sizes: [u32; 3]| sizes.into_iter().map(u128::from).product::<u128>() <= LARGEST_WORKGROUP;
    let (grid, block) = match (request.grid, request.block) {
        (grid, Some(block)) if can_be_workgroup(block) => (grid, block),
        // Some traces made with rocprofiler-sdk have the grid and the block swapped.
        (Some(grid), block @ Some(_)) if can_be_workgroup(grid) => (block, grid),
        _ => return Default::default(),
    };
    let work_items = |axis: usize| match unit? {
        GridUnit::Blocks => Some(u64::from(grid?[axis]) * u64::from(block[axis])),
        GridUnit::WorkItems => Some(grid?[axis].into()),
    };
    ([0, 1, 2].map(work_items), block.map(Some))
}
