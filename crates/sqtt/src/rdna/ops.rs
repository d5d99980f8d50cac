//! What the op of an instruction token stands for.
//!
//! The numbers are those of `EINST` in the sources of AMD's rocprof-trace-decoder.

use crate::Category::{self, Bvh, Flat, Lds, Message, NotTaken, Salu, Smem, Taken, Valu, Vmem};
use crate::Family::{self, Gfx10, Gfx11, Gfx12};
use crate::Header;

#[derive(Clone, Copy)]
pub(super) struct Op {
    pub effect: Effect,
    pub category: Category,
    pub cycles: u16,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    /// The op is from the neighbouring SIMD, or is an instruction that has no record.
    None,
    Issue,
    SetPc,
    Barrier,
    Trap,
    ReturnFromTrap,
}

pub(super) struct Ops([Op; 256]);

impl Ops {
    pub fn new(header: &Header) -> Self {
        Self(std::array::from_fn(|op| {
            let only = |effect| Op { effect, category: Salu, cycles: 1 };
            match op {
                5 => only(Effect::SetPc),
                6 | 8 => only(Effect::Trap),
                19 => only(Effect::Barrier),
                117 => only(Effect::ReturnFromTrap),
                _ => match issued(header.family, op as u16, header.fp64_cycles) {
                    Some((category, cycles)) => Op { effect: Effect::Issue, category, cycles },
                    None => only(Effect::None),
                },
            }
        }))
    }

    #[inline(always)]
    pub fn get(&self, op: u8) -> Op {
        self.0[usize::from(op)]
    }
}

/// The category of an ordinary instruction, and the cycles for which it keeps its unit busy.
fn issued(family: Family, op: u16, fp64: u16) -> Option<(Category, u16)> {
    let listed = |first: u16, cycles: &[u16]| cycles[usize::from(op - first)];
    Some(match (family, op) {
        (_, 0 | 7) => (Salu, 1),
        (_, 1 | 2) => (Smem, 1),
        (_, 3) => (Taken, 1),
        (_, 4) => (NotTaken, 1),
        (_, 9) => (Message, 1),
        (Gfx10, 12..=17) => (Valu, listed(12, &[1, 2, 4, 16, 1, 1]).saturating_mul(fp64)),
        (Gfx11, 10 | 15) | (Gfx12, 146 | 147) => (Valu, fp64),
        (_, 10..=18) => (Valu, listed(10, &[1, 4, 1, 2, 4, 16, 1, 1, 1])),
        (Gfx10, 30..=34) => (Flat, op - 29),
        (Gfx10, 35..=40) => (Vmem, listed(35, &[1, 1, 2, 3, 4, 5])),
        (Gfx11 | Gfx12, 28..=32) => (Flat, op - 26),
        (Gfx11 | Gfx12, 33..=40) => (Vmem, listed(33, &[1, 2, 1, 2, 3, 4, 5, 6])),
        (_, 41..=46) => (Lds, listed(41, &[1, 1, 2, 3, 4, 5])),
        (_, 47..=54) => (Vmem, listed(47, &[1, 2, 1, 2, 3, 4, 5, 6])),
        (_, 55..=66) => (Vmem, op - 54),
        (_, 68..=71) => (Vmem, op - 67),
        (_, 72..=78) => (Vmem, op - 70),
        (_, 103..=106) => (Bvh, listed(103, &[8, 9, 11, 12])),
        (_, 110 | 111) => (Lds, 1),
        (Gfx10 | Gfx11, 112 | 113) | (Gfx11 | Gfx12, 114) | (Gfx12, 135..=137) => (Salu, 1),
        (Gfx11 | Gfx12, 115 | 116) => (Valu, op - 114),
        (Gfx11, 118) => (Lds, 6),
        (Gfx12, 118) => (Bvh, 6),
        (Gfx12, 121) => (Bvh, 10),
        (Gfx12, 122 | 138) => (Message, 1),
        (Gfx12, 140..=143) => (Valu, 8 << (op - 140)),
        (Gfx12, 150 | 151) => (Smem, 1),
        (Gfx12, 152) => (Salu, 3),
        (Gfx12, 153) => (Valu, 1),
        (Gfx12, 155) => (Salu, 2),
        (Gfx12, 156) => (Salu, 5),
        (Gfx12, 222..) => (Vmem, op - 221),
        _ => return None,
    })
}
