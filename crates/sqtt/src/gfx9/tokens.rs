//! A token is one to four 16-bit words, and its low four bits say what it is.
//!
//! The layouts are those of `SQ_THREAD_TRACE_WORD_*` in the register headers of Linux's amdgpu.

use crate::bits;
use crate::registers::{Pipe, Write};

pub(crate) mod kind {
    pub const MISC: u64 = 0;
    pub const TIMESTAMP: u64 = 1;
    pub const REGISTER: u64 = 2;
    pub const WAVE_START: u64 = 3;
    pub const PRIVATE_COMPUTE_REGISTER: u64 = 5;
    pub const WAVE_END: u64 = 6;
    pub const INSTRUCTION: u64 = 10;
    pub const NEW_PC: u64 = 11;
    pub const ISSUE: u64 = 13;
    pub const COMPUTE_REGISTER: u64 = 15;
}

/// The 64 bits from `offset` on, with zeros after the end.
#[inline(always)]
pub(crate) fn word_at(bytes: &[u8], offset: usize) -> u64 {
    let rest = bytes.get(offset..).unwrap_or_default();
    match rest.first_chunk() {
        Some(whole) => u64::from_le_bytes(*whole),
        None => rest.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)),
    }
}

/// The bytes of the token that `word` starts with.
#[inline(always)]
pub(crate) fn length(word: u64) -> usize {
    [2, 8, 8, 4, 2, 6, 2, 2, 2, 2, 2, 8, 6, 4, 8, 6][word as usize & 0xf]
}

pub(crate) fn register_write(word: u64) -> Write {
    Write { pipe: pipe(word), register: bits(word, 16, 31) as u16, value: (word >> 32) as u32 }
}

pub(crate) fn compute_write(word: u64) -> Write {
    Write { pipe: pipe(word), register: bits(word, 9, 15) as u16, value: (word >> 16) as u32 }
}

/// Register tokens count the micro engines from 1, and the start of a wave from 0.
fn pipe(word: u64) -> Pipe {
    Pipe::new(bits(word, 7, 7) ^ 1, bits(word, 5, 6))
}

/// Counts in steps of four cycles. After a pause that is too long for a delta, the hardware resets
/// the clock, and a later timestamp token gives the new time.
#[derive(Default)]
pub(super) struct Clock {
    now: u64,
    /// The value of a timestamp at time 0.
    base: Option<i64>,
    /// Whether the next timestamp or reset token has already been applied.
    has_looked_ahead: bool,
}

impl Clock {
    /// The time of an ordinary token.
    #[inline(always)]
    pub fn tick(&mut self, word: u64) -> u64 {
        self.now += 4 * bits(word, 4, 4);
        self.now
    }

    /// The time of any token, or `None` for a clock token that was already applied. `rest` is the
    /// stream after the token.
    pub fn advance(&mut self, word: u64, rest: &[u8]) -> Option<u64> {
        if is_about_clock(word) && std::mem::take(&mut self.has_looked_ahead) {
            return None;
        }
        self.now += 4 * bits(word, 4, if word & 0xf == kind::MISC { 11 } else { 4 });
        if is_reset(word) {
            self.look_ahead(rest);
        }
        Some(self.now)
    }

    fn look_ahead(&mut self, rest: &[u8]) {
        let mut offset = 0;
        let word = loop {
            let word = word_at(rest, offset);
            offset += length(word);
            if offset > rest.len() {
                return;
            }
            if is_about_clock(word) {
                break word;
            }
        };
        self.has_looked_ahead = true;
        if word & 0xf == kind::TIMESTAMP {
            let value = bits(word, 16, 63) as i64;
            let base = *self.base.get_or_insert(value - self.now as i64 + 4);
            if value > base {
                self.now = (value - base) as u64 & !3;
            }
        }
    }
}

fn is_reset(word: u64) -> bool {
    word & 0xf == kind::MISC && bits(word, 13, 15) == 1
}

fn is_about_clock(word: u64) -> bool {
    word & 0xf == kind::TIMESTAMP || is_reset(word)
}
