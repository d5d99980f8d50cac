//! Turns the totals of a scan into a [`Summary`] of any subset of its GPUs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use wavetap_profile::{Catalog, GpuId, NameId, ProcessId, Quantity, Span, Stretches, TotalOf};
use wavetap_query::{Absence, Filter};

use super::host::by_falling_time;
use super::{
    AliasSummary, GpuSummary, IdleGap, KernelOnGpu, KernelSummary, LinkSummary, ProcessSummary,
    RunSummary, Summarizer, Summary, Totals, operators,
};
use crate::activity::{GpuActivity, Host, KernelTotal, Tally, share};
use crate::efficiency::Rates;
use crate::explain::{Evidence, explain};
use crate::findings::{self, may_lack_work};
use crate::host::{Causes, Idle, Source, summarize_python};
use crate::job;

/// The figures that do not depend on which GPUs are selected.
pub struct Figures<'a> {
    catalog: &'a Catalog,
    pub(super) sums: Summarizer,
    /// `activity` and `kernels` have an entry for every GPU.
    pub(super) activity: BTreeMap<GpuId, GpuActivity>,
    kernels: FxHashMap<GpuId, FxHashMap<NameId, KernelTotal>>,
    ranges: FxHashMap<NameId, Tally>,
    most_gaps: usize,
}

impl<'a> Figures<'a> {
    pub fn new(
        mut sums: Summarizer,
        catalog: &'a Catalog,
        filter: &Filter,
        most_gaps: usize,
    ) -> Self {
        sums.kernels.add_sums(catalog, filter);
        for total in filter.totals(catalog) {
            match (total.of, total.gpu) {
                (TotalOf::Transfer, Some(gpu)) => sums.transfers.add_sum(gpu, total),
                _ => sums.host.add_sum(total),
            }
        }
        sums.host.long_calls.settle();
        sums.host.long_ranges.settle();
        let most_gaps = if filter.thins_out_work() { 0 } else { most_gaps };
        sums.threads.settle(catalog, sums.host.long_ranges.events());
        let threads = (!filter.thins_out_work()).then_some(&sums.threads);
        let mut activity = std::mem::take(&mut sums.shares).settle(catalog, most_gaps, threads);
        let mut kernels = FxHashMap::<_, FxHashMap<_, KernelTotal>>::default();
        for (gpu, _) in catalog.gpus() {
            activity.entry(gpu).or_default();
            kernels.entry(gpu).or_default();
        }
        for ((gpu, _), totals) in &sums.kernels.0 {
            let own = kernels.entry(*gpu).or_default();
            totals.iter().for_each(|(name, total)| own.entry(*name).or_default().merge(*total));
        }
        Self { catalog, ranges: sums.host.ranges.tallies(), sums, activity, kernels, most_gaps }
    }

    /// `filter` must be the scan's filter, or the same filter with fewer GPUs.
    pub fn summary(&mut self, filter: &Filter) -> Summary {
        let (catalog, grouper) = (self.catalog, self.sums.grouper.take());
        let Summarizer { host: work, threads, transfers, tracks, .. } = &self.sums;
        let mut order: Vec<_> = catalog.gpus().filter(|(id, _)| filter.keeps_gpu(*id)).collect();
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
        let work_span = order.iter().filter_map(|id| self.activity[id].span()).reduce(Span::hull);
        let origin = catalog.recorded().or(work_span).map_or(0, |span| span.start);
        let host =
            Host { catalog, calls: &work.long_calls, ranges: &work.long_ranges, threads, origin };
        let (mut all_kernels, mut all_work) = (Tally::default(), Tally::default());
        order.iter().for_each(|id| all_kernels.merge(self.kernels_on(*id)));
        order
            .iter()
            .map(|id| transfers.on(*id))
            .chain([all_kernels])
            .for_each(|it| all_work.merge(it));

        let by = grouper.as_ref().map(|grouper| grouper.by);
        let operator_calls = self.sums.operators.calls(&work.ranges, filter);
        let activity: Vec<_> = order.iter().map(|id| (*id, &self.activity[id])).collect();
        let rates = Rates::new(&activity, &operator_calls, catalog);
        let (mut job, mut found, mut explanation) = (None, Vec::new(), Default::default());
        if !filter.thins_out_work() {
            let rounds = self.sums.rounds.matched(catalog, |gpu| filter.keeps_gpu(gpu));
            let communication = (&rounds, &self.sums.rounds.messages);
            (job, found) = job::summarize(&activity, &self.sums.kernels, communication, &host);
            let straggler = job.as_ref().and_then(|job| job.straggler.as_ref());
            let (ranges, rates, gpus) = (&work.ranges, &rates, &activity[..]);
            let evidence = Evidence {
                catalog,
                origin,
                gpus,
                threads,
                ranges,
                communication,
                straggler,
                rates,
            };
            explanation = explain(&evidence, &self.sums.what_if);
        }
        let idle_times = order.iter().map(|id| &self.activity[id].idle);
        let (groups, no_groups) =
            grouper.map(|it| it.finish(&operator_calls, idle_times, catalog)).unzip();
        let used = order.iter().filter(|id| !self.activity[id].shares.is_empty());
        found.extend(used.filter_map(|id| tracks.throttling(*id, catalog)));
        found.extend(no_groups.flatten());
        let instruction_traces = filter.traces(catalog).count() as u64;
        found.extend(filter.no_match().filter(|_| all_kernels.count + instruction_traces == 0));
        let gpus: Vec<_> = order.iter().map(|id| self.gpu(*id, filter, work_span)).collect();
        let powers =
            gpus.iter().flat_map(|gpu| &gpu.tracks).filter(|it| it.quantity == Quantity::Power);
        let paused_ns = catalog.recorded().map_or(0, |whole| {
            let recorded = Stretches::recorded(catalog, |_| true);
            Stretches::paused(catalog, |_| true).unknown_in(whole, recorded.spans())
        });
        let has_calls = work.calls.keys().any(|name| !catalog.names[*name].starts_with("MPI_"));
        Summary {
            explanation,
            efficiency: rates.summary(catalog),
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
                launches: has_calls.then_some(work.launches),
                graph_launches: has_calls.then_some(work.graph_launches),
                transfers: gpus.iter().map(|gpu| gpu.transfers).sum(),
                unfinished: gpus.iter().map(|gpu| gpu.unfinished).sum(),
                instruction_traces,
                recorded_ns: catalog.recorded().map(|whole| whole.duration() - paused_ns),
                paused_ns,
                power_w: powers.map(|track| track.mean).reduce(|a, b| a + b),
                work_span_ns: work_span.map(Span::duration),
            },
            gpus,
            kernels: self.kernels(&order, all_kernels),
            transfers: transfers.summaries(filter),
            calls: by_falling_time(&work.calls, catalog),
            ranges: by_falling_time(&self.ranges, catalog),
            idle_gaps: self.idle_gaps(&order, &host),
            idle: (work_span.is_some() && !filter.thins_out_work()).then(|| self.idle(&order)),
            python: summarize_python(threads, catalog),
            job,
            operators: operators::summaries(&operator_calls, all_work.total(), catalog),
            steps: self.sums.steps.summaries(filter),
            by,
            groups,
            processes: self.processes(filter, origin),
            findings: findings::all(catalog, filter, &found),
        }
    }

    fn kernels_on(&self, gpu: GpuId) -> Tally {
        Tally::sum(self.kernels[&gpu].values().map(|kernel| &kernel.tally))
    }

    fn gpu(&self, id: GpuId, filter: &Filter, work_span: Option<Span>) -> GpuSummary {
        let (catalog, activity) = (self.catalog, &self.activity[&id]);
        let entry = &catalog[id];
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
        let (kernels, transfers) = (self.kernels_on(id), self.sums.transfers.on(id));
        let unfinished = self.sums.unfinished.get(&id).copied().unwrap_or(0);
        // Seeing no kernels does not prove that none ran.
        let was_never_on = catalog.windows.is_empty() && !catalog.pauses.is_empty();
        let absence = (kernels.count == 0).then(|| {
            match unfinished > 0 || was_never_on || may_lack_work(id, catalog) {
                true => Absence::Unknown,
                false => filter.absence(id, catalog),
            }
        });
        let paused_ns = work_span.map_or(0, |span| activity.paused_ns(span));
        let has_sums = self.kernels[&id].values().any(|kernel| kernel.has_sums);
        let busy_ns = match absence {
            Some(Absence::Unknown) => None,
            Some(Absence::StillRunning(busy_ns)) => Some(busy_ns),
            _ => kernels.total().filter(|_| !has_sums).map(|_| activity.kernels.ns),
        };
        // A kernel that started before the selected time is not part of the work span.
        let span = work_span.filter(|_| !matches!(absence, Some(Absence::StillRunning(_))));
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
            idle: absence == Some(Absence::Idle) && transfers.count == 0,
            paused_ns,
            busy_share: share(busy_ns, span.map(|span| span.duration() - paused_ns)),
            transfers: transfers.count,
            transfer_ns: transfers.total(),
            unfinished,
            tracks: self.sums.tracks.of(id, catalog),
        }
    }

    fn kernels(&self, order: &[GpuId], all: Tally) -> Vec<KernelSummary> {
        let catalog = self.catalog;
        let mut by_name = FxHashMap::<NameId, (Tally, Vec<KernelOnGpu>)>::default();
        for id in order {
            for (name, KernelTotal { tally, .. }) in &self.kernels[id] {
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

    fn idle(&self, order: &[GpuId]) -> Idle {
        let (times, mut causes) =
            (order.iter().map(|id| &self.activity[id].idle), Causes::default());
        times.clone().for_each(|time| causes.add(time, self.catalog));
        let total_ns = times.clone().map(|time| time.total_ns).fold(0, u64::saturating_add);
        Idle {
            total_ns,
            gaps: times.map(|time| time.gaps).sum(),
            reliable: !order.iter().any(|id| may_lack_work(*id, self.catalog)),
            causes: causes.list(total_ns, self.catalog),
        }
    }

    fn idle_gaps(&self, order: &[GpuId], host: &Host<'_>) -> Vec<IdleGap> {
        let of_gpu = |id: &GpuId| self.activity[id].gaps.iter().zip(std::iter::repeat(*id));
        let mut gaps: Vec<_> = order.iter().flat_map(of_gpu).collect();
        gaps.sort_unstable_by_key(|(gap, id)| (Reverse(gap.duration()), **gap, Reverse(*id)));
        let explain = |(gap, id): (&Span, GpuId)| {
            let shares = &self.activity[&id].shares;
            let is_user = |process| shares.binary_search_by_key(&process, |it| it.0).is_ok();
            let sampled = self.activity[&id].idle.long_gaps.get(&gap.start);
            let frames =
                sampled.map(|(process, stack)| self.catalog.stacks.source(*process, Some(*stack)));
            let source = frames.and_then(|frames| Some(Source::of(*frames.first()?, self.catalog)));
            let explained = host.explain(id, *gap, is_user, !may_lack_work(id, self.catalog));
            let is_in_call =
                explained.call.as_ref().is_some_and(|it| it.overlap_ns > gap.duration() / 2);
            IdleGap { source: source.filter(|_| !is_in_call), ..explained }
        };
        let kept =
            super::longest_gaps(gaps, |(_, gpu)| *gpu, self.most_gaps, self.sums.gaps_of_each_gpu);
        kept.map(explain).collect()
    }

    fn processes(&self, filter: &Filter, origin: i64) -> Vec<ProcessSummary> {
        let (catalog, mut dispatches) = (self.catalog, FxHashMap::<_, u64>::default());
        for ((_, process), kernels) in
            self.sums.kernels.0.iter().filter(|it| filter.keeps_gpu(it.0.0))
        {
            let count = dispatches.entry(*process).or_default();
            *count = count.saturating_add(Tally::sum(kernels.values().map(|it| &it.tally)).count);
        }
        let mut ends = FxHashMap::default();
        for window in &catalog.windows {
            let end = ends.entry(window.process).or_insert(window);
            *end = std::cmp::max_by_key(*end, window, |window| window.end_ns);
        }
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
                dispatches: dispatches.get(&id).copied().unwrap_or(0),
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

/// The common value, if all values are equal.
fn agreed<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    values.next().filter(|first| values.all(|value| value == *first))
}
