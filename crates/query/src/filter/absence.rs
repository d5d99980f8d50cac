//! Why a GPU has no kernels in a summary. It counts as idle only if it was being recorded.

use rustc_hash::{FxHashMap, FxHashSet};
use wavetap_profile::{Catalog, Dispatch, Event, GpuId, ProcessId, Span, Stretches, TotalOf};

use super::Filter;

/// For each GPU, what the scan saw of its kernels, including those that the filter drops.
#[derive(Clone, Debug, Default)]
pub struct Users(FxHashMap<GpuId, OnGpu>);

#[derive(Clone, Debug, Default)]
pub struct OnGpu {
    processes: FxHashSet<ProcessId>,
    has_untimed: bool,
    /// The latest end of the matching kernels that were running when the selected time began.
    running_until: Option<i64>,
}

/// What a GPU did, when the filter keeps none of its kernels.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Absence {
    /// The GPU was idle, as far as the recording shows.
    Idle,
    /// The GPU may have run kernels whose names do not match.
    NoMatch,
    /// A kernel that started before the selected time ran for this many nanoseconds of it.
    StillRunning(u64),
    /// The recording does not show what the GPU did for all of the selected time.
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
    /// `time` is the selected time, and `is_wanted` says whether the kernel's name matches.
    pub fn add(&mut self, row: &Dispatch, time: Span, is_wanted: bool) {
        self.has_untimed |= row.span().is_none();
        let running =
            row.span().filter(|it| is_wanted && it.start < time.start && it.end > time.start);
        self.running_until = self.running_until.max(running.map(|span| span.end));
    }
}

impl Filter {
    /// What a GPU did, when the last scan kept none of its kernels.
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
