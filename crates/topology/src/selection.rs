//! The GPUs chosen for a program, and the variables that make every runtime show exactly those.

use crate::environment::{CUDA_MASK, CUDA_ORDER, HIP_MASK, OPENCL_MASK, ROCR_MASK, mask_of};
use crate::visibility::{names, position, same_devices};
use crate::{
    Access, Candidate, Change, Device, Environment, GpuUuid, Machine, SelectError, Selector,
    Severity, Vendor, Visibility,
};

/// A mask that hides all GPUs in every runtime. An empty value would not do: HIP before 5.6 treats
/// it as unset.
const NO_GPU: &str = "-1";

/// The GPUs that a selector picks from those that a process was granted.
#[derive(Clone, Debug)]
pub struct Selection<'m> {
    /// In the order in which the program will number them.
    pub devices: Vec<&'m Device>,
    /// What to change in the environment that the selection was made in.
    pub changes: Vec<Change>,
    /// What the user should know before the program starts.
    pub warnings: Vec<String>,
    machine: &'m Machine,
}

impl<'m> Selection<'m> {
    /// Picks GPUs of `machine`. Numbers such as `hip:1` are those that hold in `environment`.
    pub fn new(
        machine: &'m Machine,
        environment: &Environment,
        selector: &Selector,
    ) -> Result<Self, SelectError> {
        let before = Visibility::new(machine, environment);
        if before.cuda_is_estimated && selector.uses_cuda_numbers() {
            return Err(SelectError::Unattainable(format!(
                "CUDA's numbers for these different models are not certain; select by smi:N or \
                 UUID, or set {CUDA_ORDER}=PCI_BUS_ID"
            )));
        }
        // `all` and `local-rank` keep the order that the scheduler gave.
        let mut offered: Vec<_> = machine.devices.iter().collect();
        let is_stacked = before.problems.iter().any(|problem| problem.code == "masks_stacked");
        let amd_order = if is_stacked { &before.hsa } else { &before.hip };
        let order = [&amd_order[..], &before.cuda].concat();
        offered.sort_by_key(|device| position(&order, device).unwrap_or(usize::MAX));
        let candidates: Vec<_> = offered
            .iter()
            .map(|device| Candidate {
                withheld: before.withheld(device),
                ..before.view(device).candidate()
            })
            .collect();
        let places = selector.select(&candidates, environment.local_rank())?;
        let devices: Vec<_> = places.into_iter().map(|at| offered[at]).collect();

        let changes = changes_for(machine, &devices, |device| device.access == Access::Open);
        let after = Visibility::new(machine, &environment.with(&changes));
        let mismatches =
            after.problems.iter().filter(|problem| problem.code == "override_mismatch");
        let mut warnings: Vec<_> = mismatches.map(|problem| problem.message.clone()).collect();
        if let Some(rank) = environment.local_rank().filter(|_| selector.is_by_local_rank()) {
            // A single GPU is most likely one that the scheduler set aside for this rank.
            let count = selector.select_for_all_ranks(&candidates)?.len();
            if count > 1 && rank as usize >= count {
                let sharer = rank as usize % count;
                warnings.push(format!(
                    "there are {count} GPUs, so local rank {rank} shares one with rank {sharer}"
                ));
            }
        }
        let selection = Self { devices, changes, warnings, machine };
        selection.verify(&after)?;
        Ok(selection)
    }

    /// What confines a container or service to the selection.
    pub fn confinement(&self) -> Result<Confinement, SelectError> {
        let mut confinement = Confinement {
            changes: changes_for(self.machine, &self.devices, |d| {
                position(&self.devices, d).is_some()
            }),
            ..Confinement::default()
        };
        for device in &self.devices {
            let unknown = || {
                SelectError::Unattainable(format!(
                    "the device file of {} is unknown; rocminfo does not print it, so use the KFD topology folder",
                    device.short_name()
                ))
            };
            if device.is_from(Vendor::Amd) {
                let minor = device.gpu.render_minor.ok_or_else(unknown)?;
                confinement.amd_files.push(format!("/dev/dri/renderD{minor}"));
            } else {
                confinement.nvidia_uuids.extend(device.gpu.uuid.clone());
            }
        }
        if !confinement.amd_files.is_empty() {
            confinement.amd_files.insert(0, "/dev/kfd".to_owned());
        }
        confinement.nvidia_files = nvidia_files(&of_vendor(&self.devices, Vendor::Nvidia));
        Ok(confinement)
    }

    /// Checks the result, since masks cannot overcome file permissions or the limits of MIG.
    fn verify(&self, after: &Visibility) -> Result<(), SelectError> {
        let (amd, nvidia) =
            (of_vendor(&self.devices, Vendor::Amd), of_vendor(&self.devices, Vendor::Nvidia));
        let runtimes = [
            ("HSA", &after.hsa, &amd),
            ("HIP", &after.hip, &amd),
            ("OpenCL", &after.opencl, &amd),
            ("CUDA", &after.cuda, &nvidia),
        ];
        let Some((runtime, shown, wanted)) =
            runtimes.iter().find(|(_, shown, wanted)| !same_devices(shown, wanted))
        else {
            return Ok(());
        };
        let error = after.problems.iter().find(|problem| problem.severity == Severity::Error);
        let limit = after
            .steps
            .iter()
            .rev()
            .find_map(|step| step.remarks.last().filter(|_| step.readers.contains(runtime)));
        let cause = error.map(|problem| &problem.message).or(limit);
        let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        Err(SelectError::Unattainable(format!(
            "{runtime} would show {} and not {}{cause}",
            names(shown),
            names(wanted)
        )))
    }
}

/// The device files that a [`Selection`] needs, and the variables to set where only those files can
/// be opened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Confinement {
    /// `/dev/kfd` and the render nodes, if AMD GPUs are selected.
    pub amd_files: Vec<String>,
    /// The NVIDIA GPUs, as NVIDIA's container toolkit names them.
    pub nvidia_uuids: Vec<GpuUuid>,
    /// The NVIDIA device files. `None` if files alone cannot select the GPUs, as with MIG.
    pub nvidia_files: Option<Vec<String>>,
    /// The variables that put the GPUs in the selected order inside the container.
    pub changes: Vec<Change>,
}

/// ROCr's mask covers HSA, HIP and OpenCL. Unlike HIP's mask, it accepts UUIDs in every release.
fn changes_for(
    machine: &Machine,
    selected: &[&Device],
    can_open: impl Fn(&Device) -> bool,
) -> Vec<Change> {
    let all: Vec<_> = machine.devices.iter().collect();
    let mut all_amd = of_vendor(&all, Vendor::Amd);
    let has_amd = !all_amd.is_empty();
    let has_nvidia = machine.nvidia_driver.is_some();
    all_amd.retain(|device| can_open(device));
    let or_none = |mask: String| if mask.is_empty() { NO_GPU.to_owned() } else { mask };

    let mut changes = Vec::new();
    let amd = of_vendor(selected, Vendor::Amd);
    if has_amd {
        let entries = amd.iter().filter_map(|device| match device.unique_uuid(&all_amd) {
            Some(uuid) => Some(uuid.to_string()),
            None => position(&all_amd, device).map(|index| index.to_string()),
        });
        changes.push(Change::set(ROCR_MASK, or_none(mask_of(entries))));
        // Left unset, HIP would read the mask that is meant for CUDA.
        let hip_mask = has_nvidia.then(|| or_none(mask_of(0..amd.len())));
        changes.push(Change { name: HIP_MASK.to_owned(), value: hip_mask });
        changes.push(Change::unset(OPENCL_MASK));
    }
    let nvidia = of_vendor(selected, Vendor::Nvidia);
    let uuids = nvidia.iter().filter_map(|device| device.gpu.uuid.as_ref());
    changes.push(Change {
        name: CUDA_MASK.to_owned(),
        value: has_nvidia.then(|| or_none(mask_of(uuids))),
    });
    changes
}

fn nvidia_files(devices: &[&Device]) -> Option<Vec<String>> {
    let shared = ["/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"];
    let shared =
        shared.into_iter().filter(|_| !devices.is_empty()).map(|file| Some(file.to_owned()));
    let own = devices
        .iter()
        .map(|d| Some(format!("/dev/nvidia{}", d.nvidia_minor.filter(|_| d.mig.is_none())?)));
    shared.chain(own).collect()
}

fn of_vendor<'m>(devices: &[&'m Device], vendor: Vendor) -> Vec<&'m Device> {
    devices.iter().copied().filter(|device| device.is_from(vendor)).collect()
}
