//! One event table as CSV, under the store's column names.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};

use rustc_hash::FxHashMap;
use wavetap_analysis::redaction::{Redactor, Text};
use wavetap_profile::{
    Aliases, Batch, Call, Catalog, Dispatch, Event, Finding, GpuId, Lane, NameId, Pause, ProcessId,
    Range, Sample, Sink, Span, Transfer, Unfinished, inert,
};

/// An event table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    /// Kernels.
    Dispatches,
    /// Copies and fills.
    Transfers,
    /// Calls into a GPU runtime.
    Calls,
    /// Ranges and marks.
    Ranges,
    /// GPU work that was never seen to end.
    Unfinished,
    /// The tracks of sensors and allocations.
    Samples,
    /// When a process ran with recording turned off.
    Pauses,
}

pub fn write<E: From<io::Error>>(
    mut scan: impl FnMut(&mut dyn Sink) -> Result<Catalog, E>,
    table: Table,
    mut redactor: Redactor,
    out: impl Write,
) -> Result<Vec<Finding>, E> {
    // Each row names its GPU, and what is known of a GPU is settled only by the last event.
    let catalog = scan(&mut ReadThrough)?;
    let aliases = catalog.aliases.iter().map(|row| ((row.gpu, row.process), row)).collect();
    // In the catalog's order, so that they are the same in every table.
    let processes = (catalog.processes())
        .map(|(id, it)| (id, inert(&redactor.redact(Text::Process, &it.key)).into_owned()))
        .collect();
    let mut writer = Writer {
        table,
        catalog: &catalog,
        aliases,
        processes,
        redactor,
        csv: ::csv::Writer::from_writer(out),
        cell: String::new(),
    };
    writer.header()?;
    match table {
        Table::Pauses => writer.rows(&catalog.pauses, Writer::pause)?,
        _ => _ = scan(&mut writer)?,
    }
    writer.csv.flush()?;
    drop(writer);
    Ok(catalog.findings)
}

/// Unlike [`wavetap_profile::Discard`], it lets no reader skip the events.
struct ReadThrough;

impl Sink for ReadThrough {
    fn accept(&mut self, _: &Catalog, _: Batch) -> io::Result<()> {
        Ok(())
    }
}

struct Writer<'a, W: Write> {
    table: Table,
    catalog: &'a Catalog,
    aliases: FxHashMap<(GpuId, ProcessId), &'a Aliases>,
    processes: FxHashMap<ProcessId, String>,
    redactor: Redactor,
    csv: ::csv::Writer<W>,
    cell: String,
}

const LANE: &str = "gpu process stream queue";
const TIMES: &str = "start_ns end_ns duration_ns";
const GEOMETRY: &str = "grid_x grid_y grid_z workgroup_x workgroup_y workgroup_z";
const RESOURCES: &str = "lds_bytes scratch_bytes vgprs agprs sgprs";
const DEVICE: &str = "host pci uuid arch kfd_node hip cuda identity";
const CALLER: &str = "operator shapes";

impl<W: Write> Sink for Writer<'_, W> {
    fn accept(&mut self, _: &Catalog, batch: Batch) -> io::Result<()> {
        match (self.table, batch) {
            (Table::Dispatches, Batch::Dispatches(rows)) => self.rows(&rows, Self::dispatch),
            (Table::Transfers, Batch::Transfers(rows)) => self.rows(&rows, Self::transfer),
            (Table::Calls, Batch::Calls(rows)) => self.rows(&rows, Self::call),
            (Table::Ranges, Batch::Ranges(rows)) => self.rows(&rows, Self::range),
            (Table::Unfinished, Batch::Unfinished(rows)) => self.rows(&rows, Self::unfinished),
            (Table::Samples, Batch::Samples(rows)) => self.rows(&rows, Self::sample),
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
            Table::Calls => &["process thread name kind", TIMES, "correlation error stream event"],
            Table::Ranges => &["process thread name", TIMES, "depth"],
            Table::Unfinished => &[LANE, "name submitted_ns correlation", DEVICE],
            Table::Samples => &["gpu process quantity", TIMES, "value cause"],
            Table::Pauses => &["process", TIMES],
        };
        self.csv.write_record(columns.iter().flat_map(|names| names.split(' '))).map_err(cause)
    }

    fn rows<R>(
        &mut self,
        rows: &[R],
        cells: fn(&mut Self, &R) -> io::Result<()>,
    ) -> io::Result<()> {
        rows.iter().try_for_each(|row| {
            cells(self, row)?;
            self.csv.write_record(None::<&[u8]>).map_err(cause)
        })
    }

    fn dispatch(&mut self, row: &Dispatch) -> io::Result<()> {
        self.lane(row.lane)?;
        self.names([Some(row.kernel)])?;
        self.values([row.start_ns, row.end_ns])?;
        self.values([row.span().map(Span::duration), row.correlation])?;
        self.values([Some(row.graph)])?;
        self.values(row.grid)?;
        self.values(row.workgroup)?;
        self.values([row.lds_bytes, row.scratch_bytes, row.vgprs, row.agprs, row.sgprs])?;
        self.device(row.lane)?;
        self.names([row.caller.operator, row.caller.shapes, row.code_object])
    }

    fn transfer(&mut self, row: &Transfer) -> io::Result<()> {
        self.lane(row.lane)?;
        self.text(row.kind.word())?;
        self.values([row.start_ns, row.end_ns])?;
        self.values([row.span().map(Span::duration), row.correlation])?;
        self.values([Some(row.graph)])?;
        self.values([row.bytes])?;
        for gpu in [row.source_gpu, row.destination_gpu] {
            self.text(gpu.map_or("", |gpu| &self.catalog[gpu].key))?;
        }
        self.device(row.lane)?;
        self.names([row.caller.operator, row.caller.shapes])?;
        self.values([row.pageable])
    }

    fn call(&mut self, row: &Call) -> io::Result<()> {
        self.process(Some(row.process))?;
        self.values([Some(row.thread)])?;
        self.names([Some(row.name)])?;
        self.text(row.kind.word())?;
        self.values([Some(row.start_ns), Some(row.end_ns)])?;
        self.values([row.span().map(Span::duration), row.correlation])?;
        self.names([row.error])?;
        self.values([row.stream])?;
        self.values([row.event])
    }

    fn range(&mut self, row: &Range) -> io::Result<()> {
        self.process(Some(row.process))?;
        self.values([Some(row.thread)])?;
        self.names([Some(row.name)])?;
        self.values([Some(row.start_ns), Some(row.end_ns)])?;
        self.values([row.span().map(Span::duration), row.depth.map(u64::from)])
    }

    fn unfinished(&mut self, row: &Unfinished) -> io::Result<()> {
        self.lane(row.lane)?;
        self.names([row.name])?;
        self.values([row.submitted_ns])?;
        self.values([row.correlation])?;
        self.device(row.lane)
    }

    fn sample(&mut self, row: &Sample) -> io::Result<()> {
        self.text(&self.catalog[row.gpu].key)?;
        self.process(row.process)?;
        self.text(row.quantity.word())?;
        self.values([Some(row.start_ns), Some(row.end_ns)])?;
        self.values([Some(row.span().duration())])?;
        self.values([Some(row.value)])?;
        self.names([row.cause])
    }

    fn pause(&mut self, row: &Pause) -> io::Result<()> {
        self.process(Some(row.process))?;
        self.values([Some(row.start_ns), Some(row.end_ns)])?;
        self.values([Some(Span { start: row.start_ns, end: row.end_ns }.duration())])
    }

    fn names<const N: usize>(&mut self, names: [Option<NameId>; N]) -> io::Result<()> {
        names.into_iter().try_for_each(|name| {
            let name = name.map_or("", |name| &self.catalog.names[name]);
            let name = self.redactor.redact(Text::Name, name);
            self.text(&name)
        })
    }

    fn process(&mut self, process: Option<ProcessId>) -> io::Result<()> {
        self.csv.write_field(process.map_or("", |id| &self.processes[&id])).map_err(cause)
    }

    fn lane(&mut self, lane: Lane) -> io::Result<()> {
        self.text(&self.catalog[lane.gpu].key)?;
        self.process(Some(lane.process))?;
        self.values([lane.stream, lane.queue])
    }

    fn device(&mut self, lane: Lane) -> io::Result<()> {
        let entry = &self.catalog[lane.gpu];
        let aliases = self.aliases.get(&(lane.gpu, lane.process)).copied();
        self.text(entry.gpu.host.as_deref().unwrap_or_default())?;
        self.values([entry.gpu.pci.as_ref()])?;
        self.text(&entry.gpu.uuid.as_ref().map(ToString::to_string).unwrap_or_default())?;
        self.text(entry.gpu.arch.as_deref().unwrap_or_default())?;
        self.values([entry.gpu.kfd_node])?;
        self.values([aliases.and_then(|aliases| aliases.hip)])?;
        self.values([aliases.and_then(|aliases| aliases.cuda)])?;
        self.text(entry.identity.word())
    }

    /// Cells whose text wavetap makes. What is unknown stays empty.
    fn values<const N: usize>(&mut self, values: [Option<impl Display>; N]) -> io::Result<()> {
        values.into_iter().try_for_each(|value| {
            self.cell.clear();
            if let Some(value) = value {
                write!(self.cell, "{value}").map_err(io::Error::other)?;
            }
            self.csv.write_field(&self.cell).map_err(cause)
        })
    }

    /// A cell whose text comes from a program or a file.
    fn text(&mut self, text: &str) -> io::Result<()> {
        self.csv.write_field(&*inert(text)).map_err(cause)
    }
}

/// The library's own conversion hides the kind, by which callers tell a closed pipe.
pub(crate) fn cause(error: ::csv::Error) -> io::Error {
    match error.kind() {
        ::csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}
