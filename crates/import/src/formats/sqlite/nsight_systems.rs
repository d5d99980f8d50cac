//! What `nsys export --type sqlite` writes. A table exists only if it has rows, and columns come
//! and go between releases.

use rustc_hash::FxHashMap;
use wavetap_profile::units::counted;
use wavetap_profile::{
    Call, Clock, Dispatch, Finding, Lane, Process, ProcessId, Range, Severity, Transfer,
    TransferKind,
};

use super::cell::Cell;
use super::database::Database;
use super::nsight_devices::Devices;
use super::nsight_stacks::{self, Chains};
use super::strings::Strings;
use super::{Layout, nsight_mpi, work_items};
use crate::formats::common::copies;
use crate::formats::common::nesting::Nesting;
use crate::formats::common::warnings::ToolWarnings;
use crate::frame::{Claim, FirstEvent, Import, Richness, call_kind};

pub const LAYOUT: Layout = Layout {
    recognise: |database, input| {
        // nvprof names its tables alike, and has `StringTable` for `StringIds`.
        let tables = ["StringIds", "CUPTI_ACTIVITY_KIND_KERNEL", "NVTX_EVENTS"];
        let is_ours =
            tables.iter().any(|table| database.has(table)) && !database.has("StringTable");
        is_ours.then(|| Claim::whole_run("Nsight Systems", input, Richness::Records))
    },
    read,
};

const CALL_TABLES: [&str; 4] =
    ["CUPTI_ACTIVITY_KIND_RUNTIME", "CUPTI_ACTIVITY_KIND_DRIVER", "CUBLAS_EVENTS", "CUDNN_EVENTS"];

const TABLES_NOT_TAKEN: [(&str, &str); 3] = [
    ("GPU_METRICS", "GPU metrics"),
    ("OSRT_API", "calls into the operating system"),
    ("CUDA_GPU_MEMORY_USAGE_EVENTS", "memory allocations"),
];

/// The kinds of stream activity that are either imported or not GPU work.
const KNOWN_ACTIVITIES: [&str; 7] = [
    "KERNEL",
    "MEMCPY",
    "MEMSET",
    "GRAPH_TRACE",
    "SYNCHRONIZATION",
    "CUDA_EVENT",
    "GRAPH_HOST_NODE_AND_HOST_LAUNCH",
];

/// The `eventClass` of a row that repeats a call to give its stack.
const BACKTRACE: i64 = 67;

/// A `globalPid` or `globalTid` ends in 24 bits each of process and thread.
const ID_BITS: u32 = 24;
const ID_MASK: i64 = (1 << ID_BITS) - 1;

fn read(database: &Database<'_>, import: &mut Import<'_, '_>) {
    let (devices, processes) = (Devices::read(database), Processes::default());
    let mut reader = Reader { database, import, devices, processes, last_ns: 0 };
    reader.read_session();
    let waits = read_waits(database);
    CALL_TABLES.into_iter().for_each(|table| reader.read_calls(table, &waits));
    reader.read_kernels();
    reader.read_transfers("CUPTI_ACTIVITY_KIND_MEMCPY");
    reader.read_transfers("CUPTI_ACTIVITY_KIND_MEMSET");
    reader.read_ranges();
    let Reader { processes, import, .. } = &mut reader;
    nsight_mpi::read(
        database,
        |import, id, start| (processes.get(import, id, start), tid(id)),
        import,
    );
    nsight_stacks::read_samples(
        database,
        |id| Some((*processes.known.get(&pid(id))?, tid(id))),
        import,
    );
    reader.report_whole_graphs();
    reader.report_diagnostics();
    reader.report_unknown_tables();
    reader.devices.list(reader.import, reader.processes.template.host.as_deref());
    for (_, what) in TABLES_NOT_TAKEN.iter().filter(|(table, _)| database.has_rows(table)) {
        reader.import.report_not_taken(what);
    }
}

/// The stream and the event of each call that waits or records an event, by process and correlation
/// id.
type Waits = FxHashMap<(Option<u32>, Option<i64>), [Option<u32>; 2]>;

fn read_waits(database: &Database<'_>) -> Waits {
    let mut waits = Waits::default();
    for table in ["CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", "CUPTI_ACTIVITY_KIND_CUDA_EVENT"] {
        let columns = ["globalPid", "correlationId", "streamId", "eventId"];
        database.scan(table, columns, |[process, call, stream, event]| {
            let ids = [stream, event].map(|id| id.number().filter(|id| *id != u32::MAX));
            waits.insert((pid(process), call.id()), ids);
            Some(())
        });
    }
    waits
}

struct Reader<'a, 'import, 'sink> {
    database: &'a Database<'a>,
    import: &'a mut Import<'import, 'sink>,
    devices: Devices,
    processes: Processes,
    /// The latest end of a kernel or call.
    last_ns: i64,
}

#[derive(Default)]
struct Processes {
    /// The fields that all processes share.
    template: Process,
    programs: FxHashMap<u32, String>,
    ranks: FxHashMap<u32, u32>,
    known: FxHashMap<Option<u32>, ProcessId>,
}

impl Processes {
    /// The process of an event that begins at `start`.
    fn get(
        &mut self,
        import: &mut Import<'_, '_>,
        global_id: Cell<'_>,
        start: Cell<'_>,
    ) -> ProcessId {
        let pid = pid(global_id);
        *self.known.entry(pid).or_insert_with(|| {
            let command = pid.and_then(|pid| self.programs.remove(&pid));
            let rank = pid.and_then(|pid| self.ranks.remove(&pid));
            let first = FirstEvent { start_ns: start.number().unwrap_or(0), serial: None };
            import.process_from(first, Process { pid, command, rank, ..self.template.clone() })
        })
    }
}

impl Reader<'_, '_, '_> {
    fn read_session(&mut self) {
        let database = self.database;
        // Only these values are read: the same tables hold the environment.
        let setting = |table, wanted: &str| {
            let mut found = None;
            database.scan(table, ["name", "value"], |[name, value]| {
                if name.text().as_deref() == Some(wanted) {
                    found = value.string();
                }
                Some(())
            });
            found
        };
        self.processes.template.host = setting("TARGET_INFO_SYSTEM_ENV", "Hostname");
        let mut versions = ["META_DATA_EXPORT", "EXPORT_META_DATA"].into_iter();
        if let Some(version) = versions.find_map(|table| setting(table, "EXPORT_PRODUCT_VERSION")) {
            self.import.run().tool = format!("Nsight Systems {version}");
        }
        self.import.run().command = setting("META_DATA_CAPTURE", "PROCESS_0:COMMAND");
        database.scan("TARGET_INFO_SESSION_START_TIME", ["utcEpochNs"], |[start]| {
            let (key, host) = (self.import.run().key.clone(), self.processes.template.host.clone());
            self.processes.template.clock = Some(key.clone());
            let clock = Clock { key, host, unix_offset_ns: start.number(), ..Clock::default() };
            self.import.catalog().add_clock(clock);
            Some(())
        });
        database.scan("PROCESSES", ["globalPid", "name"], |[id, name]| {
            self.processes.programs.extend(pid(id).zip(name.string()));
            Some(())
        });
        database.scan("MPI_RANKS", ["globalTid", "rank"], |[id, rank]| {
            self.processes.ranks.extend(pid(id).zip(rank.number()));
            Some(())
        });
    }

    fn read_kernels(&mut self) {
        let mut names = Strings::new(self.database, "StringIds", "value");
        #[rustfmt::skip]
        let columns = [
            "start", "end", "globalPid", "deviceId", "streamId", "correlationId", "graphNodeId",
            "gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ", "registersPerThread",
            "staticSharedMemory", "dynamicSharedMemory", "localMemoryPerThread",
            "demangledName", "mangledName", "name", "shortName",
        ];
        self.database.scan("CUPTI_ACTIVITY_KIND_KERNEL", columns, |row| {
            let [start, end, process, device, stream, correlation, graph_node, rest @ ..] = row;
            let [x, y, z, width, height, depth, registers, rest @ ..] = rest;
            let [static_shared, dynamic_shared, local, spellings @ ..] = rest;
            let workgroup = [width, height, depth].map(Cell::number);
            let shared = static_shared.number::<u32>().zip(dynamic_shared.number());
            let (start_ns, end_ns) = (start.number()?, end.number()?);
            let dispatch = Dispatch {
                lane: self.lane(process, device, stream, start)?,
                kernel: names.kernel_name(spellings.into_iter().find_map(Cell::id), self.import),
                start_ns: Some(start_ns),
                end_ns: Some(end_ns),
                correlation: correlation.number(),
                graph: graph_node.id().is_some_and(|id| id != 0),
                grid: work_items([x, y, z].map(Cell::number), workgroup),
                workgroup,
                lds_bytes: shared.and_then(|(fixed, dynamic)| fixed.checked_add(dynamic)),
                scratch_bytes: local.number(),
                vgprs: registers.number(),
                ..Dispatch::default()
            };
            self.last_ns = self.last_ns.max(end_ns);
            self.import.add_dispatch(dispatch);
            Some(())
        });
    }

    fn read_transfers(&mut self, table: &str) {
        #[rustfmt::skip]
        let columns = [
            "start", "end", "globalPid", "deviceId", "streamId", "correlationId", "graphNodeId",
            "bytes", "copyKind", "srcDeviceId", "dstDeviceId", "srcKind", "dstKind",
        ];
        self.database.scan(table, columns, |row| {
            let [start, end, process, device, stream, correlation, graph_node, rest @ ..] = row;
            let [bytes, direction, source, destination, read, written] = rest;
            let lane = self.lane(process, device, stream, start)?;
            let kind =
                if table.ends_with("MEMSET") { TransferKind::Fill } else { copy_kind(direction) };
            let mut transfer = Transfer {
                lane,
                kind,
                start_ns: Some(start.number()?),
                end_ns: Some(end.number()?),
                correlation: correlation.number(),
                graph: graph_node.id().is_some_and(|id| id != 0),
                bytes: bytes.number(),
                // The export's `ENUM_CUDA_MEM_KIND` begins with pageable and pinned.
                pageable: read
                    .id()
                    .into_iter()
                    .chain(written.id())
                    .min()
                    .filter(|it| *it <= 1)
                    .map(|it| it == 0),
                ..Transfer::default()
            };
            if matches!(kind, TransferKind::DeviceToDevice | TransferKind::PeerToPeer) {
                let own = (kind == TransferKind::DeviceToDevice).then_some(lane.gpu);
                [transfer.source_gpu, transfer.destination_gpu] =
                    [source, destination].map(|end| {
                        let named = end.number();
                        named
                            .map(|device| self.devices.gpu(self.import, lane.process, device))
                            .or(own)
                    });
            }
            self.import.add_transfer(copies::on(lane.gpu, transfer));
            Some(())
        });
    }

    fn read_calls(&mut self, table: &str, waits: &Waits) {
        let mut names = Strings::new(self.database, "StringIds", "value");
        let chains = Chains::read(self.database, "CUDA_CALLCHAINS", self.import);
        let mut chain_of_call = FxHashMap::default();
        if !chains.is_empty() {
            self.database.scan(
                table,
                ["globalTid", "correlationId", "callchainId"],
                |[thread, call, chain]| {
                    chain_of_call.extend(chain.id().map(|chain| ((thread.id(), call.id()), chain)));
                    Some(())
                },
            );
        }
        let columns =
            ["start", "end", "globalTid", "nameId", "correlationId", "returnValue", "eventClass"];
        self.database.scan(table, columns, |row| {
            let [start, end, thread, name, correlation, status, class] = row;
            if class.id() == Some(BACKTRACE) {
                return Some(());
            }
            let (name, kind) = names.meaning(name.id(), |name| {
                (self.import.name(without_version(name)), call_kind(name))
            });
            let status = status.id().filter(|status| *status != 0);
            let process = self.processes.get(self.import, thread, start);
            let chain = chain_of_call.get(&(thread.id(), correlation.id())).copied();
            let [stream, event] =
                waits.get(&(pid(thread), correlation.id())).copied().unwrap_or_default();
            let call = Call {
                process,
                thread: tid(thread),
                name,
                kind,
                start_ns: start.number()?,
                end_ns: end.number()?,
                correlation: correlation.number(),
                error: status.map(|status| self.import.name(&format!("CUDA error {status}"))),
                stream,
                event: event.map(u64::from),
                stack: chains.stack(chain, process, self.import),
            };
            self.last_ns = self.last_ns.max(call.end_ns);
            self.import.add_call(call);
            Some(())
        });
    }

    fn read_ranges(&mut self) {
        let mut names = Strings::new(self.database, "StringIds", "value");
        let mut nesting = Nesting::default();
        let columns = ["start", "end", "globalTid", "eventType", "text", "textId"];
        self.database.scan("NVTX_EVENTS", columns, |[start, end, thread, kind, text, text_id]| {
            // The export's `ENUM_NSYS_EVENT_TYPE`. The second of each is from an NVTXT file.
            let (is_mark, nests) = match kind.id() {
                Some(34 | 65) => (true, true),
                Some(59 | 70) | None => (false, true),
                Some(60 | 71) => (false, false),
                Some(_) => return Some(()),
            };
            let start_ns: i64 = start.number()?;
            let range = Range {
                process: self.processes.get(self.import, thread, start),
                thread: tid(thread),
                name: match text.text() {
                    Some(text) => self.import.name(&text),
                    None => names.name(text_id.id(), self.import),
                },
                start_ns,
                end_ns: if is_mark {
                    start_ns
                } else {
                    end.number().unwrap_or(self.last_ns.max(start_ns))
                },
                depth: None,
            };
            if nests {
                nesting.add(self.import, range)
            } else {
                self.import.add_range(range)
            }
            Some(())
        });
        nesting.flush(self.import);
    }

    /// Unless told otherwise, the profiler times each graph as a whole and omits its kernels.
    fn report_whole_graphs(&mut self) {
        let mut graphs = std::collections::BTreeMap::<_, (u64, u64)>::new();
        let columns = ["start", "end", "globalPid", "deviceId", "correlationId"];
        self.database.scan(
            "CUPTI_ACTIVITY_KIND_GRAPH_TRACE",
            columns,
            |[start, end, process, device, correlation]| {
                let duration = end.id()?.saturating_sub(start.id()?).max(0) as u64;
                let lane = self.lane(process, device, Cell::NULL, start)?;
                if let Some(correlation) = correlation.number() {
                    self.import.mark_as_run(lane.process, correlation);
                }
                let (count, total) = graphs.entry(lane.gpu).or_default();
                (*count, *total) = (*count + 1, total.saturating_add(duration));
                Some(())
            },
        );
        for (gpu, (count, total)) in graphs {
            let message = format!(
                "{} lacks the kernels of {}, which took {} on {}. Record with \
                 --cuda-graph-trace=node to see them.",
                self.import.run().key.clone(),
                counted(count, "graph launch", "graph launches"),
                wavetap_profile::units::duration(total),
                self.import.catalog()[gpu].label(),
            );
            self.import.report(Finding::new(Severity::Warning, "kernels_missing", message).on(gpu));
        }
    }

    fn report_diagnostics(&mut self) {
        let mut warnings = ToolWarnings::default();
        self.database.scan("DIAGNOSTIC_EVENT", ["severity", "text"], |[severity, text]| {
            // The export's `ENUM_DIAGNOSTIC_SEVERITY_LEVEL`.
            match (severity.id(), text.text()) {
                (Some(2), Some(text)) => warnings.add_warning(&text),
                (Some(3), Some(text)) => warnings.add_error(&text),
                _ => {}
            }
            Some(())
        });
        warnings.report("Nsight Systems", self.database.input, self.import);
    }

    /// Reports the other tables of CUPTI whose rows took time on a stream.
    fn report_unknown_tables(&mut self) {
        let database = self.database;
        for table in database.tables() {
            let kind = table.strip_prefix("CUPTI_ACTIVITY_KIND_");
            let is_work = || ["end", "streamId"].iter().all(|it| database.has_column(table, it));
            if kind.is_some_and(|kind| !KNOWN_ACTIVITIES.contains(&kind))
                && is_work()
                && database.has_rows(table)
            {
                self.import.report_unknown(&format!("events in a table {table}"));
            }
        }
    }

    fn lane(
        &mut self,
        process: Cell<'_>,
        device: Cell<'_>,
        stream: Cell<'_>,
        start: Cell<'_>,
    ) -> Option<Lane> {
        let (device, process) = (device.number()?, self.processes.get(self.import, process, start));
        let gpu = self.devices.gpu(self.import, process, device);
        Some(Lane { gpu, process, stream: stream.number(), queue: None })
    }
}

fn pid(global_id: Cell<'_>) -> Option<u32> {
    Some((global_id.id()? >> ID_BITS & ID_MASK) as u32).filter(|pid| *pid != 0)
}

fn tid(global_id: Cell<'_>) -> u32 {
    (global_id.id().unwrap_or(0) & ID_MASK) as u32
}

/// CUPTI ends a runtime function's name in the release that brought it: `cudaMalloc_v3020`.
fn without_version(name: &str) -> &str {
    let is_release =
        |digits: &str| digits.len() >= 4 && digits.bytes().all(|it| it.is_ascii_digit());
    name.rsplit_once("_v").filter(|(_, digits)| is_release(digits)).map_or(name, |(name, _)| name)
}

/// The export's `ENUM_CUDA_MEMCPY_OPER`, where arrays and unified memory have numbers of their own.
fn copy_kind(direction: Cell<'_>) -> TransferKind {
    match direction.id() {
        Some(1 | 3 | 11) => TransferKind::HostToDevice,
        Some(2 | 4 | 12) => TransferKind::DeviceToHost,
        Some(5..=8) => TransferKind::DeviceToDevice,
        Some(9) => TransferKind::HostToHost,
        Some(10 | 13) => TransferKind::PeerToPeer,
        _ => TransferKind::Copy,
    }
}
