//! The function types of hipRTC, HIP's runtime compiler (`hiprtc.h`).

use std::ffi::{c_char, c_int};

use crate::module_api::{Handle, Status};

pub type Create =
    unsafe extern "C" fn(&mut Handle, *const c_char, *const c_char, c_int, usize, usize) -> Status;
pub type Compile = unsafe extern "C" fn(Handle, c_int, *const *const c_char) -> Status;
pub type Size = unsafe extern "C" fn(Handle, &mut usize) -> Status;
pub type Bytes = unsafe extern "C" fn(Handle, *mut u8) -> Status;
pub type Destroy = unsafe extern "C" fn(&mut Handle) -> Status;
