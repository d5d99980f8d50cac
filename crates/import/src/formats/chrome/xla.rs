//! `HOST.trace.json.gz` of JAX and TensorFlow. A plane is a process, and a line a thread.

use rustc_hash::{FxHashMap, FxHashSet};
use wavetap_profile::units::grouped;
use wavetap_profile::{Finding, Process, Severity, Span};

use super::event::{Event, Trace, Writer};
use crate::formats::xla::{self, Events, Plane};
use crate::frame::{Claim, Format, Import, Input, Richness, Stop};
use crate::json::{self, Consumer, Cursor, Parsed, TextRange, Value, members};

pub const FORMAT: Format = Format { recognise, read };

/// XLA writes only this many of the earliest events, and does not say that it left any out.
const MOST_EVENTS: u64 = 1_000_000;

fn recognise(input: &Input) -> Option<Claim> {
    let head = json::head(input)?;
    let is_plane = |name: String| name.contains("/device:") || name.contains("/host:");
    let first_process = &head[memchr::memmem::find(head, b"\"process_name\"")?..];
    let name = json::first_value(first_process, "args")?.get("name").text();
    name.is_some_and(is_plane).then(|| xla::claim(input, Richness::Timeline))
}

fn read(input: &Input, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let process = import.process(Process { host: xla::host_in_name(input), ..Process::default() });
    let (planes, unread_lines) = Default::default();
    let mut reader =
        Reader { import, events: Events::new(process), planes, unread_lines, count: 0 };
    let integrity = json::read(input, &mut reader)?;
    let Reader { events, count, .. } = reader;
    events.finish(input, import);
    if (MOST_EVENTS..MOST_EVENTS + MOST_EVENTS / 100).contains(&count) {
        let message = format!(
            "{} has {} events, which is where XLA cuts this file off. Open the xplane.pb of the \
             same run, which has them all.",
            input.path().display(),
            grouped(count),
        );
        import.report(Finding::new(Severity::Warning, "records_dropped", message));
    }
    integrity.report(input, import, count > 0)
}

struct Xla;

enum Record {
    PlaneName(u32, TextRange),
    LineName((u32, u32), TextRange),
    Event(Box<Slice>),
}

struct Slice {
    line: (u32, u32),
    span: Span,
    correlation: Option<u64>,
    is_in_graph: bool,
    step: Option<u32>,
    /// Its name, its three kinds of details, and its three scopes.
    texts: [TextRange; 7],
}

members! {
    Arguments {
        name: b"name",
        long_name: b"long_name",
        correlation: b"correlation_id",
        graph: b"cuda_graph_id",
        step: b"step_num",
        kernel: b"kernel_details",
        copy: b"memcpy_details",
        fill: b"memset_details" | b"Memset_details",
        tf_op: b"tf_op",
        hlo_op: b"hlo_op",
    }
}

impl Writer for Xla {
    type Arguments<'a> = Arguments<'a>;
    type Record = Record;

    const HEADER: &[&str] = &[];

    #[inline(always)]
    fn set_argument<'a>(arguments: &mut Arguments<'a>, key: &[u8], value: Value<'a>) -> bool {
        arguments.set(key, value) && key == b"correlation_id"
    }

    fn interpret<'a>(
        event: &Event<'a>,
        arguments: &Arguments<'a>,
        cursor: &Cursor<'a>,
    ) -> Option<Parsed<Record>> {
        let place = |value: Value<'a>| cursor.place(value.unquoted());
        // A thread's id is written with a sign.
        let line = || Some((event.pid.number()?, event.tid.real()? as i64 as u32));
        let Arguments { name: scope, kernel, copy, fill, tf_op, hlo_op, .. } = *arguments;
        let name =
            if kernel.is_present() { arguments.long_name.or(event.name) } else { event.name };
        Some(Parsed::Record(match (event.phase.unquoted(), event.name.unquoted()) {
            (b"M", b"process_name") => Record::PlaneName(event.pid.number()?, place(scope)),
            (b"M", b"thread_name") => Record::LineName(line()?, place(scope)),
            (b"X", _) => Record::Event(Box::new(Slice {
                line: line()?,
                span: event.span()?,
                correlation: arguments.correlation.number(),
                is_in_graph: arguments.graph.number::<u64>() > Some(0),
                step: arguments.step.number(),
                texts: [name, kernel, copy, fill, scope, tf_op, hlo_op].map(place),
            })),
            _ => return Some(Parsed::Ignored),
        }))
    }
}

struct Reader<'a, 'run, 'sink> {
    import: &'a mut Import<'run, 'sink>,
    events: Events,
    planes: FxHashMap<u32, Plane>,
    unread_lines: FxHashSet<(u32, u32)>,
    count: u64,
}

impl Consumer for Reader<'_, '_, '_> {
    type Dialect = Trace<Xla>;

    fn member(&mut self, _: &[u8], _: Value<'_>) {}

    fn record(&mut self, record: Record, bytes: &[u8]) {
        let text = |place: TextRange| json::decode(place.of(bytes));
        let plane = |pid| self.planes.get(&pid).copied().unwrap_or(Plane::Host);
        match record {
            Record::PlaneName(pid, name) => _ = self.planes.insert(pid, Plane::named(&text(name))),
            Record::LineName(line, name) => {
                self.unread_lines
                    .extend((!plane(line.0).has_events_on(&text(name))).then_some(line));
            }
            Record::Event(slice) => {
                self.count += 1;
                let Slice { line, span, correlation, is_in_graph, step, texts } = *slice;
                let [name, kernel, copy, fill, scopes @ ..] = &texts.map(text);
                let event = xla::Event {
                    name,
                    line: line.1,
                    start_ns: span.start,
                    end_ns: span.end,
                    correlation,
                    is_in_graph,
                    step,
                    kernel_details: kernel,
                    copy_details: copy,
                    fill_details: fill,
                    scopes: scopes.each_ref().map(|scope| &**scope),
                };
                if !self.unread_lines.contains(&line) {
                    self.events.add(plane(line.0), &event, self.import);
                }
            }
        }
    }
}
