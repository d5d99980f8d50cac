//! Batches of rows, each from one event table.

use serde::Serialize;

use crate::{
    Call, Catalog, Collective, Counters, Dispatch, Event, Message, ProcessId, Range, Sample,
    ThreadSample, Transfer, Unfinished,
};

#[derive(Clone, Copy, Debug, Serialize)]
pub enum Batch<'a> {
    Dispatches(&'a [Dispatch]),
    Transfers(&'a [Transfer]),
    /// GPU work that was never seen to end.
    Unfinished(&'a [Unfinished]),
    Calls(&'a [Call]),
    /// The program's roctx or NVTX ranges and marks.
    Ranges(&'a [Range]),
    /// Communication between GPUs. Its kernels are among the dispatches too.
    Collectives(&'a [Collective]),
    /// Sensors and allocations.
    Samples(&'a [Sample]),
    /// Samples of the host threads' stacks and states.
    ThreadSamples(&'a [ThreadSample]),
    /// Communication through MPI. Its calls are among the calls too.
    Messages(&'a [Message]),
    /// The hardware counters of kernels.
    Counters(&'a Counters),
}

/// The tables that grow with the length of a run: one for each kind of [`Batch`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventTable {
    Dispatches,
    Transfers,
    Unfinished,
    Calls,
    Ranges,
    Collectives,
    Samples,
    ThreadSamples,
    Messages,
    Counters,
}

impl Batch<'_> {
    pub fn table(self) -> EventTable {
        match self {
            Self::Dispatches(_) => EventTable::Dispatches,
            Self::Transfers(_) => EventTable::Transfers,
            Self::Unfinished(_) => EventTable::Unfinished,
            Self::Calls(_) => EventTable::Calls,
            Self::Ranges(_) => EventTable::Ranges,
            Self::Collectives(_) => EventTable::Collectives,
            Self::Samples(_) => EventTable::Samples,
            Self::ThreadSamples(_) => EventTable::ThreadSamples,
            Self::Messages(_) => EventTable::Messages,
            Self::Counters(_) => EventTable::Counters,
        }
    }
}

/// A row of an event table.
pub trait EventRow: Copy {
    const TABLE: EventTable;
    fn batch(rows: &[Self]) -> Batch<'_>;
    /// The process that the row belongs to, or `None` for a sensor reading.
    fn owner(&self) -> Option<ProcessId>;
    /// Maps the times of rows from their own clocks to the common timeline.
    fn align(rows: &mut [Self], catalog: &Catalog);
}

macro_rules! event_rows {
    ($($row:ty => $table:ident,)*) => {$(
        impl EventRow for $row {
            const TABLE: EventTable = EventTable::$table;
            fn batch(rows: &[Self]) -> Batch<'_> {
                Batch::$table(rows)
            }
            fn owner(&self) -> Option<ProcessId> {
                Some(self.process())
            }
            fn align(rows: &mut [Self], catalog: &Catalog) {
                align(rows.iter_mut(), catalog);
            }
        }
    )*};
}

event_rows! {
    Dispatch => Dispatches,
    Transfer => Transfers,
    Unfinished => Unfinished,
    Call => Calls,
    Range => Ranges,
    Collective => Collectives,
    ThreadSample => ThreadSamples,
    Message => Messages,
}

impl EventRow for Sample {
    const TABLE: EventTable = EventTable::Samples;
    fn batch(rows: &[Self]) -> Batch<'_> {
        Batch::Samples(rows)
    }
    fn owner(&self) -> Option<ProcessId> {
        self.process
    }
    fn align(rows: &mut [Self], catalog: &Catalog) {
        for rows in rows.chunk_by_mut(|a, b| a.clock == b.clock) {
            let Some(clock) = catalog.clock(&catalog.names[rows[0].clock]) else { continue };
            for row in rows {
                (row.start_ns, row.end_ns) = (clock.align(row.start_ns), clock.align(row.end_ns));
            }
        }
    }
}

impl Counters {
    /// Maps the dispatches' times to the common timeline, like [`EventRow::align`].
    pub fn align(&mut self, catalog: &Catalog) {
        align(self.dispatches.iter_mut().map(|row| &mut row.dispatch), catalog);
    }
}

fn align<'a, E: Event + 'a>(rows: impl Iterator<Item = &'a mut E>, catalog: &Catalog) {
    let (mut process, mut clock) = (None, None);
    for row in rows {
        if process != Some(row.process()) {
            (process, clock) = (Some(row.process()), catalog.shifting_clock(row.process()));
        }
        if let Some(clock) = clock {
            row.map_times(|time| clock.align(time));
        }
    }
}
