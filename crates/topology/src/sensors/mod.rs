//! What the sensors of this host's GPUs read. Each is found by its GPU's PCI address, never by
//! an index of an SMI tool.

mod amd;
mod gpu_metrics;
mod nvidia;

use std::path::Path;

use nvml_wrapper::Nvml;

pub use amd::why_counters_sleep;

use crate::{Device, Gpu, Machine, Vendor};

/// One reading of a GPU's sensors. A value is `None` if the GPU has no such sensor, or if another
/// GPU of the package reports it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Readings {
    /// The clock of the compute units.
    pub clock_mhz: Option<f64>,
    pub memory_clock_mhz: Option<f64>,
    /// The power of the whole package, for the first of its dies or partitions.
    pub power_w: Option<f64>,
    pub temperature_c: Option<f64>,
    pub memory_bytes: Option<f64>,
    /// Whether the clock is being throttled.
    pub throttling: Option<Throttling>,
}

/// How far a GPU is throttled.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Throttling {
    /// The share of the time since the last reading. Most GPUs report only 0 or 100.
    pub percent: f64,
    /// The cause, worded to follow "throttled by".
    pub cause: Option<&'static str>,
}

const POWER: &str = "its power limit";
const HEAT: &str = "its temperature";
const OTHER: &str = "a hardware limit";

impl Throttling {
    /// Takes the first of `causes` that has a bit set in `status`.
    fn of_bits(status: u64, causes: &[(u64, &'static str)]) -> Self {
        let cause = causes.iter().find(|(bits, _)| status & bits != 0).map(|(_, cause)| *cause);
        Self { percent: if cause.is_some() { 100.0 } else { 0.0 }, cause }
    }
}

/// The sensors of some GPUs.
pub struct Sensors {
    nvml: Option<Nvml>,
    gpus: Vec<Watched>,
}

struct Watched {
    gpu: Gpu,
    /// Whether this GPU reports its package's power, which must be counted only once.
    has_power: bool,
    sysfs: Option<amd::Files>,
}

impl Sensors {
    /// Opens the sensors of the GPUs that pass `is_wanted`, and of the GPUs that report their
    /// packages' power.
    pub fn open(machine: &Machine, is_wanted: impl Fn(&Device) -> bool) -> Self {
        Self::under(Path::new("/"), machine, is_wanted)
    }

    fn under(root: &Path, machine: &Machine, is_wanted: impl Fn(&Device) -> bool) -> Self {
        let package = |gpu: &Gpu| gpu.package.or(gpu.pci);
        let watch = |device: &Device| {
            let gpu = &device.gpu;
            let sharers = || machine.devices.iter().filter(|it| package(&it.gpu) == package(gpu));
            let first = sharers().min_by_key(|it| (it.gpu.die, it.gpu.partition));
            let has_power = first.is_some_and(|first| std::ptr::eq(first, device));
            let is_needed = is_wanted(device) || has_power && sharers().any(&is_wanted);
            let pci = gpu.pci.filter(|_| is_needed)?;
            let sysfs = device.is_from(Vendor::Amd).then(|| amd::Files::find(root, pci, gpu));
            Some(Watched { gpu: gpu.clone(), has_power, sysfs })
        };
        let gpus: Vec<_> = machine.devices.iter().filter_map(watch).collect();
        let has_nvidia = gpus.iter().any(|it| it.sysfs.is_none());
        Self { nvml: has_nvidia.then(|| Nvml::init().ok()).flatten(), gpus }
    }

    /// The GPUs, in index order.
    pub fn gpus(&self) -> impl Iterator<Item = &Gpu> {
        self.gpus.iter().map(|watched| &watched.gpu)
    }

    /// Reads the GPU with this index.
    pub fn read(&mut self, place: usize) -> Readings {
        let Watched { gpu, has_power, sysfs } = &mut self.gpus[place];
        let readings = match sysfs {
            Some(files) => files.read(),
            None => {
                self.nvml.as_ref().and_then(|it| nvidia::read(it, gpu.pci?)).unwrap_or_default()
            }
        };
        Readings {
            power_w: readings.power_w.filter(|_| *has_power),
            // The driver reports the memory of the whole device.
            memory_bytes: readings.memory_bytes.filter(|_| gpu.partition.is_none_or(|it| it == 0)),
            ..readings
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packages_power_is_read_once_even_if_only_its_second_die_is_wanted() {
        let root = tempfile::tempdir().unwrap();
        let device = |pci: &str, package: Option<&str>, die, partition| {
            let hwmon = root.path().join(format!("sys/bus/pci/devices/0000:{pci}/hwmon/hwmon3"));
            std::fs::create_dir_all(&hwmon).unwrap();
            std::fs::write(hwmon.join("power1_average"), "400000000\n").unwrap();
            let (pci, package) = (pci.parse().ok(), package.and_then(|it| it.parse().ok()));
            let gpu =
                Gpu { vendor: Some(Vendor::Amd), pci, package, die, partition, ..Gpu::default() };
            Device { gpu, ..Device::default() }
        };
        let devices = vec![
            device("c1:00.0", Some("c1:00.0"), Some(0), None),
            device("c6:00.0", Some("c1:00.0"), Some(1), None),
            device("05:00.0", None, None, Some(0)),
            device("05:00.0", None, None, Some(1)),
            device("07:00.0", None, None, None),
        ];
        let machine = Machine { devices, ..Machine::default() };
        let is_wanted = |it: &Device| it.gpu.die == Some(1) || it.gpu.partition.is_some();
        let mut sensors = Sensors::under(root.path(), &machine, is_wanted);
        let power: Vec<_> =
            (0..sensors.gpus().count()).map(|it| sensors.read(it).power_w).collect();
        assert_eq!(power, [Some(400.0), None, Some(400.0), None]);
    }
}
