//! The properties of a visible GPU that its runtime matches code against.

use wavetap_codeobj::{AmdDevice, AmdTarget, CudaDevice, CudaTarget, Device, Variables, Version};
use wavetap_topology::{DeviceView, Machine};

/// `None` if the GPU's architecture is not known.
pub fn describe(
    view: &DeviceView,
    machine: &Machine,
    hip_versions: Option<[Version; 2]>,
    variables: Variables,
) -> Option<Device> {
    let text = |name| variables(name).unwrap_or_default().to_string_lossy().into_owned();
    let is_on = |name| text(name) == "true" || text(name).parse().is_ok_and(|n: i64| n != 0);
    let target = view.target()?;
    if let Some(target) = AmdTarget::parse(&target) {
        let force_spirv = is_on("HIP_FORCE_SPIRV_CODEOBJECT");
        return Some(Device::Amd(AmdDevice { target, hip_versions, force_spirv }));
    }
    // NVIDIA's forward compatibility package puts a newer compiler over the kernel's driver.
    let is_upgraded = text("LD_LIBRARY_PATH").contains("/compat");
    let release = machine.nvidia_driver.as_ref().and_then(|driver| driver.release);
    Some(Device::Nvidia(CudaDevice {
        capability: CudaTarget::parse(&target)?.capability,
        driver: release.filter(|_| !is_upgraded).and_then(CudaDevice::driver_of_release),
        force_ptx: is_on("CUDA_FORCE_PTX_JIT"),
        disable_ptx: is_on("CUDA_DISABLE_PTX_JIT"),
    }))
}
