//! Search for slices by their labels.

use std::io;

use serde::{Deserialize, Serialize};

use super::tree::Reader;
use super::{Index, Spot};

/// Which way to step through the matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// Forwards, wrapping from the last match to the first.
    Next,
    /// Backwards, wrapping from the first match to the last.
    Previous,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Found {
    /// How many slices match.
    pub matches: u64,
    /// How many matches come before `slice`.
    pub before: u64,
    /// The nearest match.
    pub slice: Option<Spot>,
}

/// Matches are in the order of their starts, then of their rows.
fn order(&Spot(row, ordinal, start): &Spot) -> (u64, usize, u64) {
    (start, row, ordinal)
}

impl Index {
    /// Finds the nearest slice in `rows`, starting at `from`, whose label passes `is_wanted`.
    pub fn search(
        &self,
        rows: &[usize],
        is_wanted: impl Fn(&super::Label) -> bool,
        from: Spot,
        direction: Direction,
    ) -> io::Result<Found> {
        let fits: Vec<_> = self.labels().iter().map(is_wanted).collect();
        let is_next = direction == Direction::Next;
        let matches = |reader: Reader<'_>| {
            let totals = reader.row.tree.stretches.iter().flat_map(|stretch| stretch.totals());
            Ok(totals.filter(|(label, ..)| fits[*label]).map(|(_, count, _)| count).sum::<u64>())
        };
        let nearest = |from| -> io::Result<_> {
            let spots = self.of_rows(rows, |mut reader| reader.nearest(&fits, from, is_next))?;
            let spots = spots.into_iter().flatten();
            Ok(if is_next { spots.min_by_key(order) } else { spots.max_by_key(order) })
        };
        let slice = nearest(Some(from))?.map_or_else(|| nearest(None), |spot| Ok(Some(spot)))?;
        let before = |spot| self.of_rows(rows, |mut reader| reader.count_before(&fits, spot));
        let before = slice.map(before).transpose()?.iter().flatten().sum();
        Ok(Found { matches: self.of_rows(rows, matches)?.iter().sum(), before, slice })
    }
}

impl Reader<'_> {
    /// How many matching slices come before `spot`.
    fn count_before(&mut self, fits: &[bool], spot: Spot) -> io::Result<u64> {
        let mut count = 0;
        for stretch in self.row.tree.stretches.iter().filter(|it| it.time.start <= spot.2) {
            let fitting = stretch.totals().filter(|(label, ..)| fits[*label]);
            let all: u64 = fitting.map(|(_, count, _)| count).sum();
            if all == 0 || stretch.time.end < spot.2 {
                count += all;
                continue;
            }
            for ordinal in stretch.ordinals.clone() {
                let slice = self.slice(ordinal)?;
                let is_before = order(&Spot(self.number, ordinal, slice.start)) < order(&spot);
                count += u64::from(is_before && fits[slice.label as usize]);
            }
        }
        Ok(count)
    }

    /// The first matching slice beyond `from`, or from the end of the row if `from` is `None`.
    fn nearest(
        &mut self,
        fits: &[bool],
        from: Option<Spot>,
        is_next: bool,
    ) -> io::Result<Option<Spot>> {
        let is_ahead =
            |spot| from.is_none_or(|from| spot != from && (order(&spot) > order(&from)) == is_next);
        let mut stretches = self.row.tree.stretches.iter().filter(|stretch| {
            let is_behind = |Spot(.., at)| {
                if is_next { stretch.time.end < at } else { stretch.time.start > at }
            };
            !from.is_some_and(is_behind) && stretch.totals().any(|(label, ..)| fits[label])
        });
        while let Some(stretch) = if is_next { stretches.next() } else { stretches.next_back() } {
            let mut ordinals = stretch.ordinals.clone();
            while let Some(ordinal) = if is_next { ordinals.next() } else { ordinals.next_back() } {
                let slice = self.slice(ordinal)?;
                let spot = Spot(self.number, ordinal, slice.start);
                if fits[slice.label as usize] && is_ahead(spot) {
                    return Ok(Some(spot));
                }
            }
        }
        Ok(None)
    }
}
