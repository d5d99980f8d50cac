//! The files of other tools: one module for each format, each with a [`Format`].

pub(crate) mod att;
mod chrome;
pub(crate) mod common;
pub(crate) mod csv;
mod nsight_compute;
mod nsys_report;
mod perfetto;
mod proton;
mod rgp;
mod rocprofv3_json;
mod sqlite;
mod ui_output;
pub(crate) mod unread;
mod xla;

use wavetap_profile::Span;

pub(crate) use common::exported::TOOL as EXPORT_TOOL;

use crate::frame::{Format, Input};

/// Stands for a name whose text is not in the file, or in a part that cannot be read.
const NAME_LOST: &str = "(name lost)";

/// Every format. The first that recognises a file reads it.
pub(crate) static ALL: &[Format] = &[
    // Those with a magic number come first, then JSON, and last those with the weakest signs.
    sqlite::FORMAT,
    nsight_compute::report::FORMAT,
    nsys_report::FORMAT,
    ui_output::FORMAT,
    rgp::FORMAT,
    att::FORMAT,
    rocprofv3_json::FORMAT,
    chrome::rocprof::FORMAT,
    chrome::wavetap::FORMAT,
    chrome::xla::FORMAT,
    chrome::pytorch::FORMAT,
    proton::FORMAT,
    xla::xplane::FORMAT,
    csv::FORMAT,
    perfetto::FORMAT,
];

/// A stretch of time that the events of a file touch, if its first bytes give one.
pub(crate) fn first_times(input: &Input) -> Option<Span> {
    let Some(head) = crate::json::head(input) else { return csv::first_times(input) };
    let times = |start, end| {
        let number =
            |key| crate::json::first_value(head, key)?.number::<i64>().filter(|it| *it > 0);
        Some(Span { start: number(start)?, end: number(end)? })
    };
    // The lifetime of rocprofv3's process, or rocprof's first event.
    times("init_time", "fini_time").or_else(|| times("BeginNs", "EndNs"))
}
