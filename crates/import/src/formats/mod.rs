//! The files of other tools: one module for each format, each with a [`Format`].

pub(crate) mod att;
mod chrome;
mod common;
mod csv;
mod perfetto;
mod rgp;
mod rocprofv3_json;
mod sqlite;
mod ui_output;

pub(crate) use common::exported::TOOL as EXPORT_TOOL;

use crate::frame::Format;

/// Stands for a name whose text is not in the file, or in a part that cannot be read.
const NAME_LOST: &str = "(name lost)";

/// Every format. The first that recognises a file reads it.
pub(crate) static ALL: &[Format] = &[
    // Those with a magic number come first, then text, then protobuf, which has none.
    sqlite::FORMAT,
    ui_output::FORMAT,
    rgp::FORMAT,
    att::FORMAT,
    rocprofv3_json::FORMAT,
    chrome::rocprof::FORMAT,
    chrome::wavetap::FORMAT,
    chrome::pytorch::FORMAT,
    csv::FORMAT,
    perfetto::FORMAT,
];
