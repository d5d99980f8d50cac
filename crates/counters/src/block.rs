//! A part of a GPU that has counters, and how its instances are laid out.

use serde::Serialize;

use crate::Shape;

/// A part of a GPU that has counters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// Such as `TCC`.
    pub name: String,
    /// How many events it counts in one pass.
    pub slots: u32,
    /// How many instances it has at most, within a die or a shader engine.
    pub instances: Option<u32>,
    /// The dimensions along which the block is replicated, outermost first. `None` for an unknown
    /// block.
    pub dimensions: Option<Vec<Dimension>>,
    /// Whether an instance belongs to a compute unit, so that a small GPU has fewer.
    pub(crate) per_compute_unit: bool,
    /// The workgroup processors of an array, where they do not follow from the compute units.
    pub(crate) wgps: Option<u32>,
    pub(crate) accumulators: Option<Accumulators>,
}

/// The events that integrate the counter in the preceding slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Accumulators {
    pub low_resolution: u32,
    pub high_resolution: u32,
}

/// An axis along which a block is replicated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Dimension {
    /// The compute dies (XCDs).
    Die,
    /// The shader engines of a die.
    Engine,
    /// The shader arrays of an engine.
    Array,
    /// The workgroup processors of an array.
    Wgp,
    /// The block's own copies, such as the channels of L2.
    Instance,
}

/// A dimension, and its size on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Extent {
    pub name: Dimension,
    /// `None` if the size depends on a part of the GPU's [`Shape`] that is unknown.
    pub size: Option<u32>,
}

/// Where in a GPU a value was counted. It is 0 along a dimension that the block does not have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockInstance {
    pub die: u32,
    pub engine: u32,
    pub array: u32,
    pub wgp: u32,
    pub instance: u32,
}

impl Block {
    /// The block's dimensions, or all dimensions if they are unknown.
    pub(crate) fn possible_dimensions(&self) -> &[Dimension] {
        self.dimensions.as_deref().unwrap_or(&Dimension::ALL)
    }

    /// How many values aqlprofile gives along `dimension` (`src/core/counter_dimensions.hpp`).
    /// It rounds up, so some of them may belong to units that are fused off, and stay 0.
    pub(crate) fn size(&self, dimension: Dimension, shape: &Shape) -> Option<u32> {
        let per_array = |units: u32| {
            let arrays = shape.shader_engines?.checked_mul(shape.arrays_per_engine?)?;
            (arrays > 0).then(|| units.div_ceil(arrays))
        };
        match dimension {
            Dimension::Die => shape.dies,
            Dimension::Engine => shape.shader_engines?.checked_div(shape.dies?),
            Dimension::Array => shape.arrays_per_engine,
            Dimension::Wgp => self.wgps.or_else(|| per_array(shape.compute_units? / 2)),
            Dimension::Instance if self.per_compute_unit => {
                Some(self.instances?.min(per_array(shape.compute_units?)?.saturating_add(1)))
            }
            Dimension::Instance => self.instances,
        }
    }
}

impl Dimension {
    /// From the outermost to the innermost.
    pub const ALL: [Self; 5] = [Self::Die, Self::Engine, Self::Array, Self::Wgp, Self::Instance];

    /// wavetap's name for the dimension.
    pub fn name(self) -> &'static str {
        ["die", "engine", "array", "wgp", "instance"][self as usize]
    }

    /// How formulas and rocprofv3 spell it.
    pub fn rocm_name(self) -> &'static str {
        match self {
            Self::Die => "DIMENSION_XCC",
            Self::Engine => "DIMENSION_SHADER_ENGINE",
            Self::Array => "DIMENSION_SHADER_ARRAY",
            Self::Wgp => "DIMENSION_WGP",
            Self::Instance => "DIMENSION_INSTANCE",
        }
    }
}

impl BlockInstance {
    /// Its index along one dimension.
    pub fn along(&mut self, dimension: Dimension) -> &mut u32 {
        match dimension {
            Dimension::Die => &mut self.die,
            Dimension::Engine => &mut self.engine,
            Dimension::Array => &mut self.array,
            Dimension::Wgp => &mut self.wgp,
            Dimension::Instance => &mut self.instance,
        }
    }

    /// The instance at flat `index` in an array with these sizes, whose last dimension varies
    /// fastest.
    pub fn in_array(sizes: &[(Dimension, u32)], mut index: u32) -> Self {
        let mut place = Self::default();
        for &(dimension, size) in sizes.iter().rev() {
            *place.along(dimension) = index % size.max(1);
            index /= size.max(1);
        }
        place
    }

    /// Keeps the indices along `dimensions`, and sets the others to 0.
    pub(crate) fn keeping(mut self, dimensions: &[Dimension]) -> Self {
        for dimension in Dimension::ALL.into_iter().filter(|each| !dimensions.contains(each)) {
            *self.along(dimension) = 0;
        }
        self
    }
}
