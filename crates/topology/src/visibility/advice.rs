//! Finds masks that do not do what they seem to say, and works out what was meant.

use super::{Outcome, Problem, Severity, Step, Visibility, mask, names, position, same_devices};
use crate::environment::{CUDA_MASK, HIP_MASK, OPENCL_MASK, ROCR_MASK, mask_of};
use crate::{Change, Device, Vendor};

pub(super) fn hidden_by(name: &str, value: &str) -> String {
    format!(
        "{name}={value:?} hides it; if that is your own setting and not a scheduler's, unset it"
    )
}

/// What is wrong with the mask of `step`, which chose among `devices`.
pub(super) fn about_mask(step: &Step, devices: &[&Device]) -> Option<Problem> {
    let (name, value, readers) = (&step.filter, step.value.as_deref()?, step.readers);
    if devices.is_empty() {
        return None;
    }
    if matches!(value, "" | "-1" | "NoDevFiles") {
        let message = format!("{name}={value:?} hides every GPU from {readers}");
        // People and Slurm write the other two values on purpose. An empty value is often an
        // accident.
        let severity = if value.is_empty() { Severity::Warning } else { Severity::Info };
        return Some(
            Problem::new("mask_hides_all", severity, message).fixed_by([Change::unset(name)]),
        );
    }
    let meant = meant_by(value, devices);
    let spoiler = step.entries.iter().zip(1..).find_map(|(entry, number)| {
        let at = format!("entry {number} of {name}, {:?},", entry.text);
        match &entry.outcome {
            Outcome::Fails(why) => {
                Some((Severity::Error, format!("{at} makes {readers} fail to start: {why}")))
            }
            Outcome::Stops(why) => {
                let left = names(&step.left);
                Some((
                    Severity::Warning,
                    format!("{at} ends the list: {why}. That leaves {left} for {readers}"),
                ))
            }
            _ => None,
        }
    });
    let (severity, message) = spoiler.or_else(|| {
        // CUDA reads the 0 of "0-3" and ignores the rest.
        let message = format!(
            "{name}={value:?} gives {readers} only {}: list each GPU, separated by commas",
            names(&step.left)
        );
        (meant.len() > step.left.len()).then_some((Severity::Warning, message))
    })?;
    Some(
        Problem::new("mask_spoiled", severity, message)
            .fixed_by([mask_for(name, &meant, devices, value)]),
    )
}

/// Whether the mask of `step` was written as if `ROCR_VISIBLE_DEVICES` had not renumbered the GPUs.
pub(super) fn about_stacked_mask(
    step: &Step,
    is_copy: bool,
    open: &[&Device],
    agents: &[&Device],
) -> Option<Problem> {
    let (name, value) = (&step.filter, step.value.as_deref()?);
    let meant = if is_copy { agents.to_vec() } else { meant_by(value, open) };
    let overshoots = meant_by(value, agents).len() < meant.len();
    let reachable = meant.iter().all(|device| position(agents, device).is_some());
    if same_devices(&step.left, &meant) || !(is_copy || overshoots && reachable) {
        return None;
    }
    let message = format!(
        "{name}={value:?} counts from 0 within what {ROCR_MASK} left ({}), so {} gets {}",
        names(agents),
        step.readers,
        names(&step.left)
    );
    let fix = mask_for(name, &meant, agents, "");
    Some(Problem::new("masks_stacked", Severity::Warning, message).fixed_by([fix]))
}

/// On a machine with both vendors, whether the mask for CUDA hides AMD GPUs too.
pub(super) fn about_shared_cuda_mask(step: &Step, agents: &[&Device]) -> Option<Problem> {
    let message = format!(
        "HIP reads {CUDA_MASK} too when {HIP_MASK} is not set, and so gets {}",
        names(&step.left)
    );
    let fix = [Change::set(HIP_MASK, mask_of(0..agents.len()))];
    (step.left.len() < agents.len())
        .then(|| Problem::new("mask_shared", Severity::Warning, message).fixed_by(fix))
}

/// Amends a fix that unsets HIP's mask, if HIP would then fall back to CUDA's mask.
pub(super) fn without_fallback(
    mut problem: Problem,
    visibility: &Visibility,
    agents: &[&Device],
) -> Problem {
    if problem.fix == [Change::unset(HIP_MASK)] && visibility.environment.get(CUDA_MASK).is_some() {
        if visibility.machine.nvidia_driver.is_some() {
            problem.fix = vec![Change::set(HIP_MASK, mask_of(0..agents.len()))];
        } else {
            problem.fix.push(Change::unset(CUDA_MASK));
        }
    }
    problem
}

/// The GPUs that a person reading `value` would expect.
fn meant_by<'m>(value: &str, devices: &[&'m Device]) -> Vec<&'m Device> {
    let mut meant = Vec::new();
    for word in value.split([',', ';', ' ', '\t', '\r', '\n', '"', '\'', '[', ']']) {
        let word = word.to_ascii_lowercase();
        let by_uuid = |device: &&Device| {
            let uuid = device.gpu.uuid.as_ref().map_or("GPU-XX", |uuid| uuid.as_str());
            word.len() > 4 && uuid.to_ascii_lowercase().starts_with(&word)
        };
        let named: Vec<_> = match (word.parse::<usize>(), mask::range(&word)) {
            (Ok(index), _) => devices.get(index).copied().into_iter().collect(),
            (_, Some((first, last))) => {
                devices.iter().copied().take(last.saturating_add(1)).skip(first).collect()
            }
            _ if word == "all" => devices.to_vec(),
            _ => devices.iter().copied().find(by_uuid).into_iter().collect(),
        };
        for device in named {
            if position(&meant, device).is_none() {
                meant.push(device);
            }
        }
    }
    meant
}

/// The change that makes the variable `name` choose `meant` among `devices`. It keeps to UUIDs if
/// the `old` value used them and they are unique.
fn mask_for(name: &str, meant: &[&Device], devices: &[&Device], old: &str) -> Change {
    if meant.is_empty() || same_devices(meant, devices) {
        return Change::unset(name);
    }
    let wants_uuids =
        old.to_ascii_uppercase().contains("GPU-") || meant.iter().any(|d| d.mig.is_some());
    let uuids: Option<Vec<_>> = meant.iter().map(|device| device.unique_uuid(devices)).collect();
    match uuids.filter(|_| wants_uuids) {
        Some(uuids) => Change::set(name, mask_of(uuids)),
        None => {
            Change::set(name, mask_of(meant.iter().filter_map(|device| position(devices, device))))
        }
    }
}

/// Reports variables that look like masks, but that the runtime in question never reads.
pub(super) fn add_unread_variables(visibility: &mut Visibility) {
    let has = |vendor| visibility.machine.devices.iter().any(|device| device.is_from(vendor));
    let (amd, nvidia) = (has(Vendor::Amd), has(Vendor::Nvidia));
    let environment = &visibility.environment;
    let hip_value = environment.get(HIP_MASK);
    let hip_sees_more = visibility.hip.len() > visibility.opencl.len();
    let has_hip_mask = hip_value.or(environment.get(CUDA_MASK)).is_some();
    for (name, value) in environment.iter() {
        let moved_to = |right: &str| {
            let is_free = environment.get(right).is_none();
            if is_free { vec![Change::set(right, value), Change::unset(name)] } else { Vec::new() }
        };
        let own_mask = if amd { ROCR_MASK } else { CUDA_MASK };
        let (severity, message, fix) = match name {
            ROCR_MASK | HIP_MASK | OPENCL_MASK if nvidia && !amd => {
                // Slurm sets every vendor's variable unless told otherwise.
                let severity = if environment.get(CUDA_MASK).is_some() {
                    Severity::Info
                } else {
                    Severity::Warning
                };
                (severity, format!("{name} does nothing on NVIDIA GPUs"), moved_to(CUDA_MASK))
            }
            CUDA_MASK
                if amd && !nvidia && hip_value.is_some_and(|hip| hip != value && hip != "\"\"") =>
            {
                let message = format!("HIP does not read {name}, because {HIP_MASK} is set");
                (Severity::Warning, message, vec![Change::unset(name)])
            }
            OPENCL_MASK if hip_sees_more && !has_hip_mask => {
                let message =
                    format!("only OpenCL reads {name}; HIP still gets {}", names(&visibility.hip));
                (Severity::Warning, message, moved_to(ROCR_MASK))
            }
            _ if is_misspelt_mask(name) && (amd || nvidia) => (
                Severity::Warning,
                format!("no GPU runtime reads {name}; use {own_mask}"),
                moved_to(own_mask),
            ),
            _ => continue,
        };
        visibility
            .problems
            .push(Problem::new("variable_not_read", severity, message).fixed_by(fix));
    }
}

/// `NVIDIA_VISIBLE_DEVICES` and `AMD_VISIBLE_DEVICES` are not typos: container runtimes read them.
fn is_misspelt_mask(name: &str) -> bool {
    matches!(
        name.split_once("_VISIBLE_"),
        Some(
            ("ROCR" | "HIP" | "CUDA", "DEVICE")
                | ("ROCM" | "ROC" | "HSA" | "GPU", "DEVICE" | "DEVICES")
        )
    )
}
