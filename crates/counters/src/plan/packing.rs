//! Packs events into passes. Here an event is an index, and a block is a pool of slots.
//!
//! Only bundles, which are events that must or should share a pass, need a search. Single events go
//! in any free slot, so it is enough that each pool keeps as many slots free as they need.

use std::cmp::Reverse;

use indexmap::IndexSet;

/// How many placements a search tries: to save a pass, and to make room for one more ratio.
const STEPS_FOR_A_PASS: usize = 20_000;
const STEPS_FOR_A_RATIO: usize = 300;

/// The indices of events that share a pass.
pub(super) type Bundle = Vec<usize>;

#[derive(Debug, Default)]
pub(super) struct Problem {
    /// For each event, its pool.
    pub pool_of: Vec<usize>,
    /// For each pool, its slots in one pass.
    pub slots: Vec<usize>,
}

/// Events in passes. An event may be in several.
pub(super) struct Packing<'p> {
    problem: &'p Problem,
    /// By pass and event: how many bundles put it there.
    uses: Vec<Vec<u32>>,
    /// By pass and pool.
    free: Vec<Vec<usize>>,
    /// By event: in how many passes it is.
    copies: Vec<u32>,
    /// By pool: the slots that will be left once every event is in some pass.
    spare: Vec<usize>,
}

impl Problem {
    /// No plan has fewer passes.
    pub fn lower_bound(&self) -> usize {
        let passes =
            self.slots.iter().enumerate().map(|(pool, n)| self.events_in(pool).div_ceil(*n));
        passes.max().unwrap_or(0).max(1)
    }

    /// A pool in which `bundle` needs more slots than one pass has, and how many it needs.
    pub fn overflow(&self, bundle: &Bundle) -> Option<(usize, usize)> {
        let need = |pool| bundle.iter().filter(|event| self.pool_of[**event] == pool).count();
        (0..self.slots.len())
            .map(|pool| (pool, need(pool)))
            .find(|(pool, n)| *n > self.slots[*pool])
    }

    /// Packs `required` into the fewest passes that the search finds, then adds as many of `wished`
    /// as fit, in order. No bundle may overflow a pass.
    pub fn solve<'b>(
        &self,
        required: impl Iterator<Item = &'b Bundle>,
        wished: impl Iterator<Item = &'b Bundle>,
    ) -> Packing<'_> {
        let distinct: IndexSet<_> = required.filter(|bundle| bundle.len() > 1).collect();
        let mut kept = Vec::from_iter(distinct);
        let mut passes = self.lower_bound();
        // With a pass for each bundle on top of the bound, the first try succeeds.
        let mut packing = loop {
            match self.search(&mut kept, passes, STEPS_FOR_A_PASS) {
                Some(packing) => break packing,
                None => passes += 1,
            }
        };
        for bundle in wished {
            if kept.contains(&bundle) {
                continue;
            }
            kept.push(bundle);
            if let Some(pass) = packing.choices(bundle).first() {
                packing.add(bundle, *pass);
            } else if let Some(other) = self.search(&mut kept, passes, STEPS_FOR_A_RATIO) {
                packing = other;
            } else {
                kept.retain(|other| *other != bundle);
            }
        }
        for event in 0..self.pool_of.len() {
            if let Some(pass) = packing.choices(&[event]).first() {
                packing.add(&[event], *pass);
            }
        }
        packing
    }

    fn events_in(&self, pool: usize) -> usize {
        self.pool_of.iter().filter(|other| **other == pool).count()
    }

    fn search(&self, bundles: &mut [&Bundle], passes: usize, steps: usize) -> Option<Packing<'_>> {
        let spare =
            self.slots.iter().enumerate().map(|(pool, n)| n * passes - self.events_in(pool));
        let mut packing = Packing {
            problem: self,
            uses: vec![vec![0; self.pool_of.len()]; passes],
            free: vec![self.slots.clone(); passes],
            copies: vec![0; self.pool_of.len()],
            spare: spare.collect(),
        };
        bundles.sort_by_key(|bundle| Reverse(bundle.len()));
        let mut steps = steps + bundles.len();
        packing.place(bundles, &mut steps).then_some(packing)
    }
}

impl Packing<'_> {
    /// The events of each pass, in the order of their numbers.
    pub fn passes(&self) -> Vec<Bundle> {
        let events = |uses: &Vec<u32>| (0..uses.len()).filter(|event| uses[*event] > 0).collect();
        self.uses.iter().map(events).collect()
    }

    /// Depth-first search with an explicit stack, since a request may have any number of bundles.
    fn place(&mut self, bundles: &[&Bundle], steps: &mut usize) -> bool {
        // For each placed bundle, the passes left to try. The bundle is currently in the first of
        // them.
        let mut placed: Vec<Vec<usize>> = Vec::new();
        while let Some(next) = bundles.get(placed.len()) {
            let mut choices = self.choices(next);
            while choices.is_empty() {
                let Some(earlier) = placed.pop() else { return false };
                choices = earlier;
                self.remove(bundles[placed.len()], choices.remove(0));
            }
            let Some(left) = steps.checked_sub(1) else { return false };
            *steps = left;
            self.add(bundles[placed.len()], choices[0]);
            placed.push(choices);
        }
        true
    }

    /// The passes that have room for `bundle`, cheapest first by [`cost`](Self::cost).
    fn choices(&self, bundle: &[usize]) -> Vec<usize> {
        let is_empty = |pass: &usize| self.free[*pass] == self.problem.slots;
        // Empty passes are all alike.
        let first_empty = (0..self.uses.len()).find(is_empty);
        let passes = (0..self.uses.len()).filter(|p| !is_empty(p) || Some(*p) == first_empty);
        let mut costs: Vec<_> = passes.filter_map(|p| Some((self.cost(bundle, p)?, p))).collect();
        costs.sort_unstable();
        if let Some(((_, 0), _)) = costs.first() {
            costs.truncate(1);
        }
        costs.into_iter().map(|(_, pass)| pass).collect()
    }

    /// If `bundle` fits in `pass`: a penalty for the events that it repeats from other passes, and
    /// the number of events that it adds.
    fn cost(&self, bundle: &[usize], pass: usize) -> Option<(usize, usize)> {
        let (mut free, mut spare) = (self.free[pass].clone(), self.spare.clone());
        let (mut repeated, mut added) = (0, 0);
        for &event in bundle.iter().filter(|event| self.uses[pass][**event] == 0) {
            let pool = self.problem.pool_of[event];
            free[pool] = free[pool].checked_sub(1)?;
            added += 1;
            if self.copies[event] > 0 {
                // A slot is expensive when few are spare.
                repeated += 1 + 64 / spare[pool].max(1);
                spare[pool] = spare[pool].checked_sub(1)?;
            }
        }
        Some((repeated, added))
    }

    fn add(&mut self, bundle: &[usize], pass: usize) {
        for &event in bundle {
            if self.uses[pass][event] == 0 {
                let pool = self.problem.pool_of[event];
                self.free[pass][pool] -= 1;
                self.spare[pool] -= usize::from(self.copies[event] > 0);
                self.copies[event] += 1;
            }
            self.uses[pass][event] += 1;
        }
    }

    fn remove(&mut self, bundle: &[usize], pass: usize) {
        for &event in bundle {
            self.uses[pass][event] -= 1;
            if self.uses[pass][event] == 0 {
                let pool = self.problem.pool_of[event];
                self.copies[event] -= 1;
                self.spare[pool] += usize::from(self.copies[event] > 0);
                self.free[pass][pool] += 1;
            }
        }
    }
}
