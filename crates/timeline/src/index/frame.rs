//! The slices in a time range, merged to the resolution of one zoom level.

use std::io;
use std::ops::Range;

use serde::Serialize;

use super::tree::{Node, Reader};
use super::{Arrow, Index, Spot};

#[derive(Clone, Debug)]
pub struct Window {
    pub time: Range<u64>,
    /// Neighbouring slices that are shorter than this are merged. 0 merges none.
    pub resolution_ns: u64,
    /// If more pieces than this could have arrows, the frame has no arrows.
    pub most_arrows: usize,
}

/// The pieces of some rows in a time range.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Frame {
    pub rows: Vec<RowFrame>,
    /// The arrows of the pieces that are single slices, or `None` if there are too many.
    pub arrows: Option<Vec<Arrow>>,
}

/// The pieces of a row, as columns. A piece is a slice, or a run of slices too short to tell apart.
#[derive(Debug, Default, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct RowFrame {
    pub row: usize,
    /// The ordinal of the first piece's first slice. The following pieces continue from there.
    pub first: u64,
    /// The time from the end of the previous piece, or from 0, to each piece's start.
    pub gaps: Vec<u64>,
    /// The time from each piece's first start to its last end.
    pub lengths: Vec<u64>,
    /// The time within each piece that no slice covers.
    pub idle: Vec<u64>,
    /// The number of slices in each piece.
    pub counts: Vec<u64>,
    /// The label of each piece's longest slice.
    pub labels: Vec<u32>,
}

impl Frame {
    pub fn pieces(&self) -> usize {
        self.rows.iter().map(|row| row.counts.len()).sum()
    }
}

impl Index {
    /// At most about two pieces for each `resolution_ns` of each row, however many slices there are.
    pub fn frame(&self, rows: &[usize], window: &Window) -> io::Result<Frame> {
        let of_rows = self.of_rows(rows, |mut reader| {
            let (row, pieces) = (reader.number, reader.pieces(window)?);
            let first = pieces.first().map_or(0, |(_, ordinals)| ordinals.start);
            let (mut frame, mut end) = (RowFrame { row, first, ..RowFrame::default() }, 0);
            let (mut correlated, mut singles) = (0, Vec::new());
            for (node, ordinals) in pieces {
                let (length, count) = (node.end - node.start, ordinals.end - ordinals.start);
                frame.gaps.push(node.start - std::mem::replace(&mut end, node.end));
                frame.lengths.push(length);
                frame.idle.push(length - node.busy);
                frame.counts.push(count);
                frame.labels.push(node.label);
                correlated += usize::from(node.is_correlated());
                if node.is_correlated() && count == 1 && correlated <= window.most_arrows {
                    singles.push((Spot(row, ordinals.start, node.start), node));
                }
            }
            Ok((frame, (correlated, singles)))
        })?;
        let (rows, (correlated, singles)): (_, (Vec<_>, Vec<_>)) = of_rows.into_iter().unzip();
        let has_room = correlated.iter().sum::<usize>() <= window.most_arrows;
        Ok(Frame { rows, arrows: has_room.then(|| self.arrows(&singles.concat())).transpose()? })
    }
}

impl Reader<'_> {
    fn pieces(&mut self, window: &Window) -> io::Result<Vec<(Node, Range<u64>)>> {
        let resolution = window.resolution_ns;
        let is_short = |node: &Node| node.end - node.start < resolution;
        let mut pieces = Vec::<(Node, Range<u64>)>::new();
        self.walk(|node, ordinals| {
            if !node.touches(&window.time) {
                return false;
            }
            if !is_short(&node) && ordinals.end - ordinals.start > 1 {
                return true;
            }
            match pieces.last_mut() {
                // The time buckets do not depend on the window, so that panning does not flicker.
                Some((run, in_run))
                    if is_short(&node) && run.start / resolution == node.start / resolution =>
                {
                    (*run, in_run.end) = (run.then(node), ordinals.end);
                }
                _ => pieces.push((node, ordinals)),
            }
            false
        })?;
        Ok(pieces)
    }
}
