//! The GPUs of an Nsight Systems export, and which of them each process meant by a `deviceId`.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use wavetap_profile::{GpuId, Identity, ProcessId};
use wavetap_topology::{CudaOrdinal, Gpu, GpuUuid, Vendor};

use super::cell::Cell;
use super::database::Database;
use crate::frame::{DeviceId, Import};

#[derive(Default)]
pub struct Devices {
    /// The GPUs by the profiler's own GPU id.
    described: BTreeMap<u32, Gpu>,
    /// The profiler's GPU id, by pid and CUDA device number.
    numbers: FxHashMap<(u32, u32), u32>,
    /// The profiler's GPU id, by the CUDA device number that the profiler saw. `None` if ambiguous.
    by_cuda_device: FxHashMap<u32, Option<u32>>,
    resolved: FxHashMap<(ProcessId, u32), GpuId>,
}

impl Devices {
    pub fn read(database: &Database<'_>) -> Self {
        let mut devices = Self::default();
        #[rustfmt::skip]
        let tables = [
            // Until early 2021.
            ("TARGET_INFO_CUDA_GPU", [
                "deviceId", "name", "pciBusId", "uuid", "numMultiprocessors", "globalMemorySize",
                "computeCapabilityMajor", "computeCapabilityMinor",
            ]),
            ("TARGET_INFO_GPU", [
                "id", "name", "busLocation", "uuid", "smCount", "totalMemory",
                "computeMajor", "computeMinor",
            ]),
        ];
        for (table, columns) in tables {
            database.scan(table, columns, |[id, details @ ..]| {
                devices.described.extend(id.number().map(|id| (id, describe(details))));
                Some(())
            });
        }
        database.scan("TARGET_INFO_GPU", ["id", "cuDevice"], |[id, cuda]| {
            if let Some(cuda) = cuda.number() {
                devices
                    .by_cuda_device
                    .entry(cuda)
                    .and_modify(|known| *known = None)
                    .or_insert(id.number());
            }
            Some(())
        });
        database.scan("TARGET_INFO_CUDA_DEVICE", ["pid", "cudaId", "gpuId"], |[pid, cuda, gpu]| {
            devices.numbers.extend(pid.number().zip(cuda.number()).zip(gpu.number()));
            Some(())
        });
        devices
    }

    /// The GPU that `process` calls `device`.
    pub fn gpu(&mut self, import: &mut Import<'_, '_>, process: ProcessId, device: u32) -> GpuId {
        *self.resolved.entry((process, device)).or_insert_with(|| {
            let pid = import.catalog()[process].pid;
            let stated = pid.and_then(|pid| self.numbers.get(&(pid, device))).copied();
            let only =
                self.described.keys().next().filter(|_| self.described.len() == 1 && device == 0);
            let certain = stated.or(only.copied());
            let likely = self.by_cuda_device.get(&device).copied().flatten();
            let (number, label) = (certain.or(likely).unwrap_or(device), device.to_string());
            let described = self.described.get(&number);
            let id = match described.is_some() || stated.is_some() {
                true => DeviceId::Ordinal(number),
                false => DeviceId::Visible(device),
            };
            let gpu = import.gpu(process, id, &label, described.unwrap_or(&nvidia()));
            import.aliases(process, gpu).cuda = Some(CudaOrdinal(device));
            let entry = &mut import.catalog()[gpu];
            if certain.is_none() && entry.identity == Identity::Exact {
                let reason = "The export does not say which GPUs the process could see, so its \
                              device number was taken as the one that the profiler saw. That is \
                              wrong if the program had another CUDA_VISIBLE_DEVICES.";
                (entry.identity, entry.reason) = (Identity::Inferred, Some(reason.to_owned()));
            }
            gpu
        })
    }

    /// Puts the idle GPUs into the profile too.
    pub fn list(&self, import: &mut Import<'_, '_>, host: Option<&str>) {
        for gpu in self.described.values() {
            import.catalog().add_known_gpu(&Gpu { host: host.map(str::to_owned), ..gpu.clone() });
        }
    }
}

fn describe([name, pci, uuid, multiprocessors, memory, major, minor]: [Cell<'_>; 7]) -> Gpu {
    let uuid = uuid.text().map(|uuid| format!("GPU-{}", uuid.trim_start_matches("GPU-")));
    let version = major.id().filter(|major| *major > 0).zip(minor.id());
    Gpu {
        name: name.string(),
        arch: version.map(|(major, minor)| format!("sm_{major}{minor}")),
        uuid: uuid.and_then(|uuid| GpuUuid::from_text(&uuid)),
        pci: pci.text().and_then(|address| address.parse().ok()),
        compute_units: multiprocessors.number().filter(|count| *count > 0),
        memory_bytes: memory.number().filter(|bytes| *bytes > 0),
        ..nvidia()
    }
}

fn nvidia() -> Gpu {
    Gpu { vendor: Some(Vendor::Nvidia), ..Gpu::default() }
}
