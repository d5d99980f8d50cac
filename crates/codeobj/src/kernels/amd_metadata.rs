//! The note in which LLVM describes each kernel (`AMDGPUUsage.rst`, "Code Object V3 Metadata").

use serde::Deserialize;

use super::occupancy::has_one_register_file;
use super::{CompiledKernel, Resources};
use crate::AmdObject;
use crate::error::Result;
use crate::formats::from_message_pack;

/// `NT_AMDGPU_METADATA`
const NOTE_TYPE: u32 = 32;

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "amdhsa.kernels", default)]
    kernels: Vec<Kernel>,
}

#[derive(Deserialize)]
struct Kernel {
    #[serde(rename = ".symbol")]
    descriptor: String,
    #[serde(rename = ".vgpr_count")]
    vgprs: Option<u32>,
    #[serde(rename = ".agpr_count")]
    agprs: Option<u32>,
    #[serde(rename = ".sgpr_count")]
    sgprs: Option<u32>,
    #[serde(rename = ".group_segment_fixed_size")]
    lds_bytes: Option<u32>,
    #[serde(rename = ".private_segment_fixed_size")]
    scratch_bytes: Option<u32>,
    #[serde(rename = ".vgpr_spill_count", default)]
    vgpr_spills: u32,
    #[serde(rename = ".sgpr_spill_count", default)]
    sgpr_spills: u32,
    #[serde(rename = ".reqd_workgroup_size")]
    workgroup: Option<[u32; 3]>,
    #[serde(rename = ".max_flat_workgroup_size")]
    max_workgroup_size: Option<u32>,
    #[serde(rename = ".wavefront_size")]
    wave_size: Option<u32>,
    #[serde(rename = ".workgroup_processor_mode")]
    workgroup_processor_mode: Option<Flag>,
}

/// A flag, which LLVM releases write as a number or as a boolean.
#[derive(Deserialize, PartialEq)]
#[serde(untagged)]
enum Flag {
    Number(u32),
    Boolean(bool),
}

pub fn read(object: &AmdObject<'_>) -> Result<Vec<CompiledKernel>> {
    let counts_both = object.processor.as_deref().is_some_and(has_one_register_file);
    let mut all = Vec::new();
    // A linker keeps the note of each file that it joins.
    for note in object.notes(b"AMDGPU", NOTE_TYPE)? {
        let Metadata { kernels } = from_message_pack(note, "the description of its kernels")?;
        all.extend(kernels.into_iter().map(|kernel| kernel.compiled(counts_both)));
    }
    Ok(all)
}

impl Kernel {
    /// `counts_both` means that `.vgpr_count` includes the accumulation registers.
    fn compiled(self, counts_both: bool) -> CompiledKernel {
        let Self { agprs, sgprs, lds_bytes, scratch_bytes, max_workgroup_size, wave_size, .. } =
            self;
        let included = agprs.filter(|_| counts_both).unwrap_or(0);
        let volume = |sizes: [u32; 3]| sizes.into_iter().try_fold(1, u32::checked_mul);
        let resources = Resources {
            vgprs: self.vgprs.map(|count| count.saturating_sub(included)),
            agprs,
            sgprs,
            lds_bytes,
            scratch_bytes,
            vgpr_spills: Some(self.vgpr_spills),
            sgpr_spills: Some(self.sgpr_spills),
            workgroup_size: self.workgroup.and_then(volume).filter(|size| *size > 0),
            max_workgroup_size,
            wave_size,
            is_in_cu_mode: matches!(
                self.workgroup_processor_mode,
                Some(Flag::Number(0) | Flag::Boolean(false))
            ),
        };
        let symbol = self.descriptor.strip_suffix(".kd").unwrap_or(&self.descriptor).to_owned();
        CompiledKernel { symbol, resources }
    }
}
