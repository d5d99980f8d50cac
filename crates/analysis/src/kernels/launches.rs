//! The ways in which a kernel was launched.

use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use wavetap_codeobj::{Limiter, Occupancy, Resources};
use wavetap_profile::{Catalog, Dispatch, Event, GpuId, NameId};

use crate::activity::{Detail, Tally};
use crate::metrics::properties::property;

/// A grid that depends on the input differs at every launch. No stored file has this many rows, so
/// any configuration that is counted at all is counted completely.
const MOST_WAYS: usize = 1 << 20;

/// The fields of a [`Dispatch`] that say how it was launched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Configuration {
    /// In work-items.
    pub grid: [Option<u64>; 3],
    /// In work-items.
    pub workgroup: [Option<u32>; 3],
    /// Per workgroup.
    pub lds_bytes: Option<u32>,
    /// Per work-item.
    pub scratch_bytes: Option<u32>,
    /// Per work-item.
    pub vgprs: Option<u32>,
    /// Per work-item.
    pub agprs: Option<u32>,
    /// Per wave.
    pub sgprs: Option<u32>,
}

/// A launch configuration, with the PyTorch operator and input shapes that caused the launch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Way(pub Configuration, pub [Option<NameId>; 2]);

/// The executions of a kernel, by the way in which each was launched.
#[derive(Clone, Default)]
pub struct Ways {
    tallies: IndexMap<Way, Tally, FxBuildHasher>,
    /// The index of the previous execution's entry, which the next execution is likely to share.
    last: usize,
}

/// How a kernel was launched for most of its time, and the occupancy that this allows.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct TypicalLaunch {
    /// The compute unit resources that the kernel needs.
    #[serde(flatten)]
    pub resources: Resources,
    /// How many of the kernel's waves fit on a compute unit.
    pub waves_per_cu: Option<u32>,
    /// How many wave slots a compute unit has.
    pub max_waves_per_cu: Option<u32>,
    /// The resource that limits occupancy.
    pub limited_by: Option<Limiter>,
    /// The number of workgroups in the grid.
    pub workgroups: Option<u64>,
    /// PyTorch's operator.
    pub operator: Option<String>,
    /// The sizes of that operator's inputs.
    pub shapes: Option<String>,
    #[serde(skip)]
    pub(crate) occupancy: Option<Occupancy>,
    #[serde(skip)]
    pub(crate) compute_units: Option<u32>,
    #[serde(skip)]
    pub(crate) mean_ns: Option<u64>,
}

impl Configuration {
    pub(crate) fn of(row: &Dispatch) -> Self {
        let Dispatch { grid, workgroup, lds_bytes, scratch_bytes, vgprs, agprs, sgprs, .. } = *row;
        Self { grid, workgroup, lds_bytes, scratch_bytes, vgprs, agprs, sgprs }
    }

    /// The compute unit resources that the launch needs. Some files give only the product of a
    /// size's dimensions.
    pub(crate) fn resources(&self) -> Resources {
        let Self { workgroup: [x, y, z], lds_bytes, scratch_bytes, vgprs, agprs, sgprs, .. } =
            *self;
        let workgroup_size =
            x.and_then(|x| [y, z].into_iter().flatten().try_fold(x, u32::checked_mul));
        // Tools write 0 for an unknown value.
        let [vgprs, workgroup_size] = [vgprs, workgroup_size].map(|it| it.filter(|it| *it > 0));
        Resources {
            vgprs,
            agprs,
            sgprs,
            lds_bytes,
            scratch_bytes,
            workgroup_size,
            ..Resources::default()
        }
    }

    fn workgroups(&self) -> Option<u64> {
        let along = |axis: usize| {
            Some(self.grid[axis]?.div_ceil(self.workgroup[axis].unwrap_or(1).max(1).into()))
        };
        self.workgroup[0]?;
        [1, 2].into_iter().filter_map(along).try_fold(along(0)?, u64::checked_mul)
    }
}

impl Detail for Ways {
    const COLUMNS: &[&str] = &[
        "grid_x",
        "grid_y",
        "grid_z",
        "workgroup_x",
        "workgroup_y",
        "workgroup_z",
        "lds_bytes",
        "scratch_bytes",
        "vgprs",
        "agprs",
        "sgprs",
        "operator",
        "shapes",
    ];

    fn add(&mut self, row: &Dispatch) {
        let way = Way(Configuration::of(row), [row.caller.operator, row.caller.shapes]);
        self.tally_of(way).into_iter().for_each(|tally| tally.add(row.span()));
    }

    fn merge(&mut self, later: Self) {
        for (way, tally) in later.tallies {
            self.tally_of(way).into_iter().for_each(|own| own.merge(tally));
        }
    }
}

impl Ways {
    fn tally_of(&mut self, way: Way) -> Option<&mut Tally> {
        if self.tallies.get_index(self.last).is_none_or(|(last, _)| *last != way) {
            let entry = self.tallies.entry(way);
            self.last = Some(entry.index()).filter(|index| *index < MOST_WAYS)?;
            entry.or_default();
        }
        Some(&mut self.tallies[self.last])
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Way, &Tally)> {
        self.tallies.iter().map(|(way, tally)| (*way, tally))
    }

    /// The configuration with the most time, among those that `is_wanted` accepts.
    pub(crate) fn heaviest(
        &self,
        is_wanted: impl Fn(&Configuration) -> bool,
    ) -> Option<(Way, &Tally)> {
        let wanted = self.iter().filter(|(way, _)| is_wanted(&way.0));
        wanted.max_by_key(|(way, tally)| (tally.total(), tally.count, Reverse(way.0)))
    }
}

impl TypicalLaunch {
    /// For a kernel known only from its code, with no launch.
    pub(crate) fn of_code(arch: &str, resources: Resources) -> Self {
        let occupancy = Occupancy::of(arch, &resources);
        Self {
            resources,
            waves_per_cu: occupancy.map(|it| it.waves_per_cu),
            max_waves_per_cu: occupancy.map(|it| it.most_waves_per_cu),
            limited_by: occupancy.and_then(|it| it.limited_by),
            occupancy,
            ..Self::default()
        }
    }

    pub(crate) fn of(
        way: Way,
        resources: Resources,
        mean_ns: Option<u64>,
        gpu: GpuId,
        catalog: &Catalog,
    ) -> Self {
        let [operator, shapes] = way.1.map(|name| name.map(|name| catalog.names[name].to_owned()));
        Self {
            workgroups: way.0.workgroups(),
            operator,
            shapes,
            compute_units: property(catalog, gpu, "cu_per_gpu")
                .map(|count| count as u32)
                .filter(|it| *it > 0),
            mean_ns,
            ..Self::of_code(catalog[gpu].gpu.arch.as_deref().unwrap_or_default(), resources)
        }
    }

    /// Whether the kernel spills registers. A launch record does not say, but a compiler spills
    /// only after using all registers that the workgroup size allows.
    pub fn spills(&self) -> Option<bool> {
        match (self.resources.vgpr_spills, self.resources.scratch_bytes?) {
            (Some(count), _) => Some(count > 0),
            (None, 0) => Some(false),
            (None, _) => self.uses_all_registers(),
        }
    }

    /// Never `Some(false)`: launch bounds, which a profile does not show, may allow fewer
    /// registers.
    pub(crate) fn uses_all_registers(&self) -> Option<bool> {
        let Resources { vgprs, agprs, .. } = self.resources;
        (vgprs?.saturating_add(agprs.unwrap_or(0)) >= self.occupancy?.most_vgprs).then_some(true)
    }

    /// The share of its waves' lanes that a workgroup fills.
    pub(crate) fn filled_lanes(&self) -> Option<f64> {
        let size = self.resources.workgroup_size?;
        Some(f64::from(size) / f64::from(size.checked_next_multiple_of(self.occupancy?.wave_size)?))
    }

    /// The waves in the grid, divided by the number of compute units.
    pub(crate) fn waves_for_each_cu(&self) -> Option<f64> {
        let each = self.resources.workgroup_size?.div_ceil(self.occupancy?.wave_size);
        Some(self.workgroups? as f64 * f64::from(each) / f64::from(self.compute_units?))
    }
}
