//! The tracks beside the timeline: what a GPU's sensors read, and what each process had allocated.

use serde::{Deserialize, Serialize};

use crate::units::{bytes, figure};
use crate::{GpuId, NameId, ProcessId, Span};

/// A time interval over which a track had one value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// A package's power is reported on its first die, and a device's on its first partition.
    pub gpu: GpuId,
    /// Set for allocations only. Sensors read the whole GPU.
    pub process: Option<ProcessId>,
    /// The key of the [`Clock`](crate::Clock) of its times.
    pub clock: NameId,
    pub quantity: Quantity,
    pub start_ns: i64,
    pub end_ns: i64,
    /// In the quantity's unit.
    pub value: f64,
    /// Why the GPU was throttled.
    pub cause: Option<NameId>,
}

impl Sample {
    pub fn span(&self) -> Span {
        Span { start: self.start_ns, end: self.end_ns }
    }
}

words! {
    /// The quantity that a track measures.
    Quantity {
        /// The clock of the compute units.
        #[default]
        Clock = "clock_mhz",
        MemoryClock = "memory_clock_mhz",
        /// The power that the package draws.
        Power = "power_w",
        /// On AMD, the hotspot temperature.
        Temperature = "temperature_c",
        /// The share of the time in which the clock was throttled.
        Throttling = "throttled_percent",
        /// The memory in use by all processes and the driver.
        Memory = "memory_bytes",
        /// The memory that one process has allocated.
        Allocated = "allocated_bytes",
    }
}

impl Quantity {
    pub fn title(self) -> &'static str {
        match self {
            Self::Clock => "clock",
            Self::MemoryClock => "memory clock",
            Self::Power => "power",
            Self::Temperature => "temperature",
            Self::Throttling => "throttled",
            Self::Memory => "memory in use",
            Self::Allocated => "allocated",
        }
    }

    /// The symbol of its unit.
    pub fn unit(self) -> &'static str {
        match self {
            Self::Clock | Self::MemoryClock => "MHz",
            Self::Power => "W",
            Self::Temperature => "°C",
            Self::Throttling => "%",
            Self::Memory | Self::Allocated => "B",
        }
    }

    /// A value with its unit: `1,980 MHz`, `4.19 MB`.
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Memory | Self::Allocated => bytes(value as u64),
            Self::Throttling => figure(value) + "%",
            _ => format!("{} {}", figure(value.round()), self.unit()),
        }
    }
}
