//! What CUPTI's record of a kernel lacks: its local memory, which reads 0 there, and its code
//! object.
//!
//! A record has only the kernel's symbol, which usually identifies one function. If other functions
//! share the symbol, each of their launches is noted in [`launched`](super::launched).

use std::cell::Cell;
use std::ffi::{CStr, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, ptr, slice};

use rustc_hash::FxHashMap;
use wavetap_gpu_sys::cuda::{EMBEDDED_MAGIC, FAT_BINARY_MAGIC, LOCAL_BYTES, SUCCESS};

use super::Cuda;
use crate::session::Fingerprint;
use crate::system::{self, field, lock};

/// Bounds the table, since a program that compiles kernels at run time can create symbols without
/// limit.
const MOST_SYMBOLS: usize = 50_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Function {
    /// The log's name id for the symbol.
    pub symbol: u32,
    /// The log's name id for the name that the function is shown with.
    pub name: u32,
    pub local_bytes: u32,
    pub code_object: Option<u32>,
    /// Whether the symbol alone does not identify this function, because another function had it
    /// first.
    pub is_namesake: bool,
}

#[derive(Default)]
pub struct Functions {
    state: Mutex<State>,
    /// Counts how often handles have become invalid.
    generation: AtomicU64,
}

#[derive(Default)]
struct State {
    /// By `CUmodule` or `CUlibrary`.
    code: FxHashMap<usize, Code>,
    /// By `CUfunction` or `CUkernel`.
    by_handle: FxHashMap<usize, Function>,
    by_symbol: FxHashMap<u32, Function>,
    /// The names that have a suffix such as ` #2`, by name id.
    numbered: FxHashMap<u32, String>,
}

#[derive(Clone, Copy)]
enum Code {
    Read(Fingerprint),
    /// The address of a fat binary in the program. There are thousands, and few are ever launched.
    Embedded(usize),
}

impl Functions {
    /// # Safety
    /// The driver has just loaded `image`.
    pub unsafe fn image_loaded(&self, handle: usize, image: *const c_void) {
        // SAFETY: the caller's promise.
        let code = unsafe {
            match field(image, 0) {
                EMBEDDED_MAGIC => Code::Embedded(field(image, 8)),
                _ => Code::Read(Fingerprint::of(whole_image(image))),
            }
        };
        lock(&self.state).code.insert(handle, code);
    }

    pub fn file_loaded(&self, handle: usize, path: &CStr) {
        if let Ok(file) = fs::read(OsStr::from_bytes(path.to_bytes())) {
            lock(&self.state).code.insert(handle, Code::Read(Fingerprint::of(&file)));
        }
    }

    pub fn forget_code(&self, handle: usize) {
        lock(&self.state).code.remove(&handle);
        self.forget_handles();
    }

    pub fn forget_handles(&self) {
        lock(&self.state).by_handle.clear();
        self.generation.fetch_add(1, Relaxed);
    }

    pub fn with_symbol(&self, symbol: u32) -> Option<Function> {
        lock(&self.state).by_symbol.get(&symbol).copied()
    }

    fn fingerprint(&self, handle: usize) -> Option<Fingerprint> {
        let state = &mut *lock(&self.state);
        let code = state.code.get_mut(&handle)?;
        let fingerprint = match *code {
            Code::Read(fingerprint) => fingerprint,
            Code::Embedded(0) => return None,
            Code::Embedded(address) => {
                // SAFETY: the runtime unloads the library before the program's copy of it goes.
                Fingerprint::of(unsafe { whole_image(ptr::with_exposed_provenance(address)) })
            }
        };
        *code = Code::Read(fingerprint);
        Some(fingerprint)
    }
}

/// The bytes of an image. The driver is not given a size, so it is read from the header of the
/// cubin or fat binary.
///
/// # Safety
/// `image` is one of those, or PTX that ends in a NUL.
unsafe fn whole_image<'a>(image: *const c_void) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe {
        let (short, long) =
            (|at| usize::from(field::<u16>(image, at)), |at| field::<usize>(image, at));
        let size = match &field(image, 0) {
            // `Elf64_Ehdr`: the tables of segments and of sections, of which one comes last.
            b"\x7fELF" => (long(32) + short(54) * short(56)).max(long(40) + short(58) * short(60)),
            &FAT_BINARY_MAGIC => short(6) + long(8),
            _ => CStr::from_ptr(image.cast()).count_bytes(),
        };
        slice::from_raw_parts(image.cast(), size)
    }
}

impl Cuda {
    /// The function that a `CUfunction` or a `CUkernel` is, in the thread's context.
    ///
    /// # Safety
    /// The handle is valid, and `symbol` is its symbol or null.
    #[inline]
    pub(super) unsafe fn function(&self, handle: usize, symbol: *const c_char) -> Option<Function> {
        thread_local! {
            static LAST: Cell<Option<(usize, u64, Function)>> = const { Cell::new(None) };
        }
        let generation = self.functions.generation.load(Relaxed);
        if let Some((.., last)) = LAST.get().filter(|it| (it.0, it.1) == (handle, generation)) {
            return Some(last);
        }
        let known = lock(&self.functions.state).by_handle.get(&handle).copied();
        // SAFETY: the caller's promise.
        let function = known.or_else(|| unsafe { self.describe_function(handle, symbol) })?;
        LAST.set(Some((handle, generation, function)));
        Some(function)
    }

    /// The name that `function` is logged under: `symbol`, perhaps with a suffix such as ` #2`.
    pub(super) fn logged_name(&self, function: Option<Function>, symbol: &str) -> String {
        let numbered = |it: Function| lock(&self.functions.state).numbered.get(&it.name).cloned();
        function.and_then(numbered).unwrap_or_else(|| symbol.to_owned())
    }

    #[cold]
    unsafe fn describe_function(
        &self,
        handle: usize,
        mut symbol: *const c_char,
    ) -> Option<Function> {
        let (driver, session) = (&self.newer_driver, self.session);
        let (mut function, mut library, mut module, mut local_bytes) = (0, 0, 0, 0);
        if driver.kernel_function.is_some_and(|ask| ask(&mut function, handle) == SUCCESS) {
            driver.kernel_library.map(|ask| ask(&mut library, handle));
        } else {
            function = handle;
        }
        (driver.function_attribute?(&mut local_bytes, LOCAL_BYTES, function) == SUCCESS)
            .then_some(())?;
        driver.function_module.map(|ask| ask(&mut module, function));
        if symbol.is_null() {
            driver.function_name?(&mut symbol, function);
        }
        // SAFETY: the caller's promise, or the driver's string.
        let symbol = unsafe { system::text(symbol) }?;
        let arch = &self.current_device()?.description.arch;
        let code = [library, module].into_iter().find_map(|it| self.functions.fingerprint(it));
        let name = code.map_or(symbol.clone(), |code| session.distinct_symbol(&symbol, arch, code));
        let mut function = Function {
            symbol: session.name(symbol.as_bytes()),
            name: session.name(name.as_bytes()),
            local_bytes,
            code_object: code.map(|code| session.code_object_name(code)),
            is_namesake: false,
        };
        let state = &mut *lock(&self.functions.state);
        function.is_namesake = match state.by_symbol.get(&function.symbol) {
            Some(first) => *first != function,
            None if state.by_symbol.len() >= MOST_SYMBOLS => true,
            None => state.by_symbol.insert(function.symbol, function).is_some(),
        };
        if name != symbol {
            state.numbered.insert(function.name, name);
        }
        state.by_handle.insert(handle, function);
        Some(function)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_image_ends_where_its_header_says() {
        let size = |start: &[u8], fields: &[(usize, u8)]| {
            let mut image = [0_u8; 400];
            image[..start.len()].copy_from_slice(start);
            fields.iter().for_each(|(at, value)| image[*at] = *value);
            // SAFETY: no size here is above that of the array.
            unsafe { whole_image(image.as_ptr().cast()) }.len()
        };
        assert_eq!(size(b".version 8.0", &[]), 12);
        assert_eq!(size(&FAT_BINARY_MAGIC, &[(6, 16), (8, 200)]), 216);
        let tables = [(32, 228), (54, 56), (56, 2), (40, 100), (58, 64), (60, 2)];
        assert_eq!([size(b"\x7fELF", &tables), size(b"\x7fELF", &tables[3..])], [340, 228]);
    }
}
