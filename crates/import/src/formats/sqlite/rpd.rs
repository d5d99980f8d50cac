//! The `.rpd` files of rocmProfileData, as its `rpd_tracer` writes them.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use wavetap_profile::units::listed;
use wavetap_profile::{
    Call, CallKind, Dispatch, GpuId, Lane, NameId, Process, ProcessId, Range, Transfer,
    TransferKind,
};
use wavetap_topology::{Gpu, Vendor};

use super::cell::Cell;
use super::database::Database;
use super::strings::Strings;
use super::{Layout, work_items};
use crate::formats::NAME_LOST;
use crate::formats::common::copies::{self, Unplaced, transfer_kind};
use crate::formats::common::nesting::Nesting;
use crate::formats::common::rocprof::is_wait;
use crate::frame::{Claim, DeviceId, Import, Richness, call_kind};

pub const LAYOUT: Layout = Layout {
    recognise: |database, input| {
        let is_ours = database.has("rocpd_op") || database.has("rocpd_api");
        is_ours.then(|| Claim::whole_run("rpd", input, Richness::Records))
    },
    read,
};

/// Each process numbers its rows from its own multiple of 2^32.
const SESSION_SHIFT: u32 = 32;

fn read(database: &Database<'_>, import: &mut Import<'_, '_>) {
    let mut strides = FxHashMap::default();
    database.scan("rocpd_metadata", ["tag", "value"], |[tag, value]| {
        strides.extend(tag.string().zip(value.number::<u32>().filter(|stride| *stride > 0)));
        Some(())
    });
    let stride = |tag| strides.get(tag).copied().unwrap_or(u32::MAX);
    let (processes, sessions, gpus, streams) = Default::default();
    let mut reader = Reader {
        database,
        import,
        pid_stride: stride("pid_stride"),
        gpu_stride: stride("gpu_stride"),
        names: Strings::new(database, "rocpd_string", "string"),
        source: Source::Roctracer,
        processes,
        sessions,
        gpus,
        streams,
    };
    reader.read_calls();
    reader.read_operations();
    for (table, what) in [("rocpd_monitor", "sensor readings"), ("rocpd_counter", "counter values")]
    {
        if database.has_rows(table) {
            reader.import.report_not_taken(what);
        }
    }
}

struct Reader<'a, 'import, 'sink> {
    database: &'a Database<'a>,
    import: &'a mut Import<'import, 'sink>,
    /// A file merged from several nodes adds the node number times these strides to pids and GPU
    /// ids.
    pid_stride: u32,
    gpu_stride: u32,
    names: Strings<'a, Api>,
    source: Source,
    processes: FxHashMap<Option<u32>, ProcessId>,
    sessions: FxHashMap<i64, ProcessId>,
    gpus: FxHashMap<(ProcessId, u32), GpuId>,
    /// Streams are written as addresses. The null stream is 0, and others count from 1.
    streams: FxHashMap<ProcessId, FxHashMap<String, u32>>,
}

/// The library that the tracer got its records from.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Roctracer,
    RocprofilerSdk,
    Cupti,
}

/// What a row of `rocpd_api` is.
#[derive(Clone, Copy)]
enum Api {
    Call {
        name: NameId,
        kind: CallKind,
        counts_work_items: bool,
    },
    /// A roctx range or a PyTorch operator, whose text is in its arguments.
    Marker,
    Range(NameId),
    /// The tracer's own work.
    Overhead,
}

#[derive(Clone, Copy)]
enum Operation {
    Kernel,
    Transfer(TransferKind),
    Barrier,
    Unknown,
}

impl Reader<'_, '_, '_> {
    fn read_calls(&mut self) {
        // From schema 3, arguments have a table of their own.
        let table =
            if self.database.has("rocpd_ustring") { "rocpd_ustring" } else { "rocpd_string" };
        let mut messages = self.database.index(table, "id", ["string"]);
        let mut nesting = Nesting::default();
        let columns = ["id", "pid", "tid", "start", "end", "apiName_id", "args_id"];
        self.database.scan("rocpd_api", columns, |[id, pid, tid, start, end, name, arguments]| {
            let (id, start_ns, end_ns) = (id.id()?, start.number()?, end.number()?);
            let (process, thread) = (self.process(pid.number()), tid.number().unwrap_or(0));
            self.sessions.entry(id >> SESSION_SHIFT).or_insert(process);
            let name = match self.api(name.id()) {
                Api::Call { name, kind, .. } => {
                    let correlation = id.try_into().ok();
                    self.import.add_call(Call {
                        process,
                        thread,
                        name,
                        kind,
                        start_ns,
                        end_ns,
                        correlation,
                        error: None,
                        stream: None,
                        event: None,
                        stack: None,
                    });
                    return Some(());
                }
                Api::Overhead => return Some(()),
                Api::Range(name) => name,
                Api::Marker => {
                    let message = messages.get(arguments.id(), |[text]| text.string());
                    self.import.name(message.as_deref().unwrap_or("UserMarker"))
                }
            };
            nesting
                .add(self.import, Range { process, thread, name, start_ns, end_ns, depth: None });
            Some(())
        });
        nesting.flush(self.import);
    }

    fn api(&mut self, name: Option<i64>) -> Api {
        self.names.meaning(name, |name| {
            let is_of = |library: &str| {
                let rest = name.strip_prefix(library).and_then(|rest| rest.chars().next());
                rest.is_some_and(|next| next.is_ascii_uppercase() || library.ends_with('_'))
            };
            if name.starts_with("RocprofDataSource::") {
                self.source = Source::RocprofilerSdk;
            } else if is_of("cuda") || is_of("cu") {
                self.source = Source::Cupti;
            }
            match name {
                "UserMarker" => Api::Marker,
                "hcc_activity_callback" | "rpdflush" | "BLOCKING" => Api::Overhead,
                _ if name.ends_with("Table::writeRows") || name.contains("DataSource::") => {
                    Api::Overhead
                }
                _ if ["hip", "__hip", "hsa_", "cuda", "cu", "nccl"].into_iter().any(is_of) => {
                    Api::Call {
                        name: self.import.name(name),
                        kind: call_kind(name),
                        counts_work_items: ["hipExtModule", "hipHccModule"].into_iter().any(is_of),
                    }
                }
                _ => Api::Range(self.import.name(name)),
            }
        })
    }

    fn read_operations(&mut self) {
        let database = self.database;
        let mut links = database.index("rocpd_api_ops", "op_id", ["api_id"]);
        let mut calls = database.index("rocpd_api", "id", ["pid", "apiName_id"]);
        let mut copies = database.index("rocpd_copyapi", "api_ptr_id", ["stream", "size", "kind"]);
        #[rustfmt::skip]
        let mut launches = database.index("rocpd_kernelapi", "api_ptr_id", [
            "stream", "groupSegmentSize", "privateSegmentSize",
            "gridX", "gridY", "gridZ", "workgroupX", "workgroupY", "workgroupZ",
        ]);
        let mut operations = Strings::new(database, "rocpd_string", "string");
        let mut kernel_names = Strings::new(database, "rocpd_string", "string");
        let (mut unplaced, mut unknown) = (Unplaced::default(), BTreeSet::new());
        // The tracer has counted GPUs from 0 since June 2024. The first change to its schema after
        // that added this table, and files without it may still hold the runtime's node.
        let has_ordinals = database.has("rocpd_stackframe");
        let columns =
            ["id", "gpuId", "queueId", "sequenceId", "start", "end", "description_id", "opType_id"];
        database.scan("rocpd_op", columns, |[id, gpu, queue, sequence, start, end, name, kind]| {
            let (id, start_ns, end_ns) = (id.id()?, Some(start.number()?), Some(end.number()?));
            let call_id = links.get(id, |[call]| call.id());
            // If the text of its type is lost, the table that describes its call still tells.
            let operation = (operations.meaning(kind.id(), Operation::of))
                .or_else(|| launches.get(call_id, |_| Some(Operation::Kernel)))
                .or_else(|| {
                    copies.get(call_id, |_| Some(Operation::Transfer(TransferKind::Copy)))
                })?;
            let call = calls.get(call_id, |[pid, name]| Some((pid.number(), name.id())));
            let process = match call {
                Some((pid, _)) => self.process(pid),
                None => self
                    .sessions
                    .get(&(id >> SESSION_SHIFT))
                    .copied()
                    .unwrap_or_else(|| self.process(None)),
            };
            let (graph, counts_work_items) = match call.map(|(_, name)| self.api(name)) {
                Some(Api::Call { kind, counts_work_items, .. }) => {
                    (kind == CallKind::GraphLaunch, counts_work_items)
                }
                _ => (false, false),
            };
            let correlation = call_id.and_then(|id| id.try_into().ok());
            let mut lane = Lane { process, queue: queue.number(), ..Lane::default() };
            if self.source == Source::Cupti {
                (lane.stream, lane.queue) = (sequence.number(), None);
            }
            match operation {
                Operation::Barrier => {}
                Operation::Unknown => _ = unknown.insert(kind.id()),
                Operation::Kernel => {
                    lane.gpu = self.gpu(process, gpu.number()?, has_ordinals);
                    let kernel = kernel_names.kernel_name(name.id(), self.import);
                    let mut row = Dispatch {
                        lane,
                        kernel,
                        start_ns,
                        end_ns,
                        correlation,
                        graph,
                        ..Dispatch::default()
                    };
                    // The kernels of a graph share one call, so its row would describe just one.
                    launches.get(call_id.filter(|_| !graph), |launch| {
                        self.describe(&mut row, launch, counts_work_items);
                        Some(())
                    });
                    unplaced.saw_work_on(lane);
                    self.import.add_dispatch(row);
                }
                Operation::Transfer(kind) => {
                    let mut row = Transfer {
                        lane,
                        kind,
                        start_ns,
                        end_ns,
                        correlation,
                        graph,
                        ..Transfer::default()
                    };
                    copies.get(call_id.filter(|_| !graph), |[stream, bytes, direction]| {
                        row.lane.stream = lane.stream.or_else(|| self.stream(process, stream));
                        row.bytes = bytes.number();
                        if kind == TransferKind::Copy && self.source != Source::RocprofilerSdk {
                            row.kind = memcpy_kind(direction);
                        }
                        Some(())
                    });
                    // With rocprofiler-sdk, the tracer puts every copy on GPU 0.
                    if self.source == Source::RocprofilerSdk {
                        row.lane.queue = None;
                        unplaced.add(row);
                    } else {
                        let gpu = self.gpu(process, gpu.number()?, has_ordinals);
                        self.import.add_transfer(copies::on(gpu, row));
                    }
                }
            }
            Some(())
        });
        unplaced.finish(self.import);
        if !unknown.is_empty() {
            let kinds: Vec<_> = unknown.into_iter().filter_map(|id| operations.text(id)).collect();
            self.import.report_unknown(&format!("operations of the type {}", listed(&kinds, 4)));
        }
    }

    fn describe(&mut self, row: &mut Dispatch, launch: [Cell<'_>; 9], counts_work_items: bool) {
        let [stream, lds, scratch, x, y, z, workgroup @ ..] = launch;
        row.lane.stream = row.lane.stream.or_else(|| self.stream(row.lane.process, stream));
        row.workgroup = workgroup.map(|size| size.number().filter(|size| *size > 0));
        row.grid = [x, y, z].map(|size| size.number().filter(|size| *size > 0));
        // The other sources write the call's arguments, which lack static LDS and all scratch.
        if self.source == Source::RocprofilerSdk {
            (row.lds_bytes, row.scratch_bytes) = (lds.number(), scratch.number());
        } else if !counts_work_items {
            row.grid = work_items(row.grid, row.workgroup);
        }
    }

    fn stream(&mut self, process: ProcessId, address: Cell<'_>) -> Option<u32> {
        let address = address.text()?;
        if address == "0x0" {
            return Some(0);
        }
        let streams = self.streams.entry(process).or_default();
        let next = streams.len() as u32 + 1;
        Some(*streams.entry(address.into_owned()).or_insert(next))
    }

    fn process(&mut self, pid: Option<u32>) -> ProcessId {
        *self.processes.entry(pid).or_insert_with(|| {
            let node = pid.map(|pid| pid / self.pid_stride).filter(|node| *node > 0);
            let host = node.map(|node| format!("node{node}"));
            self.import.process(Process { pid, host, ..Process::default() })
        })
    }

    fn gpu(&mut self, process: ProcessId, written: u32, has_ordinals: bool) -> GpuId {
        *self.gpus.entry((process, written)).or_insert_with(|| {
            let number = written % self.gpu_stride;
            let (id, vendor) = match self.source {
                Source::Cupti => (DeviceId::Visible(number), Vendor::Nvidia),
                Source::RocprofilerSdk => (DeviceId::Ordinal(number), Vendor::Amd),
                Source::Roctracer if has_ordinals => (DeviceId::Visible(number), Vendor::Amd),
                Source::Roctracer => (DeviceId::OrdinalOrNode(number), Vendor::Amd),
            };
            let known = Gpu { vendor: Some(vendor), ..Gpu::default() };
            self.import.gpu(process, id, &written.to_string(), &known)
        })
    }
}

impl Operation {
    /// `Task` is what HIP calls the kernels of a graph.
    fn of(name: &str) -> Option<Self> {
        (name != NAME_LOST).then(|| match transfer_kind(name) {
            Some(kind) => Self::Transfer(kind),
            None if name == "Task" || name.contains("Kernel") => Self::Kernel,
            None if is_wait(name) => Self::Barrier,
            None => Self::Unknown,
        })
    }
}

/// `cudaMemcpyKind` and `hipMemcpyKind`.
fn memcpy_kind(direction: Cell<'_>) -> TransferKind {
    match direction.id() {
        Some(1) => TransferKind::HostToDevice,
        Some(2) => TransferKind::DeviceToHost,
        Some(3) => TransferKind::DeviceToDevice,
        _ => TransferKind::Copy,
    }
}
