//! A counter as a user names it, and an event as the hardware counts it.

use serde::Serialize;

use crate::expr::Expr;

/// Something that can be asked for by name.
#[derive(Clone, Debug, PartialEq)]
pub struct Counter {
    /// The vendor's name for it.
    pub name: String,
    /// The part of the GPU that counts it. A derived counter that needs several has none.
    pub block: Option<String>,
    /// What one count stands for. Empty if unknown.
    pub unit: String,
    pub description: String,
    /// Whether its value can have a fraction.
    pub floating: bool,
    pub definition: Definition,
}

/// Where the value of a [`Counter`] comes from.
#[derive(Clone, Debug, PartialEq)]
pub enum Definition {
    /// The number of a hardware event in the counter's block.
    Event(u32),
    /// From other counters.
    Formula(Expr),
    /// From the vendor's library, which does not say how.
    Vendor {
        /// Whether the library computes it from other counters.
        derived: bool,
    },
}

impl Counter {
    /// Whether it is computed rather than counted.
    pub fn is_derived(&self) -> bool {
        matches!(self.definition, Definition::Formula(_) | Definition::Vendor { derived: true })
    }
}

/// What one slot of a block is set to count, in each of the block's instances.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Event {
    /// The hardware counter, or `LEVEL_ACCUM` for an accumulator.
    pub name: String,
    /// Its block, by aqlprofile's name.
    pub block: String,
    /// The number that selects it.
    pub id: u32,
    /// For an accumulator: the counter that it integrates, which must be in the slot before it.
    pub integrates: Option<String>,
}

/// Identifies an [`Event`] regardless of its name.
pub(crate) type EventKey = (String, u32, Option<String>);

impl Event {
    pub(crate) fn key(&self) -> EventKey {
        (self.block.clone(), self.id, self.integrates.clone())
    }
}
