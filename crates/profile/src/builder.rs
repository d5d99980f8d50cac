//! Collects single events into batches.

use std::{io, mem};

use crate::{
    Batch, Call, Catalog, Collective, Columns, Counters, Dispatch, EventRow, EventTable, Message,
    Range, Sample, Sink, ThreadSample, Transfer, Unfinished, Waits,
};

/// What an importer writes to. It hands events on in batches, with their times mapped to the
/// common timeline.
pub struct Builder<'sink> {
    pub catalog: Catalog,
    /// Whether times are left in their own clocks, for a sink that maps them later.
    pub keeps_own_clocks: bool,
    sink: &'sink mut dyn Sink,
    columns: Columns,
    /// The sink's first failure, kept for `finish` so that adding a row cannot fail.
    failure: Option<io::Error>,
    waits: Waits,
    held: Held,
}

pub(crate) const BATCH_ROWS: usize = 16 << 10;

macro_rules! adders {
    ($($(#[$doc:meta])* $method:ident($row:ty) to $rows:ident;)*) => {
        #[derive(Default)]
        struct Held {
            $($rows: Vec<$row>,)*
        }

        impl Builder<'_> {
            $($(#[$doc])*
            pub fn $method(&mut self, row: $row) {
                self.held.$rows.push(row);
                if self.held.$rows.len() == BATCH_ROWS {
                    let mut rows = mem::take(&mut self.held.$rows);
                    self.add_batch(&mut rows);
                    rows.clear();
                    self.held.$rows = rows;
                }
            })*

            fn flush(&mut self) {
                let mut held = mem::take(&mut self.held);
                $(self.add_batch(&mut held.$rows);)*
            }
        }
    };
}

adders! {
    add_dispatch(Dispatch) to dispatches;
    add_transfer(Transfer) to transfers;
    add_unfinished(Unfinished) to unfinished;
    add_call(Call) to calls;
    add_range(Range) to ranges;
    add_collective(Collective) to collectives;
    add_sample(Sample) to samples;
    add_thread_sample(ThreadSample) to thread_samples;
    add_message(Message) to messages;
}

impl<'sink> Builder<'sink> {
    pub fn new(catalog: Catalog, sink: &'sink mut dyn Sink) -> Self {
        let (keeps_own_clocks, failure, waits, held) = Default::default();
        Self { catalog, keeps_own_clocks, columns: sink.columns(), sink, failure, waits, held }
    }

    /// Adds many rows of one table at once.
    pub fn add_batch<E: EventRow>(&mut self, mut rows: impl AsMut<[E]>) {
        let rows = rows.as_mut();
        if rows.is_empty() || !self.wants(E::TABLE) {
            return;
        }
        if !self.keeps_own_clocks {
            E::align(rows, &self.catalog);
        }
        let batch = E::batch(rows);
        let copies = self.waits.take_from(batch, &self.catalog);
        let batch = copies.as_deref().map_or(batch, Batch::Transfers);
        self.failure = self.sink.accept(&self.catalog, batch).err();
    }

    /// Adds the counters of dispatches. Each dispatch must also be added with `add_dispatch`.
    pub fn add_counters(&mut self, mut counters: Counters) {
        if counters.dispatches.is_empty() || counters.columns.is_empty() || !self.wants_counters() {
            return;
        }
        if !self.keeps_own_clocks {
            counters.align(&self.catalog);
        }
        self.failure = self.sink.accept(&self.catalog, Batch::Counters(&counters)).err();
    }

    /// Whether the sink takes counters. If not, `add_counters` drops them.
    pub fn wants_counters(&self) -> bool {
        self.wants(EventTable::Counters)
    }

    fn wants(&self, table: EventTable) -> bool {
        self.failure.is_none() && self.columns.has(table)
    }

    /// Flushes the last rows. Returns the catalog, or the sink's first failure.
    pub fn finish(mut self) -> io::Result<Catalog> {
        self.flush();
        self.catalog.findings.extend(self.waits.findings(&self.catalog));
        self.failure.map_or(Ok(self.catalog), Err)
    }
}
