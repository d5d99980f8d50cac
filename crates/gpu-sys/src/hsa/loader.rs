//! The runtime's loader of GPU code (`hsa_ven_amd_loader.h`).

use std::ffi::c_void;
use std::ops::Range;

use super::{AgentHandle, Functions, GetInfo, SUCCESS, Status, attribute};

/// `HSA_EXTENSION_AMD_LOADER`.
const EXTENSION: u16 = 0x201;
// `hsa_ven_amd_loader_loaded_code_object_info_t`.
const AGENT: u32 = 3;
const FILE_ADDRESS: u32 = 5;
const FILE_SIZE: u32 = 6;
const LOAD_DELTA: u32 = 8;
const LOAD_BASE: u32 = 9;
const LOAD_SIZE: u32 = 10;

/// `hsa_ven_amd_loader_1_01_pfn_t`.
#[derive(Default)]
#[repr(C)]
pub struct Loader {
    query_host_address: Option<extern "C" fn(u64, &mut *const c_void) -> Status>,
    other_queries: [usize; 2],
    iterate: Option<extern "C" fn(u64, Visitor, &mut Vec<u64>) -> Status>,
    get_info: Option<GetInfo>,
}

type Visitor = extern "C" fn(u64, u64, &mut Vec<u64>) -> Status;

pub struct CodeObject<'file> {
    pub agent: AgentHandle,
    /// The code object's ELF file.
    pub file: &'file [u8],
    /// The addresses that it is loaded at on the GPU.
    pub addresses: Range<u64>,
    /// Added to an address in the file, with wrapping, to give the GPU address.
    pub load_delta: u64,
}

impl Loader {
    pub fn of(hsa: &Functions) -> Self {
        let mut loader = Self::default();
        // SAFETY: the runtime copies no more of the table than this size.
        unsafe {
            (hsa.get_extension_table)(EXTENSION, 1, size_of::<Self>(), (&raw mut loader).cast())
        };
        loader
    }

    /// The host address of the loader's copy of the code at a GPU address.
    pub fn host_address(&self, on_gpu: u64) -> Option<*const c_void> {
        let mut address = std::ptr::null();
        (self.query_host_address?(on_gpu, &mut address) == SUCCESS && !address.is_null())
            .then_some(address)
    }

    /// The code objects of an executable.
    ///
    /// # Safety
    /// The files that they were loaded from last as long as the result.
    pub unsafe fn code_objects<'file>(&self, executable: u64) -> Vec<CodeObject<'file>> {
        extern "C" fn add(_: u64, object: u64, all: &mut Vec<u64>) -> Status {
            all.push(object);
            SUCCESS
        }
        let mut objects = Vec::new();
        self.iterate.inspect(|iterate| _ = iterate(executable, add, &mut objects));
        let describe = |object| {
            // SAFETY: these attributes have 64 bits.
            let info = |name| unsafe { attribute::<u64>(self.get_info?, object, name) };
            let (file, size) = (info(FILE_ADDRESS).filter(|it| *it != 0)?, info(FILE_SIZE)?);
            let base = info(LOAD_BASE)?;
            Some(CodeObject {
                agent: AgentHandle(info(AGENT)?),
                // SAFETY: the caller's promise.
                file: unsafe { std::slice::from_raw_parts(file as *const u8, size as usize) },
                addresses: base..base + info(LOAD_SIZE)?,
                load_delta: info(LOAD_DELTA)?,
            })
        };
        objects.into_iter().filter_map(describe).collect()
    }
}
