//! The program's steps. Each runs from the end of the previous step's GPU work to the end of its
//! own.

use wavetap_analysis::explain::StepKind;
use wavetap_analysis::summary::Summary;
use wavetap_timeline::{Description, Track};

pub fn track(summary: &Summary) -> Track {
    let steps = &summary.explanation.schedule.steps;
    let label = |(number, (_, kind))| {
        let description = match kind {
            StepKind::WarmUp => Description::new("warm_up", format!("step {number}, warm-up")),
            StepKind::Steady => Description::new("step", format!("step {number}")),
            StepKind::Slow => Description::new("slow_step", format!("step {number}, slow")),
        };
        (description, None)
    };
    Track {
        name: "steps",
        kind: "steps",
        labels: steps.iter().copied().enumerate().map(label).collect(),
        slices: steps.iter().map(|(span, _)| *span).zip(0..).collect(),
    }
}
