//! Sanity checks that run on every imported run, whatever its format.

use std::collections::BTreeMap;

use wavetap_profile::units::counted;
use wavetap_profile::{Call, CallKind, Catalog, Dispatch, Finding, GpuId, Severity};

use super::launches::{Launches, Request, Unanswered};

#[derive(Default)]
pub struct Checks {
    pub kernels: u64,
    untimed_kernels: u64,
    pub launches: u64,
    pub graph_launches: u64,
    /// Launches on a stream that is being captured only add to a graph.
    pub captures_streams: bool,
    /// Whether the format distinguishes captured launches from launches that run.
    marks_captures: bool,
    last_launch: Option<u64>,
    /// For each GPU, the number of kernels and transfers with impossible timestamps.
    bad_times: BTreeMap<GpuId, u64>,
    /// The number of calls and ranges with impossible timestamps.
    bad_host_times: u64,
}

/// Some files measure time from their first event, so a start of 0 can be real. Work that starts at
/// 0 and lasts longer than this is on a clock that counts from boot, and has lost its start.
const LONGEST_FROM_ZERO_NS: i64 = 10_000_000_000;

pub fn can_be(start: i64, end: i64) -> bool {
    start <= end && end != 0 && (start != 0 || end <= LONGEST_FROM_ZERO_NS)
}

impl Checks {
    /// Clears impossible timestamps, so that they stay out of the totals.
    pub fn check_times(&mut self, gpu: GpuId, start: &mut Option<i64>, end: &mut Option<i64>) {
        match (*start, *end) {
            (Some(start), Some(end)) if can_be(start, end) => return,
            (None, None) => return,
            _ => (*start, *end) = (None, None),
        }
        *self.bad_times.entry(gpu).or_default() += 1;
    }

    /// Returns whether these timestamps are possible for a call or a range.
    pub fn check_host_times(&mut self, start: i64, end: i64) -> bool {
        // A mark has no duration, and may be the file's time origin.
        let can_be = can_be(start, end) || start == end;
        self.bad_host_times += u64::from(!can_be);
        can_be
    }

    pub fn add_dispatch(&mut self, row: &Dispatch) {
        self.kernels += 1;
        self.untimed_kernels += u64::from(row.start_ns.is_none());
    }

    pub fn add_call(&mut self, call: &Call) {
        let count = match call.kind {
            CallKind::Launch => &mut self.launches,
            CallKind::GraphLaunch => &mut self.graph_launches,
            CallKind::Capture => return self.marks_captures = true,
            _ => return,
        };
        // CUDA's runtime and driver each report the same launch, under one correlation id.
        let previous = std::mem::replace(&mut self.last_launch, call.correlation);
        *count +=
            u64::from(call.error.is_none() && (previous.is_none() || previous != call.correlation));
    }

    pub fn findings(&self, run: &str, calls: &Launches, catalog: &Catalog) -> Vec<Finding> {
        let warning = |code, message| Finding::new(Severity::Warning, code, message);
        let mut findings = Vec::new();
        let launches =
            counted(self.launches.saturating_add(self.graph_launches), "launch", "launches");
        if self.kernels == 0 && (self.launches > 0 || self.graph_launches > 0) {
            findings.push(warning("kernels_missing", format!(
                "{run} has {launches} and no kernels. Either kernels were not traced, their file \
                 is not among those read, or the tool lost them."
            )));
        } else if self.launches > self.kernels && !self.captures_streams {
            let kernels = counted(self.kernels, "kernel", "kernels");
            findings.push(warning(
                "kernels_missing",
                format!(
                    "{run} has {launches} but only {kernels}. The others failed, were filtered out \
                 or lost, or were still running when recording ended."
                ),
            ));
        }
        let unanswered = calls.unanswered();
        // The totals above miss a launch without a kernel if the kernels of graphs make up the
        // count.
        let is_unnoticed = |it: &&Unanswered| match it.request {
            Request::Kernel => {
                findings.is_empty() && (self.marks_captures || !self.captures_streams)
            }
            _ => self.kernels > 0,
        };
        let unnoticed: Vec<_> = unanswered.iter().filter(is_unnoticed).collect();
        findings.extend(unnoticed.into_iter().map(|it| self.without_work(run, it, catalog)));
        for (gpu, count) in &self.bad_times {
            let work = counted(*count, "kernel or transfer has", "kernels or transfers have");
            findings.push(
                warning(
                    "times_missing",
                    format!(
                        "In {run}, {work} times that are 0 or run backwards. That work is counted, \
                 but adds no time."
                    ),
                )
                .on(*gpu),
            );
        }
        if self.untimed_kernels > 0 && self.bad_times.is_empty() {
            let kernels = counted(self.untimed_kernels, "kernel has", "kernels have");
            let message =
                format!("In {run}, {kernels} no timestamps. Time totals leave such kernels out.");
            findings.push(Finding::new(Severity::Info, "not_timed", message));
        }
        if self.bad_host_times > 0 {
            let events = counted(self.bad_host_times, "call or range was", "calls or ranges were");
            let message =
                format!("In {run}, {events} left out for times that are 0 or run backwards.");
            findings.push(warning("times_missing", message));
        }
        findings
    }

    fn without_work(&self, run: &str, launches: &Unanswered, catalog: &Catalog) -> Finding {
        let &Unanswered { process, request, count, were_queued } = launches;
        let (label, have) = (catalog[process].label(), if count == 1 { "has" } else { "have" });
        let (mut severity, mut code) = (Severity::Warning, "kernels_missing");
        let message = match request {
            Request::Graph => format!(
                "In {run}, {count} of {} {have} no GPU work, in {label}. Unless those graphs are \
                 empty, the GPU was busier than shown: the profiler does not trace the kernels of \
                 graphs, or stopped before they ran. Record with `wavetap record`, or with graphs \
                 turned off.",
                counted(self.graph_launches, "graph launch", "graph launches"),
            ),
            _ if were_queued => {
                (severity, code) = (Severity::Info, "queued_at_end");
                format!(
                    "In {run}, the last {} of {label} had not run when the recording ended, since \
                     the GPU was still busy with earlier work.",
                    counted(count, "launch", "launches"),
                )
            }
            _ => format!(
                "In {run}, {} of {label} {have} no kernel. The profiler dropped them, or stopped \
                 before they ran: synchronise with the GPU before it stops.",
                counted(count, "launch", "launches"),
            ),
        };
        Finding { process: Some(process), ..Finding::new(severity, code, message) }
    }
}
