//! A timeline index whose query time depends on the number of pixels, not of events.
//!
//! Every lane is split into rows whose slices do not overlap. Each row is a [`tree`] with the
//! slices as leaves, and nodes that summarise ever more of them. Memory and the cache hold the
//! coarse levels, and totals for each section of a lane. A section's slices are arranged into rows
//! again when a query first needs them.
//!
//! Times count from the start of the timeline, so that a JavaScript number holds them exactly.

mod arrows;
mod build;
mod frame;
mod search;
mod totals;
mod tree;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io;
use std::ops::RangeInclusive;

use serde::ser::Error;
use serde::{Deserialize, Serialize, Serializer};
use wavetap_profile::{Pool, Span};

pub use self::arrows::{Arrow, Spot};
pub use self::frame::{Frame, RowFrame, Window};
pub use self::search::{Direction, Found};
pub use self::totals::{NameTotal, RangeTotals};
use self::tree::{Reader, Tree};
use crate::lanes::Side;
use crate::pages::{OnDemand, Page};
use crate::rows::Rows;
use crate::spool::{self, Reread, Spool};

/// A timeline that is ready for queries.
#[derive(Serialize, Deserialize)]
pub struct Index {
    layout: Layout,
    labels: Vec<Label>,
    rows: Vec<IndexedRow>,
    lanes: Vec<IndexedLane>,
    spool: Spool,
}

#[derive(Serialize, Deserialize)]
struct IndexedRow {
    tree: Tree,
    /// An index into [`Layout::groups`].
    group: usize,
    /// An index into [`Index::lanes`], and the row's slot when that lane is
    /// [arranged](IndexedLane::arrange).
    lane: usize,
    slot: usize,
}

#[derive(Serialize, Deserialize)]
struct IndexedLane {
    slices: spool::Lane,
    /// Which end of an arrow the lane's slices can be.
    side: Option<Side>,
    is_sensor: bool,
    /// The extent of the whole timeline.
    extent: Span,
    sections: Vec<Section>,
}

/// Some tens of thousands of consecutive slices of a lane.
#[derive(Serialize, Deserialize)]
struct Section {
    starts: RangeInclusive<i64>,
    /// The state of the rows at the start of the section.
    rows: Rows,
    /// The slices of each slot.
    #[serde(skip)]
    pages: OnDemand<Vec<Vec<Page>>>,
}

/// The groups, lanes and rows of a timeline, from the top.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Layout {
    pub length_ns: u64,
    /// The start of the profile, from which `--from` and the times that users see count.
    pub origin_ns: u64,
    pub slices: u64,
    pub groups: Vec<Group>,
    /// What the timeline cannot show, in whole sentences.
    pub caveats: Vec<String>,
}

/// A process or a GPU.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Group {
    pub name: String,
    pub host: Option<String>,
    /// The GPU's key, if the group is a GPU.
    pub gpu: Option<String>,
    /// The process's key, if the group is a process.
    pub process: Option<String>,
    pub lanes: Vec<Lane>,
}

/// A thread, a stream or a queue.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Lane {
    pub name: String,
    /// `thread`, `stack`, `stream`, `sensor`, `notes`, or the kind of a [`Track`](crate::Track).
    #[cfg_attr(feature = "ts", ts(type = "string"))]
    pub kind: Cow<'static, str>,
    /// One row for each nesting depth, then the rows for overlaps.
    pub rows: Vec<usize>,
    /// For a sensor, the highest value. Each of its slices has the argument `value`.
    pub peak: Option<u64>,
    /// For a [`Track`](crate::Track), all the rows that its slices refer to.
    pub about: BTreeSet<usize>,
}

/// The content of a slice, apart from its time.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Label {
    /// What kind of event it is, such as `kernel`.
    pub category: Cow<'static, str>,
    /// The text on the slice.
    pub name: String,
    /// Pairs of a name and a value, stored as JSON text to save memory.
    #[serde(serialize_with = "as_json")]
    #[cfg_attr(feature = "ts", ts(type = "[string, string | number][]"))]
    args: String,
    /// For a slice of a [`Track`](crate::Track), the rows of the thread or stream that it refers
    /// to.
    pub about: Vec<usize>,
}

fn as_json<S: Serializer>(json: &str, to: S) -> Result<S::Ok, S::Error> {
    match to.is_human_readable() {
        true => json.parse::<serde_json::Value>().map_err(S::Error::custom)?.serialize(to),
        false => json.serialize(to),
    }
}

/// One slice, with the arrows that start or end at it.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Slice {
    pub start_ns: u64,
    pub length_ns: u64,
    /// An index into [`Index::labels`].
    pub label: u32,
    /// From the call to its work.
    pub arrows: Vec<Arrow>,
}

impl Index {
    /// Appends the index, without its fine detail, to `bytes`.
    pub fn keep(&self, bytes: Vec<u8>) -> io::Result<Vec<u8>> {
        postcard::to_extend(self, bytes).map_err(io::Error::other)
    }

    /// Loads an index that [`keep`](Self::keep) wrote. It gets its fine detail from `reread`.
    pub fn kept(bytes: &[u8], reread: Reread) -> Option<Self> {
        let mut index: Self = postcard::from_bytes(bytes).ok()?;
        index.spool.reread = Some(reread);
        Some(index)
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The labels, which slices refer to by index.
    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// How many rows there are. They are numbered from 0, from the top.
    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    /// The slice at index `ordinal` in its row, if there is one.
    pub fn slice(&self, row: usize, ordinal: u64) -> io::Result<Option<Slice>> {
        if self.rows.get(row).is_none_or(|row| ordinal >= row.tree.slices) {
            return Ok(None);
        }
        let node = Reader::new(self, row).slice(ordinal)?;
        Ok(Some(Slice {
            start_ns: node.start,
            length_ns: node.end - node.start,
            label: node.label,
            arrows: self.arrows(&[(Spot(row, ordinal, node.start), node)])?,
        }))
    }

    /// Calls `ask` in parallel for each of `rows` that exists.
    fn of_rows<T: Send>(
        &self,
        rows: &[usize],
        ask: impl Fn(Reader<'_>) -> io::Result<T> + Sync,
    ) -> io::Result<Vec<T>> {
        let known: Vec<_> = rows.iter().filter(|row| **row < self.rows.len()).collect();
        on_all_cores(known, |row| ask(Reader::new(self, *row)))
    }
}

fn on_all_cores<I: Send, T: Send>(
    items: Vec<I>,
    work: impl Fn(I) -> io::Result<T> + Sync,
) -> io::Result<Vec<T>> {
    // Rows go to threads in batches, since a hand-over takes longer than a short row.
    const MOST_SHARES: usize = 256;
    let (count, mut items) = (items.len(), items.into_iter());
    let size = count.div_ceil(MOST_SHARES).max(1);
    let shares = (0..count.div_ceil(size)).map(|_| Vec::from_iter(items.by_ref().take(size)));
    let worker = || |share: Vec<I>| share.into_iter().map(&work).collect::<io::Result<Vec<_>>>();
    let mut results = Vec::with_capacity(count);
    let pool = Pool { most_threads: usize::MAX, results_ahead: MOST_SHARES };
    pool.in_order(shares, worker, |share| share.map(|share| results.extend(share)))?;
    Ok(results)
}
