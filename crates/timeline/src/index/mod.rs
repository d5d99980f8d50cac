//! A timeline that answers at any zoom in a time that depends on the pixels, not on the events.
//!
//! Every lane is split into rows whose slices do not overlap. Each row is a [`tree`] in one file of
//! [`pages`]: its slices at the bottom, and above them nodes that sum up ever more of them.
//!
//! Times count from the start of the timeline, so that a JavaScript number holds them exactly.

mod arrows;
mod build;
mod frame;
mod pages;
mod search;
#[cfg(test)]
mod tests;
mod totals;
mod tree;

use std::fs::File;
use std::io;

use serde::{Deserialize, Serialize};

pub use self::arrows::{Arrow, Spot};
pub use self::build::Indexer;
pub use self::frame::{Frame, RowFrame, Window};
pub use self::search::{Direction, Found};
pub use self::totals::{NameTotal, RangeTotals};
use self::tree::{Reader, Tree};
use super::Value;

/// A timeline, ready for questions.
pub struct Index {
    /// What memory holds.
    pub directory: Directory,
    /// The rest.
    pub pages: File,
}

/// All of an index that memory holds.
#[derive(Serialize, Deserialize)]
pub struct Directory {
    layout: Layout,
    labels: Vec<Label>,
    rows: Vec<Row>,
}

#[derive(Serialize, Deserialize)]
struct Row {
    tree: Tree,
    /// Its place in [`Layout::groups`].
    group: usize,
    /// Which end of an arrow its slices can be.
    side: Option<Side>,
    uses: Vec<Use>,
}

/// With the process, by its place in the catalog: correlations hold within one.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Side {
    Call(usize),
    Work(usize),
}

/// The slices of a row that have one label.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Use {
    label: u32,
    count: u64,
    /// The ordinals of the first and the last.
    first: u64,
    last: u64,
}

/// The groups, lanes and rows of a timeline, from the top.
#[derive(Debug, Serialize, Deserialize)]
pub struct Layout {
    /// How long the timeline is.
    pub length_ns: u64,
    /// The start of the profile, from which `--from` and the times that users see count.
    pub origin_ns: u64,
    /// How many slices it has.
    pub slices: u64,
    /// Processes and GPUs.
    pub groups: Vec<Group>,
    /// What the timeline cannot show, in whole sentences.
    pub caveats: Vec<String>,
}

/// A process or a GPU.
#[derive(Debug, Serialize, Deserialize)]
pub struct Group {
    /// Its heading.
    pub name: String,
    /// The host that it is on.
    pub host: Option<String>,
    /// Its key, if it is a GPU.
    pub gpu: Option<String>,
    /// Its threads, streams or queues.
    pub lanes: Vec<Lane>,
}

/// A thread, a stream or a queue.
#[derive(Debug, Serialize, Deserialize)]
pub struct Lane {
    /// Its heading.
    pub name: String,
    /// Its rows: one for each depth of nesting, then those for overlaps.
    pub rows: Vec<usize>,
    /// If it is a track, its greatest value. Each of its slices has an argument `value`.
    pub peak: Option<u64>,
}

/// What a slice says, apart from its time.
#[derive(Debug, Serialize, Deserialize)]
pub struct Label {
    /// What kind of event it is, such as `kernel`.
    pub category: String,
    /// The text on the slice.
    pub name: String,
    /// What else is known of it.
    pub args: Vec<(String, Value)>,
}

/// One slice, with the arrows that start or end at it.
#[derive(Debug, Serialize)]
pub struct Slice {
    /// When it began.
    pub start_ns: u64,
    /// How long it lasted.
    pub length_ns: u64,
    /// Its place in [`Index::labels`].
    pub label: u32,
    /// From the call to its work.
    pub arrows: Vec<Arrow>,
}

impl Index {
    /// What there is to draw.
    pub fn layout(&self) -> &Layout {
        &self.directory.layout
    }

    /// The labels, which slices refer to by their place.
    pub fn labels(&self) -> &[Label] {
        &self.directory.labels
    }

    /// How many rows there are. They are numbered from 0, from the top.
    pub fn row_count(&self) -> usize {
        self.directory.rows.len()
    }

    /// The slice that has `ordinal` others before it in its row, if there is one.
    pub fn slice(&self, row: usize, ordinal: u64) -> io::Result<Option<Slice>> {
        if self.directory.rows.get(row).is_none_or(|row| ordinal >= row.tree.slices) {
            return Ok(None);
        }
        let node = self.reader(row).node(0, ordinal)?;
        Ok(Some(Slice {
            start_ns: node.start,
            length_ns: node.end - node.start,
            label: node.label,
            arrows: arrows::Finder::new(self).of(Spot(row, ordinal, node.start), node)?,
        }))
    }

    fn reader(&self, row: usize) -> Reader<'_> {
        self.directory.rows[row].tree.reader(&self.pages)
    }

    /// Those of `rows` that exist.
    fn known<'a>(&self, rows: &'a [usize]) -> impl Iterator<Item = usize> + use<'a> {
        let count = self.row_count();
        rows.iter().copied().filter(move |row| *row < count)
    }
}
