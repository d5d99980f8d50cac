//! From batches of events to a [`Summary`], in one pass.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use rustc_hash::{FxHashMap, FxHashSet};
use wavetap_profile::{
    Batch, CallKind, Catalog, Dispatch, Event, GpuId, NameId, ProcessId, Quantity, Sink, Span,
    Total, TotalOf, Transfer, TransferKind,
};

use super::absence::{Absence, FilteredOut};
use super::gaps::{Host, HostEvent, LongEvents, LongestGaps};
use super::groups::{GroupBy, Grouper};
use super::operators::{self, Operators};
use super::pauses::Stretches;
use super::ranges::Ranges;
use super::steps::Steps;
use super::tracks::Tracks;
use super::work::{Kind, Share, Shares, busy, kernel_ns};
use super::{
    AliasSummary, GpuSummary, KernelOnGpu, KernelSummary, LinkSummary, NamedTime, ProcessSummary,
    RunSummary, Summary, Tally, Totals, TransferSummary,
};
use crate::filter::Filter;
use crate::findings::{self, may_lack_work};
use crate::job::{self, Rounds};

/// The sink that summarises a profile.
#[derive(Default)]
pub struct Summarizer {
    gpus: FxHashMap<GpuId, GpuWork>,
    shares: Shares,
    rounds: Rounds,
    operators: Operators,
    steps: Steps,
    filtered_out: FilteredOut,
    grouper: Option<Grouper>,
    tracks: Tracks,
    transfers: BTreeMap<TransferKind, Transfers>,
    calls: FxHashMap<NameId, Tally>,
    ranges: Ranges,
    launches: u64,
    graph_launches: u64,
    dispatches_by_process: FxHashMap<ProcessId, u64>,
    long_calls: LongEvents,
    long_ranges: LongEvents,
    work_span: Option<Span>,
}

#[derive(Default)]
struct GpuWork {
    kernels: FxHashMap<NameId, Tally>,
    transfers: Tally,
    unfinished: u64,
    /// Whether some of its kernels are known only as sums.
    has_totals: bool,
    processes: FxHashSet<ProcessId>,
}

#[derive(Default)]
struct Transfers {
    all: Tally,
    with_size: u64,
    bytes: u64,
    /// The bytes and the time of those that have both.
    measured: (u128, u128),
}

impl Sink for Summarizer {
    fn accept(&mut self, _: &Catalog, batch: Batch) -> io::Result<()> {
        self.grouper.iter_mut().for_each(|grouper| grouper.add(&batch));
        match batch {
            Batch::Samples(rows) => self.tracks.add(&rows),
            Batch::Dispatches(rows) => self.add_dispatches(&rows),
            Batch::Counters(_) => {}
            Batch::Collectives(rows) => self.rounds.add(&rows),
            Batch::Transfers(rows) => self.add_transfers(&rows),
            Batch::Unfinished(rows) => rows
                .iter()
                .for_each(|row| self.gpus.entry(row.lane.gpu).or_default().unfinished += 1),
            Batch::Calls(rows) => {
                self.operators.add_calls(&rows);
                for call in rows {
                    let span = Span { start: call.start_ns, end: call.end_ns };
                    self.calls.entry(call.name).or_default().add(Some(span));
                    self.launches += u64::from(call.kind == CallKind::Launch);
                    self.graph_launches += u64::from(call.kind == CallKind::GraphLaunch);
                    self.long_calls.add(HostEvent {
                        span,
                        process: call.process,
                        thread: call.thread,
                        name: call.name,
                    });
                }
            }
            Batch::Ranges(rows) => {
                for range in rows {
                    let span = Span { start: range.start_ns, end: range.end_ns };
                    self.ranges.add(&range, false);
                    self.long_ranges.add(HostEvent {
                        span,
                        process: range.process,
                        thread: range.thread,
                        name: range.name,
                    });
                }
            }
        }
        Ok(())
    }

    /// Work that is kept may have been launched before the time that is kept.
    fn accept_filtered_out(&mut self, batch: &Batch, time: Option<Span>) {
        match batch {
            Batch::Dispatches(rows) => return self.filtered_out.add(rows, time),
            Batch::Calls(rows) => self.operators.add_calls(rows),
            Batch::Ranges(rows) => rows.iter().for_each(|range| self.ranges.add(range, true)),
            _ => return,
        }
        self.grouper.iter_mut().for_each(|grouper| grouper.add(batch));
    }
}

impl Summarizer {
    /// One that also adds the work up by something.
    pub fn grouping(by: Option<GroupBy>) -> Self {
        Self { grouper: by.map(Grouper::new), ..Self::default() }
    }

    fn add_dispatches(&mut self, rows: &[Dispatch]) {
        self.shares.add_dispatches(rows);
        for row in rows {
            self.steps.add(row.caller.step, Kind::of(row), row.span());
            self.operators.add_work((row.process(), row.correlation), row.caller, None, row.span());
        }
    }

    fn add_transfers(&mut self, rows: &[Transfer]) {
        self.shares.add_transfers(rows);
        for row in rows {
            self.steps.add(row.caller.step, Kind::Transfer, row.span());
            let launch = (row.process(), row.correlation);
            self.operators.add_work(launch, row.caller, Some(row.kind), row.span());
            self.gpus.entry(row.lane.gpu).or_default().transfers.add(row.span());
            let kind = self.transfers.entry(row.kind).or_default();
            kind.all.add(row.span());
            if let Some(bytes) = row.bytes {
                (kind.with_size, kind.bytes) =
                    (kind.with_size + 1, kind.bytes.saturating_add(bytes));
                if let Some(span) = row.span() {
                    kind.measured = (
                        kind.measured.0 + u128::from(bytes),
                        kind.measured.1 + u128::from(span.duration()),
                    );
                }
            }
        }
    }

    fn add_total(&mut self, total: &Total) {
        let tally = Tally::of_total(total);
        match (total.of, total.gpu.map(|gpu| self.gpus.entry(gpu).or_default())) {
            (TotalOf::Kernel, Some(gpu)) => {
                gpu.has_totals = true;
                gpu.kernels.entry(total.name).or_default().merge(tally);
                *self.dispatches_by_process.entry(total.process).or_default() += total.count;
            }
            (TotalOf::Transfer, Some(gpu)) => {
                gpu.transfers.merge(tally);
                let kind = total.transfer_kind.unwrap_or_default();
                self.transfers.entry(kind).or_default().all.merge(tally);
            }
            (TotalOf::Call, _) => {
                self.calls.entry(total.name).or_default().merge(tally);
                match total.call_kind {
                    Some(CallKind::Launch) => self.launches += total.count,
                    Some(CallKind::GraphLaunch) => self.graph_launches += total.count,
                    _ => {}
                }
            }
            (TotalOf::Range, _) => self.ranges.others.entry(total.name).or_default().merge(tally),
            (_, None) => {}
        }
    }

    /// Adds the work of each process to that of its GPU.
    fn add_shares(&mut self) {
        for ((gpu, process), share) in &self.shares.all {
            let gpu = self.gpus.entry(*gpu).or_default();
            gpu.processes.insert(*process);
            for (name, (tally, _)) in &share.kernels {
                gpu.kernels.entry(*name).or_default().merge(*tally);
                *self.dispatches_by_process.entry(*process).or_default() += tally.count;
            }
        }
        self.work_span = self.shares.span();
    }

    fn shares_of(&self, gpu: GpuId) -> Vec<&Share> {
        self.gpus[&gpu].processes.iter().map(|process| &self.shares.all[&(gpu, *process)]).collect()
    }

    fn pauses_of(&self, gpu: GpuId, catalog: &Catalog) -> Stretches {
        Stretches::paused(catalog, |process| self.gpus[&gpu].processes.contains(&process))
    }

    /// The summary of what `filter` has let through, with up to `most_gaps` idle gaps.
    pub fn finish(mut self, catalog: &Catalog, filter: &Filter, most_gaps: usize) -> Summary {
        self.add_shares();
        let totals = catalog.totals.iter().filter(|total| filter.keeps_total(catalog, total));
        totals.for_each(|total| self.add_total(total));
        let mut order: Vec<_> =
            catalog.gpus().filter(|(id, _)| filter.keeps_gpu(catalog, *id)).collect();
        order.sort_by_key(|(_, entry)| {
            let gpu = &entry.gpu;
            (
                &gpu.host,
                gpu.vendor,
                gpu.kfd_node.is_none(),
                gpu.kfd_node,
                gpu.smi,
                entry.key.len(),
                &entry.key,
            )
        });
        let order: Vec<_> = order.into_iter().map(|(id, _)| id).collect();
        order.iter().for_each(|id| _ = self.gpus.entry(*id).or_default());

        let all_kernels = Tally::sum(self.gpus.values().flat_map(|gpu| gpu.kernels.values()));
        let all_work =
            Tally::sum(self.gpus.values().map(|gpu| &gpu.transfers).chain([&all_kernels]));
        let rounds = std::mem::take(&mut self.rounds);
        let (job, mut found) = match filter.thins_out_work() {
            true => Default::default(),
            false => job::summarize(&self.shares, rounds, &self.host(catalog)),
        };
        let by = self.grouper.as_ref().map(|grouper| grouper.by);
        let operator_calls = std::mem::take(&mut self.operators).calls(&self.ranges);
        let (groups, no_groups) =
            self.grouper.take().map(|it| it.finish(&operator_calls, catalog)).unzip();
        let used = order.iter().filter(|id| !self.gpus[id].processes.is_empty());
        found.extend(used.filter_map(|id| self.tracks.throttling(*id, catalog)));
        found.extend(no_groups.flatten());
        let instruction_traces = filter.traces(catalog).count() as u64;
        found.extend(filter.no_match().filter(|_| all_kernels.count + instruction_traces == 0));
        let gpus: Vec<_> = order.iter().map(|id| self.gpu(*id, catalog, filter)).collect();
        let powers =
            gpus.iter().flat_map(|gpu| &gpu.tracks).filter(|it| it.quantity == Quantity::Power);
        let paused_ns = catalog.recorded().map_or(0, |whole| {
            let recorded = Stretches::recorded(catalog, |_| true);
            Stretches::paused(catalog, |_| true).unknown_in(whole, recorded.spans())
        });
        let has_calls = !self.calls.is_empty();
        Summary {
            runs: (catalog.runs.iter())
                .map(|run| RunSummary {
                    tool: run.tool.clone(),
                    command: run.command.clone(),
                    exit_code: run.exit_code,
                    signal: run.signal,
                })
                .collect(),
            totals: Totals {
                dispatches: all_kernels.count,
                kernel_ns: all_kernels.total(),
                launches: has_calls.then_some(self.launches),
                graph_launches: has_calls.then_some(self.graph_launches),
                transfers: self.gpus.values().map(|gpu| gpu.transfers.count).sum(),
                unfinished: self.gpus.values().map(|gpu| gpu.unfinished).sum(),
                instruction_traces,
                recorded_ns: catalog.recorded().map(|whole| whole.duration() - paused_ns),
                paused_ns,
                power_w: powers.map(|track| track.mean).reduce(|a, b| a + b),
                work_span_ns: self.work_span.map(Span::duration),
            },
            gpus,
            kernels: self.kernels(&order, all_kernels, catalog),
            transfers: self.transfers(),
            calls: by_falling_time(&self.calls, catalog),
            ranges: by_falling_time(&self.ranges.tallies(), catalog),
            idle_gaps: self.idle_gaps(
                &order,
                if filter.thins_out_work() { 0 } else { most_gaps },
                catalog,
            ),
            job,
            operators: operators::summaries(&operator_calls, all_work.total(), catalog),
            steps: self.steps.summaries(),
            by,
            groups,
            processes: self.processes(catalog),
            findings: findings::all(catalog, filter, &found),
        }
    }

    fn origin(&self, catalog: &Catalog) -> i64 {
        catalog.recorded().or(self.work_span).map_or(0, |span| span.start)
    }

    fn host<'a>(&'a self, catalog: &'a Catalog) -> Host<'a> {
        let (calls, ranges) = (&self.long_calls, &self.long_ranges);
        Host { catalog, calls, ranges, origin: self.origin(catalog) }
    }

    fn gpu(&self, id: GpuId, catalog: &Catalog, filter: &Filter) -> GpuSummary {
        let (entry, work) = (&catalog[id], &self.gpus[&id]);
        let aliases: Vec<_> = (catalog.aliases.iter().filter(|aliases| aliases.gpu == id))
            .map(|aliases| AliasSummary {
                process: catalog[aliases.process].key.clone(),
                pid: catalog[aliases.process].pid,
                hip: aliases.hip,
                cuda: aliases.cuda,
                hsa_agent: aliases.hsa_agent,
                label: aliases.label.clone(),
            })
            .collect();
        let links = catalog.links.iter().filter(|link| link.gpu == id).map(|link| LinkSummary {
            kind: link.kind,
            far_end: link.far_end,
            peer: link.peer.map(|peer| catalog[peer].key.clone()),
            megabytes_per_second: link.megabytes_per_second,
        });
        let kernels = Tally::sum(work.kernels.values());
        // No kernel to be seen is not the same as none run.
        let was_never_on = catalog.windows.is_empty() && !catalog.pauses.is_empty();
        let absence = (kernels.count == 0).then(|| {
            match work.unfinished > 0 || was_never_on || may_lack_work(id, catalog) {
                true => Absence::Unknown,
                false => self.filtered_out.absence(id, catalog, filter),
            }
        });
        let paused_ns = self.work_span.map_or(0, |span| {
            self.pauses_of(id, catalog).unknown_in(span, busy(&self.shares_of(id), Kind::ALL))
        });
        let busy_ns = match absence {
            Some(Absence::Unknown) => None,
            Some(Absence::StillRunning(busy_ns)) => Some(busy_ns),
            _ => (kernels.total().filter(|_| !work.has_totals))
                .map(|_| kernel_ns(&self.shares_of(id))),
        };
        // A kernel that had started earlier is no part of the span.
        let span = self.work_span.filter(|_| !matches!(absence, Some(Absence::StillRunning(_))));
        GpuSummary {
            gpu: entry.key.clone(),
            place: entry.place().to_owned(),
            device: entry.gpu.clone(),
            identity: entry.identity,
            identity_reason: entry.reason.clone(),
            hip: agreed(aliases.iter().filter_map(|aliases| aliases.hip)),
            cuda: agreed(aliases.iter().filter_map(|aliases| aliases.cuda)),
            aliases,
            links: links.collect(),
            dispatches: kernels.count,
            kernel_ns: kernels.total(),
            busy_ns,
            idle: absence == Some(Absence::Idle) && work.transfers.count == 0,
            paused_ns,
            busy_share: share(busy_ns, span.map(|span| span.duration() - paused_ns)),
            transfers: work.transfers.count,
            transfer_ns: work.transfers.total(),
            unfinished: work.unfinished,
            tracks: self.tracks.of(id, catalog),
        }
    }

    fn kernels(&self, order: &[GpuId], all: Tally, catalog: &Catalog) -> Vec<KernelSummary> {
        let mut by_name = FxHashMap::<NameId, (Tally, Vec<KernelOnGpu>)>::default();
        for id in order {
            for (name, tally) in &self.gpus[id].kernels {
                let (sum, gpus) = by_name.entry(*name).or_default();
                sum.merge(*tally);
                gpus.push(KernelOnGpu {
                    gpu: catalog[*id].key.clone(),
                    dispatches: tally.count,
                    total_ns: tally.total(),
                });
            }
        }
        let mut kernels: Vec<_> = by_name.into_iter().collect();
        kernels.sort_by_key(|(name, (tally, _))| {
            (Reverse((tally.total, tally.count)), &catalog.names[*name])
        });
        let summary = |(name, (tally, gpus)): (NameId, (Tally, _))| KernelSummary {
            name: catalog.names[name].to_owned(),
            dispatches: tally.count,
            time: tally.durations(),
            share: share(tally.total(), all.total()),
            gpus,
        };
        kernels.into_iter().map(summary).collect()
    }

    fn transfers(&self) -> Vec<TransferSummary> {
        let summary = |(kind, transfers): (&TransferKind, &Transfers)| TransferSummary {
            kind: *kind,
            count: transfers.all.count,
            time: transfers.all.durations(),
            bytes: (transfers.with_size > 0).then_some(transfers.bytes),
            without_size: transfers.all.count - transfers.with_size,
            bytes_per_second: (transfers
                .measured
                .0
                .saturating_mul(1_000_000_000)
                .checked_div(transfers.measured.1))
            .and_then(|rate| rate.try_into().ok()),
        };
        let mut transfers: Vec<_> = self.transfers.iter().map(summary).collect();
        transfers.sort_by_key(|transfers| Reverse(transfers.time.total_ns));
        transfers
    }

    fn idle_gaps(&self, order: &[GpuId], count: usize, catalog: &Catalog) -> Vec<super::IdleGap> {
        let mut gaps = LongestGaps::new(count, catalog);
        for id in order {
            gaps.add(*id, busy(&self.shares_of(*id), Kind::ALL), &self.pauses_of(*id, catalog));
        }
        let host = self.host(catalog);
        let explain = |(id, gap)| {
            host.explain(id, gap, &self.gpus[&id].processes, !may_lack_work(id, catalog))
        };
        gaps.finish().map(explain).collect()
    }

    fn processes(&self, catalog: &Catalog) -> Vec<ProcessSummary> {
        let mut ends = FxHashMap::default();
        for window in &catalog.windows {
            let end = ends.entry(window.process).or_insert(window);
            *end = std::cmp::max_by_key(*end, window, |window| window.end_ns);
        }
        let origin = self.origin(catalog);
        let summary = |(id, process): (ProcessId, &wavetap_profile::Process)| {
            let clock = catalog.clock_of(id);
            let last = ends.get(&id);
            ProcessSummary {
                process: process.key.clone(),
                host: process.host.clone(),
                pid: process.pid,
                command: process.command.clone(),
                rank: process.rank,
                runtimes: process.runtimes.clone(),
                dispatches: self.dispatches_by_process.get(&id).copied().unwrap_or(0),
                cut_short: process.cut_short,
                complete_until_ns: last
                    .map(|last| Span { start: origin, end: catalog.aligned(last).end }.duration()),
                complete_until_unix_ns: last
                    .zip(clock)
                    .and_then(|(last, clock)| last.end_ns.checked_add(clock.unix_offset_ns?)),
            }
        };
        catalog.processes().map(summary).collect()
    }
}

fn by_falling_time(tallies: &FxHashMap<NameId, Tally>, catalog: &Catalog) -> Vec<NamedTime> {
    let mut tallies: Vec<_> =
        tallies.iter().map(|(name, tally)| (&catalog.names[*name], tally)).collect();
    tallies.sort_by_key(|(name, tally)| (Reverse(tally.total), *name));
    let named = |(name, tally): (&str, &Tally)| NamedTime {
        name: name.to_owned(),
        count: tally.count,
        nested: tally.nested,
        time: tally.durations(),
    };
    tallies.into_iter().map(named).collect()
}

/// The one value of them all, if there is one.
fn agreed<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    values.next().filter(|first| values.all(|value| value == *first))
}

pub(crate) fn share(part: Option<u64>, whole: Option<u64>) -> Option<f64> {
    Some(part? as f64 / whole.filter(|whole| *whole > 0)? as f64)
}
