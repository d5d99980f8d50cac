//! `--baseline`, which `metrics`, `roofline` and `isa` share.

use std::path::PathBuf;

use wavetap_analysis::baseline::Comparison;
use wavetap_analysis::findings::FindingSummary;
use wavetap_query::Query;
use wavetap_terminal::baseline::ComparisonText;

use crate::output;

/// How many kernels the text output compares by default.
pub const COMPARED_KERNELS: usize = 3;

#[derive(clap::Args)]
pub struct Baseline {
    /// Show each kernel beside the same kernel in this earlier profile
    #[arg(long, value_name = "PATH")]
    baseline: Option<PathBuf>,
}

/// A result's JSON, with the comparison as one more key.
#[derive(serde::Serialize)]
pub struct WithBaseline<'a, T> {
    #[serde(flatten)]
    pub result: &'a T,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<&'a Comparison>,
}

impl Baseline {
    /// A query for the baseline profile, with the filters of `query`.
    pub fn beside(&self, query: &Query) -> Option<Query> {
        self.baseline.clone().map(|path| query.beside(path))
    }
}

/// Prints the baseline's warnings, which the new result does not include.
pub fn note_findings(findings: &[FindingSummary]) {
    let messages = Vec::from_iter(
        findings.iter().map(|it| (it.severity, format!("In the baseline: {}", it.message))),
    );
    output::note_gravest(messages.iter().map(|(severity, message)| (*severity, &**message)));
}

/// Prints the comparison, and then `findings`, which belong to the new profile.
pub fn print(
    comparison: &Comparison,
    kernels: usize,
    rows: Option<usize>,
    findings: &[FindingSummary],
) -> anyhow::Result<()> {
    output::print(ComparisonText { comparison, kernels, rows, width: output::width() })?;
    output::note_gravest(findings.iter().map(|it| (it.severity, &*it.message)));
    Ok(())
}
