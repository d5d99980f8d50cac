//! The events of Kineto, by the categories in its `ActivityType.h`. Those with capitals are from
//! before PyTorch 1.12.

use wavetap_profile::{Span, TransferKind};
use wavetap_topology::Vendor;

use super::super::event::{Event, Writer};
use super::header;
use super::merged::{Origin, RankLabel};
use crate::formats::common::copies::transfer_kind;
use crate::formats::common::launches::{Gradient, Request, Wait};
use crate::json::{Cursor, Parsed, TextRange, Value, members};

pub struct Kineto;

pub enum Record {
    Range {
        host: HostEvent,
        kind: RangeKind,
        arguments: TextRange,
        /// The sizes, the types and the values of its inputs.
        inputs: [TextRange; 3],
        gradient: Option<Gradient>,
    },
    /// A Python function or a module.
    Function(HostEvent),
    Call {
        host: HostEvent,
        correlation: Option<u64>,
        request: Option<Box<Request>>,
    },
    Work(Box<Work>),
    Wait(Option<RankLabel>, Box<Wait>),
    ProcessName {
        pid: u32,
        name: TextRange,
    },
    /// Something that wavetap does not import.
    NotTaken(&'static str),
    /// Something that may be GPU work, and is not understood.
    Unknown(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RangeKind {
    Operator,
    Annotation,
    /// A range from a tool other than PyTorch.
    Foreign,
}

pub struct HostEvent {
    pub origin: Origin,
    pub thread: u32,
    pub name: TextRange,
    pub span: Span,
}

/// A kernel, a copy or a fill.
pub struct Work {
    pub label: Option<RankLabel>,
    pub name: TextRange,
    /// `None` for a kernel.
    pub transfer: Option<TransferKind>,
    pub span: Option<Span>,
    pub device: u32,
    /// For a copy between two GPUs, its source and its destination.
    pub peers: Option<[u32; 2]>,
    /// The vendor implied by the event's arguments, for a trace without a header.
    pub vendor: Option<Vendor>,
    pub stream: Option<u32>,
    pub queue: Option<u32>,
    pub correlation: Option<u64>,
    pub graph: bool,
    pub pageable: Option<bool>,
    pub request: Request,
    pub registers: Option<u32>,
    pub shared_memory: Option<u32>,
    /// Its `args`, if they describe a collective.
    pub collective: Option<TextRange>,
}

members! {
    pub Arguments {
        rank: b"rank",
        pid_raw: b"pid_raw",
        name: b"name",
        correlation: b"correlation",
        device: b"device" | b"inDevice",
        from_device: b"fromDevice",
        to_device: b"toDevice",
        context: b"context" | b"inContext",
        kind: b"kind",
        stream: b"stream",
        queue: b"hsa_queue",
        graph: b"graph id",
        grid: b"grid",
        block: b"block",
        bytes: b"bytes" | b"size",
        registers: b"registers per thread",
        shared_memory: b"shared memory",
        collective: b"Collective name",
        shapes: b"Input Dims" | b"Input dims",
        types: b"Input type",
        values: b"Concrete Inputs",
        recorded_on: b"wait_on_stream",
        recorded_by: b"wait_on_cuda_event_record_corr_id",
        sequence: b"Sequence number",
        forward_thread: b"Fwd thread id",
    }
}

impl Writer for Kineto {
    type Arguments<'a> = Arguments<'a>;
    type Record = Record;

    const HEADER: &[&str] = header::KEYS;

    #[inline(always)]
    fn set_argument<'a>(arguments: &mut Arguments<'a>, key: &[u8], value: Value<'a>) -> bool {
        // Only `correlation` counts as a duplicate, since an operator's own arguments may reuse the
        // other names.
        arguments.set(key, value) && key == b"correlation"
    }

    #[inline]
    fn interpret<'a>(
        event: &Event<'a>,
        arguments: &Arguments<'a>,
        cursor: &Cursor<'a>,
    ) -> Option<Parsed<Record>> {
        let name = cursor.place(event.name.unquoted());
        // TraceLens keeps the true pid and the rank among the arguments.
        let origin = match arguments.pid_raw.is_present() {
            true => Origin::in_rank(arguments.rank.number(), arguments.pid_raw.number()),
            false => Origin::of(event.pid),
        };
        let host = |span| HostEvent { origin, thread: event.thread(), name, span };
        let range = |span, kind| {
            let inputs = [arguments.shapes, arguments.types, arguments.values]
                .map(|it| if it.is_present() { cursor.place(it.0) } else { TextRange::default() });
            let gradient = arguments.sequence.number().map(|number| Gradient {
                number,
                is_backward: arguments.forward_thread.number::<u64>().is_some_and(|it| it > 0),
            });
            Record::Range { host: host(span), kind, arguments: event.arguments, inputs, gradient }
        };
        let work = |transfer| {
            let work = arguments.work(event, origin)?;
            Some(Record::Work(Box::new(Work { name, transfer, ..work })))
        };
        let record = match (event.phase.unquoted(), event.category.unquoted()) {
            (b"X", b"cpu_op" | b"Operator") => range(event.span()?, RangeKind::Operator),
            (b"X", b"user_annotation") => range(event.span()?, RangeKind::Annotation),
            (b"X", b"python_function") => Record::Function(host(event.span()?)),
            (b"X", b"cuda_runtime" | b"cuda_driver" | b"Runtime") => Record::Call {
                host: host(event.span()?),
                correlation: arguments.correlation.number(),
                request: (arguments.grid.or(arguments.bytes).is_present())
                    .then(|| Box::new(arguments.request())),
            },
            // With rocprofiler-sdk on ROCm 7.1, copies have the category of kernels.
            (b"X", b"kernel" | b"Kernel") => {
                let name = event.name.unquoted();
                work(name.starts_with(b"MEMORY_COPY_").then(|| direction(name)))?
            }
            (b"X", b"gpu_memcpy" | b"Memcpy") => work(Some(direction(event.name.unquoted())))?,
            (b"X", b"gpu_memset" | b"Memset") => work(Some(TransferKind::Fill))?,
            // The profiler's own time, and copies of the host's annotations on the GPU's lanes.
            (b"X", b"Trace" | b"overhead" | b"gpu_user_annotation") => {
                return Some(Parsed::Ignored);
            }
            (b"X", b"cuda_sync" | b"cuda_event") => {
                let Some(correlation) = arguments.correlation.number() else {
                    return Some(Parsed::Ignored);
                };
                let stream = |value: Value<'_>| value.number().filter(|it| *it != u32::MAX);
                let event = arguments.recorded_by.number().zip(stream(arguments.recorded_on));
                let wait = Wait { correlation, stream: stream(arguments.stream), event };
                Record::Wait(origin.label, Box::new(wait))
            }
            (b"X", b"cuda_profiler_range") | (b"C", _) => Record::NotTaken("counters"),
            (b"X", _) if arguments.device.is_present() && arguments.stream.is_present() => {
                Record::Unknown("events on GPU streams in other categories")
            }
            (b"X", _) => range(event.span()?, RangeKind::Foreign),
            (b"i" | b"I", _) if event.name.0 == br#""[memory]""# => {
                Record::NotTaken("memory allocations")
            }
            // The marks at the ends of the trace belong to no process.
            (b"i" | b"I", _) if origin.pid.is_some() => {
                let start = event.start.microseconds()?;
                range(Span { start, end: start }, RangeKind::Foreign)
            }
            (b"B" | b"b" | b"S", b"kernel" | b"Kernel" | b"gpu_memcpy" | b"gpu_memset") => {
                Record::Unknown("kernels or copies that are split into a begin and an end")
            }
            (b"B" | b"b" | b"S", _) => {
                Record::NotTaken("events that are split into a begin and an end")
            }
            (b"M", _) if event.name.0 == br#""process_name""# => match origin.pid {
                // TraceLens replaces the names of the processes.
                Some(pid) if !arguments.name.unquoted().starts_with(b"RANK ") => {
                    Record::ProcessName { pid, name: cursor.place(arguments.name.unquoted()) }
                }
                _ => return Some(Parsed::Ignored),
            },
            _ => return Some(Parsed::Ignored),
        };
        Some(Parsed::Record(record))
    }
}

impl Arguments<'_> {
    fn work(&self, event: &Event<'_>, origin: Origin) -> Option<Work> {
        let amd = self.kind.is_present().then_some(Vendor::Amd);
        Some(Work {
            label: origin.label,
            name: TextRange::default(),
            transfer: None,
            span: event.span(),
            device: self.device.number().or(origin.pid)?,
            peers: self.from_device.number().zip(self.to_device.number()).map(Into::into),
            vendor: amd.or(self.context.is_present().then_some(Vendor::Nvidia)),
            stream: self.stream.or(event.tid).number(),
            queue: self.queue.number(),
            correlation: self.correlation.number(),
            graph: self.graph.number::<u64>().is_some_and(|id| id != 0),
            pageable: pageable(event.name.unquoted()),
            request: self.request(),
            registers: self.registers.number(),
            shared_memory: self.shared_memory.number(),
            collective: self.collective.is_present().then_some(event.arguments),
        })
    }

    fn request(&self) -> Request {
        let sizes = |value: Value<'_>| {
            let mut sizes = value.elements().map(|size| size.number().filter(|size| *size > 0));
            Some([sizes.next()??, sizes.next()??, sizes.next()??])
        };
        Request { grid: sizes(self.grid), block: sizes(self.block), bytes: self.bytes.number() }
    }
}

/// Whether a copy used pageable memory. CUPTI's names say so, and ROCm's do not.
fn pageable(name: &[u8]) -> Option<bool> {
    let kinds = std::str::from_utf8(name.strip_prefix(b"Memcpy ")?).ok()?;
    (kinds.contains("Pageable") || kinds.contains("Pinned")).then(|| kinds.contains("Pageable"))
}

/// From a name such as `Memcpy HtoD (Pageable -> Device)`, in which A stands for a CUDA array.
fn direction(name: &[u8]) -> TransferKind {
    match name.strip_prefix(b"Memcpy ").unwrap_or(name) {
        [b'H', b't', b'o', b'H', ..] => TransferKind::HostToHost,
        [b'H', b't', b'o', ..] => TransferKind::HostToDevice,
        [_, b't', b'o', b'H', ..] => TransferKind::DeviceToHost,
        [b'P', b't', b'o', ..] => TransferKind::PeerToPeer,
        [_, b't', b'o', ..] => TransferKind::DeviceToDevice,
        other => transfer_kind(&String::from_utf8_lossy(other)).unwrap_or_default(),
    }
}
