//! What the reader of a profile must know before trusting its figures.

use crate::{GpuId, ProcessId};

/// Something lost, damaged, refused or merely notable. `docs/findings.md` lists the codes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Finding {
    /// The kind of finding, for scripts.
    pub code: String,
    pub severity: Severity,
    /// What happened and what to do, in whole sentences.
    pub message: String,
    pub gpu: Option<GpuId>,
    pub process: Option<ProcessId>,
}

impl Finding {
    /// A finding about the profile as a whole.
    pub fn new(severity: Severity, code: &str, message: impl Into<String>) -> Self {
        Self { code: code.to_owned(), severity, message: message.into(), ..Self::default() }
    }

    /// Attributes the finding to one GPU.
    pub fn on(self, gpu: impl Into<Option<GpuId>>) -> Self {
        Self { gpu: gpu.into(), ..self }
    }

    /// Whether GPU work may have run that the profile does not show, so that time without work
    /// cannot be taken for idle.
    pub fn hides_gpu_work(&self) -> bool {
        let codes = [
            "kernels_missing",
            "records_dropped",
            "other_profiler",
            "unknown_runtime",
            "not_traced",
            "damaged",
        ];
        codes.contains(&self.code.as_str())
    }
}

words! {
    /// How much a finding matters, least first.
    Severity {
        /// Worth knowing. Never loss, damage or an impossible value.
        #[default]
        Info = "info",
        /// The profile lacks something.
        Warning = "warning",
        /// The program's GPU work failed, or a part of the profile cannot be read.
        Error = "error",
    }
}
