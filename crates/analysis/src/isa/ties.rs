//! Matches each wait to the earlier instructions that it waits for, on any path that was taken.

use std::hash::Hash;

use rustc_hash::FxHashSet;
use wavetap_profile::Instruction;

use super::flow::Flow;
use super::meaning::sass::{Sass, Scoreboard};
use super::meaning::{Counter, Family, Kind, Meaning};

/// The most instructions that the searches of one listing may visit. Real kernels need a thousandth
/// of this.
const MOST_STEPS: u64 = 200_000_000;

/// For each instruction, the indices of the instructions that it waits for, in listing order.
/// `None` if the search exceeds [`MOST_STEPS`].
pub fn of(
    family: Family,
    rows: &[Instruction],
    meanings: &[Meaning],
    flow: &Flow,
) -> Option<Vec<Vec<usize>>> {
    let mut search = Search { flow, steps: 0, found: Vec::new() };
    let code: Vec<_> = match family {
        Family::Sass => {
            rows.iter().map(|row| Sass::new(row.text.as_deref().unwrap_or(""))).collect()
        }
        _ => Vec::new(),
    };
    let mut ties = |(at, row): (usize, &Instruction)| {
        if [Kind::Wait, Kind::End].contains(&meanings[at].kind) && row.hits != Some(0) {
            for &(counter, count) in &meanings[at].awaits {
                search.in_order(at, meanings, counter, count);
                if count == 0 {
                    search.out_of_order(at, meanings, counter);
                }
            }
        }
        for reason in row.stall_reasons.iter().filter(|_| family == Family::Sass) {
            match &*reason.reason {
                "long_scoreboard" => search.producers(at, &code, Scoreboard::Long),
                "short_scoreboard" => search.producers(at, &code, Scoreboard::Short),
                _ => {}
            }
        }
        let mut found = std::mem::take(&mut search.found);
        found.retain(|tied| meanings[at].kind != Kind::End || meanings[*tied].kind == Kind::Store);
        found.sort_unstable();
        found.dedup();
        (search.steps < MOST_STEPS).then_some(found)
    };
    rows.iter().enumerate().map(&mut ties).collect()
}

struct Search<'a> {
    flow: &'a Flow,
    steps: u64,
    found: Vec<usize>,
}

impl Search<'_> {
    /// Goes back from `start` along every path. `step` sees each instruction with the state after
    /// it, and gives the state before it, or `None` to give up that path.
    fn walk_back<State: Copy + Eq + Hash>(
        &mut self,
        start: usize,
        state: State,
        mut step: impl FnMut(usize, State, &mut Vec<usize>) -> Option<State>,
    ) {
        let (flow, mut seen) = (self.flow, FxHashSet::default());
        let mut pending = vec![(flow.block_of[start], start, state)];
        while let Some((block, end, state)) = pending.pop().filter(|_| self.steps < MOST_STEPS) {
            let before = (flow.blocks[block].rows.start..end).rev().try_fold(state, |state, at| {
                self.steps += 1;
                step(at, state, &mut self.found)
            });
            let Some(state) = before else { continue };
            let unseen = flow.before(block).filter(|earlier| seen.insert((*earlier, state)));
            pending.extend(unseen.map(|earlier| (earlier, flow.blocks[earlier].rows.end, state)));
        }
    }

    /// These instructions finish in order, so a wait for `count` covers all but the newest `count`
    /// of them, except those that an earlier wait already covered.
    fn in_order(&mut self, wait: usize, meanings: &[Meaning], counter: Counter, count: u32) {
        // The state is how many more instructions are too new to be waited for, and how many more
        // may still be outstanding.
        self.walk_back(wait, (count, None), |at, (mut newer, mut unfinished), found| {
            let meaning = &meanings[at];
            if let Some(left) = awaited(meaning, counter) {
                unfinished = Some(unfinished.map_or(left, |known: u32| known.min(left)));
            } else if meaning.raises.contains(&counter) && !meaning.is_unordered {
                found.extend((newer == 0).then_some(at));
                (newer, unfinished) = (newer.saturating_sub(1), unfinished.map(|left| left - 1));
            }
            unfinished.is_none_or(|left| left > newer).then_some((newer, unfinished))
        });
    }

    /// Only a wait for 0 guarantees that a scalar load or a flat access has finished.
    fn out_of_order(&mut self, wait: usize, meanings: &[Meaning], counter: Counter) {
        self.walk_back(wait, (), |at, (), found| {
            let meaning = &meanings[at];
            found.extend((meaning.is_unordered && meaning.raises.contains(&counter)).then_some(at));
            (awaited(meaning, counter) != Some(0)).then_some(())
        });
    }

    /// A warp stalls at the first instruction that touches the register of a slow result.
    fn producers(&mut self, consumer: usize, code: &[Sass<'_>], scoreboard: Scoreboard) {
        for register in code[consumer].registers() {
            self.walk_back(consumer, (), |at, (), found| {
                let fills = |(own, registers): (Scoreboard, std::ops::Range<u32>)| {
                    own == scoreboard && registers.contains(&register)
                };
                found.extend(code[at].result().is_some_and(fills).then_some(at));
                let touches = code[at].registers().any(|it| it == register);
                (!touches || code[at].is_predicated).then_some(())
            });
        }
    }
}

fn awaited(meaning: &Meaning, counter: Counter) -> Option<u32> {
    meaning.awaits.iter().find(|(own, _)| *own == counter).map(|(_, count)| *count)
}
