//! The chain of filters in ROCm. Each filter numbers the GPUs that the previous one left, from 0.

use super::{Step, Visibility, access, advice, clr_mask, overrides, rocr_mask};
use crate::environment::{CUDA_MASK, HIP_MASK, OPENCL_MASK, ROCR_MASK};
use crate::{Device, Vendor};

pub(super) const ALL_RUNTIMES: &str = "HSA, HIP and OpenCL";

pub(super) fn apply(visibility: &mut Visibility) {
    if !visibility.machine.devices.iter().any(|device| device.is_from(Vendor::Amd)) {
        return;
    }
    let open = access::apply(visibility, Vendor::Amd, ALL_RUNTIMES);
    let listed = apply_rocr_mask(visibility, &open);
    let agents = overrides::apply(visibility, &open, &listed);

    let hip_mask = if clr_mask::value(&visibility.environment, HIP_MASK).is_some() {
        HIP_MASK
    } else {
        let unused = unused_step(visibility, HIP_MASK, "HIP", &agents);
        visibility.steps.push(unused);
        CUDA_MASK
    };
    let hip = apply_clr_mask(visibility, hip_mask, "HIP", &open, &agents);
    if hip_mask == HIP_MASK {
        let mut unused = unused_step(visibility, CUDA_MASK, "HIP", &hip);
        let remark = format!("HIP does not read it, because {HIP_MASK} is set");
        unused.remarks = Vec::from_iter(unused.value.is_some().then_some(remark));
        visibility.steps.push(unused);
    }
    let opencl = apply_clr_mask(visibility, OPENCL_MASK, "OpenCL", &open, &agents);

    if !visibility.rocm_fails {
        (visibility.hsa, visibility.hip, visibility.opencl) = (agents, hip, opencl);
    }
}

fn apply_rocr_mask<'m>(visibility: &mut Visibility<'m>, open: &[&'m Device]) -> Vec<&'m Device> {
    let mut step = Step::new(ROCR_MASK, ALL_RUNTIMES, open);
    if let Some(value) = visibility.environment.get(ROCR_MASK).map(str::to_owned) {
        let reading = rocr_mask::read(&value, open);
        visibility.rocm_fails |= reading.fails();
        visibility.withhold(open, &reading.selected, &advice::hidden_by(ROCR_MASK, &value));
        (step.value, step.entries, step.left) = (Some(value), reading.entries, reading.selected);
        visibility.problems.extend(advice::about_mask(&step, open));
    }
    visibility.steps.push(step.clone());
    step.left
}

fn apply_clr_mask<'m>(
    visibility: &mut Visibility<'m>,
    name: &str,
    readers: &'static str,
    open: &[&'m Device],
    agents: &[&'m Device],
) -> Vec<&'m Device> {
    let mut step = unused_step(visibility, name, readers, agents);
    if let Some(value) = clr_mask::value(&visibility.environment, name).map(str::to_owned) {
        let reading = clr_mask::read(&value, agents);
        (step.entries, step.left, step.remarks) = (reading.entries, reading.selected, Vec::new());
        let rocr_value = visibility.environment.get(ROCR_MASK);
        let is_copy = rocr_value == Some(&value);
        let stacked =
            rocr_value.and_then(|_| advice::about_stacked_mask(&step, is_copy, open, agents));
        // With NVIDIA GPUs present, this variable may be meant for them alone.
        let for_cuda = name == CUDA_MASK && visibility.machine.nvidia_driver.is_some();
        let problem = if for_cuda {
            advice::about_shared_cuda_mask(&step, agents)
        } else if agents.is_empty() {
            None
        } else {
            stacked.or_else(|| advice::about_mask(&step, agents))
        };
        let problem = problem.map(|problem| advice::without_fallback(problem, visibility, agents));
        visibility.problems.extend(problem);
        if !is_copy {
            visibility.withhold(agents, &step.left, &advice::hidden_by(name, &value));
        }
    }
    visibility.steps.push(step.clone());
    step.left
}

/// The step of a CLR mask that changes nothing.
fn unused_step<'m>(
    visibility: &Visibility,
    name: &str,
    readers: &'static str,
    left: &[&'m Device],
) -> Step<'m> {
    let value = visibility.environment.get(name).map(str::to_owned);
    let remark =
        value.as_ref().map(|_| "a pair of quotes with nothing inside counts as not set".to_owned());
    Step { value, remarks: Vec::from_iter(remark), ..Step::new(name, readers, left) }
}
