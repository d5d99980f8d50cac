//! What an instruction does to data, as far as a diagnosis needs it.

use wavetap_profile::Instruction;

use super::sass::Sass;
use super::{Family, Kind, outline};

/// What an instruction does to data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Operation {
    /// The bytes per lane that a load or a store moves.
    pub bytes: Option<u32>,
    /// Whether it loads from scratch or stores there.
    pub is_scratch: bool,
    /// Whether it is vector arithmetic on FP64 values, or a conversion of them.
    pub is_fp64: bool,
}

impl Operation {
    pub(in crate::isa) fn of(family: Family, row: &Instruction, kind: Kind) -> Self {
        let moves_data = matches!(kind, Kind::Load | Kind::Store);
        let operation = match (family, row.text.as_deref(), row.encoding) {
            (Family::Sass, text, _) => Sass::new(text.unwrap_or("")).operation(),
            (_, Some(text), _) => of_amd(text),
            (_, None, Some(code)) => outline::operation(family, code),
            (_, None, None) => Self::default(),
        };
        Self {
            bytes: operation.bytes.filter(|_| moves_data),
            is_scratch: operation.is_scratch && moves_data,
            is_fp64: operation.is_fp64 && kind == Kind::Vector,
        }
    }
}

pub(super) fn of_amd(text: &str) -> Operation {
    const SIZES: [(u32, &[&str]); 6] = [
        (1, &["ubyte", "sbyte", "byte", "u8", "i8", "b8"]),
        (2, &["ushort", "sshort", "short", "u16", "i16", "b16"]),
        (4, &["dword", "b32"]),
        (8, &["dwordx2", "b64"]),
        (12, &["dwordx3", "b96"]),
        (16, &["dwordx4", "b128"]),
    ];
    let (name, operands) = text.split_once(' ').unwrap_or((text, ""));
    let has = |words: &[&str]| name.split('_').any(|part| words.contains(&part));
    let size = SIZES.iter().find(|(_, words)| has(words)).filter(|_| has(&["load", "store"]));
    Operation {
        bytes: size.map(|(bytes, _)| *bytes),
        // A buffer access with no address register can only reach per-lane data if it is to
        // scratch.
        is_scratch: has(&["scratch"]) || has(&["buffer"]) && operands.contains(", off, s["),
        is_fp64: has(&["f64"]),
    }
}
