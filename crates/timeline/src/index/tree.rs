//! The zoom levels of one row.
//!
//! Level 0 has the slices. Node `i` of each higher level sums up the nodes `4i..4i + 4` of the level
//! below, so no node needs a pointer, and neighbours in time are neighbours in a page.

use std::fs::File;
use std::io;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::pages::{self, Page};

const FANOUT: u64 = 4;
/// A multiple of `FANOUT`.
const PAGE_NODES: u64 = 128;

/// A slice, or several that follow one another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    pub start: u64,
    pub end: u64,
    /// The sum of the slices' lengths.
    pub busy: u64,
    /// Of the longest slice.
    pub label: u32,
    pub longest: u64,
    /// The lowest and the highest.
    pub correlations: Option<(u64, u64)>,
}

impl Node {
    pub fn slice(start: u64, length: u64, label: u32, correlation: Option<u64>) -> Self {
        let correlations = correlation.map(|correlation| (correlation, correlation));
        Self { start, end: start + length, busy: length, label, longest: length, correlations }
    }

    /// With the node that follows it.
    pub fn then(self, next: Self) -> Self {
        let Self { label, longest, .. } = if next.longest > self.longest { next } else { self };
        let correlations = match (self.correlations, next.correlations) {
            (Some(a), Some(b)) => Some((a.0.min(b.0), a.1.max(b.1))),
            (a, b) => a.or(b),
        };
        let busy = self.busy + next.busy;
        Self { start: self.start, end: next.end, busy, label, longest, correlations }
    }

    /// Whether it reaches into `time`. A mark has no length, and is in it if it is at its start.
    pub fn touches(&self, time: &Range<u64>) -> bool {
        self.start < time.end && self.end >= time.start
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Tree {
    pub slices: u64,
    /// The pages of each level. The top level has one node.
    levels: Vec<Vec<Page>>,
    /// The correlations of that node.
    pub correlations: Option<(u64, u64)>,
}

/// A tree that is being written. It holds less than a page of each level.
#[derive(Default)]
pub struct Grower {
    tree: Tree,
    pending: Vec<Vec<Node>>,
}

impl Grower {
    /// Adds the next slice, and gives its ordinal.
    pub fn push(&mut self, slice: Node, out: &mut pages::Writer) -> io::Result<u64> {
        self.tree.slices += 1;
        self.add(0, slice, out)?;
        Ok(self.tree.slices - 1)
    }

    fn add(&mut self, level: usize, node: Node, out: &mut pages::Writer) -> io::Result<()> {
        if level == self.pending.len() {
            self.pending.push(Vec::new());
            self.tree.levels.push(Vec::new());
        }
        self.pending[level].push(node);
        if self.pending[level].len() as u64 == PAGE_NODES { self.flush(level, out) } else { Ok(()) }
    }

    fn flush(&mut self, level: usize, out: &mut pages::Writer) -> io::Result<()> {
        let mut nodes = std::mem::take(&mut self.pending[level]);
        self.tree.levels[level].push(out.write(&nodes, level == 0)?);
        if let ([root], [_]) = (&nodes[..], &self.tree.levels[level][..]) {
            self.tree.correlations = root.correlations;
            return Ok(());
        }
        for children in nodes.chunks(FANOUT as usize) {
            let parent = children[1..].iter().copied().fold(children[0], Node::then);
            self.add(level + 1, parent, out)?;
        }
        nodes.clear();
        self.pending[level] = nodes;
        Ok(())
    }

    pub fn finish(mut self, out: &mut pages::Writer) -> io::Result<Tree> {
        while let Some(level) = self.pending.iter().position(|nodes| !nodes.is_empty()) {
            self.flush(level, out)?;
        }
        Ok(self.tree)
    }
}

impl Tree {
    pub fn reader<'a>(&'a self, file: &'a File) -> Reader<'a> {
        Reader { tree: self, file, open: vec![(None, Vec::new()); self.levels.len()] }
    }
}

pub struct Reader<'a> {
    tree: &'a Tree,
    file: &'a File,
    /// The page of each level that was read last.
    open: Vec<(Option<u64>, Vec<Node>)>,
}

impl Reader<'_> {
    pub fn node(&mut self, level: usize, index: u64) -> io::Result<Node> {
        let (open, nodes) = &mut self.open[level];
        let page = index / PAGE_NODES;
        if *open != Some(page) {
            *open = None;
            pages::read(self.file, self.tree.levels[level][page as usize], level == 0, nodes)?;
            *open = Some(page);
        }
        Ok(nodes[(index % PAGE_NODES) as usize])
    }

    /// Shows `enter` the nodes in the order of time, from the top, each with the ordinals of its
    /// slices. It says whether to go into the node.
    pub fn walk(&mut self, mut enter: impl FnMut(Node, Range<u64>) -> bool) -> io::Result<()> {
        match self.tree.levels.len().checked_sub(1) {
            Some(top) => self.visit(top, 0, &mut enter),
            None => Ok(()),
        }
    }

    fn visit(
        &mut self,
        level: usize,
        index: u64,
        enter: &mut impl FnMut(Node, Range<u64>) -> bool,
    ) -> io::Result<()> {
        let width = 1 << (FANOUT.ilog2() * level as u32);
        let ordinals = index * width..((index + 1) * width).min(self.tree.slices);
        if !ordinals.is_empty() && enter(self.node(level, index)?, ordinals) && level > 0 {
            for child in index * FANOUT..(index + 1) * FANOUT {
                self.visit(level - 1, child, enter)?;
            }
        }
        Ok(())
    }

    /// How many slices begin before `time`.
    pub fn count_before(&mut self, time: u64) -> io::Result<u64> {
        let mut count = 0;
        self.walk(|node, ordinals| {
            let is_before = node.end < time || ordinals.end - ordinals.start == 1;
            if node.start < time && is_before {
                count = ordinals.end;
            }
            node.start < time && !is_before
        })?;
        Ok(count)
    }
}
