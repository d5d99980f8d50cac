//! Hardware counters, with the passes that measured them already joined.

use serde::{Deserialize, Serialize};

use crate::{Dispatch, GpuId, NameId};

/// The counters of some dispatches: a row for each dispatch and a column for each counter.
///
/// Each dispatch also appears once in a batch of dispatches. The rows may be from several GPUs, and
/// two batches of one profile may have different columns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counters {
    pub dispatches: Vec<CountedDispatch>,
    /// A counter that several passes measured has a column for each pass. Use the first, except
    /// when comparing with a counter from one of the other passes.
    pub columns: Vec<CounterColumn>,
}

/// A dispatch that was counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CountedDispatch {
    /// The recording tool's number for the dispatch, within its process.
    pub number: u64,
    pub dispatch: Dispatch,
}

/// One counter, as one pass measured it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CounterColumn {
    /// On AMD, rocprof-compute's name: `SQ_WAVES` (all instances together), `TCC_HIT_sum`,
    /// `TCC_HIT[17]`, or `SQ_LEVEL_WAVES_ACCUM` for an integrated level. On NVIDIA the metric's
    /// name, with values in base units: bytes, nanoseconds, cycles, hertz, percent.
    pub name: NameId,
    /// Counters from the same pass come from the same execution of the kernel.
    pub pass: Option<u32>,
    /// One for each row. NaN is "not measured".
    pub values: Vec<f64>,
}

impl Counters {
    /// How many values a batch should have at most, to stay within the processor's caches.
    pub const VALUES: usize = 1 << 19;

    /// The first column of a counter.
    pub fn column(&self, name: NameId) -> Option<&CounterColumn> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// Keeps only some rows.
    pub fn retain(&mut self, keep: impl FnMut(&CountedDispatch) -> bool) {
        fn thin<T>(cells: &mut Vec<T>, kept: &[bool]) {
            let mut kept = kept.iter();
            cells.retain(|_| kept.next() == Some(&true));
        }
        let kept: Vec<bool> = self.dispatches.iter().map(keep).collect();
        if kept.contains(&false) {
            thin(&mut self.dispatches, &kept);
            self.columns.iter_mut().for_each(|column| thin(&mut column.values, &kept));
        }
    }
}

/// A hardware property of a GPU that counter formulas need. `docs/store.md` lists the names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Property {
    pub gpu: GpuId,
    /// rocprof-compute's name for it, such as `se_per_gpu`, or NVIDIA's `device__attribute_*`.
    pub name: String,
    /// Always above 0.
    pub value: f64,
}

impl crate::Catalog {
    /// Records a property of a GPU, unless it is already known. Tools write 0 for "unknown".
    pub fn add_property(&mut self, gpu: GpuId, name: &str, value: f64) {
        if value > 0.0 && value.is_finite() && self.property(gpu, name).is_none() {
            self.properties.push(Property { gpu, name: name.to_owned(), value });
        }
    }

    /// Records the properties of a GPU that a topology provides.
    pub fn add_layout(&mut self, gpu: GpuId, device: &wavetap_topology::Device) {
        let shape = device.shape;
        // A channel moves 32 bytes per clock. Each bus line moves 2 bits with HBM2, and 4 with
        // HBM3.
        let channel_bits = match device.gpu.arch.as_deref() {
            _ if device.gpu.partition.is_some() => None,
            Some("gfx900" | "gfx906" | "gfx908" | "gfx90a") => Some(128),
            Some("gfx940" | "gfx941" | "gfx942" | "gfx950") => Some(64),
            _ => None,
        };
        let channels = shape.memory_bus_bits.zip(channel_bits).map(|(all, each)| all / each);
        let figures = [
            ("max_mclk", shape.memory_megahertz),
            ("num_hbm_channels", channels),
            ("num_xcd", shape.dies),
            ("se_per_gpu", shape.shader_engines),
            ("cu_per_gpu", device.gpu.compute_units),
            ("simd_per_cu", shape.simds_per_cu),
            ("max_waves_per_cu", shape.waves_per_cu),
            ("wave_size", shape.wave_size),
            ("max_sclk", shape.megahertz),
            ("chip_id", device.pci_device_id.map(u32::from)),
        ];
        for (name, value) in figures {
            self.add_property(gpu, name, value.unwrap_or(0).into());
        }
    }

    pub fn property(&self, gpu: GpuId, name: &str) -> Option<f64> {
        let found = self.properties.iter().find(|row| row.gpu == gpu && row.name == name);
        found.map(|row| row.value)
    }
}
