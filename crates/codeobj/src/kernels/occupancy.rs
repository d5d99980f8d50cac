//! How many waves of a kernel fit on a compute unit.
//!
//! AMD's figures are those of LLVM's `AMDGPUBaseInfo.cpp`, and NVIDIA's those of the table of
//! compute capabilities in CUDA's programming guide. Tests compare with both vendors' own results.

use serde::Serialize;

use super::Resources;
use crate::CudaTarget;

const KIB: u32 = 1024;
/// The most work-items that a workgroup can have, and a kernel's bound if it states none.
const LARGEST_WORKGROUP: u32 = 1024;

/// The waves that a kernel's resources allow on a compute unit (on NVIDIA, the warps on an SM).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Occupancy {
    /// How many waves fit.
    pub waves_per_cu: u32,
    /// How many wave slots the hardware has.
    pub most_waves_per_cu: u32,
    /// The resource that keeps the other slots empty.
    pub limited_by: Option<Limiter>,
    /// How many waves would fit without that limit.
    pub waves_without_limiter: u32,
    /// The lanes of a wave.
    pub wave_size: u32,
    /// The most vector registers that a work-item can have in a workgroup of this size.
    pub most_vgprs: u32,
}

/// A resource that limits occupancy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Limiter {
    /// The workgroup size: only so many workgroups fit, or their waves do not fill the slots
    /// evenly.
    Workgroup,
    /// LDS, or shared memory.
    Lds,
    Vgprs,
    Sgprs,
}

/// The SIMDs that share a workgroup's LDS.
struct Unit {
    /// 2 for an RDNA workgroup processor, otherwise 1.
    cus: u32,
    simds: u32,
    slots_per_simd: u32,
    wave_size: u32,
    /// The vector registers per lane of a SIMD.
    vgprs: u32,
    vgpr_granule: u32,
    /// How many vector registers an instruction can address.
    addressable_vgprs: u32,
    lds_bytes: u32,
    lds_granule: u32,
    /// The LDS that the driver adds to each workgroup.
    reserved_lds_bytes: u32,
    workgroups: u32,
}

/// Whether vector and accumulation registers come from one file.
pub(super) fn has_one_register_file(processor: &str) -> bool {
    ["gfx90a", "gfx94", "gfx95", "gfx9-4"].iter().any(|start| processor.starts_with(start))
}

impl Occupancy {
    /// The occupancy on a processor such as `gfx942` or `sm_90`. It needs the count of vector
    /// registers. If the workgroup size is not fixed, the result is the best that any size allows.
    pub fn of(arch: &str, kernel: &Resources) -> Option<Self> {
        let arch = arch.split(':').next()?;
        let cuda = CudaTarget::parse(arch);
        let unit = match cuda {
            Some(target) => Unit::nvidia(target.capability)?,
            None => Unit::amd(arch, kernel)?,
        };
        let slots = unit.simds * unit.slots_per_simd;
        let bound = kernel.max_workgroup_size.filter(|size| (1..LARGEST_WORKGROUP).contains(size));
        let size = kernel.workgroup_size.filter(|size| *size > 0).or(bound);
        let group = size.unwrap_or(LARGEST_WORKGROUP).div_ceil(unit.wave_size);
        let in_whole_groups = |waves: u32| {
            if kernel.workgroup_size.is_some() { waves / group * group } else { waves }
        };

        let (vgprs, agprs) = (kernel.vgprs?, kernel.agprs.unwrap_or(0));
        let vgprs = match has_one_register_file(arch) {
            true => vgprs.checked_next_multiple_of(4)?.checked_add(agprs)?,
            false => vgprs.max(agprs),
        };
        let by_vgprs = unit.vgprs / vgprs.max(1).checked_next_multiple_of(unit.vgpr_granule)?;
        let by_sgprs = match kernel.sgprs.filter(|_| cuda.is_none() && unit.slots_per_simd <= 10) {
            Some(101..) => 7,
            Some(89..) => 8,
            Some(81..) => 9,
            _ => unit.slots_per_simd,
        };
        let lds = kernel.lds_bytes.unwrap_or(0).checked_add(unit.reserved_lds_bytes)?;
        let by_lds = unit.lds_bytes.checked_div(lds.checked_next_multiple_of(unit.lds_granule)?);
        // On AMD the barriers limit the workgroups, and a single-wave workgroup needs no barrier.
        let groups = if cuda.is_none() && group == 1 { slots } else { unit.workgroups };
        let by_workgroup = size.map_or(slots, |_| groups.min(slots / group) * group);

        let mut limits = [
            (by_workgroup, Limiter::Workgroup),
            (by_lds.map_or(slots, |groups| groups.saturating_mul(group)), Limiter::Lds),
            (in_whole_groups(unit.simds * by_vgprs), Limiter::Vgprs),
            (in_whole_groups(unit.simds * by_sgprs), Limiter::Sgprs),
        ];
        limits.sort_by_key(|(waves, _)| *waves);
        let [(waves, limiter), (next, _), ..] = limits;
        let per_cu = |waves: u32| waves.min(slots).div_ceil(unit.cus);
        let share = unit.vgprs / group.div_ceil(unit.simds) / unit.vgpr_granule * unit.vgpr_granule;
        Some(Self {
            waves_per_cu: per_cu(waves),
            most_waves_per_cu: per_cu(slots),
            limited_by: (waves < slots).then_some(limiter),
            waves_without_limiter: per_cu(next),
            wave_size: unit.wave_size,
            most_vgprs: share.min(unit.addressable_vgprs),
        })
    }

    /// The share of the wave slots that is filled, from 0 to 1.
    pub fn share(&self) -> f64 {
        f64::from(self.waves_per_cu) / f64::from(self.most_waves_per_cu)
    }
}

impl Unit {
    fn amd(processor: &str, kernel: &Resources) -> Option<Self> {
        let number = processor.strip_prefix("gfx")?;
        let is = |starts: &[&str]| starts.iter().any(|start| number.starts_with(start));
        let gcn = Self {
            cus: 1,
            simds: 4,
            slots_per_simd: 10,
            wave_size: 64,
            vgprs: 256,
            vgpr_granule: 4,
            addressable_vgprs: 256,
            lds_bytes: 64 * KIB,
            lds_granule: 512,
            reserved_lds_bytes: 0,
            workgroups: 16,
        };
        let cdna = Self { slots_per_simd: 8, vgprs: 512, vgpr_granule: 8, ..gcn };
        let rdna = |slots_per_simd, vgprs: u32, granule: u32| {
            let cus = if kernel.is_in_cu_mode { 1 } else { 2 };
            let halves = if kernel.wave_size == Some(64) { 2 } else { 1 };
            Self {
                cus,
                simds: 2 * cus,
                slots_per_simd,
                wave_size: 32 * halves,
                vgprs: vgprs / halves,
                vgpr_granule: granule / halves,
                lds_bytes: 64 * KIB * cus,
                workgroups: 16 * cus,
                ..gcn
            }
        };
        Some(match () {
            () if is(&["95"]) => Self { lds_bytes: 160 * KIB, lds_granule: 1280, ..cdna },
            () if has_one_register_file(processor) => cdna,
            () if is(&["8", "9"]) => gcn,
            () if is(&["101", "10-1"]) => rdna(20, 1024, 8),
            () if is(&["1100", "1101", "1151", "120", "12-generic"]) => rdna(16, 1536, 24),
            () if is(&["103", "10-3", "11"]) => rdna(16, 1024, 16),
            () if is(&["125"]) => Self {
                slots_per_simd: 16,
                wave_size: 32,
                vgprs: 1024,
                vgpr_granule: 16,
                addressable_vgprs: 1024,
                lds_bytes: 320 * KIB,
                lds_granule: 2 * KIB,
                ..gcn
            },
            () => return None,
        })
    }

    fn nvidia(capability: u32) -> Option<Self> {
        let (warps, workgroups, shared_kib) = match capability {
            50 | 53 | 60 | 62 => (64, 32, 64),
            52 | 61 | 70 | 72 => (64, 32, 96),
            75 => (32, 16, 64),
            80 => (64, 32, 164),
            86 => (48, 16, 100),
            87 => (48, 16, 164),
            89 | 120 | 121 => (48, 24, 100),
            90 | 100 | 103 => (64, 32, 228),
            101 | 110 => (48, 24, 228),
            _ => return None,
        };
        let is_ampere_or_later = capability >= 80;
        Some(Self {
            cus: 1,
            simds: 4,
            slots_per_simd: warps / 4,
            wave_size: 32,
            vgprs: 512,
            vgpr_granule: 8,
            addressable_vgprs: 255,
            lds_bytes: shared_kib * KIB,
            lds_granule: if is_ampere_or_later { 128 } else { 256 },
            reserved_lds_bytes: if is_ampere_or_later { KIB } else { 0 },
            workgroups,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waves(arch: &str, vgprs: u32, lds: u32, size: u32) -> Option<(u32, Option<Limiter>)> {
        let [vgprs, lds_bytes, workgroup_size] = [vgprs, lds, size].map(Some);
        let kernel = Resources { vgprs, lds_bytes, workgroup_size, ..Resources::default() };
        Occupancy::of(arch, &kernel).map(|it| (it.waves_per_cu, it.limited_by))
    }

    #[test]
    fn the_scarcest_resource_is_named() {
        assert_eq!(waves("gfx90a:xnack-", 32, 0, 256), Some((32, None)));
        assert_eq!(waves("gfx90a", 128, 0, 256), Some((16, Some(Limiter::Vgprs))));
        assert_eq!(waves("gfx90a", 8, 48_000, 64), Some((1, Some(Limiter::Lds))));
        assert_eq!(waves("gfx908", 8, 0, 1024), Some((32, Some(Limiter::Workgroup))));
        assert_eq!(waves("sm_90a", 16, 0, 32), Some((32, Some(Limiter::Workgroup))));
    }

    #[test]
    fn only_whole_workgroups_fit() {
        assert_eq!(waves("gfx942", 96, 0, 512), Some((16, Some(Limiter::Vgprs))));
    }

    #[test]
    fn unknown_processors_and_absurd_figures_give_none() {
        assert_eq!(waves("gfx1300", 8, 0, 64), None);
        assert_eq!(waves("sm_90", u32::MAX, u32::MAX, u32::MAX), None);
        assert_eq!(waves("gfx942", 8, 0, u32::MAX).map(|it| it.0), Some(0));
    }
}
