//! What it means that a GPU has no kernels in a summary. It was idle only if it was watched.

use rustc_hash::{FxHashMap, FxHashSet};
use wavetap_profile::{Catalog, Dispatch, Event, GpuId, NameId, ProcessId, Span, TotalOf};

use super::pauses::Stretches;
use crate::filter::Filter;

/// The kernels that a filter left out.
#[derive(Default)]
pub struct FilteredOut(FxHashMap<GpuId, OnGpu>);

#[derive(Default)]
struct OnGpu {
    processes: FxHashSet<ProcessId>,
    has_untimed: bool,
    /// Of each kernel that started before the filter's time, the latest end.
    ends: FxHashMap<NameId, i64>,
}

/// What a GPU did on which the filter keeps no kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Absence {
    Idle,
    /// It may have run kernels of other names.
    NoMatch,
    /// A kernel that had started earlier ran for this long.
    StillRunning(u64),
    Unknown,
}

impl FilteredOut {
    /// `time` is the filter's.
    pub fn add(&mut self, rows: &[Dispatch], time: Option<Span>) {
        for row in rows {
            let own = self.0.entry(row.lane.gpu).or_default();
            own.processes.insert(row.lane.process);
            match (row.span(), time) {
                (None, _) => own.has_untimed = true,
                (Some(span), Some(time)) if span.start < time.start && span.end > time.start => {
                    let end = own.ends.entry(row.kernel).or_insert(span.end);
                    *end = span.end.max(*end);
                }
                _ => {}
            }
        }
    }

    pub fn absence(&self, gpu: GpuId, catalog: &Catalog, filter: &Filter) -> Absence {
        let own = self.0.get(&gpu);
        let has_totals =
            catalog.totals.iter().any(|it| it.of == TotalOf::Kernel && it.gpu == Some(gpu));
        if let Some(time) = filter.time() {
            let ends = own.iter().flat_map(|own| &own.ends);
            let kept = ends.filter(|(name, _)| filter.keeps_kernel(&catalog.names[**name]));
            if let Some(&end) = kept.map(|(_, end)| end).max() {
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
        if filter.thins_out_work() && (own.is_some() || has_totals) {
            return Absence::NoMatch;
        }
        Absence::Idle
    }
}
