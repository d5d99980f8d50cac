//! What it means that a GPU has no kernels in a summary. It was idle only if it was watched.

use rustc_hash::{FxHashMap, FxHashSet};
use wavetap_profile::{Catalog, Dispatch, Event, GpuId, ProcessId, Span, Stretches, TotalOf};

use super::Filter;

/// Of each GPU, what its kernels show, whether the filter keeps them or not.
#[derive(Clone, Debug, Default)]
pub struct Users(FxHashMap<GpuId, OnGpu>);

#[derive(Clone, Debug, Default)]
pub struct OnGpu {
    processes: FxHashSet<ProcessId>,
    has_untimed: bool,
    /// The latest end of the wanted kernels that were running when the filter's time began.
    running_until: Option<i64>,
}

/// What a GPU did on which the filter keeps no kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Absence {
    /// Nothing, as far as the record shows.
    Idle,
    /// It may have run kernels of other names.
    NoMatch,
    /// A kernel that had started earlier ran for this long.
    StillRunning(u64),
    /// It was not watched all the time.
    Unknown,
}

impl Users {
    /// Notes that a process ran kernels on a GPU.
    pub fn add(&mut self, gpu: GpuId, process: ProcessId) -> &mut OnGpu {
        let own = self.0.entry(gpu).or_default();
        own.processes.insert(process);
        own
    }

    pub fn merge(&mut self, other: Self) {
        for (gpu, other) in other.0 {
            let own = self.0.entry(gpu).or_default();
            own.processes.extend(other.processes);
            own.has_untimed |= other.has_untimed;
            own.running_until = own.running_until.max(other.running_until);
        }
    }
}

impl OnGpu {
    /// `time` is the filter's, and `is_wanted` whether the kernel's name matches.
    pub fn add(&mut self, row: &Dispatch, time: Span, is_wanted: bool) {
        self.has_untimed |= row.span().is_none();
        let running =
            row.span().filter(|it| is_wanted && it.start < time.start && it.end > time.start);
        self.running_until = self.running_until.max(running.map(|span| span.end));
    }
}

impl Filter {
    /// What a GPU did on which the last scan has kept no kernel.
    pub fn absence(&self, gpu: GpuId, catalog: &Catalog) -> Absence {
        let own = self.users.0.get(&gpu);
        let has_totals =
            catalog.totals.iter().any(|it| it.of == TotalOf::Kernel && it.gpu == Some(gpu));
        if let Some(time) = self.time {
            if let Some(end) = own.and_then(|own| own.running_until) {
                return Absence::StillRunning(Span { end: end.min(time.end), ..time }.duration());
            }
            let is_user = |process| own.is_none_or(|own| own.processes.contains(&process));
            // An open end reaches as far as the profile does.
            let whole = catalog.recorded().unwrap_or(time);
            let start = if time.start == i64::MIN { whole.start } else { time.start };
            let time = Span { start, end: if time.end == i64::MAX { whole.end } else { time.end } };
            let was_watched = time.start < time.end
                && Stretches::recorded(catalog, is_user).overlap(time) == time.duration()
                && Stretches::paused(catalog, is_user).overlap(time) == 0;
            if !was_watched || has_totals || own.is_some_and(|own| own.has_untimed) {
                return Absence::Unknown;
            }
        }
        if self.thins_out_work() && (own.is_some() || has_totals) {
            return Absence::NoMatch;
        }
        Absence::Idle
    }
}
