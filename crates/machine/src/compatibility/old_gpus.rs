//! GPUs from before Vega, whose doorbells the HSA runtime no longer drives from ROCm 7.0 on.

use wavetap_codeobj::Version;
use wavetap_topology::{Access, Device, Machine};

use super::mixed_node::{Harm, release_name};

const DROPPED_IN: Version = Version(7, 0);
/// The runtime began to skip such GPUs in April 2026, so no earlier release does.
const MAY_SKIP_THEM_FROM: Version = Version(7, 13);

/// The real architecture decides, whatever `HSA_OVERRIDE_GFX_VERSION` says.
fn old_arch(device: &Device) -> Option<&str> {
    let is_old =
        |arch: &&str| arch.len() == 6 && ["gfx7", "gfx8"].iter().any(|it| arch.starts_with(it));
    device.gpu.arch.as_deref().filter(is_old)
}

/// If this HIP may not support `device`: whether that is certain, and a clause that says why.
pub fn refusal(device: &Device, hip_versions: Option<[Version; 2]>) -> Option<(bool, String)> {
    let arch = old_arch(device)?;
    let Some(versions) = hip_versions else {
        return Some((false, format!("only ROCm 6.4 and earlier support {arch}")));
    };
    let hip = release_name(versions);
    let reason = format!("HIP {hip} has dropped {arch}: use ROCm 6.4 or earlier for this GPU");
    (versions[0] >= DROPPED_IN).then_some((true, reason))
}

/// How a dropped GPU breaks all the others. The runtime opens it even if a visibility variable
/// hides it.
pub fn harm(machine: &Machine, hip_versions: Option<[Version; 2]>) -> Option<Harm> {
    let versions = hip_versions.filter(|[oldest, _]| *oldest >= DROPPED_IN)?;
    let mut opened = machine.devices.iter().filter(|device| device.access == Access::Open);
    let (device, arch) = opened.find_map(|device| Some((device, old_arch(device)?)))?;
    let is_certain = versions[1] < MAY_SKIP_THEM_FROM;
    let releases = if is_certain { "" } else { ", in some releases," };
    Some(Harm {
        culprit: format!("{} ({arch})", device.short_name()),
        is_certain,
        remedy: Some(
            "No environment variable can hide that GPU: keep its render node out of the program's \
             container or cgroup, or use ROCm 6.4.",
        ),
        rule: format!(
            "HIP {}{releases} does not start beside a GPU that it has dropped",
            release_name(versions)
        ),
    })
}
