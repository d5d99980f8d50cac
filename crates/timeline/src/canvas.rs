//! What a timeline format has to spell out.

use std::io;

/// A timeline file being written. A group comes before its rows, and a row before its slices.
///
/// The slices of a row come by rising start, the outer before the inner, and nest or do not touch.
pub trait Canvas {
    /// A [`Description`] in the format's terms, kept for the next slice with that description.
    type Label;

    /// The time up to which readers of the format keep every nanosecond.
    const EXACT_NS: u64;

    /// Starts a group.
    fn group(&mut self, group: &Group) -> io::Result<()>;
    /// Starts a row.
    fn row(&mut self, row: &LaneRow) -> io::Result<()>;
    /// Translates a description.
    fn label(&mut self, description: Description) -> Self::Label;
    /// Draws a slice.
    fn slice(&mut self, slice: &Slice, label: &Self::Label) -> io::Result<()>;
    /// Draws a curve.
    fn curve(&mut self, curve: &Curve) -> io::Result<()>;
    /// Ends the file.
    fn finish(self) -> io::Result<()>;
}

/// A GPU, a process or the findings.
pub struct Group {
    /// Unique and never 0. It is the real one where that can be.
    pub pid: u32,
    /// Its heading.
    pub name: String,
    /// Its place from the top.
    pub rank: u32,
}

/// One row of a lane.
pub struct LaneRow<'a> {
    /// Its group.
    pub pid: u32,
    /// Unique among all groups and never 0. It is the real one where that can be.
    pub tid: u32,
    /// Its lane's heading.
    pub lane_name: &'a str,
    /// Its lane's place from the top.
    pub lane_rank: u32,
    /// 0 for the lane's own row, then counting the rows added for overlaps.
    pub spill: u32,
    /// Whether its slices mean that a thread or a GPU is busy.
    pub is_activity: bool,
}

impl LaneRow<'_> {
    /// For a row that is shown apart from the others of its lane.
    pub fn name(&self) -> String {
        match self.spill {
            0 => self.lane_name.to_owned(),
            spill => format!("{} (overlap {spill})", self.lane_name),
        }
    }
}

/// What a slice says, apart from its time and correlation.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Description {
    /// What kind of event it is, such as `kernel`.
    pub category: &'static str,
    /// The text on the slice.
    pub name: String,
    /// What else is known of it.
    pub args: Vec<(&'static str, Value)>,
}

/// An argument of a slice.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(untagged)]
pub enum Value {
    /// A count or a size.
    Number(u64),
    /// Anything else.
    Text(String),
}

impl Description {
    /// One without arguments.
    pub fn new(category: &'static str, name: impl Into<String>) -> Self {
        Self { category, name: name.into(), args: Vec::new() }
    }

    /// With this argument, if it is known.
    pub fn number(mut self, name: &'static str, number: Option<impl Into<u64>>) -> Self {
        self.args.extend(number.map(|number| (name, Value::Number(number.into()))));
        self
    }

    /// With this argument, if it is known.
    pub fn text(mut self, name: &'static str, text: Option<impl ToString>) -> Self {
        self.args.extend(text.map(|text| (name, Value::Text(text.to_string()))));
        self
    }
}

/// One event, in its place.
pub struct Slice<'a> {
    /// Its group.
    pub pid: u32,
    /// Its row.
    pub tid: u32,
    /// Nanoseconds from the start of the timeline.
    pub start: u64,
    /// Nanoseconds, 0 for a mark.
    pub length: u64,
    /// Ties a call to its work.
    pub correlation: Option<u64>,
    /// The arrows that start or end at it.
    pub arrows: &'a [ArrowEnd],
}

/// A figure that changes over time, in a row of its own.
pub struct Curve {
    /// Its group.
    pub pid: u32,
    /// As that of a [`LaneRow`].
    pub tid: u32,
    /// Its heading.
    pub name: String,
    /// What kind of figure each value is.
    pub statistic: &'static str,
    /// From when each value holds.
    pub points: Vec<(u64, f64)>,
}

/// One end of an arrow. Each id comes exactly twice, and its head is at the later slice.
#[derive(Clone, Copy)]
pub struct ArrowEnd {
    /// The arrow.
    pub id: u64,
    /// Whether the arrow ends here.
    pub is_head: bool,
}
