//! A slice's subject: an event without its time and correlation id, so that many slices share it.

use std::hash::{Hash, Hasher};

use wavetap_profile::{
    Call, Caller, Catalog, Dispatch, Executor, Frame, FrameKind, GpuId, Lane, NameId, ProcessId,
    Quantity, Range, Sample, Transfer, TransferKind, Unfinished,
};

use super::Description;
use super::lanes::{GroupKey, LaneAddress, LaneKey};

/// The category of a track's slices.
pub const TRACK: &str = "track";

#[derive(PartialEq, Eq)]
pub enum Subject {
    Kernel(Dispatch),
    Transfer(Transfer),
    Unfinished(Lane, Option<NameId>),
    /// A call, with its error and its stack id.
    Call(OnThread, Option<NameId>, Option<u32>),
    /// A function on a thread's stack, with its depth.
    Frame(ProcessId, u32, Frame, u16),
    /// A range, with its nesting depth.
    Range(OnThread, Option<u32>),
    Mark(OnThread),
    /// A slice that wavetap adds itself, with the thread or stream that it refers to.
    Note(LaneAddress, Description, Option<Executor>),
    Level(Level),
}

/// A process, its thread and a name.
type OnThread = (ProcessId, u32, NameId);

/// A value of a track.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Level {
    gpu: GpuId,
    process: Option<ProcessId>,
    quantity: Quantity,
    value: u64,
    cause: Option<NameId>,
}

impl From<&Sample> for Subject {
    /// Rounds the value to four digits, so that a long track has few subjects.
    fn from(&Sample { gpu, process, quantity, value, cause, .. }: &Sample) -> Self {
        let value = value.round() as u64;
        let step = 10_u64.pow(value.max(1).ilog10().saturating_sub(3));
        let value = value.saturating_add(step / 2) / step * step;
        Self::Level(Level { gpu, process, quantity, value, cause })
    }
}

impl From<&Dispatch> for Subject {
    fn from(row: &Dispatch) -> Self {
        let (caller, collective, code_object) =
            (Caller { step: None, inputs: None, ..row.caller }, None, None);
        let (start_ns, end_ns, correlation) = (None, None, None);
        Self::Kernel(Dispatch {
            start_ns,
            end_ns,
            correlation,
            caller,
            collective,
            code_object,
            ..*row
        })
    }
}

impl From<&Transfer> for Subject {
    fn from(row: &Transfer) -> Self {
        let caller = Caller { step: None, inputs: None, ..row.caller };
        Self::Transfer(Transfer { start_ns: None, end_ns: None, correlation: None, caller, ..*row })
    }
}

impl From<&Unfinished> for Subject {
    fn from(row: &Unfinished) -> Self {
        Self::Unfinished(row.lane, row.name)
    }
}

impl From<&Call> for Subject {
    fn from(row: &Call) -> Self {
        Self::Call((row.process, row.thread, row.name), row.error, row.stack)
    }
}

impl From<&Range> for Subject {
    fn from(row: &Range) -> Self {
        let named = (row.process, row.thread, row.name);
        if row.end_ns <= row.start_ns { Self::Mark(named) } else { Self::Range(named, row.depth) }
    }
}

/// Hashes only the fields that tend to differ.
impl Hash for Subject {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Kernel(Dispatch { lane, kernel, grid, lds_bytes, caller, .. }) => {
                let (x, y, z) = (grid[0].unwrap_or(0), grid[1].unwrap_or(0), grid[2].unwrap_or(0));
                let sizes = x ^ y << 24 ^ z << 40 ^ u64::from(lds_bytes.unwrap_or(0)) << 44;
                let place = (lane.gpu, lane.process, lane.stream.or(lane.queue).unwrap_or(0));
                let (operator, shapes) =
                    (caller.operator.unwrap_or_default(), caller.shapes.unwrap_or_default());
                (place, kernel, sizes, operator, shapes).hash(state);
            }
            Self::Transfer(row) => (row.lane, row.kind, row.bytes, row.caller).hash(state),
            Self::Unfinished(lane, name) => (lane, name).hash(state),
            Self::Call(named, _, stack) => (named, stack).hash(state),
            Self::Frame(_, thread, frame, depth) => {
                (thread, frame.function, frame.line, depth).hash(state)
            }
            Self::Mark(named) => named.hash(state),
            Self::Range(named, depth) => (named, depth).hash(state),
            Self::Note(place, description, on) => (place, description, on).hash(state),
            Self::Level(level) => level.hash(state),
        }
    }
}

impl Subject {
    pub fn place(&self) -> LaneAddress {
        let host = |process, lane| LaneAddress { group: GroupKey::Process(process), lane };
        match *self {
            Self::Kernel(Dispatch { lane, .. })
            | Self::Transfer(Transfer { lane, .. })
            | Self::Unfinished(lane, _) => lane.into(),
            Self::Range((process, thread, _), None) => host(process, LaneKey::LooseRanges(thread)),
            Self::Range((process, thread, _), _)
            | Self::Call((process, thread, _), ..)
            | Self::Mark((process, thread, _)) => host(process, LaneKey::Thread(thread)),
            Self::Frame(process, thread, ..) => host(process, LaneKey::Stack(thread)),
            Self::Note(place, ..) => place,
            Self::Level(Level { gpu, process, quantity, .. }) => {
                LaneAddress { group: GroupKey::Gpu(gpu), lane: LaneKey::Sensor(quantity, process) }
            }
        }
    }

    /// The value of a sensor or allocation sample.
    pub fn value(&self) -> Option<u64> {
        if let Self::Level(level) = self { Some(level.value) } else { None }
    }

    /// Breaks ties between equal spans: ranges nest by depth, and enclose everything else.
    pub fn level(&self) -> u16 {
        match self {
            Self::Range(_, depth) => depth.unwrap_or(0).min(u32::from(u16::MAX) - 1) as u16,
            Self::Frame(.., depth) => *depth,
            _ => u16::MAX,
        }
    }

    pub fn describe(&self, catalog: &Catalog) -> Description {
        let names = &catalog.names;
        match self {
            Self::Kernel(row) => {
                on_gpu(Description::new("kernel", &names[row.kernel]), row.lane, catalog)
                    .text("grid_work_items", dimensions(row.grid))
                    .text("grid_blocks", dimensions(row.blocks()))
                    .text("workgroup", dimensions(row.workgroup))
                    .number("vgprs", row.vgprs)
                    .number("agprs", row.agprs)
                    .number("sgprs", row.sgprs)
                    .number("lds_bytes", row.lds_bytes)
                    .number("scratch_bytes", row.scratch_bytes)
                    .text("operator", row.caller.operator.map(|name| &names[name]))
                    .text("shapes", row.caller.shapes.map(|name| &names[name]))
                    .number("graph", row.graph.then_some(true))
            }
            Self::Transfer(row) => {
                // The categories of PyTorch's profiler, which scripts for traces already know.
                let category =
                    if row.kind == TransferKind::Fill { "gpu_memset" } else { "gpu_memcpy" };
                on_gpu(Description::new(category, row.kind.word()), row.lane, catalog)
                    .number("bytes", row.bytes)
                    .text("operator", row.caller.operator.map(|name| &names[name]))
                    .text("shapes", row.caller.shapes.map(|name| &names[name]))
                    .text("source_gpu", row.source_gpu.map(|gpu| &catalog[gpu].key))
                    .text("destination_gpu", row.destination_gpu.map(|gpu| &catalog[gpu].key))
                    .number("graph", row.graph.then_some(true))
            }
            Self::Unfinished(lane, name) => {
                // Viewers show no category until a slice is selected.
                let name = format!("unfinished: {}", name.map_or("GPU work", |name| &names[name]));
                on_gpu(Description::new("unfinished", name), *lane, catalog)
            }
            Self::Call((process, _, name), error, stack) => {
                let source =
                    catalog.stacks.source(*process, *stack).first().copied().unwrap_or_default();
                let call = Description::new("call", &names[*name])
                    .text("error", error.map(|error| &names[error]));
                at_source(
                    call.text("function", source.function.map(|it| &names[it])),
                    source,
                    catalog,
                )
            }
            Self::Frame(_, _, frame, _) => {
                let name = frame.function.or(frame.library).map_or("?", |name| &names[name]);
                let prefix = if frame.kind == FrameKind::Module { "nn.Module: " } else { "" };
                let slice = Description::new("stack", format!("{prefix}{name}"));
                at_source(
                    slice.text("library", frame.library.map(|it| &names[it])),
                    *frame,
                    catalog,
                )
            }
            Self::Range((.., name), _) => Description::new("range", &names[*name]),
            Self::Mark((.., name)) => Description::new("mark", &names[*name]),
            Self::Note(_, description, _) => description.clone(),
            Self::Level(Level { quantity, value, cause, .. }) => {
                let cause = cause.map(|cause| format!(" by {}", &names[cause])).unwrap_or_default();
                Description::new(TRACK, quantity.show(*value as f64) + &cause)
                    .text("quantity", Some(quantity.word()))
                    .number("value", Some(*value))
            }
        }
    }
}

fn at_source(description: Description, frame: Frame, catalog: &Catalog) -> Description {
    description.text("file", frame.file.map(|file| &catalog.names[file])).number("line", frame.line)
}

fn on_gpu(description: Description, lane: Lane, catalog: &Catalog) -> Description {
    let entry = &catalog[lane.gpu];
    description
        .text("gpu", Some(&entry.key))
        .text("uuid", entry.gpu.uuid.as_ref())
        .number("stream", lane.stream)
        .number("queue", lane.queue)
}

/// `1024 x 1 x 1`, if any of the three is known.
fn dimensions<T: ToString>(sizes: [Option<T>; 3]) -> Option<String> {
    let known = sizes.iter().any(Option::is_some);
    known.then(|| sizes.map(|size| size.map_or("?".into(), |size| size.to_string())).join(" x "))
}
