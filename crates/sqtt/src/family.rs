//! The generations of AMD GPUs.

use std::fmt;

/// GPUs that share an instruction encoding and a trace format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Family {
    /// Vega, and Instinct from MI100 to MI350.
    Gfx9,
    /// RDNA 1 and 2.
    Gfx10,
    /// RDNA 3 and 3.5.
    Gfx11,
    /// RDNA 4.
    Gfx12,
}

impl Family {
    /// The family of a target such as `gfx90a`, `gfx942:xnack-`, `gfx11-generic` or `gfx12`.
    pub fn of_target(target: &str) -> Option<Self> {
        match target.strip_prefix("gfx")?.as_bytes() {
            [b'9', ..] => Some(Self::Gfx9),
            [b'1', b'0', ..] => Some(Self::Gfx10),
            [b'1', b'1', ..] => Some(Self::Gfx11),
            // MI400 encodes literals and tokens differently.
            [b'1', b'2', b'5', ..] => None,
            [b'1', b'2', ..] => Some(Self::Gfx12),
            _ => None,
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gfx9 => "gfx9",
            Self::Gfx10 => "gfx10",
            Self::Gfx11 => "gfx11",
            Self::Gfx12 => "gfx12",
        })
    }
}
