//! Decides which records go into a slice, and which stay in the log's rest.
//!
//! Reading the slice and the rest separately must give the same result as reading the whole log. So
//! records that are joined with each other form a *group*, which is never split. A group goes into
//! the slice only if it is finished and error-free, because findings come from the rest.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use wavetap_wire::log::{Call, Caller, Collective, Device, Launches, Record, Work};

use crate::tracer_log::{callers, work};

/// Where a record goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Slice,
    Rest,
    /// It makes no event by itself, and records on both sides may need it.
    Both,
}

/// What a record's fate depends on. The numbers are indices of groups.
#[derive(Clone, Copy)]
enum Role {
    Fixed(Fate),
    Member(u32),
    /// It names the operator of a call, whose work may be logged at any later time.
    Caller(u32),
}

/// A call with all records of its correlation id, a range, or a piece of work that has no call.
#[derive(Default)]
struct Group {
    last_record: usize,
    /// The number of unfinished pieces of work, or 1 for an open range.
    open: u32,
    calls: u32,
    is_launch: bool,
    /// The number of pieces of work that belong to a launch: kernels, and all work of a graph.
    answers: u32,
    /// Whether it has a kernel that would be reported if it had no launch of its own.
    has_lone_kernel: bool,
    /// Whether it has records that may be followed by others until their call has returned.
    awaits_call: bool,
    must_stay: bool,
}

impl Group {
    /// Whether its launches and kernels leave nothing to report.
    fn is_balanced(&self) -> bool {
        match (self.calls, self.is_launch) {
            (0, _) => !self.awaits_call,
            (_, false) => !self.has_lone_kernel,
            (1, true) => self.answers == 1 || self.answers > 1 && !self.has_lone_kernel,
            (_, true) => false,
        }
    }
}

/// Identifies a GPU within a log, whose runtime may describe it twice under two ids.
type GpuKey = (u32, u32, Option<u32>, String);

pub struct Sieve {
    /// A group with a record among the last `lag` records stays, since more may be about to follow.
    lag: usize,
    roles: Vec<Role>,
    groups: Vec<Group>,
    by_correlation: FxHashMap<u64, u32>,
    by_work: FxHashMap<u64, u32>,
    by_range: FxHashMap<u64, u32>,
    /// Groups that share a record, and so go the same way.
    bundles: Vec<Vec<u32>>,
    /// The record indices of the latest callers, as many as a reader keeps.
    callers: VecDeque<usize>,
    gpus: FxHashMap<u32, GpuKey>,
    last_allocated: FxHashMap<Option<GpuKey>, usize>,
    last_checkpoint: Option<usize>,
    has_correlated_call: bool,
    exit: Option<usize>,
}

impl Default for Sieve {
    fn default() -> Self {
        Self::with_lag(8 << 10)
    }
}

impl Sieve {
    pub fn with_lag(lag: usize) -> Self {
        Self {
            lag,
            roles: Vec::new(),
            groups: Vec::new(),
            by_correlation: FxHashMap::default(),
            by_work: FxHashMap::default(),
            by_range: FxHashMap::default(),
            bundles: Vec::new(),
            callers: VecDeque::new(),
            gpus: FxHashMap::default(),
            last_allocated: FxHashMap::default(),
            last_checkpoint: None,
            has_correlated_call: false,
            exit: None,
        }
    }

    pub fn add(&mut self, record: &Record) {
        let role = self.role_of(record);
        if let Role::Member(group) | Role::Caller(group) = role {
            self.groups[group as usize].last_record = self.roles.len();
        }
        self.roles.push(role);
    }

    fn role_of(&mut self, record: &Record) -> Role {
        let index = self.roles.len();
        match record {
            Record::Process(_)
            | Record::Name(_)
            | Record::Runtime(_)
            | Record::Ordinal(_)
            | Record::Switched(_) => Role::Fixed(Fate::Both),
            Record::Device(Device { id, domain, location, agent, uuid, .. }) => {
                let node = agent.as_ref().map(|agent| agent.node);
                self.gpus.insert(*id, (*domain, *location, node, uuid.clone()));
                Role::Fixed(Fate::Both)
            }
            // A graph may be launched at any later time.
            Record::Caller(Caller { is_captured: true, .. })
            | Record::Collective(Collective { is_captured: true, .. }) => Role::Fixed(Fate::Both),
            Record::Call(call) => self.add_call(call),
            Record::Work(work) => self.add_work(work),
            Record::Finished(finished) => {
                let group = self.by_work.remove(&finished.id);
                self.close(group, work::span_of(finished).is_none())
            }
            Record::Withdrawn(withdrawn) => {
                let group = self.by_work.remove(&withdrawn.id);
                self.close(group, true)
            }
            Record::RangeOpened(opened) => {
                let group = self.new_group();
                self.groups[group as usize].open = 1;
                self.by_range.insert(opened.id, group);
                Role::Member(group)
            }
            Record::RangeClosed(closed) => {
                let group = self.by_range.remove(&closed.id);
                self.close(group, false)
            }
            Record::Collective(collective) => {
                self.add_to_calls(collective.launches.iter().map(|launch| launch.correlation))
            }
            Record::Caller(caller) => {
                if self.callers.len() == callers::KEPT {
                    self.callers.pop_front();
                }
                self.callers.push_back(index);
                Role::Caller(self.group_of(caller.correlation))
            }
            Record::Operator(_) | Record::Message(_) => Role::Fixed(Fate::Slice),
            // Stacks are stored once, with their process.
            Record::Code(_) | Record::Frame(_) | Record::StackUsed(_) => Role::Fixed(Fate::Rest),
            // Each record ends the allocation level that the previous one began.
            Record::Allocated(allocated) => {
                self.last_allocated.insert(self.gpus.get(&allocated.device).cloned(), index);
                Role::Fixed(Fate::Slice)
            }
            Record::Checkpoint(_) => {
                self.last_checkpoint = Some(index);
                Role::Fixed(Fate::Slice)
            }
            Record::Exit(_) => {
                self.exit.get_or_insert(index);
                Role::Fixed(Fate::Rest)
            }
            Record::Fault(_) | Record::Notice(_) | Record::Dropped(_) | Record::End(_) => {
                Role::Fixed(Fate::Rest)
            }
            // No log that is sliced has these among its records.
            Record::Measured(_)
            | Record::Counted(_)
            | Record::Blob(_)
            | Record::CodeObject(_)
            | Record::ThreadTrace(_)
            | Record::PcSamples(_)
            | Record::Sensed(_)
            | Record::Sampled(_)
            | Record::Continued(_)
            | Record::Converted(_) => Role::Fixed(Fate::Rest),
        }
    }

    fn add_call(&mut self, call: &Call) -> Role {
        let Some(correlation) = call.correlation else { return Role::Fixed(Fate::Slice) };
        let index = self.group_of(correlation);
        let group = &mut self.groups[index as usize];
        let is_launch = call.launches != Launches::Nothing;
        group.calls += 1;
        group.is_launch |= is_launch;
        // Launches are counted against kernels from the first call on.
        let is_first = !std::mem::replace(&mut self.has_correlated_call, true);
        group.must_stay |= is_first || is_launch && call.error.is_some();
        Role::Member(index)
    }

    fn add_work(&mut self, work: &Work) -> Role {
        let index = match work.correlation {
            Some(correlation) => self.group_of(correlation),
            None => self.new_group(),
        };
        let group = &mut self.groups[index as usize];
        let answers = work.kernel.is_some() || work.graph;
        let is_piece = work.transfer.is_some_and(|transfer| transfer.whole_call);
        group.open += 1;
        group.answers += u32::from(answers);
        group.has_lone_kernel |= answers && !work.graph && work.submitted.is_none();
        group.awaits_call |= work.correlation.is_some() && (answers || is_piece);
        self.by_work.insert(work.id, index);
        Role::Member(index)
    }

    /// The role of a record that belongs to all of these calls.
    fn add_to_calls(&mut self, correlations: impl Iterator<Item = u64>) -> Role {
        let bundle: Vec<_> = correlations.map(|correlation| self.group_of(correlation)).collect();
        bundle.iter().for_each(|group| self.groups[*group as usize].awaits_call = true);
        let role = bundle.first().map_or(Role::Fixed(Fate::Slice), |group| Role::Member(*group));
        self.bundles.extend((bundle.len() > 1).then_some(bundle));
        role
    }

    /// The role of the end of work or of a range. Without a group, its start was dropped and it
    /// makes no event.
    fn close(&mut self, group: Option<u32>, must_stay: bool) -> Role {
        let Some(index) = group else { return Role::Fixed(Fate::Slice) };
        let group = &mut self.groups[index as usize];
        group.open -= 1;
        group.must_stay |= must_stay;
        Role::Member(index)
    }

    fn new_group(&mut self) -> u32 {
        self.groups.push(Group::default());
        self.groups.len() as u32 - 1
    }

    fn group_of(&mut self, correlation: u64) -> u32 {
        *self.by_correlation.entry(correlation).or_insert_with(|| {
            self.groups.push(Group::default());
            self.groups.len() as u32 - 1
        })
    }

    /// The fate of each record, in their order.
    pub fn finish(self) -> Vec<Fate> {
        let is_sliced = self.sliced_groups();
        let oldest_caller = self.callers.front().copied().unwrap_or(0);
        let fate = |(index, role): (usize, &Role)| match *role {
            Role::Fixed(fate) => fate,
            Role::Member(group) | Role::Caller(group) if !is_sliced[group as usize] => Fate::Rest,
            Role::Member(_) => Fate::Slice,
            Role::Caller(group) => {
                let has_all_work = self.groups[group as usize].has_lone_kernel;
                if has_all_work || index < oldest_caller { Fate::Slice } else { Fate::Both }
            }
        };
        let mut fates: Vec<_> = self.roles.iter().enumerate().map(fate).collect();
        for index in self.last_allocated.into_values().chain(self.last_checkpoint) {
            fates[index] = Fate::Both;
        }
        fates
    }

    fn sliced_groups(&self) -> Vec<bool> {
        // Work that ends after the exit is reported.
        let horizon =
            self.roles.len().saturating_sub(self.lag).min(self.exit.unwrap_or(usize::MAX));
        let is_over = |group: &Group| {
            group.last_record < horizon
                && group.open == 0
                && !group.must_stay
                && group.is_balanced()
        };
        let mut is_sliced: Vec<_> = self.groups.iter().map(is_over).collect();
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for bundle in &self.bundles {
                let sliced = bundle.iter().filter(|group| is_sliced[**group as usize]).count();
                if 0 < sliced && sliced < bundle.len() {
                    bundle.iter().for_each(|group| is_sliced[*group as usize] = false);
                    has_changed = true;
                }
            }
        }
        is_sliced
    }
}
