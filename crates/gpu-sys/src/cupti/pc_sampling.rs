//! CUPTI's PC sampling, as of 12.4 (`cupti_pcsampling.h`).

use std::ffi::c_char;

use super::parameters::profiler_functions;
use crate::cuda::{Context, Status};

/// `CUPTI_API_VERSION` of 12.4, which made [`Pc`] longer.
pub const FIRST_VERSION: u32 = 22;
/// `CUPTI_STALL_REASON_STRING_SIZE`.
pub const NAME_BYTES: usize = 128;

// `CUpti_PCSamplingConfigurationAttributeType`.
pub const PERIOD: u32 = 1;
pub const REASONS: u32 = 2;
pub const SCRATCH_BYTES: u32 = 3;
pub const HARDWARE_BYTES: u32 = 4;
pub const MODE: u32 = 5;
pub const START_AND_STOP: u32 = 6;
pub const BUFFER: u32 = 8;
/// `CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS`. The other mode serialises every kernel.
pub const CONTINUOUS: usize = 1;

/// `CUpti_PCSamplingConfigurationInfo`. A 32-bit value is the low half of the first word.
#[repr(C)]
pub struct Setting {
    pub attribute: u32,
    pub status: Status,
    pub value: [usize; 3],
}

/// `CUpti_PCSamplingData`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Data {
    pub size: usize,
    pub capacity: usize,
    pub samples: u64,
    pub dropped: u64,
    pub count: usize,
    pub remaining: usize,
    pub range: u64,
    pub pcs: *mut Pc,
    pub samples_of_other_kernels: u64,
    pub has_overflowed: u8,
}

/// `CUpti_PCSamplingPCData`.
#[repr(C)]
#[derive(Default)]
pub struct Pc {
    pub size: usize,
    pub cubin: u64,
    pub offset: u64,
    pub function_index: [u32; 2],
    pub function: *const c_char,
    pub reason_count: usize,
    /// Pairs of a stall reason's index and its sample count.
    pub reasons: *mut [u32; 2],
    pub correlation: u32,
}

/// `CUpti_GetCubinCrcParams`, which alone has no reserved pointer.
#[repr(C)]
pub struct Checksum {
    pub size: usize,
    pub cubin_bytes: usize,
    pub cubin: *const u8,
    pub checksum: u64,
}

profiler_functions! {
    SamplingApi {
        enable = c"cuptiPCSamplingEnable" (Enable { context: Context }),
        count_reasons = c"cuptiPCSamplingGetNumStallReasons" (CountReasons {
            context: Context, count: *mut usize,
        }),
        reasons = c"cuptiPCSamplingGetStallReasons" (Reasons {
            context: Context, count: usize, indices: *mut u32, names: *const *mut u8,
        }),
        configure = c"cuptiPCSamplingSetConfigurationAttribute" (Configure {
            context: Context, count: usize, settings: *mut Setting,
        }),
        start = c"cuptiPCSamplingStart" (Start { context: Context }),
        stop = c"cuptiPCSamplingStop" (Stop { context: Context }),
        fetch = c"cuptiPCSamplingGetData" (Fetch { context: Context, data: *mut Data }),
        disable = c"cuptiPCSamplingDisable" (Disable { context: Context }),
    }
}
