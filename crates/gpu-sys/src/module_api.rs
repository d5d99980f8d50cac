//! Loading and launching GPU code. HIP's module API copies the CUDA driver's, so one table of
//! functions serves both (`hip_runtime_api.h`, `cuda.h`).

use std::ffi::{c_char, c_int, c_uint, c_void};

pub type Status = c_int;
/// A context, module, function, event or stream.
pub type Handle = usize;
/// An address on the device.
pub type Address = u64;

/// A function of the runtime, with its name for messages.
pub struct Function<F> {
    pub name: &'static str,
    pub call: F,
}

macro_rules! functions {
    ($($field:ident = $hip:literal | $cuda:literal: fn($($parameter:ty),*),)*) => {
        pub struct Functions {
            $(pub $field: Function<unsafe extern "C" fn($($parameter),*) -> Status>,)*
        }

        impl Functions {
            /// # Safety
            /// `address_of` gives the address of that function of HIP, or of CUDA if `is_cuda`.
            pub unsafe fn find<E>(is_cuda: bool, address_of: impl Fn(&str) -> Result<usize, E>) -> Result<Self, E> {
                Ok(Self {$($field: {
                    let name = if is_cuda { $cuda } else { $hip };
                    type Call = unsafe extern "C" fn($($parameter),*) -> Status;
                    // SAFETY: each type is written beside its symbols, from the vendors' headers.
                    Function { name, call: unsafe { std::mem::transmute::<usize, Call>(address_of(name)?) } }
                },)*})
            }
        }
    };
}

functions! {
    start = "hipInit" | "cuInit": fn(c_uint),
    device_count = "hipGetDeviceCount" | "cuDeviceGetCount": fn(&mut c_int),
    device = "hipDeviceGet" | "cuDeviceGet": fn(&mut c_int, c_int),
    bus_id = "hipDeviceGetPCIBusId" | "cuDeviceGetPCIBusId": fn(&mut [u8; 32], c_int, c_int),
    uuid = "hipDeviceGetUuid" | "cuDeviceGetUuid_v2": fn(&mut [u8; 16], c_int),
    attribute = "hipDeviceGetAttribute" | "cuDeviceGetAttribute": fn(&mut c_int, c_int, c_int),
    retain_context = "hipDevicePrimaryCtxRetain" | "cuDevicePrimaryCtxRetain": fn(&mut Handle, c_int),
    release_context = "hipDevicePrimaryCtxRelease" | "cuDevicePrimaryCtxRelease_v2": fn(c_int),
    // HIP takes the device's number here.
    make_current = "hipSetDevice" | "cuCtxSetCurrent": fn(Handle),
    memory = "hipMemGetInfo" | "cuMemGetInfo_v2": fn(&mut usize, &mut usize),
    allocate = "hipMalloc" | "cuMemAlloc_v2": fn(&mut Address, usize),
    free = "hipFree" | "cuMemFree_v2": fn(Address),
    write = "hipMemcpyHtoD" | "cuMemcpyHtoD_v2": fn(Address, *const u32, usize),
    read = "hipMemcpyDtoH" | "cuMemcpyDtoH_v2": fn(*mut u32, Address, usize),
    copy = "hipMemcpyDtoDAsync" | "cuMemcpyDtoDAsync_v2": fn(Address, Address, usize, Handle),
    load_module = "hipModuleLoadData" | "cuModuleLoadData": fn(&mut Handle, *const u8),
    unload_module = "hipModuleUnload" | "cuModuleUnload": fn(Handle),
    function = "hipModuleGetFunction" | "cuModuleGetFunction": fn(&mut Handle, Handle, *const c_char),
    launch = "hipModuleLaunchKernel" | "cuLaunchKernel":
        fn(Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut *mut c_void, usize),
    create_event = "hipEventCreateWithFlags" | "cuEventCreate": fn(&mut Handle, c_uint),
    destroy_event = "hipEventDestroy" | "cuEventDestroy_v2": fn(Handle),
    record_event = "hipEventRecord" | "cuEventRecord": fn(Handle, Handle),
    await_event = "hipEventSynchronize" | "cuEventSynchronize": fn(Handle),
    elapsed_ms = "hipEventElapsedTime" | "cuEventElapsedTime": fn(&mut f32, Handle, Handle),
}
