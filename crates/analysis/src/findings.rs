//! The findings that every result ends with.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use wavetap_profile::{Catalog, Finding, GpuId, Severity, missing_ranks};

use wavetap_query::Filter;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "Finding"))]
pub struct FindingSummary {
    pub code: String,
    pub severity: Severity,
    /// What happened and what to do.
    pub message: String,
    /// The key of the GPU that it concerns.
    pub gpu: Option<String>,
    /// The key of the process that it concerns.
    pub process: Option<String>,
}

/// The findings of the profile and of an analysis (`own`), most severe first.
pub fn all(catalog: &Catalog, filter: &Filter, own: &[Finding]) -> Vec<FindingSummary> {
    let missing = missing_ranks(catalog.processes().map(|(_, process)| process));
    let unrecorded = filter.time_not_recorded(catalog);
    let shown = (catalog.findings.iter().chain(&missing).chain(&unrecorded).chain(own))
        .filter(|finding| finding.gpu.is_none_or(|gpu| filter.keeps_gpu(gpu)));
    let mut findings: Vec<_> = shown
        .map(|finding| FindingSummary {
            code: finding.code.clone(),
            severity: finding.severity,
            message: finding.message.clone(),
            gpu: finding.gpu.map(|gpu| catalog[gpu].key.clone()),
            process: finding.process.map(|process| catalog[process].key.clone()),
        })
        .collect();
    findings.sort_by_key(|finding| Reverse(finding.severity));
    findings
}

pub(crate) fn may_lack_work(gpu: GpuId, catalog: &Catalog) -> bool {
    catalog
        .findings
        .iter()
        .any(|finding| finding.hides_gpu_work() && finding.gpu.is_none_or(|own| own == gpu))
}
