//! The shared libraries of the process. A program may bring its own copy of a runtime and load
//! it privately, as PyTorch does, so they are found by looking at what is loaded.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};

use libc::{RTLD_LAZY, RTLD_NOLOAD, dl_phdr_info, dlopen, dlsym};

/// A library that stays loaded.
#[derive(Clone, Copy)]
pub struct Library(NonNull<c_void>);

// SAFETY: the loader's handles may be used from any thread.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    /// The first loaded library whose file name starts with `prefix`.
    pub fn loaded(prefix: &str) -> Option<Self> {
        Self::open_with(&loaded_paths(prefix).next()?, RTLD_NOLOAD)
    }

    /// The library that has the code at `address`.
    pub fn with_code(address: usize) -> Option<Self> {
        Self::open_with(&path_of(ptr::without_provenance(address))?, RTLD_NOLOAD)
    }

    /// The loaded library that the loader would give for this name.
    pub fn loaded_as(name: &str) -> Option<Self> {
        Self::open_with(Path::new(name), RTLD_NOLOAD)
    }

    /// The main program, with every library in the global scope.
    pub fn program() -> Option<Self> {
        // SAFETY: without a path nothing is loaded.
        checked(unsafe { dlopen(ptr::null(), RTLD_LAZY) }).map(Self)
    }

    /// Loads a library, by path or by the loader's own search.
    pub fn open(path: &Path) -> Option<Self> {
        Self::open_with(path, 0)
    }

    fn open_with(path: &Path, flags: c_int) -> Option<Self> {
        let path = CString::new(path.as_os_str().as_bytes()).ok()?;
        // SAFETY: the path ends in a NUL. Only vendor libraries are opened.
        checked(unsafe { dlopen(path.as_ptr(), RTLD_LAZY | flags) }).map(Self)
    }

    /// A function of the library.
    ///
    /// # Safety
    /// `F` is the function pointer type of `name`.
    pub unsafe fn function<F: Copy>(self, name: &CStr) -> Option<F> {
        // SAFETY: the handle is never closed, and the type is the caller's promise.
        unsafe { lookup(self.0.as_ptr(), name) }
    }
}

unsafe fn lookup<F: Copy>(library: *mut c_void, name: &CStr) -> Option<F> {
    const { assert!(size_of::<F>() == size_of::<usize>()) };
    // SAFETY: the name ends in a NUL, and the callers vouch for the handle and the type.
    unsafe { checked(dlsym(library, name.as_ptr())).map(|found| std::mem::transmute_copy(&found)) }
}

/// Clears `dlerror` after a failure, so that the program does not mistake the error for its own.
fn checked(result: *mut c_void) -> Option<NonNull<c_void>> {
    if result.is_null() {
        // SAFETY: it takes nothing, and its text is not used.
        unsafe { libc::dlerror() };
    }
    NonNull::new(result)
}

/// The paths of the loaded libraries whose file names start with `prefix`.
pub fn loaded_paths(prefix: &str) -> impl Iterator<Item = PathBuf> {
    unsafe extern "C" fn visit(object: *mut dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the list below, and the loader's paths are null or end in a NUL.
        unsafe { (*paths.cast::<Vec<PathBuf>>()).extend(path_at((*object).dlpi_name)) };
        0
    }
    let mut paths = Vec::<PathBuf>::new();
    // SAFETY: the list outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut paths).cast()) };
    paths.into_iter().filter(move |path| {
        path.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
    })
}

/// The file that the code at `address` was loaded from.
#[allow(clippy::not_unsafe_ptr_arg_deref, reason = "the address is only compared")]
pub fn path_of(address: *const c_void) -> Option<PathBuf> {
    // SAFETY: the structure is pointers, which stay null or become the loader's own.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address, &mut info);
        path_at(info.dli_fname)
    }
}

/// The file of the library or program that this code is linked into.
pub fn own_path() -> Option<PathBuf> {
    path_of(own_path as *const c_void)
}

unsafe fn path_at(path: *const c_char) -> Option<PathBuf> {
    // SAFETY: the callers pass null or a C string.
    (!path.is_null()).then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()).into())
}

/// Declares a structure of function pointers, with a `load` that resolves them or names the missing
/// one.
#[macro_export]
macro_rules! functions {
    ($(#[$doc:meta])* $name:ident { $($field:ident = $symbol:literal: $type:ty,)* }) => {
        $(#[$doc])*
        pub struct $name {
            $(pub $field: $type,)*
        }

        impl $name {
            pub fn load(library: $crate::library::Library) -> Result<Self, String> {
                // SAFETY: a library gives the address of the function that is named.
                unsafe { Self::find(|symbol| library.function(symbol)) }
            }

            /// # Safety
            /// `address_of` gives the address of the function with that name.
            #[allow(clippy::useless_transmute, reason = "some are only wanted as addresses")]
            pub unsafe fn find(
                address_of: impl Fn(&std::ffi::CStr) -> Option<usize>,
            ) -> Result<Self, String> {
                Ok(Self {
                    // SAFETY: each type is written beside its symbol, from the vendor's header.
                    $($field: unsafe { std::mem::transmute::<usize, $type>(
                        address_of($symbol).ok_or_else(|| $symbol.to_string_lossy().into_owned())?,
                    ) },)*
                })
            }
        }
    };
}
pub use crate::functions;

/// Declares a structure of functions that a library may lack.
macro_rules! optional_functions {
    ($(#[$doc:meta])* $name:ident { $($field:ident = $symbol:literal: $type:ty,)* }) => {
        $(#[$doc])*
        pub struct $name {
            $(pub $field: Option<$type>,)*
        }

        impl $name {
            pub fn load(library: $crate::library::Library) -> Self {
                // SAFETY: each type is written beside its symbol, from the vendor's header.
                Self { $($field: unsafe { library.function($symbol) },)* }
            }
        }
    };
}

pub(crate) use optional_functions;
