//! The tables of API calls and markers of rocprofv3 and rocprofv2.

use rustc_hash::FxHashMap;
use wavetap_profile::{Call, Process, Range};

use super::table::{Meanings, Shape, Table};
use crate::formats::common::nesting::Nesting;
use crate::frame::{Import, Stop, call_kind};

pub fn read(table: &Table<'_>, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let column = |names: &[&str]| table.header.column(names);
    let (domain, function) = (column(&["domain"]), column(&["function"]));
    let (pid, guid, thread) = (column(&["processid"]), column(&["guid"]), column(&["threadid"]));
    let (start, end) = (column(&["starttimestamp"]), column(&["endtimestamp", "stoptimestamp"]));
    let correlation = column(&["correlationid"]);

    let (mut processes, mut names, mut are_markers) =
        (FxHashMap::default(), Meanings::default(), Meanings::default());
    let mut nesting = Nesting::default();
    let outcome = table.read(
        import,
        Shape { name: function, fewest_cells: None },
        |row| {
            // A row of sums that was added in a spreadsheet.
            if row.bytes(function).is_empty() && row.bytes(correlation).is_empty() {
                return None;
            }
            let (start_ns, end_ns) = row.times(start, end);
            let call = Call {
                thread: row.integer(thread).unwrap_or(0),
                // A call without timestamps gets impossible ones, so it is dropped and reported.
                start_ns: start_ns.unwrap_or(1),
                end_ns: end_ns.unwrap_or(0),
                correlation: row.integer(correlation).filter(|id| *id != 0),
                ..Call::default()
            };
            Some((
                call,
                row.text(domain),
                row.text(function),
                (row.integer(pid), row.optional_text(guid)),
            ))
        },
        |import, texts, (call, domain, function, (pid, guid))| {
            let process = *processes.entry((pid, guid)).or_insert_with(|| {
                import.process_called(
                    guid.map(|guid| texts.get(guid)),
                    Process { pid, ..Process::default() },
                )
            });
            let (name, kind) =
                names.of(function, texts, |name| (import.name(name), call_kind(name)));
            if are_markers
                .of(domain, texts, |domain| domain.to_ascii_uppercase().starts_with("MARKER_CORE"))
            {
                let Call { thread, start_ns, end_ns, .. } = call;
                nesting.add(import, Range { process, thread, name, start_ns, end_ns, depth: None });
            } else {
                import.add_call(Call { process, name, kind, ..call });
            }
        },
    );
    nesting.flush(import);
    outcome
}
