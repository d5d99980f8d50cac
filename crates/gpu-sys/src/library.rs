//! The shared libraries of the process. A program may bring its own copy of a runtime and load
//! it privately, as PyTorch does, so they are found by looking at what is loaded.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};

// From <dlfcn.h>.
const RTLD_LAZY: c_int = 1;
const RTLD_NOLOAD: c_int = 4;
const RTLD_NEXT: *mut c_void = ptr::without_provenance_mut(usize::MAX);

/// The start of `struct dl_phdr_info`.
#[repr(C)]
struct LoadedObject {
    address: usize,
    path: *const c_char,
}

type Visitor = extern "C" fn(&LoadedObject, usize, &mut Vec<PathBuf>) -> c_int;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn backtrace(frames: *mut usize, most: c_int) -> c_int;
    safe fn dlerror() -> *const c_char;
    safe fn dladdr(address: *const c_void, info: &mut [*const c_char; 4]) -> c_int;
    #[allow(improper_ctypes, reason = "the list is only handed back to the visitor")]
    safe fn dl_iterate_phdr(visit: Visitor, paths: &mut Vec<PathBuf>) -> c_int;
}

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

/// The function that one of ours stands in front of: the next in the global scope, or else that of
/// a privately loaded library whose file name starts with one of `prefixes`.
///
/// # Safety
/// `F` is the function pointer type of `name`.
pub unsafe fn shadowed<F: Copy>(name: &CStr, prefixes: &[&str]) -> Option<F> {
    // SAFETY: the caller's promise.
    unsafe {
        lookup(RTLD_NEXT, name)
            .or_else(|| prefixes.iter().find_map(|prefix| Library::loaded(prefix)?.function(name)))
    }
}

/// The address of the function that one of ours stands in front of, where a process may have
/// several copies of its library, under any name: the one that the loader would have given the
/// caller. Objects that are made by one copy would crash another.
pub fn meant_by_caller(name: &'static CStr) -> Option<usize> {
    /// By the name's address and the caller's, which is 0 for the global scope.
    type Known = BTreeMap<(usize, usize), Option<usize>>;
    thread_local! {
        // Without a destructor, since exit handlers call too.
        static KNOWN: ManuallyDrop<RefCell<Known>> =
            const { ManuallyDrop::new(RefCell::new(BTreeMap::new())) };
    }
    let known = |caller, find: &dyn Fn() -> Option<usize>| {
        let key = (name.as_ptr().addr(), caller);
        KNOWN.with(|known| known.borrow().get(&key).copied()).unwrap_or_else(|| {
            let found = find();
            KNOWN.with(|known| known.borrow_mut().insert(key, found));
            found
        })
    };
    let seen_from = |path: &Path| {
        // SAFETY: only the address is taken.
        let address: usize = unsafe { Library::open_with(path, RTLD_NOLOAD)?.function(name) }?;
        (path_of(ptr::without_provenance(address)) != own_path()).then_some(address)
    };
    // SAFETY: as above.
    known(0, &|| unsafe { lookup(RTLD_NEXT, name) })
        .or_else(|| {
            let mut frames = [0; 8];
            // SAFETY: it writes no more addresses than it is given room for.
            unsafe { backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
            frames.into_iter().take_while(|frame| *frame != 0).find_map(|frame| {
                known(frame, &|| seen_from(&path_of(ptr::without_provenance(frame))?))
            })
        })
        .or_else(|| loaded_paths("").find_map(|path| seen_from(&path)))
}

unsafe fn lookup<F: Copy>(library: *mut c_void, name: &CStr) -> Option<F> {
    const { assert!(size_of::<F>() == size_of::<usize>()) };
    // SAFETY: the name ends in a NUL, and the callers vouch for the handle and the type.
    unsafe { checked(dlsym(library, name.as_ptr())).map(|found| std::mem::transmute_copy(&found)) }
}

/// Clears the loader's error after a failure, or the program would take it for its own.
fn checked(result: *mut c_void) -> Option<NonNull<c_void>> {
    if result.is_null() {
        dlerror();
    }
    NonNull::new(result)
}

/// The paths of the loaded libraries whose file names start with `prefix`.
pub fn loaded_paths(prefix: &str) -> impl Iterator<Item = PathBuf> {
    extern "C" fn visit(object: &LoadedObject, _: usize, paths: &mut Vec<PathBuf>) -> c_int {
        // SAFETY: the loader's paths are null or end in a NUL.
        paths.extend(unsafe { path_at(object.path) });
        0
    }
    let mut paths = Vec::new();
    dl_iterate_phdr(visit, &mut paths);
    paths.into_iter().filter(move |path| {
        path.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
    })
}

/// The file that the code at `address` was loaded from.
pub fn path_of(address: *const c_void) -> Option<PathBuf> {
    let mut info = [ptr::null(); 4];
    dladdr(address, &mut info);
    // SAFETY: the first field of `Dl_info` is still null, or one of the loader's paths.
    unsafe { path_at(info[0]) }
}

/// The tracer's own file.
pub fn own_path() -> Option<PathBuf> {
    path_of(own_path as *const c_void)
}

unsafe fn path_at(path: *const c_char) -> Option<PathBuf> {
    // SAFETY: the callers pass null or a C string.
    (!path.is_null()).then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()).into())
}

/// Declares a structure of functions, and `load`, which finds them or names the one it lacks.
#[macro_export]
macro_rules! functions {
    ($(#[$doc:meta])* $name:ident { $($field:ident = $symbol:literal: $type:ty,)* }) => {
        $(#[$doc])*
        pub struct $name {
            $(pub $field: $type,)*
        }

        impl $name {
            pub fn load(library: $crate::library::Library) -> Result<Self, String> {
                Ok(Self {
                    // SAFETY: each type is written beside its symbol, from the vendor's header.
                    $($field: unsafe { library.function($symbol) }
                        .ok_or_else(|| $symbol.to_string_lossy().into_owned())?,)*
                })
            }
        }
    };
}
pub use crate::functions;
