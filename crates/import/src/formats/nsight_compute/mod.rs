//! The launches that Nsight Compute profiled, from its report or from its tables.

mod messages;
pub mod report;
mod samples;

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use wavetap_profile::{CountedDispatch, Dispatch, GpuId, Lane, NameId, Process};
use wavetap_topology::{Gpu, PciAddress, Vendor};

use crate::frame::{DeviceId, Import, Readings};

pub const TOOL: &str = "Nsight Compute";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metric {
    Duration,
    Registers,
    StaticShared,
    DynamicShared,
    Block,
    Grid,
    Stream,
    Device,
    Major,
    Minor,
    Processors,
    Memory,
    PciDomain,
    PciBus,
    PciDevice,
}

/// Each metric's name, and its label on the details page, without marks and in lower case.
pub const METRICS: [(Metric, &[&str]); 15] = [
    (Metric::Duration, &["gputimedurationsum", "duration", "gputimedurationavg"]),
    (Metric::Registers, &["launchregistersperthread", "registersperthread"]),
    (Metric::StaticShared, &["launchsharedmemperblockstatic", "staticsharedmemoryperblock"]),
    (Metric::DynamicShared, &["launchsharedmemperblockdynamic", "dynamicsharedmemoryperblock"]),
    (Metric::Block, &["launchblocksize", "blocksize"]),
    (Metric::Grid, &["launchgridsize", "gridsize"]),
    (Metric::Stream, &["stream"]),
    (Metric::Device, &["device", "deviceattributedeviceindex"]),
    (Metric::Major, &["deviceattributecomputecapabilitymajor"]),
    (Metric::Minor, &["deviceattributecomputecapabilityminor"]),
    (Metric::Processors, &["deviceattributemultiprocessorcount", "sms"]),
    (Metric::Memory, &["deviceattributetotalmemory"]),
    (Metric::PciDomain, &["deviceattributepcidomainid"]),
    (Metric::PciBus, &["deviceattributepcibusid"]),
    (Metric::PciDevice, &["deviceattributepcideviceid"]),
];

#[derive(Default)]
pub struct ProfiledLaunch {
    pub number: u64,
    pub pid: Option<u32>,
    pub command: Option<String>,
    pub host: Option<String>,
    pub kernel: String,
    /// The compute capability as text, such as `9.0`.
    pub capability: Option<String>,
    pub product: Option<String>,
    /// The block size in threads, and the grid size in blocks.
    pub block: Option<[u64; 3]>,
    pub grid: Option<[u64; 3]>,
    pub metrics: BTreeMap<Metric, u64>,
    /// All its metrics under NVIDIA's names and in base units, if counters are wanted.
    pub values: Vec<(NameId, f64)>,
}

/// Lays launches end to end, since Nsight Compute does not say when they ran.
#[derive(Default)]
pub struct Launches {
    end_ns: i64,
    described: FxHashSet<GpuId>,
    readings: Readings,
}

impl Launches {
    pub fn add(&mut self, launch: &ProfiledLaunch, import: &mut Import<'_, '_>) -> Dispatch {
        // ncu calls the machine that it runs on by its loopback address.
        let host =
            launch.host.clone().filter(|host| !["127.0.0.1", "localhost"].contains(&&**host));
        let command = launch.command.clone();
        let process =
            import.process(Process { pid: launch.pid, host, command, ..Process::default() });
        let device = launch.number(Metric::Device);
        let id = device.map_or(DeviceId::Unstated, DeviceId::Visible);
        let gpu = import.gpu(process, id, &device.unwrap_or(0).to_string(), &launch.gpu());
        let duration = launch.metrics.get(&Metric::Duration).and_then(|it| i64::try_from(*it).ok());
        let start_ns = duration.map(|_| self.end_ns);
        self.end_ns = self.end_ns.saturating_add(duration.unwrap_or(0));
        let lane = Lane { gpu, process, stream: launch.number(Metric::Stream), queue: None };
        let (kernel, end_ns) = (import.kernel_name(&launch.kernel), duration.map(|_| self.end_ns));
        let dispatch = Dispatch { lane, kernel, start_ns, end_ns, ..launch.sizes() };
        import.add_dispatch(dispatch);

        let row = CountedDispatch { number: launch.number, dispatch };
        let (is_new_gpu, catalog) = (self.described.insert(gpu), import.catalog());
        // Several sections may show one metric.
        let mut seen = FxHashSet::default();
        for &(name, value) in launch.values.iter().filter(|(name, _)| seen.insert(*name)) {
            if !catalog.names[name].starts_with("device__attribute_") {
                self.readings.add(&row, name, value);
            } else if is_new_gpu {
                let name = catalog.names[name].to_owned();
                catalog.add_property(gpu, &name, value);
            }
        }
        dispatch
    }

    pub fn finish(self, import: &mut Import<'_, '_>) {
        import.add_readings(self.readings);
        if self.end_ns > 0 {
            import.report_only_durations(TOOL);
        }
    }
}

impl ProfiledLaunch {
    fn number(&self, metric: Metric) -> Option<u32> {
        (*self.metrics.get(&metric)?).try_into().ok()
    }

    fn sizes(&self) -> Dispatch {
        let axes = |axes: Option<[u64; 3]>, product| {
            axes.map_or([self.metrics.get(&product).copied(), None, None], |axes| axes.map(Some))
        };
        let (block, grid) = (axes(self.block, Metric::Block), axes(self.grid, Metric::Grid));
        let shared = self.number(Metric::StaticShared).zip(self.number(Metric::DynamicShared));
        Dispatch {
            grid: [0, 1, 2].map(|axis| grid[axis]?.checked_mul(block[axis]?)),
            workgroup: block.map(|size| size?.try_into().ok()),
            lds_bytes: shared.and_then(|(fixed, dynamic)| fixed.checked_add(dynamic)),
            vgprs: self.number(Metric::Registers),
            ..Dispatch::default()
        }
    }

    fn gpu(&self) -> Gpu {
        let version = self.number(Metric::Major).zip(self.number(Metric::Minor));
        // A spreadsheet turns 9.0 into 9.
        let written = self.capability.as_deref().and_then(|text| {
            let (major, minor) = text.split_once(['.', ',']).unwrap_or((text, "0"));
            major.parse().ok().zip(minor.get(..1)?.parse().ok())
        });
        let pci = || {
            let (bus, device) = (self.number(Metric::PciBus)?, self.number(Metric::PciDevice)?);
            let domain = self.number(Metric::PciDomain)?;
            Some(PciAddress {
                domain,
                bus: bus.try_into().ok()?,
                device: device.try_into().ok()?,
                function: 0,
            })
        };
        Gpu {
            vendor: Some(Vendor::Nvidia),
            name: self.product.clone(),
            arch: version.or(written).map(|(major, minor)| format!("sm_{major}{minor}")),
            pci: pci(),
            compute_units: self.number(Metric::Processors),
            memory_bytes: self.metrics.get(&Metric::Memory).copied(),
            ..Gpu::default()
        }
    }
}
