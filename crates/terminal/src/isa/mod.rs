//! `wavetap isa`: what holds a kernel back, its costliest instructions, lines and loops.

mod listing;

use std::fmt::{self, Display, Formatter};

use wavetap_analysis::diagnosis::Diagnosis;
use wavetap_analysis::isa::{
    DispatchCost, InstructionCost, Isa, Kind, LineCost, LoopCost, OpcodeCost, Part,
};
use wavetap_profile::TraceMethod;
use wavetap_profile::units::{counted, figure, grouped};

use crate::advice::KernelDiagnosis;
use crate::findings;
use crate::table::Heading::{Left, Right};
use crate::table::{Table, cell};
use crate::text::{clipped, plain};

/// The costs of instructions as text.
pub struct IsaText<'a> {
    /// The full result, with no list truncated.
    pub isa: &'a Isa,
    /// How many rows each ranking may have.
    pub top: Option<usize>,
    /// Whether to show every dispatch, and list every instruction that ran.
    pub is_full: bool,
    /// Whether opcodes are ranked in place of instructions, lines and loops.
    pub by_opcode: bool,
    pub width: usize,
}

/// With more dispatches than this, only the costliest is shown in detail.
const MOST_DETAILED: usize = 3;

impl Display for IsaText<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Isa { dispatches, findings, .. } = self.isa;
        let shows_all = self.is_full || dispatches.len() <= MOST_DETAILED;
        for dispatch in dispatches.iter().take(if shows_all { usize::MAX } else { 1 }) {
            let Part { instructions: ranked, lines, loops, opcodes } =
                self.isa.part(dispatch.trace);
            let mut code: Vec<_> = ranked.iter().collect();
            code.sort_by_key(|row| row.position);
            let page = Page { text: self, dispatch, ranked, code };
            if dispatch.trace > 0 {
                writeln!(f, "\n{}", "─".repeat(self.width.min(120)))?;
            }
            page.heading(f)?;
            if self.by_opcode {
                page.opcodes(f, opcodes)?;
            } else if dispatch.cost > 0 {
                page.instructions(f)?;
                page.causes(f)?;
                page.lines(f, lines)?;
                page.loops(f, loops)?;
                page.listing(f)?;
            }
        }
        if !shows_all {
            self.dispatches(f)?;
        }
        findings::write_all(f, findings, !dispatches.is_empty(), self.width)
    }
}

fn percent(share: f64) -> String {
    match share {
        0.0 => String::new(),
        ..0.0005 => "<0.1%".into(),
        _ => format!("{:.1}%", share * 100.0),
    }
}

fn address(row: &InstructionCost) -> String {
    row.address.map(|address| format!("{address:#x}")).unwrap_or_default()
}

/// `file:line` without the folder.
fn short(source: &str) -> &str {
    source.rsplit('/').next().unwrap_or(source)
}

fn mean(sum: Option<u64>, count: Option<u64>) -> Option<String> {
    Some(figure(sum? as f64 / count.filter(|count| *count > 0)? as f64))
}

impl IsaText<'_> {
    /// Prints a table after an empty line, with its last column cut to the width.
    fn table(&self, f: &mut Formatter<'_>, table: &Table) -> fmt::Result {
        writeln!(f)?;
        table.write_within(f, self.width)
    }

    fn paragraph(&self, f: &mut Formatter<'_>, text: &str) -> fmt::Result {
        // An instruction stays on one line.
        let parts = plain(text);
        let parts = parts.split('`').enumerate().map(|(place, part)| match place % 2 {
            0 => part.to_owned(),
            _ => part.replace(' ', "\u{a0}"),
        });
        let options = textwrap::Options::new(self.width.min(120))
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        let text = textwrap::fill(&parts.collect::<Vec<_>>().join("`"), options);
        writeln!(f, "{}", text.replace('\u{a0}', " "))
    }

    fn dispatches(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let all = &self.isa.dispatches;
        let has_gpus = self.isa.gpus.len() > 1;
        let mut headings =
            vec![Right("Dispatch"), Right("Cost"), Left("Main cause"), Left("Advice")];
        headings.extend(has_gpus.then_some(Left("GPU")).into_iter().chain([Left("Kernel")]));
        let mut table = Table::new(&headings);
        let shown = &all[..all.len().min(self.top.unwrap_or(20))];
        for dispatch in shown {
            let number = match dispatch.dispatches.len() {
                1 => cell(dispatch.dispatch),
                count => format!("{count} in all"),
            };
            let cause = dispatch.causes.first();
            let cause = cause.map(|it| format!("{} {:.0}%", it.description, it.share * 100.0));
            let cells = [
                number,
                format!("{} {}", grouped(dispatch.cost), dispatch.unit),
                cell(cause),
                cell(dispatch.diagnosis.advice.first().map(|it| it.code)),
            ];
            let gpu = has_gpus.then(|| dispatch.gpu.clone());
            table.row(cells.into_iter().chain(gpu).chain([cell(dispatch.kernel.as_ref())]));
        }
        self.table(f, &table)?;
        let count = grouped(all.len() as u64);
        writeln!(
            f,
            "The first of these {count} is shown above. Choose with --dispatch or --kernel."
        )
    }
}

/// The output for one dispatch.
struct Page<'a> {
    text: &'a IsaText<'a>,
    dispatch: &'a DispatchCost,
    /// The instructions by descending cost.
    ranked: &'a [InstructionCost],
    /// The instructions in code order.
    code: Vec<&'a InstructionCost>,
}

impl Page<'_> {
    fn is_timed(&self) -> bool {
        self.dispatch.method == TraceMethod::ThreadTrace
    }

    fn heading(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let DispatchCost { kernel, dispatch, dispatches, waves, cost, .. } = self.dispatch;
        let width = self.text.width;
        writeln!(f, "{}", clipped(kernel.as_deref().unwrap_or("(kernel not named)"), width))?;
        let mut parts = vec![if self.is_timed() { "Thread trace" } else { "PC sampling" }.into()];
        parts.extend(dispatch.map(|number| format!("dispatch {number}")));
        parts.extend((dispatches.len() > 1).then(|| format!("{} dispatches", dispatches.len())));
        let gpu = self.text.isa.gpus.iter().find(|gpu| gpu.gpu == self.dispatch.gpu);
        parts.extend(gpu.map(|gpu| gpu.label.clone()).filter(|label| label != "GPU unknown"));
        if self.is_timed() {
            let each = mean(Some(*cost), *waves).map(|each| format!(" of {each} cycles"));
            let waves = waves.map(|waves| counted(waves, "wave", "waves"));
            parts.extend(waves.map(|waves| waves + &each.unwrap_or_default()));
        } else {
            parts.push(counted(*cost, "sample", "samples"));
        }
        writeln!(f, "{}", clipped(&parts.join(", "), width))?;
        let Diagnosis { limit, advice, launch } = &self.dispatch.diagnosis;
        let diagnosis = KernelDiagnosis {
            limit: limit.as_ref(),
            advice,
            launch,
            arch: self.dispatch.arch.as_deref(),
        };

        diagnosis.write(f, width)?;
        writeln!(f)?;
        self.text.paragraph(f, &self.dispatch.verdict)?;
        if limit.is_none() && advice.is_empty() && *cost > 0 {
            self.text.paragraph(
                f,
                "The instructions alone suggest no fix. For a fuller diagnosis, also record with \
                 --counters full.",
            )?;
        }
        Ok(())
    }

    fn opcodes(&self, f: &mut Formatter<'_>, opcodes: &[OpcodeCost]) -> fmt::Result {
        let (rows, title) =
            self.first("Opcode", opcodes, if self.text.is_full { usize::MAX } else { 20 });
        let has_hits = self.dispatch.hits.is_some();
        let mut headings =
            vec![Right("Share"), Right(if self.is_timed() { "Cycles" } else { "Samples" })];
        headings.extend(has_hits.then_some(Right("Executed")));
        headings.extend(self.is_timed().then_some(Right("Cycles per hit")));
        headings.extend([Right("In the code"), Left(&title)]);
        let mut table = Table::new(&headings);
        for row in rows {
            let hits = has_hits.then(|| cell(row.hits.map(grouped)));
            let each = self.is_timed().then(|| cell(mean(Some(row.cost), row.hits)));
            let last = [grouped(row.instructions as u64), row.opcode.clone()];
            table.row(
                [percent(row.share), grouped(row.cost)]
                    .into_iter()
                    .chain(hits)
                    .chain(each)
                    .chain(last),
            );
        }
        self.text.table(f, &table)
    }

    /// The rows to show of a ranking, and a title that says how many there are in all.
    fn first<'r, T>(&self, title: &str, rows: &'r [T], usual: usize) -> (&'r [T], String) {
        let shown = &rows[..rows.len().min(self.text.top.unwrap_or(usual))];
        if shown.len() == rows.len() {
            (shown, title.to_owned())
        } else {
            (shown, format!("{title} (top {} of {})", shown.len(), grouped(rows.len() as u64)))
        }
    }

    fn instructions(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let costly = &self.ranked[..self.ranked.partition_point(|row| row.cost > 0)];
        let matters = |row: &&InstructionCost| row.cost >= costly[0].cost / 100;
        let usual = costly.iter().take(10).filter(matters).count().max(3);
        let (rows, title) = self.first("Instruction", costly, usual);
        let has = |has: fn(&InstructionCost) -> bool| rows.iter().any(has);
        type Cell = fn(&InstructionCost) -> String;
        let columns: [(bool, _, Cell); 9] = [
            (true, Right("Share"), |row| percent(row.share)),
            (self.is_timed(), Right("Cycles"), |row| grouped(row.cost)),
            (self.is_timed(), Right("Hits"), |row| cell(row.hits.map(grouped))),
            (self.is_timed(), Right("Per hit"), |row| cell(mean(Some(row.cost), row.hits))),
            (has(|row| row.stall.is_some()), Right("Stall"), |row| cell(mean(row.stall, row.hits))),
            (has(|row| row.idle.is_some()), Right("Idle"), |row| cell(mean(row.idle, row.hits))),
            (!self.is_timed(), Right("Samples"), |row| grouped(row.cost)),
            (has(|row| !row.stall_reasons.is_empty()), Left("Main stall"), main_reason),
            (has(|row| row.address.is_some()), Right("Address"), address),
        ];
        let columns: Vec<_> = columns.into_iter().filter(|(is_shown, ..)| *is_shown).collect();
        let headings = columns.iter().map(|(_, heading, _)| *heading);
        let mut table = Table::new(&headings.chain([Left(&title)]).collect::<Vec<_>>());
        for row in rows {
            table.row(columns.iter().map(|(.., cell)| cell(row)).chain([with_source(row)]));
            for tie in self.ties(row) {
                table.row(columns.iter().map(|_| String::new()).chain([tie]));
            }
        }
        self.text.table(f, &table)
    }

    /// Lines that name what `wait` waits for. Of more than two instructions of a kind, only the
    /// newest is named.
    fn ties(&self, wait: &InstructionCost) -> Vec<String> {
        let mut tied: Vec<_> = wait.waits_for.iter().map(|at| self.code[*at]).collect();
        tied.sort_by_key(|row| (row.kind, row.position < wait.position, row.position));
        let lines = |kind: &[&InstructionCost]| {
            let shown = if kind.len() <= 2 { kind } else { &kind[kind.len() - 1..] };
            let line = |row: &&InstructionCost| {
                let mut line = "  waits for ".to_owned();
                if kind.len() > shown.len() {
                    line += &format!("{} {}, the last ", kind.len(), plural(row.kind));
                }
                line += &with_source(row);
                line.extend(row.address.map(|address| format!(" at {address:#x}")));
                line.extend(
                    (row.position > wait.position).then_some(", in the previous iteration"),
                );
                line
            };
            shown.iter().map(line).collect::<Vec<_>>()
        };
        tied.chunk_by(|a, b| a.kind == b.kind).flat_map(lines).collect()
    }

    fn causes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let causes = self.dispatch.causes.iter().map(|it| (it.description, it.share));
        let reasons = self.dispatch.stall_reasons.iter().map(|it| (&*it.reason, it.share));
        writeln!(f)?;
        for (title, parts) in [("Spent on", causes.collect()), ("Stall reasons", reasons.collect())]
        {
            let parts: Vec<(&str, f64)> = parts;
            let parts = parts.iter().filter(|(_, share)| *share >= 0.005);
            let parts: Vec<_> =
                parts.map(|(name, share)| format!("{name} {:.0}%", share * 100.0)).collect();
            if !parts.is_empty() {
                self.text.paragraph(f, &format!("{title}: {}.", parts.join(", ")))?;
            }
        }
        Ok(())
    }

    fn lines(&self, f: &mut Formatter<'_>, lines: &[LineCost]) -> fmt::Result {
        let (rows, title) = self.first("Source line", lines, 8);
        let has_calls = rows.iter().any(|line| line.inclusive_cost > line.cost);
        let mut headings = vec![Right("Share"), Left(&title), Left("")];
        headings.splice(1..1, has_calls.then_some(Right("With calls")));
        let mut table = Table::new(&headings);
        for line in rows {
            let place = format!("{}:{}", short(&line.file), line.line);
            let inclusive = has_calls.then(|| percent(line.inclusive_share));
            let text = line.text.clone().unwrap_or_default().replace('\t', " ");
            table.row([percent(line.share)].into_iter().chain(inclusive).chain([place, text]));
        }
        if rows.is_empty() { Ok(()) } else { self.text.table(f, &table) }
    }

    fn loops(&self, f: &mut Formatter<'_>, loops: &[LoopCost]) -> fmt::Result {
        let (rows, title) = self.first("Loop", loops, 5);
        let mut headings =
            vec![Right("Share"), Right("Instructions"), Right("Iterations per wave")];
        headings.extend(self.is_timed().then_some(Right("Cycles per iteration")));
        headings.push(Left(&title));
        let mut table = Table::new(&headings);
        for found in rows {
            let (first, last) = (self.code[found.first], self.code[found.last]);
            let mut place = format!("{} to {}", address(first), address(last));
            place.extend(found.source.as_deref().map(|source| format!("  {}", short(source))));
            place.extend((found.depth > 1).then(|| format!("  (depth {})", found.depth)));
            let rounds = mean(found.iterations, self.dispatch.waves);
            let each = self.is_timed().then(|| cell(mean(Some(found.cost), found.iterations)));
            let cells = [percent(found.share), grouped(found.instructions as u64), cell(rounds)];
            table.row(cells.into_iter().chain(each).chain([place]));
        }
        if rows.is_empty() { Ok(()) } else { self.text.table(f, &table) }
    }
}

fn with_source(row: &InstructionCost) -> String {
    match &row.program_source {
        Some(source) => format!("{}  ({})", row.name(), short(source)),
        None => row.name().to_owned(),
    }
}

fn main_reason(row: &InstructionCost) -> String {
    let first = row.stall_reasons.first();
    first.map(|it| format!("{} {:.0}%", it.reason, it.share * 100.0)).unwrap_or_default()
}

fn plural(kind: Kind) -> &'static str {
    match kind {
        Kind::Load => "loads",
        Kind::Store => "stores",
        Kind::ScalarMemory => "scalar loads",
        Kind::Lds => "LDS accesses",
        _ => "instructions",
    }
}
