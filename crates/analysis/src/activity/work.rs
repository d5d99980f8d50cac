//! When each process had work on each GPU.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};
use wavetap_profile::{Catalog, Dispatch, GpuId, Lane, ProcessId, Span, Stretches, joined};

use super::coverage::{Coverage, by_start};
use super::{LongestGaps, WorkSite, merge_maps};
use crate::host::{Attribution, IdleTime, Threads};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Compute,
    Communication,
    Transfer,
}

impl Kind {
    pub fn of(kernel: &Dispatch) -> Self {
        kernel.collective.map_or(Self::Compute, |_| Self::Communication)
    }
}

/// The low 32 bits of a correlation id, which are enough to tell apart calls that are close in
/// time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Correlation(u32);

impl Correlation {
    pub const NONE: Self = Self(0);

    #[inline]
    pub fn of(id: Option<u64>) -> Self {
        id.map_or(Self::NONE, |id| Self((id as u32).wrapping_add(1)))
    }

    /// Later calls have higher ids. The comparison allows for wraparound.
    #[inline]
    pub fn is_after(self, other: Self) -> bool {
        other == Self::NONE || self != Self::NONE && self.0.wrapping_sub(other.0).cast_signed() > 0
    }
}

#[derive(Default)]
pub struct Shares(FxHashMap<(GpuId, ProcessId), Share>);

/// The work of one process on one GPU. [`Shares::settle`] fills in the busy times.
#[derive(Default)]
pub struct Share {
    /// From the start of its first work to the end of its last.
    pub span: Option<Span>,
    /// The intervals in which recording of the process was paused.
    pub pauses: Stretches,
    /// Indexed by [`Kind`].
    pub by_kind: [Busy; 3],
    pub kernels: Busy,
    pub all: Busy,
    /// Each site, with the total duration of its work.
    pub sites: IndexMap<WorkSite, u64, FxBuildHasher>,
    /// The spans of the work, indexed by [`Kind`]. Each span has its correlation id and site index.
    pub covered: [Coverage<(Correlation, u32)>; 3],
}

/// The length of the union of some spans, which must be added in order of start time.
#[derive(Clone, Copy)]
pub struct Busy {
    pub ns: u64,
    until: i64,
}

impl Default for Busy {
    fn default() -> Self {
        Self { ns: 0, until: i64::MIN }
    }
}

impl Busy {
    #[inline]
    fn add(&mut self, span: Span) {
        let start = self.until.max(span.start);
        self.until = self.until.max(span.end);
        self.ns += self.until.wrapping_sub(start).cast_unsigned();
    }
}

/// The work of all processes on one GPU.
#[derive(Default)]
pub struct GpuActivity {
    pub shares: Vec<(ProcessId, Share)>,
    pub kernels: Busy,
    /// The intervals in which recording was paused in any process that uses the GPU.
    pub pauses: Stretches,
    /// The longest idle gaps.
    pub gaps: Vec<Span>,
    /// All idle time, by cause.
    pub idle: IdleTime,
}

impl Shares {
    pub fn of(&mut self, lane: Lane) -> &mut Share {
        self.0.entry((lane.gpu, lane.process)).or_default()
    }

    pub fn merge(&mut self, later: Self) {
        merge_maps(&mut self.0, later.0, |own, later| {
            own.span = own.span.into_iter().chain(later.span).reduce(Span::hull);
            let indices: Vec<_> =
                later.sites.into_iter().map(|(site, ns)| own.count(site, ns)).collect();
            for (own, mut later) in own.covered.iter_mut().zip(later.covered) {
                later.change_values(|(_, site)| *site = indices[*site as usize]);
                own.merge(later);
            }
        });
    }

    /// Computes the busy times, and up to `most_gaps` idle gaps for each GPU. If `threads` is
    /// given, idle time is also attributed to its causes.
    pub fn settle(
        self,
        catalog: &Catalog,
        most_gaps: usize,
        threads: Option<&Threads>,
    ) -> BTreeMap<GpuId, GpuActivity> {
        let mut pauses = FxHashMap::<_, Vec<_>>::default();
        catalog
            .pauses
            .iter()
            .for_each(|it| pauses.entry(it.process).or_default().push(catalog.paused(it)));
        let mut gpus = BTreeMap::<_, GpuActivity>::new();
        for ((gpu, process), mut share) in self.0 {
            share.pauses = pauses.get(&process).into_iter().flatten().copied().collect();
            gpus.entry(gpu).or_default().shares.push((process, share));
        }
        let recorded = Stretches::recorded(catalog, |_| true);
        gpus.par_iter_mut().for_each(|(_, gpu)| gpu.sweep(&recorded, most_gaps, threads));
        gpus
    }
}

impl Share {
    #[inline]
    pub fn add(&mut self, site: WorkSite, span: Option<Span>, correlation: Option<u64>) {
        if let Some(span) = span {
            self.span = Some(self.span.unwrap_or(span).hull(span));
            let index = self.count(site, span.duration());
            self.covered[site.kind as usize].add(span, (Correlation::of(correlation), index));
        }
    }

    /// Adds `duration` to the site's total, and returns the site's index.
    #[inline]
    fn count(&mut self, site: WorkSite, duration: u64) -> u32 {
        let entry = self.sites.entry(site);
        let (index, sum) = (entry.index(), entry.or_default());
        *sum = sum.saturating_add(duration);
        index as u32
    }

    /// The intervals in which any work ran, disjoint and sorted.
    pub fn busy(&self) -> impl Iterator<Item = Span> {
        joined(self.work().map(|(span, _)| span))
    }

    /// The intervals in which work of one kind ran.
    pub fn busy_with(&self, kind: Kind) -> impl Iterator<Item = Span> {
        joined(by_start([&self.covered[kind as usize]]).map(|(_, span, _)| span))
    }

    /// All work, sorted by start time.
    pub fn work(&self) -> impl Iterator<Item = (Span, Correlation)> {
        by_start(&self.covered).map(|(_, span, (correlation, _))| (span, correlation))
    }
}

impl GpuActivity {
    /// Computes the busy times, gaps and idle time in one chronological pass over the work.
    fn sweep(&mut self, recorded: &Stretches, most_gaps: usize, threads: Option<&Threads>) {
        self.shares.sort_unstable_by_key(|(process, _)| *process);
        self.shares.iter_mut().flat_map(|it| &mut it.1.covered).for_each(Coverage::sort);
        self.pauses = self.shares.iter().flat_map(|(_, share)| share.pauses.spans()).collect();
        let mut gaps = LongestGaps::new(most_gaps, recorded, &self.pauses);
        let mut times =
            vec![([Busy::default(); 3], Busy::default(), Busy::default()); self.shares.len()];
        let mut gpu_kernels = Busy::default();
        let processes = self.shares.iter().map(|(process, _)| *process);
        let mut idle = threads.map(|it| Attribution::new(it, processes, recorded, &self.pauses));
        for (index, span, (correlation, _)) in
            by_start(self.shares.iter().flat_map(|it| &it.1.covered))
        {
            let ((by_kind, kernels, all), kind) = (&mut times[index / 3], index % 3);
            by_kind[kind].add(span);
            all.add(span);
            if kind != Kind::Transfer as usize {
                kernels.add(span);
                gpu_kernels.add(span);
            }
            gaps.add_work(span);
            idle.iter_mut().for_each(|idle| idle.add_work(index / 3, span, correlation));
        }
        self.idle = idle.map(Attribution::finish).unwrap_or_default();
        (self.gaps, self.kernels) = (gaps.finish(), gpu_kernels);
        for ((_, share), times) in self.shares.iter_mut().zip(times) {
            (share.by_kind, share.kernels, share.all) = times;
        }
    }

    /// From the start of the GPU's first work to the end of its last.
    pub fn span(&self) -> Option<Span> {
        self.shares.iter().filter_map(|(_, share)| share.span).reduce(Span::hull)
    }

    /// The time within `span` in which a process on this GPU was paused and no recorded work ran.
    pub fn paused_ns(&self, span: Span) -> u64 {
        let all = by_start(self.shares.iter().flat_map(|(_, share)| &share.covered));
        self.pauses.unknown_in(span, joined(all.map(|(_, span, _)| span)))
    }
}
