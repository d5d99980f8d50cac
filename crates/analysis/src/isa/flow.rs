//! The control-flow graph that waves took through a listing, and its loops.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use wavetap_profile::Instruction;

use super::meaning::{Kind, Meaning};

/// Basic blocks, with only those edges that were taken or may have been.
pub struct Flow {
    pub blocks: Vec<Block>,
    /// For each instruction, the index of its block.
    pub block_of: Vec<usize>,
    /// For each branch, the index of its target instruction.
    pub targets: Vec<Option<usize>>,
    edges: Vec<Edge>,
}

#[derive(Default)]
pub struct Block {
    pub rows: Range<usize>,
    /// How often the block ran, if the trace counts that.
    runs: Option<u64>,
    entering: Vec<usize>,
    leaving: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Edge {
    from: usize,
    to: usize,
    taken: Option<u64>,
}

/// A loop: the blocks that lead back to its header block.
pub struct Cycle {
    pub blocks: Vec<usize>,
    /// How often the header block ran.
    pub iterations: Option<u64>,
}

impl Flow {
    pub fn new(rows: &[Instruction], meanings: &[Meaning]) -> Self {
        let places: FxHashMap<_, _> =
            rows.iter().map(|row| (row.code_object, row.address)).zip(0..).collect();
        let target = |(row, meaning): (&Instruction, &Meaning)| {
            places.get(&(row.code_object, Some(meaning.target?))).copied()
        };
        let targets: Vec<Option<usize>> = rows.iter().zip(meanings).map(target).collect();
        let is_target: FxHashSet<_> = targets.iter().flatten().collect();
        let function = |at: usize| (rows[at].code_object, &rows[at].symbol);
        let (mut blocks, mut block_of) = (Vec::<Block>::new(), Vec::new());
        for (at, row) in rows.iter().enumerate() {
            let follows = at > 0
                && function(at - 1) == function(at)
                && ![Kind::Branch, Kind::End].contains(&meanings[at - 1].kind);
            if !follows || is_target.contains(&at) {
                blocks.push(Block { rows: at..at, ..Block::default() });
            }
            block_of.push(blocks.len() - 1);
            let block = &mut blocks[block_of[at]];
            block.rows.end += 1;
            // Some instructions leave no record, and some decoders count a barrier twice.
            if block.runs < Some(1) || (row.hits > Some(0) && row.hits < block.runs) {
                block.runs = row.hits;
            }
        }
        // A block whose instructions leave no trace record may still have run.
        for block in &mut blocks {
            let is_silent = meanings[block.rows.clone()].iter().all(|it| it.kind == Kind::Pause);
            block.runs = block.runs.filter(|runs| *runs > 0 || !is_silent);
        }
        let mut flow = Self { blocks, block_of, targets, edges: Vec::new() };
        for from in 0..flow.blocks.len() {
            let last = flow.blocks[from].rows.end - 1;
            let goes_on = last + 1 < rows.len() && function(last) == function(last + 1);
            // If a jump's target is unknown, assume that it falls through, to keep the graph
            // connected.
            let is_lost = meanings[last].target.is_none()
                && rows[last].text.as_deref().is_some_and(|it| it.starts_with("s_branch"));
            let next = (goes_on && (!meanings[last].leaves || is_lost)).then_some(last + 1);
            for to in next.into_iter().chain(flow.targets[last].filter(|it| Some(*it) != next)) {
                flow.connect(from, flow.block_of[to]);
            }
        }
        // On NVIDIA a warp may diverge and take both paths, so its counts do not add up.
        if rows.iter().all(|row| row.samples.is_none()) {
            flow.count_edges();
        }
        flow
    }

    fn connect(&mut self, from: usize, to: usize) {
        if self.blocks[from].runs != Some(0) && self.blocks[to].runs != Some(0) {
            self.blocks[from].leaving.push(self.edges.len());
            self.blocks[to].entering.push(self.edges.len());
            self.edges.push(Edge { from, to, taken: None });
        }
    }

    /// The flow into a block equals the flow out of it, which gives an edge's count once all other
    /// edges on its side are known.
    fn count_edges(&mut self) {
        let mut pending: Vec<_> = (0..self.blocks.len()).rev().collect();
        while let Some(at) = pending.pop() {
            let Block { runs: Some(runs), entering, leaving, .. } = &self.blocks[at] else {
                continue;
            };
            // Waves start in a block that no earlier block leads to.
            let is_entry = entering.iter().all(|edge| self.edges[*edge].from >= at);
            for side in [leaving, entering].into_iter().take(if is_entry { 1 } else { 2 }) {
                let mut unknown = side.iter().filter(|edge| self.edges[**edge].taken.is_none());
                if let (Some(&last), None) = (unknown.next(), unknown.next()) {
                    let known = side.iter().filter_map(|edge| self.edges[*edge].taken);
                    self.edges[last].taken = Some(known.fold(*runs, u64::saturating_sub));
                    pending.extend([self.edges[last].from, self.edges[last].to]);
                }
            }
        }
        for block in &mut self.blocks {
            block.entering.retain(|edge| self.edges[*edge].taken != Some(0));
            block.leaving.retain(|edge| self.edges[*edge].taken != Some(0));
        }
    }

    /// The predecessors of `block`.
    pub fn before(&self, block: usize) -> impl Iterator<Item = usize> {
        self.blocks[block].entering.iter().map(|edge| self.edges[*edge].from)
    }

    /// Every loop. A backward jump need not be a loop: compilers put rare paths at the end.
    pub fn cycles(&self) -> Vec<Cycle> {
        let spans = self.search();
        let is_within = |inner: usize, outer: usize| spans[outer].contains(&spans[inner].start);
        let mut heads = BTreeMap::<usize, Vec<Edge>>::new();
        for edge in &self.edges {
            if edge.taken != Some(0) && is_within(edge.from, edge.to) {
                heads.entry(edge.to).or_default().push(*edge);
            }
        }
        let cycle = |(head, back): (usize, Vec<Edge>)| {
            let mut body = FxHashSet::from_iter([head]);
            let mut pending: Vec<_> = back.iter().map(|edge| edge.from).collect();
            while let Some(block) = pending.pop() {
                if is_within(block, head) && body.insert(block) {
                    pending.extend(self.before(block));
                }
            }
            Cycle { blocks: body.into_iter().collect(), iterations: self.blocks[head].runs }
        };
        /// Finding each loop costs up to one pass over the code.
        const MOST_LOOPS: usize = 4096;
        heads.into_iter().take(MOST_LOOPS).map(cycle).collect()
    }

    /// For each block, the range of depth-first preorder numbers of the block and its descendants.
    fn search(&self) -> Vec<Range<usize>> {
        let (mut spans, mut found) = (vec![0..0; self.blocks.len()], 1);
        for root in 0..self.blocks.len() {
            let mut path = if spans[root].start == 0 { vec![(root, 0)] } else { continue };
            while let Some((block, done)) = path.pop() {
                if done == 0 {
                    (spans[block].start, found) = (found, found + 1);
                }
                match self.blocks[block].leaving.get(done).map(|edge| self.edges[*edge].to) {
                    Some(next) => {
                        path.push((block, done + 1));
                        path.extend((spans[next].start == 0).then_some((next, 0)));
                    }
                    None => spans[block].end = found,
                }
            }
        }
        spans
    }
}
