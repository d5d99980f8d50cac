//! Runs in which counter groups rotate over the launches: rocprof-compute's iteration multiplexing,
//! and rocprofv3's `pmc_groups`.
//!
//! They are joined as for `record --rotate`. A *round* is one launch for each group, all with the
//! same kernel and grid. It becomes one row: the first launch, with the round's mean duration.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use wavetap_profile::units::{counted, listed};
use wavetap_profile::{
    Catalog, CountedDispatch, Dispatch, Event, Finding, GpuId, NameId, Severity, Span,
};

use super::Execution;

/// No tool plans more groups than this. A file with more is damaged, and its rows are not joined.
const MOST_GROUPS: usize = 256;

pub struct Rotation {
    /// For each execution, the number of its group, from 1.
    pub(super) groups: Vec<u32>,
    /// The indices of the executions of each round.
    pub(super) rounds: Vec<Vec<usize>>,
    most_groups: usize,
    /// The kernels that have no complete round.
    incomplete: BTreeSet<NameId>,
}

impl Rotation {
    /// `None` if on each GPU some execution has all the counters.
    pub(super) fn of(executions: &[Execution]) -> Option<Self> {
        let groups = groups_of(executions)?;
        let mut of_gpus = BTreeMap::<GpuId, BTreeSet<u32>>::new();
        for (execution, group) in executions.iter().zip(&groups) {
            of_gpus.entry(execution.row.dispatch.lane.gpu).or_default().insert(*group);
        }
        let most_groups = of_gpus.values().map(BTreeSet::len).max().filter(|most| *most > 1)?;

        let (mut rounds, mut turns, mut places) =
            (Vec::<Vec<usize>>::new(), FxHashMap::default(), FxHashMap::default());
        for (index, (execution, group)) in executions.iter().zip(&groups).enumerate() {
            let Dispatch { lane, kernel, grid, workgroup, .. } = execution.row.dispatch;
            let likeness = (lane.process, lane.gpu, kernel, grid, workgroup);
            let turn: &mut u64 = turns.entry((likeness, *group)).or_default();
            let place = *places.entry((likeness, *turn)).or_insert(rounds.len());
            *turn += 1;
            rounds.resize_with(rounds.len().max(place + 1), Vec::new);
            rounds[place].push(index);
        }
        let first = |round: &Vec<usize>| executions[round[0]].row.dispatch;
        let is_whole = |round: &&Vec<usize>| round.len() == of_gpus[&first(round).lane.gpu].len();
        let whole: BTreeSet<_> =
            rounds.iter().filter(is_whole).map(|it| first(it).kernel).collect();
        let incomplete =
            rounds.iter().map(|it| first(it).kernel).filter(|it| !whole.contains(it)).collect();
        Some(Self { groups, rounds, most_groups, incomplete })
    }

    pub fn findings(&self, file: &str, catalog: &Catalog) -> Vec<Finding> {
        let message = format!(
            "In {file}, {} groups of counters took turns over the launches. Launches with the same \
             kernel and grid were joined, so a metric may combine counters of different launches.",
            self.most_groups
        );
        let mut findings = vec![Finding::new(Severity::Info, "rotated", message)];
        if !self.incomplete.is_empty() {
            let names: Vec<_> = self.incomplete.iter().map(|name| &catalog.names[*name]).collect();
            let message = format!(
                "In {file}, {} launched too rarely with the same grid to collect every counter \
                 group: {}. Run for longer, or collect fewer counters.",
                counted(names.len() as u64, "kernel was", "kernels were"),
                listed(&names, 3),
            );
            findings.push(Finding::new(Severity::Warning, "passes_left_out", message));
        }
        findings
    }
}

/// The group number of each execution. An execution that lacks some of a group's counters, as after
/// a damaged row, still belongs to that group.
fn groups_of(executions: &[Execution]) -> Option<Vec<u32>> {
    let (mut sets, mut known) = (Vec::<BTreeSet<NameId>>::new(), FxHashMap::default());
    let mut own_sets = Vec::new();
    for execution in executions {
        // Equal lists of counters are shared, so their addresses tell them apart.
        let lists: Vec<_> = execution.pieces.iter().map(|(names, _)| names.as_ptr()).collect();
        own_sets.push(*known.entry(lists).or_insert_with(|| {
            let own = execution.names().collect();
            sets.iter().position(|set| *set == own).unwrap_or_else(|| {
                sets.push(own);
                sets.len() - 1
            })
        }));
        if sets.len() > MOST_GROUPS {
            return None;
        }
    }
    let group = |own: &BTreeSet<NameId>| {
        let around = sets.iter().zip(1..).filter(|(set, _)| own.is_subset(set));
        around.max_by_key(|(set, _)| set.len()).map_or(1, |(_, number)| number)
    };
    let groups: Vec<_> = sets.iter().map(group).collect();
    Some(own_sets.into_iter().map(|set| groups[set]).collect())
}

/// Merges the executions of one round into a row with their mean duration.
pub(super) fn row_of(round: &[usize], executions: &[Execution]) -> CountedDispatch {
    let mut row = executions[round[0]].row;
    let spans = round.iter().filter_map(|index| executions[*index].row.dispatch.span());
    let (total, count) = spans
        .map(Span::duration)
        .fold((0_u64, 0), |(total, count), it| (total.saturating_add(it), count + 1));
    if let Some(start) = row.dispatch.start_ns.filter(|_| count > 1) {
        row.dispatch.end_ns = Some(start.saturating_add_unsigned(total / count));
    }
    row
}
