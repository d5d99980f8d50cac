//! rocprof's `results.db`, as its `bin/tblextr.py` writes it.

use std::borrow::Cow;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use wavetap_profile::{
    Call, CountedDispatch, Dispatch, Lane, NameId, Process, ProcessId, Range, Transfer,
};
use wavetap_topology::{Gpu, RuntimeNode, Vendor};

use super::Layout;
use super::cell::Cell;
use super::database::Database;
use crate::formats::common::copies::{self, Unplaced, transfer_kind};
use crate::formats::common::nesting::Nesting;
use crate::formats::common::rocprof::{MADE_UP_CALL, is_barrier};
use crate::frame::{Claim, DeviceId, Import, Readings, Richness, call_kind};

pub const LAYOUT: Layout = Layout {
    recognise: |database, input| {
        let has_trace = |table| database.has_column(table, "BeginNs");
        let is_ours = profiled_table(database).is_some()
            || ["OPS", "COPY", "HIP", "HSA", "rocTX"].into_iter().any(has_trace);
        is_ours.then(|| Claim::whole_run("rocprof", input, Richness::Records))
    },
    read,
};

/// The columns of the profiled kernels that are not counters.
const PLAIN_COLUMNS: &str = "Index KernelName gpu-id queue-id queue-index pid tid grd wgr lds scr \
    vgpr arch_vgpr accum_vgpr sgpr fbar wave_size sig obj DispatchNs BeginNs EndNs CompleteNs \
    DurationNs";

/// The table with the CSV's columns, which early releases call `A`.
fn profiled_table(database: &Database<'_>) -> Option<&'static str> {
    ["KERN", "A"].into_iter().find(|table| database.has_column(table, "KernelName"))
}

fn read(database: &Database<'_>, import: &mut Import<'_, '_>) {
    let (processes, kernel_names, arguments, unplaced) = Default::default();
    let mut reader = Reader { database, import, processes, kernel_names, arguments, unplaced };
    reader.read_calls("HIP");
    reader.read_calls("HSA");
    // `OPS` and the profiled table may hold the same kernels. The profiled table has more detail,
    // and is used unless a filter left kernels out of it.
    let is_fuller = |table: &&str| {
        !database.has_rows("OPS")
            || count(database, table, "KernelName") >= count(database, "OPS", "Name")
    };
    match profiled_table(database).filter(|table| database.has_rows(table)).filter(is_fuller) {
        Some(table) => reader.read_profiled_kernels(table),
        None => reader.read_operations("OPS"),
    }
    reader.read_operations("COPY");
    reader.read_ranges();
    reader.unplaced.finish(reader.import);
}

fn count(database: &Database<'_>, table: &str, name_column: &str) -> u64 {
    let mut kernels = 0;
    database.scan(table, [name_column], |[name]| {
        kernels += u64::from(!is_barrier(unquoted(name)?.as_bytes()));
        Some(())
    });
    kernels
}

/// What a number for a GPU means.
type Numbering = fn(u32) -> DeviceId;

struct Reader<'a, 'import, 'sink> {
    database: &'a Database<'a>,
    import: &'a mut Import<'import, 'sink>,
    processes: FxHashMap<Option<u32>, ProcessId>,
    kernel_names: FxHashMap<String, NameId>,
    /// By correlation id, the sizes that only the call gives for its GPU work.
    arguments: FxHashMap<(ProcessId, u64), Arguments>,
    unplaced: Unplaced,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Arguments {
    bytes: Option<u64>,
    grid: [Option<u64>; 3],
    workgroup: [Option<u32>; 3],
}

impl Reader<'_, '_, '_> {
    fn read_profiled_kernels(&mut self, table: &str) {
        #[rustfmt::skip]
        let columns = [
            "KernelName", "gpu-id", "queue-id", "pid", "grd", "wgr", "lds", "scr", "vgpr",
            "arch_vgpr", "accum_vgpr", "sgpr", "DispatchNs", "BeginNs", "EndNs", "Index",
        ];
        let is_counter = |name: &String| !PLAIN_COLUMNS.split(' ').any(|plain| plain == name);
        let is_wanted = |name: &String| is_counter(name) && self.import.wants_counters();
        let counters: Vec<_> = self.database.column_names(table).filter(is_wanted).collect();
        let (numbering, mut counted) = (self.numbering(table), FxHashMap::default());
        self.database.scan(table, columns, |row| {
            let [name, gpu, queue, pid, grid, workgroup, lds, scratch, rest @ ..] = row;
            let [old_vgprs, vgprs, agprs, sgprs, submitted, start, end, index] = rest;
            let process = self.process(pid.number());
            let dispatch = Dispatch {
                lane: Lane {
                    queue: queue.number(),
                    ..self.lane(process, gpu.number()?, numbering)
                },
                kernel: self.kernel_name(&unquoted(name)?),
                start_ns: start.number(),
                end_ns: end.number(),
                grid: [grid.number(), None, None],
                workgroup: [workgroup.number(), None, None],
                lds_bytes: lds.number(),
                scratch_bytes: scratch.number(),
                vgprs: vgprs.number().or(old_vgprs.number()),
                agprs: agprs.number(),
                sgprs: sgprs.number(),
                ..Dispatch::default()
            };
            self.import.add_numbered_dispatch(dispatch, None, submitted.number());
            if let Some(number) = index.number().filter(|_| !counters.is_empty()) {
                counted.insert((pid.id(), number), CountedDispatch { number, dispatch });
            }
            Some(())
        });
        let mut values = BTreeMap::<_, Vec<_>>::new();
        for counter in &counters {
            let name = self.import.name(counter);
            self.database.scan(table, ["pid", "Index", counter], |[pid, index, value]| {
                let value = (name, value.real().unwrap_or(f64::NAN));
                values.entry((pid.id(), index.number::<u64>()?)).or_default().push(value);
                Some(())
            });
        }
        let mut readings = Readings::default();
        for (row, values) in values.iter().filter_map(|(id, it)| Some((counted.get(id)?, it))) {
            values.iter().for_each(|(name, value)| readings.add(row, *name, *value));
        }
        self.import.add_readings(readings);
    }

    /// `OPS` and `COPY` have the same columns, except for the copies of an HSA trace.
    fn read_operations(&mut self, table: &str) {
        #[rustfmt::skip]
        let columns = [
            "Name", "BeginNs", "EndNs", "Index", "dev-id", "queue-id", "pid", "tid", "proc-id",
            "stream-id",
        ];
        let (has_pids, numbering) = (self.has_pids(table), self.numbering(table));
        self.database.scan(table, columns, |row| {
            let [name, start, end, index, device, queue, pid, tid, old_pid, stream] = row;
            let name = unquoted(name)?;
            if is_barrier(name.as_bytes()) {
                return Some(());
            }
            let (start_ns, end_ns) = (Some(start.number()?), Some(end.number()?));
            let process = self.process(if has_pids { pid } else { old_pid }.number());
            let kind = || transfer_kind(&name).unwrap_or_default();
            let Some(device) = device.number() else {
                let lane = Lane { process, ..Lane::default() };
                let transfer =
                    Transfer { lane, kind: kind(), start_ns, end_ns, ..Transfer::default() };
                return (table == "COPY").then(|| self.unplaced.add(transfer));
            };
            // Old releases put the stream where the viewer expects a thread, for kernels only.
            let stream = stream.number().or(tid.number().filter(|_| !has_pids && table == "OPS"));
            let lane =
                Lane { stream, queue: queue.number(), ..self.lane(process, device, numbering) };
            let correlation = index.number();
            // Removed, so that a copy done in several pieces counts its size only once.
            let arguments = correlation.and_then(|id| self.arguments.remove(&(process, id)));
            let Arguments { bytes, grid, workgroup } = arguments.unwrap_or_default();
            if table == "COPY" {
                let kind = kind();
                let transfer = Transfer {
                    lane,
                    kind,
                    start_ns,
                    end_ns,
                    correlation,
                    bytes,
                    ..Transfer::default()
                };
                self.import.add_transfer(copies::on(lane.gpu, transfer));
            } else {
                let kernel = self.kernel_name(&name);
                self.import.add_dispatch(Dispatch {
                    lane,
                    kernel,
                    start_ns,
                    end_ns,
                    correlation,
                    grid,
                    workgroup,
                    ..Dispatch::default()
                });
            }
            Some(())
        });
    }

    fn read_calls(&mut self, table: &str) {
        let has_pids = self.has_pids(table);
        let columns = ["Name", "BeginNs", "EndNs", "pid", "tid", "Index", "args"];
        self.database.scan(table, columns, |[name, start, end, pid, tid, index, arguments]| {
            let name = name.text()?;
            if name == MADE_UP_CALL {
                return Some(());
            }
            let call = Call {
                process: self.process(pid.number().filter(|_| has_pids)),
                thread: tid.number().unwrap_or(0),
                name: self.import.name(&name),
                kind: call_kind(&name),
                start_ns: start.number()?,
                end_ns: end.number()?,
                // Some releases number HSA's calls apart, so their numbers would clash with HIP's.
                correlation: index.number().filter(|_| table == "HIP"),
                error: None,
                stream: None,
                event: None,
                stack: None,
            };
            if let Some((id, text)) = call.correlation.zip(arguments.text()) {
                let arguments =
                    Some(Arguments::parse(&text)).filter(|it| *it != Arguments::default());
                self.arguments.extend(arguments.map(|arguments| ((call.process, id), arguments)));
            }
            self.import.add_call(call);
            Some(())
        });
    }

    fn read_ranges(&mut self) {
        let has_pids = self.has_pids("rocTX");
        let mut nesting = Nesting::default();
        let columns = ["Name", "BeginNs", "EndNs", "pid", "tid", "__lane"];
        self.database.scan("rocTX", columns, |[name, start, end, pid, tid, lane]| {
            let (start_ns, end_ns): (i64, i64) = (start.number()?, end.number()?);
            let range = Range {
                process: self.process(pid.number().filter(|_| has_pids)),
                thread: tid.number().unwrap_or(0),
                name: self.import.name(&unquoted(name).unwrap_or_default()),
                start_ns,
                // A mark is written as one nanosecond.
                end_ns: if end_ns.abs_diff(start_ns) == 1 { start_ns } else { end_ns },
                depth: None,
            };
            match lane.id() {
                // The lane of start/stop ranges.
                Some(0) => self.import.add_range(range),
                _ => nesting.add(self.import, range),
            }
            Some(())
        });
        nesting.flush(self.import);
    }

    /// Before there was `__section`, `pid` held the number of the viewer's lane.
    fn has_pids(&self, table: &str) -> bool {
        self.database.has_column(table, "__section")
    }

    /// Ordinals became nodes in ROCm 5.4, at about the time that these columns changed.
    fn numbering(&self, table: &str) -> Numbering {
        let has = |table, column| self.database.has_column(table, column);
        if has("KERN", "arch_vgpr") || has(table, "stream-id") {
            // Node 0 is a CPU, so a release that writes 0 writes ordinals.
            |number| match number {
                0 => DeviceId::OrdinalOrNode(0),
                _ => DeviceId::RuntimeNode(RuntimeNode(number)),
            }
        } else if has("KERN", "fbar") || has("A", "fbar") || has(table, "proc-id") {
            DeviceId::Ordinal
        } else {
            DeviceId::OrdinalOrNode
        }
    }

    fn process(&mut self, pid: Option<u32>) -> ProcessId {
        let add = || self.import.process(Process { pid, ..Process::default() });
        *self.processes.entry(pid).or_insert_with(add)
    }

    fn lane(&mut self, process: ProcessId, device: u32, numbering: Numbering) -> Lane {
        let known = Gpu { vendor: Some(Vendor::Amd), ..Gpu::default() };
        let gpu = self.import.gpu(process, numbering(device), &device.to_string(), &known);
        let lane = Lane { gpu, process, ..Lane::default() };
        self.unplaced.saw_work_on(lane);
        lane
    }

    fn kernel_name(&mut self, symbol: &str) -> NameId {
        self.kernel_names.get(symbol).copied().unwrap_or_else(|| {
            let name = self.import.kernel_name(symbol);
            self.kernel_names.insert(symbol.to_owned(), name);
            name
        })
    }
}

impl Arguments {
    /// From `( dst(0x7f00) sizeBytes(128) kind(1))`. Structures, such as `dim3`, are left empty
    /// there.
    fn parse(text: &str) -> Self {
        let (mut arguments, mut blocks) = (Self::default(), [None::<u64>; 3]);
        for (name, value) in text.split(' ').filter_map(|word| word.split_once('(')) {
            let value = value.trim_end_matches(')');
            let axis = ['X', 'Y', 'Z'].iter().position(|axis| name.ends_with(*axis));
            match (name.trim_end_matches(['X', 'Y', 'Z']), axis) {
                ("sizeBytes", _) => arguments.bytes = value.parse().ok(),
                ("gridDim", Some(axis)) => blocks[axis] = value.parse().ok(),
                ("globalWorkSize", Some(axis)) => arguments.grid[axis] = value.parse().ok(),
                ("blockDim" | "localWorkSize", Some(axis)) => {
                    arguments.workgroup[axis] = value.parse().ok();
                }
                _ => {}
            }
        }
        if blocks[0].is_some() {
            arguments.grid = super::work_items(blocks, arguments.workgroup);
        }
        arguments
    }
}

/// Some names keep the quotes that they have in the CSV.
fn unquoted(cell: Cell<'_>) -> Option<Cow<'_, str>> {
    let strip = |text| str::strip_prefix(text, '"').and_then(|it| it.strip_suffix('"'));
    Some(match cell.text()? {
        Cow::Borrowed(text) => strip(text).unwrap_or(text).into(),
        Cow::Owned(text) => text.trim_matches('"').to_owned().into(),
    })
}
