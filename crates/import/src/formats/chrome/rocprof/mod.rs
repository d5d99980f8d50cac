//! The `results.json` of rocprof, the profiler of ROCm up to 6.
//!
//! Its `ts` and `dur` are rounded, so times come from `BeginNs` and `EndNs`. A device number is an
//! ordinal up to ROCm 5.3 and the runtime's node from 5.4 on.

mod events;
mod other_data;

use rustc_hash::FxHashMap;
use wavetap_profile::{
    Call, CallKind, Dispatch, GpuId, Lane, NameId, Process, ProcessId, Range, Span, Transfer,
    TransferKind,
};
use wavetap_topology::{Gpu, Vendor};

use self::events::{Rocprof, Table, TableEvent};
use super::event::Trace;
use crate::formats::common::copies::{self, Unplaced, transfer_kind};
use crate::formats::common::nesting::Nesting;
use crate::formats::common::rocprof::{MADE_UP_CALL, is_barrier};
use crate::frame::{Claim, Format, Import, Input, Richness, Stop, call_kind};
use crate::json::{self, Consumer, NameCache, Value, has_key};

pub const FORMAT: Format = Format { recognise, read };

fn recognise(input: &Input) -> Option<Claim> {
    let head = json::head(input)?;
    let has_rows = has_key(head, "ph") && has_key(head, "BeginNs");
    let has_only_lanes = has_key(head, "sort_index")
        && memchr::memmem::find(head, br#""COPY""#).is_some()
        && !has_key(head, "cat");
    if !has_rows && !has_only_lanes {
        return None;
    }
    let mut claim = Claim::whole_run("rocprof", input, Richness::Timeline);
    // `results.json.temp` is what an interrupted run leaves.
    claim.run.truncate(claim.run.trim_end_matches(".json").len());
    Some(claim)
}

fn read(input: &Input, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    if import.machine().is_none() {
        json::trailing_members::<Trace<Rocprof>>(input, |_, value| {
            other_data::machine(value).into_iter().for_each(|it| import.set_machine(it));
        });
    }
    let mut reader = Reader { import, state: State::default() };
    let integrity = json::read(input, &mut reader)?;
    let State { processes, unplaced, mut nesting, .. } = reader.state;
    unplaced.finish(import);
    nesting.flush(import);
    integrity.report(input, import, !processes.is_empty())
}

struct Reader<'a, 'run, 'sink> {
    import: &'a mut Import<'run, 'sink>,
    state: State,
}

#[derive(Default)]
struct State {
    processes: FxHashMap<Option<u32>, ProcessId>,
    gpus: FxHashMap<(ProcessId, u32), GpuId>,
    /// Whether the profiler's own kernel table has been seen. rocprof writes it before HIP's.
    has_kernel_table: bool,
    kernels: NameCache<NameId>,
    names: NameCache<(NameId, CallKind)>,
    transfers: NameCache<TransferKind>,
    unplaced: Unplaced,
    nesting: Nesting,
}

impl Consumer for Reader<'_, '_, '_> {
    type Dialect = Trace<Rocprof>;

    fn member(&mut self, _: &[u8], _: Value<'_>) {}

    fn record(&mut self, row: Option<TableEvent>, bytes: &[u8]) {
        let Some(row) = row else { return };
        let Self { import, state } = self;
        let process = *(state.processes.entry(row.pid))
            .or_insert_with(|| import.process(Process { pid: row.pid, ..Process::default() }));
        let (text, thread) = (row.name.of(bytes), row.thread);
        match (&row.table, row.span) {
            (Table::Markers | Table::Calls, Some(span)) => {
                let (name, kind) =
                    state.names.get(text, |name| (import.name(name), call_kind(name)));
                let (start_ns, end_ns) = (span.start, span.end);
                if matches!(row.table, Table::Markers) {
                    // A mark is written as one nanosecond.
                    let end_ns = if span.duration() == 1 { start_ns } else { end_ns };
                    let range = Range { process, thread, name, start_ns, end_ns, depth: None };
                    match thread {
                        START_STOP_RANGES => import.add_range(range),
                        _ => state.nesting.add(import, range),
                    }
                } else if text != MADE_UP_CALL.as_bytes() {
                    let call = Call { process, thread, name, kind, ..Call::default() };
                    import.add_call(Call { start_ns, end_ns, ..call });
                }
            }
            (Table::Markers | Table::Calls, None) => {}
            (Table::Kernels(sizes), _) => {
                state.has_kernel_table = true;
                self.add_kernel(&row, process, text, **sizes);
            }
            (Table::Copies, _) => self.add_transfer(&row, process, text),
            (Table::Operations, _) if state.has_kernel_table || is_barrier(text) => {}
            (Table::Operations, _) => self.add_kernel(&row, process, text, Dispatch::default()),
        }
    }
}

/// The `tid` of the ranges that need not nest.
const START_STOP_RANGES: u32 = 0;

impl Reader<'_, '_, '_> {
    fn add_kernel(&mut self, row: &TableEvent, process: ProcessId, name: &[u8], sizes: Dispatch) {
        let lane = self.lane(row, process);
        let kernel = self.state.kernels.get(name, |name| self.import.kernel_name(name));
        let (start_ns, end_ns) = times(row);
        let dispatch = Dispatch { lane, kernel, start_ns, end_ns, ..sizes };
        self.import.add_numbered_dispatch(dispatch, None, row.submitted_ns);
    }

    fn add_transfer(&mut self, row: &TableEvent, process: ProcessId, name: &[u8]) {
        let kind = self.state.transfers.get(name, |name| transfer_kind(name).unwrap_or_default());
        let ((start_ns, end_ns), lane) = (times(row), self.lane(row, process));
        let transfer = Transfer { lane, kind, start_ns, end_ns, ..Transfer::default() };
        match row.device {
            Some(_) => self.import.add_transfer(copies::on(lane.gpu, transfer)),
            None => self.state.unplaced.add(transfer),
        }
    }

    /// Only the copies of an HSA trace have no device. Their lane's GPU is filled in later.
    fn lane(&mut self, row: &TableEvent, process: ProcessId) -> Lane {
        let mut lane = Lane { process, stream: row.stream, queue: row.queue, ..Lane::default() };
        let Some(number) = row.device else { return lane };
        lane.gpu = *self.state.gpus.entry((process, number)).or_insert_with(|| {
            let known = Gpu { vendor: Some(Vendor::Amd), ..Gpu::default() };
            self.import.gpu(process, (row.numbering)(number), &format!("GPU{number}"), &known)
        });
        self.state.unplaced.saw_work_on(lane);
        lane
    }
}

/// Every row should have timestamps, so missing ones become 0, which the shared checks report.
fn times(row: &TableEvent) -> (Option<i64>, Option<i64>) {
    let Span { start, end } = row.span.unwrap_or(Span { start: 0, end: 0 });
    (Some(start), Some(end))
}
