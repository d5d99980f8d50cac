//! The tracks beside the timeline: what a GPU's sensors read, and what each process had allocated.

use serde::{Deserialize, Serialize};

use crate::units::{bytes, figure};
use crate::{GpuId, NameId, ProcessId, Span};

/// A stretch of time over which a track had one value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// The GPU. The power of a package is its first die's, and that of a device its first partition's.
    pub gpu: GpuId,
    /// The process, for what it has allocated. Sensors read the whole GPU.
    pub process: Option<ProcessId>,
    /// The key of the [`Clock`](crate::Clock) of its times.
    pub clock: NameId,
    /// What it is a value of.
    pub quantity: Quantity,
    /// From when it holds.
    pub start_ns: i64,
    /// Until when.
    pub end_ns: i64,
    /// In the quantity's unit.
    pub value: f64,
    /// Why the GPU was throttled.
    pub cause: Option<NameId>,
}

impl Sample {
    /// When it holds.
    pub fn span(&self) -> Span {
        Span { start: self.start_ns, end: self.end_ns }
    }
}

words! {
    /// What a track shows.
    Quantity {
        /// The clock of the compute units.
        #[default]
        Clock = "clock_mhz",
        /// The clock of the memory.
        MemoryClock = "memory_clock_mhz",
        /// The power that the package draws.
        Power = "power_w",
        /// The temperature: on AMD that of the hottest spot.
        Temperature = "temperature_c",
        /// The part of the time in which the clock was held down.
        Throttling = "throttled_percent",
        /// The memory in use by all processes and the driver.
        Memory = "memory_bytes",
        /// The memory that one process has allocated.
        Allocated = "allocated_bytes",
    }
}

impl Quantity {
    /// Its heading.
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
