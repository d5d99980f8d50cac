//! GPU work added up by range, by operator or by grid.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use wavetap_profile::{
    Batch, Call, Caller, Catalog, Columns, Dispatch, Event, Finding, NameId, ProcessId, Severity,
    Span, Ties, TransferKind,
};

use super::launch_ranges::Launches;
use super::operators::CallKey;
use crate::activity::{Durations, Tally, merge_maps, share};

/// What work is added up by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GroupBy {
    /// Kernels and transfers count for every range that they were launched in.
    Range,
    /// The calls of each innermost operator, apart for each set of shapes and for those that only
    /// copy or fill.
    Operator,
    /// Kernels by name, grid and workgroup.
    Grid,
}

/// Some GPU work.
#[derive(Debug, Serialize, Deserialize)]
pub struct Group {
    /// The range, operator or kernel. `None` for the work that is in no other group.
    pub name: Option<String>,
    /// The sizes of the operator's inputs.
    pub shapes: Option<String>,
    /// What the operator's calls did, if they launched no kernel.
    pub transfer: Option<TransferKind>,
    /// The kernel's grid, in work-items.
    pub grid: Option<[Option<u64>; 3]>,
    /// Its workgroup.
    pub workgroup: Option<[Option<u32>; 3]>,
    /// How many kernels and transfers it has. For an operator, how many calls.
    pub count: u64,
    /// How long they took.
    #[serde(flatten)]
    pub time: Durations,
    /// Its part of the time of all that is grouped, from 0 to 1.
    pub share: Option<f64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Key {
    name: Option<NameId>,
    shapes: Option<NameId>,
    transfer: Option<TransferKind>,
    size: Option<GridAndWorkgroup>,
}

type GridAndWorkgroup = ([Option<u64>; 3], [Option<u32>; 3]);

pub struct Grouper {
    pub by: GroupBy,
    groups: FxHashMap<Key, Tally>,
    all: Tally,
    /// Work, calls and ranges come in any order, so for ranges all three are held to the end.
    processes: FxHashMap<ProcessId, Launches>,
}

impl Grouper {
    pub fn new(by: GroupBy) -> Self {
        Self {
            by,
            groups: Default::default(),
            all: Tally::default(),
            processes: Default::default(),
        }
    }

    /// What it needs beyond the columns of a summary.
    pub fn columns(&self) -> Columns {
        const SIZES: &[&str] =
            &["grid_x", "grid_y", "grid_z", "workgroup_x", "workgroup_y", "workgroup_z"];
        match self.by {
            GroupBy::Range => Columns::NONE.with_ties(Ties::Always),
            GroupBy::Operator => Columns::NONE,
            GroupBy::Grid => Columns::NONE.and::<Dispatch>(SIZES),
        }
    }

    pub fn merge(&mut self, later: Self) {
        merge_maps(&mut self.groups, later.groups, Tally::merge);
        merge_maps(&mut self.processes, later.processes, Launches::merge);
        self.all.merge(later.all);
    }

    pub fn add(&mut self, batch: Batch<'_>) {
        match (self.by, batch) {
            (GroupBy::Grid, Batch::Dispatches(rows)) => rows.iter().for_each(|row| {
                let size = Some((row.grid, row.workgroup));
                self.count(Key { name: Some(row.kernel), size, ..Key::default() }, row.span());
            }),
            (GroupBy::Grid, _) => {}
            (_, Batch::Dispatches(rows)) => rows.iter().for_each(|row| {
                self.add_work(row.process(), row.correlation, row.caller, row.span());
            }),
            (_, Batch::Transfers(rows)) => rows.iter().for_each(|row| {
                self.add_work(row.process(), row.correlation, row.caller, row.span());
            }),
            (GroupBy::Range, Batch::Calls(rows)) => {
                for &Call { process, thread, start_ns, correlation, .. } in rows {
                    let calls = &mut self.processes.entry(process).or_default().calls;
                    calls.extend(correlation.map(|correlation| (start_ns, thread, correlation)));
                }
            }
            (GroupBy::Range, Batch::Ranges(rows)) => rows.iter().for_each(|row| {
                self.processes.entry(row.process).or_default().ranges.push(*row);
            }),
            _ => {}
        }
    }

    fn count(&mut self, key: Key, span: Option<Span>) {
        self.all.add(span);
        self.groups.entry(key).or_default().add(span);
    }

    fn add_work(&mut self, process: ProcessId, call: Option<u64>, by: Caller, span: Option<Span>) {
        match (self.by, call) {
            (GroupBy::Range, Some(call)) => {
                self.all.add(span);
                let work = &mut self.processes.entry(process).or_default().work;
                work.push((call, span.map(Span::duration)));
            }
            (GroupBy::Operator, _) if by.operator.is_some() => self.all.add(span),
            _ => self.count(Key::default(), span),
        }
    }

    /// By falling time, with a finding if there was nothing to group by.
    pub fn finish(
        mut self,
        operator_calls: &FxHashMap<CallKey, Tally>,
        catalog: &Catalog,
    ) -> (Vec<Group>, Option<Finding>) {
        if self.by == GroupBy::Operator {
            self.groups.extend(operator_calls.iter().map(|(key, tally)| {
                let &CallKey { operator, shapes, transfer } = key;
                (Key { name: Some(operator), shapes, transfer, size: None }, *tally)
            }));
        }
        for held in std::mem::take(&mut self.processes).into_values() {
            held.attribute(catalog, |name, work| {
                self.groups.entry(Key { name, ..Key::default() }).or_default().merge(work);
            });
        }
        let text = |name: Option<NameId>| name.map(|name| catalog.names[name].to_owned());
        let group = |(key, tally): (&Key, &Tally)| Group {
            name: text(key.name),
            shapes: text(key.shapes),
            transfer: key.transfer,
            grid: key.size.map(|(grid, _)| grid),
            workgroup: key.size.map(|(_, workgroup)| workgroup),
            count: tally.count,
            time: tally.durations(),
            share: share(tally.total(), self.all.total()),
        };
        let mut groups: Vec<_> = self.groups.iter().map(group).collect();
        groups.sort_by(|a, b| {
            let [a, b] = [a, b].map(|it| {
                (
                    Reverse((it.time.total_ns, it.count)),
                    &it.name,
                    &it.shapes,
                    it.transfer,
                    it.grid,
                    it.workgroup,
                )
            });
            a.cmp(&b)
        });
        let message = match self.by {
            GroupBy::Range => {
                "No GPU work was launched in a range. That takes roctx or NVTX ranges, or with \
                 --torch `record_function`, and a profile that has the calls too."
            }
            GroupBy::Operator => {
                "No GPU work is tied to an operator. `wavetap record --torch` records those."
            }
            GroupBy::Grid => "The profile has no single dispatches.",
        };
        let is_empty = groups.iter().all(|group| group.name.is_none());
        (groups, is_empty.then(|| Finding::new(Severity::Warning, "no_groups", message)))
    }
}
