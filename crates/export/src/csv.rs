//! One event table as CSV, under the store's column names.

use std::fmt::Display;
use std::io::{self, Write};

use ::csv::WriterBuilder;
use rustc_hash::FxHashMap;
use wavetap_analysis::redaction::{Redactor, Text};
use wavetap_profile::{
    Aliases, Batch, Call, Catalog, Columns, Dispatch, Finding, GpuId, Lane, Message, NameId, Pause,
    ProcessId, Range, Sample, Sink, Span, Stack, ThreadSample, Transfer, Unfinished, inert,
};
use wavetap_query::Query;

/// An event table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    Dispatches,
    /// Copies and fills.
    Transfers,
    /// Calls into a GPU runtime.
    Calls,
    Ranges,
    /// GPU work that was never seen to end.
    Unfinished,
    /// The tracks of sensors and allocations.
    Samples,
    /// When a process ran with recording turned off.
    Pauses,
    /// The operations of MPI.
    Messages,
    /// The stacks that calls and samples of threads refer to.
    Stacks,
    /// Samples of the host threads' stacks and states.
    ThreadSamples,
}

pub fn write(
    query: &Query,
    table: Table,
    mut redactor: Redactor,
    out: impl Write,
) -> io::Result<Vec<Finding>> {
    // Each row describes its GPU, and a GPU's identity may be settled only by the last event.
    let mut profile = query.open(table.columns())?;
    let catalog = &profile.catalog.clone();
    let aliases = catalog.aliases.iter().map(|row| ((row.gpu, row.process), row)).collect();
    // Redacted in the catalog's order, so that a process gets the same name in every table.
    let processes = (catalog.processes())
        .map(|(id, it)| (id, Cells::of([&*redactor.redact(Text::Process, &it.key)])))
        .collect();
    let gpus = catalog.gpus().map(|(id, it)| (id, Cells::of([&*it.key]))).collect();
    let (names, devices, line) = Default::default();
    let mut writer =
        Writer { table, catalog, aliases, redactor, processes, names, devices, gpus, line, out };
    writer.header()?;
    match table {
        Table::Pauses => writer.rows(&catalog.pauses, Writer::pause)?,
        Table::Stacks => writer.rows(&catalog.stacks.rows(), Writer::stack)?,
        _ => profile.scan(&mut writer)?,
    }
    if table == Table::Dispatches {
        profile.catalog.findings.extend(profile.filter.no_name_matches(catalog));
    }
    Ok(crate::kept_of(profile.catalog, &profile.filter).findings)
}

impl Table {
    fn columns(self) -> Columns {
        match self {
            Self::Dispatches => Columns::NONE.and_all::<Dispatch>(),
            Self::Transfers => Columns::NONE.and_all::<Transfer>(),
            Self::Calls => Columns::NONE.and_all::<Call>(),
            Self::Ranges => Columns::NONE.and_all::<Range>(),
            Self::Unfinished => Columns::NONE.and_all::<Unfinished>(),
            Self::Samples => Columns::NONE.and_all::<Sample>(),
            Self::Messages => Columns::NONE.and_all::<Message>(),
            Self::ThreadSamples => Columns::NONE.and_all::<ThreadSample>(),
            Self::Pauses | Self::Stacks => Columns::NONE,
        }
    }
}

struct Writer<'a, W> {
    table: Table,
    catalog: &'a Catalog,
    aliases: FxHashMap<(GpuId, ProcessId), &'a Aliases>,
    redactor: Redactor,
    /// Encoded cells that many rows share.
    processes: FxHashMap<ProcessId, Cells>,
    names: FxHashMap<NameId, Cells>,
    devices: FxHashMap<(GpuId, ProcessId), Cells>,
    gpus: FxHashMap<GpuId, Cells>,
    line: Cells,
    out: W,
}

/// Cells, each with a comma after it. What is unknown stays empty.
#[derive(Default)]
struct Cells(Vec<u8>);

impl Cells {
    fn of<'t>(texts: impl IntoIterator<Item = &'t str>) -> Self {
        let mut csv = WriterBuilder::new().buffer_capacity(256).from_writer(Vec::new());
        // An empty last cell leaves the comma after the others.
        texts.into_iter().chain([""]).for_each(|text| _ = csv.write_field(&*inert(text)));
        Self(csv.into_inner().unwrap_or_default())
    }

    /// One of wavetap's own fixed words, which need no quotes.
    fn word(&mut self, word: &str) {
        self.0.extend(word.as_bytes());
        self.0.push(b',');
    }

    fn integers<const N: usize>(&mut self, values: [Option<impl itoa::Integer>; N]) {
        for value in values {
            if let Some(value) = value {
                self.0.extend(itoa::Buffer::new().format(value).as_bytes());
            }
            self.0.push(b',');
        }
    }

    /// A value that wavetap formats itself, so it needs no quotes.
    fn value(&mut self, value: Option<impl Display>) {
        // Writing to memory cannot fail.
        let _ = value.map(|value| write!(self.0, "{value}"));
        self.0.push(b',');
    }

    fn times(&mut self, start: Option<i64>, end: Option<i64>) {
        self.integers([start, end]);
        self.integers([start.zip(end).map(|(start, end)| Span { start, end }.duration())]);
    }

    fn add(&mut self, cells: &Self) {
        self.0.extend(&cells.0);
    }
}

const LANE: &str = "gpu process stream queue";
const TIMES: &str = "start_ns end_ns duration_ns";
const GEOMETRY: &str = "grid_x grid_y grid_z workgroup_x workgroup_y workgroup_z";
const RESOURCES: &str = "lds_bytes scratch_bytes vgprs agprs sgprs";
const DEVICE: &str = "host pci uuid arch kfd_node hip cuda identity";
const CALLER: &str = "operator shapes";

impl<W: Write> Sink for Writer<'_, W> {
    fn columns(&self) -> Columns {
        self.table.columns()
    }

    fn accept(&mut self, _: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        match (self.table, batch) {
            (Table::Dispatches, Batch::Dispatches(rows)) => self.rows(rows, Self::dispatch),
            (Table::Transfers, Batch::Transfers(rows)) => self.rows(rows, Self::transfer),
            (Table::Calls, Batch::Calls(rows)) => self.rows(rows, Self::call),
            (Table::Ranges, Batch::Ranges(rows)) => self.rows(rows, Self::range),
            (Table::Unfinished, Batch::Unfinished(rows)) => self.rows(rows, Self::unfinished),
            (Table::Samples, Batch::Samples(rows)) => self.rows(rows, Self::sample),
            (Table::Messages, Batch::Messages(rows)) => self.rows(rows, Self::message),
            (Table::ThreadSamples, Batch::ThreadSamples(rows)) => {
                self.rows(rows, Self::thread_sample)
            }
            _ => Ok(()),
        }
    }
}

impl<W: Write> Writer<'_, W> {
    fn header(&mut self) -> io::Result<()> {
        let columns: &[&str] = match self.table {
            Table::Dispatches => &[
                LANE,
                "kernel",
                TIMES,
                "correlation graph",
                GEOMETRY,
                RESOURCES,
                DEVICE,
                CALLER,
                "code_object",
            ],
            Table::Transfers => &[
                LANE,
                "kind",
                TIMES,
                "correlation graph bytes source_gpu destination_gpu",
                DEVICE,
                CALLER,
                "pageable",
            ],
            Table::Calls => {
                &["process thread name kind", TIMES, "correlation error stream event stack"]
            }
            Table::Ranges => &["process thread name", TIMES, "depth"],
            Table::Unfinished => &[LANE, "name submitted_ns correlation", DEVICE],
            Table::Samples => &["gpu process quantity", TIMES, "value cause"],
            Table::Pauses => &["process", TIMES],
            Table::Messages => &[
                "process thread operation bytes communicator size rank peer tag sequence called_ns",
                TIMES,
            ],
            Table::Stacks => &["process stack parent kind origin function file line library"],
            Table::ThreadSamples => &["process thread", TIMES, "samples stack state holds_gil"],
        };
        self.line = Cells::of(columns.iter().flat_map(|names| names.split(' ')));
        self.end_line()
    }

    fn rows<R>(&mut self, rows: &[R], cells: impl Fn(&mut Self, &R)) -> io::Result<()> {
        rows.iter().try_for_each(|row| {
            cells(self, row);
            self.end_line()
        })
    }

    fn end_line(&mut self) -> io::Result<()> {
        let line = &mut self.line.0;
        line.pop();
        line.push(b'\n');
        self.out.write_all(line).map(|()| line.clear())
    }

    fn dispatch(&mut self, row: &Dispatch) {
        self.lane(row.lane);
        self.names([Some(row.kernel)]);
        self.line.times(row.start_ns, row.end_ns);
        self.line.integers([row.correlation]);
        self.line.word(if row.graph { "true" } else { "false" });
        self.line.integers(row.grid);
        self.line.integers(row.workgroup);
        self.line.integers([row.lds_bytes, row.scratch_bytes, row.vgprs, row.agprs, row.sgprs]);
        self.device(row.lane);
        self.names([row.caller.operator, row.caller.shapes, row.code_object]);
    }

    fn transfer(&mut self, row: &Transfer) {
        self.lane(row.lane);
        self.line.word(row.kind.word());
        self.line.times(row.start_ns, row.end_ns);
        self.line.integers([row.correlation]);
        self.line.value(Some(row.graph));
        self.line.integers([row.bytes]);
        self.gpu(row.source_gpu);
        self.gpu(row.destination_gpu);
        self.device(row.lane);
        self.names([row.caller.operator, row.caller.shapes]);
        self.line.value(row.pageable);
    }

    fn call(&mut self, row: &Call) {
        self.process(Some(row.process));
        self.line.integers([Some(row.thread)]);
        self.names([Some(row.name)]);
        self.line.word(row.kind.word());
        self.line.times(Some(row.start_ns), Some(row.end_ns));
        self.line.integers([row.correlation]);
        self.names([row.error]);
        self.line.integers([row.stream]);
        self.line.integers([row.event]);
        self.line.integers([row.stack]);
    }

    fn message(&mut self, row: &Message) {
        self.process(Some(row.process));
        self.line.integers([Some(row.thread)]);
        self.line.word(row.operation.word());
        self.line.integers([row.bytes]);
        self.names([row.communicator]);
        self.line.integers([row.size, row.rank, row.peer, row.tag]);
        self.line.integers([row.sequence]);
        self.line.integers([Some(row.called_ns)]);
        self.line.times(Some(row.start_ns), Some(row.end_ns));
    }

    fn stack(&mut self, &Stack { process, id, parent, frame }: &Stack) {
        self.process(Some(process));
        self.line.integers([Some(id), parent]);
        self.line.word(frame.kind.word());
        self.line.word(frame.origin.word());
        self.names([frame.function]);
        let file = frame.file.map_or("", |file| &self.catalog.names[file]);
        self.line.add(&Cells::of([&*self.redactor.redact(Text::Path, file)]));
        self.line.integers([frame.line]);
        self.names([frame.library]);
    }

    fn thread_sample(&mut self, row: &ThreadSample) {
        self.process(Some(row.process));
        self.line.integers([Some(row.thread)]);
        self.line.times(Some(row.start_ns), Some(row.end_ns));
        self.line.integers([row.samples, row.stack]);
        self.line.word(row.state.word());
        self.line.value(row.holds_gil);
    }

    fn range(&mut self, row: &Range) {
        self.process(Some(row.process));
        self.line.integers([Some(row.thread)]);
        self.names([Some(row.name)]);
        self.line.times(Some(row.start_ns), Some(row.end_ns));
        self.line.integers([row.depth]);
    }

    fn unfinished(&mut self, row: &Unfinished) {
        self.lane(row.lane);
        self.names([row.name]);
        self.line.integers([row.submitted_ns]);
        self.line.integers([row.correlation]);
        self.device(row.lane);
    }

    fn sample(&mut self, row: &Sample) {
        self.gpu(Some(row.gpu));
        self.process(row.process);
        self.line.word(row.quantity.word());
        self.line.times(Some(row.start_ns), Some(row.end_ns));
        self.line.value(Some(row.value));
        self.names([row.cause]);
    }

    fn pause(&mut self, row: &Pause) {
        self.process(Some(row.process));
        self.line.times(Some(row.start_ns), Some(row.end_ns));
    }

    fn names<const N: usize>(&mut self, names: [Option<NameId>; N]) {
        for name in names {
            let Some(name) = name else {
                self.line.0.push(b',');
                continue;
            };
            let cell =
                || Cells::of([&*self.redactor.redact(Text::Name, &self.catalog.names[name])]);
            self.line.add(self.names.entry(name).or_insert_with(cell));
        }
    }

    fn process(&mut self, process: Option<ProcessId>) {
        match process {
            Some(id) => self.line.add(&self.processes[&id]),
            None => self.line.word(""),
        }
    }

    fn gpu(&mut self, gpu: Option<GpuId>) {
        match gpu {
            Some(id) => self.line.add(&self.gpus[&id]),
            None => self.line.word(""),
        }
    }

    fn lane(&mut self, lane: Lane) {
        self.gpu(Some(lane.gpu));
        self.process(Some(lane.process));
        self.line.integers([lane.stream, lane.queue]);
    }

    fn device(&mut self, Lane { gpu, process, .. }: Lane) {
        self.line.add(self.devices.entry((gpu, process)).or_insert_with(|| {
            let (entry, aliases) = (&self.catalog[gpu], self.aliases.get(&(gpu, process)));
            let mut cells = Cells::of([entry.gpu.host.as_deref().unwrap_or_default()]);
            cells.value(entry.gpu.pci);
            let uuid = entry.gpu.uuid.as_ref().map(ToString::to_string).unwrap_or_default();
            cells.add(&Cells::of([&uuid, entry.gpu.arch.as_deref().unwrap_or_default()]));
            cells.value(entry.gpu.kfd_node);
            cells.value(aliases.and_then(|aliases| aliases.hip));
            cells.value(aliases.and_then(|aliases| aliases.cuda));
            cells.word(entry.identity.word());
            cells
        }));
    }
}
