//! Slices that say what a timeline lacks, so that a blank is not mistaken for idle time.

use std::collections::{BTreeMap, BTreeSet};

use wavetap_profile::units::counted;
use wavetap_profile::{Catalog, Finding, GpuId, Severity, Span};

use super::Description;
use super::lanes::{GroupKey, LaneAddress, LaneKey, users};

/// The work of one GPU that cannot be drawn.
#[derive(Default)]
pub struct Untimed {
    pub dispatches: u64,
    pub transfers: u64,
}

/// The notes of every group. `places` are the lanes that have events.
pub fn all<'a>(
    catalog: &Catalog,
    places: impl Iterator<Item = &'a LaneAddress>,
    extent: Span,
) -> Vec<(LaneAddress, Description, Span)> {
    let mut notes = Vec::new();
    let mut note = |group, lane, description, span| {
        notes.push((LaneAddress { group, lane }, description, span));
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

    let mut windows = BTreeMap::<_, Vec<_>>::new();
    catalog
        .windows
        .iter()
        .for_each(|it| windows.entry(it.process).or_default().push(catalog.aligned(it)));
    for (&process, windows) in &windows {
        for gap in gaps(windows, extent) {
            note(GroupKey::Process(process), LaneKey::Notes, not_recorded(), gap);
        }
    }

    let (users, of_all) = (users(places), gaps(windows.values().flatten(), extent));
    let left_out = catalog.findings.iter().filter(|it| it.code == LEFT_OUT).filter_map(|it| it.gpu);
    let untimed: BTreeSet<_> = left_out.chain(catalog.traces.iter().map(|it| it.gpu)).collect();
    for (gpu, _) in catalog.gpus() {
        let group = GroupKey::Gpu(gpu);
        let users = users.get(&group);
        let of_users = users
            .map(|users| gaps(users.iter().filter_map(|it| windows.get(it)).flatten(), extent));
        for &gap in of_users.as_ref().unwrap_or(&of_all) {
            note(group, LaneKey::Notes, not_recorded(), gap);
        }
        // Viewers hide a group without slices, and would show a long slice as activity.
        if users.is_none() {
            let (lane, description) = if untimed.contains(&gpu) {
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

/// Findings about what the export itself leaves out.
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
            "The timeline leaves out {} of {} without timestamps. A CSV export has them all.",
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
                       may then drop slices. Use --format perfetto.";
        Finding::new(Severity::Warning, "export_inexact", message)
    });
    left_out.chain(inexact).collect()
}

/// The parts of `extent` outside all `spans`. Without any spans nothing is known, so there are no
/// gaps.
fn gaps<'a>(spans: impl IntoIterator<Item = &'a Span>, extent: Span) -> Vec<Span> {
    let mut spans: Vec<_> = spans.into_iter().copied().collect();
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
