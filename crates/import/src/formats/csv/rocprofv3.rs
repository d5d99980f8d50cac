//! rocprofv3's agents, its table of copies, and the tables that wavetap does not import.

use wavetap_profile::units::counted;
use wavetap_profile::{Lane, Transfer, TransferKind};
use wavetap_topology::LogicalNode;

use super::dispatches::{Places, RowOwner};
use super::table::{Column, CsvRow, Meanings, Shape, Table, plain_number};
use crate::formats::common::copies::transfer_kind;
use crate::frame::{DeviceId, Import, Stop};

/// Parses an agent: `4` before ROCm 7.0, then `Agent 4`, or `GPU 0` with
/// `--agent-index type-relative`. `CPU 0` gives `Unstated`.
pub fn agent(row: &mut CsvRow<'_, '_>, column: Column) -> Option<DeviceId> {
    let cell = row.bytes(column).trim_ascii();
    let (word, digits) =
        cell.split_at(cell.iter().take_while(|byte| !byte.is_ascii_digit()).count());
    let is = |name: &str| {
        word.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name.as_bytes()))
    };
    match plain_number(digits).and_then(|number| u32::try_from(number).ok()) {
        Some(number) if is("agent") => Some(DeviceId::LogicalOrKfdNode(number)),
        Some(number) if is("gpu") => Some(DeviceId::Ordinal(number)),
        Some(_) if is("cpu") => Some(DeviceId::Unstated),
        _ if word.is_empty() => Some(
            row.integer(column)
                .map_or(DeviceId::Unstated, |it| DeviceId::LogicalNode(LogicalNode(it))),
        ),
        _ => row.refuse(column, "an agent"),
    }
}

/// What the table writes before the number of a GPU.
pub fn agent_prefix(table: &Table<'_>) -> &'static str {
    let column = table.header.column(&["agentid", "sourceagentid"]);
    match table.first_rows(Shape::default(), |row| agent(row, column)).first() {
        Some(DeviceId::LogicalOrKfdNode(_)) => "Agent ",
        Some(DeviceId::Ordinal(_) | DeviceId::Unstated) if column.is_some() => "GPU ",
        _ => "",
    }
}

pub fn read_copies(table: &Table<'_>, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let column = |names: &[&str]| table.header.column(names);
    let (direction, stream, guid) =
        (column(&["direction"]), column(&["streamid"]), column(&["guid"]));
    let (source, destination) = (column(&["sourceagentid"]), column(&["destinationagentid"]));
    let (start, end) = (column(&["starttimestamp"]), column(&["endtimestamp"]));
    let (correlation, size) = (column(&["correlationid"]), column(&["bytes", "size"]));

    let (mut places, mut kinds, mut on_host) = (Places::new(table), Meanings::default(), 0);
    let mut unknown = 0;
    let outcome = table.read(
        import,
        Shape::default(),
        |row| {
            let (start_ns, end_ns) = row.times(start, end);
            let transfer = Transfer {
                lane: Lane { stream: row.integer(stream), ..Lane::default() },
                start_ns,
                end_ns,
                correlation: row.integer(correlation).filter(|id| *id != 0),
                bytes: row.integer(size),
                ..Transfer::default()
            };
            let agents = (agent(row, source)?, agent(row, destination)?);
            Some((transfer, row.text(direction), row.optional_text(guid), agents))
        },
        |import, texts, (transfer, direction, guid, (source, destination))| {
            let mut kind =
                kinds.of(direction, texts, |name| transfer_kind(name).unwrap_or_default());
            let mut find = |id, is_gpu: bool| {
                is_gpu.then(|| places.find(import, texts, RowOwner { pid: None, guid, id }))
            };
            let within_gpus =
                matches!(kind, TransferKind::DeviceToDevice | TransferKind::PeerToPeer);
            let source = find(source, within_gpus || kind == TransferKind::DeviceToHost);
            let destination = find(destination, within_gpus || kind == TransferKind::HostToDevice);
            let Some((process, gpu)) = source.or(destination) else {
                return *(if kind == TransferKind::HostToHost {
                    &mut on_host
                } else {
                    &mut unknown
                }) += 1;
            };
            if within_gpus && source != destination {
                kind = TransferKind::PeerToPeer;
            }
            import.add_transfer(Transfer {
                lane: Lane { gpu, process, ..transfer.lane },
                kind,
                source_gpu: source.map(|(_, gpu)| gpu),
                destination_gpu: destination.map(|(_, gpu)| gpu),
                ..transfer
            });
        },
    );
    if unknown > 0 {
        import.report_unknown(&counted(
            unknown,
            "copy in another direction",
            "copies in other directions",
        ));
    }
    if on_host > 0 {
        import.report_not_taken(&counted(
            on_host,
            "copy that involves no GPU",
            "copies that involve no GPU",
        ));
    }
    outcome
}

pub fn pass_over_memory(_: &Table<'_>, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    import.report_not_taken("allocations of memory");
    Ok(())
}

pub fn pass_over_streamed_counters(_: &Table<'_>, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    import.report_not_taken("streamed counters (SPM)");
    Ok(())
}

pub fn pass_over_events(_: &Table<'_>, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    import.report_not_taken("HIP's events");
    Ok(())
}

pub fn pass_over_samples(_: &Table<'_>, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    import.report_not_taken("PC samples");
    Ok(())
}
