//! A group for each thread trace: the occupancy of its shader engines, and a lane for each slot of
//! the traced compute unit, with its waves and their instructions.
//!
//! A trace has only cycle counts, so a cycle is drawn as a nanosecond. The instructions are too
//! many to sort, and need no sorting: each slot's instructions are decoded in order.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::{ControlFlow, RangeInclusive};

use rustc_hash::FxHashMap;
use wavetap_profile::units::{counted, grouped};
use wavetap_profile::{Catalog, Finding, InstructionTrace, Severity, Span, Wave};

use super::lanes::Numbers;
use super::{Canvas, Curve, Description, Group, LABELS_KEPT, LaneRow, Slice};
use wavetap_waves::{Category, Occupancy, Step, Streams};

/// Perfetto's web page takes about this many slices with ease.
const MAX_INSTRUCTIONS: u64 = 1_000_000;

const OCCUPANCY_BUCKETS: usize = 1024;

/// What will be drawn of one trace.
pub struct Plan {
    /// An index into the catalog's traces.
    trace: usize,
    /// Where on the timeline its cycles lie.
    pub span: Span,
    first_cycle: u64,
    /// The occupancy of each readable stream, by stream index.
    engines: BTreeMap<u32, Occupancy>,
    /// For each wave, whether its instructions are drawn.
    is_detailed: Vec<bool>,
}

/// Traces without a timestamp are placed one after another from `start`. `chosen` lists the waves
/// whose instructions are drawn. If it is empty, the first waves of each trace are chosen.
pub fn plan(catalog: &mut Catalog, mut start: i64, chosen: &[RangeInclusive<u64>]) -> Vec<Plan> {
    let (mut plans, mut findings, mut left_out) = (Vec::new(), Vec::new(), (0, 0));
    let has_steps = |wave: &Wave| wave.stream.is_some() && wave.instructions > Some(0);
    let sharers = catalog.traces.iter().filter(|trace| trace.waves.iter().any(has_steps)).count();
    for (index, trace) in catalog.traces.iter().enumerate() {
        let engines = engines(trace, &mut findings);
        let busy = engines.values().filter(|engine| engine.waves > 0);
        let cycles =
            trace.waves.iter().flat_map(|wave| [wave.begin_cycle, wave.end_cycle]).flatten();
        let cycles = cycles.chain(busy.flat_map(|engine| [engine.begin_cycle, engine.end_cycle]));
        let Some((first_cycle, last_cycle)) = cycles.clone().min().zip(cycles.max()) else {
            continue;
        };

        let mut room = MAX_INSTRUCTIONS / sharers.max(1) as u64;
        let is_detailed = |(wave, number): (&Wave, u64)| {
            let count = wave.instructions.unwrap_or(0);
            if !has_steps(wave) || !wave.stream.is_some_and(|it| engines.contains_key(&it)) {
                return false;
            } else if !chosen.is_empty() {
                return chosen.iter().any(|range| range.contains(&number));
            }
            let fits = count <= room;
            room = room.saturating_sub(count);
            if !fits {
                left_out = (left_out.0 + 1, count.saturating_add(left_out.1));
            }
            fits
        };
        let is_detailed = trace.waves.iter().zip(0..).map(is_detailed).collect();
        let own_start = catalog.trace_start(trace);
        let from = own_start.unwrap_or(start);
        let span =
            Span { start: from, end: from.saturating_add_unsigned(last_cycle - first_cycle) };
        start = if own_start.is_none() { span.end } else { start };
        plans.push(Plan { trace: index, span, first_cycle, engines, is_detailed });
    }
    let mut warn = |text| findings.push(Finding::new(Severity::Warning, "export_partial", text));
    if left_out.0 > 0 {
        warn(format!(
            "The timeline leaves out the {} instructions of {}, to stay within {} in all. \
             Choose waves with --waves and --dispatch.",
            grouped(left_out.1),
            counted(left_out.0, "wave", "waves"),
            grouped(MAX_INSTRUCTIONS),
        ));
    }
    if !chosen.is_empty() && !plans.iter().any(|plan| plan.is_detailed.contains(&true)) {
        warn("No wave that --waves names has instructions in a raw thread trace.".into());
    }
    if catalog.traces.iter().any(|trace| trace.streams.is_empty() && !trace.instructions.is_empty())
    {
        let text = "The timeline shows instructions only for raw thread traces. For the other \
            traces, `wavetap isa` shows the totals of each instruction.";
        findings.push(Finding::new(Severity::Info, "export_totals_only", text));
    }
    findings.retain(|finding| !catalog.findings.contains(finding));
    catalog.findings.extend(findings);
    plans
}

fn engines(trace: &InstructionTrace, findings: &mut Vec<Finding>) -> BTreeMap<u32, Occupancy> {
    let mut report = |error: io::Error| {
        let message = format!("The timeline lacks instructions and occupancy: {error}.");
        findings.push(Finding::new(Severity::Error, "damaged", message).on(trace.gpu));
    };
    let Ok(streams) = Streams::open(trace).map_err(&mut report) else { return BTreeMap::new() };
    let engine = |stream| {
        Some((stream, streams.occupancy(stream, OCCUPANCY_BUCKETS).map_err(&mut report).ok()?))
    };
    (0..trace.streams.len() as u32).filter_map(engine).collect()
}

/// `origin` is the start of the timeline.
pub fn draw<C: Canvas>(
    plan: &Plan,
    catalog: &Catalog,
    origin: i64,
    numbers: &mut Numbers,
    canvas: &mut C,
) -> io::Result<()> {
    let trace = &catalog.traces[plan.trace];
    let pid = numbers.claim(None);
    canvas.group(&Group { pid, name: heading(catalog, trace), rank: pid })?;
    let start = plan.span.start.abs_diff(origin);
    let mut painter = Painter { plan, trace, pid, start, canvas, labels: FxHashMap::default() };
    for engine in plan.engines.values().filter(|engine| engine.waves > 0) {
        painter.occupancy(engine, numbers.claim(None))?;
    }

    let mut waves: Vec<_> = (0..trace.waves.len()).collect();
    waves.sort_by_key(|at| (slot_of(&trace.waves[*at]), trace.waves[*at].begin_cycle));
    let mut slots = FxHashMap::default();
    for waves in waves.chunk_by(|a, b| slot_of(&trace.waves[*a]) == slot_of(&trace.waves[*b])) {
        let key @ [engine, unit, simd, slot] = slot_of(&trace.waves[waves[0]]);
        let (tid, name) =
            (numbers.claim(None), format!("SE {engine} CU {unit} SIMD {simd} slot {slot}"));
        let row =
            LaneRow { pid, tid, lane_name: &name, lane_rank: tid, spill: 0, is_activity: true };
        painter.canvas.row(&row)?;
        slots.insert(key, Slot { tid, waves: waves.iter().copied().collect(), ..Slot::default() });
    }

    if plan.is_detailed.contains(&true) {
        let (streams, mut outcome) = (Streams::open(trace)?, Ok(()));
        for stream in plan.engines.keys() {
            streams.steps(
                *stream,
                |wave| plan.is_detailed[wave],
                |step| {
                    if let Some(slot) = slots.get_mut(&slot_of(&trace.waves[step.wave])) {
                        outcome = painter.step(slot, step);
                    }
                    if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
                },
            )?;
            std::mem::replace(&mut outcome, Ok(()))?;
        }
    }
    slots.values_mut().try_for_each(|slot| painter.advance(slot, None))
}

/// `Waves of dispatch 6 on GPU 0000:e3:00.0 (gfx950), 1 ns = 1 cycle: fill`
fn heading(catalog: &Catalog, trace: &InstructionTrace) -> String {
    let dispatch = trace.dispatch.map(|it| format!(" of dispatch {it}")).unwrap_or_default();
    let kernel = trace.kernel.map(|it| format!(": {}", &catalog.names[it])).unwrap_or_default();
    format!("Waves{dispatch} on {}, 1 ns = 1 cycle{kernel}", catalog[trace.gpu].label())
}

fn slot_of(wave: &Wave) -> [u32; 4] {
    [wave.shader_engine, wave.compute_unit, wave.simd, wave.slot]
}

/// A lane that is being drawn.
#[derive(Default)]
struct Slot {
    tid: u32,
    /// The waves that have not been drawn yet.
    waves: VecDeque<usize>,
    /// The wave that was drawn last, and its remaining range of cycles.
    wave: Option<usize>,
    from: u64,
    until: u64,
    /// The pending instruction. It is drawn when the next one starts, and is cut off there.
    held: Option<Step>,
}

struct Painter<'a, C: Canvas> {
    plan: &'a Plan,
    trace: &'a InstructionTrace,
    pid: u32,
    start: u64,
    canvas: &'a mut C,
    labels: FxHashMap<(Option<usize>, Category, u64, u64), C::Label>,
}

impl<C: Canvas> Painter<'_, C> {
    fn time(&self, cycle: u64) -> u64 {
        self.start + cycle.saturating_sub(self.plan.first_cycle)
    }

    fn slice(&self, tid: u32, from: u64, to: u64) -> Slice<'static> {
        let (pid, start) = (self.pid, self.time(from));
        Slice { pid, tid, start, length: to - from, correlation: None, arrows: &[] }
    }

    fn occupancy(&mut self, engine: &Occupancy, tid: u32) -> io::Result<()> {
        let start = |bucket| self.time(engine.begin_cycle + bucket * engine.bucket_cycles);
        let values = engine.resident.iter().copied().chain([0.0]);
        let mut points: Vec<_> = (0..).map(start).zip(values).collect();
        points.dedup_by(|later, earlier| later.1 == earlier.1);
        let name = format!("waves on SE {}", engine.shader_engine);
        self.canvas.curve(&Curve { pid: self.pid, tid, name, statistic: "mean", points })
    }

    fn step(&mut self, slot: &mut Slot, step: Step) -> io::Result<()> {
        if slot.wave != Some(step.wave) {
            self.advance(slot, Some(step.wave))?;
        }
        self.release(slot, step.record.time)?;
        slot.held = Some(step);
        Ok(())
    }

    /// Draws the waves of a slot up to and including `last`, or all.
    fn advance(&mut self, slot: &mut Slot, last: Option<usize>) -> io::Result<()> {
        self.release(slot, u64::MAX)?;
        while let Some(number) = slot.waves.pop_front() {
            let wave = &self.trace.waves[number];
            let next = slot.waves.front().and_then(|next| self.trace.waves[*next].begin_cycle);
            let engine = wave.stream.and_then(|stream| self.plan.engines.get(&stream));
            let known = self.plan.first_cycle + self.plan.span.duration();
            let end = wave.end_cycle.unwrap_or(engine.map_or(known, |engine| engine.end_cycle));
            slot.from = wave.begin_cycle.unwrap_or(self.plan.first_cycle).max(slot.until);
            slot.until = end.min(next.unwrap_or(u64::MAX)).max(slot.from);
            slot.wave = Some(number);
            let state = if wave.end_cycle.is_some() { "" } else { "unfinished: " };
            let description = Description::new("wave", format!("{state}wave {number}"))
                .number("begin_cycle", wave.begin_cycle)
                .number("end_cycle", wave.end_cycle)
                .number("instructions", wave.instructions);
            let label = self.canvas.label(description);
            self.canvas.slice(&self.slice(slot.tid, slot.from, slot.until), &label)?;
            if slot.wave == last {
                break;
            }
        }
        Ok(())
    }

    /// Draws the pending instruction, up to the cycle `next` at most.
    fn release(&mut self, slot: &mut Slot, next: u64) -> io::Result<()> {
        let Some(step @ Step { record, .. }) = slot.held.take() else { return Ok(()) };
        let from = record.time.clamp(slot.from, slot.until);
        slot.from = record.end().min(next).clamp(from, slot.until);
        let slice = self.slice(slot.tid, from, slot.from);
        if self.labels.len() == LABELS_KEPT {
            self.labels.clear();
        }
        let key = (step.instruction, record.category, record.stall, record.duration);
        let label = self.labels.entry(key);
        let label = label.or_insert_with(|| self.canvas.label(describe(self.trace, step)));
        self.canvas.slice(&slice, label)
    }
}

fn describe(trace: &InstructionTrace, Step { record, instruction, .. }: Step) -> Description {
    let row = instruction.map(|position| &trace.instructions[position]);
    let text = row.and_then(|row| row.text.as_deref());
    // Viewers colour and add up slices by name, which operands would defeat.
    let name = text.and_then(|text| text.split(' ').next()).unwrap_or(record.category.name());
    let source =
        row.and_then(|row| Some(format!("{}:{}", row.source_file.as_ref()?, row.source_line?)));
    Description::new("instruction", name)
        .text("text", text)
        .text("kind", Some(record.category.name()))
        .number("code_object", row.and_then(|row| row.code_object))
        .number("address", row.and_then(|row| row.address))
        .text("source", source)
        .number("latency", Some(record.duration))
        .number("stall", Some(record.stall))
}
