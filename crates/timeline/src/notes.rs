//! Slices that say what a timeline lacks, so that no blank stretch passes for an idle one.

use std::collections::{BTreeMap, BTreeSet};

use wavetap_profile::units::counted;
use wavetap_profile::{Catalog, Finding, GpuId, ProcessId, Severity, Span};

use super::lanes::{GroupKey, LaneKey, Place, users};
use super::{Description, Untimed};

/// The notes of every group. `places` are the lanes that have events.
pub fn all(
    catalog: &Catalog,
    places: &BTreeSet<Place>,
    extent: Span,
) -> Vec<(Place, Description, Span)> {
    let mut notes = Vec::new();
    let mut note = |group, lane, description, span| {
        notes.push((Place { group, lane }, description, span));
    };
    let not_recorded = || Description::new("not_recorded", "not recorded");

    for finding in &catalog.findings {
        let name = format!("{}: {}", finding.severity.word(), finding.message);
        let description = Description::new("finding", name)
            .text("code", Some(&finding.code))
            .text("severity", Some(finding.severity.word()))
            .text("gpu", finding.gpu.map(|gpu| &catalog[gpu].key))
            .text("process", finding.process.map(|process| &catalog[process].key));
        note(GroupKey::Findings, LaneKey::Notes, description, extent);
    }

    for (process, _) in catalog.processes() {
        for gap in gaps(windows(catalog, |other| other == process), extent) {
            note(GroupKey::Process(process), LaneKey::Notes, not_recorded(), gap);
        }
    }

    let users = users(places);
    for (gpu, _) in catalog.gpus() {
        let group = GroupKey::Gpu(gpu);
        let users = users.get(&group);
        let is_user = |process| users.is_none_or(|users| users.contains(&process));
        for gap in gaps(windows(catalog, is_user), extent) {
            note(group, LaneKey::Notes, not_recorded(), gap);
        }
        // Viewers hide a group without slices, and would take a long one for activity.
        if users.is_none() {
            let is_untimed = |it: &Finding| it.code == LEFT_OUT && it.gpu == Some(gpu);
            let is_traced = catalog.traces.iter().any(|trace| trace.gpu == gpu);
            let (lane, description) = if is_traced || catalog.findings.iter().any(is_untimed) {
                (LaneKey::Untimed, Description::new("untimed", "its work has no times"))
            } else {
                (LaneKey::Idle, Description::new("idle", "no work in this trace"))
            };
            note(group, lane, description, Span { end: extent.start, ..extent });
        }
    }
    notes
}

const LEFT_OUT: &str = "export_untimed";

/// What the export itself loses.
pub fn of_export(
    catalog: &Catalog,
    untimed: &BTreeMap<GpuId, Untimed>,
    extent: Span,
    exact_ns: u64,
) -> Vec<Finding> {
    let left_out = untimed.iter().map(|(&gpu, untimed)| {
        let counts = [
            (untimed.dispatches, "dispatch", "dispatches"),
            (untimed.transfers, "transfer", "transfers"),
        ];
        let counts = counts.into_iter().filter(|(count, ..)| *count > 0);
        let message = format!(
            "The timeline leaves out {} of {}, for want of times. A CSV export has them all.",
            counts
                .map(|(count, one, many)| counted(count, one, many))
                .collect::<Vec<_>>()
                .join(" and "),
            catalog[gpu].label(),
        );
        Finding { gpu: Some(gpu), ..Finding::new(Severity::Warning, LEFT_OUT, message) }
    });
    let inexact = (extent.duration() > exact_ns).then(|| {
        let message = "The timeline is so long that viewers round the times of this format, and \
                       may then drop slices. Export it for Perfetto.";
        Finding::new(Severity::Warning, "export_inexact", message)
    });
    left_out.chain(inexact).collect()
}

fn windows(catalog: &Catalog, is_chosen: impl Fn(ProcessId) -> bool) -> Vec<Span> {
    let chosen = catalog.windows.iter().filter(|window| is_chosen(window.process));
    chosen.map(|window| catalog.aligned(window)).collect()
}

/// The parts of `extent` outside all `spans`. Without any spans nothing is known, so none.
fn gaps(mut spans: Vec<Span>, extent: Span) -> Vec<Span> {
    if spans.is_empty() {
        return spans;
    }
    spans.sort();
    let (mut gaps, mut start) = (Vec::new(), extent.start);
    for span in spans.into_iter().chain([Span { start: extent.end, end: extent.end }]) {
        if start < span.start {
            gaps.push(Span { start, end: span.start });
        }
        start = start.max(span.end).max(span.start);
    }
    gaps
}
