//! amdgpu's files in sysfs, as the kernel's `Documentation/gpu/amdgpu/thermal.rst` lists them.

use std::fs;
use std::path::{Path, PathBuf};

use super::Readings;
use super::gpu_metrics::Throttle;
use crate::{Gpu, PciAddress};

pub struct Files {
    device: PathBuf,
    hwmon: Option<PathBuf>,
    throttle: Throttle,
}

impl Files {
    pub fn find(root: &Path, pci: PciAddress, gpu: &Gpu) -> Self {
        let device = root.join(format!("sys/bus/pci/devices/{pci}"));
        let hwmon = fs::read_dir(device.join("hwmon")).into_iter().flatten().flatten().next();
        let hwmon = hwmon.map(|entry| device.join("hwmon").join(entry.file_name()));
        Self { device, hwmon, throttle: Throttle::new(gpu.arch.as_deref().unwrap_or_default()) }
    }

    pub fn read(&mut self) -> Readings {
        let number = |path: PathBuf| fs::read_to_string(path).ok()?.trim().parse::<f64>().ok();
        // A sensor reads 0 if it is asleep, or belongs to the package's other die.
        let first_of = |names: &[&str], units: f64| {
            let read = |name| number(self.hwmon.as_ref()?.join(name)).filter(|value| *value > 0.0);
            names.iter().find_map(read).map(|value| (value / units).round())
        };
        let table = fs::read(self.device.join("gpu_metrics")).ok();
        Readings {
            clock_mhz: first_of(&["freq1_input"], 1e6),
            memory_clock_mhz: first_of(&["freq2_input"], 1e6),
            power_w: first_of(&["power1_input", "power1_average"], 1e6),
            // The junction, or else the edge.
            temperature_c: first_of(&["temp2_input", "temp1_input"], 1e3),
            memory_bytes: number(self.device.join("mem_info_vram_used")),
            throttling: table.and_then(|table| self.throttle.read(&table)),
        }
    }
}

/// From RDNA 3 on, the automatic power level gates the clock of counters and thread traces
/// (rocprofiler-sdk's `performance_level.cpp`). If `gpu` is at that level, returns advice for the
/// user.
pub fn why_counters_sleep(gpu: &Gpu) -> Option<String> {
    gpu.arch.as_ref().filter(|arch| arch.starts_with("gfx11") || arch.starts_with("gfx12"))?;
    let file = format!("/sys/bus/pci/devices/{}/power_dpm_force_performance_level", gpu.pci?);
    (fs::read_to_string(&file).ok()?.trim() == "auto").then(|| {
        format!(
            "at the automatic power level its counters can read 0 and its traces be empty. As root, \
             write profile_standard to {file}, and auto afterwards"
        )
    })
}
