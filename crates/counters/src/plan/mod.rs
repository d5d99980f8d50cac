//! Which events to count in which run of a program.

mod packing;
mod request;
pub(crate) mod sets;

use std::fmt;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::counter::EventKey;
use crate::{Catalogue, Event, NameError};
use packing::{Bundle, Problem};
pub use sets::Set;

/// The passes that collect some counters on one GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Plan {
    /// At least one.
    pub passes: Vec<Pass>,
    /// A lower bound on the passes: what the busiest block would need if no two events had to share
    /// a pass.
    pub fewest_possible: usize,
    /// The metrics whose counters do not all fit in one pass.
    pub split: Vec<Split>,
}

/// One run of the program.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Pass {
    /// In the order of their slots: an accumulator comes right after its level.
    pub events: Vec<Event>,
    /// The counters that can be computed from these events alone. Other passes may give some of
    /// them too.
    pub values: Vec<String>,
}

/// A metric whose counters come from several runs, so it is only as reliable as the runs are alike.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Split {
    /// The metric's id.
    pub name: String,
    pub reason: String,
}

/// Why there is no plan.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    #[error("no counter was named")]
    Empty,
    /// A word is neither a set nor a counter.
    #[error(
        "{arch} has no counter or set {name:?}; {}`wavetap counters --arch {arch}` lists them",
        suggestion.as_ref().map(|name| format!("did you mean {name}? ")).unwrap_or_default()
    )]
    Unknown {
        name: String,
        arch: String,
        /// The most similar known name, if any is close.
        suggestion: Option<String>,
    },
    /// A counter or a set is known, but cannot be collected on this architecture.
    #[error("{name} cannot be counted on {arch}: {reason}")]
    Impossible { name: String, arch: String, reason: String },
    /// A derived counter needs more slots than a pass has.
    #[error(
        "{name} does not fit in one pass: {reason}; request the counters in its formula instead"
    )]
    TooLarge {
        name: String,
        /// Which slots it lacks.
        reason: String,
    },
}

impl Event {
    /// The event number and `aqlprofile_accumulation_type_t` for this event in `pass`. For an
    /// accumulator, aqlprofile takes the level counter and how to sum it, and picks the accumulator
    /// itself.
    pub fn selection(&self, pass: &[Self]) -> (u32, u32) {
        match pass.iter().find(|it| Some(&it.name) == self.integrates.as_ref()) {
            Some(level) => (level.id, if self.name.ends_with("_LOW_RES") { 1 } else { 2 }),
            None => (self.id, 0),
        }
    }
}

impl Catalogue {
    /// Plans the counters and named sets in `words`, in as few passes as it can.
    ///
    /// A derived counter gets all its events in one pass, and so does each metric of a set that
    /// fits in one. Any other metric that can be computed from the counters does too, if that takes
    /// no extra pass. The remaining metrics are listed in [`Plan::split`].
    pub fn plan(&self, words: &[impl AsRef<str>]) -> Result<Plan, PlanError> {
        if crate::nvidia::is_nvidia(&self.arch) {
            return self.nvidia_plan(words);
        }
        let metrics = self.measurable_metrics();
        let request::Request { names, sets } = request::read(self, words, &metrics)?;
        let mut slots = Slots::default();
        let mut required = Vec::new();
        for name in &names {
            let events = self.events(name).map_err(|error| self.refusal(name, error))?;
            let bundle = slots.claim(self, events);
            if let Some(reason) = slots.overflow(&bundle) {
                return Err(PlanError::TooLarge { name: name.clone(), reason });
            }
            required.push(bundle);
        }
        let ratios = metrics.iter().filter_map(|m| Some((m, slots.claimed(&m.events)?)));
        let ratios: Vec<_> = ratios.filter(|(_, ratio)| ratio.len() > 1).collect();
        let fitting = ratios.iter().filter(|(_, ratio)| slots.overflow(ratio).is_none());
        let (asked, implied): (Vec<_>, Vec<_>) =
            fitting.partition(|(metric, _)| sets.iter().any(|set| set.has(metric)));
        let together = required.iter().chain(asked.iter().map(|(_, ratio)| ratio));
        let wished = implied.iter().map(|(_, ratio)| ratio);
        let passes = slots.problem.solve(together, wished).passes();

        let holds = |pass: &Bundle, bundle: &Bundle| bundle.iter().all(|each| pass.contains(each));
        let pass = |(index, pass): (usize, &Bundle)| {
            // A counter that is only a size of the GPU needs no event, so only the first pass lists
            // it.
            let values = names.iter().zip(&required);
            let values = values.filter(|(_, b)| holds(pass, b) && (index == 0 || !b.is_empty()));
            Pass { events: slots.events(pass), values: values.map(|(n, _)| n.clone()).collect() }
        };
        let split =
            ratios.iter().filter(|(_, ratio)| !passes.iter().any(|pass| holds(pass, ratio)));
        let split = split.map(|(metric, ratio)| Split {
            name: metric.id.clone(),
            reason: slots.overflow(ratio).unwrap_or("it would take another pass".to_owned()),
        });
        Ok(Plan {
            passes: passes.iter().enumerate().map(pass).collect(),
            fewest_possible: slots.problem.lower_bound(),
            split: split.collect(),
        })
    }

    fn refusal(&self, name: &str, error: NameError) -> PlanError {
        let (name, arch) = (name.to_owned(), self.arch.clone());
        match error {
            NameError::Unknown(_) => {
                PlanError::Unknown { suggestion: self.suggest(&name), name, arch }
            }
            error => PlanError::Impossible { name, arch, reason: error.to_string() },
        }
    }
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.reason)
    }
}

/// Assigns indices to the events of a request and the slot pools that they use, for [`packing`].
#[derive(Default)]
struct Slots {
    problem: Problem,
    pools: IndexSet<Pool>,
    claims: IndexMap<(Pool, EventKey), Event>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Pool {
    Block(String),
    /// The one slot that comes after this level, which only one of its accumulators can have.
    After(String),
}

impl Slots {
    fn claim(&mut self, catalogue: &Catalogue, events: Vec<Event>) -> Bundle {
        let mut bundle = Bundle::new();
        for event in events {
            for pool in pools(&event) {
                let (pool_index, is_new) = self.pools.insert_full(pool.clone());
                if is_new {
                    let block =
                        catalogue.block(&event.block).filter(|_| matches!(pool, Pool::Block(_)));
                    self.problem.slots.push(block.map_or(1, |block| block.slots as usize));
                }
                let claim = self.claims.entry((pool, event.key()));
                bundle.push(claim.index());
                claim.or_insert_with(|| {
                    self.problem.pool_of.push(pool_index);
                    event.clone()
                });
            }
        }
        bundle.sort_unstable();
        bundle
    }

    /// The bundle of `events`, if the request has them all.
    fn claimed(&self, events: &[Event]) -> Option<Bundle> {
        let claims = events.iter().flat_map(|event| pools(event).map(|pool| (pool, event.key())));
        let bundle = claims.map(|claim| self.claims.get_index_of(&claim));
        let mut bundle = bundle.collect::<Option<Bundle>>()?;
        bundle.sort_unstable();
        bundle.dedup();
        Some(bundle)
    }

    fn overflow(&self, bundle: &Bundle) -> Option<String> {
        let (pool, needed) = self.problem.overflow(bundle)?;
        Some(match &self.pools[pool] {
            Pool::Block(block) => {
                format!(
                    "it needs {needed} slots of {block}, which has {}",
                    self.problem.slots[pool]
                )
            }
            Pool::After(level) => format!("it integrates {level} at both resolutions"),
        })
    }

    /// The events of a pass, sorted by block, with each accumulator right after its level.
    fn events(&self, pass: &Bundle) -> Vec<Event> {
        let claims = pass.iter().filter_map(|claim| self.claims.get_index(*claim));
        let in_blocks = claims.filter(|((pool, _), _)| matches!(pool, Pool::Block(_)));
        let mut events: Vec<_> = in_blocks.map(|(_, event)| event.clone()).collect();
        events.sort_by_cached_key(|event| {
            let level = event.integrates.as_ref().unwrap_or(&event.name);
            (event.block.clone(), level.clone(), event.integrates.is_some())
        });
        events
    }
}

fn pools(event: &Event) -> impl Iterator<Item = Pool> + use<> {
    [Pool::Block(event.block.clone())].into_iter().chain(event.integrates.clone().map(Pool::After))
}
