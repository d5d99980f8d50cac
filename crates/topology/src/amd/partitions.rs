//! Finds the KFD nodes that are partitions of one device.
//!
//! Depending on its version, Linux puts the partition number in the function bits of `location_id`,
//! in its bits 31..28, or nowhere. Partitions may share a UUID or have one each. So neither field
//! is enough on its own.

use super::{Node, models};
use crate::{Machine, PciAddress, Source};

/// Sets `partition` and the real `pci` of `machine.devices`, which must be parallel to `nodes`.
pub(super) fn assign(nodes: &[Node], machine: &mut Machine) {
    let mut devices = machine.devices.iter_mut();
    let mut addresses = Vec::new();
    for group in nodes.chunk_by(is_next_partition) {
        let numbered = group.iter().any(|node| partition_bits(node) != 0);
        let split = group.len() > 1 || is_lone_partition(&group[0]);
        for ((node, position), device) in group.iter().zip(0..).zip(&mut devices) {
            if split {
                device.gpu.pci = device_address(node);
                device.gpu.partition = Some(if numbered { partition_bits(node) } else { position });
            }
        }
        addresses.push(if split { device_address(&group[0]) } else { group[0].reported_address() });
    }
    if machine.source == Source::Rocminfo {
        forget_repeated_addresses(&addresses, machine);
    }
}

/// The partitions of a device are consecutive nodes, in rising order.
fn is_next_partition(previous: &Node, node: &Node) -> bool {
    let same_uuid = previous.uuid == node.uuid;
    let counts_up = partition_bits(previous) < partition_bits(node);
    let unnumbered = previous.location_id == node.location_id && same_uuid && !is_whole(node);
    may_be_partition(previous)
        && may_be_partition(node)
        && device_address(previous) == device_address(node)
        && (unnumbered || counts_up && (same_uuid || !has_own_function(node)))
}

/// A container may be given one partition and see nothing of the others.
fn is_lone_partition(node: &Node) -> bool {
    let numbered = partition_bits(node) != 0;
    let at_most_half = whole_compute_units(node)
        .zip(node.shape.compute_units)
        .is_some_and(|(whole, units)| units <= whole / 2);
    may_be_partition(node) && if numbered { !has_own_function(node) } else { at_most_half }
}

fn may_be_partition(node: &Node) -> bool {
    node.location_id.is_some() && node.arch.as_deref().is_some_and(models::can_be_partitioned)
}

fn whole_compute_units(node: &Node) -> Option<u32> {
    models::instinct(node.device_id?)?.whole_compute_units
}

fn is_whole(node: &Node) -> bool {
    whole_compute_units(node)
        .zip(node.shape.compute_units)
        .is_some_and(|(whole, units)| units >= whole)
}

/// A hypervisor may put a GPU at any function number.
fn has_own_function(node: &Node) -> bool {
    let model = node.device_id.and_then(models::instinct);
    let real = node.address_exists || is_whole(node) || model.is_some_and(|m| m.virtual_function);
    real && node.location_id.is_some_and(|location| location >> 28 == 0)
}

fn partition_bits(node: &Node) -> u32 {
    let location = node.location_id.unwrap_or(0);
    if location >> 28 != 0 { location >> 28 } else { location & 7 }
}

fn device_address(node: &Node) -> Option<PciAddress> {
    node.reported_address().map(|address| PciAddress { function: 0, ..address })
}

/// rocminfo omits the PCI domain, so 0 is assumed. If addresses then collide, they are dropped.
fn forget_repeated_addresses(addresses: &[Option<PciAddress>], machine: &mut Machine) {
    let repeated =
        addresses.iter().enumerate().any(|(i, a)| a.is_some() && addresses[..i].contains(a));
    if repeated {
        machine.warnings.push(
            "these GPUs are in several PCI domains, which rocminfo does not print, so their PCI \
             addresses and SMI indices are unknown; the KFD topology folder has them"
                .to_owned(),
        );
        for device in &mut machine.devices {
            device.gpu.pci = None;
        }
    }
}
