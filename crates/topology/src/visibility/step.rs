//! The record of how the filters were applied.

use serde::Serialize;

use crate::{Change, Device};

/// One filter, and what it left.
#[derive(Clone, Debug)]
pub struct Step<'m> {
    /// The variable, or a name for a filter that is not one.
    pub filter: String,
    /// The variable's value, if it is set.
    pub value: Option<String>,
    /// The runtimes that it applies to.
    pub readers: &'static str,
    /// How each entry of a mask was read.
    pub entries: Vec<Entry<'m>>,
    /// Anything else worth knowing.
    pub remarks: Vec<String>,
    /// The GPUs that are left, in the order in which the next filter counts them.
    pub left: Vec<&'m Device>,
}

impl<'m> Step<'m> {
    pub(super) fn new(filter: &str, readers: &'static str, left: &[&'m Device]) -> Self {
        Self {
            filter: filter.to_owned(),
            value: None,
            readers,
            entries: Vec::new(),
            remarks: Vec::new(),
            left: left.to_vec(),
        }
    }
}

/// One of the comma-separated parts of a mask.
#[derive(Clone, Debug)]
pub struct Entry<'m> {
    /// As it was written.
    pub text: String,
    /// How the runtime treats the entry.
    pub outcome: Outcome<'m>,
}

/// How a runtime treats an [`Entry`]. The strings give the reason.
#[derive(Clone, Debug)]
pub enum Outcome<'m> {
    /// The entry adds this GPU.
    Selects(&'m Device),
    /// The entry is ignored.
    Skipped(String),
    /// The entry ends the list.
    Stops(String),
    /// The entry makes the runtime fail to start.
    Fails(String),
    /// The list ended before this entry.
    NotRead,
}

/// Something that keeps GPUs from a program, or that does not do what it seems to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    /// A stable name for its kind.
    pub code: &'static str,
    pub severity: Severity,
    /// What happens and why.
    pub message: String,
    /// The changes that fix the problem, if variables can.
    pub fix: Vec<Change>,
}

impl Problem {
    pub(super) fn new(code: &'static str, severity: Severity, message: String) -> Self {
        Self { code, severity, message, fix: Vec::new() }
    }

    pub(super) fn fixed_by(self, fix: impl IntoIterator<Item = Change>) -> Self {
        Self { fix: fix.into_iter().collect(), ..self }
    }
}

/// How bad a [`Problem`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The setting may be intended.
    Info,
    /// Programs get different GPUs than were probably intended.
    Warning,
    /// A runtime does not start.
    Error,
}
