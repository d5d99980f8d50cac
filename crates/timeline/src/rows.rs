//! The rows of one lane.
//!
//! Within a row, viewers treat every overlap as nesting, and drop or stretch a slice that does not
//! nest. So such a slice goes to another row. Also, Chrome's JSON binds an arrow to the row's last
//! slice that began at the arrow's time, so no slice may begin together with one that has arrows.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use serde::{Deserialize, Serialize};
use wavetap_profile::Span;

#[derive(Clone, Serialize, Deserialize)]
pub struct Rows {
    /// How many slices may be open at once on row 0.
    depth_limit: usize,
    /// The end times of the open slices, outermost first.
    open: Vec<i64>,
    /// The start of the last slice with arrows on row 0.
    last_arrows: Option<i64>,
    /// The other rows, each with the end of its slice.
    busy: BinaryHeap<Reverse<(i64, u32)>>,
    free: BinaryHeap<Reverse<u32>>,
}

/// Releases of Perfetto that store the depth in one byte drop slices deeper than 255.
const DEEPEST: usize = 250;

impl Rows {
    /// With `nests`, a slice that lies within another is drawn as its child.
    pub fn new(nests: bool) -> Self {
        let depth_limit = if nests { DEEPEST } else { 1 };
        Self {
            depth_limit,
            open: Vec::new(),
            last_arrows: None,
            busy: BinaryHeap::new(),
            free: BinaryHeap::new(),
        }
    }

    /// How many rows there are for overlaps.
    pub fn spills(&self) -> usize {
        self.busy.len() + self.free.len()
    }

    /// How many slices enclose the last one that was placed on row 0.
    pub fn depth(&self) -> u32 {
        self.open.len().saturating_sub(1) as u32
    }

    /// The first row with room for `span`. Spans must be sorted by start time, longest first.
    #[inline]
    pub fn place(&mut self, span: Span, has_arrows: bool) -> u32 {
        while self.open.pop_if(|end| *end <= span.start).is_some() {}
        if self.open.len() < self.depth_limit
            && self.open.last().is_none_or(|end| span.end <= *end)
            && self.last_arrows != Some(span.start)
        {
            self.open.push(span.end);
            self.last_arrows = has_arrows.then_some(span.start);
            return 0;
        }
        while let Some(&Reverse((end, row))) = self.busy.peek()
            && end <= span.start
        {
            self.busy.pop();
            self.free.push(Reverse(row));
        }
        let row = self.free.pop().map_or(self.busy.len() as u32 + 1, |Reverse(row)| row);
        self.busy.push(Reverse((span.end.max(span.start.saturating_add(has_arrows.into())), row)));
        row
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPANS: [(i64, i64); 6] = [(0, 10), (1, 5), (2, 12), (5, 10), (10, 11), (10, 10)];

    fn placed(mut rows: Rows) -> [u32; 6] {
        SPANS.map(|(start, end)| rows.place(Span { start, end }, false))
    }

    #[test]
    fn concurrent_slices_take_the_first_free_row() {
        assert_eq!(placed(Rows::new(false)), [0, 1, 2, 1, 0, 1]);
    }

    #[test]
    fn nothing_begins_on_top_of_an_arrow() {
        let mut rows = Rows::new(true);
        assert_eq!([9, 0, 0].map(|end| rows.place(Span { start: 0, end }, true)), [0, 1, 2]);
    }

    #[test]
    fn on_a_thread_only_what_cannot_nest_leaves_the_row() {
        assert_eq!(placed(Rows::new(true)), [0, 0, 1, 0, 0, 0]);
    }
}
