//! NVTX's interface for tools (`nvtxTypes.h`, `nvToolsExt.h`).

use std::ffi::{c_int, c_void};

pub type GetExportTable = unsafe extern "C" fn(id: u32) -> *const c_void;

/// `NVTX_ETID_CALLBACKS`.
pub const CALLBACKS_TABLE: u32 = 1;
// `NvtxCallbackModule`.
pub const CORE_MODULE: u32 = 1;
pub const DOMAINS_MODULE: u32 = 5;
// `nvtxMessageType_t`.
pub const NARROW: u32 = 1;
pub const WIDE: u32 = 2;
pub const REGISTERED: u32 = 3;

/// `NvtxExportTableCallbacks`.
#[repr(C)]
pub struct Callbacks {
    size: usize,
    /// Gives an array of pointers to NVTX's function pointers, and the highest index in it.
    pub functions_of: unsafe extern "C" fn(module: u32, &mut *const *mut usize, &mut u32) -> c_int,
}

/// `nvtxEventAttributes_t`. A program's may be shorter, as its `size` says.
#[repr(C)]
pub struct Attributes {
    version: u16,
    pub size: u16,
    category_colour_and_payload: [u32; 7],
    pub message_type: u32,
    pub message: *const c_void,
}
