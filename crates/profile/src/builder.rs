//! From single events to batches.

use std::{io, mem};

use crate::waits::Waits;
use crate::{
    Batch, Call, Catalog, Collective, Counters, Dispatch, Event, Range, Sample, Transfer,
    Unfinished,
};

/// Takes the events of a profile, in no promised order.
pub trait Sink {
    /// Takes one batch. `catalog` has every row that the batch refers to.
    fn accept(&mut self, catalog: &Catalog, batch: Batch) -> io::Result<()>;

    /// Takes the kernels, calls and ranges that a filter leaves out, which may explain those that
    /// it keeps. `time` is the stretch that the filter keeps.
    fn accept_filtered_out(&mut self, _batch: &Batch, _time: Option<crate::Span>) {}

    /// Whether [`Batch::Counters`] is wanted. Reading counters costs far more than all else.
    fn wants_counters(&self) -> bool {
        false
    }

    /// Whether events are wanted at all. If not, a reader may skip them.
    fn wants_events(&self) -> bool {
        true
    }

    /// Whether [`Batch::Collectives`] is wanted, even if other events are not.
    fn wants_collectives(&self) -> bool {
        self.wants_events()
    }
}

/// The sink that feeds two.
pub struct Both<'a>(pub &'a mut dyn Sink, pub &'a mut dyn Sink);

impl Sink for Both<'_> {
    fn accept(&mut self, catalog: &Catalog, batch: Batch) -> io::Result<()> {
        let wants = |sink: &dyn Sink| match &batch {
            Batch::Counters(_) => sink.wants_counters(),
            Batch::Collectives(_) => sink.wants_collectives(),
            _ => sink.wants_events(),
        };
        match (wants(self.0), wants(self.1)) {
            (true, true) => {
                self.0.accept(catalog, batch.clone())?;
                self.1.accept(catalog, batch)
            }
            (true, false) => self.0.accept(catalog, batch),
            (false, true) => self.1.accept(catalog, batch),
            (false, false) => Ok(()),
        }
    }

    fn wants_counters(&self) -> bool {
        self.0.wants_counters() || self.1.wants_counters()
    }

    fn wants_events(&self) -> bool {
        self.0.wants_events() || self.1.wants_events()
    }

    fn wants_collectives(&self) -> bool {
        self.0.wants_collectives() || self.1.wants_collectives()
    }
}

/// The sink for reading only the catalog.
pub struct Discard;

impl Sink for Discard {
    fn accept(&mut self, _: &Catalog, _: Batch) -> io::Result<()> {
        Ok(())
    }

    fn wants_events(&self) -> bool {
        false
    }
}

/// What an importer writes to. It hands events on in batches, with their times mapped to the
/// common timeline.
pub struct Builder<'sink> {
    /// The small tables.
    pub catalog: Catalog,
    sink: &'sink mut dyn Sink,
    /// The sink's first failure, kept for `finish` so that adding a row cannot fail.
    failure: Option<io::Error>,
    waits: Waits,
    dispatches: Vec<Dispatch>,
    transfers: Vec<Transfer>,
    unfinished: Vec<Unfinished>,
    calls: Vec<Call>,
    ranges: Vec<Range>,
    collectives: Vec<Collective>,
    samples: Vec<Sample>,
}

pub(crate) const BATCH_ROWS: usize = 16 << 10;

macro_rules! adders {
    ($($(#[$doc:meta])* $method:ident($row:ty) to $rows:ident;)*) => {
        $($(#[$doc])*
        pub fn $method(&mut self, row: $row) {
            self.$rows.push(row);
            if self.$rows.len() == BATCH_ROWS {
                let rows = mem::replace(&mut self.$rows, Vec::with_capacity(BATCH_ROWS));
                self.add_batch(rows);
            }
        })*

        fn flush(&mut self) {
            $(let rows = mem::take(&mut self.$rows);
            self.add_batch(rows);)*
        }
    };
}

impl<'sink> Builder<'sink> {
    /// A builder that adds to `catalog` and feeds `sink`.
    pub fn new(catalog: Catalog, sink: &'sink mut dyn Sink) -> Self {
        Self {
            catalog,
            sink,
            failure: None,
            waits: Waits::default(),
            dispatches: Vec::new(),
            transfers: Vec::new(),
            unfinished: Vec::new(),
            calls: Vec::new(),
            ranges: Vec::new(),
            collectives: Vec::new(),
            samples: Vec::new(),
        }
    }

    adders! {
        /// Adds a kernel execution.
        add_dispatch(Dispatch) to dispatches;
        /// Adds a copy or fill.
        add_transfer(Transfer) to transfers;
        /// Adds work that was never seen to end.
        add_unfinished(Unfinished) to unfinished;
        /// Adds a call.
        add_call(Call) to calls;
        /// Adds a range.
        add_range(Range) to ranges;
        /// Adds a rank's part in a collective.
        add_collective(Collective) to collectives;
    }

    /// Adds a stretch of a track.
    pub fn add_sample(&mut self, row: Sample) {
        self.samples.push(row);
        if self.samples.len() == BATCH_ROWS {
            let rows = mem::take(&mut self.samples);
            self.add_samples(rows);
        }
    }

    /// Adds many. Unlike other events they name their clock, since most are of no process.
    pub fn add_samples(&mut self, mut rows: Vec<Sample>) {
        if rows.is_empty() || !self.wants_events() {
            return;
        }
        for rows in rows.chunk_by_mut(|a, b| a.clock == b.clock) {
            if let Some(clock) = self.catalog.clock(&self.catalog.names[rows[0].clock]) {
                for row in rows {
                    (row.start_ns, row.end_ns) =
                        (clock.align(row.start_ns), clock.align(row.end_ns));
                }
            }
        }
        self.failure = self.sink.accept(&self.catalog, Batch::Samples(rows)).err();
    }

    /// Adds the counters of dispatches, each of which must also be added by itself.
    pub fn add_counters(&mut self, mut counters: Counters) {
        if counters.dispatches.is_empty() || counters.columns.is_empty() || !self.wants_counters() {
            return;
        }
        for row in &mut counters.dispatches {
            if let Some(clock) = self.catalog.shifting_clock(row.dispatch.process()) {
                row.dispatch.map_times(|time| clock.align(time));
            }
        }
        self.failure = self.sink.accept(&self.catalog, Batch::Counters(counters)).err();
    }

    /// Whether counters that are added go anywhere.
    pub fn wants_counters(&self) -> bool {
        self.wants_events() && self.sink.wants_counters()
    }

    /// Adds many rows of one table at once.
    pub fn add_batch<E: Event>(&mut self, mut rows: Vec<E>) {
        let is_wanted =
            if E::IS_COLLECTIVE { self.wants_collectives() } else { self.wants_events() };
        if rows.is_empty() || !is_wanted {
            return;
        }
        for rows in rows.chunk_by_mut(|a, b| a.process() == b.process()) {
            if let Some(clock) = self.catalog.shifting_clock(rows[0].process()) {
                rows.iter_mut().for_each(|row| row.map_times(|time| clock.align(time)));
            }
        }
        let mut batch = E::batch(rows);
        if let Batch::Transfers(rows) = &mut batch {
            self.waits.take_from(rows, &self.catalog);
            if rows.is_empty() {
                return;
            }
        }
        self.failure = self.sink.accept(&self.catalog, batch).err();
    }

    /// Whether events that are added still go anywhere.
    pub fn wants_events(&self) -> bool {
        self.failure.is_none() && self.sink.wants_events()
    }

    /// The same for collectives.
    pub fn wants_collectives(&self) -> bool {
        self.failure.is_none() && self.sink.wants_collectives()
    }

    /// Hands on the last rows, and gives the catalog or the sink's first failure.
    pub fn finish(mut self) -> io::Result<Catalog> {
        self.flush();
        let samples = mem::take(&mut self.samples);
        self.add_samples(samples);
        self.catalog.findings.extend(self.waits.findings(&self.catalog));
        self.failure.map_or(Ok(self.catalog), Err)
    }
}
