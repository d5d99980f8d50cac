//! The length, kind and branch target of each instruction, from machine code alone.
//!
//! The encodings are those of the chapter "Microcode Formats" in AMD's instruction set manuals.

mod scalar;
mod vector;

use crate::Family;

/// As much of an instruction as it takes to follow a wave through the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub address: u64,
    /// Its length in bytes, with any literal.
    pub len: u8,
    pub kind: Kind,
    /// Where a branch, a jump or a direct call goes.
    pub target: Option<u64>,
}

/// What an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Scalar arithmetic.
    Salu,
    /// Scalar memory.
    Smem,
    /// Vector or matrix arithmetic.
    Valu,
    /// gfx950's `v_mfma_scale_*`, which is two instructions in one.
    ScaledMatrix,
    /// `buffer_*`, `tbuffer_*` and `image_*`.
    Vmem,
    /// `flat_*`, `global_*` and `scratch_*`.
    Flat,
    /// `ds_*`.
    Lds,
    /// A graphics export.
    Export,
    /// A conditional branch.
    Branch,
    /// `s_branch`.
    Jump,
    /// A jump to an address in registers, such as a return.
    SetPc,
    /// `s_swappc_b64` and `s_call_b64`.
    Call,
    /// A wait on a counter.
    Wait,
    /// `s_barrier`.
    Barrier,
    /// gfx12's `s_barrier_wait`.
    BarrierWait,
    /// Instructions that need no execution unit: `s_nop`, `s_sleep`, `s_clause`, `s_setprio`.
    Immediate,
    /// `s_sendmsg` and `s_barrier_signal`.
    Message,
    /// `s_endpgm`.
    End,
    /// Instructions that never appear in a trace: `s_delay_alu` and `s_wait_alu`.
    Silent,
    /// Padding, data, or an instruction that is cut short.
    Unknown,
}

impl Family {
    /// Decodes the first instruction of `code`. `None` if `code` is shorter than one word.
    pub fn instruction(self, code: &[u8], address: u64) -> Option<Instruction> {
        let word = |index: usize| Some(u32::from_le_bytes(*code.get(4 * index..)?.first_chunk()?));
        let (first, second) = (Word(word(0)?), Word(word(1).unwrap_or(0)));
        let shape = match first.bits(30, 31) {
            0b10 => scalar::shape(self, first),
            _ => vector::shape(self, first, second),
        };
        let is_whole = 4 * usize::from(shape.words) <= code.len();
        let Shape { words, kind, is_relative } = if is_whole { shape } else { Shape::UNKNOWN };
        let offset = 4 + 4 * i64::from(first.0 as i16);
        let target = is_relative.then(|| address.wrapping_add_signed(offset));
        Some(Instruction { address, len: 4 * words, kind, target })
    }

    /// The instructions of `code`, which is at `address`, one after the other.
    pub fn walk(self, code: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
        let mut offset = 0;
        std::iter::from_fn(move || {
            let found = self.instruction(&code[offset..], address.wrapping_add(offset as u64))?;
            offset += usize::from(found.len);
            Some(found)
        })
    }
}

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn bits(self, low: u32, high: u32) -> u32 {
        (self.0 >> low) & (u32::MAX >> (31 - high + low))
    }
}

/// The operand that stands for a constant in the word after the instruction.
const LITERAL: u32 = 0xff;

struct Shape {
    words: u8,
    kind: Kind,
    /// Whether the low 16 bits are a branch offset.
    is_relative: bool,
}

impl Shape {
    const UNKNOWN: Self = Self::new(1, Kind::Unknown);

    const fn new(words: u8, kind: Kind) -> Self {
        Self { words, kind, is_relative: false }
    }

    const fn relative(kind: Kind) -> Self {
        Self { words: 1, kind, is_relative: true }
    }
}
