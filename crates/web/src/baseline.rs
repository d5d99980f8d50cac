//! The baseline profile, and the route for the diff view.

use std::io;

use serde::{Deserialize, Serialize};
use wavetap_analysis::diff::{Diff, Flaw, KernelChange, MetricChange, StepChange, Total};
use wavetap_analysis::findings::FindingSummary;
use wavetap_profile::units::counted;
use wavetap_query::Query;

use crate::choice::{Choice, searchable};
use crate::file::Answers;
use crate::routes::{Refusal, json, parse};
use crate::{Viewer, title_of};

/// The most kernels, and the most metrics, in an HTML file: about 1 MB.
const MOST_IN_A_FILE: usize = 20_000;

pub struct Baseline {
    pub title: String,
    /// The baseline's first run.
    pub query: Query,
    pub diff: Diff,
}

#[derive(Deserialize)]
struct DiffQuestion {
    /// What the id or the name of a metric must contain.
    #[serde(default)]
    metric: String,
}

/// A [`Diff`] with only the chosen kernels.
#[derive(Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "Diff"))]
pub struct ChosenDiff<'a> {
    step: &'a Option<StepChange>,
    total: &'a Total,
    kernels: Vec<&'a KernelChange>,
    metrics: Vec<&'a MetricChange>,
    flaws: &'a [Flaw],
    findings: &'a [FindingSummary],
    /// How many more kernels match the request.
    more_kernels: usize,
    more_metrics: usize,
}

impl Baseline {
    /// `None` if `old` has no runs.
    pub fn read(old: &[Query], new: &[Query]) -> io::Result<Option<Self>> {
        let Some(query) = old.first().cloned() else { return Ok(None) };
        let title = title_of(old.iter().flat_map(|run| &run.paths));
        Ok(Some(Self { title, query: query.unaligned(), diff: Diff::of(old, new)? }))
    }

    /// The baseline's name for a kernel of the open profile.
    pub fn name_of<'a>(&'a self, kernel: &'a str) -> &'a str {
        let change = self.diff.kernels.iter().find(|it| it.name == kernel);
        change.and_then(|it| it.old_name.as_deref()).unwrap_or(kernel)
    }

    fn chosen(&self, choice: &Choice, metric: &str) -> ChosenDiff<'_> {
        let Diff { step, total, kernels, metrics, flaws, findings, odd_old_flaws: _ } = &self.diff;
        let (kernels, more_kernels) = choice.among(kernels, |it| &it.name);
        let part = searchable(metric);
        let fits =
            |it: &&MetricChange| searchable(&format!("{} {}", it.id, it.name)).contains(&part);
        let (metrics, more_metrics) = choice.among(metrics.iter().filter(fits), |it| &it.kernel);
        ChosenDiff { step, total, kernels, metrics, flaws, findings, more_kernels, more_metrics }
    }
}

impl Viewer {
    pub(crate) fn answer_with_diff(&self, query: &str) -> Result<String, Refusal> {
        let (choice, DiffQuestion { metric }) = (parse(query)?, parse(query)?);
        json(self.baseline.as_ref().map(|baseline| baseline.chosen(&choice, &metric)))
    }

    pub(crate) fn store_diff(&self, file: &mut Answers) -> io::Result<()> {
        let Some(baseline) = &self.baseline else { return Ok(()) };
        let diff = baseline.chosen(&Choice::first(MOST_IN_A_FILE), "");
        if let count @ 1.. = diff.more_kernels + diff.more_metrics {
            let rows = counted(count as u64, "row", "rows");
            file.left_out.push(format!("The diff lacks {rows}: those that changed least."));
        }
        file.add("diff", &diff)
    }
}
