//! Compares the GPUs that Slurm allocated with those that the filters left.

use super::{Problem, Severity, Step, Visibility, names, position};
use crate::environment::{CUDA_MASK, HIP_MASK, OPENCL_MASK, ROCR_MASK};
use crate::{Access, Device, Vendor};

pub(super) fn apply(visibility: &mut Visibility) {
    let environment = visibility.environment.clone();
    // Both hold indices over the whole host, which are meant to follow PCI order.
    let booking = ["SLURM_STEP_GPUS", "SLURM_JOB_GPUS"]
        .into_iter()
        .find_map(|name| Some((name, environment.get(name)?)));
    let Some((name, value)) = booking else { return };
    let indices: Vec<u32> =
        value.split(',').filter_map(|index| index.trim().parse().ok()).collect();
    let devices = &visibility.machine.devices;
    let open: Vec<_> = devices.iter().filter(|device| device.access == Access::Open).collect();
    let granted: Vec<_> =
        open.iter().copied().filter(|d| visibility.withheld(d).is_none()).collect();
    let is_booked = |device: &&Device| device.gpu.smi.is_some_and(|smi| indices.contains(&smi.0));
    let booked: Vec<_> = open.iter().copied().filter(is_booked).collect();
    let has_mask =
        [ROCR_MASK, HIP_MASK, CUDA_MASK, OPENCL_MASK].iter().any(|m| environment.get(m).is_some());

    let mut step =
        Step { value: Some(value.to_owned()), ..Step::new(name, "no runtime", &granted) };
    if open.len() <= indices.len() || open.len() < devices.len() || indices.is_empty() {
        step.remarks.push(
            "the job can open only its own GPUs, so masks count from 0 within those".to_owned(),
        );
    } else if !has_mask {
        let message = format!(
            "Slurm booked {} ({name}={value}), but no cgroup or mask keeps programs off the others; \
             `wavetap run --gpu all` does",
            names(&booked)
        );
        visibility.problems.push(Problem::new("slurm_not_enforced", Severity::Warning, message));
        visibility.withhold(&open, &booked, &format!("Slurm booked only GPUs {value} ({name})"));
        step.left = booked;
    } else {
        step.remarks.push(
            "no device cgroup confines the job, so masks count over the whole host".to_owned(),
        );
        let is_astray = |d: &&Device| d.is_from(Vendor::Amd) && position(&booked, d).is_none();
        if granted.iter().any(is_astray) {
            let message = format!(
                "Slurm booked GPUs {value}, in PCI order {}, but the masks give {}. ROCm counts in \
                 KFD order; an administrator can set ConstrainDevices=yes or the env_uuid flag",
                names(&booked),
                names(&granted)
            );
            visibility.problems.push(Problem::new("slurm_other_gpu", Severity::Warning, message));
        }
    }
    visibility.steps.push(step);
}
