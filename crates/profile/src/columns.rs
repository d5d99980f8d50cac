//! What an analysis needs of the event tables.

use std::ops::BitOr;

use crate::store::column_names;
use crate::{EventRow, EventTable};

const TABLES: usize = EventTable::Counters as usize + 1;

/// A choice of event tables and of their columns, by the names in `docs/store.md`.
///
/// The columns `gpu` and `process` are always included. Fields that were not chosen may hold any
/// value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Columns {
    /// For each table, a bit for each of its columns.
    masks: [u32; TABLES],
    /// Whether GPU work is correlated with its launches.
    pub ties: Ties,
}

/// Whether GPU work is correlated with the calls and ranges that launched it. This needs their
/// correlation ids, and also the calls and ranges outside a filter's time range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ties {
    Never,
    /// Only if some work names a PyTorch operator.
    WithOperators,
    Always,
}

impl Columns {
    /// No events, so only the catalog.
    pub const NONE: Self = Self { masks: [0; TABLES], ties: Ties::Never };
    /// Every table except the counters, which cost far more to read than all the others.
    pub const EVENTS: Self = {
        let mut masks = [!0; TABLES];
        masks[EventTable::Counters as usize] = 0;
        Self { masks, ties: Ties::Never }
    };

    /// Adds some columns of a table. Panics if the table has no such column.
    pub fn and<E: EventRow>(self, names: &[&str]) -> Self {
        let known = column_names(E::TABLE);
        assert!(names.iter().all(|name| known.contains(name)), "{names:?} of {:?}", E::TABLE);
        let is_named = |name| names.contains(name) || ["gpu", "process", "clock"].contains(name);
        let bits = known.iter().enumerate().filter(|(_, name)| is_named(name));
        self.and_mask(E::TABLE, bits.map(|(bit, _)| 1 << bit).sum())
    }

    /// Adds all columns of a table.
    pub fn and_all<E: EventRow>(self) -> Self {
        self.and_mask(E::TABLE, !0)
    }

    pub fn and_counters(self) -> Self {
        self.and_mask(EventTable::Counters, !0)
    }

    /// Adds some columns of a table, but only if the table is already included.
    pub fn widened<E: EventRow>(self, names: &[&str]) -> Self {
        if self.has(E::TABLE) { self.and::<E>(names) } else { self }
    }

    pub fn with_ties(self, ties: Ties) -> Self {
        Self { ties, ..self }
    }

    /// Whether any column of `table` is needed.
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
