//! The `stats` tables of rocprof and rocprofv3: a row for each name, and no events.

use wavetap_profile::{Process, Total, TotalOf};

use super::dispatches::{Places, RowOwner};
use super::names;

use super::table::{Shape, Table};
use crate::formats::common::copies::transfer_kind;
use crate::formats::common::disguises::Disguise;
use crate::formats::common::rocprof::{MADE_UP_CALL, is_barrier};
use crate::frame::{DeviceId, Import, Stop, call_kind};

pub fn read(table: &Table<'_>, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let [name, count, total, shortest, longest] =
        ["name", "calls", "totaldurationns", "minns", "maxns"]
            .map(|name| table.header.column(&[name]));
    let shape = Shape { name, fewest_cells: None };
    let names = table.first_rows(shape, |row| Some(row.str(name).into_owned()));
    let Some(of) = summed(table.input.stem(), &names) else {
        import.report_not_taken("totals of something other than kernels, copies, calls or ranges");
        return Ok(());
    };

    let (mut places, mut is_used) = (Places::new(table), false);
    let mut sums = (0, 0_u64);
    let outcome = table.read(
        import,
        shape,
        |row| {
            let mut duration = |column| row.time(column).map(i64::cast_unsigned);
            let (total_ns, min_ns, max_ns) =
                (duration(total), duration(shortest), duration(longest));
            // No real count is this large, and the limit keeps sums from overflowing.
            let count = row
                .integer(count)
                .filter(|count| *count < 1 << 40)
                .or_else(|| row.refuse(count, "a count"))?;
            Some((
                Total { of, count, total_ns, min_ns, max_ns, ..Total::default() },
                row.text(name),
            ))
        },
        |import, texts, (total, name)| {
            let name = texts.get(name);
            // A row of sums that was added in a spreadsheet.
            let is_sum = ["total", "sum"].iter().any(|word| name.to_lowercase().contains(word));
            if (is_sum || name.is_empty())
                && (total.count, total.total_ns) == (sums.0, Some(sums.1))
            {
                return;
            }
            sums = (sums.0 + total.count, sums.1.saturating_add(total.total_ns.unwrap_or(0)));
            if name == MADE_UP_CALL || is_barrier(name.as_bytes()) && of == TotalOf::Kernel {
                return;
            }
            let is_copy = matches!(
                Disguise::in_name(&name),
                Some(Disguise::Transfer { is_certain: true, .. })
            );
            let of = if of == TotalOf::Kernel && is_copy { TotalOf::Transfer } else { of };
            let total = Total {
                name: if of == TotalOf::Kernel {
                    import.kernel_name(&name)
                } else {
                    import.name(&name)
                },
                process: import.process(Process::default()),
                call_kind: (of == TotalOf::Call).then(|| call_kind(&name)),
                transfer_kind: (of == TotalOf::Transfer)
                    .then(|| transfer_kind(&name).unwrap_or_default()),
                of,
                ..total
            };
            let place = RowOwner { pid: None, guid: None, id: DeviceId::Unstated };
            let is_gpu_work = matches!(of, TotalOf::Kernel | TotalOf::Transfer);
            is_used |= import.add_total(total, |import| {
                is_gpu_work.then(|| places.find(import, texts, place).1)
            });
        },
    );
    if is_used {
        import.report_only_totals();
    }
    outcome
}

/// What the table sums up. All stats tables have the same header, so this goes by the tool's file
/// name, or else by the names in the rows.
fn summed(stem: &str, names: &[String]) -> Option<TotalOf> {
    let all = |test: &dyn Fn(&str) -> bool| names.iter().all(|name| test(name));
    let is_function = |name: &str| {
        let libraries = ["hip", "__hip", "nccl", "rocDec", "rocJpeg"];
        let rest = libraries.iter().find_map(|library| name.strip_prefix(library));
        let is_camel_case = rest.is_some_and(|rest| rest.starts_with(char::is_uppercase));
        (is_camel_case || name.starts_with("hsa_"))
            && !name.contains(['(', '.'])
            && !name.contains("Kernel_")
    };
    let is_transfer = |name: &str| {
        ["Copy", "Fill", "MEMORY_COPY_", "async-copy"].iter().any(|start| name.starts_with(start))
            && !name.contains('(')
    };
    let is_domain = |name: &str| {
        name.ends_with("_API")
            || ["KERNEL_DISPATCH", "MEMORY_", "SCRATCH_"]
                .iter()
                .any(|start| name.starts_with(start))
    };
    let kind = names::split("rocprofv3", stem).or(names::split("rocprof", stem));
    match kind.map(|(_, kind)| kind) {
        Some("kernel" | "stats") => Some(TotalOf::Kernel),
        Some("memory_copy" | "copy_stats") => Some(TotalOf::Transfer),
        Some("marker_api") => Some(TotalOf::Range),
        Some(kind) if kind.ends_with("_api") || kind.ends_with("_stats") => Some(TotalOf::Call),
        Some(_) => None,
        None if all(&is_function) => Some(TotalOf::Call),
        None if all(&is_transfer) => Some(TotalOf::Transfer),
        None if all(&is_domain) => None,
        None => Some(TotalOf::Kernel),
    }
}
