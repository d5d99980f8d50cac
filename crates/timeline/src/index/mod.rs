//! A timeline that answers at any zoom in a time that depends on the pixels, not on the events.
//!
//! Every lane is split into rows whose slices do not overlap. Each row is a [`tree`]: its slices at
//! the bottom, and above them nodes that sum up ever more of them. Memory and the cache hold the
//! coarse levels, and totals for each section of a lane. The slices of a section are put into their
//! rows again when a question first needs them.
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

/// A timeline, ready for questions.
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
    /// Its place in [`Layout::groups`].
    group: usize,
    /// Its place in [`Index::lanes`], and its own in what that lane [arranges](IndexedLane::arrange).
    lane: usize,
    slot: usize,
}

#[derive(Serialize, Deserialize)]
struct IndexedLane {
    slices: spool::Lane,
    /// Which end of an arrow they can be.
    side: Option<Side>,
    is_sensor: bool,
    /// That of the timeline.
    extent: Span,
    sections: Vec<Section>,
}

/// Some tens of thousands of slices of a lane that follow one another.
#[derive(Serialize, Deserialize)]
struct Section {
    starts: RangeInclusive<i64>,
    /// As the earlier sections left them.
    rows: Rows,
    /// The slices of each slot.
    #[serde(skip)]
    pages: OnDemand<Vec<Vec<Page>>>,
}

/// The groups, lanes and rows of a timeline, from the top.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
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
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Group {
    /// Its heading.
    pub name: String,
    /// The host that it is on.
    pub host: Option<String>,
    /// Its key, if it is a GPU.
    pub gpu: Option<String>,
    /// Its key, if it is a process.
    pub process: Option<String>,
    /// Its threads, streams or queues.
    pub lanes: Vec<Lane>,
}

/// A thread, a stream or a queue.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Lane {
    /// Its heading.
    pub name: String,
    /// `thread`, `stack`, `stream`, `sensor`, `notes`, or the kind of a [`Track`](crate::Track).
    #[cfg_attr(feature = "ts", ts(type = "string"))]
    pub kind: Cow<'static, str>,
    /// Its rows: one for each depth of nesting, then those for overlaps.
    pub rows: Vec<usize>,
    /// If it is a sensor, its greatest value. Each of its slices has an argument `value`.
    pub peak: Option<u64>,
    /// If it is a [`Track`](crate::Track), all the rows that its slices are about.
    pub about: BTreeSet<usize>,
}

/// What a slice says, apart from its time.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Label {
    /// What kind of event it is, such as `kernel`.
    pub category: Cow<'static, str>,
    /// The text on the slice.
    pub name: String,
    /// What else is known of it: pairs of a name and a value, in JSON, which takes the least room.
    #[serde(serialize_with = "as_json")]
    #[cfg_attr(feature = "ts", ts(type = "[string, string | number][]"))]
    args: String,
    /// For a slice of a [`Track`](crate::Track), the rows of the thread or stream that it is about.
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
    /// Adds all but the fine detail to `bytes`.
    pub fn keep(&self, bytes: Vec<u8>) -> io::Result<Vec<u8>> {
        postcard::to_extend(self, bytes).map_err(io::Error::other)
    }

    /// One that was [kept](Self::keep). It gets its fine detail from `reread`.
    pub fn kept(bytes: &[u8], reread: Reread) -> Option<Self> {
        let mut index: Self = postcard::from_bytes(bytes).ok()?;
        index.spool.reread = Some(reread);
        Some(index)
    }

    /// What there is to draw.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The labels, which slices refer to by their place.
    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// How many rows there are. They are numbered from 0, from the top.
    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    /// The slice that has `ordinal` others before it in its row, if there is one.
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

    /// What `ask` says of each of `rows` that exists.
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
    // Handing an item to a thread takes longer than a short row does.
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
