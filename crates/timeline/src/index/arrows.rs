//! Finds the other end of an arrow in the trees themselves: correlations rise along a row, so the
//! lowest and highest of each node lead to it in a few steps.

use std::io;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::tree::{Node, Reader};
use super::{Index, Side};

/// A slice: its row, its ordinal in the row, and its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Spot(pub usize, pub u64, pub u64);

/// A call, and a piece of work that it caused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Arrow(pub Spot, pub Spot);

/// A graph launch may cause more work than this, whose own arrows still lead back to it.
const MOST_OF_A_CALL: usize = 256;

pub struct Finder<'a> {
    index: &'a Index,
    readers: FxHashMap<usize, Reader<'a>>,
}

impl<'a> Finder<'a> {
    pub fn new(index: &'a Index) -> Self {
        Self { index, readers: FxHashMap::default() }
    }

    /// Sorted, and each once.
    pub fn of_all(mut self, slices: impl Iterator<Item = (Spot, Node)>) -> io::Result<Vec<Arrow>> {
        let mut arrows = Vec::new();
        for (spot, node) in slices {
            arrows.extend(self.of(spot, node)?);
        }
        arrows.sort_unstable();
        // A runtime call and the driver call within it share a correlation.
        arrows.sort_by_key(|Arrow(call, work)| (*work, call.2));
        arrows.dedup_by_key(|Arrow(_, work)| *work);
        Ok(arrows)
    }

    pub fn of(&mut self, spot: Spot, slice: Node) -> io::Result<Vec<Arrow>> {
        let side = self.index.directory.rows[spot.0].side;
        Ok(match side.zip(slice.correlations) {
            Some((Side::Call(process), (correlation, _))) => {
                let work = self.find(Side::Work(process), correlation)?;
                work.into_iter().map(|work| Arrow(spot, work)).collect()
            }
            Some((Side::Work(process), (correlation, _))) => {
                let calls = self.find(Side::Call(process), correlation)?;
                let outermost = calls.into_iter().min_by_key(|call| call.2);
                outermost.map(|call| Arrow(call, spot)).into_iter().collect()
            }
            None => Vec::new(),
        })
    }

    fn find(&mut self, side: Side, correlation: u64) -> io::Result<Vec<Spot>> {
        let holds = |bounds: Option<(u64, u64)>| {
            bounds.is_some_and(|(low, high)| (low..=high).contains(&correlation))
        };
        let mut found = Vec::new();
        for (number, row) in self.index.directory.rows.iter().enumerate() {
            if row.side != Some(side) || !holds(row.tree.correlations) {
                continue;
            }
            let reader = self.readers.entry(number).or_insert_with(|| self.index.reader(number));
            reader.walk(|node, ordinals| {
                let may_have = found.len() < MOST_OF_A_CALL && holds(node.correlations);
                let is_slice = ordinals.end - ordinals.start == 1;
                if may_have && is_slice {
                    found.push(Spot(number, ordinals.start, node.start));
                }
                may_have && !is_slice
            })?;
        }
        Ok(found)
    }
}
