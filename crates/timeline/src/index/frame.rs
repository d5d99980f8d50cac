//! What one zoom level can show of a stretch of time.

use std::io;
use std::ops::Range;

use serde::Serialize;

use super::tree::Node;
use super::{Arrow, Index, Spot, arrows};

/// What is asked for.
#[derive(Clone, Debug)]
pub struct Window {
    /// The stretch of time.
    pub time: Range<u64>,
    /// Neighbours that are shorter than this are merged. With 0, none are.
    pub resolution_ns: u64,
    /// With more pieces than this that can have arrows, the frame has none.
    pub most_arrows: usize,
}

/// The pieces of some rows in a stretch of time.
#[derive(Debug, Serialize)]
pub struct Frame {
    /// The rows that were asked for.
    pub rows: Vec<RowFrame>,
    /// The arrows of the pieces that are single slices, unless there are too many of those.
    pub arrows: Option<Vec<Arrow>>,
}

/// The pieces of a row, as columns. A piece is a slice, or a run of slices too short to tell apart.
#[derive(Debug, Default, Serialize)]
pub struct RowFrame {
    /// The row.
    pub row: usize,
    /// The ordinal of the first piece's first slice. Each piece takes up where the last left off.
    pub first: u64,
    /// From the end of the piece before, or else from 0, to the piece's start.
    pub gaps: Vec<u64>,
    /// From its first start to its last end.
    pub lengths: Vec<u64>,
    /// How much of that no slice covers.
    pub idle: Vec<u64>,
    /// How many slices it has.
    pub counts: Vec<u64>,
    /// The label of its longest.
    pub labels: Vec<u32>,
}

impl Frame {
    /// How many pieces it has.
    pub fn pieces(&self) -> usize {
        self.rows.iter().map(|row| row.counts.len()).sum()
    }
}

impl Index {
    /// At most about two pieces for each `resolution_ns` of each row, however many slices there are.
    pub fn frame(&self, rows: &[usize], window: &Window) -> io::Result<Frame> {
        let (mut frames, mut with_arrows) = (Vec::new(), Vec::new());
        let mut is_crowded = false;
        for row in self.known(rows) {
            let pieces = self.pieces(row, window)?;
            let first = pieces.first().map_or(0, |(_, ordinals)| ordinals.start);
            let (mut frame, mut end) = (RowFrame { row, first, ..RowFrame::default() }, 0);
            for (node, ordinals) in pieces {
                let (length, count) = (node.end - node.start, ordinals.end - ordinals.start);
                frame.gaps.push(node.start - std::mem::replace(&mut end, node.end));
                frame.lengths.push(length);
                frame.idle.push(length - node.busy);
                frame.counts.push(count);
                frame.labels.push(node.label);
                if node.correlations.is_some() && !is_crowded {
                    with_arrows.push((Spot(row, ordinals.start, node.start), node, count));
                    is_crowded = with_arrows.len() > window.most_arrows;
                }
            }
            frames.push(frame);
        }
        let singles = with_arrows.into_iter().filter(|it| it.2 == 1).map(|it| (it.0, it.1));
        let arrows =
            (!is_crowded).then(|| arrows::Finder::new(self).of_all(singles)).transpose()?;
        Ok(Frame { rows: frames, arrows })
    }

    fn pieces(&self, row: usize, window: &Window) -> io::Result<Vec<(Node, Range<u64>)>> {
        let resolution = window.resolution_ns;
        let is_short = |node: &Node| node.end - node.start < resolution;
        let mut pieces = Vec::<(Node, Range<u64>)>::new();
        self.reader(row).walk(|node, ordinals| {
            if !node.touches(&window.time) {
                return false;
            }
            if !is_short(&node) && ordinals.end - ordinals.start > 1 {
                return true;
            }
            match pieces.last_mut() {
                // Steps of time that do not depend on the window keep a pan from flickering.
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
