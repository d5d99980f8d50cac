//! The reports of `nsys stats --format csv`. Each header has its unit: `Duration (ns)`,
//! `Bytes (MB)`.

use std::io::Read;

use wavetap_profile::{Call, Dispatch, Lane, Process, Total, TotalOf, Transfer, TransferKind};
use wavetap_topology::{Gpu, Vendor};

use super::table::{Column, CsvRow, Header, Meanings, Shape, Table};
use crate::formats::common::copies::{self, transfer_kind};
use crate::frame::{DeviceId, Import, Stop, call_kind};

/// The text of a table, and how many lines come before it.
type Content<'a> = (Box<dyn Read + Send + 'a>, u64);

/// On standard output, this stands above the table of each report.
const TITLE: &[u8] = b"Processing [";

pub fn read(table: &Table<'_>, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    if memchr::memmem::find(&table.input.text_head(), TITLE).is_none() {
        return read_report(table, (Box::new(table.input.open_text()?), 0), import);
    }
    let (text, mut outcome) = table.input.whole_text()?;
    let starts = Vec::from_iter(memchr::memmem::find_iter(&text, TITLE).chain([text.len()]));
    let mut lines = memchr::memchr_iter(b'\n', &text[..starts[0]]).count() as u64;
    let mut reports = Vec::new();
    for bounds in starts.windows(2) {
        let report = &text[bounds[0]..bounds[1]];
        let found =
            super::find_header(report).filter(|(_, layout)| layout.tool == "Nsight Systems");
        reports.extend(found.map(|(header, _)| (header, report, lines)));
        lines += memchr::memchr_iter(b'\n', report).count() as u64;
    }
    // A summary repeats the trace of its kind.
    let traced = ["grdx", "tid"].map(|column| reports.iter().any(|it| it.0.has(&[column])));
    for (header, report, lines) in reports {
        let is_repeat = match summed(&header) {
            Some(TotalOf::Kernel | TotalOf::Transfer) => traced[0],
            Some(TotalOf::Call) => traced[1],
            Some(TotalOf::Range) | None => false,
        };
        if !is_repeat {
            let table = Table { input: table.input, header };
            outcome = outcome.and(read_report(&table, (Box::new(report), lines), import));
        }
    }
    outcome
}

fn read_report(
    table: &Table<'_>,
    content: Content<'_>,
    import: &mut Import<'_, '_>,
) -> Result<(), Stop> {
    match summed(&table.header) {
        Some(of) => read_summary(table, of, content, import),
        None if table.header.has(&["grdx"]) => read_work(table, content, import),
        None => read_calls(table, content, import),
    }
}

/// What a summary is of, or `None` for a trace.
fn summed(header: &Header) -> Option<TotalOf> {
    let marks = [
        ("range", TotalOf::Range),
        ("operation", TotalOf::Transfer),
        ("numcalls", TotalOf::Call),
        ("instances", TotalOf::Kernel),
    ];
    marks.into_iter().find(|(column, _)| header.has(&[column])).map(|(_, of)| of)
}

/// A column, and the factor that converts its unit to nanoseconds or bytes.
#[derive(Clone, Copy)]
struct Measure {
    column: Column,
    power_of_ten: i32,
    factor: f64,
}

impl Measure {
    fn find(header: &Header, names: &[&str]) -> Self {
        #[rustfmt::skip]
        const UNITS: [(&str, i32, u32); 17] = [
            ("", 0, 1), ("ns", 0, 1), ("nsec", 0, 1), ("us", 3, 1), ("usec", 3, 1), ("s", 3, 1), ("ms", 6, 1), ("msec", 6, 1), ("sec", 9, 1),
            ("b", 0, 1), ("kb", 3, 1), ("mb", 6, 1), ("gb", 9, 1), ("kib", 0, 1 << 10), ("mib", 0, 1 << 20), ("gib", 0, 1 << 30), ("bytes", 0, 1),
        ];
        let with_unit = |name: &&str| {
            UNITS.iter().find_map(|&(unit, power_of_ten, factor)| {
                let column = header.column(&[&format!("{name}{unit}")])?;
                // `μs` and `s` are the same once simplified.
                let is_seconds = unit == "s" && header.written(column).is_ascii();
                Some(Self {
                    column: Some(column),
                    power_of_ten: if is_seconds { 9 } else { power_of_ten },
                    factor: factor.into(),
                })
            })
        };
        names.iter().find_map(with_unit).unwrap_or(Self {
            column: None,
            power_of_ten: 0,
            factor: 1.0,
        })
    }

    fn is_exact(self) -> bool {
        self.power_of_ten == 0 && self.factor == 1.0
    }

    fn of(self, row: &CsvRow<'_, '_>) -> Option<u64> {
        match self.factor == 1.0 {
            true => row.measurement(self.column, self.power_of_ten),
            false => Some((row.real(self.column, 0)? * self.factor).round() as u64),
        }
    }
}

/// The columns of a trace's start and duration.
struct Times([Measure; 2]);

impl Times {
    fn find(header: &Header) -> Self {
        Self([Measure::find(header, &["start"]), Measure::find(header, &["duration"])])
    }

    fn of(&self, row: &mut CsvRow<'_, '_>) -> Option<(i64, i64)> {
        let [start, duration] = self.0.map(|it| it.of(row).and_then(|ns| i64::try_from(ns).ok()));
        let start = start.or_else(|| row.refuse(self.0[0].column, "a time"))?;
        Some((
            start,
            start.saturating_add(duration.or_else(|| row.refuse(self.0[1].column, "a time"))?),
        ))
    }
}

/// A whole number. Some releases write `None` in a cell that has no value.
fn number<T: TryFrom<u64>>(row: &CsvRow<'_, '_>, column: Column) -> Option<T> {
    row.measurement(column, 0)?.try_into().ok()
}

/// The kind of `[CUDA memcpy Host-to-Device]` or `[CUDA memset]`, and `None` for a kernel.
fn operation(name: &str) -> Option<TransferKind> {
    transfer_kind(name.strip_prefix("[CUDA ")?)
}

fn read_work(
    table: &Table<'_>,
    content: Content<'_>,
    import: &mut Import<'_, '_>,
) -> Result<(), Stop> {
    let header = &table.header;
    let column = |name: &str| header.column(&[name]);
    let (blocks, block) =
        (["grdx", "grdy", "grdz"].map(column), ["blkx", "blky", "blkz"].map(column));
    let [correlation, registers, device, stream, name] =
        ["corrid", "regtrd", "device", "strm", "name"].map(column);
    let [bytes, fixed, dynamic] =
        ["bytes", "stcsmem", "dymsmem"].map(|it| Measure::find(header, &[it]));
    let (times, memories) = (Times::find(header), ["srcmemkd", "dstmemkd"].map(column));
    let read = |row: &mut CsvRow<'_, '_>| {
        let (start, end) = times.of(row)?;
        let workgroup = block.map(|column| number::<u32>(row, column));
        // In megabytes with three decimals, a size is too rough for the occupancy.
        let shared = fixed.of(row).zip(dynamic.of(row)).filter(|_| fixed.is_exact());
        let dispatch = Dispatch {
            lane: Lane { stream: number(row, stream), ..Lane::default() },
            start_ns: Some(start),
            end_ns: Some(end),
            correlation: number(row, correlation),
            grid: [0, 1, 2]
                .map(|axis| number::<u64>(row, blocks[axis])?.checked_mul(workgroup[axis]?.into())),
            workgroup,
            lds_bytes: shared
                .and_then(|(fixed, dynamic)| fixed.checked_add(dynamic)?.try_into().ok()),
            vgprs: number(row, registers),
            ..Dispatch::default()
        };
        let has = |kind: &[u8]| {
            memories.iter().any(|column| row.bytes(*column).eq_ignore_ascii_case(kind))
        };
        let pageable = (has(b"Pageable") || has(b"Pinned")).then(|| has(b"Pageable"));
        Some((
            dispatch,
            bytes.of(row).filter(|bytes| *bytes > 0),
            pageable,
            row.text(name),
            row.text(device),
        ))
    };
    let process = import.process(Process::default());
    let (mut gpus, mut names) = (Meanings::default(), Meanings::default());
    let shape = Shape { name, fewest_cells: None };
    table.read_part(
        content,
        import,
        shape,
        read,
        |import, texts, (row, bytes, pageable, name, device)| {
            let gpu = gpus.of(device, texts, |device| {
                // `NVIDIA H200 (0)`
                let parts = device.strip_suffix(')').and_then(|it| it.rsplit_once('('));
                let (model, label) = parts.unwrap_or((device, ""));
                let name = Some(model.trim().to_owned()).filter(|name| !name.is_empty());
                let id = label.parse().map_or(DeviceId::Unstated, DeviceId::Visible);
                import.gpu(
                    process,
                    id,
                    label,
                    &Gpu { vendor: Some(Vendor::Nvidia), name, ..Gpu::default() },
                )
            });
            let Dispatch { start_ns, end_ns, correlation, .. } = row;
            let lane = Lane { gpu, process, ..row.lane };
            match names
                .of(name, texts, |name| operation(name).ok_or_else(|| import.kernel_name(name)))
            {
                Ok(kind) => {
                    let row = Transfer {
                        lane,
                        kind,
                        start_ns,
                        end_ns,
                        correlation,
                        bytes,
                        pageable,
                        ..Transfer::default()
                    };
                    import.add_transfer(copies::on(gpu, row));
                }
                Err(kernel) => import.add_dispatch(Dispatch { lane, kernel, ..row }),
            }
        },
    )
}

fn read_calls(
    table: &Table<'_>,
    content: Content<'_>,
    import: &mut Import<'_, '_>,
) -> Result<(), Stop> {
    let [name, correlation, pid, thread] =
        ["name", "corrid", "pid", "tid"].map(|it| table.header.column(&[it]));
    let times = Times::find(&table.header);
    let read = |row: &mut CsvRow<'_, '_>| {
        let ((start_ns, end_ns), thread) = (times.of(row)?, number(row, thread).unwrap_or(0));
        let call = Call {
            thread,
            start_ns,
            end_ns,
            correlation: number(row, correlation),
            ..Call::default()
        };
        Some((call, number(row, pid), row.text(name)))
    };
    let (mut names, mut latest) = (Meanings::default(), None);
    table.read_part(content, import, Shape::default(), read, |import, texts, (call, pid, name)| {
        latest.take_if(|(known, _)| *known != pid);
        let (_, process) = *latest
            .get_or_insert_with(|| (pid, import.process(Process { pid, ..Process::default() })));
        let (name, kind) = names.of(name, texts, |name| (import.name(name), call_kind(name)));
        import.add_call(Call { process, name, kind, ..call });
    })
}

fn read_summary(
    table: &Table<'_>,
    of: TotalOf,
    content: Content<'_>,
    import: &mut Import<'_, '_>,
) -> Result<(), Stop> {
    let header = &table.header;
    let name = header.column(&["range", "operation", "name"]);
    let count = header.column(&["instances", "numcalls", "count", "operations"]);
    let [total, shortest, longest] = [&["totaltime"][..], &["min", "minimum"], &["max", "maximum"]]
        .map(|it| Measure::find(header, it));
    let read = |row: &mut CsvRow<'_, '_>| {
        let count = number(row, count)
            .filter(|count| *count < 1 << 40)
            .or_else(|| row.refuse(count, "a count"))?;
        let (total_ns, min_ns, max_ns) = (total.of(row), shortest.of(row), longest.of(row));
        Some((Total { of, count, total_ns, min_ns, max_ns, ..Total::default() }, row.text(name)))
    };
    let (process, mut is_used) = (import.process(Process::default()), false);
    let outcome = table.read_part(
        content,
        import,
        Shape { name, fewest_cells: None },
        read,
        |import, texts, (total, name)| {
            let name = texts.get(name);
            let total = match of {
                TotalOf::Kernel => Total { name: import.kernel_name(&name), ..total },
                TotalOf::Transfer if operation(&name) == Some(TransferKind::HostToHost) => return,
                TotalOf::Transfer => Total {
                    name: import.name(&name),
                    transfer_kind: Some(operation(&name).unwrap_or_default()),
                    ..total
                },
                // The summary of the C library's calls has the same header.
                TotalOf::Call if !name.starts_with("cu") => return,
                TotalOf::Call => {
                    Total { name: import.name(&name), call_kind: Some(call_kind(&name)), ..total }
                }
                // A range of the default domain is `:name`.
                TotalOf::Range => {
                    Total { name: import.name(name.trim_start_matches(':')), ..total }
                }
            };
            is_used |= import.add_total(Total { process, ..total }, |import| {
                let known = Gpu { vendor: Some(Vendor::Nvidia), ..Gpu::default() };
                let unstated = |import: &mut Import<'_, '_>| {
                    import.gpu(process, DeviceId::Unstated, "", &known)
                };
                matches!(of, TotalOf::Kernel | TotalOf::Transfer)
                    .then(|| import.only_gpu().unwrap_or_else(|| unstated(import)))
            });
        },
    );
    if is_used {
        import.report_only_totals();
    }
    outcome
}
