//! How each instruction affects cost attribution, control flow and waiting.

mod amd;
mod operation;
mod outline;
pub mod sass;

use serde::Serialize;
use wavetap_profile::Instruction;

pub use operation::Operation;

/// What an instruction does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "InstructionKind"))]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Reads device memory, or changes it atomically.
    Load,
    /// Writes device memory.
    Store,
    /// Accesses the scalar or constant cache.
    ScalarMemory,
    /// Accesses the LDS, which NVIDIA calls shared memory.
    Lds,
    Matrix,
    Vector,
    /// Scalar or uniform arithmetic.
    Scalar,
    /// A branch, a call or a return.
    Branch,
    /// Waits for earlier instructions to finish.
    Wait,
    /// Waits for other waves, or signals them.
    Barrier,
    /// A delay: `s_nop`, `s_sleep`, `s_delay_alu`.
    Pause,
    /// Ends the wave.
    End,
    #[default]
    Other,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meaning {
    pub kind: Kind,
    /// The address that a branch jumps to.
    pub target: Option<u64>,
    /// Whether control never falls through to the next instruction.
    pub leaves: bool,
    /// The wait counters that the instruction increments until it completes.
    pub raises: Vec<Counter>,
    /// Whether it may finish before older instructions of its counter.
    pub is_unordered: bool,
    /// The counters that it waits for, each with the value that it must fall to.
    pub awaits: Vec<(Counter, u32)>,
}

/// The counters of outstanding instructions, from "Data Dependency Resolution" in AMD's manuals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    /// `vmcnt`, on gfx12 `loadcnt`.
    Load,
    /// `vscnt`, on gfx12 `storecnt`.
    Store,
    /// `lgkmcnt`, which gfx12 splits into the next two.
    LdsOrScalar,
    Lds,
    Scalar,
    Sample,
    Bvh,
    Export,
}

/// The instruction set of a listing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    Gfx9,
    Gfx10,
    Gfx11,
    Gfx12,
    Sass,
}

impl Family {
    /// The family of `arch`, or else the family inferred from the instruction text.
    pub fn of(arch: Option<&str>, rows: &[Instruction]) -> Self {
        let named = [
            ("sm_", Self::Sass),
            ("gfx9", Self::Gfx9),
            ("gfx10", Self::Gfx10),
            ("gfx11", Self::Gfx11),
            ("gfx12", Self::Gfx12),
        ];
        if let Some((_, family)) = named.iter().find(|(it, _)| arch.unwrap_or("").starts_with(it)) {
            return *family;
        }
        let has = |starts: &[&str], part: &str| {
            let mut texts = rows.iter().filter_map(|row| row.text.as_deref());
            texts.any(|text| text.contains(part) && starts.iter().any(|it| text.starts_with(it)))
        };
        if !has(&["s_", "v_", "ds_", "global_", "buffer_", "flat_"], "") && has(&[""], "") {
            Self::Sass
        } else if has(&["s_wait_", "s_barrier_"], "") {
            Self::Gfx12
        } else if has(&["s_delay_alu"], "") || has(&["s_load_b", "global_load_b"], "") {
            Self::Gfx11
        } else if has(&["s_waitcnt_", "s_clause", "v_add_nc_"], "") {
            Self::Gfx10
        } else {
            Self::Gfx9
        }
    }

    /// The meaning of each row.
    pub fn meanings(self, rows: &[Instruction]) -> Vec<Meaning> {
        let functions =
            rows.chunk_by(|a, b| (a.code_object, &a.symbol) == (b.code_object, &b.symbol));
        let of_function = |rows: &[Instruction]| -> Vec<_> {
            let meaning = |row: &Instruction| match (self, row.text.as_deref()) {
                (Self::Sass, text) => sass::meaning(text.unwrap_or(""), rows[0].address),
                (_, Some(text)) => amd::meaning(self, text, row.address),
                (_, None) => {
                    amd::meaning(self, &self.outline(row).unwrap_or_default(), row.address)
                }
            };
            rows.iter().map(meaning).collect()
        };
        functions.flat_map(of_function).collect()
    }

    /// Partial text decoded from the machine code without a disassembler: waits and branches in
    /// full, and only the start of the mnemonic for other instructions.
    pub fn outline(self, row: &Instruction) -> Option<String> {
        row.encoding.filter(|_| self != Self::Sass).map(|encoding| outline::of(self, encoding))
    }
}
