//! The chain of filters in CUDA.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::{Problem, Severity, Step, Visibility, access, advice, cuda_mask};
use crate::environment::{CUDA_MASK, CUDA_ORDER};
use crate::{Change, Device, Vendor};

const READERS: &str = "CUDA";

/// The first driver that shows a process several MIG instances, by NVIDIA's MIG user guide.
const FIRST_RELEASE_WITH_SEVERAL_INSTANCES: u32 = 570;

pub(super) fn apply(visibility: &mut Visibility) {
    if !visibility.machine.devices.iter().any(|device| device.is_from(Vendor::Nvidia)) {
        return;
    }
    let open = access::apply(visibility, Vendor::Nvidia, READERS);
    let ordered = apply_order(visibility, open);
    let listed = apply_mask(visibility, &ordered);
    let shown = apply_mig_limits(visibility, listed);
    if visibility.cuda_is_estimated {
        let message = "CUDA puts first the model that it thinks fastest, by a rule that is not \
            published, so the CUDA numbers here are estimates and may differ from nvidia-smi's";
        let problem = Problem::new("cuda_order_estimated", Severity::Warning, message.to_owned());
        visibility.problems.push(problem.fixed_by([Change::set(CUDA_ORDER, "PCI_BUS_ID")]));
    }
    if !visibility.cuda_fails {
        visibility.cuda = shown;
    }
}

fn apply_order<'m>(
    visibility: &mut Visibility<'m>,
    mut devices: Vec<&'m Device>,
) -> Vec<&'m Device> {
    let value = visibility.environment.get(CUDA_ORDER).map(str::to_owned);
    devices.sort_by_key(|device| device.gpu.pci);
    match value.as_deref() {
        Some("PCI_BUS_ID") => {}
        None | Some("FASTEST_FIRST") => {
            let model = |device: &Device| (device.pci_device_id, device.gpu.arch.clone());
            if devices.windows(2).any(|pair| model(pair[0]) != model(pair[1])) {
                visibility.cuda_is_estimated = true;
                devices.sort_by_key(|device| Reverse(speed_estimate(device)));
            }
        }
        Some(other) => {
            visibility.cuda_fails = true;
            let message = format!(
                "{CUDA_ORDER}={other:?} makes CUDA fail to start. It takes PCI_BUS_ID or FASTEST_FIRST"
            );
            let problem = Problem::new("cuda_order_malformed", Severity::Error, message);
            visibility.problems.push(problem.fixed_by([Change::set(CUDA_ORDER, "PCI_BUS_ID")]));
        }
    }
    visibility.steps.push(Step { value, ..Step::new(CUDA_ORDER, READERS, &devices) });
    devices
}

/// Ranks GPUs by compute capability, then by SM count. The MIG instances of one GPU rank equal, and
/// so stay together.
fn speed_estimate(device: &Device) -> (Option<u32>, Option<u32>) {
    let capability =
        device.gpu.arch.as_ref().and_then(|arch| arch.strip_prefix("sm_")?.parse().ok());
    (capability, device.gpu.compute_units.filter(|_| device.mig.is_none()))
}

fn apply_mask<'m>(visibility: &mut Visibility<'m>, ordered: &[&'m Device]) -> Vec<&'m Device> {
    let mut step = Step::new(CUDA_MASK, READERS, ordered);
    if let Some(value) = visibility.environment.get(CUDA_MASK).map(str::to_owned) {
        let reading = cuda_mask::read(&value, ordered);
        visibility.cuda_fails |= reading.fails();
        visibility.cuda_is_estimated &= !cuda_mask::is_uuid(&value) && !reading.selected.is_empty();
        if visibility.cuda_is_estimated && reading.selected.len() < ordered.len() {
            let reason = format!(
                "it is not certain which of these different models {CUDA_MASK}={value:?} selects; \
                 set {CUDA_ORDER}=PCI_BUS_ID, or list UUIDs"
            );
            visibility.withhold(ordered, &[], &reason);
        }
        visibility.withhold(ordered, &reading.selected, &advice::hidden_by(CUDA_MASK, &value));
        (step.value, step.entries, step.left) = (Some(value), reading.entries, reading.selected);
        visibility.problems.extend(advice::about_mask(&step, ordered));
    }
    visibility.steps.push(step.clone());
    step.left
}

fn apply_mig_limits<'m>(
    visibility: &mut Visibility<'m>,
    mut devices: Vec<&'m Device>,
) -> Vec<&'m Device> {
    if devices.iter().all(|device| device.mig.is_none()) {
        return devices;
    }
    let release = visibility.machine.nvidia_driver.and_then(|driver| driver.release);
    let remark = if release.is_some_and(|release| release >= FIRST_RELEASE_WITH_SEVERAL_INSTANCES) {
        let mut seen = HashSet::new();
        devices.retain(|d| {
            d.mig.as_ref().is_none_or(|mig| seen.insert((d.gpu.smi, mig.gpu_instance)))
        });
        "a process gets one compute instance of each GPU instance"
    } else {
        devices.retain(|device| device.mig.is_some());
        devices.truncate(1);
        "with this driver a process gets one MIG instance, and no whole GPU beside it"
    };
    visibility
        .steps
        .push(Step { remarks: vec![remark.to_owned()], ..Step::new("MIG", READERS, &devices) });
    devices
}
