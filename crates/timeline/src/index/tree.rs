//! The zoom levels of one row.
//!
//! The slices are the bottom level. Node `i` of each higher level summarises the nodes `4i..4i + 4`
//! of the level below, so nodes need no pointers, and neighbours in time are neighbours in a page.
//! Only the levels with at least 64 slices per node are stored.

use std::collections::BTreeMap;
use std::ops::Range;
use std::{io, mem};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::build::Arranged;
use super::{Index, IndexedRow};
use crate::pages::{pack, unpack};
use crate::spool::Occurrence;

const FANOUT: usize = 4;
/// How many slices a node of the lowest stored level has.
const LEAF: usize = FANOUT.pow(3);
/// The number of nodes or slices in a page.
const PAGE: usize = if cfg!(test) { 24 } else { 256 };
/// A wide screen shows the whole timeline in at most this many time steps.
const STEPS_OF_THE_WHOLE: u64 = 4096;

/// One slice, or several consecutive slices.
#[derive(Clone, Copy)]
pub struct Node {
    pub start: u64,
    pub end: u64,
    /// The sum of the slices' lengths.
    pub busy: u64,
    /// The label of the longest slice.
    pub label: u32,
    longest: u64,
    /// The lowest and highest correlation id. If there is none, the first is the greater.
    pub correlations: (u64, u64),
}

impl From<&Occurrence> for Node {
    fn from(&Occurrence { span, label, correlation, .. }: &Occurrence) -> Self {
        let (start, end) = (span.start as u64, span.end as u64);
        let correlations = (correlation.unwrap_or(u64::MAX), correlation.unwrap_or(0));
        Self { start, end, busy: end - start, label, longest: end - start, correlations }
    }
}

impl Node {
    /// Merges this node with the node that follows it.
    pub fn then(self, next: Self) -> Self {
        let label = if next.longest > self.longest { next.label } else { self.label };
        let (a, b) = (self.correlations, next.correlations);
        let (longest, correlations) =
            (self.longest.max(next.longest), (a.0.min(b.0), a.1.max(b.1)));
        let busy = self.busy + next.busy;
        Self { start: self.start, end: next.end, busy, label, longest, correlations }
    }

    /// Merges slices or nodes. `all` must not be empty.
    fn over<T: Copy>(all: &[T], node: impl Fn(&T) -> Self) -> Self {
        all[1..].iter().map(&node).fold(node(&all[0]), Self::then)
    }

    /// Whether the node overlaps `time`. A mark, which has no length, counts at the start of
    /// `time`.
    pub fn touches(&self, time: &Range<u64>) -> bool {
        self.start < time.end && self.end >= time.start
    }

    pub fn is_correlated(&self) -> bool {
        self.correlations.0 <= self.correlations.1
    }

    fn pack(nodes: &[Self]) -> Vec<u8> {
        pack(nodes.iter().map(
            |&Self { start, end, busy, label, longest, correlations: (low, high) }| {
                [start, end - start, busy, label.into(), longest, high, high.wrapping_sub(low)]
            },
        ))
    }

    fn unpack(bytes: &[u8]) -> impl Iterator<Item = Self> {
        unpack(bytes).map(|[start, length, busy, label, longest, high, spread]| {
            let correlations = (high.wrapping_sub(spread), high);
            Self { start, end: start + length, busy, label: label as u32, longest, correlations }
        })
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Tree {
    pub slices: u64,
    /// The pages of each stored level. The top level has one node.
    levels: Vec<Vec<Vec<u8>>>,
    /// The correlation range of the top node.
    pub correlations: (u64, u64),
    /// The packed slices of some long leaves, by leaf index.
    kept: BTreeMap<usize, Vec<u8>>,
    pub stretches: Vec<Stretch>,
}

/// The slices that a row has in one section of its lane.
#[derive(Serialize, Deserialize)]
pub struct Stretch {
    section: usize,
    pub ordinals: Range<u64>,
    /// From the first start to the last end.
    pub time: Range<u64>,
    totals: Vec<u8>,
}

impl Stretch {
    /// Each label, with the count and the total length of its slices.
    pub fn totals(&self) -> impl Iterator<Item = (usize, u64, u64)> {
        unpack(&self.totals).map(|[label, count, total]| (label as usize, count, total))
    }
}

/// Builds a [`Tree`].
#[derive(Default)]
pub struct Grower {
    tree: Tree,
    leaves: Vec<Node>,
    /// The slices of the next leaf.
    pending: Vec<Occurrence>,
    /// A leaf of at least this length counts as long.
    long_ns: u64,
}

impl Grower {
    pub fn new(timeline_ns: u64) -> Self {
        Self { long_ns: timeline_ns / STEPS_OF_THE_WHOLE, ..Self::default() }
    }

    /// `most_kept` is the remaining budget of slices that long leaves may keep.
    pub fn add(&mut self, section: usize, slices: &[Occurrence], most_kept: &mut usize) {
        let Some((first, last)) = slices.first().zip(slices.last()) else { return };
        let mut sums = FxHashMap::<_, (u64, u64)>::default();
        for alike in slices.chunk_by(|a, b| a.label == b.label) {
            let (count, total) = sums.entry(alike[0].label).or_default();
            *count += alike.len() as u64;
            *total += alike.iter().map(|slice| slice.span.duration()).sum::<u64>();
        }
        let mut sums: Vec<_> =
            sums.into_iter().map(|(label, sum)| [label.into(), sum.0, sum.1]).collect();
        sums.sort_unstable();
        let ordinals = self.tree.slices..self.tree.slices + slices.len() as u64;
        let time = first.span.start as u64..last.span.end as u64;
        self.tree.slices = ordinals.end;
        self.tree.stretches.push(Stretch {
            section,
            ordinals,
            time,
            totals: pack(sums.iter().copied()),
        });

        let (head, rest) = slices.split_at(slices.len().min(LEAF - self.pending.len()));
        self.pending.extend(head);
        if self.pending.len() == LEAF {
            let (whole, tail) = rest.as_chunks::<LEAF>();
            let filled = mem::replace(&mut self.pending, tail.to_vec());
            self.add_leaf(&filled, most_kept);
            whole.iter().for_each(|slices| self.add_leaf(slices, most_kept));
        }
    }

    fn add_leaf(&mut self, slices: &[Occurrence], most_kept: &mut usize) {
        let leaf = Node::over(slices, |slice| slice.into());
        if leaf.end - leaf.start >= self.long_ns && (2..=*most_kept).contains(&slices.len()) {
            *most_kept -= slices.len();
            self.tree.kept.insert(self.leaves.len(), Occurrence::pack(slices));
        }
        self.leaves.push(leaf);
    }

    pub fn finish(mut self, most_kept: &mut usize) -> Tree {
        let last = mem::take(&mut self.pending);
        if !last.is_empty() {
            self.add_leaf(&last, most_kept);
        }
        let Self { mut tree, leaves: mut nodes, .. } = self;
        while !nodes.is_empty() {
            tree.levels.push(nodes.chunks(PAGE).map(Node::pack).collect());
            if let [root] = nodes[..] {
                tree.correlations = root.correlations;
                break;
            }
            nodes = nodes.chunks(FANOUT).map(|children| Node::over(children, |it| *it)).collect();
        }
        tree
    }
}

/// Reads one row.
pub struct Reader<'a> {
    index: &'a Index,
    pub number: usize,
    pub row: &'a IndexedRow,
    /// The page of each level that was read last.
    nodes: Vec<(Option<usize>, Vec<Node>)>,
    /// The slices that were read last, with the ordinal of the first.
    slices: (u64, Vec<Node>),
}

impl<'a> Reader<'a> {
    pub fn new(index: &'a Index, number: usize) -> Self {
        let row = &index.rows[number];
        let nodes = vec![(None, Vec::new()); row.tree.levels.len()];
        Self { index, number, row, nodes, slices: (0, Vec::new()) }
    }

    fn node(&mut self, level: usize, index: usize) -> Node {
        let (open, nodes) = &mut self.nodes[level];
        if open.replace(index / PAGE) != Some(index / PAGE) {
            nodes.clear();
            nodes.extend(Node::unpack(&self.row.tree.levels[level][index / PAGE]));
        }
        nodes[index % PAGE]
    }

    pub fn slice(&mut self, ordinal: u64) -> io::Result<Node> {
        self.slices_from(ordinal).map(|slices| slices[0])
    }

    /// The slice with this ordinal, and the following slices that are already loaded.
    fn slices_from(&mut self, ordinal: u64) -> io::Result<&[Node]> {
        if ordinal.wrapping_sub(self.slices.0) >= self.slices.1.len() as u64 {
            let leaf = ordinal as usize / LEAF;
            let fine;
            let (first, bytes) = match self.row.tree.kept.get(&leaf) {
                Some(kept) => ((leaf * LEAF) as u64, kept),
                None => {
                    fine = self.fine_page(ordinal)?;
                    (fine.0, &fine.1)
                }
            };
            self.slices.0 = first;
            self.slices.1.clear();
            self.slices.1.extend(Occurrence::unpack(bytes).map(|slice| Node::from(&slice)));
        }
        Ok(&self.slices.1[(ordinal - self.slices.0) as usize..])
    }

    /// The page that holds the slice `ordinal`, and the ordinal of the page's first slice.
    fn fine_page(&self, ordinal: u64) -> io::Result<(u64, Vec<u8>)> {
        let (stretches, spool) = (&self.row.tree.stretches, &self.index.spool);
        let stretch = &stretches[stretches.partition_point(|it| it.ordinals.end <= ordinal)];
        let lane = &self.index.lanes[self.row.lane];
        let section = &lane.sections[stretch.section];
        let pages = section.pages.get(|| {
            let mut arranged = Arranged::default();
            lane.arrange(spool, &section.starts, &mut section.rows.clone(), &mut arranged)?;
            let write = |slices| spool.scratch.write(&Occurrence::pack(slices));
            arranged.by_slot.iter().map(|row| row.chunks(PAGE).map(write).collect()).collect()
        })?;
        let page = (ordinal - stretch.ordinals.start) as usize / PAGE;
        let bytes = spool.scratch.read(pages[self.row.slot][page])?;
        Ok((stretch.ordinals.start + (page * PAGE) as u64, bytes))
    }

    /// Calls `enter` for each node, top down and in time order, with the ordinals of its slices.
    /// `enter` returns whether to descend into the node.
    pub fn walk(&mut self, mut enter: impl FnMut(Node, Range<u64>) -> bool) -> io::Result<()> {
        self.visit(self.nodes.len() - 1, 0, &mut enter)
    }

    fn visit(
        &mut self,
        level: usize,
        index: usize,
        enter: &mut impl FnMut(Node, Range<u64>) -> bool,
    ) -> io::Result<()> {
        let width = (LEAF * FANOUT.pow(level as u32)) as u64;
        let Range { start, end } =
            index as u64 * width..((index as u64 + 1) * width).min(self.row.tree.slices);
        if start >= end || !enter(self.node(level, index), start..end) {
            return Ok(());
        } else if level > 0 {
            let mut children = index * FANOUT..(index + 1) * FANOUT;
            return children.try_for_each(|child| self.visit(level - 1, child, enter));
        }
        let count = (end - start) as usize;
        match self.slices_from(start)?.get(..count) {
            Some(slices) => visit_slices(slices, start, LEAF / FANOUT, enter),
            None => {
                let slices = (start..end).map(|ordinal| self.slice(ordinal));
                visit_slices(&slices.collect::<io::Result<Vec<_>>>()?, start, LEAF / FANOUT, enter);
            }
        }
        Ok(())
    }
}

/// Continues the walk below the stored levels, with nodes of `width` slices.
fn visit_slices(
    slices: &[Node],
    first: u64,
    width: usize,
    enter: &mut impl FnMut(Node, Range<u64>) -> bool,
) {
    for (slices, first) in slices.chunks(width).zip((first..).step_by(width)) {
        if enter(Node::over(slices, |it| *it), first..first + slices.len() as u64) && width > 1 {
            visit_slices(slices, first, width / FANOUT, enter);
        }
    }
}
