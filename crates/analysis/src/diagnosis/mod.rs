//! What limits a kernel, and how much each fix would save. The diagnosis combines counters,
//! instructions and the launch configuration, and every view of the kernel shows the same one.
//!
//! Each rule is a file in `rules`. It examines the available [`Evidence`], and gives no advice
//! unless the evidence supports its cause.

mod code;
mod counted;
mod limit;
pub(crate) mod rules;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::Serialize;
use wavetap_profile::units::counted;
use wavetap_profile::{GpuId, NameId};

pub(crate) use self::code::Code;
pub(crate) use self::counted::{Counted, Counting};
pub(crate) use self::limit::NEAR_PEAK;
pub use self::limit::{Limit, LimitKind};
use crate::host::Source;
use crate::kernels::TypicalLaunch;

/// The diagnosis of one kernel on one GPU.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Diagnosis {
    /// What limits the kernel. `None` without counters.
    pub limit: Option<Limit>,
    /// What to try, largest saving first.
    pub advice: Vec<KernelAdvice>,
    /// The launch configuration that accounts for most of the kernel's time.
    #[serde(flatten)]
    pub launch: TypicalLaunch,
}

/// A change to a kernel that is worth trying.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct KernelAdvice {
    pub code: &'static str,
    /// What is wrong, with the evidence.
    pub message: String,
    /// What to try.
    pub fix: String,
    pub kernel: Option<String>,
    /// The key of the GPU that it ran on.
    pub gpu: Option<String>,
    /// The source line that contributes most to the problem.
    pub source: Option<Source>,
    /// An estimate of what the fix saves in all measured dispatches.
    pub saving_ns: Option<u64>,
    /// The saving as a share of the kernel's time, from 0 to 1.
    pub saving_share: Option<f64>,
}

/// The diagnoses of the counted and the traced kernels of a profile.
#[derive(Debug, Default)]
pub(crate) struct Diagnoses(BTreeMap<(GpuId, NameId), Diagnosis>);

/// All that a diagnosis is made from.
#[derive(Default)]
pub(crate) struct Evidence<'a> {
    pub kernel: Option<&'a str>,
    pub gpu: Option<&'a str>,
    pub arch: &'a str,
    pub total_ns: Option<u64>,
    pub counted: Option<Counted>,
    pub code: Option<Code<'a>>,
    pub launch: Option<TypicalLaunch>,
}

impl Evidence<'_> {
    pub fn diagnose(self) -> Diagnosis {
        let advice = rules::advice(&self);
        Diagnosis {
            limit: self.counted.map(|it| it.limit),
            advice,
            launch: self.launch.unwrap_or_default(),
        }
    }

    fn is_nvidia(&self) -> bool {
        self.arch.starts_with("sm_") || self.code.as_ref().is_some_and(|code| code.is_sass)
    }

    fn words(&self) -> Words {
        Words::of(self.is_nvidia())
    }
}

impl Diagnoses {
    pub fn add(&mut self, gpu: GpuId, kernel: NameId, diagnosis: Diagnosis) {
        self.0.insert((gpu, kernel), diagnosis);
    }

    pub fn get(&self, gpu: GpuId, kernel: NameId) -> Option<&Diagnosis> {
        self.0.get(&(gpu, kernel))
    }

    /// The advice for all kernels, largest saving first.
    pub fn advice(&self) -> Vec<KernelAdvice> {
        ranked(self.0.values().flat_map(|it| &it.advice))
    }
}

/// Merges the advice for several kernels into one list, largest saving first.
pub(crate) fn ranked<'a>(advice: impl IntoIterator<Item = &'a KernelAdvice>) -> Vec<KernelAdvice> {
    let mut all = Vec::from_iter(advice.into_iter().cloned());
    let share = |it: &KernelAdvice| it.saving_share.unwrap_or(-1.0);
    all.sort_by(|a, b| b.saving_ns.cmp(&a.saving_ns).then(share(b).total_cmp(&share(a))));
    all
}

/// The terms that a vendor's manuals use.
#[derive(Clone, Copy)]
pub struct Words {
    /// `wave` or `warp`
    pub wave: &'static str,
    /// `workgroup` or `block`
    pub workgroup: &'static str,
    /// `CU` or `SM`
    pub cu: &'static str,
    /// `LDS` or `shared memory`
    pub lds: &'static str,
    /// `scratch` or `local memory`
    pub scratch: &'static str,
}

impl Words {
    /// NVIDIA's terms, or else AMD's.
    pub fn of(is_nvidia: bool) -> Self {
        let [wave, workgroup, cu, lds, scratch] = match is_nvidia {
            true => ["warp", "block", "SM", "shared memory", "local memory"],
            false => ["wave", "workgroup", "CU", "LDS", "scratch"],
        };
        Self { wave, workgroup, cu, lds, scratch }
    }
}

/// `1 wave`, `3 waves`
pub fn plural(count: impl Into<u64>, noun: &str) -> String {
    counted(count.into(), noun, &format!("{noun}s"))
}
