//! The tables of rocprof-compute's own counting library, which writes some for each pass and
//! process.
//!
//! Its counters are `PID_native_counter_collection.csv` in the folder of a pass, where a database
//! has the kernels. Or they are `counters_PASS_PID.csv` in the workload's folder, beside
//! `dispatch_PASS_PID.csv` and `kernel_symbols_PASS_PID.csv`.

use std::collections::BTreeMap;
use std::fs;

use rustc_hash::FxHashMap;
use wavetap_profile::{CountedDispatch, Dispatch, Lane};

use super::dispatches::Places;
use super::table::{Header, Meanings, Shape, Table};
use super::workload::Workload;
use crate::formats::NAME_LOST;
use crate::frame::input::without_packing;
use crate::frame::{DeviceId, Import, Input, Readings, Stop};

const COUNTER_COLUMNS: [&str; 3] = ["dispatchid", "countername", "countervalue"];

fn table_with<'a>(input: &'a Input, columns: &[&str]) -> Result<Table<'a>, Stop> {
    let found =
        Header::find(&input.text_head(), &["id"], |header| header.has(columns).then_some(()));
    let lacks_header = || Stop::Damaged(format!("at the header of {}", input.name()));
    Ok(Table { input, header: found.ok_or_else(lacks_header)?.0 })
}

/// Whether a file is only read together with another.
pub fn is_companion(input: &Input) -> bool {
    let name = input.name();
    let of_pass =
        ["counters_", "kernel_symbols_", "dispatch_"].iter().find_map(|it| name.strip_prefix(it));
    name.ends_with("_native_counter_collection.csv")
        || of_pass.is_some_and(|rest| input.beside(&format!("dispatch_{rest}")).is_some())
}

/// The `PASS_PID.csv` suffix of each process in the pass of `input`, a dispatch table. Returns
/// `None` unless `input` has the pass's lowest pid.
pub fn processes_of_pass(input: &Input) -> Option<Vec<String>> {
    let parts = |name: &str| {
        let rest = without_packing(name).strip_prefix("dispatch_")?;
        let (pass, pid) = rest.strip_suffix(".csv")?.rsplit_once('_')?;
        Some((pass.to_owned(), pid.parse::<u32>().ok()?, rest.to_owned()))
    };
    let (pass, pid, _) = parts(input.name())?;
    let entries = fs::read_dir(input.path().with_file_name(".")).ok()?.flatten();
    let tables = entries.filter_map(|entry| parts(entry.file_name().to_str()?));
    let by_pid: BTreeMap<_, _> = tables.filter(|it| it.0 == pass).map(|it| (it.1, it.2)).collect();
    (by_pid.keys().next() == Some(&pid)).then(|| by_pid.into_values().collect())
}

/// The counters of a database's process, which lie in its folder or in the one above.
pub fn counters_of_database(database: &Input) -> Option<Input> {
    let name = format!("{}_native_counter_collection.csv", database.stem().split('_').next()?);
    database.beside(&name).or_else(|| database.beside(&format!("../{name}")))
}

/// Adds the values of `input`, whose ids are the keys of `dispatches`.
pub fn read_counters(
    input: &Input,
    dispatches: &FxHashMap<u64, CountedDispatch>,
    readings: &mut Readings,
    import: &mut Import<'_, '_>,
) -> Result<(), Stop> {
    let table = table_with(input, &COUNTER_COLUMNS)?;
    let [id, name, value] = COUNTER_COLUMNS.map(|it| table.header.column(&[it]));
    let (mut names, mut has_others) = (Meanings::default(), false);
    let outcome = table.read(
        import,
        Shape::default(),
        |row| Some((row.integer::<u64>(id)?, row.text(name), row.value(value))),
        |import, texts, (id, name, value)| match dispatches.get(&id) {
            Some(row) => readings.add(row, names.of(name, texts, |name| import.name(name)), value),
            None => has_others = true,
        },
    );
    if has_others {
        import.report_damage(&format!("{} has counters for unknown dispatches", input.name()));
    }
    outcome
}

/// Reads one pass, for all its processes.
pub fn read_pass(first: &Table<'_>, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let mut places = Places::new(first);
    Workload::beside(first.input, "").describe(import, &mut places);
    let (mut readings, mut outcome, mut count) = (Readings::default(), Ok(()), 0);
    for process in processes_of_pass(first.input).unwrap_or_default() {
        let file = |kind: &str| {
            let name = format!("{kind}_{process}");
            first
                .input
                .beside(&name)
                .ok_or_else(|| Stop::Damaged(format!("at {name}, which is missing")))
        };
        let mut kernels = FxHashMap::default();
        outcome = outcome
            .and(file("kernel_symbols").and_then(|it| read_kernels(&it, &mut kernels, import)));
        let mut rows = Vec::new();
        outcome = outcome
            .and(file("dispatch").and_then(|it| read_dispatches(&it, &kernels, &mut rows, import)));
        // An agent's handle differs from process to process, and rises with its node.
        let mut agents = Vec::from_iter(rows.iter().map(|(_, agent, _)| *agent));
        agents.sort_unstable();
        agents.dedup();
        rows.sort_by_key(|(id, ..)| *id);
        let mut dispatches = FxHashMap::default();
        for (id, agent, row) in rows {
            let device = match agents.len() {
                1 => DeviceId::Unstated,
                _ => DeviceId::Ordinal(agents.partition_point(|other| *other < agent) as u32),
            };
            let (process, gpu) = places.find_by_device(import, device, None);
            let dispatch = Dispatch { lane: Lane { process, gpu, ..Lane::default() }, ..row };
            import.add_dispatch(dispatch);
            dispatches.insert(id, CountedDispatch { number: count, dispatch });
            count += 1;
        }
        if import.wants_counters() {
            outcome = outcome.and(
                file("counters")
                    .and_then(|it| read_counters(&it, &dispatches, &mut readings, import)),
            );
        }
    }
    if import.wants_counters() {
        import.add_readings(readings);
        super::ceilings::add(first.input.beside("roofline.csv"), import, &places.gpus());
    }
    outcome
}

fn read_kernels(
    input: &Input,
    kernels: &mut FxHashMap<u64, Dispatch>,
    import: &mut Import<'_, '_>,
) -> Result<(), Stop> {
    let table = table_with(input, &["kernelid", "kernelname"])?;
    let [id, name, vgprs, agprs, sgprs] =
        ["kernelid", "kernelname", "archvgpr", "accumvgpr", "sgpr"]
            .map(|it| table.header.column(&[it]));
    table.read(
        import,
        Shape { name, fewest_cells: None },
        |row| {
            let [vgprs, agprs, sgprs] = [vgprs, agprs, sgprs].map(|column| row.integer(column));
            Some((
                row.integer(id)?,
                row.text(name),
                Dispatch { vgprs, agprs, sgprs, ..Dispatch::default() },
            ))
        },
        |import, texts, (id, name, row)| {
            kernels.insert(id, Dispatch { kernel: import.kernel_name(&texts.get(name)), ..row });
        },
    )
}

/// Appends each dispatch to `rows`, with its id and its agent's handle.
fn read_dispatches(
    input: &Input,
    kernels: &FxHashMap<u64, Dispatch>,
    rows: &mut Vec<(u64, u64, Dispatch)>,
    import: &mut Import<'_, '_>,
) -> Result<(), Stop> {
    let table = table_with(input, &["dispatchid", "kernelid"])?;
    let column = |name| table.header.column(&[name]);
    let [id, agent, kernel, start, end] =
        ["dispatchid", "gpuid", "kernelid", "starttimestamp", "endtimestamp"].map(column);
    let [grid, workgroup, lds, scratch] =
        ["gridsize", "workgroupsize", "ldsperworkgroup", "scratchperworkitem"].map(column);
    let lost = Dispatch { kernel: import.name(NAME_LOST), ..Dispatch::default() };
    let read = |row: &mut super::table::CsvRow<'_, '_>| {
        let (start_ns, end_ns) = row.times(start, end);
        let dispatch = Dispatch {
            start_ns,
            end_ns,
            grid: [row.integer(grid), None, None],
            workgroup: [row.integer(workgroup), None, None],
            lds_bytes: row.integer(lds),
            scratch_bytes: row.integer(scratch),
            ..*kernels.get(&row.integer(kernel)?).unwrap_or(&lost)
        };
        Some((row.integer(id)?, row.integer(agent)?, dispatch))
    };
    table.read(import, Shape::default(), read, |_, _, row| rows.push(row))
}
