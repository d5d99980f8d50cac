//! Every number that a GPU goes by.

use std::mem::MaybeUninit;
use std::ptr;

use wavetap_topology::{Access, Device, DeviceView, Vendor, Visibility};

use crate::ffi::{output, required};
use crate::machine::{Gpu, Machine, hidden_by};
use crate::status::*;

/// A way of numbering GPUs. No numbering is 0, so an uninitialised value is refused.
pub type Numbering = u32;

/// The folder in /sys/class/kfd/kfd/topology/nodes. CPU nodes come first.
pub const WAVETAP_KFD_NODE: Numbering = 1;
/// KFD's `gpu_id`, a hash. rocm-smi calls it GUID.
pub const WAVETAP_KFD_GPU_ID: Numbering = 2;
/// `HSA_AGENT_INFO_NODE`, and rocprof's `gpu-id` from ROCm 5.4.
pub const WAVETAP_RUNTIME_NODE: Numbering = 3;
/// rocprofiler-sdk's `logical_node_id`, which is rocprofv3's "Agent N".
pub const WAVETAP_LOGICAL_NODE: Numbering = 4;
/// rocprofiler-sdk's `logical_node_type_id`, and `:device=` in PAPI's rocp_sdk. No mask applies.
pub const WAVETAP_LOGICAL_GPU: Numbering = 5;
/// rocminfo's "Agent N". It counts from 1, CPUs first.
pub const WAVETAP_HSA_AGENT: Numbering = 6;
/// The index among HSA's GPU agents, and `:device=` in PAPI's rocm.
pub const WAVETAP_HSA_GPU: Numbering = 7;
/// HIP's device number.
pub const WAVETAP_HIP: Numbering = 8;
/// The device index on ROCm's OpenCL platform.
pub const WAVETAP_OPENCL: Numbering = 9;
/// CUDA's device number.
pub const WAVETAP_CUDA: Numbering = 10;
/// The index in rocm-smi, amd-smi or nvidia-smi.
pub const WAVETAP_SMI: Numbering = 11;
/// The N of /dev/dri/renderDN.
pub const WAVETAP_RENDER_MINOR: Numbering = 12;
/// The N of /dev/dri/cardN.
pub const WAVETAP_DRM_CARD: Numbering = 13;
/// The N of /dev/nvidiaN.
pub const WAVETAP_NVIDIA_MINOR: Numbering = 14;

/// What a failed call stores in place of a number, an id or an index.
pub const WAVETAP_NO_NUMBER: u32 = 0xffff_ffff;

/// Why a GPU of the right vendor can lack a number.
#[derive(Clone, Copy)]
enum Absence {
    /// The runtime does not show the GPU.
    Masked,
    /// The process cannot open the GPU, or else a saved topology lacks the number.
    Unreachable,
    Unrecorded,
}

struct Rule {
    numbering: Numbering,
    name: &'static str,
    vendor: Option<Vendor>,
    absence: Absence,
    number: fn(&Visibility, &DeviceView) -> Option<u32>,
}

fn rules() -> [Rule; 14] {
    use Absence::{Masked, Unreachable, Unrecorded};
    let (amd, nvidia) = (Some(Vendor::Amd), Some(Vendor::Nvidia));
    let rule = |numbering, name, vendor, absence, number| Rule {
        numbering,
        name,
        vendor,
        absence,
        number,
    };
    [
        rule(WAVETAP_KFD_NODE, "KFD node", amd, Unrecorded, |_, v| Some(v.device.gpu.kfd_node?.0)),
        rule(WAVETAP_KFD_GPU_ID, "KFD gpu_id", amd, Unrecorded, |_, v| {
            Some(v.device.gpu.kfd_gpu_id?.0)
        }),
        rule(WAVETAP_RUNTIME_NODE, "runtime node", amd, Unreachable, |_, v| {
            Some(v.device.runtime_node?.0)
        }),
        rule(WAVETAP_LOGICAL_NODE, "logical node", amd, Unreachable, |_, v| {
            Some(v.device.logical_node?.0)
        }),
        rule(WAVETAP_LOGICAL_GPU, "logical GPU", amd, Unreachable, |all, v| {
            place(all.machine.devices.iter().filter(|device| device.logical_node.is_some()), v)
        }),
        rule(WAVETAP_HSA_AGENT, "HSA agent", amd, Masked, |_, v| Some(v.hsa_agent?.0)),
        rule(WAVETAP_HSA_GPU, "HSA GPU", amd, Masked, |all, v| place(all.hsa.iter().copied(), v)),
        rule(WAVETAP_HIP, "HIP device", amd, Masked, |_, v| Some(v.hip?.0)),
        rule(WAVETAP_OPENCL, "OpenCL device", amd, Masked, |_, v| Some(v.opencl?.0)),
        rule(WAVETAP_CUDA, "CUDA device", nvidia, Masked, |_, v| Some(v.cuda?.0)),
        rule(WAVETAP_SMI, "SMI index", None, Unreachable, |_, v| Some(v.device.gpu.smi?.0)),
        rule(WAVETAP_RENDER_MINOR, "render node", amd, Unrecorded, |_, v| {
            Some(v.device.gpu.render_minor?.0)
        }),
        rule(WAVETAP_DRM_CARD, "DRM card", amd, Unrecorded, |_, v| v.device.drm_card),
        rule(WAVETAP_NVIDIA_MINOR, "NVIDIA minor", nvidia, Unrecorded, |_, v| {
            v.device.nvidia_minor
        }),
    ]
}

fn place<'d>(mut devices: impl Iterator<Item = &'d Device>, view: &DeviceView) -> Option<u32> {
    devices.position(|device| ptr::eq(device, view.device))?.try_into().ok()
}

impl Rule {
    fn apply(&self, visibility: &Visibility, view: &DeviceView) -> Outcome<u32> {
        let (gpu, name) = (view.device.short_name(), self.name);
        let fail = |status, why| Err(Failure::new(status, format!("{gpu} has no {name}: {why}")));
        if self.vendor.is_some_and(|vendor| !view.device.is_from(vendor)) {
            return fail(WAVETAP_NOT_APPLICABLE, "it is from another vendor");
        }
        if self.numbering == WAVETAP_CUDA && visibility.cuda_is_estimated {
            let why = "CUDA's order of different models is not published; \
                set CUDA_DEVICE_ORDER=PCI_BUS_ID, or find the GPU by its UUID";
            return fail(WAVETAP_UNKNOWN, why);
        }
        let hidden = || fail(WAVETAP_HIDDEN, hidden_by(visibility, view).unwrap_or("it is masked"));
        match ((self.number)(visibility, view), self.absence) {
            (Some(number), _) => Ok(number),
            (None, Absence::Masked) => hidden(),
            (None, Absence::Unreachable) if view.device.access != Access::Open => hidden(),
            (None, _) => fail(WAVETAP_UNKNOWN, "the machine's topology does not give it"),
        }
    }
}

/// A GPU's number in each numbering, or why it has none.
pub(crate) struct Numbers(Vec<(Numbering, Outcome<u32>)>);

impl Numbers {
    pub fn new(visibility: &Visibility, view: &DeviceView) -> Self {
        Self(rules().map(|rule| (rule.numbering, rule.apply(visibility, view))).into())
    }

    fn get(&self, numbering: Numbering) -> Outcome<u32> {
        let found = self.0.iter().find(|(each, _)| *each == numbering);
        found.ok_or_else(|| no_such(numbering))?.1.clone()
    }
}

fn no_such(numbering: Numbering) -> Failure {
    Failure::invalid(format!("there is no numbering {numbering}"))
}

fn find(machine: &Machine, numbering: Numbering, number: u32) -> Outcome<&Gpu> {
    let rule = rules().into_iter().find(|rule| rule.numbering == numbering);
    let wanted = format!("{} {number}", rule.ok_or_else(|| no_such(numbering))?.name);
    let has_it = |gpu: &Gpu| gpu.numbers.get(numbering).is_ok_and(|own| own == number);
    machine.only(&wanted, has_it).map_err(|failure| {
        // The wanted GPU may be one whose number is unknown.
        let mut others = machine.gpus.iter().filter_map(|gpu| gpu.numbers.get(numbering).err());
        let unknown = others.find(|other| other.status == WAVETAP_UNKNOWN);
        unknown.filter(|_| failure.status == WAVETAP_NOT_FOUND).unwrap_or(failure)
    })
}

/// Gets a GPU's number in one numbering. If it has none, returns `WAVETAP_HIDDEN`,
/// `WAVETAP_UNKNOWN` or `WAVETAP_NOT_APPLICABLE`.
#[unsafe(no_mangle)]
pub extern "C" fn wavetap_gpu_number(
    gpu: Option<&Gpu>,
    numbering: Numbering,
    number: Option<&mut MaybeUninit<u32>>,
) -> Status {
    guard(|| {
        let number = output(number, WAVETAP_NO_NUMBER)?;
        *number = required(gpu, "gpu")?.numbers.get(numbering)?;
        Ok(())
    })
}

/// Finds the GPU that has a number, or returns `WAVETAP_NOT_FOUND`, `WAVETAP_AMBIGUOUS` or
/// `WAVETAP_UNKNOWN`.
#[unsafe(no_mangle)]
pub extern "C" fn wavetap_gpu_from_number(
    machine: Option<&Machine>,
    numbering: Numbering,
    number: u32,
    gpu: Option<&mut MaybeUninit<*const Gpu>>,
) -> Status {
    guard(|| {
        let gpu = output(gpu, ptr::null())?;
        *gpu = find(required(machine, "machine")?, numbering, number)?;
        Ok(())
    })
}

/// `wavetap_gpu_from_number` and then `wavetap_gpu_number`, in one call.
#[unsafe(no_mangle)]
pub extern "C" fn wavetap_convert_number(
    machine: Option<&Machine>,
    from: Numbering,
    number: u32,
    to: Numbering,
    converted: Option<&mut MaybeUninit<u32>>,
) -> Status {
    guard(|| {
        let converted = output(converted, WAVETAP_NO_NUMBER)?;
        *converted = find(required(machine, "machine")?, from, number)?.numbers.get(to)?;
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use wavetap_topology::Environment;

    use super::*;

    #[test]
    fn a_guess_at_cudas_order_is_not_given_as_a_number() {
        let cuda_numbers = |archs: [&str; 2]| {
            let devices = archs.map(|arch| {
                let mut device = Device::default();
                (device.gpu.vendor, device.gpu.arch) = (Some(Vendor::Nvidia), Some(arch.into()));
                device
            });
            let machine =
                wavetap_topology::Machine { devices: devices.into(), ..Default::default() };
            let visibility = Visibility::new(&machine, &Environment::default());
            let number = |view| Numbers::new(&visibility, &view).get(WAVETAP_CUDA);
            visibility.views().map(|view| number(view).map_err(|it| it.status)).collect::<Vec<_>>()
        };
        assert_eq!(cuda_numbers(["sm_90", "sm_90"]), [Ok(0), Ok(1)]);
        assert_eq!(cuda_numbers(["sm_80", "sm_90"]), [Err(WAVETAP_UNKNOWN); 2]);
    }
}
