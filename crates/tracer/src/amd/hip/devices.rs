//! Maps HIP devices to HSA agents. We ask HIP itself, since its rules for `HIP_VISIBLE_DEVICES`
//! differ between versions.

use std::env;

use super::super::Runtime;
use super::Functions;
use crate::log::Device;
use crate::system::text_in;

/// The log's device id for each HIP ordinal.
pub fn describe(hip: &Functions, runtime: &Runtime) -> Vec<Option<u32>> {
    let devices: Vec<_> = runtime.agents.iter().map(|agent| &agent.device).collect();
    let mask = env::var("HIP_VISIBLE_DEVICES").or_else(|_| env::var("CUDA_VISIBLE_DEVICES")).ok();
    let mut count = 0;
    (hip.device_count)(&mut count);
    let describe = |ordinal: i32| {
        let (mut bus_id, mut uuid) = ([0; 32], [0; 16]);
        (hip.bus_id)(&mut bus_id, 32, ordinal);
        (hip.uuid)(&mut uuid, ordinal);
        identify(
            &devices,
            &text_in(&bus_id),
            &text_in(&uuid),
            mask.as_deref(),
            ordinal.cast_unsigned(),
        )
    };
    (0..count).map(describe).collect()
}

fn identify(
    devices: &[&Device],
    bus_id: &str,
    uuid: &str,
    mask: Option<&str>,
    ordinal: u32,
) -> Option<u32> {
    // Older versions of HIP always print 0 as the PCI function.
    let slot = bus_id.split('.').next()?;
    let fits = |device: &&&Device| {
        let (bus, number) = (device.location >> 8 & 0xff, device.location >> 3 & 0x1f);
        slot == format!("{:04x}:{bus:02x}:{number:02x}", device.domain)
    };
    let mut candidates: Vec<_> = devices.iter().filter(fits).collect();
    if candidates.len() > 1 && uuid.len() == 16 {
        candidates.retain(|device| device.uuid.ends_with(uuid));
    }
    if let [only] = candidates[..] {
        return Some(only.id);
    }
    // Partitions may share both the PCI address and the UUID. Then only the mask tells them apart.
    let mut positions = Vec::new();
    for position in
        mask.unwrap_or("").trim_matches('"').split(',').map_while(|entry| entry.parse().ok())
    {
        if !positions.contains(&position) {
            positions.push(position);
        }
    }
    let position =
        if mask.is_some() { *positions.get(ordinal as usize)? } else { ordinal as usize };
    devices.get(position).filter(|device| candidates.contains(device)).map(|device| device.id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partitions_that_share_address_and_uuid_are_told_apart_by_the_mask() {
        let device =
            |id, location| Device { id, location, uuid: "GPU-XX".into(), ..Device::default() };
        let devices = [&device(0, 0xe300), &device(1, 0x0200), &device(2, 0x0201)];
        assert_eq!(identify(&devices, "0000:e3:00.0", "", Some("2,0"), 1), Some(0));
        assert_eq!(identify(&devices, "0000:02:00.0", "", None, 1), Some(1));
        assert_eq!(identify(&devices, "0000:02:00.0", "", Some("1,1,2"), 1), Some(2));
        assert_eq!(identify(&devices, "0000:02:00.0", "", Some("GPU-ab"), 0), None);
    }
}
