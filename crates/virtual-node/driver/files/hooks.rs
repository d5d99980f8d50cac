//! Interposes on the C library's functions that take a path. Each has the contract of the original.
//!
//! Some are variadic in C. On x86-64 an optional integer arrives like any other argument.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;

use super::devices::BACKING_DEVICE;
use super::{NodePath, node_folder};
use crate::system::{Errno, hidden_function};

type Path = *const c_char;
type Opaque = *mut c_void;

/// Defines functions that hand `$policy` their path, and a way to call the original with another.
macro_rules! hooks {
    ($policy:ident($path:ident): $(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the signature is the original's, and so are the arguments but for the path.
            unsafe {
                let original = hidden_function!($name as unsafe extern "C" fn($($type),*) -> $result);
                match NodePath::serving($path) {
                    Some(served) => $policy(&served, |$path| original($($argument),*)),
                    None => original($($argument),*),
                }
            }
        }
    )*};
}

hooks! { open_descriptor(path):
    fn open(path: Path, flags: c_int, mode: c_uint) -> c_int;
    fn open64(path: Path, flags: c_int, mode: c_uint) -> c_int;
    fn __open_2(path: Path, flags: c_int) -> c_int;
    fn __open64_2(path: Path, flags: c_int) -> c_int;
    fn openat(folder: c_int, path: Path, flags: c_int, mode: c_uint) -> c_int;
    fn openat64(folder: c_int, path: Path, flags: c_int, mode: c_uint) -> c_int;
}

hooks! { open_stream(path):
    fn fopen(path: Path, mode: *const c_char) -> Opaque;
    fn fopen64(path: Path, mode: *const c_char) -> Opaque;
}

hooks! { describe(path):
    fn stat(path: Path, status: Opaque) -> c_int;
    fn stat64(path: Path, status: Opaque) -> c_int;
    fn lstat(path: Path, status: Opaque) -> c_int;
    fn lstat64(path: Path, status: Opaque) -> c_int;
    fn fstatat(folder: c_int, path: Path, status: Opaque, flags: c_int) -> c_int;
    fn fstatat64(folder: c_int, path: Path, status: Opaque, flags: c_int) -> c_int;
    fn statx(folder: c_int, path: Path, flags: c_int, wanted: c_uint, status: Opaque) -> c_int;
}

hooks! { check_access(path):
    fn access(path: Path, mode: c_int) -> c_int;
    fn faccessat(folder: c_int, path: Path, mode: c_int, flags: c_int) -> c_int;
}

hooks! { redirect(path):
    fn opendir(path: Path) -> Opaque;
    fn readlink(path: Path, target: *mut c_char, room: usize) -> isize;
    fn readlinkat(folder: c_int, path: Path, target: *mut c_char, room: usize) -> isize;
}

hooks! { resolve(path):
    fn realpath(path: Path, resolved: *mut c_char) -> *mut c_char;
    fn __realpath_chk(path: Path, resolved: *mut c_char, room: usize) -> *mut c_char;
}

fn redirect<T>(path: &NodePath, original: impl FnOnce(Path) -> T) -> T {
    original(path.on_disk().as_ptr())
}

fn check_access(path: &NodePath, original: impl FnOnce(Path) -> c_int) -> c_int {
    path.check_permission().map_or_else(Errno::report, |()| redirect(path, original))
}

fn open_descriptor(path: &NodePath, original: impl FnOnce(Path) -> c_int) -> c_int {
    match path.check_permission() {
        Err(errno) => errno.report(),
        Ok(()) if path.is_device() => path.open_device().unwrap_or_else(Errno::report),
        Ok(()) => redirect(path, original),
    }
}

/// Under a device cgroup KFD's files open and then fail to read. The runtime skips a GPU only if
/// it sees exactly that.
fn open_stream(path: &NodePath, original: impl FnOnce(Path) -> Opaque) -> Opaque {
    /// `cookie_io_functions_t`
    #[repr(C)]
    struct StreamFunctions {
        read: extern "C" fn(Opaque, Opaque, usize) -> isize,
        write_seek_close: [usize; 3],
    }
    unsafe extern "C" {
        fn fopencookie(cookie: Opaque, mode: *const c_char, functions: StreamFunctions) -> Opaque;
    }
    extern "C" fn read(_cookie: Opaque, _buffer: Opaque, _room: usize) -> isize {
        Errno::NOT_PERMITTED.report() as isize
    }

    if !path.is_denied_by_cgroup() {
        return redirect(path, original);
    }
    let functions = StreamFunctions { read, write_seek_close: [0; 3] };
    // SAFETY: the cookie is unused, and all functions but `read` may be null.
    unsafe { fopencookie(null_mut(), c"r".as_ptr(), functions) }
}

/// Makes devices look like character devices.
fn describe(path: &NodePath, original: impl FnOnce(Path) -> c_int) -> c_int {
    if path.is_device() && path.status().is_some() {
        original(BACKING_DEVICE.as_ptr())
    } else {
        redirect(path, original)
    }
}

/// Takes the node's folder off the front of the result.
///
/// # Safety
/// `original` gives null or a writable C string.
unsafe fn resolve(path: &NodePath, original: impl FnOnce(Path) -> *mut c_char) -> *mut c_char {
    let resolved = redirect(path, original);
    if !resolved.is_null() {
        // SAFETY: promised by the caller. The copy moves the string's tail to its start.
        unsafe {
            let whole = CStr::from_ptr(resolved).to_bytes_with_nul();
            let tail = node_folder().and_then(|folder| whole.strip_prefix(folder)).map(<[u8]>::len);
            if let Some(length) = tail {
                resolved.copy_from(resolved.add(whole.len() - length), length);
            }
        }
    }
    resolved
}
