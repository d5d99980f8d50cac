//! The critical path through the steady steps. Each slice refers to the lane that it ran on.

use wavetap_analysis::explain::{Cause, Explanation, PartKind};
use wavetap_analysis::summary::Summary;
use wavetap_profile::Span;
use wavetap_timeline::{Description, Track};

pub fn track(summary: &Summary) -> Track {
    let Explanation { schedule, advice_withheld, .. } = &summary.explanation;
    let mut track = Track {
        name: "critical path",
        kind: "critical_path",
        labels: Vec::new(),
        slices: Vec::new(),
    };
    let ends = schedule.path.first().zip(schedule.path.last());
    let Some(((first, _), (last, _))) = ends.filter(|_| advice_withheld.is_none()) else {
        return track;
    };
    track.labels.extend(schedule.causes.iter().map(|(cause, on)| (describe(cause), *on)));
    track.slices.extend(&schedule.path);

    // The warm-up and most of a long profile are not analysed. Mark them, so that they do not look
    // like an empty path.
    let around =
        [Span { start: i64::MIN, end: first.start }, Span { start: last.end, end: i64::MAX }];
    track.slices.extend(around.map(|span| (span, track.labels.len())));
    track.labels.push((Description::new("not_analysed", "not analysed"), None));
    track
}

fn describe(Cause { kind, name, source, .. }: &Cause) -> Description {
    let source = source.clone().unwrap_or_default();
    let name = match source.function.as_ref().filter(|it| *kind == PartKind::Host && *it != name) {
        Some(function) => format!("{name} in {function}"),
        None => name.clone(),
    };
    Description::new("critical_path", name)
        .text("part", Some(kind.phrase()))
        .text("function", source.function)
        .text("file", source.file)
        .number("line", source.line)
}
