//! The end of a log: what was left over, and why.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, UNIX_EPOCH};

use wavetap_profile::units::{counted, duration};
use wavetap_profile::{Finding, GpuId, Severity, Span, Unfinished};
use wavetap_wire::log::{Dropped, Fault};

use super::{Recording, time};

pub struct Ending {
    opened_at: i64,
    unix_offset: i64,
    pub complete_until: i64,
    pub exited_at: Option<i64>,
    pub ended_at: Option<i64>,
    pub faults: Vec<Fault>,
    dropped: Option<Dropped>,
}

/// Why a log stops without an `End` record.
pub enum Stop {
    StillRunning,
    WriteFailed(io::Error),
    Damaged(String),
    Unexplained,
}

impl Ending {
    pub fn new(opened_at: i64, unix_offset: i64) -> Self {
        let (exited_at, ended_at, faults, dropped) = Default::default();
        Self {
            opened_at,
            unix_offset,
            complete_until: opened_at,
            exited_at,
            ended_at,
            faults,
            dropped,
        }
    }

    pub fn add_dropped(&mut self, more: &Dropped) {
        let all = self.dropped.get_or_insert(Dropped { start: more.start, ..Dropped::default() });
        all.kernels = all.kernels.saturating_add(more.kernels);
        all.transfers = all.transfers.saturating_add(more.transfers);
        all.host_events = all.host_events.saturating_add(more.host_events);
        all.end = more.end;
    }

    /// `1.25 s into its recording (2026-01-31T09:30:00.123Z)`.
    fn moment(&self, time: i64) -> String {
        let unix = u64::try_from(time.saturating_add(self.unix_offset)).unwrap_or(0);
        format!(
            "{} into its recording ({})",
            duration(Span { start: self.opened_at, end: time }.duration()),
            humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_nanos(unix))
        )
    }
}

impl Recording<'_, '_> {
    pub(super) fn finish(mut self, stop: &Stop) {
        let end = self.ending.ended_at.unwrap_or(self.ending.complete_until);
        // A process that is killed or read while it is paused lacks nothing.
        let is_at_rest = self.windows.are_over_at(end)
            && self.work.is_empty()
            && matches!(stop, Stop::StillRunning | Stop::Unexplained);
        let is_cut_short =
            self.ending.ended_at.is_none() && !is_at_rest || matches!(stop, Stop::Damaged(_));
        self.windows.store(self.process, end, &mut self.builder.catalog);
        self.finish_allocations(end);
        let mut open_ranges: Vec<_> = self.open_ranges.keys().copied().collect();
        open_ranges.sort_unstable();
        open_ranges.into_iter().for_each(|id| self.close_range(id, end));

        self.finish_collectives();
        let mut unfinished = self.take_unfinished();
        let faults = std::mem::take(&mut self.ending.faults);
        faults.iter().for_each(|fault| self.report_fault(fault, &unfinished));
        self.report_refusals();
        if is_cut_short {
            self.builder.catalog[self.process].cut_short = true;
            self.report_cut(stop);
        }
        // Launches are not compared with kernels, or dropped records would be reported twice.
        if let Some(dropped) = self.ending.dropped.take() {
            self.report_dropped(&dropped);
        } else {
            let exit = self.ending.exited_at.unwrap_or(i64::MAX);
            let has_stalled = |gpu, launched| {
                is_cut_short
                    || launched > exit
                    || unfinished.iter().any(|(work, _)| work.lane.gpu == gpu)
            };
            let stalled = self.take_stalled_launches(has_stalled);
            unfinished.extend(stalled.into_iter().map(|launch| (launch, true)));
            self.report_differences();
        }
        let faulted: Vec<_> =
            faults.iter().filter_map(|fault| self.devices.gpu(fault.device?)).collect();
        self.report_unfinished(&unfinished, &faulted, is_cut_short);
        unfinished.into_iter().for_each(|(work, _)| self.builder.add_unfinished(work));
        self.report_times();
    }

    fn report_cut(&mut self, stop: &Stop) {
        let (severity, code, cause) = match stop {
            Stop::StillRunning => {
                (Severity::Warning, "cut_short", "it is still running".to_owned())
            }
            Stop::WriteFailed(error) => {
                (Severity::Error, "cut_short", format!("its log could not be written: {error}"))
            }
            Stop::Damaged(damage) => (Severity::Error, "damaged", damage.clone()),
            Stop::Unexplained => {
                (Severity::Warning, "cut_short", "it was killed, crashed or called exec".to_owned())
            }
        };
        let until = self.ending.moment(self.ending.complete_until);
        let message = format!("The record is cut short: {cause}. It is complete up to {until}.");
        self.report(Finding::new(severity, code, message));
    }

    fn report_dropped(&mut self, dropped: &Dropped) {
        let message = format!(
            "The disk did not keep up, so {}, {} and {} were dropped, from {} to {}. Record to a faster disk.",
            counted(dropped.kernels, "kernel", "kernels"),
            counted(dropped.transfers, "transfer", "transfers"),
            counted(dropped.host_events, "call or range", "calls and ranges"),
            self.ending.moment(time(dropped.start)),
            self.ending.moment(time(dropped.end)),
        );
        self.report(Finding::new(Severity::Warning, "records_dropped", message));
    }

    fn report_fault(&mut self, fault: &Fault, unfinished: &[(Unfinished, bool)]) {
        let gpu = fault.device.and_then(|device| self.devices.gpu(device));
        let mut suspects: Vec<_> = (unfinished.iter())
            .filter(|(work, is_kernel)| *is_kernel && gpu.is_none_or(|gpu| gpu == work.lane.gpu))
            .map(|(work, _)| work)
            .filter(|work| fault.queue.is_none_or(|queue| work.lane.queue == Some(queue)))
            .filter(|work| work.submitted_ns.is_none_or(|submitted| submitted <= time(fault.time)))
            .collect();
        // A queue runs in order, and so does a stream, so only its first unfinished kernel was
        // running.
        let mut lanes_seen = rustc_hash::FxHashSet::default();
        suspects.retain(|Unfinished { lane, .. }| {
            !fault.earlier_work_is_logged || lanes_seen.insert(lane.queue.ok_or(lane.stream))
        });
        let catalog = &self.builder.catalog;
        let blame = match self.listed_names(suspects.into_iter().rev()) {
            (0, _) => "No recorded kernel was running on it.".to_owned(),
            (1, name) => format!("The kernel was {name}."),
            (_, names) => format!(
                "The kernel was one of {names}, the latest first. To single it out, record with \
                 CUDA_LAUNCH_BLOCKING=1 or AMD_SERIALIZE_KERNEL=3."
            ),
        };
        let place = gpu.map_or("A GPU".to_owned(), |gpu| catalog[gpu].label());
        let message =
            format!("{place} faulted: {}. {blame}", fault.description.trim_end_matches('.'));
        self.report(Finding::new(Severity::Error, "gpu_fault", message).on(gpu));
    }

    fn report_unfinished(
        &mut self,
        unfinished: &[(Unfinished, bool)],
        faulted: &[GpuId],
        is_cut_short: bool,
    ) {
        let mut by_gpu = BTreeMap::<GpuId, Vec<&Unfinished>>::new();
        unfinished.iter().for_each(|(work, _)| by_gpu.entry(work.lane.gpu).or_default().push(work));
        for (gpu, work) in by_gpu {
            let cause = match self.ending.exited_at {
                _ if faulted.contains(&gpu) => "The GPU had faulted.",
                Some(exit) if work.iter().all(|work| work.submitted_ns > Some(exit)) => {
                    "It was launched while the process was already exiting."
                }
                Some(_) if !is_cut_short => {
                    "The work was still running or queued when --exit-timeout ran out."
                }
                _ => "The recording stopped before the work was seen to end.",
            };
            let names = match self.listed_names(work.iter().copied()) {
                (0, _) => String::new(),
                (_, names) => format!(": {names}"),
            };
            let count = counted(work.len() as u64, "launch", "launches");
            let message = format!(
                "{count} unfinished on {}{names}. {cause}",
                self.builder.catalog[gpu].label()
            );
            self.report(Finding::new(Severity::Warning, "unfinished", message).on(gpu));
        }
    }

    fn report_times(&mut self) {
        for (gpu, count) in std::mem::take(&mut self.work.untimed) {
            let message = format!(
                "The runtime gave no usable times for {} on {}. They are counted, but add no time.",
                counted(count, "launch", "launches"),
                self.builder.catalog[gpu].label()
            );
            self.report(Finding::new(Severity::Warning, "times_missing", message).on(gpu));
        }
        for (gpu, (count, end)) in std::mem::take(&mut self.work.after_exit) {
            let message = format!(
                "The program exited without waiting for {} on {}. That work ended {} later, and is recorded.",
                counted(count, "launch", "launches"),
                self.builder.catalog[gpu].label(),
                duration(Span { start: self.ending.exited_at.unwrap_or(end), end }.duration()),
            );
            self.report(Finding::new(Severity::Info, "running_at_exit", message).on(gpu));
        }
    }

    /// Returns the number of distinct names in `work`, and a list of the first few.
    fn listed_names<'w>(&self, work: impl Iterator<Item = &'w Unfinished>) -> (usize, String) {
        const MOST_LISTED: usize = 3;
        let mut seen = rustc_hash::FxHashSet::default();
        let distinct: Vec<_> =
            work.filter_map(|work| work.name).filter(|name| seen.insert(*name)).collect();
        let listed: Vec<_> = distinct
            .iter()
            .take(MOST_LISTED)
            .map(|name| &self.builder.catalog.names[*name])
            .collect();
        let others = distinct.len() - listed.len();
        let more = if others > 0 { format!(" and {others} more") } else { String::new() };
        (distinct.len(), listed.join("; ") + &more)
    }
}
