//! The AMD GPUs of the running system: the KFD topology, and what the rest of sysfs adds to it.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::kfd::{read_nodes, read_text};
use super::{assemble, models};
use crate::system::device_access;
use crate::{Device, Machine, PciAddress, Source};

const KFD_NODES: &str = "sys/class/kfd/kfd/topology/nodes";

/// libdrm's list of products, from which rocminfo takes its names too.
const PRODUCT_LISTS: [&str; 2] =
    ["opt/amdgpu/share/libdrm/amdgpu.ids", "usr/share/libdrm/amdgpu.ids"];

/// Reads the system whose file tree starts at `root`.
pub(crate) fn discover(root: &Path) -> Machine {
    let mut warnings = Vec::new();
    let mut nodes = read_nodes(&root.join(KFD_NODES), &mut warnings).unwrap_or_else(|error| {
        if error.kind() != ErrorKind::NotFound {
            warnings.push(format!("cannot read /{KFD_NODES}: {error}"));
        }
        Vec::new()
    });
    for node in nodes.iter_mut().filter(|node| node.is_gpu) {
        if let Some(minor) = node.render_minor {
            node.access = device_access(&root.join(format!("dev/dri/renderD{minor}")));
        }
        node.address_exists = pci_folder(root, node.reported_address(), node.device_id).is_some();
    }

    let mut machine = assemble(nodes, Source::ThisHost);
    machine.warnings.extend(warnings);
    if !machine.devices.is_empty() {
        machine.kfd_access = device_access(&root.join("dev/kfd"));
    }
    for device in &mut machine.devices {
        let folder = pci_folder(root, device.gpu.pci, device.pci_device_id);
        if let Some(folder) = &folder {
            add_pci_details(device, folder);
        }
        if device.gpu.name == super::models::with_old_chip(None, device.pci_device_id) {
            let product = product_name(root, device.pci_device_id, folder.as_deref());
            device.gpu.name = super::models::with_old_chip(product, device.pci_device_id);
        }
    }
    machine
}

/// The sysfs folder of the PCI function at `address`, if its device id is the expected one.
fn pci_folder(root: &Path, address: Option<PciAddress>, device_id: Option<u16>) -> Option<PathBuf> {
    let folder = root.join(format!("sys/bus/pci/devices/{}", address?));
    (read_text(&folder.join("device")).ok()? == format!("{:#06x}", device_id?)).then_some(folder)
}

fn add_pci_details(device: &mut Device, folder: &Path) {
    // The file holds -1 where the firmware does not say.
    let numa_node = read_text(&folder.join("numa_node")).ok().and_then(|node| node.parse().ok());
    device.numa_node = numa_node.or(device.numa_node);
    device.virtual_function |= folder.join("physfn").exists();

    let drm = folder.join("drm");
    let card = names_in(&drm).find_map(|name| name.strip_prefix("card")?.parse::<u32>().ok());
    let Some(card) = card else { return };
    // Further partitions have DRM devices of their own, which are not under the PCI function.
    device.drm_card = device.gpu.partition.is_none_or(|number| number == 0).then_some(card);
    if !device.gpu.arch.as_deref().is_some_and(models::is_compute_only) {
        device.display = Some(has_monitor(&drm.join(format!("card{card}"))));
    }
}

/// Connectors are named like `card1-DP-2`. Virtual functions get a made-up one, always connected.
fn has_monitor(card: &Path) -> bool {
    names_in(card)
        .filter(|name| name.starts_with("card"))
        .filter(|name| !name.contains("-Virtual-") && !name.contains("-Writeback-"))
        .any(|name| read_text(&card.join(name).join("status")).is_ok_and(|s| s == "connected"))
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

/// Products that share a device id differ in revision. If the revision is unknown, the name is used
/// only if all entries for the id agree.
fn product_name(root: &Path, device_id: Option<u16>, folder: Option<&Path>) -> Option<String> {
    let hex = |text: &str| u16::from_str_radix(text.trim().trim_start_matches("0x"), 16).ok();
    let attribute = |name| read_text(&folder?.join(name)).ok().filter(|text| !text.is_empty());
    let (device_id, revision) = (device_id?, attribute("revision").and_then(|text| hex(&text)));
    let listed = PRODUCT_LISTS.iter().find_map(|list| {
        let list = fs::read_to_string(root.join(list)).ok()?;
        let mut names = list.lines().filter_map(|line| {
            let (id, rest) = line.split_once(',')?;
            let (listed_revision, name) = rest.split_once(',')?;
            let same_revision = revision.is_none() || revision == hex(listed_revision);
            (hex(id)? == device_id && same_revision).then(|| name.trim())
        });
        let first = names.next()?;
        names.all(|name| name == first).then(|| first.to_owned())
    });
    listed.or_else(|| attribute("product_name"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Access, KfdNode, LogicalNode, RuntimeNode, SmiIndex};

    fn write(root: &Path, path: &str, text: &str) {
        let path = root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// One CPU node, an RX 6800 at c3:00.0 and an RX 6900 XT at 03:00.0.
    fn workstation() -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        let put = |path: &str, text: &str| write(root.path(), path, text);
        put("dev/kfd", "");
        put(&format!("{KFD_NODES}/0/properties"), "cpu_cores_count 16\nsimd_count 0\n");
        put(PRODUCT_LISTS[1], "1.0.0\n73BF,\tC0,\tRX 6900 XT\n73BF,\tC3,\tRX 6800\n");
        for (node, bus, revision, status) in
            [(1, 0xc3, "0xc3", "disconnected"), (2, 0x03, "0xc0", "connected")]
        {
            let properties = format!(
                "simd_count 120\nsimd_per_cu 2\ngfx_target_version 100300\ndevice_id 29631\n\
                 location_id {}\ndrm_render_minor {}\nunique_id {node}\n",
                bus << 8,
                127 + node
            );
            put(&format!("{KFD_NODES}/{node}/properties"), &properties);
            put(&format!("dev/dri/renderD{}", 127 + node), "");
            let pci = format!("sys/bus/pci/devices/0000:{bus:02x}:00.0");
            put(&format!("{pci}/device"), "0x73bf\n");
            put(&format!("{pci}/revision"), revision);
            put(&format!("{pci}/drm/card{node}/card{node}-DP-1/status"), status);
            put(&format!("{pci}/drm/card{node}/card{node}-Virtual-1/status"), "connected");
        }
        root
    }

    #[test]
    fn no_driver_means_no_gpus_and_no_warning() {
        assert_eq!(discover(tempfile::tempdir().unwrap().path()), Machine::default());
    }

    #[test]
    fn sysfs_adds_product_names_and_displays() {
        let machine = discover(workstation().path());
        let found: Vec<_> = machine
            .devices
            .iter()
            .map(|d| (d.gpu.name.as_deref().unwrap(), d.gpu.smi, d.display, d.drm_card))
            .collect();
        let expected = [
            ("RX 6800", Some(SmiIndex(1)), Some(false), Some(1)),
            ("RX 6900 XT", Some(SmiIndex(0)), Some(true), Some(2)),
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn without_the_pci_folder_nothing_is_guessed() {
        let root = workstation();
        fs::remove_dir_all(root.path().join("sys/bus")).unwrap();
        let device = &discover(root.path()).devices[0];
        assert_eq!((&device.gpu.name, device.display), (&None, None));
        assert_eq!(device.gpu.arch.as_deref(), Some("gfx1030"));
    }

    #[test]
    fn a_missing_render_node_shifts_runtime_nodes_but_not_logical_ones() {
        let root = workstation();
        fs::remove_file(root.path().join("dev/dri/renderD128")).unwrap();
        let [hidden, open] = &discover(root.path()).devices[..] else { panic!("two GPUs") };
        assert_eq!((hidden.access, hidden.runtime_node), (Access::Missing, None));
        assert_eq!(
            (open.gpu.kfd_node, open.runtime_node, open.logical_node),
            (Some(KfdNode(2)), Some(RuntimeNode(1)), Some(LogicalNode(2)))
        );
    }
}
