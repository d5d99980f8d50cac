//! Accumulates batches of events into the totals behind a [`Summary`].

use std::io;

use rustc_hash::FxHashMap;
use wavetap_profile::{
    Batch, Call, Catalog, Columns, Dispatch, Event, Fold, GpuId, Range, Sample, Sink, ThreadSample,
    Ties, Transfer, Unfinished,
};
use wavetap_query::Filter;
use wavetap_query::clocks::Rounds;

use super::Summary;
use super::figures::Figures;
use super::groups::{GroupBy, Grouper};
use super::host::HostWork;
use super::operators::Operators;
use super::steps::Steps;
use super::tracks::Tracks;
use super::transfers::Transfers;
use crate::activity::{KernelTotals, Kind, Shares, WorkSite, merge_maps};
use crate::explain::Supposition;
use crate::host::Threads;

/// The fold that summarises a profile. It keeps each GPU's work separate, so that one scan can give
/// a summary of any GPU.
#[derive(Default)]
pub struct Summarizer {
    pub(super) kernels: KernelTotals,
    pub(super) shares: Shares,
    pub(super) transfers: Transfers,
    pub(super) unfinished: FxHashMap<GpuId, u64>,
    pub(super) host: HostWork,
    pub(super) threads: Threads,
    pub(super) rounds: Rounds,
    pub(super) operators: Operators,
    lacks_operators: bool,
    pub(super) steps: Steps,
    pub(super) tracks: Tracks,
    pub(super) grouper: Option<Grouper>,
    pub(crate) what_if: Vec<Supposition>,
    /// Each GPU keeps this many idle gaps in the summary, even if other GPUs have longer gaps.
    pub gaps_of_each_gpu: usize,
}

impl Sink for Summarizer {
    fn columns(&self) -> Columns {
        const CALLER: &[&str] =
            &["stream", "queue", "correlation", "graph", "operator", "shapes", "inputs", "step"];
        let own = (self.kernels.columns() | self.rounds.columns())
            .and::<Dispatch>(CALLER)
            .and::<Dispatch>(&["scratch_bytes", "vgprs", "agprs"])
            .and::<Transfer>(&["kind", "start_ns", "end_ns", "bytes", "pageable"])
            .and::<Transfer>(CALLER)
            .and::<Unfinished>(&[])
            .and::<Call>(&["thread", "name", "kind", "start_ns", "end_ns", "correlation", "stack"])
            .and::<Call>(&["stream", "event"])
            .and_all::<ThreadSample>()
            .and_all::<Range>()
            .and_all::<Sample>()
            .with_ties(Ties::WithOperators);
        own | self.grouper.as_ref().map_or(Columns::NONE, Grouper::columns)
    }

    fn accept(&mut self, catalog: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        self.grouper.iter_mut().for_each(|grouper| grouper.add(batch));
        match batch {
            Batch::Dispatches(rows) => rows
                .chunk_by(|a, b| a.lane.shares_gpu_and_process(b.lane))
                .for_each(|rows| self.add_dispatches(rows)),
            Batch::Transfers(rows) => rows.iter().for_each(|row| self.add_transfer(row)),
            Batch::Unfinished(rows) => {
                rows.iter().for_each(|row| *self.unfinished.entry(row.lane.gpu).or_default() += 1)
            }
            Batch::Calls(rows) => {
                if !self.lacks_operators {
                    self.operators.add_calls(rows);
                }
                self.host.add_calls(rows);
                self.threads.add_calls(rows);
            }
            Batch::Ranges(rows) => self.host.add_ranges(rows),
            Batch::ThreadSamples(rows) => self.threads.add_samples(rows),
            Batch::Collectives(_) | Batch::Messages(_) => self.rounds.accept(catalog, batch)?,
            Batch::Samples(rows) => self.tracks.add(rows),
            Batch::Counters(_) => {}
        }
        Ok(())
    }

    fn accept_filtered_out(&mut self, batch: Batch<'_>) {
        self.grouper.iter_mut().for_each(|grouper| grouper.add(batch));
        match batch {
            Batch::Calls(rows) => self.operators.add_calls(rows),
            Batch::Ranges(rows) => rows.iter().for_each(|range| self.host.ranges.add(range, true)),
            _ => {}
        }
    }
}

impl Fold for Summarizer {
    fn fork(&self) -> Self {
        let (host, lacks_operators) = (self.host.fork(), self.lacks_operators);
        Self { host, lacks_operators, ..Self::grouping(self.grouper.as_ref().map(|it| it.by)) }
    }

    fn expect_no_operators(&mut self) {
        self.lacks_operators = true;
    }

    fn merge(&mut self, later: Self) -> io::Result<()> {
        self.shares.merge(later.shares);
        self.transfers.merge(later.transfers);
        merge_maps(&mut self.unfinished, later.unfinished, |own, more| *own += more);
        self.host.merge(later.host);
        self.threads.merge(later.threads);
        self.operators.merge(later.operators);
        self.steps.merge(later.steps);
        self.tracks.merge(later.tracks);
        self.grouper.iter_mut().zip(later.grouper).for_each(|(own, later)| own.merge(later));
        self.kernels.merge(later.kernels)?;
        self.rounds.merge(later.rounds)
    }
}

impl Summarizer {
    /// A summarizer that also groups the work, if `by` is given.
    pub fn grouping(by: Option<GroupBy>) -> Self {
        Self { grouper: by.map(Grouper::new), ..Self::default() }
    }

    /// The summary of the events that `filter` kept, with up to `most_gaps` idle gaps.
    pub fn finish(self, catalog: &Catalog, filter: &Filter, most_gaps: usize) -> Summary {
        Figures::new(self, catalog, filter, most_gaps).summary(filter)
    }

    /// All `rows` must belong to one GPU and process.
    fn add_dispatches(&mut self, rows: &[Dispatch]) {
        self.kernels.add(rows);
        let share = self.shares.of(rows[0].lane);
        for row in rows {
            share.add(WorkSite::of_kernel(row), row.span(), row.correlation);
            if let Some(step) = row.caller.step {
                self.steps.add(step, row.lane.gpu, Kind::of(row), row.span());
            }
            if row.caller.operator.is_some() {
                self.operators.add_work((row.lane, row.correlation), row.caller, None, row.span());
            }
        }
    }

    fn add_transfer(&mut self, row: &Transfer) {
        self.transfers.add(row);
        self.shares.of(row.lane).add(WorkSite::of_transfer(row), row.span(), row.correlation);
        if let Some(step) = row.caller.step {
            self.steps.add(step, row.lane.gpu, Kind::Transfer, row.span());
        }
        self.operators.add_work(
            (row.lane, row.correlation),
            row.caller,
            Some(row.kind),
            row.span(),
        );
    }
}
