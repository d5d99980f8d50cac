//! CUPTI 12 and 13: its functions and callbacks (`cupti_callbacks.h`), records and profilers.

pub mod activity;
pub mod parameters;
pub mod pc_sampling;
pub mod range_profiler;

use std::ffi::{c_char, c_void};

use crate::cuda::{Context, Status};
use crate::library::{functions, optional_functions};

/// `CUPTI_ERROR_INVALID_PARAMETER`.
pub const INVALID: Status = 1;
/// `CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED`.
pub const TAKEN: Status = 39;

// `CUpti_CallbackDomain`.
pub const DRIVER: u32 = 1;
pub const RUNTIME: u32 = 2;
pub const RESOURCE: u32 = 3;
// `CUpti_CallbackIdResource`.
pub const CONTEXT_CREATED: u32 = 1;
pub const CONTEXT_DESTROYED: u32 = 2;
pub const DRIVER_STARTED: u32 = 5;
pub const MODULE_LOADED: u32 = 6;
// `CUpti_driver_api_trace_cbid`. The second id of each pair is the per-thread default stream
// variant.
pub const LAUNCH_KERNEL: [u32; 2] = [307, 442];
pub const LAUNCH_COOPERATIVE: [u32; 2] = [477, 478];
pub const LAUNCH_EXTENDED: [u32; 2] = [652, 653];

pub type Callback = unsafe extern "C" fn(usize, u32, u32, *const c_void);
pub type BufferRequested = extern "C" fn(&mut *mut u8, &mut usize, &mut usize);
pub type BufferCompleted = unsafe extern "C" fn(Context, u32, *mut u8, usize, usize);

/// `CUpti_CallbackData`.
#[repr(C)]
pub struct CallbackData {
    pub is_exit: u32,
    function: *const c_char,
    pub parameters: *const c_void,
    pub result: *const Status,
    pub kernel: *const c_char,
    pub context: Context,
    pub context_id: u32,
    tool_data: *mut u64,
    pub correlation: u32,
}

/// `CUpti_SubscriberParams`, as CUPTI 13.0 has it.
#[repr(C)]
pub struct SubscriberNames {
    pub size: usize,
    pub own: *const c_char,
    pub holder: *mut u8,
    pub holder_bytes: usize,
}

optional_functions! {
    NewerCupti {
        subscribe = c"cuptiSubscribe_v2": unsafe extern "C" fn(&mut usize, Callback, usize, &mut SubscriberNames) -> Status,
        enable_hardware_trace = c"cuptiActivityEnableHWTrace": extern "C" fn(u8) -> Status,
    }
}

functions! {
    CuptiApi {
        version = c"cuptiGetVersion": extern "C" fn(&mut u32) -> Status,
        result_string = c"cuptiGetResultString": extern "C" fn(Status, &mut *const c_char) -> Status,
        subscribe = c"cuptiSubscribe": extern "C" fn(&mut usize, Callback, usize) -> Status,
        unsubscribe = c"cuptiUnsubscribe": extern "C" fn(usize) -> Status,
        finalize = c"cuptiFinalize": extern "C" fn() -> Status,
        stream_id = c"cuptiGetStreamIdEx": extern "C" fn(Context, usize, u8, &mut u32) -> Status,
        enable_callback = c"cuptiEnableCallback": extern "C" fn(u32, usize, u32, u32) -> Status,
        callback_name = c"cuptiGetCallbackName": extern "C" fn(u32, u32, &mut *const c_char) -> Status,
        device_id = c"cuptiGetDeviceId": extern "C" fn(Context, &mut u32) -> Status,
        register_clock = c"cuptiActivityRegisterTimestampCallback": extern "C" fn(extern "C" fn() -> u64) -> Status,
        register_buffers = c"cuptiActivityRegisterCallbacks": extern "C" fn(BufferRequested, BufferCompleted) -> Status,
        set_attribute = c"cuptiActivitySetAttribute": unsafe extern "C" fn(u32, &mut usize, *const c_void) -> Status,
        enable_activity = c"cuptiActivityEnable": extern "C" fn(u32) -> Status,
        disable_activity = c"cuptiActivityDisable": extern "C" fn(u32) -> Status,
        flush = c"cuptiActivityFlushAll": extern "C" fn(u32) -> Status,
        next_record = c"cuptiActivityGetNextRecord": unsafe extern "C" fn(*mut u8, usize, &mut *const c_void) -> Status,
        dropped_records = c"cuptiActivityGetNumDroppedRecords": extern "C" fn(Context, u32, &mut usize) -> Status,
    }
}
