//! `CUDA_VISIBLE_DEVICES`, as NVIDIA's driver reads it.
//!
//! The driver is closed. These rules were observed with release 580 on one H100 and one H200, except those that
//! take several GPUs or MIG to show, which are NVIDIA's documented ones.

use super::Outcome;
use super::mask::{self, Reading};
use crate::{Device, GpuUuid};

const UUID_DIGITS: usize = 32;

/// `devices` are in CUDA's base order, with the MIG instances of a GPU next to each other.
pub(super) fn read<'m>(value: &str, devices: &[&'m Device]) -> Reading<'m> {
    // An index or the UUID of a GPU in MIG mode stands for its first instance.
    let mut whole_gpus = devices.to_vec();
    whole_gpus.dedup_by_key(|device| device.gpu.smi);
    let lists_uuids = is_uuid(value);
    Reading::new(value, Outcome::Fails, |entry, _| match (lists_uuids, is_uuid(entry)) {
        (true, true) => by_uuid(entry, devices, &whole_gpus),
        (true, false) if is_uuid(entry.trim()) => mask::stop("there is a space before it"),
        (true, false) => mask::stop("the list began with a UUID, so every entry must be one"),
        (false, true) => mask::stop("the list began with an index, so every entry must be one"),
        (false, false) => match leading_integer(entry) {
            Some(index) => mask::by_index(&whole_gpus, index.into()),
            None if is_uuid(&entry.trim().to_ascii_uppercase()) => mask::stop(
                "a UUID must start with GPU- or MIG- in upper case, with no space before",
            ),
            None => mask::stop_at_malformed(entry),
        },
    })
}

pub(super) fn is_uuid(entry: &str) -> bool {
    entry.starts_with("GPU-") || entry.starts_with("MIG-")
}

fn by_uuid<'m>(entry: &str, devices: &[&'m Device], whole_gpus: &[&'m Device]) -> Outcome<'m> {
    let parent = |device: &'m Device| device.mig.as_ref().and_then(|mig| mig.parent.as_ref());
    // The older name of an instance: MIG-GPU-<uuid>/<GPU instance>/<compute instance>.
    if let Some((digits, ids)) = entry.strip_prefix("MIG-GPU-").and_then(|e| e.split_once('/')) {
        return mask::by_unique_uuid(devices, |device| {
            device.mig.as_ref().is_some_and(|mig| {
                let own_ids = mig.gpu_instance.zip(mig.compute_instance);
                starts_with(mig.parent.as_ref(), digits)
                    && own_ids.is_some_and(|(gpu, compute)| format!("{gpu}/{compute}") == ids)
            })
        });
    }
    let digits = &entry[4..];
    if let Some(first) = whole_gpus.iter().find(|device| starts_with(parent(device), digits)) {
        return Outcome::Selects(first);
    }
    mask::by_unique_uuid(devices, |device| starts_with(device.gpu.uuid.as_ref(), digits))
}

/// Dashes and letter case do not matter, nor does anything after the last digit of a whole UUID.
fn starts_with(uuid: Option<&GpuUuid>, digits: &str) -> bool {
    let plain = |text: &str| -> String {
        text.chars()
            .filter(|c| *c != '-')
            .take(UUID_DIGITS)
            .map(|c| c.to_ascii_lowercase())
            .collect()
    };
    let prefix = plain(digits);
    !digits.is_empty() && uuid.is_some_and(|uuid| plain(uuid.digits()).starts_with(&prefix))
}

/// `strtoul` with base 10, stored in 32 bits. What follows the digits is ignored.
fn leading_integer(entry: &str) -> Option<i32> {
    let (negative, rest) = mask::split_sign(entry.trim_start_matches(mask::is_c_space));
    let digits = rest.split(|c: char| !c.is_ascii_digit()).next().filter(|d| !d.is_empty())?;
    let value = digits.parse::<u64>().map(|n| if negative { n.wrapping_neg() } else { n });
    Some(value.unwrap_or(u64::MAX) as i32)
}
