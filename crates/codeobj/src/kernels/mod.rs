//! The kernels of a code object or a cubin: what each needs of a GPU, and its instructions.

mod amd_metadata;
mod cuda_attributes;
mod occupancy;

pub(crate) use cuda_attributes::Attribute;
pub use occupancy::{Limiter, Occupancy};
use serde::Serialize;

use crate::error::Fault;
use crate::{AmdObject, Cubin, Disassembler, ListedInstruction, Variables};

/// A kernel in a code object or a cubin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CompiledKernel {
    pub symbol: String,
    pub resources: Resources,
}

/// What a kernel needs of a compute unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Resources {
    /// Vector registers of a work-item, without accumulation registers.
    pub vgprs: Option<u32>,
    /// Accumulation registers of a work-item.
    pub agprs: Option<u32>,
    /// Scalar registers of a wave.
    pub sgprs: Option<u32>,
    /// LDS (shared memory) of a workgroup.
    pub lds_bytes: Option<u32>,
    /// Scratch (local memory) of a work-item: spilled registers, indexed arrays and the stack.
    pub scratch_bytes: Option<u32>,
    /// Vector registers that the compiler spilled to scratch.
    pub vgpr_spills: Option<u32>,
    /// Scalar registers that it spilled, usually to lanes of a vector register.
    pub sgpr_spills: Option<u32>,
    /// The work-items of a workgroup, if the code or a launch fixes that.
    pub workgroup_size: Option<u32>,
    /// The largest workgroup that the kernel was compiled for.
    pub max_workgroup_size: Option<u32>,
    /// The lanes of a wave.
    pub wave_size: Option<u32>,
    /// Whether, on RDNA, a workgroup is kept to one of the two CUs of a workgroup processor.
    #[serde(skip)]
    pub is_in_cu_mode: bool,
}

impl CompiledKernel {
    /// The kernels of one AMD code object or cubin.
    pub fn all_in(image: &[u8]) -> Result<Vec<Self>, Fault> {
        match Cubin::parse(image) {
            Ok(_) => cuda_attributes::read(image),
            Err(_) => amd_metadata::read(&AmdObject::parse(image)?),
        }
    }

    /// Its instructions with their source lines. An error is a sentence that says what to do.
    pub fn list(
        &self,
        image: &[u8],
        disassembler: &mut Disassembler,
        variables: Variables,
    ) -> Result<Vec<ListedInstruction>, String> {
        let absent = || "Its code is not in the file.".to_owned();
        if let Ok(cubin) = Cubin::parse(image) {
            let own =
                cubin.functions.iter().find(|it| it.name == self.symbol).ok_or_else(absent)?;
            return cubin.list(own.section, variables).map_err(|reason| {
                format!("{reason}. It comes with the CUDA toolkit, and with conda's cuda-nvdisasm.")
            });
        }
        let object = AmdObject::parse(image).map_err(|fault| format!("{fault}."))?;
        let own = object.functions.iter().find(|it| it.name == self.symbol).ok_or_else(absent)?;
        let code = object.code_from(own.address).ok_or_else(absent)?;
        let processor = object.processor.as_deref().unwrap_or_default();
        let listing = disassembler.list(processor, &code[..own.size as usize], &[0]);
        if listing.is_empty() {
            return Err(disassembler.advice(processor));
        }
        let addresses = Vec::from_iter(listing.keys().map(|offset| own.address + offset));
        let mut sources = object.source_lines(&addresses).unwrap_or_default().into_iter();
        let listed = addresses.iter().zip(listing.into_values()).map(|(address, text)| {
            ListedInstruction { offset: *address, text, source: sources.next().unwrap_or_default() }
        });
        Ok(listed.collect())
    }
}
