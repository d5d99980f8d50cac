//! The masks of HIP and OpenCL, as `Device::init` in CLR's `rocdevice.cpp` reads them.

use super::Outcome;
use super::mask::{self, Reading};
use crate::{Device, Environment, GpuUuid};

/// The mask in a variable, or `None` if CLR treats it as unset (`rocclr/utils/flags.cpp`).
pub(super) fn value<'e>(environment: &'e Environment, name: &str) -> Option<&'e str> {
    let value = environment.get(name)?;
    match value.trim_matches(' ').strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some("") => None,
        Some(inside_quotes) => Some(inside_quotes),
        None => Some(value),
    }
}

pub(super) fn read<'m>(value: &str, devices: &[&'m Device]) -> Reading<'m> {
    Reading::new(value, Outcome::Skipped, |entry, _| {
        let index = entry.parse::<i64>().ok();
        if let Some(index) = index.filter(|index| index.to_string() == entry) {
            mask::by_index(devices, index)
        } else if entry.trim() != entry && !entry.trim().is_empty() {
            mask::stop("there is a space before or after it")
        } else if entry.to_ascii_uppercase().starts_with("GPU-") {
            by_uuid(entry, devices)
        } else if index.is_some() {
            mask::stop("an index may have no sign and no leading zero here")
        } else {
            mask::stop_at_malformed(entry)
        }
    })
}

fn by_uuid<'m>(entry: &str, devices: &[&'m Device]) -> Outcome<'m> {
    let first_match = |prefix: &str| {
        let uuid = |device: &'m Device| device.gpu.uuid.as_ref().map_or("GPU-XX", GpuUuid::as_str);
        devices.iter().copied().find(|device| uuid(device).starts_with(prefix))
    };
    match first_match(entry) {
        Some(device) => Outcome::Selects(device),
        None if first_match(&format!("GPU-{}", entry[4..].to_ascii_lowercase())).is_some() => {
            mask::stop("a UUID needs GPU- in upper case and its digits in lower case here")
        }
        None => mask::stop(mask::NO_SUCH_UUID),
    }
}
