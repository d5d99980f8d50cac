//! The groups and lanes of a timeline: their order, names and numbers.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use rustc_hash::{FxHashMap, FxHashSet};
use wavetap_profile::{Catalog, GpuId, Identity, ProcessId, Quantity, Span};

use super::rows::Rows;
use super::{Canvas, Group, Row};

/// A lane.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub group: GroupKey,
    pub lane: LaneKey,
}

/// In order from the top.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GroupKey {
    Findings,
    Process(ProcessId),
    Gpu(GpuId),
}

/// In order from the top.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LaneKey {
    /// What wavetap has to say about the group.
    Notes,
    /// A GPU has no work.
    Idle,
    /// A GPU has only work without times.
    Untimed,
    Thread(u32),
    /// The start/stop ranges that a thread began.
    LooseRanges(u32),
    Stream(ProcessId, u32),
    Queue(ProcessId, Option<u32>),
    Track(Quantity, Option<ProcessId>),
}

impl LaneKey {
    fn is_activity(self) -> bool {
        matches!(self, Self::Thread(_) | Self::Stream(..) | Self::Queue(..))
    }
}

impl Place {
    pub fn is_track(self) -> bool {
        matches!(self.lane, LaneKey::Track(..))
    }
}

impl From<wavetap_profile::Lane> for Place {
    fn from(lane: wavetap_profile::Lane) -> Self {
        let key = match lane.stream {
            Some(stream) => LaneKey::Stream(lane.process, stream),
            None => LaneKey::Queue(lane.process, lane.queue),
        };
        Self { group: GroupKey::Gpu(lane.gpu), lane: key }
    }
}

/// The processes with work in each group that has lanes. Only a GPU has any.
pub fn users(places: &BTreeSet<Place>) -> BTreeMap<GroupKey, BTreeSet<ProcessId>> {
    let mut users = BTreeMap::<_, BTreeSet<_>>::new();
    for place in places.iter().filter(|place| !place.is_track()) {
        let users = users.entry(place.group).or_default();
        if let LaneKey::Stream(process, _) | LaneKey::Queue(process, _) = place.lane {
            users.insert(process);
        }
    }
    users
}

pub struct Lanes {
    lanes: FxHashMap<Place, Lane>,
    pub pids: BTreeMap<GroupKey, u32>,
    pub numbers: Numbers,
}

struct Lane {
    pid: u32,
    name: String,
    rank: u32,
    rows: Rows,
    /// Of each row so far.
    tids: Vec<u32>,
}

impl Lanes {
    /// Draws every group, and the first row of every lane but the tracks, which are curves.
    pub fn new(
        catalog: &Catalog,
        places: impl Iterator<Item = Place>,
        canvas: &mut impl Canvas,
    ) -> io::Result<Self> {
        let places: BTreeSet<_> = places.filter(|place| !place.is_track()).collect();
        let (users, names) = (users(&places), Naming::new(catalog));
        let mut numbers = Numbers::default();
        let mut pids = BTreeMap::new();
        for (&group, rank) in users.keys().zip(1..) {
            let (real_pid, name) = match group {
                GroupKey::Findings => (None, "Findings".to_owned()),
                GroupKey::Process(process) => (catalog[process].pid, names.process(process)),
                GroupKey::Gpu(gpu) => (None, names.gpu(gpu)),
            };
            let pid = numbers.claim(real_pid);
            pids.insert(group, pid);
            canvas.group(&Group { pid, name, rank })?;
        }

        let mut lanes = FxHashMap::default();
        for (place, rank) in places.into_iter().zip(1..) {
            let pid = pids[&place.group];
            let tid = match place.lane {
                LaneKey::Thread(thread) if thread == pid && pid < FIRST_MADE_UP => pid,
                LaneKey::Thread(thread) => numbers.claim(Some(thread)),
                _ => numbers.claim(None),
            };
            let name = names.lane(place.lane, users[&place.group].len() > 1);
            let is_activity = place.lane.is_activity();
            canvas.row(&Row {
                pid,
                tid,
                lane_name: &name,
                lane_rank: rank,
                spill: 0,
                is_activity,
            })?;
            let rows = Rows::new(matches!(place.lane, LaneKey::Thread(_)));
            lanes.insert(place, Lane { pid, name, rank, rows, tids: vec![tid] });
        }
        Ok(Self { lanes, pids, numbers })
    }

    /// The pid and tid of the row that the next slice goes on, which is drawn if it is new.
    pub fn place(
        &mut self,
        place: Place,
        span: Span,
        has_arrows: bool,
        canvas: &mut impl Canvas,
    ) -> io::Result<(u32, u32)> {
        let lane = self.lanes.get_mut(&place).expect("every subject's lane was given to `new`");
        let (pid, spill) = (lane.pid, lane.rows.place(span, has_arrows));
        if spill as usize == lane.tids.len() {
            let (tid, lane_name, lane_rank) = (self.numbers.claim(None), &lane.name, lane.rank);
            let is_activity = place.lane.is_activity();
            canvas.row(&Row { pid, tid, lane_name, lane_rank, spill, is_activity })?;
            lane.tids.push(tid);
        }
        Ok((pid, lane.tids[spill as usize]))
    }
}

/// Gives out pids and tids, each once. Viewers would merge two that different hosts, containers or
/// runs both used, and they take 0 for the kernel's idle task.
#[derive(Default)]
pub struct Numbers {
    real: FxHashSet<u32>,
    made_up: u32,
}

/// Past Linux's `PID_MAX_LIMIT`. Viewers print it after the name, where a small number would pass
/// for a device number.
const FIRST_MADE_UP: u32 = 9_000_000;

impl Numbers {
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
}

impl<'a> Naming<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        let of_gpus = catalog.gpus().map(|(_, entry)| &entry.gpu.host);
        let of_processes = catalog.processes().map(|(_, process)| &process.host);
        let hosts: BTreeSet<_> = of_gpus.chain(of_processes).flatten().collect();
        Self { catalog, several_hosts: hosts.len() > 1 }
    }

    /// `GPU 0000:e3:00.0 (gfx90a, node 8) on n1, HIP device 0, AMD Instinct MI210`
    pub fn gpu(&self, gpu: GpuId) -> String {
        let entry = &self.catalog[gpu];
        let aliases = || self.catalog.aliases.iter().filter(|aliases| aliases.gpu == gpu);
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
            LaneKey::Notes => return "notes".to_owned(),
            LaneKey::Idle => return "no work".to_owned(),
            LaneKey::Untimed => return "work without times".to_owned(),
            LaneKey::Thread(thread) => return format!("thread {thread}"),
            LaneKey::LooseRanges(thread) => return format!("ranges of thread {thread}"),
            LaneKey::Track(quantity, None) => return quantity.title().to_owned(),
            LaneKey::Track(quantity, Some(process)) => {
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
