//! The slices whose names hold a text.

use std::io;

use serde::{Deserialize, Serialize};

use super::{Index, Spot};

/// Which way to step through the matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// To later ones, and from the last to the first.
    Next,
    /// To earlier ones, and from the first to the last.
    Previous,
}

/// The result of a search.
#[derive(Debug, Serialize)]
pub struct Found {
    /// How many slices match.
    pub matches: u64,
    /// The nearest.
    pub slice: Option<Spot>,
}

/// Matches are in the order of their starts, then of their rows.
fn order(Spot(row, ordinal, start): Spot) -> (u64, usize, u64) {
    (start, row, ordinal)
}

impl Index {
    /// The nearest slice of `rows` from `from` on whose name holds `text`, in any letter case.
    pub fn search(
        &self,
        rows: &[usize],
        text: &str,
        from: Spot,
        direction: Direction,
    ) -> io::Result<Found> {
        let text = text.to_lowercase();
        let fits: Vec<_> =
            self.labels().iter().map(|label| label.name.to_lowercase().contains(&text)).collect();
        let is_next = direction == Direction::Next;
        let (mut matches, mut ahead, mut from_the_end) = (0, Vec::new(), Vec::new());
        for row in self.known(rows) {
            let uses = self.directory.rows[row].uses.iter().filter(|it| fits[it.label as usize]);
            let Some((count, first, last)) = uses
                .map(|it| (it.count, it.first, it.last))
                .reduce(|a, b| (a.0 + b.0, a.1.min(b.1), a.2.max(b.2)))
            else {
                continue;
            };
            matches += count;
            let mut reader = self.reader(row);
            let end = if is_next { first } else { last };
            from_the_end.push(Spot(row, end, reader.node(0, end)?.start));
            let mut ordinals = match is_next {
                true => reader.count_before(from.2)?.max(first)..last + 1,
                false => first..reader.count_before(from.2.saturating_add(1))?.min(last + 1),
            };
            while let Some(ordinal) = if is_next { ordinals.next() } else { ordinals.next_back() } {
                let slice = reader.node(0, ordinal)?;
                let spot = Spot(row, ordinal, slice.start);
                if fits[slice.label as usize]
                    && spot != from
                    && (order(spot) > order(from)) == is_next
                {
                    ahead.push(spot);
                    break;
                }
            }
        }
        let spots = if ahead.is_empty() { from_the_end } else { ahead }.into_iter();
        let slice = match is_next {
            true => spots.min_by_key(|spot| order(*spot)),
            false => spots.max_by_key(|spot| order(*spot)),
        };
        Ok(Found { matches, slice })
    }
}
