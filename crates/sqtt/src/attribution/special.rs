//! Instructions that do not produce exactly one record with correct times.

use super::follower::{Follower, Item, NeedsMore};
use super::graph::{Categories, Graph, NodeId};
use crate::code::Kind;
use crate::session::Session;
use crate::{Category, Record};

/// How many consecutive immediates are examined after `s_barrier_wait`.
const MAX_IMMEDIATES: usize = 64;

impl Follower {
    /// Handles the next instruction if its `kind` is a special case, and returns whether it did.
    pub(super) fn settle_special(
        &mut self,
        kind: Kind,
        mut record: Record,
        is_last: bool,
        session: &mut Session<'_>,
    ) -> Result<bool, NeedsMore> {
        let following = match self.held.get(1) {
            Some(Item::Record(following)) => Ok(Some(*following)),
            None if !is_last => Err(NeedsMore),
            _ => Ok(None),
        };
        match (kind, record.category) {
            (Kind::BarrierWait, _) => return self.wait_at_barrier(record, is_last, session),
            // On gfx9 a wave arrives with a message and leaves with an immediate.
            (Kind::Barrier, Category::Message) => {
                if let Some(exit) = following?.filter(|it| it.category == Category::Immediate) {
                    let duration = exit.end().saturating_sub(record.time);
                    record = Record { time: record.time, stall: duration, duration, ..exit };
                    self.held.pop_front();
                }
            }
            // As on RDNA, `s_endpgm` gets the time that the wave waits for its last stores.
            (Kind::End, Category::Message) => {
                let issued = record.time + record.stall;
                let time = self.previous_end.min(issued);
                record = Record { time, stall: 0, duration: issued + 4 - time, ..record };
            }
            // The token is for the second half. The first half took the four cycles before it.
            (Kind::ScaledMatrix, Category::Valu) => {
                let has_room =
                    |end| following.as_ref().is_ok_and(|it| it.is_none_or(|it| end <= it.time));
                following.as_ref().map_err(|_| NeedsMore)?;
                if record.time > self.previous_end {
                    let early = record.time.min(4);
                    (record.time, record.duration) = (record.time - early, record.duration + early);
                    record.duration += 4 * u64::from(has_room(record.end() + 1));
                } else {
                    record.duration += 4 * u64::from(has_room(record.end() + 4));
                }
            }
            _ => return Ok(false),
        }
        self.take(record, session);
        Ok(true)
    }

    /// If the hardware did not trace gfx12's `s_barrier_wait`, gives it the gap before the next
    /// record.
    fn wait_at_barrier(
        &mut self,
        mut next: Record,
        is_last: bool,
        session: &mut Session<'_>,
    ) -> Result<bool, NeedsMore> {
        if !session.graph.header.skips_barrier_waits {
            return Ok(false);
        }
        if next.category == Category::Immediate {
            let is_open = self.categories().all(|category| category == Category::Immediate);
            if is_open && !is_last && self.held.len() < MAX_IMMEDIATES {
                return Err(NeedsMore);
            }
            if session.graph.wait_has_token(self.resume, self.categories()) {
                return Ok(false);
            }
        }
        let time = self.previous_end;
        if next.time == time && next.duration > 1 {
            (next.time, next.duration) = (next.time + 1, next.duration - 1);
            next.stall = next.stall.min(next.duration);
            self.held[0] = Item::Record(next);
        }
        let duration = next.time.saturating_sub(time);
        let wait = Record { time, stall: 0, duration, category: Category::Immediate };
        self.resume = self.attribute(self.resume, wait, session);
        Ok(true)
    }

    /// The categories of the held records, up to the next jump.
    pub(super) fn categories(&self) -> impl Iterator<Item = Category> {
        let category = |item: &Item| match item {
            Item::Record(record) => Some(record.category),
            Item::Jump => None,
        };
        self.held.iter().map_while(category).filter(|category| *category != Category::Trap)
    }
}

impl Graph<'_> {
    /// Whether the first of `records` belongs to the `s_barrier_wait` at `wait`, which only
    /// sometimes has a token. If so, there is one more immediate than the following code accounts
    /// for.
    pub(super) fn wait_has_token(
        &mut self,
        wait: NodeId,
        records: impl Iterator<Item = Category>,
    ) -> bool {
        let mut at = wait;
        for category in records.take(MAX_IMMEDIATES) {
            let node = self.linked(at);
            let fits = Categories::usual(node.kind).contains(category);
            if !fits || category != Category::Immediate {
                return fits;
            }
            at = node.after(category);
        }
        false
    }
}
