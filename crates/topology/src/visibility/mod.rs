//! Which GPUs each runtime shows, by the rules of ROCm 6.2 and later and of CUDA.

mod access;
mod advice;
mod clr_mask;
mod cuda;
mod cuda_mask;
mod mask;
mod overrides;
mod rocm;
mod rocr_mask;
mod slurm;
mod step;

use std::ptr;

pub use step::{Entry, Outcome, Problem, Severity, Step};

use crate::{
    Candidate, CudaOrdinal, Device, Environment, Features, HipOrdinal, HsaAgent, Machine,
    OpenClIndex,
};

/// What a process with a given environment sees of a machine. Each list is in the runtime's order.
#[derive(Clone, Debug)]
pub struct Visibility<'m> {
    pub machine: &'m Machine,
    pub environment: Environment,
    pub hsa: Vec<&'m Device>,
    pub hip: Vec<&'m Device>,
    /// The devices of ROCm's OpenCL.
    pub opencl: Vec<&'m Device>,
    pub cuda: Vec<&'m Device>,
    /// Whether `hsa_init` fails, rather than finding no GPU.
    pub rocm_fails: bool,
    /// Whether `cuInit` rejects the environment, rather than finding no GPU.
    pub cuda_fails: bool,
    /// Whether the order of [`Visibility::cuda`] is a guess, because CUDA ranks different models by
    /// an unpublished rule.
    pub cuda_is_estimated: bool,
    /// Each filter in the order that it applies.
    pub steps: Vec<Step<'m>>,
    /// Settings that probably do not do what the user meant.
    pub problems: Vec<Problem>,
    /// GPUs that a selection may not have, each with the reason. See [`Visibility::withheld`].
    withheld: Vec<(&'m Device, String)>,
}

impl<'m> Visibility<'m> {
    /// Applies `environment` to `machine`.
    pub fn new(machine: &'m Machine, environment: &Environment) -> Self {
        let mut visibility = Self {
            machine,
            environment: environment.clone(),
            hsa: Vec::new(),
            hip: Vec::new(),
            opencl: Vec::new(),
            cuda: Vec::new(),
            rocm_fails: false,
            cuda_fails: false,
            cuda_is_estimated: false,
            steps: Vec::new(),
            problems: Vec::new(),
            withheld: Vec::new(),
        };
        rocm::apply(&mut visibility);
        cuda::apply(&mut visibility);
        slurm::apply(&mut visibility);
        advice::add_unread_variables(&mut visibility);
        visibility
    }

    /// Every GPU of the machine, visible or not, with its numbers in this environment.
    pub fn views(&self) -> impl Iterator<Item = DeviceView<'m>> {
        self.machine.devices.iter().map(|device| self.view(device))
    }

    /// The numbers of one of the machine's own devices in this environment.
    pub fn view(&self, device: &'m Device) -> DeviceView<'m> {
        let number_in = |list: &[&Device]| position(list, device).map(|at| at as u32);
        let first_agent = self.machine.cpu_nodes.len() as u32 + 1;
        let (reported_arch, features) = overrides::target(self, device);
        DeviceView {
            device,
            hsa_agent: number_in(&self.hsa).map(|at| HsaAgent(first_agent + at)),
            hip: number_in(&self.hip).map(HipOrdinal),
            opencl: number_in(&self.opencl).map(OpenClIndex),
            cuda: number_in(&self.cuda).map(CudaOrdinal),
            reported_arch,
            features,
        }
    }

    /// If a selection may not include `device`, the reason.
    ///
    /// A scheduler's mask looks like a user's, so every mask is treated as a grant. The one
    /// exception is a copy of `ROCR_VISIBLE_DEVICES` in another mask, which can only be meant to
    /// select the same GPUs.
    pub fn withheld(&self, device: &Device) -> Option<&str> {
        let entry = self.withheld.iter().find(|(other, _)| ptr::eq(*other, device));
        entry.map(|(_, reason)| reason.as_str())
    }

    /// Records `reason` for each GPU that is in `before` and not in `after`.
    fn withhold(&mut self, before: &[&'m Device], after: &[&Device], reason: &str) {
        let dropped = before.iter().filter(|device| position(after, device).is_none());
        self.withheld.extend(dropped.map(|device| (*device, reason.to_owned())));
    }
}

/// A GPU as one process sees it. A number is `None` where that runtime does not show the GPU.
#[derive(Clone, Debug)]
pub struct DeviceView<'m> {
    pub device: &'m Device,
    /// rocminfo's `Agent N`.
    pub hsa_agent: Option<HsaAgent>,
    pub hip: Option<HipOrdinal>,
    /// The device index on ROCm's OpenCL platform.
    pub opencl: Option<OpenClIndex>,
    pub cuda: Option<CudaOrdinal>,
    /// The processor that the runtime reports, after `HSA_OVERRIDE_GFX_VERSION`.
    pub reported_arch: Option<String>,
    /// Its features, after `HSA_XNACK` and `HSA_ENABLE_SRAMECC`.
    pub features: Features,
}

impl<'m> DeviceView<'m> {
    /// The target id that code must match: `gfx90a:sramecc+:xnack-`.
    pub fn target(&self) -> Option<String> {
        self.reported_arch.as_ref().map(|arch| format!("{arch}{}", self.features))
    }

    /// The GPU as a selector sees it.
    pub fn candidate(&self) -> Candidate<'m> {
        Candidate {
            hsa_agent: Vec::from_iter(self.hsa_agent),
            hip: Vec::from_iter(self.hip),
            opencl: Vec::from_iter(self.opencl),
            cuda: Vec::from_iter(self.cuda),
            display: self.device.display,
            numa_node: self.device.numa_node,
            parent_uuid: self.device.mig.as_ref().and_then(|mig| mig.parent.as_ref()),
            ..Candidate::new(&self.device.gpu)
        }
    }
}

/// Devices are compared by address, since two that a cgroup hides may be equal in every field.
pub(crate) fn position(list: &[&Device], device: &Device) -> Option<usize> {
    list.iter().position(|other| ptr::eq(*other, device))
}

pub(crate) fn same_devices(left: &[&Device], right: &[&Device]) -> bool {
    left.len() == right.len() && left.iter().zip(right).all(|(a, b)| ptr::eq(*a, *b))
}

/// `node:8 node:9`, or `no GPU`.
pub(crate) fn names(devices: &[&Device]) -> String {
    let names: Vec<_> = devices.iter().map(|device| device.short_name()).collect();
    if names.is_empty() { "no GPU".to_owned() } else { names.join(" ") }
}
