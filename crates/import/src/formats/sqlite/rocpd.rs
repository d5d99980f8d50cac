//! rocpd, the database of rocprofv3 and rocprof-sys, as rocprofiler-sdk's `rocpd_tables.sql`
//! defines it.
//!
//! Each recorded process has a set of tables whose names end in a UUID, and a merged file has
//! several sets. The views over them are not used. Schema 4 moves the times of events, and where
//! they happened, into tables of their own.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use wavetap_profile::{
    Call, CallKind, CountedDispatch, Dispatch, Lane, NameId, Process, ProcessId, Range, Span,
    Transfer, TransferKind,
};

use super::Layout;
use super::cell::Cell;
use super::database::{Database, Index};
use super::rocpd_agents::Agents;
use super::strings::Strings;
use crate::formats::NAME_LOST;
use crate::formats::common::copies::{self, Unplaced, transfer_kind};
use crate::formats::common::nesting::Nesting;
use crate::formats::common::rocprof_sys;
use crate::formats::csv::{Workload, native_tool};
use crate::frame::{Claim, DeviceId, Import, Readings, Richness, Stop, call_kind};
use crate::json::Value;

pub const LAYOUT: Layout = Layout {
    recognise: |database, input| {
        // rocprofv3 ends the names in a UUID with `_` for `-`, and rocprof-sys in a plain hash.
        let suffix = suffixes(database).pop_first()?;
        Some(match suffix.matches('_').count() {
            1 if suffix.len() > 16 => rocprof_sys::claim(input, Richness::Records),
            _ => Claim::whole_run("rocprofv3", input, Richness::Records),
        })
    },
    read: |database, import| {
        let mut readings = Readings::of_rocprofiler_sdk();
        for suffix in suffixes(database) {
            TableSet::new(database, suffix, import).read(&mut readings);
        }
        import.add_readings(readings);
    },
};

fn suffixes<'db>(database: &'db Database<'_>) -> BTreeSet<&'db str> {
    let stems = ["rocpd_kernel_dispatch", "rocpd_region", "rocpd_info_process"];
    let suffix = |table: &'db str| stems.iter().find_map(|stem| table.strip_prefix(stem));
    database.tables().filter_map(suffix).collect()
}

struct TableSet<'a, 'import, 'sink> {
    database: &'a Database<'a>,
    import: &'a mut Import<'import, 'sink>,
    suffix: &'a str,
    agents: Agents,
    processes: FxHashMap<Option<i64>, ProcessId>,
    threads: FxHashMap<i64, u32>,
    events: Index<'a, 3>,
    tracks: Index<'a, 5>,
    timestamps: Index<'a, 1>,
    categories: Strings<'a, Category>,
    names: Strings<'a, (NameId, CallKind)>,
    nesting: Nesting,
    host: rocprof_sys::Host,
    unplaced: Unplaced,
}

/// The ids of an event's process, thread, agent, queue and stream.
#[derive(Clone, Copy, Default)]
struct EventIds {
    process: Option<i64>,
    thread: Option<i64>,
    agent: Option<i64>,
    queue: Option<u32>,
    stream: Option<u32>,
}

const PLACE_COLUMNS: [&str; 5] = ["pid", "tid", "agent_id", "queue_id", "stream_id"];

impl From<[Cell<'_>; 5]> for EventIds {
    fn from([process, thread, agent, queue, stream]: [Cell<'_>; 5]) -> Self {
        let (queue, stream) = (queue.number(), stream.number());
        Self { process: process.id(), thread: thread.id(), agent: agent.id(), queue, stream }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Category {
    Call,
    Marker,
    /// The functions, MPI calls and other regions of rocprof-sys.
    Region,
    /// Page faults and similar events, which belong to no thread.
    Driver,
    /// A frame of a stack that rocprof-sys sampled.
    Sample,
    /// A stack sampled on counter overflow. Importing it would cover the same time twice.
    Overflow,
}

impl Category {
    fn of(name: &str) -> Self {
        let name = name.to_ascii_uppercase();
        if name.contains("MARKER_CORE") || name.contains("MARKER_API") {
            Self::Marker
        } else if name.contains("_API") {
            Self::Call
        } else if name.contains("KFD_") {
            Self::Driver
        } else if name == "OVERFLOW_SAMPLING" {
            Self::Overflow
        } else if name.ends_with("_SAMPLING") {
            Self::Sample
        } else {
            Self::Region
        }
    }
}

impl<'a, 'import, 'sink> TableSet<'a, 'import, 'sink> {
    fn new(
        database: &'a Database<'a>,
        suffix: &'a str,
        import: &'a mut Import<'import, 'sink>,
    ) -> Self {
        let table = |name| format!("rocpd_{name}{suffix}");
        let categories = match database.has(&table("info_category")) {
            true => Strings::new(database, &table("info_category"), "name"),
            false => Strings::new(database, &table("string"), "string"),
        };
        let (processes, threads, nesting, unplaced) = Default::default();
        Self {
            agents: Agents::read(database, &table("info_agent"), import),
            events: database.index(&table("event"), "id", ["stack_id", "category_id", "extdata"]),
            tracks: database.index(&table("track"), "id", PLACE_COLUMNS),
            timestamps: database.index(&table("timestamp"), "id", ["value"]),
            names: Strings::new(database, &table("string"), "string"),
            database,
            import,
            suffix,
            categories,
            processes,
            threads,
            nesting,
            host: rocprof_sys::Host::default(),
            unplaced,
        }
    }

    fn table(&self, name: &str) -> String {
        format!("rocpd_{name}{}", self.suffix)
    }

    fn read(mut self, readings: &mut Readings) {
        self.read_processes();
        self.read_regions();
        let input = self.database.input;
        let apart = self
            .import
            .wants_counters()
            .then(|| native_tool::counters_of_database(input))
            .flatten();
        let counted = self.read_kernels(apart.is_some());
        match apart {
            Some(table) => {
                let by_id = counted.values().map(|row| (row.number, *row)).collect();
                if let Err(Stop::Damaged(place) | Stop::PastLimit(place)) =
                    native_tool::read_counters(&table, &by_id, readings, self.import)
                {
                    self.import.report_damage(&format!("reading its counters stopped {place}"));
                }
            }
            None => self.read_counters(&counted, readings),
        }
        let gpus = BTreeSet::from_iter(counted.values().map(|row| row.dispatch.lane.gpu));
        if !gpus.is_empty() {
            let gpus = Vec::from_iter(gpus.into_iter().map(|gpu| (DeviceId::Unstated, gpu)));
            Workload::describe_gpus_of_pass(input, &gpus, self.import);
        }
        self.read_copies();
        self.read_samples();
        let others = [("gpu_pc_sample", "PC samples"), ("memory_allocate", "memory allocations")];
        for (table, what) in others {
            if self.database.has_rows(&self.table(table)) {
                self.import.report_not_taken(what);
            }
        }
        self.report_unknown_tables();
        self.nesting.flush(self.import);
        self.host.finish(self.import);
        self.unplaced.finish(self.import);
    }

    /// A later schema may keep GPU work in tables of its own.
    fn report_unknown_tables(&mut self) {
        let known = ["kernel_dispatch", "memory_copy", "region", "memory_allocate"];
        for table in self.database.tables() {
            let name = table.strip_prefix("rocpd_").and_then(|it| it.strip_suffix(self.suffix));
            let is_timed =
                || ["start", "start_id"].iter().any(|it| self.database.has_column(table, it));
            let is_known = |name: &str| {
                name.starts_with("info_") || known.iter().any(|it| name.starts_with(it))
            };
            if let Some(name) = name.filter(|name| !is_known(name))
                && is_timed()
                && self.database.has_rows(table)
            {
                self.import.report_unknown(&format!("events in a table rocpd_{name}"));
            }
        }
    }

    fn read_processes(&mut self) {
        let mut hosts = self.database.index(&self.table("info_node"), "id", ["hostname"]);
        // Processes in containers can share their pid and their host name.
        let guid = self.suffix.strip_prefix('_').map(|uuid| uuid.replace('_', "-"));
        let columns = ["id", "nid", "pid", "ppid", "command"];
        self.database.scan(
            &self.table("info_process"),
            columns,
            |[id, node, pid, parent, command]| {
                let process = self.import.process_called(
                    guid.clone(),
                    Process {
                        host: hosts.get(node.id(), |[name]| name.string()),
                        pid: pid.number(),
                        parent_pid: parent.number(),
                        command: command.string(),
                        ..Process::default()
                    },
                );
                let run = self.import.run();
                run.command = run.command.take().or(command.string());
                self.processes.insert(id.id(), process);
                self.agents.list(self.import, process);
                Some(())
            },
        );
        self.database.scan(&self.table("info_thread"), ["id", "tid"], |[id, tid]| {
            self.threads.extend(id.id().zip(tid.number()));
            Some(())
        });
    }

    /// rocprof-sys keeps its sensor readings in the same table, as values without a kernel.
    fn read_counters(
        &mut self,
        counted: &FxHashMap<i64, CountedDispatch>,
        readings: &mut Readings,
    ) {
        if !self.import.wants_counters() {
            return;
        }
        let mut names = Strings::new(self.database, &self.table("info_pmc"), "name");
        let mut has_others = false;
        let columns = ["event_id", "pmc_id", "value"];
        self.database.scan(&self.table("pmc_event"), columns, |[event, counter, value]| {
            match event.id().and_then(|event| counted.get(&event)) {
                Some(row) => {
                    let name = names.meaning(counter.id(), |name| {
                        self.import.name(name.trim_start_matches(crate::OWN_FORMULA_PREFIX))
                    });
                    readings.add(row, name, value.real().unwrap_or(f64::NAN));
                }
                None => has_others = true,
            }
            Some(())
        });
        if has_others {
            self.import.report_not_taken("counter values that belong to no kernel");
        }
    }

    /// Adds the kernels. If their counters are needed, returns them by event id.
    fn read_kernels(&mut self, has_counters_apart: bool) -> FxHashMap<i64, CountedDispatch> {
        let mut counted = FxHashMap::default();
        let counts = has_counters_apart
            || self.import.wants_counters() && self.database.has_rows(&self.table("pmc_event"));
        let columns =
            ["display_name", "kernel_name", "arch_vgpr_count", "accum_vgpr_count", "sgpr_count"];
        let mut symbols = self.database.index(&self.table("info_kernel_symbol"), "id", columns);
        let mut kernels = FxHashMap::default();
        #[rustfmt::skip]
        let columns = [
            "kernel_id", "event_id", "graph_exec_id", "group_segment_size", "private_segment_size",
            "grid_size_x", "grid_size_y", "grid_size_z",
            "workgroup_size_x", "workgroup_size_y", "workgroup_size_z",
            "dispatch_id", "start", "start_id", "end", "end_id",
            "track_id", "pid", "tid", "agent_id", "queue_id", "stream_id",
        ];
        self.database.scan(&self.table("kernel_dispatch"), columns, |row| {
            let [kernel, event, graph, lds, scratch, x, y, z, width, height, depth, rest @ ..] =
                row;
            let [number, start, start_id, end, end_id, track, place @ ..] = rest;
            let place = self.place(track, place);
            let lane = self.lane(place);
            let lane =
                Lane { gpu: self.agents.gpu(self.import, lane.process, place.agent?)?, ..lane };
            let of_kernel = *kernels.entry(kernel.id()?).or_insert_with(|| {
                let described = symbols.get(kernel.id(), |[name, symbol, vgprs, agprs, sgprs]| {
                    Some(Dispatch {
                        kernel: self.import.kernel_name(&name.text().or(symbol.text())?),
                        vgprs: vgprs.number(),
                        agprs: agprs.number(),
                        sgprs: sgprs.number(),
                        ..Dispatch::default()
                    })
                });
                let lost =
                    || Dispatch { kernel: self.import.name(NAME_LOST), ..Dispatch::default() };
                described.unwrap_or_else(lost)
            });
            let dispatch = Dispatch {
                lane,
                start_ns: Some(self.time(start, start_id)?),
                end_ns: Some(self.time(end, end_id)?),
                correlation: self.correlation(event),
                graph: graph.id().is_some_and(|id| id != 0),
                grid: [x, y, z].map(Cell::number),
                workgroup: [width, height, depth].map(Cell::number),
                lds_bytes: lds.number(),
                scratch_bytes: scratch.number(),
                ..of_kernel
            };
            self.unplaced.saw_work_on(lane);
            self.import.add_numbered_dispatch(dispatch, number.number(), None);
            if let Some(event) = event.id().filter(|_| counts) {
                let number = number.number().unwrap_or(counted.len() as u64);
                counted.insert(event, CountedDispatch { number, dispatch });
            }
            Some(())
        });
        counted
    }

    fn read_copies(&mut self) {
        let mut kinds = Strings::new(self.database, &self.table("string"), "string");
        #[rustfmt::skip]
        let columns = [
            "name_id", "event_id", "graph_exec_id", "size", "src_agent_id", "dst_agent_id",
            "start", "start_id", "end", "end_id",
            "track_id", "pid", "tid", "agent_id", "queue_id", "stream_id",
        ];
        self.database.scan(&self.table("memory_copy"), columns, |row| {
            let [name, event, graph, bytes, source, destination, rest @ ..] = row;
            let [start, start_id, end, end_id, track, place @ ..] = rest;
            let place = self.place(track, place);
            let transfer = Transfer {
                lane: self.lane(place),
                kind: kinds
                    .meaning(name.id(), |name| transfer_kind(name).unwrap_or(TransferKind::Copy)),
                start_ns: Some(self.time(start, start_id)?),
                end_ns: Some(self.time(end, end_id)?),
                correlation: self.correlation(event),
                graph: graph.id().is_some_and(|id| id != 0),
                bytes: bytes.number(),
                ..Transfer::default()
            };
            let [source, destination] = [source, destination]
                .map(|agent| self.agents.gpu(self.import, transfer.lane.process, agent.id()?));
            match copies::between(transfer, source, destination) {
                Some(transfer) => self.import.add_transfer(transfer),
                None => self.unplaced.add(transfer),
            }
            Some(())
        });
    }

    fn read_regions(&mut self) {
        #[rustfmt::skip]
        let columns = [
            "name_id", "event_id", "start", "start_id", "end", "end_id",
            "track_id", "pid", "tid", "agent_id", "queue_id", "stream_id",
        ];
        self.database.scan(&self.table("region"), columns, |row| {
            let [name, event, start, start_id, end, end_id, track, place @ ..] = row;
            let place = self.place(track, place);
            let span = (self.time(start, start_id)?, self.time(end, end_id)?);
            self.add_host_event(place, name.id(), event, span);
            Some(())
        });
    }

    /// Reads marks, which share a table with rocprof-sys's sensor readings.
    fn read_samples(&mut self) {
        let columns = ["track_id", "event_id", "timestamp", "timestamp_id"];
        self.database.scan(&self.table("sample"), columns, |[track, event, time, time_id]| {
            let category = self.events.get(event.id(), |[_, category, _]| category.id());
            if self.categories.meaning(category, Category::of) == Category::Marker {
                let (place, time) = (self.place(track, [Cell::NULL; 5]), self.time(time, time_id)?);
                self.add_host_event(place, category, event, (time, time));
            }
            Some(())
        });
    }

    fn add_host_event(
        &mut self,
        place: EventIds,
        name: Option<i64>,
        event: Cell<'_>,
        span: (i64, i64),
    ) {
        let described = self.events.get(event.id(), |[correlation, category, details]| {
            let category = self.categories.meaning(category.id(), Category::of);
            let message = (category == Category::Marker).then(|| message(details)).flatten();
            Some((correlation.number(), category, message))
        });
        let (correlation, category, message) = described.unwrap_or((None, Category::Region, None));
        let (name, kind) = match message {
            Some(message) => (self.import.name(&message), CallKind::Other),
            None => self.names.meaning(name, |name| (self.import.name(name), call_kind(name))),
        };
        let (process, (start_ns, end_ns)) = (self.lane(place).process, span);
        let thread = place.thread.and_then(|id| self.threads.get(&id).copied()).unwrap_or(0);
        let call = Call { process, thread, name, kind, start_ns, end_ns, ..Call::default() };
        match category {
            Category::Call => self.import.add_call(Call { correlation, ..call }),
            Category::Region if self.host.add_if_mpi(call, self.import) => {}
            Category::Marker | Category::Region => {
                let range = Range { process, thread, name, start_ns, end_ns, depth: None };
                self.nesting.add(self.import, range);
            }
            Category::Sample => {
                let (function, span) = (
                    self.import.catalog().names[name].to_owned(),
                    Span { start: start_ns, end: end_ns },
                );
                self.host.add_frame((process, thread), span, &function, "", self.import);
            }
            Category::Overflow => {
                self.import.report_not_taken("samples on the overflow of a CPU counter")
            }
            Category::Driver => self.import.report_not_taken("events of the kernel driver"),
        }
    }

    fn place(&mut self, track: Cell<'_>, own: [Cell<'_>; 5]) -> EventIds {
        self.tracks.get(track.id(), |cells| Some(cells.into())).unwrap_or_else(|| own.into())
    }

    fn time(&mut self, time: Cell<'_>, id: Cell<'_>) -> Option<i64> {
        time.number().or_else(|| self.timestamps.get(id.id(), |[time]| time.number()))
    }

    /// The correlation id is in `stack_id`. The `correlation_id` column holds the program's own
    /// number.
    fn correlation(&mut self, event: Cell<'_>) -> Option<u64> {
        self.events.get(event.id(), |[stack_id, ..]| stack_id.number())
    }

    /// The lane at `place`, still without its GPU.
    fn lane(&mut self, place: EventIds) -> Lane {
        // Both tools use the pid as the row id, which is the only clue if the row is lost.
        let pid = place.process.and_then(|id| id.try_into().ok());
        let add = || self.import.process(Process { pid, ..Process::default() });
        let process = *self.processes.entry(place.process).or_insert_with(add);
        Lane { process, stream: place.stream, queue: place.queue, ..Lane::default() }
    }
}

/// The program's text for a marker, whose name is only that of the roctx function.
fn message(details: Cell<'_>) -> Option<String> {
    Value(details.text()?.as_bytes()).get("message").text()
}
