//! Checks the times of GPU work against its launch and against its neighbours in a lane.
//!
//! Tracers sometimes write a time that is wrong by seconds, and one such time spoils every total.
//! So the latest work is held back until enough of what follows it has been read.

mod findings;
mod repair;

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use wavetap_profile::{
    Catalog, Collective, Dispatch, Event, Finding, Lane, NameId, Span, Transfer,
};

use self::findings::Faults;
use super::launches::Launches;

/// The minimum number of later kernels and transfers that are read before one is released.
const LOOKAHEAD: usize = 4096;

/// Some files round times to microseconds.
const ROUNDING_NS: i64 = 1000;

/// On an AMD queue, a kernel's start timestamp can be a few microseconds before the previous
/// kernel's end. CUDA's dependent launches may overlap much longer, but have a stream and no queue.
const LONGEST_HANDOVER_NS: u64 = 20_000;

/// A GPU's times are converted to the host's clock, with an error far below this.
const CLOCK_ERROR_NS: u64 = 1_000_000;

/// Copy engines have their own clocks. In one real ROCm 5.7 trace they are off by 8 ms.
const COPY_CLOCK_ERROR_NS: u64 = 100_000_000;

pub enum Work {
    /// A kernel, with the NCCL or RCCL call that launched it.
    Kernel(Dispatch, Option<Box<Collective>>),
    Transfer(Transfer),
}

/// The most recent work of one run, in file order.
#[derive(Default)]
pub struct Lanes {
    held: VecDeque<Held>,
    /// The last kernel of each lane. The most recently used lane is cached in `latest`.
    last_kernels: FxHashMap<Lane, Span>,
    latest: Option<(Lane, Span)>,
    /// Whether the held work has to be sorted and examined, which a sound trace seldom needs.
    is_suspect: bool,
    has_released: bool,
    faults: Faults,
}

struct Held {
    work: Work,
    launched_ns: Option<i64>,
    is_tied: bool,
    /// How long it overlaps an earlier kernel of its lane, and that kernel's name.
    overlap: Option<(u64, NameId)>,
}

impl Lanes {
    /// Holds `work`, which the host submitted at `launched_ns` if its row says so. Returns whether
    /// it is time to [`release`](Self::release) some.
    #[inline]
    pub fn hold(&mut self, work: Work, launched_ns: Option<i64>) -> bool {
        if let Work::Kernel(row, _) = &work
            && let Some(span) = row.span().filter(|_| is_ordered(row.lane))
            && let Some(previous) = self.replace_last_kernel(row.lane, span)
        {
            self.is_suspect |= span < previous || overlap(row.lane, previous, span).is_some();
        }
        self.held.push_back(Held { work, launched_ns, is_tied: false, overlap: None });
        self.held.len() == 2 * LOOKAHEAD
    }

    /// Passes the older half of the work to `take`, or all of it at the end of the run.
    pub fn release(&mut self, launches: &mut Launches, is_end: bool, mut take: impl FnMut(Work)) {
        for held in self.held.iter_mut().filter(|held| !held.is_tied) {
            let (process, end_ns) = (held.lane().process, held.span().map(|span| span.end));
            let call = held.correlation().and_then(|id| launches.tie(process, id, end_ns));
            (held.is_tied, held.launched_ns) = (call.is_some(), held.launched_ns.or(call));
            self.is_suspect |= held.ends_before_launch();
        }
        if self.is_suspect {
            repair::all(self.held.make_contiguous(), self.has_released, &mut self.faults);
        }
        let count = if is_end { self.held.len() } else { LOOKAHEAD };
        for held in self.held.drain(..count) {
            if let Work::Kernel(row, _) = &held.work
                && !held.is_tied
            {
                launches.add_untied(row.lane.process, row.correlation, row.start_ns);
            }
            self.faults.add_unrepaired(&held);
            take(held.work);
        }
        self.is_suspect = self.is_suspect && self.held.iter().any(|held| held.overlap.is_some());
        self.has_released = true;
    }

    pub fn findings(&self, run: &str, catalog: &Catalog) -> Vec<Finding> {
        self.faults.findings(run, catalog)
    }

    fn replace_last_kernel(&mut self, lane: Lane, span: Span) -> Option<Span> {
        match self.latest.replace((lane, span)) {
            Some((latest, previous)) if latest == lane => Some(previous),
            latest => {
                self.last_kernels.extend(latest);
                self.last_kernels.get(&lane).copied()
            }
        }
    }
}

impl Held {
    fn kernel(&self) -> Option<&Dispatch> {
        match &self.work {
            Work::Kernel(row, _) => Some(row),
            Work::Transfer(_) => None,
        }
    }

    fn lane(&self) -> Lane {
        match &self.work {
            Work::Kernel(Dispatch { lane, .. }, _) | Work::Transfer(Transfer { lane, .. }) => *lane,
        }
    }

    fn correlation(&self) -> Option<u64> {
        match &self.work {
            Work::Kernel(row, _) => row.correlation,
            Work::Transfer(row) => row.correlation,
        }
    }

    fn span(&self) -> Option<Span> {
        match &self.work {
            Work::Kernel(row, _) => row.span(),
            Work::Transfer(row) => row.span(),
        }
    }

    fn set_span(&mut self, span: Span) {
        let (Work::Kernel(Dispatch { start_ns, end_ns, .. }, _)
        | Work::Transfer(Transfer { start_ns, end_ns, .. })) = &mut self.work;
        (*start_ns, *end_ns) = (Some(span.start), Some(span.end));
    }

    /// How long before its launch the work starts, if clock error cannot explain the gap.
    fn early_ns(&self) -> Option<u64> {
        let early = Span { start: self.span()?.start, end: self.launched_ns? }.duration();
        let error = if self.kernel().is_some() { CLOCK_ERROR_NS } else { COPY_CLOCK_ERROR_NS };
        (early > error).then_some(early)
    }

    fn ends_before_launch(&self) -> bool {
        self.early_ns().is_some() && self.span().map(|span| span.end) < self.launched_ns
    }
}

/// Whether the lane is known to run its kernels in order.
fn is_ordered(lane: Lane) -> bool {
    lane.stream.is_some() || lane.queue.is_some()
}

/// How long two kernels of a lane overlap, if that overlap is impossible. A kernel may start while
/// the previous one drains, but cannot also end first.
fn overlap(lane: Lane, first: Span, second: Span) -> Option<u64> {
    let shared = first.intersection(second).duration();
    let is_impossible = ends_within(first, second)
        || first == second
        || (lane.queue.is_some() && shared > LONGEST_HANDOVER_NS);
    (is_impossible && shared > 0).then_some(shared)
}

fn ends_within(outer: Span, inner: Span) -> bool {
    inner.end.saturating_add(ROUNDING_NS) < outer.end
}
