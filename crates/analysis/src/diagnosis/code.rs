//! The evidence from a kernel's traced or sampled instructions.

use std::collections::BTreeMap;

use crate::host::Source;
use crate::isa::{Cause, DispatchCost, InstructionCost, Part};

/// The instructions of all dispatches of one kernel that were measured by the same method.
pub(crate) struct Code<'a> {
    /// The costliest dispatch.
    pub first: (&'a DispatchCost, Part<'a>),
    pub is_sass: bool,
    rows: Vec<&'a InstructionCost>,
    cost: u64,
}

/// With fewer samples, shares are too imprecise to base advice on.
const FEW_SAMPLES: u64 = 100;

impl<'a> Code<'a> {
    /// `dispatches` are in the order of [`Isa`](crate::isa::Isa).
    pub fn of(dispatches: &[(&'a DispatchCost, Part<'a>)]) -> Option<Self> {
        let first = *dispatches.first()?;
        let alike = dispatches.iter().filter(|(it, _)| it.method == first.0.method);
        let rows =
            Vec::from_iter(alike.flat_map(|(_, part)| part.instructions).filter(|it| it.ran));
        let cost = rows.iter().map(|row| row.cost).fold(0, u64::saturating_add);
        (cost > 0).then_some(Self { first, is_sass: first.0.is_sass, rows, cost })
    }

    pub fn rows(&self) -> impl Iterator<Item = &'a InstructionCost> + Clone {
        self.rows.iter().copied()
    }

    /// The sum of `weight` as a share of the kernel's cost. `None` if there are too few samples.
    pub fn share(&self, weight: impl Fn(&InstructionCost) -> f64) -> Option<f64> {
        let is_enough = self.first.0.samples.is_none() || self.cost >= FEW_SAMPLES;
        is_enough.then(|| (self.rows().map(weight).sum::<f64>() / self.cost as f64).min(1.0))
    }

    /// The share of the cost in the instructions that `is_meant` selects and in the waits for them.
    pub fn share_of(&self, is_meant: impl Fn(&InstructionCost) -> bool) -> Option<f64> {
        self.share(|row| if is_meant(row) { row.cost_with_waits() } else { 0.0 })
    }

    /// Whether so many waves are ready to issue that the stalled waves cost no time.
    pub fn hides_latency(&self) -> bool {
        const MANY_READY: f64 = 0.25;
        self.first
            .0
            .causes
            .iter()
            .any(|it| it.cause == Cause::Arbitration && it.share >= MANY_READY)
    }

    /// The source line where the selected instructions and the waits for them cost most.
    pub fn line_of(&self, is_meant: impl Fn(&InstructionCost) -> bool) -> Option<Source> {
        let mut lines = BTreeMap::<_, f64>::new();
        for row in self.rows().filter(|row| is_meant(row)) {
            if let Some(place) = &row.program_source {
                *lines.entry(place).or_default() += row.cost_with_waits();
            }
        }
        let (place, _) = lines.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let (file, line) = place.rsplit_once(':')?;
        let file = Some(file.to_owned());
        Some(Source { file, line: line.parse().ok(), function: None, library: None })
    }

    /// The ratio of ideal to actual memory transactions, if the profile has both.
    pub fn efficiency_of(&self, is_meant: impl Fn(&InstructionCost) -> bool) -> Option<f64> {
        let pair = |row: &InstructionCost| {
            Some((row.ideal_transactions? as f64, row.transactions? as f64))
        };
        let pairs = self.rows().filter(|row| is_meant(row)).filter_map(pair);
        let (ideal, made) = pairs.fold((0.0, 0.0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
        (made > 0.0).then(|| ideal / made)
    }
}
