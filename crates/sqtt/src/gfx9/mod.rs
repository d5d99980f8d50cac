//! gfx9, which traces the instructions of the four SIMDs of one compute unit.

pub(crate) mod tokens;
mod wave;

use tokens::{Clock, kind};
use wave::TracedWave;

use crate::registers::Pipe;
use crate::session::Session;
use crate::window::Window;
use crate::{WaveSlot, bits};

/// The minimum distance that is searched for the timestamp after a clock reset.
const LOOKAHEAD_BYTES: usize = 32 << 10;

pub(crate) fn decode(window: &mut Window<'_>, session: &mut Session<'_>) {
    let mut unit = ComputeUnit { slots: [const { None }; 64], phase: 15 };
    let (mut clock, mut offset) = (Clock::default(), session.header.software_bytes());
    loop {
        let (bytes, end) = (window.padded(), window.bytes().len());
        let stop = if window.is_last { end } else { end - LOOKAHEAD_BYTES };
        while offset < stop {
            let word = tokens::word_at(bytes, offset);
            offset += tokens::length(word);
            if offset > end {
                session.losses.is_cut = true;
                break;
            }
            match word & 0xf {
                kind::ISSUE => unit.issue(word, clock.tick(word), session),
                kind::INSTRUCTION => unit.complete(word, clock.tick(word), session),
                _ => {
                    if let Some(time) = clock.advance(word, &bytes[offset..end]) {
                        unit.apply_rare(word, time, session);
                    }
                }
            }
        }
        if window.is_last || session.observer.is_done() {
            break;
        }
        window.advance(std::mem::take(&mut offset));
    }
    unit.slots.into_iter().flatten().for_each(|wave| wave.finish(session));
}

/// The traced compute unit.
struct ComputeUnit {
    /// Sixteen entries for each SIMD, which has ten slots.
    slots: [Option<Box<TracedWave>>; 64],
    /// The SIMDs take turns to issue, in rounds of four cycles. This is the phase of the trace's
    /// clock in that round.
    phase: u64,
}

impl ComputeUnit {
    /// Handles an issue token, which says what each wave of a SIMD did in this round.
    #[inline(always)]
    fn issue(&mut self, word: u64, time: u64, session: &mut Session<'_>) {
        let first = 16 * bits(word, 5, 6) as usize;
        let mut states = bits(word, 8, 27);
        while states != 0 {
            let shift = states.trailing_zeros() & !1;
            let state = states >> shift & 3;
            states &= !(3 << shift);
            match (&mut self.slots[(first + shift as usize / 2) % 64], state) {
                (Some(wave), 1) => wave.stall(time),
                (Some(wave), 2) => wave.issue(time, session),
                (Some(wave), _) => wave.immediate(time, session),
                (None, _) => session.losses.stray_tokens += u64::from(state == 3),
            }
        }
    }

    /// Handles an instruction token, which gives the class of what a wave issued.
    #[inline(always)]
    fn complete(&mut self, word: u64, time: u64, session: &mut Session<'_>) {
        match &mut self.slots[bits(word, 5, 10) as usize] {
            Some(wave) => wave.complete(bits(word, 11, 15), time, &mut self.phase, session),
            None => session.losses.stray_tokens += 1,
        }
    }

    #[inline(never)]
    fn apply_rare(&mut self, word: u64, time: u64, session: &mut Session<'_>) {
        match word & 0xf {
            kind::MISC => match bits(word, 13, 15) {
                2 => {
                    session.losses.lost_packets += 1;
                    self.slots.iter_mut().flatten().for_each(|wave| wave.lose_track(session));
                }
                4 => session.losses.trace_stalls += 1,
                6 => self.slots.iter_mut().flatten().for_each(|wave| wave.request_save()),
                _ => {}
            },
            kind::REGISTER => session.registers.write_other(tokens::register_write(word)),
            kind::COMPUTE_REGISTER | kind::PRIVATE_COMPUTE_REGISTER => {
                session.registers.write_compute(tokens::compute_write(word));
            }
            kind::WAVE_START => self.start(word, time, session),
            kind::WAVE_END => {
                let place = place(word);
                match self.slot(place, session) {
                    Some(Some(wave)) if wave.is_switched_out() => {}
                    slot => match slot.and_then(Option::take) {
                        Some(wave) => wave.end(time, session),
                        None => session.end_elsewhere(place, time),
                    },
                }
            }
            kind::NEW_PC => {
                if let Some(wave) = &mut self.slots[bits(word, 5, 10) as usize] {
                    wave.go_to(bits(word, 16, 63) << 2, session);
                }
            }
            _ => {}
        }
    }

    fn start(&mut self, word: u64, time: u64, session: &mut Session<'_>) {
        let (place, pipe) = (place(word), Pipe::new(bits(word, 18, 18), bits(word, 16, 17)));
        // Counts that no real work-group has mark the steps of a context switch.
        let is_switch = bits(word, 22, 28) > 64;
        match self.slot(place, session) {
            None if is_switch && session.is_running_elsewhere(place) => {}
            None => session.begin_elsewhere(place, time, Some(pipe).filter(|_| !is_switch)),
            Some(Some(wave)) if is_switch => wave.switch(time, session),
            Some(None) if is_switch => {}
            Some(slot) => {
                slot.take().into_iter().for_each(|unfinished| unfinished.finish(session));
                *slot = Some(TracedWave::new(session.follow(place, time, Some(pipe))));
            }
        }
    }

    fn slot(
        &mut self,
        at: WaveSlot,
        session: &Session<'_>,
    ) -> Option<&mut Option<Box<TracedWave>>> {
        let slot = &mut self.slots[usize::from(16 * at.simd + at.slot)];
        (at.compute_unit == session.header.compute_unit).then_some(slot)
    }
}

fn place(word: u64) -> WaveSlot {
    WaveSlot::new(bits(word, 5, 5), bits(word, 6, 9), bits(word, 14, 15), bits(word, 10, 13))
}
