//! Matches GPU work with the call that launched it, and finds launches that have no work.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use wavetap_profile::{Call, ProcessId, Span};

/// What a call asks of the GPU.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Request {
    Kernel,
    Graph,
    Transfer,
}

/// The calls of one run. Work must come after its call to be tied to it.
#[derive(Default)]
pub struct Launches {
    /// By process and correlation id. A single-kernel launch is removed when its kernel arrives.
    calls: FxHashMap<(ProcessId, u64), LaunchCall>,
    processes: FxHashMap<ProcessId, Ties>,
}

struct LaunchCall {
    start_ns: i64,
    request: Request,
    has_work: bool,
}

/// How well the correlation ids of one process tie work to calls.
#[derive(Default)]
struct Ties {
    lowest_call: Option<u64>,
    /// From the first call to the last.
    called: Option<Span>,
    /// The highest correlation id that has work, and the latest end of any matched work.
    highest_tied: Option<u64>,
    last_end_ns: Option<i64>,
    tied_a_kernel: bool,
    tied_a_graph: bool,
    /// The kernels without a call. Any of them may belong to a launch that seems to have no work.
    untied_kernels: u64,
    latest_untied_ns: Option<i64>,
    highest_untied: Option<u64>,
}

impl Ties {
    /// Whether the GPU was still working in the last 1% of the time spanned by the calls.
    fn works_to_the_end(&self) -> bool {
        self.called.zip(self.last_end_ns).is_some_and(|(called, last_end)| {
            Span { start: last_end, end: called.end }.duration() <= called.duration() / 100
        })
    }
}

/// The launches of one kind in one process that have no GPU work.
pub struct Unanswered {
    pub process: ProcessId,
    pub request: Request,
    pub count: u64,
    /// Whether all of them were still queued behind earlier work when the recording ended.
    pub were_queued: bool,
}

impl Launches {
    pub fn add_call(&mut self, call: &Call, request: Request) {
        let Some(id) = call.correlation.filter(|id| *id != 0) else { return };
        let ties = self.processes.entry(call.process).or_default();
        // The file may have listed this call's work long before the call.
        if ties.highest_untied >= Some(id) {
            return;
        }
        ties.lowest_call = Some(ties.lowest_call.map_or(id, |lowest| lowest.min(id)));
        let at = Span { start: call.start_ns, end: call.start_ns };
        ties.called = Some(ties.called.map_or(at, |called| called.hull(at)));
        // A runtime function and the driver function under it share their id.
        let launch = LaunchCall { start_ns: call.start_ns, request, has_work: false };
        let known = self.calls.entry((call.process, id)).or_insert(launch);
        known.start_ns = known.start_ns.min(call.start_ns);
    }

    /// Marks the call with this id as having work that ends at `end_ns`. Returns the call's start.
    pub fn tie(
        &mut self,
        process: ProcessId,
        correlation: u64,
        end_ns: Option<i64>,
    ) -> Option<i64> {
        let launch = self.calls.get_mut(&(process, correlation))?;
        let (start_ns, ties) = (launch.start_ns, self.processes.get_mut(&process)?);
        launch.has_work = true;
        ties.highest_tied = ties.highest_tied.max(Some(correlation));
        ties.last_end_ns = ties.last_end_ns.max(end_ns);
        ties.tied_a_graph |= launch.request == Request::Graph;
        if launch.request == Request::Kernel {
            ties.tied_a_kernel = true;
            self.calls.remove(&(process, correlation));
        }
        Some(start_ns)
    }

    /// Notes a kernel for which [`tie`](Self::tie) found no call.
    pub fn add_untied(&mut self, process: ProcessId, id: Option<u64>, start_ns: Option<i64>) {
        let ties = self.processes.entry(process).or_default();
        let id = id.filter(|id| *id != 0);
        ties.highest_untied = ties.highest_untied.max(id);
        let was_launched_before_recording = id.is_some() && id < ties.lowest_call;
        if !was_launched_before_recording {
            ties.untied_kernels += 1;
            ties.latest_untied_ns = ties.latest_untied_ns.max(start_ns.or(Some(i64::MAX)));
        }
    }

    /// Counts only the launches that no untied kernel can account for.
    pub fn unanswered(&self) -> Vec<Unanswered> {
        let mut counts = BTreeMap::<_, (u64, u64, bool)>::new();
        for ((process, id), launch) in &self.calls {
            if !launch.has_work && launch.request != Request::Transfer {
                let ties = &self.processes[process];
                let (all, after_untied, has_hole) =
                    counts.entry((*process, launch.request)).or_default();
                *all += 1;
                *after_untied += u64::from(Some(launch.start_ns) > ties.latest_untied_ns);
                *has_hole |= Some(*id) < ties.highest_tied;
            }
        }
        let judge = |((process, request), (all, after_untied, has_hole)): (_, (u64, u64, bool))| {
            let ties = &self.processes[&process];
            let were_queued = request == Request::Kernel && !has_hole && ties.works_to_the_end();
            let count = match request {
                Request::Graph if ties.tied_a_graph => all,
                Request::Kernel if !ties.tied_a_kernel && !ties.tied_a_graph => 0,
                _ => after_untied.max(all.saturating_sub(ties.untied_kernels)),
            };
            (count > 0).then_some(Unanswered { process, request, count, were_queued })
        };
        counts.into_iter().filter_map(judge).collect()
    }
}
