//! Follows one wave through the code.

use std::collections::VecDeque;

use super::graph::{Categories, NodeId};
use crate::registers::ADDRESS_MASK;
use crate::session::Session;
use crate::{Category, Record, Totals, Wave};

/// How many records may wait for the address of a jump.
const MAX_HELD: usize = 1 << 10;

/// Attributes a wave's records to instructions, in order.
///
/// Most records are added to the next instruction's totals at once. The others are held back until
/// later records show which instruction they belong to.
pub(crate) struct Follower {
    /// The next instruction, or `HELD`.
    at: NodeId,
    pub(super) latest_end: u64,
    pub(super) previous_end: u64,
    is_observed: bool,
    pub wave: Wave,
    /// The instruction that the first held record should belong to.
    pub(super) resume: NodeId,
    pub(super) held: VecDeque<Item>,
    /// The targets of the next jumps.
    targets: VecDeque<NodeId>,
    /// Whether records may have been lost since `resume` was known to be right.
    pub(super) is_astray: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Item {
    Record(Record),
    /// The wave continues at an address that a separate token gives.
    Jump,
}

/// The held records are not yet enough to decide.
pub(super) struct NeedsMore;

impl Follower {
    pub fn new(wave: Wave, first: NodeId, is_observed: bool) -> Self {
        let begin = wave.begin.unwrap_or(0);
        Self {
            at: first,
            latest_end: begin,
            previous_end: begin,
            is_observed,
            wave,
            resume: first,
            held: VecDeque::new(),
            targets: VecDeque::new(),
            is_astray: false,
        }
    }

    #[inline(always)]
    pub fn push(&mut self, record: Record, session: &mut Session<'_>) {
        if session.graph[self.at].plain.contains(record.category) {
            self.at = self.attribute(self.at, record, session);
        } else {
            self.hold(Item::Record(record), session);
        }
    }

    /// The next record is at an address that [`go_to`](Self::go_to) gives, earlier or later.
    pub fn jump(&mut self, session: &mut Session<'_>) {
        self.hold(Item::Jump, session);
    }

    pub fn go_to(&mut self, address: u64, session: &mut Session<'_>) {
        if self.targets.len() < MAX_HELD {
            self.targets.push_back(session.node_at(address & ADDRESS_MASK));
        }
        self.advance(false, session);
    }

    /// Notes that some of the wave's tokens may be missing from here on.
    pub fn lose_track(&mut self, session: &mut Session<'_>) {
        self.advance(true, session);
        self.targets.clear();
        (self.at, self.is_astray) = (NodeId::HELD, true);
    }

    pub fn finish(mut self, session: &mut Session<'_>) {
        self.advance(true, session);
        session.report(&self.wave);
    }

    /// Adds `record` to the totals of the instruction `at`, and returns the next instruction.
    #[inline(always)]
    pub(super) fn attribute(
        &mut self,
        at: NodeId,
        record: Record,
        session: &mut Session<'_>,
    ) -> NodeId {
        let node = &mut session.graph[at];
        let idle = record.time.saturating_sub(self.latest_end);
        node.totals += Totals { hits: 1, latency: record.duration, stall: record.stall, idle };
        self.count(&record);
        if self.is_observed {
            session.observer.record(&self.wave, &record, Some(node.location));
        }
        node.after(record.category)
    }

    pub(super) fn leave_unattributed(&mut self, record: Record, session: &mut Session<'_>) {
        session.losses.unattributed += u64::from(record.category != Category::Trap);
        self.count(&record);
        if self.is_observed {
            session.observer.record(&self.wave, &record, None);
        }
    }

    #[inline(always)]
    fn count(&mut self, record: &Record) {
        self.previous_end = record.end();
        self.latest_end = self.latest_end.max(record.end());
        self.wave.records += 1;
    }

    #[inline(never)]
    fn hold(&mut self, item: Item, session: &mut Session<'_>) {
        self.held.push_back(item);
        self.advance(false, session);
    }

    /// Attributes as many held records as possible, or all of them if `is_last`.
    fn advance(&mut self, is_last: bool, session: &mut Session<'_>) {
        if self.at != NodeId::HELD {
            self.resume = self.at;
        }
        while let Some(&item) = self.held.front() {
            let is_last = is_last || self.held.len() > MAX_HELD;
            let step = match item {
                Item::Record(record) => self.settle(record, is_last, session),
                Item::Jump if is_last || !self.targets.is_empty() => {
                    self.held.pop_front();
                    self.resume = self.targets.pop_front().unwrap_or(NodeId::NOWHERE);
                    self.is_astray = false;
                    Ok(())
                }
                Item::Jump => Err(NeedsMore),
            };
            if step.is_err() {
                break;
            }
        }
        self.at = if self.held.is_empty() && !self.is_astray { self.resume } else { NodeId::HELD };
    }

    /// Tries to attribute the first held record.
    fn settle(
        &mut self,
        record: Record,
        is_last: bool,
        session: &mut Session<'_>,
    ) -> Result<(), NeedsMore> {
        let node = session.graph.linked(self.resume);
        let (kind, is_plain) = (node.kind, node.plain.contains(record.category));
        if self.resume == NodeId::ENDED && record.category == Category::Message {
            // `s_endpgm` already had a token, so the record for the wave's end is a duplicate.
            self.held.pop_front();
        } else if record.category == Category::Trap || !self.resume.is_instruction() {
            self.held.pop_front();
            self.leave_unattributed(record, session);
        } else if self.is_astray {
            self.search(is_last, session)?;
        } else if is_plain {
            self.take(record, session);
        } else if !self.settle_special(kind, record, is_last, session)? {
            match Categories::possible(kind).contains(record.category) {
                true => self.take(record, session),
                false => self.repair(is_last, session)?,
            }
        }
        Ok(())
    }

    /// Drops the first held record, and attributes `record` to the next instruction instead.
    pub(super) fn take(&mut self, record: Record, session: &mut Session<'_>) {
        self.held.pop_front();
        self.resume = self.attribute(self.resume, record, session);
    }
}
