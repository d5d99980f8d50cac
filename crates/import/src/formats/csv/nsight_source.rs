//! What `ncu --csv --page source` prints: for each launch a row with the kernel's name, and a
//! table of its instructions. The tables of one file may differ in their columns.

use std::sync::Arc;

use wavetap_profile::{Instruction, InstructionTrace, Process, StallReason, TraceMethod};
use wavetap_topology::{Gpu, Vendor};

use super::table::{CsvRow, Header, Shape, Table, simplified};
use super::thread_trace::address;
use crate::frame::{DeviceId, Import, Stop};

/// The columns that may count the samples.
const SAMPLES: [&str; 3] = ["samples", "warpstallsamplingallsamples", "samplingdataall"];

/// The columns of the transactions that an access took and of those that it needed, for global and
/// for shared memory.
const TRANSACTIONS: [[&str; 2]; 2] = [
    ["l2theoreticalsectorsglobal", "l2theoreticalsectorsglobalideal"],
    ["l1wavefrontsshared", "l1wavefrontssharedideal"],
];

/// The reasons whose columns have another name than their metrics
/// (`smsp__pcsamp_warps_issue_stalled_*`).
const REASONS: [(&str, &str); 13] = [
    ("branchresolving", "branch_resolving"),
    ("dispatch", "dispatch_stall"),
    ("imc", "imc_miss"),
    ("lg", "lg_throttle"),
    ("longsb", "long_scoreboard"),
    ("math", "math_pipe_throttle"),
    ("mio", "mio_throttle"),
    ("noinst", "no_instructions"),
    ("notselected", "not_selected"),
    ("selected", StallReason::ISSUED),
    ("shortsb", "short_scoreboard"),
    ("sleep", "sleeping"),
    ("tex", "tex_throttle"),
];

/// One table, and what the rows above it say.
#[derive(Default)]
struct Section<'a> {
    kernel: Option<String>,
    /// With `--print-source cuda,sass`, a launch has a table for each source file.
    file: Option<Arc<str>>,
    lines_before: u64,
    text: &'a [u8],
}

pub fn read(table: &Table<'_>, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let (text, mut outcome) = table.input.whole_text()?;
    let mut launches: Vec<(Section<'_>, Vec<Instruction>)> = Vec::new();
    let mut previous = None;
    for section in sections(&text) {
        // Release 2025.3 prints each table twice. Two launches do not have the same samples.
        if previous.take() == Some(simplified(section.text)) {
            continue;
        }
        previous = Some(simplified(section.text));
        let is_table = |header: &Header| header.has(&["address", "source"]).then_some(());
        let Some((header, ())) = Header::find(section.text, &["address"], is_table) else {
            if section.kernel.is_some() {
                let line = section.lines_before + 1;
                import.report_damage(&format!("the kernel at line {line} has no table"));
            }
            continue;
        };
        let mut rows = Vec::new();
        let table = Table { input: table.input, header };
        outcome = outcome.and(read_section(&table, &section, import, &mut rows));
        match launches.last_mut() {
            Some((first, known))
                if section.file != first.file && section.kernel == first.kernel =>
            {
                known.extend(rows);
            }
            _ => launches.push((section, rows)),
        }
    }
    for ((section, mut instructions), id) in launches.into_iter().zip(0..) {
        instructions.sort_by_key(|row| row.address);
        instructions.dedup_by_key(|row| row.address);
        let process = import.process(Process::default());
        // Another page of the same report names the GPU.
        let known = Gpu { vendor: Some(Vendor::Nvidia), ..Gpu::default() };
        let gpu = import
            .only_gpu()
            .unwrap_or_else(|| import.gpu(process, DeviceId::Unstated, "", &known));
        let kernel = section.kernel.map(|name| import.kernel_name(&name));
        let symbol = kernel.map(|name| Arc::from(&import.catalog().names[name]));
        instructions.iter_mut().for_each(|row| row.symbol = symbol.clone());
        let trace = InstructionTrace {
            process,
            gpu,
            kernel,
            dispatch: Some(id),
            method: TraceMethod::PcSampling,
            instructions,
            ..InstructionTrace::default()
        };
        if !trace.instructions.is_empty() {
            import.add_trace(trace);
        }
    }
    outcome
}

fn sections(text: &[u8]) -> Vec<Section<'_>> {
    let (mut sections, mut start, mut at) = (Vec::new(), 0, 0);
    let (mut current, mut is_in_title) = (Section::default(), false);
    let line_end = if text.contains(&b'\n') { b'\n' } else { b'\r' };
    for (line, number) in text.split_inclusive(|byte| *byte == line_end).zip(0..) {
        let title = title(line);
        if title.is_some() && !is_in_title {
            let next = Section { lines_before: number, ..Section::default() };
            sections
                .push(Section { text: &text[start..at], ..std::mem::replace(&mut current, next) });
            start = at;
        }
        is_in_title = title.is_some() || (is_in_title && simplified(line).is_empty());
        match title {
            Some((Title::Kernel, name)) => current.kernel = Some(name),
            Some((Title::File, path)) => current.file = Some(path.into()),
            None => {}
        }
        at += line.len();
    }
    sections.push(Section { text: &text[start..], ..current });
    sections
}

enum Title {
    Kernel,
    File,
}

/// From `"Kernel Name","copy(double *, double *)",`.
fn title(line: &[u8]) -> Option<(Title, String)> {
    let separator = line.iter().position(|byte| b",;\t|".contains(byte))?;
    let title = match simplified(&line[..separator]).as_str() {
        "kernelname" | "functionname" => Title::Kernel,
        "filepath" | "filename" => Title::File,
        _ => return None,
    };
    let is_around = |it: char| it.is_whitespace() || it == '"' || it == char::from(line[separator]);
    let value = String::from_utf8_lossy(&line[separator..]).replace('\u{a0}', " ");
    Some((title, value.trim_matches(is_around).to_owned()))
}

fn read_section(
    table: &Table<'_>,
    section: &Section<'_>,
    import: &mut Import<'_, '_>,
    rows: &mut Vec<Instruction>,
) -> Result<(), Stop> {
    let (header, names) = (&table.header, table.header.names());
    let (place, line) = (header.column(&["address"]), header.column(&["lineno"]));
    // When source lines are printed too, they are the first `Source` column.
    let text = names.iter().rposition(|name| name == "source");
    let (samples, hits) = (header.column(&SAMPLES), header.column(&["instructionsexecuted"]));
    let reason = |(column, name): (usize, &String)| {
        let short = name.strip_prefix("stall").filter(|name| !name.ends_with("notissued"))?;
        let full = REASONS.iter().find(|(own, _)| *own == short).map_or(short, |(_, full)| full);
        Some((column, Arc::<str>::from(full)))
    };
    let reasons: Vec<_> = names.iter().enumerate().filter_map(reason).collect();

    let transactions = TRANSACTIONS.map(|pair| pair.map(|name| header.column(&[name])));

    let read = |row: &mut CsvRow<'_, '_>| {
        if !row.bytes(place).iter().any(u8::is_ascii_digit) {
            return Some((row.integer(line), None));
        }
        let pairs = transactions.map(|pair| pair.map(|column| row.integer::<u64>(column)));
        // A copy from global to shared memory has both, and counts as a load.
        let [transactions, ideal_transactions] =
            pairs.into_iter().find(|[made, _]| *made > Some(0)).unwrap_or(pairs[0]);
        let stall_reasons = reasons.iter().filter_map(|(column, reason)| {
            let samples = row.integer(Some(*column)).filter(|samples| *samples > 0)?;
            Some(StallReason { reason: reason.clone(), samples })
        });
        let instruction = Instruction {
            stall_reasons: stall_reasons.collect(),
            address: address(row, place),
            text: Some(row.str(text).split_whitespace().collect::<Vec<_>>().join(" ").into()),
            hits: row.integer(hits),
            samples: row.integer(samples),
            transactions,
            ideal_transactions,
            ..Instruction::default()
        };
        Some((None, Some(instruction)))
    };
    let mut source_line = None;
    let content = (section.text, section.lines_before);
    table.read_part(content, import, Shape::default(), read, |_, _, (line, row)| {
        source_line = line.or(source_line);
        let source_file = section.file.clone().filter(|_| source_line.is_some());
        rows.extend(row.map(|row| Instruction { source_file, source_line, ..row }));
    })
}
