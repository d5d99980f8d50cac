//! AMD GPUs. Each source is read into [`Node`]s, from which [`assemble`] makes the machine.

mod agent_info;
mod kfd;
pub(crate) mod models;
mod node;
mod packages;
mod partitions;
mod rocminfo;
mod sdk_agents;
mod this_host;

use std::collections::BTreeSet;

pub(crate) use kfd::{find_nodes_folder, read_copy};
use node::Node;
pub use sdk_agents::SdkAgent;
pub(crate) use this_host::discover;

use crate::{Access, CpuNode, Device, LogicalNode, Machine, RuntimeNode, SmiIndex, Source};

/// Derives what depends on several nodes: partitions, packages, and the numberings that count
/// nodes.
fn assemble(mut nodes: Vec<Node>, source: Source) -> Machine {
    nodes.sort_by_key(|node| node.id);
    let cpu_nodes: Vec<_> = nodes
        .iter()
        .filter(|node| node.cpu_cores > 0)
        .map(|node| CpuNode {
            kfd_node: node.id,
            cores: node.cpu_cores,
            name: node.name.clone().filter(|_| !node.is_gpu),
        })
        .collect();
    if matches!(source, Source::ThisHost | Source::KfdTopology) {
        number_nodes(&mut nodes);
    }
    nodes.retain(|node| node.is_gpu);

    let mut machine = Machine { source, cpu_nodes, ..Machine::default() };
    machine.devices = nodes.iter().map(|node| node.to_device(&machine.cpu_nodes)).collect();
    partitions::assign(&nodes, &mut machine);
    packages::assign(&mut machine);
    number_as_smi(&mut machine.devices);
    let mut keys = BTreeSet::new();
    for key in machine.devices.iter().filter_map(|device| device.gpu.key()) {
        if let Some(key) = keys.replace(key) {
            machine.warnings.push(format!("more than one KFD node claims to be the GPU at {key}"));
        }
    }
    machine
}

/// The runtime counts the nodes it can open, and rocprofiler-sdk those it can read.
fn number_nodes(nodes: &mut [Node]) {
    let open = nodes.iter_mut().filter(|node| node.access == Access::Open);
    for (node, number) in open.zip(0..) {
        node.runtime_node = Some(RuntimeNode(number));
    }
    for (node, number) in nodes.iter_mut().filter(|node| !node.unreadable).zip(0..) {
        node.logical_node = Some(LogicalNode(number));
    }
}

/// rocm-smi sorts the GPUs that it can read by address, and keeps partitions in order.
fn number_as_smi(devices: &mut [Device]) {
    let mut readable: Vec<_> = devices.iter_mut().filter(|device| device.is_identified()).collect();
    if readable.iter().all(|device| device.gpu.pci.is_some()) {
        readable.sort_by_key(|device| device.gpu.pci);
        for (device, index) in readable.into_iter().zip(0..) {
            device.gpu.smi = Some(SmiIndex(index));
        }
    }
}
