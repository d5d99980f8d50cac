//! A stream is a run of nibbles, the low one of each byte first. The low bits of a token say what
//! it is, and most tokens advance the clock.
//!
//! The layouts are those of `encoding_t` in the sources of AMD's rocprof-trace-decoder.

use crate::window::Window;
use crate::{Family, Losses, bits};

/// At 3 GHz this is more than a day. It keeps sums of times from overflowing.
const MAX_TIME: u64 = 1 << 48;

const BATCH: usize = 1024;

/// The longest token, and what may extend it.
const LOOKAHEAD_NIBBLES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Valu,
    Ready,
    Instruction,
    Immediate,
    Immediates,
    WaveStart,
    WaveEnd,
    NewPc,
    Register,
    Misc,
    Unknown,
    /// A token of which only the time matters here.
    Other,
    ExtendedStart,
    /// Passed on only if it says that packets were lost.
    Timestamp,
}

#[derive(Clone, Copy)]
pub(super) struct Token {
    /// 64 bits from the token's start. For a shorter token, this includes what follows it.
    pub word: u64,
    pub time: u64,
    pub kind: Kind,
}

#[derive(Clone, Copy)]
#[repr(align(8))]
pub(crate) struct Layout {
    nibbles: u8,
    pub kind: Kind,
    delta_shift: u8,
    delta_bias: u8,
    delta_mask: u16,
}

impl Layout {
    fn of(family: Family, byte: u8) -> Self {
        let is = |pattern: u8, width: u32| byte & (u8::MAX >> (8 - width)) == pattern;
        let by_family = |gfx10, gfx11, gfx12| match family {
            Family::Gfx12 => gfx12,
            Family::Gfx11 => gfx11,
            _ => gfx10,
        };
        let is_gfx12 = family == Family::Gfx12;
        // The kind, the length in bits, and the first bit and the width of the delta.
        let (kind, length, delta_shift, delta_width) = match () {
            () if byte == 0 => (Kind::Other, 8, 0, 0),
            () if is(0b0000, 4) => (Kind::Other, 4, 0, 0),
            () if is(0b1000, 4) => (Kind::Other, 8, 4, 4),
            () if is(0b010, 3) => (Kind::Instruction, 20, by_family(4, 4, 3), 3),
            () if is(0b011, 3) => (Kind::Valu, 12, 3, 3),
            () if is(0b1101, 4) => (Kind::Immediate, 12, 4, 3),
            () if is(0b00100, 5) => (Kind::Immediates, 24, 5, 3),
            () if is(0b10100, 5) => (Kind::Ready, 24, 5, 3),
            // The activity of the arithmetic and memory pipes.
            () if is(0b1110, 4) || is(0b1111, 4) => (Kind::Other, 8, 4, 2),
            () if is(0b01100, 5) => (Kind::WaveStart, 32, 5, 2),
            () if is(0b11100, 5) => (Kind::ExtendedStart, by_family(48, 48, 40), 5, 2),
            () if is(0b10101, 5) => (Kind::WaveEnd, 20, 5, 3),
            // The allocation of a wave.
            () if is(0b00101, 5) => (Kind::Other, by_family(20, 20, 24), 5, 3),
            () if is(0b1001, 4) => (Kind::Register, 64, 4, 3),
            () if is(0b0000001, 7) => (Kind::Timestamp, by_family(64, 48, 64), 0, 0),
            () if is(0b0100001, 7) => (Kind::NewPc, by_family(64, 64, 72), 8, 3),
            () if is(0b1010001, 7) => (Kind::Misc, 24, 7, 9),
            // The header, register initialisation, events and utilisation.
            () if is(0b0010001, 7) => (Kind::Other, 64, 0, 0),
            () if is(0b1110001, 7) => (Kind::Other, 64, 7, 3),
            () if is(0b01100001, 8) => (Kind::Other, 24, 8, 3),
            () if is(0b11100001, 8) => (Kind::Other, 32, 8, 3),
            () if is(0b0110001, 7) => (Kind::Other, by_family(64, 48, 48), 7, 2),
            // Data from `s_ttracedata`, and counts of active lanes.
            () if is_gfx12 && is(0b0000110, 7) => (Kind::Other, 56, 7, 3),
            () if is_gfx12 && is(0b1000110, 7) => (Kind::Other, 32, 7, 3),
            () if is_gfx12 && is(0b1100110, 7) => (Kind::Other, 24, 7, 3),
            () if is_gfx12 && is(0b010110, 6) => (Kind::Other, 48, 6, 3),
            () if is(0b00110, 5) => (Kind::Other, 52, 5, 3),
            () if is(0b10110, 5) => (Kind::Other, 28, 5, 3),
            () => (Kind::Unknown, 4, 0, 0),
        };
        let delta_bias = if is(0b1000, 4) { 4 } else { 0 };
        let delta_mask = (1 << delta_width) - 1;
        Self { nibbles: length / 4, kind, delta_shift, delta_bias, delta_mask }
    }

    #[inline(always)]
    pub fn delta(self, word: u64) -> u64 {
        ((word >> self.delta_shift) & u64::from(self.delta_mask)) + u64::from(self.delta_bias)
    }
}

/// The layout of a token, by its first byte.
pub(crate) struct Layouts {
    family: Family,
    by_byte: [Layout; 256],
}

impl Layouts {
    pub fn new(family: Family) -> Self {
        Self { family, by_byte: std::array::from_fn(|byte| Layout::of(family, byte as u8)) }
    }

    #[inline(always)]
    pub fn of(&self, word: u64) -> Layout {
        self.by_byte[usize::from(word as u8)]
    }

    /// Where the token at `nibble` ends.
    pub fn end(&self, bytes: &[u8], nibble: usize) -> usize {
        let layout = self.of(word_at(bytes, nibble));
        let mut end = nibble + usize::from(layout.nibbles);
        if layout.kind == Kind::ExtendedStart && self.family == Family::Gfx12 {
            while word_at(bytes, end) & 1 == 1 && end + 2 < nibble + LOOKAHEAD_NIBBLES {
                end += 2;
            }
        }
        end
    }
}

/// The 64 bits from a nibble on, with zeros after the end.
#[inline(always)]
pub(crate) fn word_at(bytes: &[u8], nibble: usize) -> u64 {
    let wide = match bytes.get(nibble / 2..nibble / 2 + 16).and_then(<[u8]>::first_chunk) {
        Some(whole) => u128::from_le_bytes(*whole),
        None => last_bytes(bytes, nibble / 2),
    };
    (wide >> (4 * (nibble & 1))) as u64
}

#[cold]
fn last_bytes(bytes: &[u8], start: usize) -> u128 {
    let rest = bytes.get(start..).unwrap_or_default();
    rest.iter().rev().fold(0, |wide, byte| wide << 8 | u128::from(*byte))
}

/// Splits a stream into tokens. The next token's kind is unpredictable, so this loop does not
/// branch on it. A second loop does, over only the half of the tokens that matter.
pub(super) struct Tokens {
    layouts: Layouts,
    nibble: usize,
    clock: u64,
    batch: Box<[Token; BATCH]>,
    /// The end of the last batch, which was kept for the next.
    kept: std::ops::Range<usize>,
}

impl Tokens {
    pub fn new(family: Family) -> Self {
        let batch = Box::new([Token { word: 0, time: 0, kind: Kind::Other }; BATCH]);
        Self { layouts: Layouts::new(family), nibble: 0, clock: 0, batch, kept: 0..0 }
    }

    /// The next tokens that matter, in the order of their times.
    pub fn next_batch(&mut self, window: &mut Window<'_>, losses: &mut Losses) -> Option<&[Token]> {
        if !window.is_last && self.nibble + 2 * LOOKAHEAD_NIBBLES >= 2 * window.bytes().len() {
            window.advance(self.nibble / 2);
            self.nibble &= 1;
        }
        let end = 2 * window.bytes().len();
        if self.nibble >= end && self.kept.is_empty() {
            return None;
        }
        self.batch.copy_within(self.kept.clone(), 0);
        let first = self.kept.len();
        let stop = if window.is_last { end } else { end - LOOKAHEAD_NIBBLES };
        let count = self.fill(window.padded(), stop, end, losses);
        self.kept = 0..0;
        if self.layouts.family != Family::Gfx12 {
            self.put_ready_first(first, count);
            // A token of the next batch may belong before those of the current cycle.
            let done = self.batch[..count].partition_point(|token| token.time < self.clock);
            if self.nibble < end && count - done < BATCH / 2 {
                self.kept = done..count;
            }
        }
        Some(&self.batch[..count - self.kept.len()])
    }

    fn fill(&mut self, bytes: &[u8], stop: usize, end: usize, losses: &mut Losses) -> usize {
        let (mut nibble, mut clock, mut count) = (self.nibble, self.clock, self.kept.len());
        while nibble < stop && count < BATCH {
            let word = word_at(bytes, nibble);
            let layout = self.layouts.of(word);
            let (start, mut kind) = (nibble, layout.kind);
            nibble += usize::from(layout.nibbles);
            clock += layout.delta(word);
            if kind as u8 > Kind::Other as u8 || nibble > end {
                nibble = self.layouts.end(bytes, start);
                if nibble > end {
                    losses.is_cut = true;
                    break;
                }
                if kind == Kind::Timestamp {
                    let (delta, has_lost_packets) = timestamp(self.layouts.family, word);
                    match clock + delta < MAX_TIME {
                        true => clock += delta,
                        false => losses.impossible_tokens += 1,
                    }
                    kind = if has_lost_packets { kind } else { Kind::Other };
                }
            }
            self.batch[count] = Token { word, time: clock, kind };
            count += usize::from(kind != Kind::Other);
        }
        (self.nibble, self.clock) = (nibble, clock);
        count
    }

    /// Before gfx12, the hardware reports ready waves one cycle late.
    fn put_ready_first(&mut self, first: usize, count: usize) {
        for index in first..count {
            let mut token = self.batch[index];
            if token.kind == Kind::Ready {
                token.time = token.time.saturating_sub(1);
                let mut place = index;
                while place > 0 && self.batch[place - 1].time > token.time {
                    self.batch[place] = self.batch[place - 1];
                    place -= 1;
                }
                self.batch[place] = token;
            }
        }
    }
}

/// How far a timestamp token advances the clock, and whether packets were lost. Tokens that hold
/// the reference clock do not advance it.
fn timestamp(family: Family, word: u64) -> (u64, bool) {
    match family {
        Family::Gfx12 if bits(word, 7, 7) == 0 => (bits(word, 12, 63), bits(word, 8, 8) == 1),
        Family::Gfx11 if bits(word, 9, 9) == 0 => (bits(word, 12, 47), bits(word, 8, 8) == 1),
        Family::Gfx10 if bits(word, 14, 15) == 1 => (bits(word, 16, 63), false),
        _ => (0, false),
    }
}
