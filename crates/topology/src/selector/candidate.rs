//! A GPU with every name and number that a selector can match.

use std::fmt;

use super::Numbering;
use crate::amd::models;
use crate::{CudaOrdinal, Gpu, GpuUuid, HipOrdinal, HsaAgent, OpenClIndex};

/// A GPU to choose from. Start from [`Candidate::new`] and fill in what is known.
///
/// The device numbers are lists, since in a profile they may differ between processes.
#[derive(Clone, Debug)]
pub struct Candidate<'a> {
    /// The GPU. Any of its fields may be unknown.
    pub gpu: &'a Gpu,
    /// Texts that name it exactly: its key in a profile, or a raw label such as `Agent 4`.
    /// [`Gpu::key`] always names it, and need not be listed.
    pub labels: Vec<&'a str>,
    pub hip: Vec<HipOrdinal>,
    pub cuda: Vec<CudaOrdinal>,
    pub opencl: Vec<OpenClIndex>,
    /// Its agent numbers in rocminfo.
    pub hsa_agent: Vec<HsaAgent>,
    /// Whether it drives a display.
    pub display: Option<bool>,
    /// The nearest NUMA node.
    pub numa_node: Option<u32>,
    /// For a MIG instance, the UUID of the whole GPU.
    pub parent_uuid: Option<&'a GpuUuid>,
    /// If the GPU may not be selected, the reason.
    pub withheld: Option<&'a str>,
}

impl<'a> Candidate<'a> {
    /// A candidate known by nothing but the fields of `gpu`.
    pub fn new(gpu: &'a Gpu) -> Self {
        Self {
            gpu,
            labels: Vec::new(),
            hip: Vec::new(),
            cuda: Vec::new(),
            opencl: Vec::new(),
            hsa_agent: Vec::new(),
            display: gpu.arch.as_deref().is_some_and(models::is_compute_only).then_some(false),
            numa_node: None,
            parent_uuid: None,
            withheld: None,
        }
    }

    /// Whether `text` is the GPU's key or one of its labels. A bare number or address does not
    /// count, since it could match other GPUs too.
    pub(super) fn is_called(&self, text: &str) -> bool {
        let key = self.gpu.key().filter(|_| self.gpu.host.is_some());
        let mut names = self.labels.iter().copied().chain(key.as_ref().map(|key| key.0.as_str()));
        text.parse::<u32>().is_err() && names.any(|name| name.eq_ignore_ascii_case(text))
    }

    pub(super) fn numbers(&self, numbering: Numbering) -> Vec<u32> {
        let gpu = self.gpu;
        match numbering {
            Numbering::Hip => self.hip.iter().map(|n| n.0).collect(),
            Numbering::Cuda => self.cuda.iter().map(|n| n.0).collect(),
            Numbering::OpenCl => self.opencl.iter().map(|n| n.0).collect(),
            Numbering::Agent => self.hsa_agent.iter().map(|n| n.0).collect(),
            Numbering::Smi => gpu.smi.iter().map(|n| n.0).collect(),
            Numbering::Node => gpu.kfd_node.iter().map(|n| n.0).collect(),
            Numbering::Render => gpu.render_minor.iter().map(|n| n.0).collect(),
            Numbering::GpuId => gpu.kfd_gpu_id.iter().map(|n| n.0).collect(),
            Numbering::Numa => Vec::from_iter(self.numa_node),
            Numbering::Partition => Vec::from_iter(gpu.partition),
            Numbering::Die => Vec::from_iter(gpu.die),
        }
    }
}

impl fmt::Display for Candidate<'_> {
    /// Ways to select it: `n1/0000:e3:00.0 (AMD Instinct MI210, gfx90a, hip:0, smi:3, node:8)`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = self.gpu.key().map(|key| key.0);
        let name = key.as_deref().or(self.labels.first().copied());
        let labels = self.labels.iter().copied().filter(|label| Some(*label) != name);
        let texts = [self.gpu.name.as_deref(), self.gpu.arch.as_deref()].into_iter().flatten();
        let numbers = Numbering::COMMON.into_iter().flat_map(|numbering| {
            self.numbers(numbering).into_iter().map(move |n| format!("{}:{n}", numbering.prefix()))
        });
        let details: Vec<_> = labels.chain(texts).map(str::to_owned).chain(numbers).collect();
        let mut text = name.unwrap_or("an unidentified GPU").to_owned();
        if !details.is_empty() {
            text += &format!(" ({})", details.join(", "));
        }
        // Names come from files, and this text ends up on a terminal.
        f.write_str(&text.replace(char::is_control, "\u{fffd}"))
    }
}
