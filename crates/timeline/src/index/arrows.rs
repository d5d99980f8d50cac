//! Finds the other end of an arrow by searching the trees. Correlation ids increase along a row, so
//! each node's lowest and highest id lead to the slice in a few steps.

use std::io;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Index;
use super::tree::Node;
use crate::lanes::Side;

/// A slice: its row, its ordinal in the row, and its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Spot(pub usize, pub u64, pub u64);

/// A call, and a piece of work that it caused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Arrow(pub Spot, pub Spot);

/// A graph launch may cause more work than this. Each item of work still has an arrow back to it.
const MOST_OF_A_CALL: usize = 256;

impl Index {
    /// The arrows that start or end at some slices, each once, in the order of their work.
    pub(super) fn arrows(&self, slices: &[(Spot, Node)]) -> io::Result<Vec<Arrow>> {
        let other_end = |(spot, slice): &(Spot, Node)| {
            let side = match self.side(spot.0).filter(|_| slice.is_correlated())? {
                Side::Call(process) => Side::Work(process),
                Side::Work(process) => Side::Call(process),
            };
            Some((*spot, side, slice.correlations.0))
        };
        let mut wanted = FxHashMap::<_, Vec<_>>::default();
        for (_, side, correlation) in slices.iter().filter_map(other_end) {
            wanted.entry(side).or_default().push(correlation);
        }
        wanted.values_mut().for_each(|correlations| correlations.sort_unstable());
        let (found, mut arrows) = (self.find(&wanted)?, Vec::new());
        for (spot, side, correlation) in slices.iter().filter_map(other_end) {
            let ends = found.get(&(side, correlation)).into_iter().flatten().take(MOST_OF_A_CALL);
            match side {
                Side::Work(_) => arrows.extend(ends.map(|work| Arrow(spot, *work))),
                // A runtime call and the driver call within it share a correlation.
                Side::Call(_) => {
                    arrows.extend(ends.min_by_key(|call| call.2).map(|call| Arrow(*call, spot)))
                }
            }
        }
        arrows.sort_unstable_by_key(|&Arrow(call, work)| (work, call.2, call));
        arrows.dedup_by_key(|Arrow(_, work)| *work);
        Ok(arrows)
    }

    fn side(&self, row: usize) -> Option<Side> {
        self.lanes[self.rows[row].lane].side
    }

    /// Walks each row once, however many correlation ids are wanted. The ids must be sorted.
    fn find(
        &self,
        wanted: &FxHashMap<Side, Vec<u64>>,
    ) -> io::Result<FxHashMap<(Side, u64), Vec<Spot>>> {
        let holds = |wanted: &[u64], (low, high)| {
            wanted.get(wanted.partition_point(|it| *it < low)).is_some_and(|it| *it <= high)
        };
        let wanted_of =
            |row| self.side(row).and_then(|side| wanted.get(&side)).map_or(&[][..], Vec::as_slice);
        let rows = (0..self.rows.len())
            .filter(|row| holds(wanted_of(*row), self.rows[*row].tree.correlations));
        let of_rows = self.of_rows(&Vec::from_iter(rows), |mut reader| {
            let (row, mut found, mut repeats) = (reader.number, Vec::new(), (0, 0));
            let wanted = wanted_of(row);
            reader.walk(|node, ordinals| {
                let (low, high) = node.correlations;
                let may_have =
                    holds(wanted, (low, high)) && (low != high || repeats != (low, MOST_OF_A_CALL));
                let is_slice = ordinals.end - ordinals.start == 1;
                if may_have && is_slice {
                    found.push((low, Spot(row, ordinals.start, node.start)));
                    repeats = (low, if repeats.0 == low { repeats.1 + 1 } else { 1 });
                }
                may_have && !is_slice
            })?;
            Ok(found)
        })?;
        let mut found = FxHashMap::<_, Vec<_>>::default();
        for (correlation, spot) in of_rows.into_iter().flatten() {
            if let Some(side) = self.side(spot.0) {
                found.entry((side, correlation)).or_default().push(spot);
            }
        }
        Ok(found)
    }
}
