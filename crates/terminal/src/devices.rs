//! The tables of `wavetap devices`.

use std::fmt;

use wavetap_machine::devices::{DeviceListing, ListedGpu};
use wavetap_topology::{Access, Link, LinkKind, LinkPeer, Source, Vendor};

use crate::table::{Heading, Table, cell};

/// Three tables: each GPU's numbers, its hardware, and its UUIDs.
pub struct DeviceTables<'a>(pub &'a DeviceListing);

/// A column's heading, the vendor that it applies to (`None` for both), and its cell for a GPU.
type Column = (Heading<'static>, Option<Vendor>, fn(&ListedGpu) -> String);

const AMD: Option<Vendor> = Some(Vendor::Amd);
const NVIDIA: Option<Vendor> = Some(Vendor::Nvidia);
const NAME: Column = (Heading::Left("GPU"), None, |listed| listed.selector.clone());

const NUMBERS: [Column; 10] = [
    NAME,
    (Heading::Right("HIP"), AMD, |listed| cell(listed.hip)),
    (Heading::Right("OpenCL"), AMD, |listed| cell(listed.opencl)),
    (Heading::Right("CUDA"), NVIDIA, |listed| cell(listed.cuda)),
    (Heading::Right("SMI"), None, |listed| cell(listed.gpu.smi)),
    (Heading::Right("Agent"), AMD, |listed| cell(listed.hsa_agent)),
    (Heading::Right("gpu_id"), AMD, |listed| cell(listed.gpu.kfd_gpu_id)),
    (Heading::Left("File"), None, device_file),
    (Heading::Left("PCI"), None, |listed| cell(listed.gpu.pci)),
    (Heading::Left("Name"), None, name_with_remarks),
];

const HARDWARE: [Column; 7] = [
    NAME,
    (Heading::Left("Architecture"), None, architecture),
    (Heading::Right("Units"), None, |listed| cell(listed.gpu.compute_units)),
    (Heading::Right("GiB"), None, |listed| {
        cell(
            listed
                .gpu
                .memory_bytes
                .map(|bytes| format!("{:.1}", bytes as f64 / f64::from(1 << 30))),
        )
    }),
    (Heading::Right("NUMA"), None, |listed| cell(listed.numa_node)),
    (Heading::Left("Display"), None, |listed| {
        cell(listed.display.map(|on| if on { "yes" } else { "no" }))
    }),
    (Heading::Left("Links"), None, |listed| links(&listed.links)),
];

const UUIDS: [Column; 4] = [
    NAME,
    (Heading::Left("UUID"), None, |listed| cell(listed.gpu.uuid.as_ref())),
    (Heading::Left("In HIP"), AMD, |listed| cell(listed.hip_uuid.as_ref())),
    (Heading::Left("In amd-smi"), AMD, |listed| cell(listed.amd_smi_uuid.as_ref())),
];

impl fmt::Display for DeviceTables<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DeviceListing { gpus, source, .. } = self.0;
        if gpus.is_empty() {
            return f.write_str(match source {
                Source::ThisHost => {
                    "No GPU was found by the amdgpu or the NVIDIA driver. To see another machine's, use --topology.\n"
                }
                _ => "This topology has no GPU.\n",
            });
        }
        write!(f, "{}\n{}", table(&NUMBERS, gpus), table(&HARDWARE, gpus))?;
        if gpus.iter().any(|listed| listed.gpu.uuid.is_some()) {
            write!(f, "\n{}", table(&UUIDS, gpus))?;
        }
        if *source == Source::Rocminfo {
            writeln!(
                f,
                "\nrocminfo prints no PCI domain, so 0000 is assumed. Its node numbers are KFD's unless it ran in a"
            )?;
            writeln!(f, "container or job that hid GPUs.")?;
        }
        Ok(())
    }
}

fn table(columns: &[Column], gpus: &[ListedGpu]) -> Table {
    let applies = |vendor: Option<Vendor>| {
        vendor.is_none() || gpus.iter().any(|listed| listed.gpu.vendor == vendor)
    };
    let columns: Vec<_> = columns.iter().filter(|(_, vendor, _)| applies(*vendor)).collect();
    let mut table = Table::new(&columns.iter().map(|(heading, ..)| *heading).collect::<Vec<_>>());
    for listed in gpus {
        table.row(columns.iter().map(|(.., text)| text(listed)));
    }
    table
}

fn device_file(listed: &ListedGpu) -> String {
    let render_node = listed.gpu.render_minor.map(|minor| format!("renderD{minor}"));
    cell(render_node.or(listed.nvidia_minor.map(|minor| format!("nvidia{minor}"))))
}

fn name_with_remarks(listed: &ListedGpu) -> String {
    let gpu = &listed.gpu;
    let is_shown = listed.hsa_agent.is_some() || listed.cuda.is_some();
    let hidden = match listed.access {
        Access::Open => (!is_shown).then_some("hidden"),
        Access::DeniedByCgroup => Some("denied by a cgroup"),
        Access::Missing => Some("no device file"),
        Access::NoPermission => Some("no permission"),
        Access::NoMigInstance => Some("no MIG instance"),
    };
    let renumbered = listed.runtime_node.filter(|node| Some(node.0) != gpu.kfd_node.map(|n| n.0));
    let remarks = [
        gpu.partition.map(|number| format!("partition {number}")),
        gpu.die.map(|die| match gpu.package {
            Some(package) => format!("die {die} of {package}"),
            None => format!("die {die}"),
        }),
        listed.virtual_function.then(|| "virtual function".to_owned()),
        renumbered.map(|node| format!("runtime node {node}")),
        hidden.map(str::to_owned),
    ];
    let remarks: Vec<_> = remarks.into_iter().flatten().collect();
    let name = cell(gpu.name.as_ref());
    if remarks.is_empty() { name } else { format!("{name} ({})", remarks.join(", ")) }
}

fn architecture(listed: &ListedGpu) -> String {
    match (&listed.gpu.arch, &listed.target) {
        (Some(real), Some(target)) if target.split(':').next() != Some(real) => {
            format!("{real} as {target}")
        }
        (_, target) => cell(target.as_ref()),
    }
}

/// `PCIe to node 0; xGMI to node 3-5,8`
fn links(links: &[Link]) -> String {
    let kinds = [
        (LinkKind::Pcie, "PCIe"),
        (LinkKind::Xgmi, "xGMI"),
        (LinkKind::NvLink, "NVLink"),
        (LinkKind::Other, "other"),
    ];
    let described = kinds.into_iter().filter_map(|(kind, name)| {
        let (mut nodes, mut addresses) = (Vec::new(), Vec::new());
        for link in links.iter().filter(|link| link.kind == kind) {
            match link.peer {
                LinkPeer::KfdNode(node) => nodes.push(node.0),
                LinkPeer::Pci(address) => addresses.push(address.to_string()),
            }
        }
        nodes.sort_unstable();
        addresses.sort();
        let runs = nodes.chunk_by(|a, b| b - a <= 1).map(|run| match run {
            [first, .., last] if first != last => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        let bundles =
            addresses.chunk_by(String::eq).map(|same| format!("{} ({})", same[0], same.len()));
        let peers: Vec<_> = runs.chain(bundles).collect();
        let to = if nodes.is_empty() { "to" } else { "to node" };
        (!peers.is_empty()).then(|| format!("{name} {to} {}", peers.join(",")))
    });
    cell(described.reduce(|all, next| format!("{all}; {next}")))
}

#[cfg(test)]
mod tests {
    use wavetap_topology::KfdNode;

    use super::*;

    #[test]
    fn links_are_grouped_by_kind() {
        let link = |kind, peer| Link { kind, peer, weight: None, megabytes_per_second: None };
        let mut all =
            [8, 3, 5, 4].map(|n| link(LinkKind::Xgmi, LinkPeer::KfdNode(KfdNode(n)))).to_vec();
        all.extend([link(LinkKind::NvLink, LinkPeer::Pci("07:00.0".parse().unwrap())); 2]);
        assert_eq!(links(&all), "xGMI to node 3-5,8; NVLink to 0000:07:00.0 (2)");
        assert_eq!(links(&[]), "-");
    }
}
