//! The tables of rocprofv2's HIP and HSA traces, which name neither a process nor a GPU.

use rustc_hash::FxHashMap;
use wavetap_profile::{Dispatch, Finding, Lane, Process, Range, Severity, Transfer};

use super::dispatches::{Places, RowOwner};

use super::table::{Meanings, Shape, Table};
use crate::formats::common::copies::transfer_kind;
use crate::formats::common::rocprof::is_wait;
use crate::frame::{DeviceId, Import, Stop};

#[derive(Clone, Copy)]
enum Operation {
    Kernel,
    Transfer(wavetap_profile::TransferKind),
    /// A barrier or a marker.
    Wait,
    Unknown,
}

/// `hcc_ops_trace` and `async_copy_trace`.
pub fn read_operations(table: &Table<'_>, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let column = |names: &[&str]| table.header.column(names);
    let (operation, kernel) = (column(&["operation"]), column(&["kernelname"]));
    let (start, end) = (column(&["starttimestamp"]), column(&["stoptimestamp", "endtimestamp"]));
    let correlation = column(&["correlationid"]);

    let (mut places, mut operations, mut names) =
        (Places::new(table), Meanings::default(), Meanings::default());
    table.read(
        import,
        Shape { name: kernel, fewest_cells: None },
        |row| {
            Some((
                row.text(operation),
                row.text(kernel),
                row.times(start, end),
                row.integer(correlation),
            ))
        },
        |import, texts, (operation, kernel, (start_ns, end_ns), correlation)| {
            let mut lane = |import: &mut Import<'_, '_>| {
                let (process, gpu) = places.find(
                    import,
                    texts,
                    RowOwner { pid: None, guid: None, id: DeviceId::Unstated },
                );
                Lane { gpu, process, stream: None, queue: None }
            };
            match operations.of(operation, texts, Operation::named) {
                Operation::Kernel => {
                    let kernel = names.of(kernel, texts, |name| import.kernel_name(name));
                    let lane = lane(import);
                    import.add_dispatch(Dispatch {
                        lane,
                        kernel,
                        start_ns,
                        end_ns,
                        correlation,
                        ..Dispatch::default()
                    });
                }
                Operation::Transfer(kind) => {
                    let lane = lane(import);
                    import.add_transfer(Transfer {
                        lane,
                        kind,
                        start_ns,
                        end_ns,
                        correlation,
                        ..Transfer::default()
                    });
                }
                Operation::Wait => {}
                Operation::Unknown => import.report_unknown("operations of other types"),
            }
        },
    )
}

impl Operation {
    fn named(name: &str) -> Self {
        let has =
            |words: &[&str]| words.iter().any(|word| name.to_ascii_lowercase().contains(word));
        if has(&["kernel", "task", "dispatch"]) {
            Self::Kernel
        } else if has(&["copy", "fill"]) {
            Self::Transfer(transfer_kind(name).unwrap_or_default())
        } else if is_wait(name) {
            Self::Wait
        } else {
            Self::Unknown
        }
    }
}

/// `roctx_trace`: a row with a message opens a range, and one with its id and no message closes
/// it. What is never closed is a mark. Marks, pushes and pops all have the id 0.
pub fn read_markers(table: &Table<'_>, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let [id, message, time] =
        ["roctxid", "message", "timestamp"].map(|name| table.header.column(&[name]));
    let process = import.process(Process::default());
    let mut open = FxHashMap::<Option<u64>, Vec<Range>>::default();
    let (mut has_pops, mut has_lone_end) = (false, false);
    let outcome = table.read(
        import,
        Shape { name: message, fewest_cells: None },
        |row| Some((row.integer(id), row.str(message).into_owned(), row.time(time)?)),
        |import, _, (id, message, time)| {
            if !message.is_empty() {
                let name = import.name(&message);
                let mark =
                    Range { process, name, start_ns: time, end_ns: time, ..Range::default() };
                open.entry(id).or_default().push(mark);
            } else if let Some(range) = open.get_mut(&id).and_then(Vec::pop) {
                has_pops |= id == Some(0);
                import.add_range(Range { end_ns: time, ..range });
            } else {
                has_lone_end = true;
            }
        },
    );
    if has_lone_end || (has_pops && open.get(&Some(0)).is_some_and(|left| !left.is_empty())) {
        let message = "The starts and ends of ranges do not pair up. rocprofv2 writes marks and \
                       range starts alike, so a range may have a mark's name and time. Record with \
                       wavetap or rocprofv3 to be sure.";
        import.report(Finding::new(Severity::Warning, "ranges_ambiguous", message));
    }
    let mut marks: Vec<_> = open.into_values().flatten().collect();
    marks.sort_by_key(|mark| (mark.start_ns, mark.name));
    marks.into_iter().for_each(|mark| import.add_range(mark));
    outcome
}
