//! What the traced waves did over time, with no more detail than a zoom level can show.

use std::collections::BTreeMap;
use std::io;
use std::ops::{ControlFlow, Range};

use serde::Serialize;
use wavetap_profile::{InstructionTrace, Wave};

use super::{Cause, InstructionCost};
use wavetap_waves::{Step, Streams};

/// A shader engine with waves whose instructions were traced. Each engine has its own clock.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Engine {
    pub shader_engine: u32,
    /// The number of traced waves.
    pub waves: u64,
    /// The instructions that those waves executed.
    pub instructions: u64,
    /// The sum of the waves' lifetimes.
    pub wave_cycles: u64,
    /// When the first wave began.
    pub begin_cycle: u64,
    /// When the last wave ended.
    pub end_cycle: u64,
    /// Whether the raw stream was kept. If not, the lanes have only `stays`, and no pieces.
    pub has_stream: bool,
}

/// One wave slot of a SIMD, which waves occupy in turn.
///
/// A piece is one executed instruction, or several that together fit within the resolution. The
/// lists from `starts` on have one entry per piece, in time order.
#[derive(Debug, Default, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "WaveLane"))]
pub struct Lane {
    pub compute_unit: u32,
    pub simd: u32,
    pub slot: u32,
    /// The begin and end cycle of each wave in the slot. Waves within the resolution are merged.
    pub stays: Vec<[u64; 2]>,
    /// The cycle at which each piece starts.
    pub starts: Vec<u64>,
    /// The length of each piece in cycles.
    pub lengths: Vec<u64>,
    /// The idle cycles between each piece's instructions.
    pub idle: Vec<u64>,
    /// The number of instructions in each piece.
    pub counts: Vec<u64>,
    /// The listing position of the instruction that represents each piece: the longest one among
    /// those of the cause with the most cycles.
    pub positions: Vec<Option<usize>>,
}

fn traced(trace: &InstructionTrace) -> impl Iterator<Item = (usize, &Wave)> {
    trace.waves.iter().enumerate().filter(|(_, wave)| wave.instructions > Some(0))
}

impl Engine {
    /// The shader engines of a trace, sorted by number.
    pub fn all(trace: &InstructionTrace) -> Vec<Self> {
        let mut engines = BTreeMap::new();
        for (_, wave) in traced(trace) {
            let engine = engines.entry(wave.shader_engine).or_insert(Self {
                shader_engine: wave.shader_engine,
                waves: 0,
                instructions: 0,
                wave_cycles: 0,
                begin_cycle: u64::MAX,
                end_cycle: 0,
                has_stream: wave.stream.is_some(),
            });
            let begin = wave.begin_cycle.unwrap_or(0);
            // If the stream ends before the wave does, assume one cycle per instruction.
            let instructions = wave.instructions.unwrap_or(0);
            let end = wave.end_cycle.unwrap_or(begin.saturating_add(instructions));
            engine.waves += 1;
            engine.instructions = engine.instructions.saturating_add(instructions);
            engine.wave_cycles = engine.wave_cycles.saturating_add(end.saturating_sub(begin));
            engine.begin_cycle = engine.begin_cycle.min(begin);
            engine.end_cycle = engine.end_cycle.max(end);
        }
        engines.into_values().collect()
    }

    /// A resolution at which the engine's lanes have at most about `pieces` pieces in total. It is
    /// 0 if each instruction can have its own piece.
    pub fn resolution_for(&self, pieces: u64) -> u64 {
        if !self.has_stream || self.instructions <= pieces {
            return 0;
        }
        self.wave_cycles.div_ceil(pieces.max(1))
    }
}

impl Lane {
    /// The lanes of a shader engine during `time`. `costs` are those of the trace's instructions.
    /// It decodes the stream again.
    pub fn all(
        (trace, costs): (&InstructionTrace, &[InstructionCost]),
        shader_engine: u32,
        time: Range<u64>,
        resolution: u64,
    ) -> io::Result<Vec<Self>> {
        let own = || traced(trace).filter(|(_, wave)| wave.shader_engine == shader_engine);
        let place = |wave: &Wave| (wave.compute_unit, wave.simd, wave.slot);
        let mut lanes = BTreeMap::<_, Drafted>::new();
        let mut wanted = vec![false; trace.waves.len()];
        for (index, wave) in own() {
            let lane = lanes.entry(place(wave)).or_insert_with(|| Drafted::new(wave, resolution));
            let stay = wave.begin_cycle.unwrap_or(0)..wave.end_cycle.unwrap_or(u64::MAX);
            wanted[index] = stay.start < time.end && stay.end > time.start;
            if wanted[index] {
                lane.add_stay(stay.start, wave.end_cycle.unwrap_or(time.end));
            }
        }
        let mut causes = vec![None; costs.len()];
        costs.iter().for_each(|row| causes[row.position] = row.cause);
        if let Some(stream) = own().find_map(|(_, wave)| wave.stream) {
            let add = |Step { wave, record, instruction: position }| {
                if record.time < time.end
                    && record.end() > time.start
                    && let Some(lane) = lanes.get_mut(&place(&trace.waves[wave]))
                {
                    let cause = position.and_then(|position| *causes.get(position)?);
                    lane.add(record.time..record.end(), position, cause);
                }
                ControlFlow::Continue(())
            };
            Streams::open(trace)?.steps(stream, |wave| wanted[wave], add)?;
        }
        Ok(lanes.into_values().map(Drafted::finish).collect())
    }
}

/// A lane whose last piece may still grow.
struct Drafted {
    lane: Lane,
    resolution: u64,
    open: Range<u64>,
    count: u64,
    parts: Vec<Part>,
}

/// The instructions of the open piece that have one cause.
struct Part {
    cause: Option<Cause>,
    cycles: u64,
    longest: (u64, Option<usize>),
}

impl Drafted {
    fn new(wave: &Wave, resolution: u64) -> Self {
        let Wave { compute_unit, simd, slot, .. } = *wave;
        let lane = Lane { compute_unit, simd, slot, ..Lane::default() };
        Self { lane, resolution, open: 0..0, count: 0, parts: Vec::new() }
    }

    fn add_stay(&mut self, begin: u64, end: u64) {
        match self.lane.stays.last_mut() {
            Some([first, last]) if end.abs_diff(*first) <= self.resolution => *last = end,
            _ => self.lane.stays.push([begin, end]),
        }
    }

    fn add(&mut self, time: Range<u64>, position: Option<usize>, cause: Option<Cause>) {
        // On RDNA an instruction may still execute when the next one issues.
        let start = time.start.max(self.open.end);
        let (end, cycles) = (time.end.max(start), time.end.saturating_sub(start));
        if self.count == 0 || end - self.open.start > self.resolution {
            self.close();
            self.open.start = start;
        }
        (self.open.end, self.count) = (end, self.count + 1);
        match self.parts.iter_mut().find(|part| part.cause == cause) {
            Some(part) => {
                part.cycles += cycles;
                part.longest = part.longest.max((cycles, position));
            }
            None => self.parts.push(Part { cause, cycles, longest: (cycles, position) }),
        }
    }

    fn close(&mut self) {
        let Some(main) = self.parts.iter().max_by_key(|part| part.cycles) else { return };
        let length = self.open.end - self.open.start;
        self.lane.starts.push(self.open.start);
        self.lane.lengths.push(length);
        self.lane.idle.push(length - self.parts.iter().map(|part| part.cycles).sum::<u64>());
        self.lane.counts.push(std::mem::take(&mut self.count));
        self.lane.positions.push(main.longest.1);
        self.parts.clear();
    }

    fn finish(mut self) -> Lane {
        self.close();
        self.lane
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_piece_stands_for_the_cause_with_the_most_cycles_and_a_long_wait_stays_whole() {
        let mut lane = Drafted::new(&Wave::default(), 20);
        let records = [
            (0..4, Cause::Vector),
            (4..10, Cause::Lds),
            (12..17, Cause::Vector),
            (17..500, Cause::Memory),
            (498..504, Cause::Scalar),
        ];
        for (position, (time, cause)) in records.into_iter().enumerate() {
            lane.add(time, Some(position), Some(cause));
        }
        let Lane { starts, lengths, idle, counts, positions, .. } = lane.finish();
        assert_eq!(
            [starts, lengths, idle, counts],
            [[0, 17, 500], [17, 483, 4], [2, 0, 0], [3, 1, 1]]
        );
        assert_eq!(positions, [2, 3, 4].map(Some));
    }
}
