//! The groups and lanes of a timeline: their order, names and numbers.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use wavetap_profile::{Aliases, Catalog, GpuId, Identity, ProcessId, Quantity};

use super::rows::Rows;

/// Identifies a lane.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LaneAddress {
    pub group: GroupKey,
    pub lane: LaneKey,
}

/// In order from the top.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GroupKey {
    Findings,
    Tracks,
    Process(ProcessId),
    Gpu(GpuId),
}

/// In order from the top.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LaneKey {
    /// A [`Track`](crate::Track): its position, its name and its kind.
    Track(usize, &'static str, &'static str),
    /// wavetap's notes on the group.
    Notes,
    /// The placeholder lane of a GPU that has no work.
    Idle,
    /// The placeholder lane of a GPU whose work has no timestamps.
    Untimed,
    Thread(u32),
    /// The frames of a thread's stack.
    Stack(u32),
    /// The start/stop ranges that a thread began.
    LooseRanges(u32),
    Stream(ProcessId, u32),
    Queue(ProcessId, Option<u32>),
    Sensor(Quantity, Option<ProcessId>),
}

/// One end of an arrow. Correlation ids are unique only within a process.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Side {
    Call(ProcessId),
    Work(ProcessId),
}

impl LaneAddress {
    /// Which end of an arrow its slices can be.
    pub fn side(self) -> Option<Side> {
        match (self.group, self.lane) {
            (GroupKey::Process(process), LaneKey::Thread(_)) => Some(Side::Call(process)),
            (_, LaneKey::Stream(process, _) | LaneKey::Queue(process, _)) => {
                Some(Side::Work(process))
            }
            _ => None,
        }
    }

    pub fn is_activity(self) -> bool {
        self.side().is_some()
    }

    /// Empty rows for this lane.
    pub fn rows(self) -> Rows {
        Rows::new(matches!(self.lane, LaneKey::Thread(_) | LaneKey::Stack(_)))
    }

    /// The lane's kind, which tells the page how to draw it.
    pub fn kind(self) -> &'static str {
        match self.lane {
            LaneKey::Track(.., kind) => kind,
            LaneKey::Notes | LaneKey::Idle | LaneKey::Untimed => "notes",
            LaneKey::Thread(_) | LaneKey::LooseRanges(_) => "thread",
            LaneKey::Stack(_) => "stack",
            LaneKey::Stream(..) | LaneKey::Queue(..) => "stream",
            LaneKey::Sensor(..) => "sensor",
        }
    }

    pub fn is_sensor(self) -> bool {
        matches!(self.lane, LaneKey::Sensor(..))
    }
}

impl From<wavetap_profile::Lane> for LaneAddress {
    fn from(lane: wavetap_profile::Lane) -> Self {
        let key = match lane.stream {
            Some(stream) => LaneKey::Stream(lane.process, stream),
            None => LaneKey::Queue(lane.process, lane.queue),
        };
        Self { group: GroupKey::Gpu(lane.gpu), lane: key }
    }
}

/// For each group that has lanes, the processes with work in it. Only GPUs have any.
pub fn users<'a>(
    places: impl Iterator<Item = &'a LaneAddress>,
) -> BTreeMap<GroupKey, BTreeSet<ProcessId>> {
    let mut users = BTreeMap::<_, BTreeSet<_>>::new();
    for place in places.filter(|place| !place.is_sensor()) {
        let users = users.entry(place.group).or_default();
        if let LaneKey::Stream(process, _) | LaneKey::Queue(process, _) = place.lane {
            users.insert(process);
        }
    }
    users
}

/// Assigns unique pids and tids. Viewers would merge equal ids from different hosts, containers or
/// runs, and they treat 0 as the kernel's idle task.
#[derive(Default)]
pub struct Numbers {
    real: FxHashSet<u32>,
    made_up: u32,
}

/// Above Linux's `PID_MAX_LIMIT`. Viewers print the id after the name, where a small number would
/// look like a device number.
const FIRST_MADE_UP: u32 = 9_000_000;

impl Numbers {
    /// The main thread's tid is its process's pid.
    pub fn claim_thread(&mut self, pid: u32, thread: u32) -> u32 {
        if thread == pid && pid < FIRST_MADE_UP { pid } else { self.claim(Some(thread)) }
    }

    pub fn claim(&mut self, real: Option<u32>) -> u32 {
        let usable = |real: &u32| (1..FIRST_MADE_UP).contains(real) && self.real.insert(*real);
        real.filter(usable).unwrap_or_else(|| {
            self.made_up += 1;
            FIRST_MADE_UP + self.made_up
        })
    }
}

pub struct Naming<'a> {
    catalog: &'a Catalog,
    several_hosts: bool,
    aliases: FxHashMap<GpuId, Vec<&'a Aliases>>,
}

impl<'a> Naming<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        let of_gpus = catalog.gpus().map(|(_, entry)| &entry.gpu.host);
        let of_processes = catalog.processes().map(|(_, process)| &process.host);
        let hosts: BTreeSet<_> = of_gpus.chain(of_processes).flatten().collect();
        let mut aliases = FxHashMap::<_, Vec<_>>::default();
        catalog.aliases.iter().for_each(|it| aliases.entry(it.gpu).or_default().push(it));
        Self { catalog, several_hosts: hosts.len() > 1, aliases }
    }

    /// `GPU 0000:e3:00.0 (gfx90a, node 8) on n1, HIP device 0, AMD Instinct MI210`
    pub fn gpu(&self, gpu: GpuId) -> String {
        let entry = &self.catalog[gpu];
        let aliases = || self.aliases.get(&gpu).into_iter().flatten();
        let parts = [
            Some(self.on_host(entry.label(), &entry.gpu.host)),
            device_numbers("HIP", aliases().filter_map(|aliases| aliases.hip)),
            device_numbers("CUDA", aliases().filter_map(|aliases| aliases.cuda)),
            entry.gpu.name.clone(),
            (entry.identity != Identity::Exact)
                .then(|| format!("identity {}", entry.identity.word())),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    /// `process 4711 (train.py) on n1, rank 3`
    pub fn process(&self, process: ProcessId) -> String {
        let process = &self.catalog[process];
        let rank = process.rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
        self.on_host(process.label(), &process.host) + &rank
    }

    fn on_host(&self, label: String, host: &Option<String>) -> String {
        match host {
            Some(host) if self.several_hosts => format!("{label} on {host}"),
            _ => label,
        }
    }

    pub fn lane(&self, lane: LaneKey, is_shared: bool) -> String {
        let (name, process) = match lane {
            LaneKey::Track(_, name, _) => return name.to_owned(),
            LaneKey::Notes => return "notes".to_owned(),
            LaneKey::Idle => return "no work".to_owned(),
            LaneKey::Untimed => return "work without times".to_owned(),
            LaneKey::Thread(thread) => return format!("thread {thread}"),
            LaneKey::Stack(thread) => return format!("stack of thread {thread}"),
            LaneKey::LooseRanges(thread) => return format!("ranges of thread {thread}"),
            LaneKey::Sensor(quantity, None) => return quantity.title().to_owned(),
            LaneKey::Sensor(quantity, Some(process)) => {
                return format!("{} by {}", quantity.title(), self.catalog[process].label());
            }
            LaneKey::Stream(process, stream) => (format!("stream {stream}"), process),
            LaneKey::Queue(process, Some(queue)) => (format!("queue {queue}"), process),
            LaneKey::Queue(process, None) => ("unknown queue".to_owned(), process),
        };
        if is_shared { format!("{name} of {}", self.catalog[process].label()) } else { name }
    }
}

/// `HIP device 0`, or `HIP device 0 or 3` where processes disagree.
fn device_numbers(
    runtime: &str,
    numbers: impl Iterator<Item = impl Ord + ToString>,
) -> Option<String> {
    let numbers: Vec<_> = BTreeSet::from_iter(numbers).iter().map(ToString::to_string).collect();
    (!numbers.is_empty()).then(|| format!("{runtime} device {}", numbers.join(" or ")))
}
