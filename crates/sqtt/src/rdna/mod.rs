//! gfx10, gfx11 and gfx12, which trace the instructions of one SIMD.

mod ops;
pub(crate) mod tokens;
mod wave;

use ops::{Effect, Ops};
use tokens::{Kind, Token, Tokens};
use wave::TracedWave;

use crate::registers::{Pipe, Write};
use crate::session::Session;
use crate::window::Window;
use crate::{Category, Family, WaveSlot, bits};

pub(crate) fn decode(window: &mut Window<'_>, session: &mut Session<'_>) {
    let mut tokens = Tokens::new(session.header.family);
    let mut simd = Simd {
        slots: [const { None }; 32],
        ops: Ops::new(&session.header),
        family: session.header.family,
    };
    while !session.observer.is_done() {
        let Some(batch) = tokens.next_batch(window, &mut session.losses) else { break };
        batch.iter().for_each(|token| simd.apply(token, session));
    }
    simd.slots.into_iter().flatten().for_each(|wave| wave.finish(session));
}

/// The traced SIMD.
struct Simd {
    slots: [Option<TracedWave>; 32],
    ops: Ops,
    family: Family,
}

impl Simd {
    #[inline(always)]
    fn apply(&mut self, token: &Token, session: &mut Session<'_>) {
        let Token { word, time, kind } = *token;
        match kind {
            Kind::Valu => {
                if let Some(wave) = self.running(bits(word, 7, 11), session) {
                    wave.issue(time, Category::Valu, 1, session);
                }
            }
            Kind::Ready => {
                for slot in slots_in(word) {
                    if let Some(wave) = &mut self.slots[slot as usize] {
                        wave.become_ready(time);
                    }
                }
            }
            Kind::Instruction => self.instruction(word, time, session),
            Kind::Immediate => self.immediate(bits(word, 7, 11), time, session),
            Kind::Immediates => slots_in(word).for_each(|it| self.immediate(it, time, session)),
            _ => self.apply_rare(token, session),
        }
    }

    #[inline(always)]
    fn instruction(&mut self, word: u64, time: u64, session: &mut Session<'_>) {
        let (slot, op) = match self.family {
            Family::Gfx12 => (bits(word, 7, 11), bits(word, 12, 19)),
            _ => (bits(word, 8, 12), bits(word, 13, 19)),
        };
        let op = self.ops.get(op as u8);
        if op.effect == Effect::None {
            return;
        }
        let Some(wave) = self.running(slot, session) else { return };
        match op.effect {
            Effect::Issue => wave.issue(time, op.category, op.cycles.into(), session),
            _ => wave.apply_rare(op, time, session),
        }
    }

    #[inline(always)]
    fn immediate(&mut self, slot: u64, time: u64, session: &mut Session<'_>) {
        if let Some(wave) = self.running(slot, session) {
            wave.immediate(time, session);
        }
    }

    #[inline(always)]
    fn running(&mut self, slot: u64, session: &mut Session<'_>) -> Option<&mut TracedWave> {
        let wave = self.slots[slot as usize].as_mut();
        if wave.is_none() {
            session.losses.stray_tokens += 1;
        }
        wave
    }

    #[inline(never)]
    fn apply_rare(&mut self, &Token { word, time, kind }: &Token, session: &mut Session<'_>) {
        match kind {
            Kind::WaveStart | Kind::ExtendedStart => self.start(word, time, session),
            Kind::WaveEnd => self.end(word, time, session),
            Kind::NewPc => {
                let slot = &mut self.slots[bits(word, 11, 15) as usize];
                if let Some(wave) = slot {
                    wave.go_to(bits(word, 16, 61) << 2, session);
                }
                slot.take_if(|wave| wave.is_over()).into_iter().for_each(|it| it.finish(session));
            }
            Kind::Register => {
                let (write, is_compute) = register_write(word);
                if is_compute {
                    session.registers.write_compute(write);
                }
                // gfx10 delivers markers as compute registers too.
                session.registers.write_other(write);
            }
            Kind::Misc => {
                session.losses.trace_stalls += bits(word, 20, 20);
                if self.family == Family::Gfx10 && bits(word, 16, 16) == 1 {
                    self.lose_packets(session);
                }
                if bits(word, 19, 19) == 1 {
                    self.slots.iter_mut().flatten().for_each(|wave| wave.trap(time, session));
                }
            }
            Kind::Timestamp => self.lose_packets(session),
            _ => session.losses.impossible_tokens += 1,
        }
    }

    fn lose_packets(&mut self, session: &mut Session<'_>) {
        session.losses.lost_packets += 1;
        self.slots.iter_mut().flatten().for_each(|wave| wave.lose_track(session));
    }

    fn start(&mut self, word: u64, time: u64, session: &mut Session<'_>) {
        let (unit, slot, pipe) = match self.family {
            Family::Gfx12 => (bits(word, 10, 13), bits(word, 15, 19), bits(word, 20, 22)),
            _ => (bits(word, 10, 12), bits(word, 13, 17), bits(word, 21, 23)),
        };
        let place = WaveSlot::new(bits(word, 7, 7), unit, bits(word, 8, 9), slot);
        let wave = is_traced(place, session).then(|| &mut self.slots[slot as usize]);
        // Counts that no real work-group has mark the steps of a context switch.
        let pipe = match bits(word, 25, 31) {
            68 | 69 | 72..=75 => None,
            66 | 67 | 70 | 71 => {
                return wave.into_iter().flatten().for_each(|wave| wave.trap(time, session));
            }
            76..=89 => return,
            _ => Some(Pipe::new(pipe >> 2, pipe)),
        };
        let is_restored = pipe.is_none();
        let Some(slot) = wave else {
            if !(is_restored && session.is_running_elsewhere(place)) {
                session.begin_elsewhere(place, time, pipe);
            }
            return;
        };
        if let Some(earlier) = slot.take_if(|wave| !is_restored || wave.has_ended()) {
            earlier.finish(session);
        }
        let wave = slot.get_or_insert_with(|| TracedWave::new(session.follow(place, time, pipe)));
        if is_restored {
            wave.trap(time, session);
        }
    }

    fn end(&mut self, word: u64, time: u64, session: &mut Session<'_>) {
        let unit = bits(word, 11, if self.family == Family::Gfx12 { 14 } else { 13 });
        let place = WaveSlot::new(bits(word, 8, 8), unit, bits(word, 9, 10), bits(word, 15, 19));
        let slot = &mut self.slots[usize::from(place.slot)];
        match slot {
            Some(wave) if is_traced(place, session) && !wave.has_ended() => {
                wave.end(time, session);
                slot.take_if(|wave| wave.is_over()).into_iter().for_each(|it| it.finish(session));
            }
            _ => session.end_elsewhere(place, time),
        }
    }
}

/// The write of a register token, and whether it is to a compute register.
pub(crate) fn register_write(word: u64) -> (Write, bool) {
    let pipe = Pipe::new(bits(word, 9, 10), bits(word, 7, 8));
    let write = Write { pipe, register: bits(word, 16, 31) as u16, value: (word >> 32) as u32 };
    (write, bits(word, 15, 15) == 1)
}

fn is_traced(place: WaveSlot, session: &Session<'_>) -> bool {
    place.compute_unit == session.header.compute_unit && session.header.simds == 1 << place.simd
}

/// The slots in the mask of a token.
fn slots_in(word: u64) -> impl Iterator<Item = u64> {
    let mut mask = bits(word, 8, 23) as u16;
    std::iter::from_fn(move || {
        let slot = (mask != 0).then(|| mask.trailing_zeros().into());
        mask &= mask.wrapping_sub(1);
        slot
    })
}
