//! Named sets of counters. Most are what some panels of `wavetap metrics` need.

use serde::Serialize;

use crate::resolve::accumulator_suffix;
use crate::{Catalogue, Event, metrics};

/// A name for several counters. Which they are depends on the architecture.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Set {
    /// Such as `roofline`.
    pub name: &'static str,
    /// What it is for.
    pub description: &'static str,
    /// The counter names, as profiles store them.
    pub counters: Vec<String>,
}

/// What a set is made of.
#[derive(Clone, Copy)]
pub(crate) enum Content<'w> {
    /// What the metrics, tables or panels with these ids need.
    Metrics(&'static [&'static str]),
    /// What the metric, table or panel with this id needs.
    Id(&'w str),
    AllMetrics,
    Roofline,
    AllHardware,
}

/// Each panel is a set as well.
const SETS: [(&str, &str, Content); 9] = [
    ("speed-of-light", "How near each unit comes to its peak", Content::Id("sol")),
    ("roofline", "Arithmetic by data type, and bytes at each level", Content::Roofline),
    (
        "memory",
        "Traffic, hit rates and stalls from the vector L1 to memory",
        Content::Metrics(&[
            "l1.summary",
            "l1.traffic",
            "l1.to_l2",
            "l1.stalls",
            "l2",
            "fabric",
            "sol.memory_bandwidth",
        ]),
    ),
    (
        "cache",
        "Hit rate and bandwidth of each cache",
        Content::Metrics(&[
            "sol.l1_hit_rate",
            "sol.l1_bandwidth",
            "sol.l2_hit_rate",
            "sol.l2_bandwidth",
            "sol.sl1_hit_rate",
            "sol.sl1_bandwidth",
            "sol.il1_hit_rate",
            "sol.il1_bandwidth",
        ]),
    ),
    (
        "compute",
        "Arithmetic, its pipelines and the instruction mix",
        Content::Metrics(&[
            "compute",
            "mix",
            "sol.valu_busy",
            "sol.salu_busy",
            "sol.valu_issue",
            "sol.active_lanes",
        ]),
    ),
    (
        "occupancy",
        "Resident waves, what they wait for, and what keeps more from starting",
        Content::Metrics(&["wave", "spi", "sol.occupancy", "sol.active_cus"]),
    ),
    (
        "lds",
        "Bandwidth, latency and bank conflicts of the local data share",
        Content::Metrics(&["lds", "sol.lds_conflict_time", "sol.lds_conflict_share"]),
    ),
    ("full", "Every metric, and the roofline", Content::AllMetrics),
    ("all", "Every hardware counter", Content::AllHardware),
];

/// The divisors for per-wave and per-cycle normalisation.
const NORMALISERS: [&str; 2] = ["SQ_WAVES", "GRBM_GUI_ACTIVE"];

/// The roofline's arithmetic is every counter whose name starts with one of these.
const ROOFLINE_WORK: [&str; 6] = [
    "SQ_INSTS_VALU_ADD_",
    "SQ_INSTS_VALU_MUL_",
    "SQ_INSTS_VALU_FMA_",
    "SQ_INSTS_VALU_TRANS_",
    "SQ_INSTS_VALU_INT",
    "SQ_INSTS_VALU_MFMA_MOPS_",
];
const ROOFLINE_TRAFFIC: [&str; 14] = [
    "SQ_LDS_IDX_ACTIVE",
    "SQ_LDS_BANK_CONFLICT",
    "TCP_TOTAL_CACHE_ACCESSES_sum",
    "TCP_TCC_READ_REQ_sum",
    "TCP_TCC_WRITE_REQ_sum",
    "TCP_TCC_ATOMIC_WITH_RET_REQ_sum",
    "TCP_TCC_ATOMIC_WITHOUT_RET_REQ_sum",
    "TCC_EA_RDREQ_sum",
    "TCC_EA_RDREQ_32B_sum",
    "TCC_EA_RDREQ_64B_sum",
    "TCC_EA_RDREQ_128B_sum",
    "TCC_EA_WRREQ_sum",
    "TCC_EA_WRREQ_64B_sum",
    "TCC_BUBBLE_sum",
];
/// For GPUs that count no arithmetic, whose traffic these two cover.
const ROOFLINE_SIZES: [&str; 2] = ["FETCH_SIZE", "WRITE_SIZE"];
/// RDNA 4 has no `WRITE_SIZE`, and up to ROCm 7.2 a `FETCH_SIZE` without the reads of 256 bytes.
const RDNA4_TRAFFIC: [&str; 6] = [
    "GL2C_EA_RDREQ_sum",
    "GL2C_EA_RDREQ_32B_sum",
    "GL2C_EA_RDREQ_64B_sum",
    "GL2C_EA_RDREQ_128B_sum",
    "GL2C_EA_WRREQ_sum",
    "GL2C_EA_WRREQ_64B_sum",
];

/// A metric for which the architecture has every counter.
pub(crate) struct Metric {
    pub id: String,
    pub events: Vec<Event>,
    /// Its id, and those of its panel and table.
    goes_by: [String; 3],
    pub counters: Vec<String>,
    per_channel: bool,
}

impl Metric {
    pub fn new(need: metrics::Need, table: &str, events: Vec<Event>) -> Self {
        Self {
            id: need.id.to_string(),
            events,
            goes_by: [&*need.id, need.panel, table].map(str::to_owned),
            counters: need.counters,
            per_channel: need.per_channel,
        }
    }
}

impl Catalogue {
    /// The sets that have counters on this architecture.
    pub fn sets(&self) -> Vec<Set> {
        let is_nvidia = crate::nvidia::is_nvidia(&self.arch);
        let metrics = if is_nvidia { self.nvidia_metrics() } else { self.measurable_metrics() };
        let sets = all().map(|(name, description, content)| Set {
            name,
            description,
            counters: match is_nvidia {
                true => self.nvidia_set(name, content, &metrics),
                false => self.set_counters(content, &metrics),
            },
        });
        sets.filter(|set| !set.counters.is_empty()).collect()
    }

    /// The speed-of-light metrics come first, so they have priority for being kept in one pass.
    pub(super) fn measurable_metrics(&self) -> Vec<Metric> {
        let definitions = metrics::MetricSet::for_arch(&self.arch).unwrap_or_default();
        let metric = |need: metrics::Need| {
            let events = need.counters.iter().map(|name| self.events(name).ok());
            let table = definitions.get(&need.id)?.table;
            let events = events.collect::<Option<Vec<_>>>()?.concat();
            Some(Metric::new(need, table, events))
        };
        metrics::needs(&self.arch).into_iter().filter_map(metric).collect()
    }

    pub(super) fn set_counters(&self, content: Content, metrics: &[Metric]) -> Vec<String> {
        let needed = self.needed_by(metrics.iter().filter(|metric| content.has(metric)));
        let mut names = match content {
            Content::Metrics(_) | Content::Id(_) => needed,
            Content::AllMetrics | Content::Roofline => [needed, self.roofline()].concat(),
            Content::AllHardware => {
                let hardware = self.counters().filter(|counter| !counter.is_derived());
                let names = hardware.map(|counter| counter.name.clone());
                names.filter(|name| accumulator_suffix(name).is_none()).collect()
            }
        };
        let mut seen = std::collections::HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        names
    }

    fn needed_by<'m>(&self, metrics: impl Iterator<Item = &'m Metric>) -> Vec<String> {
        let mut names = Vec::new();
        for metric in metrics {
            for name in &metric.counters {
                let block = self.hardware(name).filter(|_| metric.per_channel).map(|(_, b)| b);
                match block.filter(|block| block.instances > Some(1)).and_then(|b| self.channels(b))
                {
                    Some(channels) => names.extend((0..channels).map(|n| format!("{name}[{n}]"))),
                    None => names.push(name.clone()),
                }
            }
        }
        if !names.is_empty() {
            names.extend(NORMALISERS.map(str::to_owned));
        }
        names
    }

    fn roofline(&self) -> Vec<String> {
        // gfx1250 counts the writes that leave L2 but not their sizes, so its traffic is unknown.
        if self.get("GL2C_EA_WRREQ").is_some() && self.get("GL2C_EA_WRREQ_64B").is_none() {
            return Vec::new();
        }
        let is_work = |name: &&str| ROOFLINE_WORK.iter().any(|start| name.starts_with(start));
        let hardware = self.counters().filter(|counter| !counter.is_derived());
        let mut names: Vec<_> = hardware.map(|counter| &*counter.name).filter(is_work).collect();
        if self.get("GL2C_EA_RDREQ_256B").is_some() {
            names.extend(RDNA4_TRAFFIC);
        } else if names.is_empty() {
            names.extend(ROOFLINE_SIZES);
        }
        let listed = |name: &str| {
            let spellings = [name.to_owned(), name.replacen("TCC_EA_", "TCC_EA0_", 1)];
            spellings.into_iter().find(|name| self.get(name).is_some())
        };
        names.into_iter().chain(ROOFLINE_TRAFFIC).filter_map(listed).collect()
    }
}

/// The names of all sets, whether or not a GPU has their counters.
pub(crate) fn names<'n>() -> impl Iterator<Item = &'n str> {
    all().map(|(name, ..)| -> &'n str { name })
}

impl<'w> Content<'w> {
    /// The set called `word`, or the metrics with that id.
    pub fn named(word: &'w str, metrics: &[Metric]) -> Option<Self> {
        let set = all().find(|(name, ..)| name.eq_ignore_ascii_case(&word.replace('_', "-")));
        let id = || Some(Self::Id(word)).filter(|id| metrics.iter().any(|metric| id.has(metric)));
        set.map(|(.., content)| content).or_else(id)
    }

    /// Whether the set includes `metric`.
    pub fn has(self, metric: &Metric) -> bool {
        let goes_by = |id: &str| metric.goes_by.iter().any(|own| own == id);
        match self {
            Self::Metrics(ids) => ids.iter().any(|id| goes_by(id)),
            Self::Id(id) => goes_by(id),
            Self::AllMetrics => true,
            Self::Roofline | Self::AllHardware => false,
        }
    }
}

fn all() -> impl Iterator<Item = (&'static str, &'static str, Content<'static>)> {
    let panels = metrics::panels().into_iter().filter(|p| SETS.iter().all(|set| set.0 != p.id));
    SETS.into_iter().chain(panels.map(|panel| (panel.id, panel.title, Content::Id(panel.id))))
}
