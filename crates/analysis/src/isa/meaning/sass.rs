//! NVIDIA instructions, as nvdisasm and Nsight Compute print them. The opcodes are listed in
//! "CUDA Binary Utilities".

use std::ops::Range;

use super::{Kind, Meaning, Operation};

/// An instruction such as `@!P0 LDG.E.64 R2, desc[UR4][R2.64]`, split into its parts.
pub struct Sass<'a> {
    pub is_predicated: bool,
    opcode: &'a str,
    /// Includes the opcode: `LDG.E.64`.
    modifiers: &'a str,
    operands: &'a str,
}

/// The two kinds of wait for a variable-latency result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scoreboard {
    Long,
    Short,
}

impl<'a> Sass<'a> {
    pub fn new(text: &'a str) -> Self {
        let word = |text: &'a str| text.trim().split_once(' ').unwrap_or((text.trim(), ""));
        let text = text.trim_end_matches([';', ' ']);
        let guard = text.starts_with('@').then(|| word(text));
        let (modifiers, operands) = word(guard.map_or(text, |(_, rest)| rest));
        let opcode = modifiers.split('.').next().unwrap_or(modifiers);
        let is_predicated = guard.is_some_and(|(guard, _)| guard != "@PT");
        Self { is_predicated, opcode, modifiers, operands }
    }

    fn kind(&self) -> Kind {
        match self.opcode {
            "LD" | "LDG" | "LDL" | "LDGSTS" | "ATOM" | "ATOMG" | "TEX" | "TLD" | "TLD4" | "TXD"
            | "SULD" | "SUATOM" | "UTMALDG" => Kind::Load,
            "ST" | "STG" | "STL" | "RED" | "REDG" | "SUST" | "SURED" | "UTMASTG" => Kind::Store,
            "LDS" | "LDSM" | "STS" | "STSM" | "ATOMS" | "SHFL" => Kind::Lds,
            "LDC" | "LDCU" | "ULDC" => Kind::ScalarMemory,
            "BRA" | "BRX" | "JMP" | "JMX" | "CALL" | "RET" | "BSSY" | "BSYNC" | "BREAK" => {
                Kind::Branch
            }
            "BAR" | "WARPSYNC" | "SYNCS" => Kind::Barrier,
            "DEPBAR" | "MEMBAR" | "WARPGROUP" => Kind::Wait,
            "NOP" | "NANOSLEEP" | "YIELD" => Kind::Pause,
            "EXIT" => Kind::End,
            "" | "S2R" => Kind::Other,
            opcode if opcode.ends_with("MMA") => Kind::Matrix,
            opcode if opcode.starts_with('U') || opcode == "S2UR" => Kind::Scalar,
            _ => Kind::Vector,
        }
    }

    pub(super) fn operation(&self) -> Operation {
        let bytes = match self.opcode {
            "LD" | "LDG" | "LDL" | "LDGSTS" | "ST" | "STG" | "STL" => Some(match () {
                () if self.has(&["U8", "S8"]) => 1,
                () if self.has(&["U16", "S16"]) => 2,
                () => 4 * self.width(),
            }),
            _ => None,
        };
        let is_fp64 =
            ["DADD", "DFMA", "DMUL", "DSETP", "DMNMX"].contains(&self.opcode) || self.has(&["F64"]);
        Operation { bytes, is_scratch: ["LDL", "STL"].contains(&self.opcode), is_fp64 }
    }

    fn has(&self, modifiers: &[&str]) -> bool {
        self.modifiers.split('.').any(|it| modifiers.contains(&it))
    }

    /// The scoreboard that tracks the instruction's result, and the registers that receive it.
    pub fn result(&self) -> Option<(Scoreboard, Range<u32>)> {
        let slow = ["MUFU", "S2R", "I2F", "F2I", "F2F", "FRND", "POPC", "FLO", "BREV"];
        let scoreboard = match self.kind() {
            Kind::Load => Scoreboard::Long,
            Kind::Lds | Kind::ScalarMemory => Scoreboard::Short,
            _ if slow.contains(&self.opcode) => Scoreboard::Short,
            _ => return None,
        };
        // A predicate may precede the destination. If the first operand is an address, there is no
        // destination.
        let first = self.operands.split(',').map(str::trim).find(|it| !it.starts_with('P'))?;
        let register = first.strip_prefix('R')?.parse::<u8>().ok().map(u32::from)?;
        Some((scoreboard, register..register + self.width()))
    }

    /// Every register that it reads or writes.
    pub fn registers(&self) -> impl Iterator<Item = u32> {
        self.operands
            .split(',')
            .flat_map(move |operand| {
                let words = operand.split(|it: char| !it.is_ascii_alphanumeric() && it != '.');
                words.filter_map(move |word| {
                    let first = word.strip_prefix('R')?.split('.').next()?.parse::<u8>().ok()?;
                    let in_address = 1 + u32::from(word.contains(".64"));
                    let width = if operand.contains('[') { in_address } else { self.width() };
                    Some(u32::from(first)..u32::from(first) + width)
                })
            })
            .flatten()
    }

    /// How many registers its data takes.
    fn width(&self) -> u32 {
        let has = |modifiers| self.has(modifiers);
        match self.opcode {
            _ if has(&["256"]) => 8,
            _ if has(&["128"]) => 4,
            "LDSM" if has(&["4"]) => 4,
            "LDSM" if has(&["2"]) => 2,
            "DADD" | "DFMA" | "DMUL" | "DSETP" | "DMNMX" | "HMMA" | "IMMA" | "DMMA" => 2,
            _ if has(&["64", "F64"]) => 2,
            _ => 1,
        }
    }
}

/// `function` is the address of the first instruction of its function.
pub fn meaning(text: &str, function: Option<u64>) -> Meaning {
    let sass = Sass::new(text);
    let is_jump = ["BRA", "JMP"].contains(&sass.opcode);
    let target = || {
        let last = sass.operands.rsplit([' ', ',']).next()?;
        let written = u64::from_str_radix(last.strip_prefix("0x")?, 16).ok()?;
        // Nsight Compute gives the address, and nvdisasm the offset in the function.
        if written >= function? { Some(written) } else { written.checked_add(function?) }
    };
    let is_certain = !(sass.is_predicated || is_jump && sass.operands.contains(','));
    Meaning {
        kind: sass.kind(),
        target: is_jump.then(target).flatten(),
        leaves: is_certain && (is_jump || ["EXIT", "RET", "BRX", "JMX"].contains(&sass.opcode)),
        ..Meaning::default()
    }
}
