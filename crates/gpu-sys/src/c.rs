//! Reading the strings and structures of C.

use std::ffi::{CStr, c_char, c_void};

/// A C string as text, if there is one.
///
/// # Safety
/// `text` is null or ends in a NUL.
pub unsafe fn text(text: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

/// The text that a C function left in `buffer`.
pub fn text_in(buffer: &[u8]) -> String {
    let text = buffer.split(|byte| *byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).trim().to_owned()
}

/// Reads the field at `offset` of a C structure.
///
/// # Safety
/// The structure holds a `T` there.
pub unsafe fn field<T: Copy>(structure: *const c_void, offset: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { structure.byte_add(offset).cast::<T>().read_unaligned() }
}
