//! Resolves a file's number for a GPU to the physical device.

mod device_id;
mod lookup;

use std::collections::BTreeSet;

use wavetap_profile::{Catalog, GpuEntry, GpuId, Identity};
use wavetap_topology::{Gpu, KfdNode, Machine, RuntimeNode};

pub use device_id::DeviceId;

use super::agree;

/// The machine that a run's ids are looked up in.
#[derive(Clone)]
pub struct Topology {
    pub machine: Machine,
    pub origin: Origin,
}

/// Where the description of a machine is from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The tool wrote it for this run.
    Own,
    /// `--topology`.
    Given,
    /// The tool wrote it for another run in the same folder.
    Neighbour,
}

#[derive(Default)]
pub struct Resolver {
    pub topology: Option<Topology>,
    /// The hosts for which the topology's GPUs have been put into the catalog.
    listed: BTreeSet<Option<String>>,
    /// The GPU chosen for each id that may be an ordinal or a node. No two ids share a GPU.
    ambiguous: Vec<(u32, GpuId)>,
}

impl Resolver {
    pub fn new(topology: Option<Topology>) -> Self {
        Self { topology, ..Self::default() }
    }

    /// Resolves `id`. `known` is whatever else the file says about that GPU.
    pub fn resolve(&mut self, catalog: &mut Catalog, id: DeviceId, known: &Gpu) -> GpuId {
        // Node 0 is a CPU, or the first GPU either way.
        let has_ordinals = self.ambiguous.iter().any(|(number, _)| *number == 0);
        let found = self.topology.as_ref().and_then(|it| it.find(id, known, has_ordinals));
        if found.is_none() && matches!(id, DeviceId::AgentHandle(_)) {
            // This GPU is one of the machine's, so listing those too would show one GPU too many.
            self.listed.insert(known.host.clone());
        }
        if let Some(topology) = &self.topology
            && self.listed.insert(known.host.clone())
        {
            list_gpus(topology, catalog, &known.host);
        }
        let Some(found) = found else { return add_apart(catalog, self.unlisted(id, known)) };
        let mut gpu = Gpu { host: known.host.clone(), ..found.device.gpu.clone() };
        fill_in(&mut gpu, known);
        let entry = listed_entry(gpu, found.assumption);
        if let DeviceId::OrdinalOrNode(number) | DeviceId::RuntimeNode(RuntimeNode(number)) = id {
            let taken = catalog.gpu_id(&entry.key);
            if self.ambiguous.iter().any(|(other, gpu)| *other != number && Some(*gpu) == taken) {
                return add_apart(catalog, self.unlisted(id, known));
            }
            let gpu = add_apart(catalog, entry);
            self.ambiguous.push((number, gpu));
            return gpu;
        }
        add_apart(catalog, entry)
    }

    /// Lists the topology's GPUs for `host` at the end of a run that had no GPU work.
    pub fn finish(&mut self, catalog: &mut Catalog, host: &Option<String>) {
        if let Some(topology) = self.topology.as_ref().filter(|_| self.listed.is_empty()) {
            list_gpus(topology, catalog, host);
        }
    }

    /// The entry for a GPU that is not in any topology.
    fn unlisted(&self, id: DeviceId, known: &Gpu) -> GpuEntry {
        let mut gpu = known.clone();
        match id {
            DeviceId::KfdNode(node) => gpu.kfd_node = Some(node),
            DeviceId::RuntimeNode(node) if self.topology.is_none() => {
                gpu.kfd_node.get_or_insert(KfdNode(node.0));
            }
            DeviceId::KfdGpuId(hash) => gpu.kfd_gpu_id = Some(hash),
            DeviceId::Smi(index) => gpu.smi = Some(index),
            _ => {}
        }
        if let Some(key) = gpu.key() {
            return GpuEntry { key: key.0, gpu, ..GpuEntry::default() };
        }
        let reason = match (id, &self.topology) {
            (DeviceId::AgentHandle(_) | DeviceId::Unstated, _) => {
                "The file does not say which GPU did the work. A kernel trace of the run would."
                    .into()
            }
            (_, Some(_)) => format!(
                "No GPU of the machine's description fits {id}. Give --topology with a description \
                 of the profiled machine, as the job saw it."
            ),
            (_, None) if known.vendor == Some(wavetap_topology::Vendor::Nvidia) => {
                format!("The file says only {id}, and has neither a PCI address nor a UUID for it.")
            }
            (_, None) => format!(
                "The file says only {id}. Give --topology with the machine's agent_info.csv, \
                 rocminfo output or KFD topology."
            ),
        };
        let key = on_host(&gpu, &id.to_string());
        GpuEntry { key, gpu, identity: Identity::Unresolved, reason: Some(reason) }
    }
}

/// Adds the topology's GPUs, so that idle ones show too.
fn list_gpus(topology: &Topology, catalog: &mut Catalog, host: &Option<String>) {
    catalog.add_machine(&topology.machine, |catalog, gpu| {
        let gpu = Gpu { host: host.clone(), ..gpu.clone() };
        Some(add_apart(catalog, listed_entry(gpu, None)))
    });
}

fn listed_entry(gpu: Gpu, assumption: Option<&str>) -> GpuEntry {
    let (key, assumption) = match (gpu.key(), gpu.kfd_node) {
        (Some(key), _) => (key.0, assumption),
        (None, node) => (
            on_host(&gpu, &node.map_or("unknown".to_owned(), |node| format!("node {node}"))),
            assumption.or(Some("The machine's description has neither its address nor its UUID.")),
        ),
    };
    let identity = if assumption.is_some() { Identity::Inferred } else { Identity::Exact };
    GpuEntry { key, gpu, identity, reason: assumption.map(str::to_owned) }
}

fn on_host(gpu: &Gpu, place: &str) -> String {
    gpu.host.as_ref().map_or_else(|| place.to_owned(), |host| format!("{host}/{place}"))
}

/// Adds `entry`. Files often name no host, so a GPU with the same key may be on another machine. If
/// their properties differ, the new GPU gets its own key.
fn add_apart(catalog: &mut Catalog, mut entry: GpuEntry) -> GpuId {
    let plain_key = entry.key.clone();
    for number in 2.. {
        let Some(id) = catalog.gpu_id(&entry.key) else { break };
        let (known, new) = (&mut catalog[id].gpu, &entry.gpu);
        if agree(&known.vendor, &new.vendor)
            && agree(&known.arch, &new.arch)
            && agree(&known.uuid, &new.uuid)
            && agree(&known.kfd_gpu_id, &new.kfd_gpu_id)
        {
            fill_in(known, new);
            break;
        }
        entry.key = format!("{plain_key} ({number})");
    }
    catalog.add_gpu(entry)
}

/// Fills the missing fields of `gpu` from `other`, except those that would change its key.
fn fill_in(gpu: &mut Gpu, other: &Gpu) {
    macro_rules! fill {
        ($($field:ident)*) => { $(gpu.$field = gpu.$field.take().or_else(|| other.$field.clone());)* };
    }
    fill!(vendor name arch kfd_node kfd_gpu_id render_minor compute_units memory_bytes);
    if gpu.pci.is_some() {
        fill!(uuid);
    }
}
