//! The columns of every table. A column may be added, as nullable; none may be renamed or removed.

use std::io;

use arrow_array::{ArrayRef, RecordBatch};

use super::column::{Cell, Value};
use super::decoder::FieldReader;
use super::traces::{Of, TraceRow, WithFile};
use crate::{
    Aliases, Call, Catalog, Clock, CodeObject, Dispatch, EventTable, Finding, GpuEntry,
    Instruction, Process, Range, RawStream, Run, StallReason, Total, Transfer, Unfinished, Wave,
    Window,
};

/// A row type that has a table.
pub trait Table: Default + Clone + 'static {
    const NAME: &str;
    const COLUMNS: &[&str];
    fn to_arrow(rows: &[&Self], catalog: &Catalog) -> io::Result<RecordBatch>;
    /// One for each column.
    fn field_readers() -> Vec<FieldReader<Self>>;
}

/// The names of an event table's columns. For counters, those of their dispatches.
pub fn column_names(table: EventTable) -> &'static [&'static str] {
    match table {
        EventTable::Dispatches => Dispatch::COLUMNS,
        EventTable::Transfers => Transfer::COLUMNS,
        EventTable::Unfinished => Unfinished::COLUMNS,
        EventTable::Calls => Call::COLUMNS,
        EventTable::Ranges => Range::COLUMNS,
        EventTable::Collectives => crate::Collective::COLUMNS,
        EventTable::Samples => crate::Sample::COLUMNS,
        EventTable::ThreadSamples => crate::ThreadSample::COLUMNS,
        EventTable::Messages => crate::Message::COLUMNS,
        EventTable::Counters => crate::CountedDispatch::COLUMNS,
    }
}

/// A file of a part. A part exists once the list of its files does.
#[derive(Clone, Debug, Default)]
pub struct PartFile {
    pub table: String,
    /// The name within the part's folder of that table.
    pub file: String,
    pub rows: u64,
    /// The CRC-32 of the whole file. Parquet alone would let a flipped bit pass as another time.
    pub crc32: u32,
}

macro_rules! tables {
    ($($row:ty => $name:literal { $($column:ident: $($field:ident).+ $([$index:literal])?,)* })*) => {
        pub const ALL: &[&str] = &[$($name,)* super::counters::TABLE];

        /// Every table with no rows, for its columns.
        pub fn empty() -> io::Result<Vec<(&'static str, RecordBatch)>> {
            Ok(vec![
                $(($name, <$row>::to_arrow(&[], &Catalog::default())?),)*
                (super::counters::TABLE, super::counters::empty()?),
            ])
        }

        $(impl Table for $row {
            const NAME: &str = $name;
            const COLUMNS: &[&str] = &[$(stringify!($column),)*];

            fn to_arrow(rows: &[&Self], catalog: &Catalog) -> io::Result<RecordBatch> {
                batch(vec![$(
                    write(stringify!($column), rows, |row| &row.$($field).+ $([$index])?, catalog),
                )*])
            }

            fn field_readers() -> Vec<FieldReader<Self>> {
                vec![$(FieldReader::new(|row: &mut Self| &mut row.$($field).+ $([$index])?),)*]
            }
        })*
    };
}

tables! {
    Dispatch => "dispatches" {
        gpu: lane.gpu, process: lane.process, stream: lane.stream, queue: lane.queue,
        kernel: kernel, start_ns: start_ns, end_ns: end_ns, correlation: correlation, graph: graph,
        grid_x: grid[0], grid_y: grid[1], grid_z: grid[2],
        workgroup_x: workgroup[0], workgroup_y: workgroup[1], workgroup_z: workgroup[2],
        lds_bytes: lds_bytes, scratch_bytes: scratch_bytes,
        vgprs: vgprs, agprs: agprs, sgprs: sgprs,
        collective: collective, operator: caller.operator, step: caller.step,
        shapes: caller.shapes, code_object: code_object, inputs: caller.inputs,
    }
    crate::Collective => "collectives" {
        gpu: gpu, process: process, operation: operation, bytes: bytes,
        communicator: communicator, size: size, sequence: sequence, peer: peer,
        called_ns: called_ns, start_ns: start_ns, end_ns: end_ns, correlation: correlation,
        replay: replay,
    }
    crate::CountedDispatch => "counted_dispatches" {
        gpu: dispatch.lane.gpu, process: dispatch.lane.process, dispatch: number,
        stream: dispatch.lane.stream, queue: dispatch.lane.queue, kernel: dispatch.kernel,
        start_ns: dispatch.start_ns, end_ns: dispatch.end_ns,
        correlation: dispatch.correlation, graph: dispatch.graph,
        grid_x: dispatch.grid[0], grid_y: dispatch.grid[1], grid_z: dispatch.grid[2],
        workgroup_x: dispatch.workgroup[0], workgroup_y: dispatch.workgroup[1],
        workgroup_z: dispatch.workgroup[2],
        lds_bytes: dispatch.lds_bytes, scratch_bytes: dispatch.scratch_bytes,
        vgprs: dispatch.vgprs, agprs: dispatch.agprs, sgprs: dispatch.sgprs,
        operator: dispatch.caller.operator, shapes: dispatch.caller.shapes,
    }
    crate::Property => "gpu_properties" {
        gpu: gpu, name: name, value: value,
    }
    crate::Ceiling => "ceilings" {
        gpu: gpu, roof: roof, value: value, hip: hip, basis: basis, source: source,
    }
    crate::Link => "links" {
        gpu: gpu, kind: kind, far_end: far_end, peer: peer,
        megabytes_per_second: megabytes_per_second,
    }
    Transfer => "transfers" {
        gpu: lane.gpu, process: lane.process, stream: lane.stream, queue: lane.queue,
        kind: kind, start_ns: start_ns, end_ns: end_ns, correlation: correlation, graph: graph,
        bytes: bytes, source_gpu: source_gpu, destination_gpu: destination_gpu,
        operator: caller.operator, step: caller.step, shapes: caller.shapes, pageable: pageable,
        inputs: caller.inputs,
    }
    Unfinished => "unfinished" {
        gpu: lane.gpu, process: lane.process, stream: lane.stream, queue: lane.queue,
        name: name, submitted_ns: submitted_ns, correlation: correlation,
    }
    Call => "calls" {
        process: process, thread: thread, name: name, kind: kind,
        start_ns: start_ns, end_ns: end_ns, correlation: correlation, error: error,
        stream: stream, event: event, stack: stack,
    }
    crate::Message => "messages" {
        process: process, thread: thread, operation: operation, bytes: bytes,
        communicator: communicator, size: size, rank: rank, peer: peer, tag: tag,
        sequence: sequence, called_ns: called_ns, start_ns: start_ns, end_ns: end_ns,
    }
    crate::ThreadSample => "thread_samples" {
        process: process, thread: thread, start_ns: start_ns, end_ns: end_ns, samples: samples,
        stack: stack, state: state, holds_gil: holds_gil,
    }
    crate::Stack => "stacks" {
        process: process, stack: id, parent: parent, kind: frame.kind, origin: frame.origin,
        function: frame.function, file: frame.file, line: frame.line, library: frame.library,
    }
    Range => "ranges" {
        process: process, thread: thread, name: name,
        start_ns: start_ns, end_ns: end_ns, depth: depth,
    }
    Total => "totals" {
        total_of: of, name: name, process: process, gpu: gpu,
        call_kind: call_kind, transfer_kind: transfer_kind,
        event_count: count, total_ns: total_ns, min_ns: min_ns, max_ns: max_ns,
    }
    GpuEntry => "gpus" {
        gpu: key, host: gpu.host, vendor: gpu.vendor, name: gpu.name, arch: gpu.arch,
        uuid: gpu.uuid, pci: gpu.pci, package: gpu.package, die: gpu.die, partition: gpu.partition,
        kfd_node: gpu.kfd_node, kfd_gpu_id: gpu.kfd_gpu_id, render_minor: gpu.render_minor,
        smi: gpu.smi, compute_units: gpu.compute_units, memory_bytes: gpu.memory_bytes,
        identity: identity, reason: reason,
    }
    Aliases => "aliases" {
        gpu: gpu, process: process,
        hip: hip, cuda: cuda, hsa_agent: hsa_agent, runtime_node: runtime_node, label: label,
    }
    Process => "processes" {
        process: key, host: host, pid: pid, parent_pid: parent_pid, command: command, run: run,
        rank: rank, clock: clock, runtimes: runtimes, environment: environment,
        cut_short: cut_short, world_size: world_size,
    }
    Run => "runs" {
        run: key, tool: tool, command: command, exit_code: exit_code, signal: signal,
    }
    Clock => "clocks" {
        clock: key, host: host, unix_offset_ns: unix_offset_ns,
        offset_ns: offset_ns, drift_ppb: drift_ppb, error_ns: error_ns,
        collectives: collectives, correction_ns: correction_ns,
    }
    Window => "windows" {
        process: process, start_ns: start_ns, end_ns: end_ns,
    }
    crate::Pause => "pauses" {
        process: process, start_ns: start_ns, end_ns: end_ns,
    }
    crate::Sample => "samples" {
        gpu: gpu, process: process, quantity: quantity, start_ns: start_ns, end_ns: end_ns,
        value: value, cause: cause, clock: clock,
    }
    Finding => "findings" {
        code: code, severity: severity, message: message, gpu: gpu, process: process,
    }
    TraceRow => "instruction_traces" {
        gpu: head.gpu, process: head.process, trace: trace, kernel: head.kernel,
        dispatch: head.dispatch, correlation: head.correlation, start_ns: head.start_ns,
        method: head.method, unit: unit, arch: head.arch, sample_period: head.sample_period,
    }
    Of<Instruction> => "instructions" {
        gpu: gpu, process: process, trace: trace, kernel: kernel, dispatch: dispatch,
        instruction: position, code_object: row.code_object, address: row.address, text: row.text,
        encoding: row.encoding, symbol: row.symbol, source_file: row.source_file,
        source_line: row.source_line, inlined_at: row.inlined_at,
        hits: row.hits, latency: row.latency, stall: row.stall, idle: row.idle,
        samples: row.samples, transactions: row.transactions,
        ideal_transactions: row.ideal_transactions,
    }
    Of<StallReason> => "stall_reasons" {
        gpu: gpu, process: process, trace: trace, kernel: kernel, dispatch: dispatch,
        instruction: position, reason: row.reason, samples: row.samples,
    }
    Of<Wave> => "waves" {
        gpu: gpu, process: process, trace: trace, kernel: kernel, dispatch: dispatch,
        wave: position, stream: row.stream, shader_engine: row.shader_engine,
        compute_unit: row.compute_unit, simd: row.simd, slot: row.slot,
        begin_cycle: row.begin_cycle, end_cycle: row.end_cycle, instructions: row.instructions,
    }
    Of<WithFile<RawStream>> => "trace_streams" {
        process: process, trace: trace, stream: position, shader_engine: row.of.shader_engine,
        file: row.file, bytes: row.bytes,
    }
    Of<WithFile<CodeObject>> => "code_objects" {
        process: process, trace: trace, code_object: row.of.id, load_address: row.of.load_address,
        file: row.file, bytes: row.bytes,
    }
    PartFile => "parts" {
        table_name: table, file: file, row_count: rows, crc32: crc32,
    }
}

/// A column's name, its values, and whether it is nullable.
pub type NamedArray = (&'static str, ArrayRef, bool);

pub fn batch(columns: Vec<NamedArray>) -> io::Result<RecordBatch> {
    RecordBatch::try_from_iter_with_nullable(columns).map_err(io::Error::other)
}

/// Only this loop is compiled for each column. The rest is compiled once for each type of cell.
pub fn write<Row, C: Cell>(
    name: &'static str,
    rows: &[&Row],
    field: impl Fn(&Row) -> &C,
    catalog: &Catalog,
) -> NamedArray {
    let mut cells = Vec::with_capacity(rows.len());
    for row in rows {
        cells.push(field(row).get());
    }
    (name, C::Value::write(&cells, catalog), C::NULLABLE)
}
