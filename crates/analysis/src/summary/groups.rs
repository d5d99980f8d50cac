//! GPU work added up by range, by operator, by grid or by a part of its stack.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use wavetap_profile::{
    Batch, Call, Caller, Catalog, Columns, Dispatch, Event, Finding, NameId, ProcessId, Severity,
    Span, Ties, TransferKind,
};

use super::by_stack::ByStack;
use super::launch_ranges::Launches;
use super::operators::CallKey;
use crate::activity::{Durations, Tally, merge_maps, share};
use crate::host::{IdleTime, Source};

/// What GPU work is grouped by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum GroupBy {
    /// Kernels and transfers count for every range that they were launched in.
    Range,
    /// Calls of the innermost operator, split by input shapes. Calls that only copy or fill are
    /// listed separately.
    Operator,
    /// Kernels by name, grid and workgroup.
    Grid,
    /// Work and idle time count towards the innermost line of the user's code.
    Line,
    /// Like `Line`, but by function.
    Function,
    /// Like `Line`, but by PyTorch module.
    Module,
}

impl GroupBy {
    /// Whether the groups are derived from call stacks.
    pub fn is_of_stacks(self) -> bool {
        matches!(self, Self::Line | Self::Function | Self::Module)
    }
}

/// The GPU work of one group.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "GroupedWork"))]
pub struct Group {
    /// The range, operator, kernel, line, function or module. `None` for work in no other group.
    pub name: Option<String>,
    /// The shapes of the operator's inputs.
    pub shapes: Option<String>,
    /// The kind of transfer, if the operator's calls launched no kernel.
    pub transfer: Option<TransferKind>,
    /// The kernel's grid, in work-items.
    pub grid: Option<[Option<u64>; 3]>,
    pub workgroup: Option<[Option<u32>; 3]>,
    /// The number of kernels and transfers or, for an operator, of calls.
    pub count: u64,
    #[serde(flatten)]
    pub time: Durations,
    /// The group's share of the time of all groups, from 0 to 1.
    pub share: Option<f64>,
    /// Where the line or the function is.
    pub source: Option<Source>,
    /// The idle time that a line, a function or a module caused.
    pub idle_ns: Option<u64>,
    /// `total_ns`, including callees.
    pub total_with_callees_ns: Option<u64>,
    /// `idle_ns`, including callees.
    pub idle_with_callees_ns: Option<u64>,
}

impl Group {
    /// A group with only its count and durations filled in.
    pub(super) fn of(work: Tally) -> Self {
        let (name, shapes, transfer, grid, workgroup, share, source) = Default::default();
        let [idle_ns, total_with_callees_ns, idle_with_callees_ns] = [None; 3];
        let (count, time) = (work.count, work.durations());
        Self {
            name,
            shapes,
            transfer,
            grid,
            workgroup,
            count,
            time,
            share,
            source,
            idle_ns,
            total_with_callees_ns,
            idle_with_callees_ns,
        }
    }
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
    /// Work, calls and ranges arrive in any order, so grouping by range keeps all three until the
    /// scan ends.
    processes: FxHashMap<ProcessId, Launches>,
    pub(super) by_stack: ByStack,
}

impl Grouper {
    pub fn new(by: GroupBy) -> Self {
        Self {
            by,
            groups: Default::default(),
            all: Tally::default(),
            processes: Default::default(),
            by_stack: ByStack::default(),
        }
    }

    /// The columns that grouping needs in addition to those of a summary.
    pub fn columns(&self) -> Columns {
        const SIZES: &[&str] =
            &["grid_x", "grid_y", "grid_z", "workgroup_x", "workgroup_y", "workgroup_z"];
        match self.by {
            GroupBy::Grid => Columns::NONE.and::<Dispatch>(SIZES),
            _ => Columns::NONE.with_ties(Ties::Always),
        }
    }

    pub fn merge(&mut self, later: Self) {
        merge_maps(&mut self.groups, later.groups, Tally::merge);
        merge_maps(&mut self.processes, later.processes, Launches::merge);
        self.by_stack.merge(later.by_stack);
        self.all.merge(later.all);
    }

    pub fn add(&mut self, batch: Batch<'_>) {
        match (self.by, batch) {
            (GroupBy::Grid, Batch::Dispatches(rows)) => rows.iter().for_each(|row| {
                let size = Some((row.grid, row.workgroup));
                self.count(Key { name: Some(row.kernel), size, ..Key::default() }, row.span());
            }),
            (GroupBy::Grid, _) => {}
            (by, _) if by.is_of_stacks() => self.by_stack.add(batch),
            (_, Batch::Dispatches(rows)) => rows.iter().for_each(|row| {
                self.add_work(row.process(), row.correlation, row.caller, row.span());
            }),
            (_, Batch::Transfers(rows)) => rows.iter().for_each(|row| {
                self.add_work(row.process(), row.correlation, row.caller, row.span());
            }),
            (_, Batch::Calls(rows)) => {
                for &Call { process, thread, start_ns, correlation, .. } in rows {
                    let calls = &mut self.processes.entry(process).or_default().calls;
                    calls.extend(correlation.map(|correlation| (start_ns, thread, correlation)));
                }
            }
            (_, Batch::Ranges(rows)) => rows.iter().for_each(|row| {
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
            (GroupBy::Operator, _) if by.operator.is_some() => self.all.add(span),
            (_, Some(call)) => {
                self.all.add(span);
                let work = &mut self.processes.entry(process).or_default().work;
                work.push((call, span.map(Span::duration)));
            }
            _ => self.count(Key::default(), span),
        }
    }

    /// The groups, longest first, with a finding if there was nothing to group by.
    pub fn finish<'a>(
        mut self,
        operator_calls: &FxHashMap<CallKey, Tally>,
        idle: impl Iterator<Item = &'a IdleTime>,
        catalog: &Catalog,
    ) -> (Vec<Group>, Option<Finding>) {
        if self.by == GroupBy::Operator {
            for (&CallKey { operator, shapes, transfer, .. }, tally) in operator_calls {
                let key = Key { name: Some(operator), shapes, transfer, size: None };
                self.groups.entry(key).or_default().merge(*tally);
            }
        }
        let mut scopes = FxHashMap::<&str, Tally>::default();
        for held in std::mem::take(&mut self.processes).into_values() {
            match self.by {
                GroupBy::Operator => {
                    held.attribute_to_xla_scopes(catalog, |scope, call| match scope {
                        Some(scope) => scopes.entry(scope).or_default().add_duration(call.total()),
                        None => self.groups.entry(Key::default()).or_default().merge(call),
                    })
                }
                _ => held.attribute(catalog, |name, work| {
                    self.groups.entry(Key { name, ..Key::default() }).or_default().merge(work);
                }),
            }
        }
        let text = |name: Option<NameId>| name.map(|name| catalog.names[name].to_owned());
        let group = |(key, tally): (&Key, &Tally)| Group {
            name: text(key.name),
            shapes: text(key.shapes),
            transfer: key.transfer,
            grid: key.size.map(|(grid, _)| grid),
            workgroup: key.size.map(|(_, workgroup)| workgroup),
            share: share(tally.total(), self.all.total()),
            ..Group::of(*tally)
        };
        let mut groups: Vec<_> = self.groups.iter().map(group).collect();
        groups.extend(scopes.into_iter().map(|(scope, calls)| Group {
            name: Some(scope.to_owned()),
            ..group((&Key::default(), &calls))
        }));
        if self.by.is_of_stacks() {
            groups = self.by_stack.finish(self.by, idle, catalog);
        }
        groups.sort_by(|a, b| {
            let [a, b] = [a, b].map(|it| {
                (
                    Reverse((
                        it.time.total_ns.map(|time| time.saturating_add(it.idle_ns.unwrap_or(0))),
                        it.count,
                    )),
                    Reverse((it.total_with_callees_ns, it.idle_with_callees_ns)),
                    (&it.name, &it.source),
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
                "No GPU work was launched in a range. Mark ranges with roctx or NVTX, or with \
                 `record_function` under --torch, and record the API calls too."
            }
            GroupBy::Operator => {
                "No GPU work is tied to an operator. Record operators with \
                 `wavetap record --torch`."
            }
            GroupBy::Grid => {
                "There are no individual dispatches to group by grid, in the profile or under this filter."
            }
            GroupBy::Line | GroupBy::Function => {
                "No GPU work has a stack with the program's own code. Record stacks with `wavetap \
                 record`, or with `with_stack=True` in PyTorch's profiler."
            }
            GroupBy::Module => {
                "No GPU work was launched in a PyTorch module. Record modules with `wavetap \
                 record`, or with `with_stack=True` in PyTorch's profiler."
            }
        };
        let is_empty = groups.iter().all(|group| group.name.is_none());
        (groups, is_empty.then(|| Finding::new(Severity::Warning, "no_groups", message)))
    }
}
