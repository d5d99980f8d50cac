//! The hardware layout of a GPU.

use serde::Serialize;

/// How many of each part an AMD GPU, or a partition of one, has. `None` means unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Shape {
    /// Compute dies (XCDs).
    pub dies: Option<u32>,
    /// Shader engines, over all dies.
    pub shader_engines: Option<u32>,
    /// Shader arrays in one engine.
    pub arrays_per_engine: Option<u32>,
    /// Compute units, over all dies.
    pub compute_units: Option<u32>,
    /// SIMDs in one compute unit.
    pub simds_per_cu: Option<u32>,
    /// Lanes of a wave, unless a kernel asks for another size.
    pub wave_size: Option<u32>,
    /// Waves that one compute unit can hold.
    pub waves_per_cu: Option<u32>,
    /// The highest shader clock.
    pub megahertz: Option<u32>,
    /// The highest memory clock.
    pub memory_megahertz: Option<u32>,
    /// The width of the memory bus.
    pub memory_bus_bits: Option<u32>,
}
