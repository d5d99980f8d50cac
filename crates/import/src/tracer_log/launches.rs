//! Reconciles launches with kernels. Either may be logged first.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use wavetap_profile::units::counted;
use wavetap_profile::{Call, CallKind, Finding, GpuId, Lane, NameId, Severity, Unfinished};
use wavetap_wire::log::Work;

use super::Recording;

#[derive(Default)]
pub struct Ledger {
    /// Launches whose work has not been logged yet, by correlation id.
    unanswered: FxHashMap<u64, LoggedLaunch>,
    /// Work whose call has not been logged yet, by correlation id, with the GPU of a lone kernel.
    uncalled: FxHashMap<u64, Option<GpuId>>,
    /// Kernels that were submitted outside any call.
    pub callless: BTreeMap<GpuId, u64>,
    refused: BTreeMap<Refusal, u64>,
    /// The first refusal of each kind, by correlation id. It is withdrawn if its kernel turns up,
    /// since a blocking launch also fails when its kernel faults.
    first_refused: FxHashMap<u64, Refusal>,
    first_correlation: Option<u64>,
    /// Whether any HIP or CUDA calls were logged. Without them there is nothing to reconcile.
    pub has_runtime_calls: bool,
}

struct LoggedLaunch {
    kind: CallKind,
    gpu: Option<GpuId>,
    time: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Refusal {
    gpu: Option<GpuId>,
    function: NameId,
    kernel: Option<NameId>,
    error: NameId,
}

impl Ledger {
    pub fn add_call(&mut self, call: &Call, gpu: Option<GpuId>, kernel: Option<NameId>) {
        let Some(correlation) = call.correlation else { return };
        self.first_correlation.get_or_insert(correlation);
        let is_answered = self.uncalled.remove(&correlation).is_some();
        match call.error {
            _ if is_answered || call.kind == CallKind::Other => {}
            Some(error) => {
                let refusal = Refusal { gpu, function: call.name, kernel, error };
                let count = self.refused.entry(refusal).or_default();
                *count += 1;
                if *count == 1 {
                    self.first_refused.insert(correlation, refusal);
                }
            }
            None => {
                _ = self
                    .unanswered
                    .insert(correlation, LoggedLaunch { kind: call.kind, gpu, time: call.start_ns })
            }
        }
    }

    /// Gives the time of the launch, if that has been logged.
    pub fn add_work(&mut self, work: &Work, gpu: GpuId) -> Option<i64> {
        // Fills and copies that HIP makes during a launch are not that launch's work.
        (work.kernel.is_some() || work.graph).then_some(())?;
        let Some(correlation) = work.correlation else {
            *self.callless.entry(gpu).or_default() += 1;
            return None;
        };
        if let Some(refusal) = self.first_refused.remove(&correlation) {
            self.refused.entry(refusal).and_modify(|count| *count -= 1);
            self.refused.retain(|_, count| *count > 0);
            return None;
        }
        let launch = self.unanswered.remove(&correlation);
        if launch.is_none() {
            // Work with a time of submission was seen inside its call, which just has not returned.
            self.uncalled
                .insert(correlation, Some(gpu).filter(|_| !work.graph && work.submitted.is_none()));
        }
        launch.map(|launch| launch.time)
    }
}

impl Recording<'_, '_> {
    pub(super) fn report_refusals(&mut self) {
        /// Limits the findings for a program whose launches all fail.
        const MOST_LISTED: usize = 20;
        let refused = std::mem::take(&mut self.launches.refused);
        for (Refusal { gpu, function, kernel, error }, count) in refused.iter().take(MOST_LISTED) {
            let catalog = &self.builder.catalog;
            let names = &catalog.names;
            let message = format!(
                "{} refused {}{}{} with {}. A refused launch does not run.",
                &names[*function],
                counted(*count, "launch", "launches"),
                kernel.map(|kernel| format!(" of {}", &names[kernel])).unwrap_or_default(),
                gpu.map(|gpu| format!(" on {}", catalog[gpu].label())).unwrap_or_default(),
                &names[*error],
            );
            self.report(Finding::new(Severity::Error, "launch_refused", message).on(*gpu));
        }
        let others: u64 = refused.values().skip(MOST_LISTED).sum();
        if others > 0 {
            let launches = counted(others, "more launch", "more launches");
            let message =
                format!("The runtime refused {launches}. The calls table has their errors.");
            self.report(Finding::new(Severity::Error, "launch_refused", message));
        }
    }

    /// Takes the launches without work for which `has_stalled` holds, given their GPU and time.
    pub(super) fn take_stalled_launches(
        &mut self,
        has_stalled: impl Fn(GpuId, i64) -> bool,
    ) -> Vec<Unfinished> {
        let is_stalled = |launch: &LoggedLaunch| {
            launch.kind != CallKind::Capture
                && launch.gpu.is_some_and(|gpu| has_stalled(gpu, launch.time))
        };
        // Without a call to tie them to, kernels that did run would be counted a second time.
        let are_tied = self.launches.callless.is_empty();
        let stalled =
            self.launches.unanswered.extract_if(|_, launch| are_tied && is_stalled(launch));
        let mut rows: Vec<_> = stalled
            .filter_map(|(correlation, launch)| {
                Some(Unfinished {
                    lane: Lane { gpu: launch.gpu?, process: self.process, ..Lane::default() },
                    name: None,
                    submitted_ns: Some(launch.time),
                    correlation: Some(correlation),
                })
            })
            .collect();
        rows.sort_by_key(|row| row.correlation);
        rows
    }

    pub(super) fn report_differences(&mut self) {
        #[derive(Default)]
        struct Balance {
            launches: u64,
            graph_launches: u64,
            kernels: u64,
        }
        let ledger = std::mem::take(&mut self.launches);
        let first_correlation = ledger.first_correlation.filter(|_| ledger.has_runtime_calls);
        let Some(first_correlation) = first_correlation else { return };
        let mut balances = BTreeMap::<Option<GpuId>, Balance>::new();
        for launch in ledger.unanswered.into_values() {
            let balance = balances.entry(launch.gpu).or_default();
            balance.launches += u64::from(launch.kind == CallKind::Launch);
            balance.graph_launches += u64::from(launch.kind == CallKind::GraphLaunch);
        }
        // When a window opens, kernels are recorded a moment before calls are.
        let uncalled =
            ledger.uncalled.into_iter().filter(|(correlation, _)| *correlation > first_correlation);
        for (gpu, kernels) in uncalled.filter_map(|(_, gpu)| Some((gpu?, 1))).chain(ledger.callless)
        {
            balances.entry(Some(gpu)).or_default().kernels += kernels;
        }

        for (gpu, Balance { launches, graph_launches, kernels }) in balances {
            let place =
                gpu.map_or("an unknown GPU".to_owned(), |gpu| self.builder.catalog[gpu].label());
            let count = |count| counted(count, "kernel", "kernels");
            let (severity, code, message) = if launches + graph_launches > kernels {
                let missing = counted(launches + graph_launches - kernels, "launch", "launches");
                let graphs = if graph_launches > 0 { ", or a graph was empty" } else { "" };
                let message = format!(
                    "No kernel was recorded for {missing} on {place} that the runtime accepted, so \
                     the GPU was busier than shown. Another profiler may have taken the \
                     records{graphs}."
                );
                (Severity::Warning, "kernels_missing", message)
            } else if kernels == 0 {
                continue;
            } else if kernels == launches || graph_launches > 0 {
                let message = format!(
                    "{} on {place} could not be tied to launches, because a thread of the runtime's \
                     own submitted them (AMD_DIRECT_DISPATCH=0).",
                    count(kernels)
                );
                (Severity::Info, "launches_untied", message)
            } else {
                let message = format!(
                    "No launch was recorded for {} on {place}. Code that bypasses the runtime's calls \
                     submitted them, or another profiler has taken over its callbacks.",
                    count(kernels - launches)
                );
                (Severity::Warning, "launches_missing", message)
            };
            self.report(Finding::new(severity, code, message).on(gpu));
        }
    }
}
