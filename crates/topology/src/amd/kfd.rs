//! Reads the `nodes` folder of a KFD topology, in sysfs or a copy of it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::{Node, assemble};
use crate::{Access, KfdGpuId, KfdNode, Link, LinkKind, LinkPeer, Machine, Source};

/// A sysfs file holds one page at most, and pages are 64 KiB at most.
const MAX_FILE_BYTES: u64 = 64 << 10;

// `HSA_IOLINK_TYPE_*` and `HSA_MEM_HEAP_TYPE_FB_*` in the kernel's `include/uapi/linux/kfd_sysfs.h`.
const LINK_PCIE: u64 = 2;
const LINK_XGMI: u64 = 11;
const HEAPS_OF_GPU_MEMORY: [u64; 2] = [1, 2];

/// Finds the folder of numbered nodes. `path` may be that folder, or any parent of it in a copy of
/// sysfs.
pub(crate) fn find_nodes_folder(path: &Path) -> Option<PathBuf> {
    let holds_nodes = |folder: &PathBuf| {
        each_properties(folder).any(|properties| properties.contains_key("simd_count"))
    };
    ["sys/class/kfd/kfd/topology/nodes/", "sys/devices/virtual/kfd/kfd/topology/nodes/"]
        .into_iter()
        .flat_map(|full| full.match_indices('/').map(|(at, _)| &full[at + 1..]).chain([full]))
        .map(|tail| path.join(tail))
        .find(holds_nodes)
}

/// Reads a machine from a copied `nodes` folder.
pub(crate) fn read_copy(folder: &Path) -> io::Result<Machine> {
    let mut warnings = Vec::new();
    let mut machine = assemble(read_nodes(folder, &mut warnings)?, Source::KfdTopology);
    machine.warnings.extend(warnings);
    Ok(machine)
}

/// Reads every node in the folder. An unreadable node is kept as a GPU, since CPU nodes are always
/// readable.
pub(super) fn read_nodes(folder: &Path, warnings: &mut Vec<String>) -> io::Result<Vec<Node>> {
    let mut nodes = Vec::new();
    for (number, path) in numbered_entries(folder)? {
        let id = KfdNode(number);
        nodes.push(read_node(id, &path).unwrap_or_else(|error| {
            let denied = error.raw_os_error() == Some(libc::EPERM);
            if !denied {
                warnings.push(format!("cannot read the properties of KFD node {id}: {error}"));
            }
            let access = if denied { Access::DeniedByCgroup } else { Access::Missing };
            Node { is_gpu: true, unreadable: true, access, ..Node::new(id) }
        }));
    }
    Ok(nodes)
}

fn read_node(id: KfdNode, path: &Path) -> io::Result<Node> {
    let properties = read_properties(path)?;
    if !properties.contains_key("simd_count") {
        return Err(io::Error::other("the file has no simd_count"));
    }
    let mut node = Node::from_properties(id, |name| properties.get(name).copied());
    if node.is_gpu {
        let gpu_id = read_text(&path.join("gpu_id")).ok().and_then(|id| id.parse().ok());
        node.gpu_id = gpu_id.filter(|id| *id != 0).map(KfdGpuId);
        node.links = each_properties(&path.join("io_links")).filter_map(link).collect();
        let banks: Vec<_> = each_properties(&path.join("mem_banks"))
            .filter(|bank| bank.get("heap_type").is_some_and(|t| HEAPS_OF_GPU_MEMORY.contains(t)))
            .collect();
        let each = |name: &'static str| banks.iter().filter_map(move |it| it.get(name).copied());
        let highest = |name| u32::try_from(each(name).max()?).ok().filter(|value| *value != 0);
        node.memory_bytes = each("size_in_bytes").reduce(u64::saturating_add);
        node.shape.memory_megahertz = highest("mem_clk_max");
        node.shape.memory_bus_bits = highest("width");
    }
    Ok(node)
}

type Properties = HashMap<String, u64>;

fn link(properties: Properties) -> Option<Link> {
    let small = |name| u32::try_from(*properties.get(name)?).ok();
    Some(Link {
        kind: match *properties.get("type")? {
            LINK_PCIE => LinkKind::Pcie,
            LINK_XGMI => LinkKind::Xgmi,
            _ => LinkKind::Other,
        },
        peer: LinkPeer::KfdNode(KfdNode(small("node_to")?)),
        weight: small("weight"),
        megabytes_per_second: small("max_bandwidth").filter(|rate| *rate != 0),
    })
}

/// Ignores errors: copies often leave these folders out, and a cgroup can hide single links.
fn each_properties(folder: &Path) -> impl Iterator<Item = Properties> + use<> {
    let entries = numbered_entries(folder).unwrap_or_default();
    entries.into_iter().filter_map(|(_, path)| read_properties(&path).ok())
}

fn read_properties(folder: &Path) -> io::Result<Properties> {
    let text = read_text(&folder.join("properties"))?;
    let pairs = text.lines().filter_map(|line| {
        let (name, value) = line.trim().split_once(char::is_whitespace)?;
        Some((name.to_owned(), value.trim().parse().ok()?))
    });
    Ok(pairs.collect())
}

/// A sysfs attribute without its line end.
pub(super) fn read_text(path: &Path) -> io::Result<String> {
    let mut text = String::with_capacity(4096);
    File::open(path)?.take(MAX_FILE_BYTES).read_to_string(&mut text)?;
    Ok(text.trim().to_owned())
}

fn numbered_entries(folder: &Path) -> io::Result<Vec<(u32, PathBuf)>> {
    let mut entries: Vec<_> = fs::read_dir(folder)?
        .flatten()
        .filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path())))
        .collect();
    entries.sort();
    Ok(entries)
}
