//! The interface that each timeline file format implements.

use std::io;

/// A timeline file being written. A group comes before its rows, and a row before its slices.
///
/// A row's slices come sorted by start time, outer before inner. They either nest or are disjoint.
pub trait Canvas {
    /// A [`Description`] encoded for the format, and reused for slices with the same description.
    type Label;

    /// The time up to which readers of the format keep every nanosecond.
    const EXACT_NS: u64;

    fn group(&mut self, group: &Group) -> io::Result<()>;
    fn row(&mut self, row: &LaneRow) -> io::Result<()>;
    fn label(&mut self, description: Description) -> Self::Label;
    fn slice(&mut self, slice: &Slice, label: &Self::Label) -> io::Result<()>;
    fn curve(&mut self, curve: &Curve) -> io::Result<()>;
    fn finish(self) -> io::Result<()>;
}

/// A GPU, a process or the findings.
pub struct Group {
    /// Unique and never 0. It is the real pid where possible.
    pub pid: u32,
    pub name: String,
    /// The group's position from the top.
    pub rank: u32,
}

/// One row of a lane.
pub struct LaneRow<'a> {
    pub pid: u32,
    /// Unique among all groups and never 0. It is the real thread id where possible.
    pub tid: u32,
    pub lane_name: &'a str,
    /// The lane's position from the top.
    pub lane_rank: u32,
    /// 0 for the lane's main row. Rows that are added for overlapping slices count from 1.
    pub spill: u32,
    /// Whether its slices mean that a thread or a GPU is busy.
    pub is_activity: bool,
}

impl LaneRow<'_> {
    /// The name to use if the format shows the row apart from the rest of its lane.
    pub fn name(&self) -> String {
        match self.spill {
            0 => self.lane_name.to_owned(),
            spill => format!("{} (overlap {spill})", self.lane_name),
        }
    }
}

/// The content of a slice, apart from its time and correlation id.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Description {
    /// What kind of event it is, such as `kernel`.
    pub category: &'static str,
    /// The text on the slice.
    pub name: String,
    pub args: Vec<(&'static str, Value)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(untagged)]
pub enum Value {
    Number(u64),
    Text(String),
}

impl Description {
    pub fn new(category: &'static str, name: impl Into<String>) -> Self {
        Self { category, name: name.into(), args: Vec::new() }
    }

    /// Adds an argument, unless it is `None`.
    pub fn number(mut self, name: &'static str, number: Option<impl Into<u64>>) -> Self {
        self.args.extend(number.map(|number| (name, Value::Number(number.into()))));
        self
    }

    /// Adds an argument, unless it is `None`.
    pub fn text(mut self, name: &'static str, text: Option<impl ToString>) -> Self {
        self.args.extend(text.map(|text| (name, Value::Text(text.to_string()))));
        self
    }
}

/// One event, placed on a row.
pub struct Slice<'a> {
    pub pid: u32,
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

/// A value that changes over time, in a row of its own.
pub struct Curve {
    pub pid: u32,
    /// Unique, like [`LaneRow::tid`].
    pub tid: u32,
    pub name: String,
    /// What kind of value each point is, such as `mean`.
    pub statistic: &'static str,
    /// Each value, with the time from which it holds.
    pub points: Vec<(u64, f64)>,
}

/// One end of an arrow. Each id comes exactly twice, and its head is at the later slice.
#[derive(Clone, Copy)]
pub struct ArrowEnd {
    pub id: u64,
    /// Whether the arrow ends here.
    pub is_head: bool,
}
