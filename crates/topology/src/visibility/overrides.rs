//! The variables that override the processor and the features that ROCr reports.

use super::{Problem, Severity, Step, Visibility, mask, rocm};
use crate::amd::models;
use crate::{Access, Change, Device, Environment, Features, Vendor};

const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";

/// Returns the GPUs of `listed` that become agents. The variables are parsed for every `open` GPU.
pub(super) fn apply<'m>(
    visibility: &mut Visibility<'m>,
    open: &[&'m Device],
    listed: &[&'m Device],
) -> Vec<&'m Device> {
    let environment = visibility.environment.clone();
    let mut step = Step::new(OVERRIDE, rocm::ALL_RUNTIMES, listed);
    step.value = environment.get(OVERRIDE).map(str::to_owned);
    let mut problems = Vec::new();
    for device in open {
        let Some((name, value)) = variable_for(&environment, device) else { continue };
        let Some(arch) = parse(value) else {
            visibility.rocm_fails = true;
            problems.push(malformed(&name, value));
            continue;
        };
        if super::position(listed, device).is_none() || device.gpu.arch.as_ref() == Some(&arch) {
            continue;
        }
        let real = device.gpu.arch.as_deref().unwrap_or("GPU");
        step.remarks.push(format!("{name} makes {} ({real}) pass for {arch}", device.short_name()));
        let unset = [Change::unset(&name)];
        if !models::runtime_knows(&arch) {
            let message = format!(
                "{name}={value} means {arch}, which ROCm does not know, so it drops the GPU"
            );
            step.left.retain(|other| !std::ptr::eq(*other, *device));
            visibility.withheld.push((device, message.clone()));
            problems
                .push(Problem::new("override_unknown", Severity::Warning, message).fixed_by(unset));
        } else if family(real) != family(&arch) {
            let message = format!(
                "{name}={value} makes {real} load code for {arch}, a different instruction set. \
                 {OVERRIDE}_<runtime node> overrides a single GPU"
            );
            problems.push(
                Problem::new("override_mismatch", Severity::Warning, message).fixed_by(unset),
            );
        }
    }
    problems.extend(unmatched_node_overrides(&environment, open));
    for problem in problems {
        if !visibility.problems.contains(&problem) {
            visibility.problems.push(problem);
        }
    }
    visibility.steps.push(step.clone());
    step.left
}

/// The processor and features that the runtime reports for `device`.
pub(super) fn target(visibility: &Visibility, device: &Device) -> (Option<String>, Features) {
    let environment = &visibility.environment;
    if !device.is_from(Vendor::Amd) {
        return (device.gpu.arch.clone(), device.features);
    }
    let overridden = variable_for(environment, device).and_then(|(_, value)| parse(value));
    let Some(arch) = overridden.or_else(|| device.gpu.arch.clone()) else {
        return (None, device.features);
    };
    let switch = |name| match environment.get(name) {
        Some("0") => Some(false),
        Some("1") => Some(true),
        _ => None,
    };
    // A feature that only the overriding processor has is reported as off.
    let pretends = device.gpu.arch.as_ref() != Some(&arch);
    let own = |state: Option<bool>| state.or(pretends.then_some(false));
    let sramecc = switch("HSA_ENABLE_SRAMECC").or(own(device.features.sramecc));
    let xnack = match switch("HSA_XNACK") {
        Some(true) => grants_xnack(visibility).then_some(true),
        Some(false) => Some(false),
        None => own(device.features.xnack),
    };
    let features = models::features(&arch, sramecc, xnack);
    (Some(arch), features)
}

/// Linux decides on xnack for the whole process, and on older processors by a module parameter.
fn grants_xnack(visibility: &Visibility) -> bool {
    let amd = visibility.machine.devices.iter().filter(|device| device.is_from(Vendor::Amd));
    amd.filter(|device| device.access == Access::Open)
        .all(|device| device.gpu.arch.as_deref().is_some_and(models::has_xnack_per_process))
}

/// The name and value of the override that applies to `device`.
fn variable_for<'e>(environment: &'e Environment, device: &Device) -> Option<(String, &'e str)> {
    let for_node = device.runtime_node.map(|node| format!("{OVERRIDE}_{node}"));
    for_node.into_iter().chain([OVERRIDE.to_owned()]).find_map(|name| {
        let value = environment.get(&name)?;
        Some((name, value))
    })
}

/// `sscanf("%u.%u.%u")` with the limits in libhsakmt's `topology.c`.
fn parse(value: &str) -> Option<String> {
    let fields =
        value.split('.').map(|field| field.trim_start_matches(mask::is_c_space).parse().ok());
    match fields.collect::<Option<Vec<u32>>>()?[..] {
        [major @ ..=63, minor @ ..=15, stepping @ ..=15] => {
            Some(models::arch_name(major, minor, stepping))
        }
        // No processor has such a version, and run together its digits could spell one that exists.
        [major @ ..=63, minor @ ..=255, stepping @ ..=255] => {
            Some(format!("gfx{major}.{minor}.{stepping}"))
        }
        _ => None,
    }
}

fn malformed(name: &str, value: &str) -> Problem {
    let message = format!(
        "{name}={value:?} makes ROCm fail to start. It takes three decimal numbers: gfx1030 is 10.3.0 and gfx90a is 9.0.10"
    );
    let digits: String = value.trim().trim_start_matches("gfx").split('.').collect();
    let meant = models::runtime_knows(&format!("gfx{digits}")).then(|| {
        let (major, rest) = digits.split_at(digits.len() - 2);
        let rest = rest.chars().filter_map(|digit| digit.to_digit(16));
        rest.fold(major.to_owned(), |version, number| format!("{version}.{number}"))
    });
    let fix = Change { name: name.to_owned(), value: meant };
    Problem::new("override_malformed", Severity::Error, message).fixed_by([fix])
}

/// `gfx103` of `gfx1031`. An override within a family is the usual way to run on an unlisted card.
fn family(arch: &str) -> &str {
    arch.get(..arch.len().saturating_sub(1)).unwrap_or(arch)
}

fn unmatched_node_overrides(environment: &Environment, open: &[&Device]) -> Vec<Problem> {
    let nodes: Vec<_> = open.iter().filter_map(|d| Some(d.runtime_node?.to_string())).collect();
    let unmatched = environment.iter().filter_map(|(name, _)| {
        let node = name.strip_prefix(OVERRIDE)?.strip_prefix('_')?;
        let message = format!(
            "{name} does nothing: the number is a runtime node, and the GPUs here are nodes {}",
            nodes.join(", ")
        );
        let is_known = nodes.iter().any(|known| known == node);
        let problem = Problem::new("variable_not_read", Severity::Warning, message);
        (!is_known).then(|| problem.fixed_by([Change::unset(name)]))
    });
    unmatched.collect()
}
