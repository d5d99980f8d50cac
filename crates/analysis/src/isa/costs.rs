//! The costs of one dispatch, or of one group of dispatches.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use wavetap_profile::{Catalog, Instruction, InstructionTrace, StallReason};

use super::flow::Flow;
use super::meaning::{Family, Kind, Meaning, Operation};
use super::{
    CauseCost, DispatchCost, InstructionCost, LineCost, LoopCost, ReasonSamples, causes, groups,
    lines, share, ties, total, verdict,
};

pub struct Costs {
    pub dispatch: DispatchCost,
    /// In the order of the listing.
    pub instructions: Vec<InstructionCost>,
    pub lines: Vec<LineCost>,
    pub loops: Vec<LoopCost>,
    pub is_too_tangled: bool,
}

/// Includes the idle cycles before the instruction, so that the costs add up to a wave's lifetime.
pub fn cost(row: &Instruction) -> u64 {
    row.samples.or(total([row.latency, row.idle])).unwrap_or(0)
}

impl Costs {
    /// `trace` is the index that the result will have in `Isa::dispatches`.
    pub fn of(trace: usize, group: &[&InstructionTrace], catalog: &Catalog) -> Self {
        let (first, rows) = (group[0], &*groups::instructions(group));
        let arch = first.arch.clone().or_else(|| catalog[first.gpu].gpu.arch.clone());
        let family = Family::of(arch.as_deref(), rows);
        let meanings = family.meanings(rows);
        let all = total(rows.iter().map(|row| Some(cost(row)))).unwrap_or(0);
        let dispatch = first.dispatch.filter(|_| group.len() == 1);
        let figures = |(position, row): (usize, &Instruction)| InstructionCost {
            trace,
            dispatch,
            position,
            kind: meanings[position].kind,
            operation: Operation::of(family, row, meanings[position].kind),
            symbol: row
                .symbol
                .clone()
                .filter(|_| position == 0 || rows[position - 1].symbol != row.symbol),
            outline: family.outline(row).filter(|_| row.text.is_none()),
            ..InstructionCost::of(row, all)
        };
        let mut instructions: Vec<_> = rows.iter().enumerate().map(figures).collect();

        let (mut loops, mut is_too_tangled) = (Vec::new(), false);
        if groups::is_listing(first) {
            let flow = Flow::new(rows, &meanings);
            let ties = ties::of(family, rows, &meanings, &flow);
            is_too_tangled = ties.is_none();
            tie(&mut instructions, ties.unwrap_or_default(), &flow);
            loops = find_loops(&mut instructions, &flow, all);
        }

        mark_those_that_ran(&mut instructions, rows);
        let (causes, worst) = find_causes(rows, &meanings, &mut instructions, all);
        let unit = first.method.unit();
        let verdict = match worst {
            Some(worst) => verdict::sentence(&causes, worst, &instructions, (all, unit)),
            None => format!("No {unit} of its instructions were recorded."),
        };
        let sum = |field: fn(&Instruction) -> Option<u64>| total(rows.iter().map(field));
        let dispatch = DispatchCost {
            trace,
            origin: 0,
            dispatch,
            dispatches: group.iter().map(|trace| trace.dispatch).collect(),
            kernel: first.kernel.map(|name| catalog.names[name].to_owned()),
            gpu: catalog[first.gpu].key.clone(),
            process: catalog[first.process].key.clone(),
            method: first.method,
            unit,
            arch,
            is_listing: groups::is_listing(first),
            cost: all,
            hits: sum(|row| row.hits),
            latency: sum(|row| row.latency),
            stall: sum(|row| row.stall),
            idle: sum(|row| row.idle),
            samples: sum(|row| row.samples),
            waves: total(group.iter().map(|trace| waves(trace))),
            verdict,
            advice: None,
            diagnosis: Default::default(),
            sample_period: first.sample_period,
            ids: (first.gpu, first.kernel),
            is_sass: family == Family::Sass,
            wave_size: if family == Family::Gfx9 { 64 } else { 32 },
            simd_cycles: total(group.iter().map(|trace| simd_cycles(trace))),
            causes,
            stall_reasons: by_reason(rows.iter().flat_map(|row| &row.stall_reasons), all),
        };
        let lines = lines::of(rows, &instructions, all);
        Self { dispatch, instructions, lines, loops, is_too_tangled }
    }
}

impl InstructionCost {
    fn of(row: &Instruction, all: u64) -> Self {
        let place = |(file, line): (&str, u32)| format!("{file}:{line}");
        Self {
            code_object: row.code_object,
            address: row.address,
            text: row.text.clone(),
            source: row.source_file.as_deref().zip(row.source_line).map(place),
            inlined_at: row.inlined_at.iter().flat_map(|it| it.lines()).map(Into::into).collect(),
            program_source: lines::program_place(row).map(place),
            hits: row.hits.or(row.samples),
            latency: row.latency,
            stall: row.stall,
            idle: row.idle,
            samples: row.samples,
            transactions: row.transactions,
            ideal_transactions: row.ideal_transactions,
            cost: cost(row),
            share: share(cost(row), all),
            stall_reasons: by_reason(&row.stall_reasons, cost(row)),
            ..Self::default()
        }
    }
}

/// The number of traced waves. Without the raw streams, uses the hits of the last or the first
/// instruction, which every wave runs once.
fn waves(trace: &InstructionTrace) -> Option<u64> {
    let traced = trace.waves.iter().filter(|wave| wave.instructions > Some(0)).count() as u64;
    if !trace.streams.is_empty() && !trace.waves.is_empty() {
        return Some(traced);
    }
    let own = |row: &&Instruction| row.hits > Some(0);
    let ends = trace.instructions.iter().filter(own);
    let ends = ends.filter(|row| row.text.as_deref().is_some_and(|it| it.starts_with("s_endpgm")));
    total(ends.map(|row| row.hits)).or_else(|| trace.instructions.iter().find(own)?.hits)
}

fn simd_cycles(trace: &InstructionTrace) -> Option<u64> {
    let mut spans = BTreeMap::<_, (u64, u64)>::new();
    for wave in trace.waves.iter().filter(|wave| wave.instructions > Some(0)) {
        let (begin, end) = (wave.begin_cycle?, wave.end_cycle?);
        let span = spans
            .entry((wave.stream, wave.shader_engine, wave.compute_unit, wave.simd))
            .or_insert((begin, end));
        *span = (span.0.min(begin), span.1.max(end));
    }
    total(spans.values().map(|(begin, end)| end.checked_sub(*begin))).filter(|cycles| *cycles > 0)
}

/// An instruction that leaves no trace record is assumed to have run if the one before it did.
fn mark_those_that_ran(costs: &mut [InstructionCost], rows: &[Instruction]) {
    let (is_counted, mut before) = (rows.iter().any(|row| row.hits.is_some()), false);
    for row in costs.iter_mut() {
        let is_silent = ["s_delay_alu", "s_wait_alu"].iter().any(|it| row.name().starts_with(it));
        row.ran = !is_counted || row.cost > 0 || row.hits > Some(0) || (is_silent && before);
        before = row.ran;
    }
    // A compiler pads a function's end.
    let is_padding = |row: &&mut InstructionCost| row.cost == 0 && row.name() == "NOP";
    costs.iter_mut().rev().take_while(is_padding).for_each(|row| row.ran = false);
}

fn by_reason<'a>(
    reasons: impl IntoIterator<Item = &'a StallReason>,
    all: u64,
) -> Vec<ReasonSamples> {
    let mut sums = BTreeMap::<_, u64>::new();
    for StallReason { reason, samples } in reasons {
        let sum = sums.entry(reason).or_default();
        *sum = sum.saturating_add(*samples);
    }
    let mut sums: Vec<_> = (sums.into_iter())
        .map(|(it, samples)| ReasonSamples {
            reason: it.clone(),
            samples,
            share: share(samples, all),
        })
        .collect();
    sums.sort_by_key(|sum| Reverse(sum.samples));
    sums
}

fn tie(rows: &mut [InstructionCost], ties: Vec<Vec<usize>>, flow: &Flow) {
    for (at, tied) in ties.into_iter().enumerate() {
        let row = &rows[at];
        let on_scoreboards =
            row.stall_reasons.iter().filter(|it| it.reason.ends_with("scoreboard"));
        let waited = total(on_scoreboards.map(|it| Some(it.samples)));
        let waited = waited.or(row.latency).unwrap_or(row.cost);
        // The data does not say which instruction finished last, so those of the slowest kind share
        // the wait evenly.
        let slowest = tied.iter().map(|at| rows[*at].kind).min();
        let blamed: Vec<_> = tied.iter().filter(|at| Some(rows[**at].kind) == slowest).collect();
        for load in &blamed {
            let sum = rows[**load].waited_cost.get_or_insert(0);
            *sum = sum.saturating_add(waited / blamed.len() as u64);
        }
        rows[at].waits_for = tied;
    }
    rows.iter_mut().zip(&flow.targets).for_each(|(row, target)| row.target = *target);
}

/// The loops that have any cost, costliest first.
fn find_loops(rows: &mut [InstructionCost], flow: &Flow, all: u64) -> Vec<LoopCost> {
    let mut cycles = flow.cycles();
    // This counts an outer loop before its inner loops.
    cycles.sort_by_key(|cycle| Reverse(cycle.blocks.len()));
    let mut loops = Vec::new();
    for cycle in cycles {
        let mut body: Vec<_> =
            cycle.blocks.iter().flat_map(|block| flow.blocks[*block].rows.clone()).collect();
        body.sort_unstable();
        let cost = total(body.iter().map(|at| Some(rows[*at].cost))).unwrap_or(0);
        // NVIDIA's kernels end in a branch to itself, which no warp runs but which gets samples.
        if cost == 0 || body.iter().all(|at| rows[*at].kind == Kind::Branch) {
            continue;
        }
        body.iter().for_each(|at| rows[*at].loop_depth += 1);
        let (first, last) = (body[0], body[body.len() - 1]);
        let goes_back = |at: &&usize| rows[**at].target.is_some_and(|target| target <= **at);
        let branch = body.iter().rfind(goes_back).unwrap_or(&last);
        loops.push(LoopCost {
            trace: rows[first].trace,
            first,
            last,
            instructions: body.len(),
            depth: rows[first].loop_depth,
            cost,
            share: share(cost, all),
            iterations: cycle.iterations,
            source: rows[*branch].program_source.clone(),
        });
    }
    loops.sort_by_key(|found| Reverse(found.cost));
    loops
}

/// The causes, costliest first, and the index and cost of the instruction that contributes most to
/// the first cause.
fn find_causes(
    rows: &[Instruction],
    meanings: &[Meaning],
    costs: &mut [InstructionCost],
    all: u64,
) -> (Vec<CauseCost>, Option<(usize, u64)>) {
    let mut sums = BTreeMap::<_, (u64, (usize, u64))>::new();
    let ran = |at: &usize| rows[*at].hits > Some(0);
    // A called function may be listed before its kernel. The kernel is the function that ends
    // waves.
    let end = (0..rows.len()).filter(ran).find(|at| meanings[*at].kind == Kind::End);
    let is_kernel = |at: &usize| end.is_none_or(|end| rows[end].symbol == rows[*at].symbol);
    let first = (0..rows.len()).filter(ran).find(is_kernel);
    for (at, row) in rows.iter().enumerate() {
        let tied: Vec<_> = costs[at].waits_for.iter().map(|at| meanings[*at].kind).collect();
        let mut parts = BTreeMap::<_, u64>::new();
        let split = causes::of(row, &meanings[at], &tied, first == Some(at));
        for (cause, part) in &split {
            let sum = parts.entry(*cause).or_default();
            *sum = sum.saturating_add(*part);
        }
        let main = match row.samples {
            Some(_) => parts.iter().max_by_key(|(_, part)| **part).map(|(cause, _)| *cause),
            None => split.first().map(|(cause, _)| *cause),
        };
        costs[at].cause = main.filter(|_| costs[at].cost > 0);
        for (cause, part) in parts.into_iter().filter(|(_, part)| *part > 0) {
            let (sum, worst) = sums.entry(cause).or_default();
            *sum = sum.saturating_add(part);
            *worst = if part > worst.1 { (at, part) } else { *worst };
        }
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by_key(|(_, (cost, _))| Reverse(*cost));
    let causes = sums.iter().map(|&(cause, (cost, _))| CauseCost {
        cause,
        description: cause.phrase(),
        cost,
        share: share(cost, all),
    });
    (causes.collect(), sums.first().map(|(_, (_, worst))| *worst))
}
