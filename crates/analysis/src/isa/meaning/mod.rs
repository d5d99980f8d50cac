//! What each instruction does, as far as its cost, the flow of control and waiting go.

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
    /// It reads device memory, or changes it atomically.
    Load,
    /// It writes device memory.
    Store,
    /// It goes to the scalar or constant cache.
    ScalarMemory,
    /// It uses the LDS, which NVIDIA calls shared memory.
    Lds,
    /// Matrix arithmetic.
    Matrix,
    /// Vector arithmetic.
    Vector,
    /// Scalar or uniform arithmetic.
    Scalar,
    /// A branch, a call or a return.
    Branch,
    /// It waits for earlier instructions to finish.
    Wait,
    /// It waits for other waves, or signals them.
    Barrier,
    /// It passes time: `s_nop`, `s_sleep`, `s_delay_alu`.
    Pause,
    /// It ends the wave.
    End,
    /// Anything else, and what is not known.
    #[default]
    Other,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meaning {
    pub kind: Kind,
    /// Where a branch goes.
    pub target: Option<u64>,
    /// Whether the next instruction never follows it.
    pub leaves: bool,
    /// The counters that it raises until it is done.
    pub raises: Vec<Counter>,
    /// Whether it may finish before older instructions of its counter.
    pub is_unordered: bool,
    /// The counters that it waits for, each with the value that it must fall to.
    pub awaits: Vec<(Counter, u32)>,
}

/// The counters of unfinished instructions in AMD's manuals, under "Data Dependency Resolution".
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
    /// That of `arch`, or else the one that the text gives away.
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

    /// What the machine code says without a disassembler: waits and branches in full, and the
    /// start of the name of the rest.
    pub fn outline(self, row: &Instruction) -> Option<String> {
        row.encoding.filter(|_| self != Self::Sass).map(|encoding| outline::of(self, encoding))
    }
}
