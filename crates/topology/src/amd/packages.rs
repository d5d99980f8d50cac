//! Pairs the two dies of MI250 and MI250X packages, which software sees as two GPUs.

use super::models;
use crate::{Device, KfdNode, LinkKind, LinkPeer, Machine, PciAddress, Source};

/// The dies on a full baseboard of four packages.
const DIES_ON_A_BOARD: usize = 8;

/// Sets `die` and `package` where the topology shows them.
pub(super) fn assign(machine: &mut Machine) {
    let places: Vec<_> = machine.devices.iter().map(|device| place(device, machine)).collect();
    for (device, place) in machine.devices.iter_mut().zip(places) {
        (device.gpu.die, device.gpu.package) = place.map_or((None, None), |(d, p)| (Some(d), p));
    }
}

fn place(device: &Device, machine: &Machine) -> Option<(u32, Option<PciAddress>)> {
    let node = device.gpu.kfd_node.filter(|_| has_two_dies(device))?;
    let twin = twin_by_link(device, machine).or_else(|| twin_by_position(node, machine))?;
    let first = machine.devices.iter().find(|other| other.gpu.kfd_node == Some(node.min(twin)));
    Some((u32::from(twin < node), first.and_then(|first| first.gpu.pci)))
}

fn has_two_dies(device: &Device) -> bool {
    device.pci_device_id.and_then(models::instinct).is_some_and(|model| model.two_dies)
}

/// Four xGMI links join the two dies of a package, and at most two join any other pair.
fn twin_by_link(device: &Device, machine: &Machine) -> Option<KfdNode> {
    let is_cpu = |node| machine.cpu_nodes.iter().any(|cpu| cpu.kfd_node == node);
    let mut peers: Vec<_> = device
        .links
        .iter()
        .filter_map(|link| match (link.kind, link.peer) {
            (LinkKind::Xgmi, LinkPeer::KfdNode(peer)) if !is_cpu(peer) => {
                Some((link.megabytes_per_second?, peer))
            }
            _ => None,
        })
        .collect();
    peers.sort();
    match peers[..] {
        [.., (second, _), (fastest, twin)] if fastest > second => Some(twin),
        _ => None,
    }
}

/// The driver adds the dies of a package one after the other.
fn twin_by_position(node: KfdNode, machine: &Machine) -> Option<KfdNode> {
    // rocminfo renumbers the nodes that it sees, so only a full board keeps its positions.
    let true_positions =
        machine.source != Source::Rocminfo || machine.devices.len() == DIES_ON_A_BOARD;
    let uniform = machine.devices.iter().filter(|d| d.is_identified()).all(has_two_dies);
    let first_gpu = machine.cpu_nodes.last()?.kfd_node.0.checked_add(1)?;
    let twin = first_gpu.checked_add(node.0.checked_sub(first_gpu)? ^ 1)?;
    (true_positions && uniform).then_some(KfdNode(twin))
}
