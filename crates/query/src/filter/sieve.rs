//! Passes on the events that a filter keeps.

use std::borrow::Cow;
use std::io;

use wavetap_profile::{
    Batch, Catalog, Collective, Columns, Dispatch, Event, EventRow, EventTable, Finding, GpuId,
    NameId, Operation, Sample, Sink, Span, ThreadSample, Ties, Waits,
};

use super::Filter;
use super::absence::Users;
use crate::Piece;

/// A sink that filters events and passes the rest on to another sink.
pub struct Sieve<'a, S> {
    sink: S,
    names: KernelNames<'a>,
    seen: Seen,
}

/// What a scan learns, apart from the events that it passes on.
#[derive(Default)]
pub(crate) struct Seen {
    pub has_events: bool,
    pub users: Users,
    pub waits: Waits,
    pub findings: Vec<Finding>,
}

impl Seen {
    pub fn merge(&mut self, other: Self) {
        self.users.merge(other.users);
        self.waits.merge(other.waits);
        self.findings.extend(other.findings);
    }
}

/// Matches each kernel's name against the patterns once.
struct KernelNames<'a> {
    filter: &'a Filter,
    /// Indexed by name id: whether the kernel is kept, and its operation if the user marked it as
    /// communication.
    known: Vec<Option<(bool, Option<Operation>)>>,
}

impl KernelNames<'_> {
    #[inline]
    fn get(&mut self, id: NameId, catalog: &Catalog) -> (bool, Option<Operation>) {
        self.known.get(id.index()).copied().flatten().unwrap_or_else(|| self.learn(id, catalog))
    }

    #[cold]
    fn learn(&mut self, id: NameId, catalog: &Catalog) -> (bool, Option<Operation>) {
        let name = &catalog.names[id];
        let communicates = self.filter.selection.communication.iter().any(|it| it.is_match(name));
        self.known.resize(self.known.len().max(id.index() + 1), None);
        let operation = communicates.then(|| Operation::in_name(name));
        *self.known[id.index()].insert((self.filter.keeps_kernel(name), operation))
    }
}

impl Filter {
    /// A sink that passes on to `sink` what is kept.
    pub fn before<S>(&self, sink: S) -> Sieve<'_, S> {
        Sieve {
            sink,
            names: KernelNames { filter: self, known: Vec::new() },
            seen: Seen::default(),
        }
    }

    /// Feeds some batches to `sink`, as a scan does.
    pub fn feed(
        &mut self,
        batches: &[Batch<'_>],
        catalog: &Catalog,
        sink: &mut dyn Sink,
    ) -> io::Result<()> {
        let mut sieve = self.before(sink);
        batches.iter().try_for_each(|batch| sieve.accept(catalog, *batch))?;
        let (_, seen) = sieve.finish();
        self.users.merge(seen.users);
        Ok(())
    }

    fn keeps_start(&self, span: Option<Span>) -> bool {
        self.time
            .is_none_or(|time| span.is_some_and(|it| (time.start..time.end).contains(&it.start)))
    }

    fn keeps_host(&self, span: Option<Span>) -> bool {
        self.time
            .zip(span)
            .is_none_or(|(time, span)| span.start < time.end && span.end >= time.start)
    }
}

impl<S> Sieve<'_, S> {
    pub(crate) fn finish(self) -> (S, Seen) {
        (self.sink, self.seen)
    }

    /// Whether a piece can be skipped, judging by its dictionaries and statistics.
    pub(crate) fn passes_over(&mut self, piece: &Piece, ties: Ties, catalog: &Catalog) -> bool {
        let (filter, contents) = (self.names.filter, &piece.contents);
        let (gpus, processes) = (&contents.gpus, &contents.processes);
        let time = filter.time.and_then(|_| contents.time(catalog));
        let is_outside = !filter.keeps_host(time);
        let is_elsewhere = !gpus.is_empty() && !gpus.iter().any(|gpu| filter.keeps_gpu(*gpu));
        match piece.table {
            EventTable::Calls | EventTable::Ranges => is_outside && ties == Ties::Never,
            EventTable::Collectives | EventTable::Messages => false,
            EventTable::Dispatches if !is_elsewhere && !gpus.is_empty() => {
                let is_unwanted = filter.thins_out_work()
                    && !contents.kernels.iter().any(|name| self.names.get(*name, catalog).0);
                // With a time filter, a piece can be skipped only if its statistics show which
                // process used which GPU, and that every row has timestamps.
                let shows_users = time.is_some() && (gpus.len() == 1 || processes.len() == 1);
                let is_passed =
                    (is_outside || is_unwanted) && (filter.time.is_none() || shows_users);
                for gpu in gpus.iter().filter(|_| is_passed) {
                    processes.iter().for_each(|process| _ = self.seen.users.add(*gpu, *process));
                }
                is_passed
            }
            _ => is_elsewhere || is_outside,
        }
    }

    fn keeps_work(
        &mut self,
        gpu: GpuId,
        name: Option<NameId>,
        span: Option<Span>,
        catalog: &Catalog,
    ) -> bool {
        let filter = self.names.filter;
        filter.keeps_gpu(gpu)
            && filter.keeps_start(span)
            && (!filter.thins_out_work() || name.is_some_and(|it| self.names.get(it, catalog).0))
    }
}

/// The rows that are kept. They are copied only if some rows are dropped.
fn kept<E: Copy>(rows: &[E], mut keeps: impl FnMut(&E) -> bool) -> Cow<'_, [E]> {
    let Some(first) = rows.iter().position(|row| !keeps(row)) else { return rows.into() };
    let mut kept = Vec::with_capacity(rows.len());
    kept.extend_from_slice(&rows[..first]);
    kept.extend(rows[first + 1..].iter().filter(|row| keeps(row)));
    kept.into()
}

impl<S: Sink> Sieve<'_, S> {
    fn pass<E: EventRow>(
        &mut self,
        rows: &[E],
        catalog: &Catalog,
        mut keeps: impl FnMut(&mut Self, &E) -> bool,
    ) -> io::Result<()> {
        let rows = kept(rows, |row| keeps(self, row));
        self.sink.accept(catalog, E::batch(&rows))
    }

    /// Also hands over the filtered-out rows, since kept work may have been launched before the
    /// selected time.
    fn pass_host<E: Event + EventRow>(&mut self, rows: &[E], catalog: &Catalog) -> io::Result<()> {
        let filter = self.names.filter;
        if filter.time.is_none() {
            return self.sink.accept(catalog, E::batch(rows));
        }
        self.sink.accept_filtered_out(E::batch(&kept(rows, |row| !filter.keeps_host(row.span()))));
        self.pass(rows, catalog, |_, row| filter.keeps_host(row.span()))
    }

    /// All `rows` must belong to one process and GPU.
    fn pass_dispatches(&mut self, rows: &[Dispatch], catalog: &Catalog) -> io::Result<()> {
        let (filter, lane) = (self.names.filter, rows[0].lane);
        if !filter.keeps_gpu(lane.gpu) {
            return Ok(());
        }
        let user = self.seen.users.add(lane.gpu, lane.process);
        let mut rows = kept(rows, |row| {
            let is_wanted = self.names.get(row.kernel, catalog).0;
            filter.time.inspect(|time| user.add(row, *time, is_wanted));
            is_wanted && filter.keeps_start(row.span())
        });
        if !filter.selection.communication.is_empty() {
            let mark = |row: &mut Dispatch| {
                row.collective = self.names.get(row.kernel, catalog).1;
                row.collective.map(|_| Collective::default().carried_out_by(row))
            };
            let unmarked = rows.to_mut().iter_mut().filter(|row| row.collective.is_none());
            self.sink
                .accept(catalog, Batch::Collectives(&Vec::from_iter(unmarked.filter_map(mark))))?;
        }
        self.sink.accept(catalog, Batch::Dispatches(&rows))
    }
}

impl<S: Sink> Sink for Sieve<'_, S> {
    fn columns(&self) -> Columns {
        self.sink.columns()
    }

    fn accept(&mut self, catalog: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        self.seen.has_events = true;
        // Profiles from the first release store some NVIDIA waits as host-to-host copies.
        let copies = self.seen.waits.take_from(batch, catalog);
        let (batch, filter) =
            (copies.as_deref().map_or(batch, Batch::Transfers), self.names.filter);
        match batch {
            _ if filter.keeps_all() => self.sink.accept(catalog, batch),
            Batch::Dispatches(rows) => rows
                .chunk_by(|a, b| a.lane.shares_gpu_and_process(b.lane))
                .try_for_each(|rows| self.pass_dispatches(rows, catalog)),
            Batch::Transfers(rows) => self.pass(rows, catalog, |it, row| {
                it.keeps_work(row.lane.gpu, None, row.span(), catalog)
            }),
            Batch::Unfinished(rows) => self.pass(rows, catalog, |it, row| {
                it.keeps_work(row.lane.gpu, row.name, row.span(), catalog)
            }),
            Batch::Calls(rows) => self.pass_host(rows, catalog),
            Batch::Ranges(rows) => self.pass_host(rows, catalog),
            Batch::Collectives(rows) => self.pass(rows, catalog, |it, row| {
                let span = row.span().or(row.called_ns.map(|time| Span { start: time, end: time }));
                let without_gpu = !filter.thins_out_work() && filter.keeps_host(span);
                row.gpu.map_or(without_gpu, |gpu| it.keeps_work(gpu, None, span, catalog))
            }),
            Batch::Messages(rows) => {
                self.pass(rows, catalog, |_, row| filter.keeps_host(row.span()))
            }
            Batch::ThreadSamples(rows) => {
                let cut = |row: &ThreadSample| filter.time.map_or(Some(*row), |it| row.within(it));
                let rows = Vec::from_iter(rows.iter().filter_map(cut));
                self.sink.accept(catalog, Batch::ThreadSamples(&rows))
            }
            Batch::Samples(rows) => {
                let cut = |row: &Sample| {
                    let span = filter.time.map_or(row.span(), |time| time.intersection(row.span()));
                    let is_kept = filter.keeps_gpu(row.gpu) && span.start < span.end;
                    is_kept.then_some(Sample { start_ns: span.start, end_ns: span.end, ..*row })
                };
                self.sink
                    .accept(catalog, Batch::Samples(&Vec::from_iter(rows.iter().filter_map(cut))))
            }
            Batch::Counters(counters) => {
                let (mut counters, numbers) = (counters.clone(), &filter.selection.counted);
                counters.retain(|row| {
                    let Dispatch { lane, kernel, .. } = row.dispatch;
                    self.keeps_work(lane.gpu, Some(kernel), row.dispatch.span(), catalog)
                        && (numbers.is_empty() || numbers.iter().any(|it| it.contains(&row.number)))
                });
                self.sink.accept(catalog, Batch::Counters(&counters))
            }
        }
    }
}
