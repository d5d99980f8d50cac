//! The tables of rocprof, rocprofv2, rocprofv3, rocprof-compute, Nsight Compute and Nsight Systems.
//!
//! They are told apart by their headers. A file's name says only which run it belongs to.

mod calls;
pub mod ceilings;
mod counters;
mod dispatches;
mod names;
pub mod native_tool;
mod nsight_compute;
mod nsight_metrics;
mod nsight_output;
mod nsight_source;
mod nsys_stats;
mod pc_samples;
mod rocprofv2;
mod rocprofv3;
mod table;
mod thread_trace;
mod totals;
mod workload;

use wavetap_profile::Span;

use crate::frame::grouping::WORKLOAD_TOOL;
use crate::frame::{Claim, Format, Holds, Import, Input, Richness, Stop};
pub use dispatches::Places;
pub use table::simplified;
use table::{Header, Shape, Table};
pub use workload::Workload;

pub const FORMAT: Format = Format { recognise, read };

/// One kind of table.
struct Layout {
    /// The tool that writes it, unless it is part of a workload.
    tool: &'static str,
    /// The columns that mark it, as [`Header::names`] spells them.
    columns: &'static [&'static str],
    holds: Holds,
    read: fn(&Table<'_>, &mut Import<'_, '_>) -> Result<(), Stop>,
}

const fn layout(
    tool: &'static str,
    holds: Holds,
    columns: &'static [&'static str],
    read: fn(&Table<'_>, &mut Import<'_, '_>) -> Result<(), Stop>,
) -> Layout {
    Layout { tool, columns, holds, read }
}

/// The first layout that fits a header reads the table.
#[rustfmt::skip]
static LAYOUTS: &[Layout] = {
    use Holds::{HostEvents, Kernels, Instructions, Other, Transfers};
    &[
        layout("rocprofv3", Other, &["kernelname", "agentid", "countername", "timestamp"], rocprofv3::pass_over_streamed_counters),
        layout("rocprofv3", Other, &["kind", "eventhandle", "starttimestamp"], rocprofv3::pass_over_events),
        layout("rocprofv3", Kernels, &["kernelname", "agentid"], dispatches::read),
        layout("rocprofv3", Transfers, &["direction", "sourceagentid", "destinationagentid"], rocprofv3::read_copies),
        layout("rocprofv3", HostEvents, &["domain", "function", "threadid", "starttimestamp", "endtimestamp"], calls::read),
        layout("rocprofv3", Other, &["kind", "operation", "agentid", "starttimestamp"], rocprofv3::pass_over_memory),
        layout("rocprofv3", Instructions, &["sampletimestamp", "instruction"], pc_samples::read),
        layout("rocprofv3", Instructions, &["vaddr", "instruction", "hitcount", "latency", "source"], thread_trace::read),
        layout("rocprofv2", Instructions, &["addr", "instruction", "hitcount", "cycles"], thread_trace::read),
        layout("rocprofv2", Instructions, &["line", "instruction", "hitcount", "cycles"], thread_trace::read),
        layout("rocprofv3", Other, &["name", "calls", "totaldurationns", "minns"], totals::read),
        layout("rocprof", Other, &["name", "calls", "totaldurationns"], totals::read),
        layout("rocprof", Kernels, &["kernelname", "gpuid", "grd", "index"], dispatches::read),
        layout("rocprofv2", Kernels, &["kernelname", "gpuid", "grd"], dispatches::read),
        layout("rocprofv2", Kernels, &["kernelname", "gpuid", "gridsize"], dispatches::read),
        layout("rocprof", Kernels, &["kernelname", "gpuid", "beginns", "endns"], dispatches::read),
        layout("rocprofv2", Kernels, &["kernelname", "gpuid", "starttimestamp", "endtimestamp"], dispatches::read),
        layout("rocprofv3", Kernels, &["agentid", "dispatchid", "kernelid"], dispatches::refuse_without_names),
        layout("rocprofv2", HostEvents, &["domain", "function", "starttimestamp"], calls::read),
        layout("rocprofv2", Holds::Work, &["domain", "operation", "starttimestamp"], rocprofv2::read_operations),
        layout("rocprofv2", HostEvents, &["domain", "roctxid", "message", "timestamp"], rocprofv2::read_markers),
        layout("rocprofv2", Other, &["gpuid", "pcsample"], rocprofv3::pass_over_samples),
        layout(WORKLOAD_TOOL, Kernels, &["dispatchid", "gpuid", "kernelid", "starttimestamp"], native_tool::read_pass),
        layout("Nsight Systems", Holds::Work, &["corrid", "grdx", "name"], nsys_stats::read),
        layout("Nsight Systems", HostEvents, &["corrid", "result", "tid", "name"], nsys_stats::read),
        layout("Nsight Systems", Other, &["time", "instances", "name"], nsys_stats::read),
        layout("Nsight Systems", Other, &["time", "instances", "range"], nsys_stats::read),
        layout("Nsight Systems", Other, &["time", "numcalls", "name"], nsys_stats::read),
        layout("Nsight Systems", Other, &["time", "count", "operation"], nsys_stats::read),
        layout("Nsight Systems", Other, &["time", "operations", "operation"], nsys_stats::read),
        layout("Nsight Compute", Kernels, &["id", "processid", "kernelname"], nsight_compute::read),
        layout("Nsight Compute", Other, &["address", "source", "instructionsexecuted"], nsight_source::read),
        layout("Nsight Compute", Other, &["address", "source", "samples"], nsight_source::read),
        layout("Nsight Compute", Other, &["address", "source", "warpstallsamplingallsamples"], nsight_source::read),
    ]
};

/// Every header contains one of these words.
const HEADER_WORDS: [&str; 7] =
    ["kernel", "sampl", "timestamp", "duration", "instruction", "direction", "total time"];

fn find_header(text: &[u8]) -> Option<(Header, &'static Layout)> {
    let fitting = |header: &Header| LAYOUTS.iter().find(|layout| header.has(layout.columns));
    Header::find(text, &HEADER_WORDS, fitting)
}

fn open(input: &Input) -> Option<(Table<'_>, &'static Layout)> {
    let in_head = find_header(&input.text_head());
    // The rows that tell the kind of a table must be among the bytes that were looked at.
    let (header, layout) = match in_head {
        Some(found) if found.0.is_first_line() => found,
        _ => nsight_output::find_header(input, find_header).or(in_head)?,
    };
    Some((Table { input, header }, layout))
}

fn recognise(input: &Input) -> Option<Claim> {
    let (table, layout) = open(input)?;
    if layout.tool == WORKLOAD_TOOL {
        return native_tool::processes_of_pass(input).map(|_| workload::claim_of_pass());
    }
    if layout.holds == Holds::Kernels
        && let Some(claim) = workload::claim(&table)
    {
        return Some(claim);
    }
    let richness = match layout.holds {
        Holds::Other | Holds::Instructions => Richness::Totals,
        // The raw page has more digits than the details page, and the GPU's address.
        Holds::Kernels if table.header.has(&["gputimedurationsum"]) => Richness::Table,
        Holds::Kernels if !dispatches::is_trace(&table.header) => Richness::Counters,
        Holds::Work => Richness::Timeline,
        _ => Richness::Table,
    };
    let run = names::run(layout.tool, input.stem(), richness).to_owned();
    Some(Claim { tool: layout.tool, run, holds: layout.holds, richness })
}

/// The times of the first row that has any.
pub fn first_times(input: &Input) -> Option<Span> {
    let (table, _) = open(input)?;
    let start = table.header.column(&["starttimestamp", "beginns"]);
    let end = table.header.column(&["endtimestamp", "stoptimestamp", "endns"]);
    let spans = table.first_rows(Shape::default(), |row| {
        Some(Span { start: row.time(start)?, end: row.time(end)? })
    });
    spans.into_iter().find(|span| 0 < span.start && span.start <= span.end)
}

fn read(input: &Input, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let (table, layout) =
        open(input).ok_or(Stop::Damaged("at its header, which has changed".into()))?;
    if layout.tool == "Nsight Compute" {
        nsight_output::report_warnings(input, import);
    }
    (layout.read)(&table, import)
}
