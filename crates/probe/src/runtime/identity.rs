//! Which of a runtime's devices is a given GPU.

use std::ffi::{CStr, c_int};

use wavetap_topology::{Gpu, HipOrdinal, PciAddress, Vendor};

use super::{Runtime, call};
use crate::Error;

/// A device as a runtime describes it.
struct Listed {
    ordinal: c_int,
    pci: Option<PciAddress>,
    /// In hexadecimal digits, which is how a `GpuUuid` has it once its dashes are gone.
    uuid: String,
}

impl Runtime {
    /// The runtime's number for `gpu`.
    pub(super) fn ordinal_of(&self, gpu: &Gpu, hip: Option<HipOrdinal>) -> Result<c_int, Error> {
        let mut count = 0;
        // SAFETY: it writes one number.
        unsafe { call!(self, device_count(&mut count)) }
            .map_err(|error| Error::NotFound(error.to_string()))?;
        let listed: Result<Vec<_>, _> = (0..count).map(|ordinal| self.describe(ordinal)).collect();
        choose(&listed?, gpu, hip)
    }

    fn describe(&self, ordinal: c_int) -> Result<Listed, Error> {
        let (mut device, mut address, mut uuid) = (0, [0; 32], [0; 16]);
        // SAFETY: each writes no more than the buffer that it is given.
        unsafe {
            call!(self, device(&mut device, ordinal))?;
            call!(self, bus_id(&mut address, 31, device))?;
            call!(self, uuid(&mut uuid, device))?;
        }
        let address = CStr::from_bytes_until_nul(&address).ok().and_then(|it| it.to_str().ok());
        let uuid = match self.vendor {
            // HIP fills the bytes with ASCII hex digits.
            Vendor::Amd => String::from_utf8_lossy(&uuid).to_lowercase(),
            Vendor::Nvidia => format!("{:032x}", u128::from_be_bytes(uuid)),
        };
        Ok(Listed { ordinal, pci: address.and_then(|address| address.parse().ok()), uuid })
    }
}

fn choose(listed: &[Listed], gpu: &Gpu, hip: Option<HipOrdinal>) -> Result<c_int, Error> {
    // Some HIP releases put the partition number in place of the PCI function.
    let slot = |address: PciAddress| PciAddress { function: 0, ..address };
    let uuid = gpu.uuid.as_ref().map(|uuid| uuid.digits().replace('-', ""));
    let has_uuid = |device: &&Listed| uuid.as_ref() == Some(&device.uuid);
    let mut found: Vec<_> = match gpu.pci {
        Some(pci) => listed.iter().filter(|it| it.pci.map(slot) == Some(slot(pci))).collect(),
        None => listed.iter().filter(has_uuid).collect(),
    };
    // A MIG instance is known by its UUID alone, even if it is the only one that CUDA shows.
    if gpu.vendor == Some(Vendor::Nvidia) && uuid.is_some() || found.iter().any(has_uuid) {
        found.retain(has_uuid);
    }
    if gpu.vendor == Some(Vendor::Amd) && (found.len() > 1 || gpu.partition.is_some()) {
        found.retain(|device| hip == Some(HipOrdinal(device.ordinal.cast_unsigned())));
    }
    match found[..] {
        [device] => Ok(device.ordinal),
        _ => Err(Error::NotFound(format!(
            "none of the runtime's {} devices is known to be this GPU",
            listed.len()
        ))),
    }
}

#[cfg(test)]
mod tests {
    use wavetap_topology::GpuUuid;

    use super::*;

    fn chosen(listed: &[(&str, &str)], gpu: &Gpu, hip: Option<u32>) -> Option<c_int> {
        let describe = |(ordinal, (pci, uuid)): (c_int, &(&str, &str))| Listed {
            ordinal,
            pci: pci.parse().ok(),
            uuid: uuid.to_string(),
        };
        choose(&(0..).zip(listed).map(describe).collect::<Vec<_>>(), gpu, hip.map(HipOrdinal)).ok()
    }

    fn gpu(vendor: Vendor, pci: &str, uuid: &str) -> Gpu {
        let (pci, uuid) = (pci.parse().ok(), GpuUuid::from_text(uuid));
        Gpu { vendor: Some(vendor), pci, uuid, ..Gpu::default() }
    }

    #[test]
    fn the_address_decides_whatever_number_was_expected() {
        let listed = [("0001:e3:00.0", "aa"), ("0000:e3:00.0", "aa"), ("0000:03:00.0", "XX")];
        assert_eq!(chosen(&listed, &gpu(Vendor::Amd, "e3:00.0", "GPU-aa"), Some(0)), Some(1));
        assert_eq!(chosen(&listed, &gpu(Vendor::Amd, "03:00.0", ""), Some(0)), Some(2));
        assert_eq!(chosen(&listed, &gpu(Vendor::Amd, "04:00.0", "GPU-aa"), Some(0)), None);
    }

    #[test]
    fn partitions_that_share_address_and_uuid_need_their_number() {
        let listed = [("03:00.0", "bb"), ("e3:00.0", "aa"), ("e3:00.1", "aa")];
        let second = Gpu { partition: Some(1), ..gpu(Vendor::Amd, "e3:00.0", "GPU-aa") };
        assert_eq!(chosen(&listed, &second, Some(2)), Some(2));
        assert_eq!(chosen(&listed, &second, Some(0)), None);
        assert_eq!(chosen(&listed[..2], &second, None), None);
    }

    #[test]
    fn another_mig_instance_of_the_same_card_is_not_taken() {
        let listed = [("e3:00.0", "aabb")];
        assert_eq!(chosen(&listed, &gpu(Vendor::Nvidia, "e3:00.0", "MIG-aa-bb"), None), Some(0));
        assert_eq!(chosen(&listed, &gpu(Vendor::Nvidia, "e3:00.0", "MIG-cc-dd"), None), None);
    }
}
