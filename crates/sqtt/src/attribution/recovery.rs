//! Finding a wave again when its records no longer fit the code.

use super::follower::{Follower, Item, NeedsMore};
use super::graph::{Categories, Graph, NodeId};
use crate::Category;
use crate::code::Kind;
use crate::session::Session;

/// How many records are compared with the code.
const EVIDENCE: usize = 64;

/// How many records must fit to accept a local repair.
const EVIDENCE_FOR_REPAIR: usize = 8;

/// How many instructions in a row may be missing their records.
const MAX_SKIPPED: usize = 4;

/// The most instructions that a search decodes.
const MAX_SEARCHED_NODES: u32 = 1 << 17;

impl Follower {
    /// Handles a first held record that does not fit the next instruction.
    pub(super) fn repair(
        &mut self,
        is_last: bool,
        session: &mut Session<'_>,
    ) -> Result<(), NeedsMore> {
        let mut records = self.evidence(is_last)?;
        records.truncate(EVIDENCE_FOR_REPAIR);
        session.losses.mismatches += 1;
        let graph = &mut session.graph;
        // gfx9 may report an immediate before the instruction that it follows.
        if graph.is_gfx9()
            && let Some(Item::Record(second)) = self.held.get(1)
            && second.category != Category::Trap
        {
            records.swap(0, 1);
            if graph.fits(self.resume, &records) {
                self.held.swap(0, 1);
                return Ok(());
            }
            records.swap(0, 1);
        }
        let mut at = self.resume;
        for _ in 0..MAX_SKIPPED {
            at = graph.linked(at).after(Category::NotTaken);
            if graph.fits(at, &records) {
                self.resume = at;
                return Ok(());
            }
        }
        self.is_astray = true;
        Ok(())
    }

    /// Resumes at the wave's last position if its records fit there, or else at the only position
    /// where they fit. If there is no such position or several, the records stay unattributed.
    pub(super) fn search(
        &mut self,
        is_last: bool,
        session: &mut Session<'_>,
    ) -> Result<(), NeedsMore> {
        let records = self.evidence(is_last)?;
        let graph = &mut session.graph;
        let found = match graph.fits(self.resume, &records) {
            true => Some(self.resume),
            false => graph.only_fit(&records),
        };
        if let Some(at) = found {
            (self.resume, self.is_astray) = (at, false);
            return Ok(());
        }
        for _ in 0..records.len() {
            if let Some(Item::Record(record)) = self.held.pop_front() {
                self.leave_unattributed(record, session);
            }
        }
        Ok(())
    }

    fn evidence(&self, is_last: bool) -> Result<Vec<Category>, NeedsMore> {
        if !is_last && self.held.len() < EVIDENCE {
            return Err(NeedsMore);
        }
        Ok(self.categories().take(EVIDENCE).collect())
    }
}

impl Graph<'_> {
    /// Whether a wave at `at` could produce these records.
    fn fits(&mut self, mut at: NodeId, mut records: &[Category]) -> bool {
        while let [category, rest @ ..] = records {
            self.search_budget = self.search_budget.saturating_sub(1);
            let kind = self.linked(at).kind;
            let is_skipped_wait = kind == Kind::BarrierWait
                && self.header.skips_barrier_waits
                && !self.wait_has_token(at, records.iter().copied());
            records = match (kind, category, rest) {
                _ if is_skipped_wait => records,
                (Kind::Barrier, Category::Message, [Category::Immediate, rest @ ..])
                    if self.is_gfx9() =>
                {
                    rest
                }
                _ if Categories::possible(kind).contains(*category) => rest,
                _ => return false,
            };
            at = self[at].after(if is_skipped_wait { Category::Immediate } else { *category });
        }
        true
    }

    fn only_fit(&mut self, records: &[Category]) -> Option<NodeId> {
        let mut found = None;
        // Trying a node decodes those after it, so this covers all code that waves can reach.
        let mut candidate = NodeId::FIRST;
        while candidate.0 < self.len() {
            if self.search_budget == 0 || candidate.0 > MAX_SEARCHED_NODES {
                return None;
            }
            if self.fits(candidate, records) && found.replace(candidate).is_some() {
                return None;
            }
            candidate.0 += 1;
        }
        found
    }
}
