//! Matches the executions in different passes that are the same dispatch.
//!
//! Counting the runs of each kernel goes wrong after a dispatch that one pass lacks. So if the
//! dispatch numbers show that a pass is a subset of the others, executions are matched by number.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{GpuId, NameId};

pub type Key = (NameId, GpuId);

/// The dispatches of all passes together.
#[derive(Default)]
pub struct Rows {
    /// The key and the dispatch number of each row.
    rows: Vec<(Key, u64)>,
    by_number: FxHashMap<(Key, u64), usize>,
    numbers: FxHashSet<u64>,
    /// The rows of each key, sorted by dispatch number.
    by_key: FxHashMap<Key, Vec<usize>>,
    /// For each pass and row, the index of the execution in that pass.
    executions: Vec<Vec<Option<u32>>>,
    taken: Vec<bool>,
    /// For each key, how many of its first rows are taken.
    cursors: FxHashMap<Key, usize>,
    has_agreed: bool,
    is_renumbered: bool,
}

impl Rows {
    /// Each item of `passes` lists the key and the dispatch number of one pass's executions.
    pub fn align(passes: impl Iterator<Item = Vec<(Key, u64)>>) -> Self {
        let mut all = Self::default();
        passes.for_each(|pass| all.add(&pass));
        all.numbers = all.rows.iter().map(|(_, number)| *number).collect();
        all.taken = vec![false; all.len()];
        all
    }

    fn add(&mut self, pass: &[(Key, u64)]) {
        let mut order: Vec<_> = (0..pass.len()).collect();
        order.sort_by_key(|index| pass[*index].1);
        let mut found: Vec<_> = pass.iter().map(|it| self.by_number.get(it).copied()).collect();
        let mut met = vec![false; self.len()];
        found.iter().flatten().for_each(|row| met[*row] = true);
        let shared = met.iter().filter(|met| **met).count();
        // Every process numbers its dispatches from the start, so numbers may not be unique.
        let is_unique =
            shared == found.iter().flatten().count() && self.by_number.len() == self.len();
        if !is_unique || shared < pass.len().min(self.len()) {
            let mut seen = FxHashMap::<Key, usize>::default();
            for &index in &order {
                let (key, _) = pass[index];
                let before = seen.entry(key).or_default();
                found[index] = self.by_key.get(&key).and_then(|rows| rows.get(*before)).copied();
                *before += 1;
            }
        }
        let mut executions = vec![None; self.len()];
        for (index, (row, execution)) in found.into_iter().zip(pass).enumerate() {
            match row {
                Some(row) => executions[row] = Some(index as u32),
                None => {
                    self.by_number.insert(*execution, self.rows.len());
                    self.by_key.entry(execution.0).or_default().push(self.rows.len());
                    self.rows.push(*execution);
                    executions.push(Some(index as u32));
                }
            }
        }
        self.by_key.values_mut().for_each(|rows| rows.sort_by_key(|row| self.rows[*row].1));
        self.executions.push(executions);
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn execution(&self, pass: usize, row: usize) -> Option<usize> {
        Some((*self.executions[pass].get(row)?)? as usize)
    }

    /// Compares the first dispatches of the leading table with the passes. Otherwise, passes that
    /// lack the very first dispatch would seem to be numbered differently.
    pub fn preview(&mut self, first: &[(Key, u64)]) {
        let last = first.iter().map(|(_, number)| *number).max();
        let within = self.rows.iter().filter(|(_, number)| Some(*number) <= last).count();
        let met: Vec<_> = first.iter().filter(|it| self.by_number.contains_key(it)).collect();
        // Launches of a single kernel would match even if all their numbers were shifted.
        let is_telling = within == self.len() || met.iter().any(|(key, _)| *key != met[0].0);
        self.has_agreed |= met.len() == within && is_telling;
    }

    /// The row for the next dispatch of the leading table. Rows are matched by dispatch number as
    /// long as the numbers agree. After that, the first free row of the key is taken.
    pub fn take(&mut self, key: Key, number: u64) -> Option<usize> {
        let same = self.by_number.get(&(key, number)).copied().filter(|row| !self.taken[*row]);
        let is_gap = self.has_agreed && !self.numbers.contains(&number);
        self.is_renumbered |= same.is_none() && !is_gap;
        self.has_agreed |= same.is_some();
        let row = if self.is_renumbered {
            let (rows, cursor) = (self.by_key.get(&key)?, self.cursors.entry(key).or_default());
            *cursor += rows[*cursor..].iter().take_while(|row| self.taken[**row]).count();
            *rows.get(*cursor)?
        } else {
            same?
        };
        self.taken[row] = true;
        Some(row)
    }

    pub fn untaken(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).filter(|row| !self.taken[*row])
    }
}
