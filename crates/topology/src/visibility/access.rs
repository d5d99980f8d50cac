//! The first filter: whether the process may open a GPU at all.

use super::{Problem, Severity, Step, Visibility};
use crate::{Access, Device, Source, Vendor};

/// The vendor's GPUs that can be opened.
pub(super) fn apply<'m>(
    visibility: &mut Visibility<'m>,
    vendor: Vendor,
    readers: &'static str,
) -> Vec<&'m Device> {
    let machine = visibility.machine;
    let (open, closed): (Vec<_>, Vec<_>) = machine
        .devices
        .iter()
        .filter(|device| device.is_from(vendor))
        .partition(|device| device.access == Access::Open);
    let mut step = Step::new("Device files and cgroups", readers, &open);
    for device in closed {
        let file = device.gpu.render_minor.map(|minor| format!("/dev/dri/renderD{minor}"));
        let reason = describe(device.access, file.as_deref().unwrap_or("its KFD node"));
        step.remarks.push(format!("{}: {reason}", device.short_name()));
        if device.access == Access::NoPermission {
            fail_rocm(visibility, Access::NoPermission, &reason);
        }
        visibility.withheld.push((device, reason));
    }
    if vendor == Vendor::Amd && machine.kfd_access != Access::Open {
        let reason = describe(machine.kfd_access, "/dev/kfd");
        fail_rocm(visibility, machine.kfd_access, &reason);
        step.remarks.push(reason);
    }
    if machine.source != Source::ThisHost {
        step.remarks.push("the GPUs of a saved topology are assumed to be accessible".to_owned());
    }
    visibility.steps.push(step);
    open
}

fn describe(access: Access, file: &str) -> String {
    match access {
        Access::Open => format!("{file} can be opened"),
        Access::DeniedByCgroup => format!("a device cgroup denies {file}"),
        Access::Missing => format!("{file} is missing"),
        Access::NoPermission => format!("this user may not open {file}"),
        Access::NoMigInstance => "it is in MIG mode and has no instance".to_owned(),
    }
}

fn fail_rocm(visibility: &mut Visibility, access: Access, reason: &str) {
    let cure = if access == Access::NoPermission {
        "Join the group that owns the file, usually render or video, and log in again. To keep one \
         GPU from a job, use a device cgroup and not file permissions"
    } else {
        "Give the container or job /dev/kfd as well as the render nodes"
    };
    if !visibility.rocm_fails {
        let message = format!("{reason}, so ROCm starts on no GPU. {cure}");
        visibility.problems.push(Problem::new("device_access", Severity::Error, message));
    }
    visibility.rocm_fails = true;
}
