//! PyTorch's operators, and the work that each asked for.

use rustc_hash::FxHashMap;
use wavetap_profile::{Caller, Range};
use wavetap_wire::log;

use super::{Recording, time};

/// How many callers to keep: more than CUPTI or a queue can buffer between a call and its work.
pub const KEPT: usize = 1 << 18;

/// Callers by correlation id. A call may produce any amount of work, so entries expire only by age.
#[derive(Default)]
pub struct Callers {
    recent: FxHashMap<u64, Caller>,
    older: FxHashMap<u64, Caller>,
    /// Callers captured into graphs. They never expire, since a graph can be launched at any time.
    captured: FxHashMap<u64, Caller>,
}

impl Callers {
    /// A graph's work belongs to the operator that was captured, or else to the one that launched
    /// it.
    pub fn of(&self, work: &log::Work) -> Caller {
        let captured = work.node.and_then(|node| self.captured.get(&node.captured));
        let find = |call| self.recent.get(&call).or_else(|| self.older.get(&call));
        captured.or_else(|| work.correlation.and_then(find)).copied().unwrap_or_default()
    }
}

impl Recording<'_, '_> {
    pub(super) fn add_caller(&mut self, logged: &log::Caller) -> Option<()> {
        let (operator, shapes) = (self.name(logged.operator)?, self.optional_name(logged.shapes)?);
        let inputs = self.optional_name(logged.inputs)?;
        let caller = Caller { operator: Some(operator), shapes, inputs, step: None };
        let Callers { recent, older, captured } = &mut self.callers;
        if logged.is_captured {
            captured.insert(logged.correlation, caller);
        }
        if recent.len() == KEPT {
            *older = std::mem::take(recent);
        }
        recent.insert(logged.correlation, caller);
        Some(())
    }

    pub(super) fn add_operator(&mut self, logged: &log::Operator) -> Option<()> {
        self.add_range(Range {
            process: self.process,
            thread: logged.thread,
            name: self.name(logged.name)?,
            start_ns: time(logged.start),
            end_ns: time(logged.start.saturating_add(logged.duration)),
            depth: Some(logged.depth),
        });
        Some(())
    }
}
