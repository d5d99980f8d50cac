//! The host's name, and access to its device files.

use std::ffi::{CStr, CString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::Access;

/// This host's name, as `hostname` prints it.
pub fn host_name() -> Option<String> {
    let mut buffer = [0u8; 256];
    // SAFETY: the call writes at most `buffer.len()` bytes into `buffer`.
    let status = unsafe { libc::gethostname(buffer.as_mut_ptr().cast(), buffer.len()) };
    let name = CStr::from_bytes_until_nul(&buffer).ok()?.to_string_lossy();
    (status == 0 && !name.is_empty()).then(|| name.into_owned())
}

/// What opening a device file would do.
///
/// `access` passes through the same permission and device cgroup checks as `open`, and does not
/// wake a GPU that is powered down.
pub(crate) fn device_access(path: &Path) -> Access {
    let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return Access::Missing };
    // SAFETY: `path` is NUL-terminated and outlives the call.
    if unsafe { libc::access(path.as_ptr(), libc::R_OK | libc::W_OK) } == 0 {
        return Access::Open;
    }
    match io::Error::last_os_error().raw_os_error() {
        Some(libc::EPERM) => Access::DeniedByCgroup,
        Some(libc::ENOENT) => Access::Missing,
        _ => Access::NoPermission,
    }
}
