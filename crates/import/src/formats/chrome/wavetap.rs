//! What `wavetap export --format chrome` writes.

use std::collections::BTreeMap;

use wavetap_profile::{
    Call, Dispatch, GpuId, Lane, NameId, Process, ProcessId, Range, Span, Transfer, TransferKind,
};

use super::event::{Event, Trace, Writer};
use super::threads::Threads;
use crate::formats::common::exported;
use crate::frame::{Claim, Format, Import, Input, Richness, Stop, call_kind};
use crate::json::{self, Consumer, Cursor, NameCache, Parsed, TextRange, Value, members};

pub const FORMAT: Format = Format { recognise, read };

const START: &[u8] = b"{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{\"ph\":\"M\",\"pid\":";

fn recognise(input: &Input) -> Option<Claim> {
    let claim = || Claim::whole_run(exported::TOOL, input, Richness::Timeline);
    input.head().starts_with(START).then(claim)
}

fn read(input: &Input, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let mut reader = Reader { import, state: State::default() };
    let integrity = json::read(input, &mut reader)?;
    let had_events = reader.state.has_events;
    exported::report_omissions(input, import);
    integrity.report(input, import, had_events)
}

struct Export;

struct Slice {
    content: Content,
    pid: u32,
    thread: u32,
    name: TextRange,
    span: Span,
    correlation: Option<u64>,
}

enum Content {
    Kernel(Device, Box<Dispatch>),
    Transfer(Device, Option<u64>),
    Call,
    Range,
    Finding(TextRange),
}

struct Device {
    key: TextRange,
    uuid: TextRange,
    stream: Option<u32>,
    queue: Option<u32>,
}

members! {
    Arguments {
        gpu: b"gpu",
        uuid: b"uuid",
        stream: b"stream",
        queue: b"queue",
        correlation: b"correlation",
        graph: b"graph",
        grid: b"grid_work_items",
        workgroup: b"workgroup",
        vgprs: b"vgprs",
        agprs: b"agprs",
        sgprs: b"sgprs",
        lds: b"lds_bytes",
        scratch: b"scratch_bytes",
        bytes: b"bytes",
        code: b"code",
    }
}

impl Writer for Export {
    type Arguments<'a> = Arguments<'a>;
    type Record = Slice;

    const HEADER: &[&str] = &[];

    fn set_argument<'a>(arguments: &mut Arguments<'a>, key: &[u8], value: Value<'a>) -> bool {
        arguments.set(key, value)
    }

    fn interpret<'a>(
        event: &Event<'a>,
        arguments: &Arguments<'a>,
        cursor: &Cursor<'a>,
    ) -> Option<Parsed<Slice>> {
        let place = |value: Value<'a>| cursor.place(value.unquoted());
        let device = || {
            let (stream, queue) = (arguments.stream.number(), arguments.queue.number());
            let (key, uuid) = (place(arguments.gpu), place(arguments.uuid));
            arguments.gpu.is_present().then_some(Device { key, uuid, stream, queue })
        };
        let content = match event.category.unquoted() {
            b"kernel" => Content::Kernel(
                device()?,
                Box::new(Dispatch {
                    graph: arguments.graph.is_present(),
                    grid: dimensions(arguments.grid),
                    workgroup: dimensions(arguments.workgroup),
                    lds_bytes: arguments.lds.number(),
                    scratch_bytes: arguments.scratch.number(),
                    vgprs: arguments.vgprs.number(),
                    agprs: arguments.agprs.number(),
                    sgprs: arguments.sgprs.number(),
                    ..Dispatch::default()
                }),
            ),
            b"gpu_memcpy" | b"gpu_memset" => Content::Transfer(device()?, arguments.bytes.number()),
            b"call" => Content::Call,
            b"range" | b"mark" => Content::Range,
            b"finding" => Content::Finding(place(arguments.code)),
            _ => return Some(Parsed::Ignored),
        };
        Some(Parsed::Record(Slice {
            content,
            pid: event.pid.number()?,
            thread: event.thread(),
            name: place(event.name),
            span: event.span()?,
            correlation: arguments.correlation.number(),
        }))
    }
}

/// From `1024 x 1 x ?`.
fn dimensions<T: TryFrom<u64>>(text: Value<'_>) -> [Option<T>; 3] {
    let mut sizes = text.unquoted().split(|byte| *byte == b'x');
    [(); 3].map(|()| Value(sizes.next()?.trim_ascii()).number())
}

struct Reader<'a, 'run, 'sink> {
    import: &'a mut Import<'run, 'sink>,
    state: State,
}

#[derive(Default)]
struct State {
    has_events: bool,
    /// By pid. GPU work has a process without one.
    processes: BTreeMap<Option<u32>, ProcessId>,
    gpus: NameCache<GpuId>,
    names: NameCache<NameId>,
    threads: Threads,
}

impl Consumer for Reader<'_, '_, '_> {
    type Dialect = Trace<Export>;

    fn member(&mut self, _: &[u8], _: Value<'_>) {}

    fn record(&mut self, slice: Slice, bytes: &[u8]) {
        let Slice { pid, thread, span, correlation, .. } = slice;
        let (text, Span { start: start_ns, end: end_ns }) = (slice.name.of(bytes), span);
        let mut name = || self.state.names.get(text, |name| self.import.name(name));
        match slice.content {
            Content::Kernel(device, row) => {
                let (kernel, lane) = (name(), self.lane(&device, bytes));
                let (start_ns, end_ns) = (Some(start_ns), Some(end_ns));
                let row = Dispatch { lane, kernel, start_ns, end_ns, correlation, ..*row };
                self.import.add_dispatch(row);
            }
            Content::Transfer(device, size) => {
                let row = Transfer {
                    lane: self.lane(&device, bytes),
                    kind: TransferKind::from_word(&json::decode(text)).unwrap_or_default(),
                    start_ns: Some(start_ns),
                    end_ns: Some(end_ns),
                    correlation,
                    bytes: size,
                    ..Transfer::default()
                };
                self.import.add_transfer(row);
            }
            Content::Call => {
                let (name, process) = (name(), self.process(Some(pid)));
                let kind = call_kind(&json::decode(text));
                let call = Call { process, thread, name, kind, correlation, ..Call::default() };
                self.import.add_call(Call { start_ns, end_ns, ..call });
            }
            Content::Range => {
                let (name, process) = (name(), self.process(Some(pid)));
                let depth = Some(self.state.threads.depth(process, thread, span));
                self.import.add_range(Range { process, thread, name, start_ns, end_ns, depth });
            }
            Content::Finding(code) => {
                self.import
                    .report(exported::finding(&json::decode(code.of(bytes)), &json::decode(text)));
            }
        }
        self.state.has_events = true;
    }
}

impl Reader<'_, '_, '_> {
    fn process(&mut self, pid: Option<u32>) -> ProcessId {
        *self.state.processes.entry(pid).or_insert_with(|| match pid {
            Some(_) => self.import.process(Process { pid, ..Process::default() }),
            None => exported::work_process(self.import),
        })
    }

    fn lane(&mut self, device: &Device, bytes: &[u8]) -> Lane {
        let gpu = self.state.gpus.get(device.key.of(bytes), |key| {
            exported::gpu(self.import, key, &json::decode(device.uuid.of(bytes)))
        });
        Lane { gpu, process: self.process(None), stream: device.stream, queue: device.queue }
    }
}
