//! Shows the node's folder, which is laid out like `/`, in place of the host's files.
//!
//! Finding a path neither allocates nor locks, since any code may be the caller: an allocator
//! that is starting up, a signal handler, or a child between `fork` and `exec`.

pub mod devices;
mod hooks;

use std::ffi::{CStr, c_char};

use crate::contract::{DENIED_BY_CGROUP, FOLDER_VARIABLE};
use crate::system::{FileStatus, environment_variable};

const PATH_MAX: usize = 4096;

/// If the node has one of these paths, it replaces the host's whole subtree. Each may be followed
/// by a number. Elsewhere under `/sys` the node's files are added to the host's.
const REPLACED: [&str; 9] = [
    "/dev/dri",
    "/dev/kfd",
    "/proc/modules",
    "/sys/bus/pci/devices",
    "/sys/class/drm",
    "/sys/class/kfd",
    "/sys/devices/system/node/node",
    "/sys/devices/virtual/kfd",
    "/sys/module/amdgpu",
];

pub fn node_folder() -> Option<&'static [u8]> {
    environment_variable(FOLDER_VARIABLE)
}

/// A path, translated into the node's folder.
pub struct NodePath {
    bytes: [u8; PATH_MAX],
    folder_length: usize,
}

impl NodePath {
    /// `None` if the path is left to the host.
    ///
    /// # Safety
    /// `path` is null or a C string.
    unsafe fn serving(path: *const c_char) -> Option<Self> {
        // SAFETY: promised by the caller.
        let path = unsafe { CStr::from_ptr(path.as_ref()?) };
        let bytes = path.to_bytes();
        if let Some(top) = replaced_top(bytes) {
            Self::new(top)?.status()?;
            return Self::new(bytes);
        }
        bytes.strip_prefix(b"/sys/")?;
        let added = Self::new(bytes)?;
        (!added.status()?.is_folder() || FileStatus::of_path(path).is_none()).then_some(added)
    }

    fn new(path: &[u8]) -> Option<Self> {
        let folder = node_folder()?;
        let mut bytes = [0; PATH_MAX];
        let joined = bytes[..PATH_MAX - 1].get_mut(..folder.len() + path.len())?;
        joined[..folder.len()].copy_from_slice(folder);
        joined[folder.len()..].copy_from_slice(path);
        Some(Self { bytes, folder_length: folder.len() })
    }

    fn on_disk(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).expect("the last byte is never written")
    }

    fn as_asked(&self) -> &[u8] {
        &self.on_disk().to_bytes()[self.folder_length..]
    }

    fn status(&self) -> Option<FileStatus> {
        FileStatus::of_path(self.on_disk())
    }

    fn is_denied_by_cgroup(&self) -> bool {
        self.status().is_some_and(|status| status.mode & DENIED_BY_CGROUP != 0)
    }
}

/// The start of `path`, if that is one of [`REPLACED`].
fn replaced_top(path: &[u8]) -> Option<&[u8]> {
    REPLACED.iter().find_map(|top| {
        let rest = path.strip_prefix(top.as_bytes())?;
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        matches!(rest.get(digits), None | Some(b'/')).then(|| &path[..top.len() + digits])
    })
}
