//! The metadata beside a trace's events, which determines what its device numbers mean.

use std::collections::BTreeMap;

use wavetap_profile::{Clock, TransferKind};
use wavetap_topology::{Gpu, RuntimeNode, Vendor};

use crate::formats::common::warnings::ToolWarnings;
use crate::frame::DeviceId;
use crate::json::Value;

pub const KEYS: &[&str] = &[
    "schemaVersion",
    "deviceProperties",
    "distributedInfo",
    "baseTimeNanoseconds",
    "host_name",
    "cuda_runtime_version",
    "hip_runtime_version",
    "roctracer_version",
    "rocprofiler-sdk_version",
    "WARNING",
    "ERROR",
];

#[derive(Default)]
pub struct Header {
    pub is_from_pytorch: bool,
    /// By HIP or CUDA device number.
    pub devices: BTreeMap<u32, Gpu>,
    pub rank: Option<u32>,
    pub world_size: Option<u32>,
    pub host: Option<String>,
    /// With its version: `HIP 6.4`.
    pub runtime: Option<String>,
    pub warnings: ToolWarnings,
    vendor: Option<Vendor>,
    amd_tracer: Option<AmdTracer>,
    base_time_ns: Option<i64>,
}

#[derive(Clone, Copy)]
enum AmdTracer {
    Roctracer,
    RocprofilerSdk,
}

/// 2001 as a Unix time. A time that counts from Kineto's base, or from boot, is far below it.
const EARLIEST_UNIX_NS: i64 = 1_000_000_000_000_000_000;

impl Header {
    pub fn add(&mut self, key: &[u8], value: Value<'_>) {
        let version = |name, major: u32, minor: u32| {
            let number = value.number::<u32>()?;
            Some(format!("{name} {}.{}", number / major, number % major / minor))
        };
        self.is_from_pytorch = true;
        match key {
            b"deviceProperties" => self.devices.extend(value.elements().filter_map(device)),
            b"distributedInfo" => {
                self.rank = value.get("rank").number().or(self.rank);
                self.world_size = value.get("world_size").number().or(self.world_size);
            }
            b"baseTimeNanoseconds" => self.base_time_ns = value.number(),
            b"host_name" => self.host = value.text(),
            // The encodings of `CUDART_VERSION` and `HIP_VERSION`.
            b"cuda_runtime_version" => {
                (self.vendor, self.runtime) = (Some(Vendor::Nvidia), version("CUDA", 1000, 10));
            }
            b"hip_runtime_version" => {
                self.vendor = Some(Vendor::Amd);
                self.runtime = version("HIP", 10_000_000, 100_000);
            }
            b"roctracer_version" => self.amd_tracer = Some(AmdTracer::Roctracer),
            b"rocprofiler-sdk_version" => self.amd_tracer = Some(AmdTracer::RocprofilerSdk),
            // Kineto's log, which it writes into on-demand traces.
            b"WARNING" => messages(value).for_each(|text| self.warnings.add_warning(&text)),
            b"ERROR" => messages(value).for_each(|text| self.warnings.add_error(&text)),
            _ => {}
        }
    }

    /// Whether enough of the header has been read to interpret the events. A rank or host that
    /// comes after the events is still applied to the process.
    pub fn is_sufficient(&self) -> bool {
        let knows_numbering = self.vendor == Some(Vendor::Nvidia) || self.amd_tracer.is_some();
        knows_numbering && !self.devices.is_empty() && self.base_time_ns.is_some()
    }

    pub fn vendor(&self) -> Option<Vendor> {
        let of_devices = || self.devices.values().find_map(|gpu| gpu.vendor);
        self.amd_tracer.map(|_| Vendor::Amd).or(self.vendor).or_else(of_devices)
    }

    /// The clock of a process that has an event at `time_ns`. Each rank has its own, since a
    /// trace seldom says which share a host.
    pub fn clock(&self, rank: Option<u32>, time_ns: i64) -> Option<Clock> {
        let base = if time_ns >= EARLIEST_UNIX_NS { Some(0) } else { self.base_time_ns };
        let names = [base.map(|it| format!("unix+{it}")), rank.map(|it| format!("rank {it}"))];
        let key = names.into_iter().flatten().reduce(|base, rank| format!("{base} of {rank}"))?;
        Some(Clock { key, host: self.host.clone(), unix_offset_ns: base, ..Clock::default() })
    }

    pub fn is_from_sdk(&self) -> bool {
        matches!(self.amd_tracer, Some(AmdTracer::RocprofilerSdk))
    }

    /// Whether this copy's `device` is a CPU. With rocprofiler-sdk it is the destination, and CPUs
    /// count from 0 as GPUs do.
    pub fn names_cpu_for(&self, copy: Option<TransferKind>) -> bool {
        self.is_from_sdk()
            && matches!(copy, Some(TransferKind::DeviceToHost | TransferKind::HostToHost))
    }

    /// What the `device` of an event means, and what is known of that GPU.
    pub fn device(&self, number: u32, likely_vendor: Option<Vendor>) -> (DeviceId, Gpu) {
        let vendor = self.vendor().or(likely_vendor);
        let id = match (vendor, self.amd_tracer) {
            _ if number == super::UNSTATED => DeviceId::Unstated,
            (_, Some(AmdTracer::Roctracer)) => DeviceId::RuntimeNode(RuntimeNode(number)),
            // `logical_node_type_id`, in Kineto's `RocprofLogger.cpp`.
            (_, Some(AmdTracer::RocprofilerSdk)) | (None, _) => DeviceId::Ordinal(number),
            (Some(Vendor::Amd), None) => DeviceId::OrdinalOrNode(number),
            (Some(Vendor::Nvidia), None) => DeviceId::Visible(number),
        };
        let described = match id {
            DeviceId::Visible(_) => self.devices.get(&number),
            // The device table uses another numbering, so it helps only if all its rows are alike.
            _ => (self.devices.values().next())
                .filter(|first| self.devices.values().all(|other| other == *first)),
        };
        (id, Gpu { vendor, ..described.cloned().unwrap_or_default() })
    }
}

fn messages(value: Value<'_>) -> impl Iterator<Item = String> {
    let is_list = value.0.starts_with(b"[");
    let listed = value.elements().filter(move |_| is_list);
    listed.chain((!is_list).then_some(value)).filter_map(Value::text)
}

/// A row of `deviceProperties`. On AMD its `computeMajor` and `computeMinor` lack the stepping, so
/// they do not give the architecture.
fn device(row: Value<'_>) -> Option<(u32, Gpu)> {
    let name = row.get("name").text();
    let is_amd = row.get("warpSize").number() == Some(64_u32)
        || row.get("maxSharedMemoryPerMultiProcessor").is_present()
        || name.as_deref().is_some_and(|name| name.contains("AMD") || name.contains("Radeon"));
    let version = row.get("computeMajor").number::<u32>();
    let version = version.zip(row.get("computeMinor").number::<u32>()).filter(|_| !is_amd);
    let is_nvidia =
        version.is_some() || name.as_deref().is_some_and(|name| name.contains("NVIDIA"));
    let gpu = Gpu {
        vendor: if is_amd { Some(Vendor::Amd) } else { is_nvidia.then_some(Vendor::Nvidia) },
        name,
        arch: version.map(|(major, minor)| format!("sm_{major}{minor}")),
        compute_units: row.get("numSms").number(),
        memory_bytes: row.get("totalGlobalMem").number(),
        ..Gpu::default()
    };
    Some((row.get("id").number()?, gpu))
}
