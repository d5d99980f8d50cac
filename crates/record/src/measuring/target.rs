//! The GPUs to plan for: those that the program can see before a run, and those that it used after.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use wavetap_import::log_folder::files_in;
use wavetap_import::tracer_log::passes::Survey;
use wavetap_profile::{Batch, Catalog, GpuId, NameId, Sink};
use wavetap_topology::sensors::why_counters_sleep;
use wavetap_topology::{Device, Gpu, Shape, Visibility};
use wavetap_wire::log;

#[derive(Clone, Debug)]
pub struct Target {
    /// The PCI domain and location, as its runtime gives them.
    pub place: (u32, u32),
    pub arch: String,
    pub shape: Shape,
    /// The GPU properties that metrics need.
    pub properties: Vec<(String, f64)>,
    /// Index among the GPUs of the program's HSA runtime.
    pub hsa_index: Option<usize>,
    /// Index among all AMD GPUs, which is rocprofv3's `gpu_index`.
    pub amd_index: Option<usize>,
    /// Whether the machine has AMD GPUs of another architecture.
    pub has_unlike_neighbours: bool,
    /// Why this GPU's counters may stay at zero.
    pub hindrance: Option<String>,
    /// The kernels that it ran: symbols from the tracer, names from rocprofv3. `None` before a run.
    pub kernels: Option<BTreeSet<String>>,
}

fn place_of(gpu: &Gpu) -> Option<(u32, u32)> {
    let pci = gpu.pci?;
    Some((
        pci.domain,
        u32::from(pci.bus) << 8 | u32::from(pci.device) << 3 | u32::from(pci.function),
    ))
}

fn place_of_device(device: &Device) -> Option<(u32, u32)> {
    place_of(&device.gpu).map(|(domain, location)| (domain, device.location_id.unwrap_or(location)))
}

impl Target {
    pub fn is_nvidia(&self) -> bool {
        self.arch.starts_with("sm_")
    }

    fn new(place: (u32, u32), arch: &str, visibility: &Visibility<'_>) -> Self {
        let is_it = |device: &&Device| place_of_device(device) == Some(place);
        let device = visibility.machine.devices.iter().find(is_it);
        let mut amd = visibility.machine.devices.iter().filter(|it| it.logical_node.is_some());
        let mut figures = Catalog::default();
        if let Some(device) = device
            && let Some(gpu) = figures.add_known_gpu(&device.gpu)
        {
            figures.add_layout(gpu, device);
        }
        Self {
            place,
            arch: arch.to_owned(),
            shape: device.map(|device| device.shape).unwrap_or_default(),
            properties: figures.properties.into_iter().map(|it| (it.name, it.value)).collect(),
            hsa_index: visibility.hsa.iter().position(is_it),
            has_unlike_neighbours: amd.clone().any(|it| it.gpu.arch.as_deref() != Some(arch)),
            amd_index: amd.position(|device| is_it(&device)),
            hindrance: device.and_then(|it| why_counters_sleep(&it.gpu)),
            kernels: None,
        }
    }

    /// The GPUs that the program can reach, even through HSA directly, which ignores
    /// `HIP_VISIBLE_DEVICES`.
    pub fn reachable(visibility: &Visibility<'_>) -> Vec<Self> {
        let target = |device: &&Device| {
            Some(Self::new(place_of_device(device)?, device.gpu.arch.as_ref()?, visibility))
        };
        visibility.hsa.iter().chain(&visibility.cuda).filter_map(target).collect()
    }

    /// The GPUs that ran kernels, according to the logs in a folder.
    pub fn in_logs(logs: &Path, visibility: &Visibility<'_>) -> Vec<Self> {
        let mut all = Vec::<Self>::new();
        let surveys = files_in(logs, log::EXTENSION).into_iter().map(|log| Survey::of(&log));
        for (device, symbols) in surveys.flat_map(|survey| survey.kernels) {
            let place = (device.domain, device.location);
            match all.iter_mut().find(|target| target.place == place) {
                Some(target) => target.kernels.get_or_insert_default().extend(symbols),
                None => all.push(Self {
                    kernels: Some(symbols),
                    ..Self::new(place, &device.arch, visibility)
                }),
            }
        }
        all
    }

    /// The GPUs that ran kernels, according to rocprofv3's output. Read errors are reported later.
    pub fn in_output(folder: &Path, visibility: &Visibility<'_>) -> Vec<Self> {
        struct Ran(BTreeSet<(GpuId, NameId)>);
        impl Sink for Ran {
            fn accept(&mut self, _: &Catalog, batch: Batch<'_>) -> io::Result<()> {
                if let Batch::Dispatches(rows) = batch {
                    self.0.extend(rows.iter().map(|row| (row.lane.gpu, row.kernel)));
                }
                Ok(())
            }
        }
        let mut ran = Ran(BTreeSet::new());
        let catalog = wavetap_query::read(&[folder.to_owned()], &mut ran).unwrap_or_default();
        let target = |(id, entry): (GpuId, &wavetap_profile::GpuEntry)| {
            let own = ran.0.iter().filter(|(gpu, _)| *gpu == id);
            let kernels: BTreeSet<_> =
                own.map(|(_, name)| catalog.names[*name].to_owned()).collect();
            (!kernels.is_empty()).then_some(())?;
            let (domain, location) = place_of(&entry.gpu).unwrap_or_default();
            let place = (domain, location | entry.gpu.partition.unwrap_or(0));
            let earlier =
                catalog.gpus().filter(|(_, other)| other.gpu.kfd_node < entry.gpu.kfd_node);
            let mut devices = visibility.machine.devices.iter();
            let live = devices.find(|device| place_of_device(device) == Some(place));
            let arch = entry.gpu.arch.as_ref().or(live.and_then(|it| it.gpu.arch.as_ref()))?;
            let known = Self::new(place, arch, visibility);
            Some(Self {
                amd_index: known.amd_index.or(Some(earlier.count())),
                kernels: Some(kernels),
                ..known
            })
        };
        catalog.gpus().filter_map(target).collect()
    }
}
