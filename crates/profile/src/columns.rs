//! What an analysis needs of the event tables.

use std::ops::BitOr;

use crate::store::column_names;
use crate::{EventRow, EventTable};

const TABLES: usize = EventTable::Counters as usize + 1;

/// Some event tables, and of each some columns, by the names in `docs/store.md`.
///
/// A table always comes with its `gpu` and `process`. Other fields may hold anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Columns {
    /// For each table, a bit for each of its columns.
    masks: [u32; TABLES],
    /// Whether work is tied to its launches.
    pub ties: Ties,
}

/// Whether GPU work is tied to the calls and ranges that launched it. That takes their correlation
/// ids, and also the calls and ranges from outside the time that a filter keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ties {
    /// It is not.
    Never,
    /// Only if some work names a PyTorch operator.
    WithOperators,
    /// It is.
    Always,
}

impl Columns {
    /// No events, so only the catalog.
    pub const NONE: Self = Self { masks: [0; TABLES], ties: Ties::Never };
    /// All but the counters, which cost far more to read than all else.
    pub const EVENTS: Self = {
        let mut masks = [!0; TABLES];
        masks[EventTable::Counters as usize] = 0;
        Self { masks, ties: Ties::Never }
    };

    /// These, and some columns of a table. Panics if it has no such column.
    pub fn and<E: EventRow>(self, names: &[&str]) -> Self {
        let known = column_names(E::TABLE);
        assert!(names.iter().all(|name| known.contains(name)), "{names:?} of {:?}", E::TABLE);
        let is_named = |name| names.contains(name) || ["gpu", "process", "clock"].contains(name);
        let bits = known.iter().enumerate().filter(|(_, name)| is_named(name));
        self.and_mask(E::TABLE, bits.map(|(bit, _)| 1 << bit).sum())
    }

    /// These, and a whole table.
    pub fn and_all<E: EventRow>(self) -> Self {
        self.and_mask(E::TABLE, !0)
    }

    /// These, and the counters.
    pub fn and_counters(self) -> Self {
        self.and_mask(EventTable::Counters, !0)
    }

    /// These, and some columns of a table if that is among them.
    pub fn widened<E: EventRow>(self, names: &[&str]) -> Self {
        if self.has(E::TABLE) { self.and::<E>(names) } else { self }
    }

    /// The same with other [`Ties`].
    pub fn with_ties(self, ties: Ties) -> Self {
        Self { ties, ..self }
    }

    /// Whether any of a table is needed.
    pub fn has(self, table: EventTable) -> bool {
        self.mask(table) != 0
    }

    pub(crate) fn mask(self, table: EventTable) -> u32 {
        self.masks[table as usize]
    }

    fn and_mask(mut self, table: EventTable, mask: u32) -> Self {
        self.masks[table as usize] |= mask;
        self
    }
}

impl BitOr for Columns {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        let masks = std::array::from_fn(|table| self.masks[table] | other.masks[table]);
        Self { masks, ties: self.ties.max(other.ties) }
    }
}
