//! Writes the stream that a wave on a given path would produce on gfx9 or gfx10. The times are made
//! up.

use wavetap_sqtt::Header;

use crate::compiled::{Executed, LOAD_ADDRESS};

/// An ordinary instruction is first tried `IDLE` cycles after the end of the one before it, and
/// issues after `STALL` more. An immediate takes `WAIT`.
pub const IDLE: u64 = 8;
pub const STALL: u64 = 12;
pub const WAIT: u64 = 40;

const UNIT: u64 = 1;
const SIMD: u64 = 2;
const SLOT: u64 = 5;

pub struct Encoder {
    is_gfx9: bool,
    nibbles: Vec<u8>,
    /// The cycles from the last token to the end of the last instruction.
    busy: u64,
}

pub fn is_immediate(mnemonic: &str) -> bool {
    let starts = ["s_waitcnt", "s_nop", "s_clause", "s_inst_prefetch"];
    starts.iter().any(|start| mnemonic.starts_with(start))
}

/// gfx9's class and gfx10's op.
fn class_and_op(executed: Executed<'_>) -> (u64, u64) {
    let is = |start| executed.mnemonic.starts_with(start);
    match () {
        () if is("s_swappc") || is("s_setpc") => (7, 5),
        () if is("s_cbranch") && executed.goes_to.is_some() => (12, 3),
        () if is("s_cbranch") => (13, 4),
        () if is("s_barrier") || is("s_endpgm") => (15, 19),
        () if is("s_load") => (0, 1),
        () if is("s_") => (1, 0),
        () if is("v_mfma") => (28, 0),
        () if is("v_") => (5, 10),
        () if is("ds_") => (6, 41),
        () if is("global_") => (14, 35),
        () => panic!("{}", executed.mnemonic),
    }
}

impl Encoder {
    pub fn new(target: &str) -> Self {
        let mut encoder =
            Self { is_gfx9: target.starts_with("gfx9"), nibbles: Vec::new(), busy: 0 };
        let gfx9 = u64::from_le_bytes(Header::gfx9_bytes(0, UNIT as u8, 0xf));
        encoder.token((gfx9, 64), (0x11 | 1 << 7 | SIMD << 13 | UNIT << 15, 64));
        encoder
    }

    /// The token of each family, with its length in bits.
    fn token(&mut self, gfx9: (u64, u64), gfx10: (u64, u64)) {
        let (word, length) = if self.is_gfx9 { gfx9 } else { gfx10 };
        self.nibbles.extend((0..length / 4).map(|index| (word >> (4 * index)) as u8 & 0xf));
    }

    fn pause(&mut self, cycles: u64) {
        self.token(((cycles / 4) << 4, 16), (0b101_0001 | cycles << 7, 24));
    }

    pub fn begin(&mut self, entry: u64) {
        let program = (LOAD_ADDRESS + entry) >> 8;
        for (register, value) in [(0xc, program & 0xffff_ffff), (0xd, program >> 32)] {
            let gfx9 = 5 | 1 << 7 | register << 9 | value << 16;
            self.token((gfx9, 48), (0b1001 | 1 << 15 | register << 16 | value << 32, 64));
        }
        let gfx9 = 3 | UNIT << 6 | SLOT << 10 | SIMD << 14 | 1 << 22;
        self.token((gfx9, 32), (0b01100 | SIMD << 8 | UNIT << 10 | SLOT << 13 | 1 << 25, 32));
        self.busy = 0;
    }

    pub fn execute(&mut self, executed: Executed<'_>) {
        let state = |state: u64| (13 | SIMD << 5 | state << (8 + 2 * SLOT), 32);
        let late = u64::from(!self.is_gfx9);
        let (class, op) = class_and_op(executed);
        if is_immediate(executed.mnemonic) {
            self.pause(self.busy + WAIT);
            self.token(state(3), (0b1101 | SLOT << 7, 12));
        } else if self.is_gfx9 || executed.mnemonic != "s_endpgm" {
            self.pause(self.busy + IDLE + late);
            self.token(state(1), (0b10100 | 1 << (8 + SLOT), 24));
            self.pause(STALL - late);
            self.token(state(2), (0b010 | SLOT << 8 | op << 13, 20));
            self.token((10 | SLOT << 5 | SIMD << 9 | class << 11, 16), (0, 0));
        }
        self.busy = if self.is_gfx9 { 4 } else { 1 };
        if let Some(address) = executed.goes_to.filter(|_| class == 7) {
            let counter = ((LOAD_ADDRESS + address) / 4) << 16;
            self.token(
                (11 | SLOT << 5 | SIMD << 9 | counter, 64),
                (0b010_0001 | SLOT << 11 | counter, 64),
            );
        } else if executed.mnemonic == "s_barrier" {
            self.token(((WAIT / 4) << 4, 16), (0, 0));
            self.token(state(3), (0, 0));
        } else if executed.mnemonic == "s_endpgm" {
            self.pause(WAIT);
            let gfx9 = 6 | UNIT << 6 | SLOT << 10 | SIMD << 14;
            self.token((gfx9, 16), (0b10101 | SIMD << 9 | UNIT << 11 | SLOT << 15, 20));
        }
    }

    pub fn lose_packets(&mut self) {
        self.token((2 << 13, 16), (0b101_0001 | 1 << 16, 24));
    }

    /// A write to the register of markers, after a short while.
    pub fn user_data(&mut self, value: u64) {
        let write = 0xc342 << 16 | value << 32;
        self.token((2 | 1 << 4 | 1 << 7 | write, 64), (0b1001 | 3 << 4 | 1 << 15 | write, 64));
    }

    pub fn finish(mut self) -> Vec<u8> {
        let header = if self.is_gfx9 { 16 } else { 0 };
        self.nibbles.resize((self.nibbles.len() - header).next_multiple_of(64) + header, 0);
        self.nibbles.chunks(2).map(|pair| pair[0] | pair[1] << 4).collect()
    }
}
