//! The little of the C library that `std` does not wrap. Constants are those of x86-64 Linux.

use std::ffi::{CStr, c_char, c_int, c_long, c_void};

/// An error as a system call reports it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Errno(c_int);

impl Errno {
    pub const NOT_PERMITTED: Self = Self(1);
    pub const NO_ENTRY: Self = Self(2);
    pub const IO: Self = Self(5);
    pub const BAD_DESCRIPTOR: Self = Self(9);
    pub const NO_MEMORY: Self = Self(12);
    pub const ACCESS_DENIED: Self = Self(13);
    pub const INVALID: Self = Self(22);

    /// Sets `errno`, and gives the -1 that goes with it.
    pub fn report(self) -> c_int {
        // SAFETY: the C library gives each thread a valid `errno`.
        unsafe { *__errno_location() = self.0 };
        -1
    }
}

/// The original definition of a C function that this library interposes on, as the given pointer
/// type. Use it inside `unsafe`: nothing checks the type.
macro_rules! hidden_function {
    ($name:ident as $pointer:ty) => {{
        use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
        // Not a `OnceLock`, which a fork or a signal handler could find half initialised.
        static ADDRESS: AtomicUsize = AtomicUsize::new(0);
        if ADDRESS.load(Relaxed) == 0 {
            ADDRESS.store($crate::system::next_symbol(concat!(stringify!($name), "\0")), Relaxed);
        }
        std::mem::transmute::<usize, $pointer>(ADDRESS.load(Relaxed))
    }};
}
pub(crate) use hidden_function;

pub fn next_symbol(name_with_nul: &str) -> usize {
    const RTLD_NEXT: isize = -1;
    let name = CStr::from_bytes_with_nul(name_with_nul.as_bytes()).expect("a C string");
    // Before glibc 2.36, `dlsym` gives the oldest `realpath`, which cannot allocate its result.
    // SAFETY: the names are C strings.
    let address = unsafe {
        match name.to_bytes() {
            b"realpath" => dlvsym(RTLD_NEXT, name.as_ptr(), c"GLIBC_2.3".as_ptr()),
            _ => dlsym(RTLD_NEXT, name.as_ptr()),
        }
    };
    assert!(address != 0, "the C library has no {name:?}");
    address
}

/// Reads the environment without allocating or locking.
pub fn environment_variable(name: &CStr) -> Option<&'static [u8]> {
    // SAFETY: `getenv` gives null or a C string, and glibc never frees those.
    unsafe { getenv(name.as_ptr()).as_ref().map(|value| CStr::from_ptr(value).to_bytes()) }
}

/// The parts of `struct stat` that the driver reads.
#[repr(C)]
#[derive(Default)]
pub struct FileStatus {
    _device_inode_links: [u64; 3],
    pub mode: u32,
    _owner: [u32; 3],
    pub represented_device: u64,
    _sizes_and_times: [u64; 12],
}

impl FileStatus {
    /// Asks the kernel itself, so that the path is not redirected.
    pub fn of_path(path: &CStr) -> Option<Self> {
        const SYS_STAT: c_long = 4;
        Self::ask(SYS_STAT, path.as_ptr() as usize)
    }

    pub fn of_descriptor(descriptor: c_int) -> Option<Self> {
        const SYS_FSTAT: c_long = 5;
        Self::ask(SYS_FSTAT, descriptor as usize)
    }

    pub fn is_folder(&self) -> bool {
        self.mode & 0o170000 == 0o040000
    }

    fn ask(call: c_long, file: usize) -> Option<Self> {
        let mut status = Self::default();
        // SAFETY: the kernel checks `file`, and `status` is as large as `struct stat`. `errno` is
        // put back because the program did not make this call.
        unsafe {
            let errno = *__errno_location();
            let result = syscall(call, file, &raw mut status);
            *__errno_location() = errno;
            (result == 0).then_some(status)
        }
    }
}

/// Starts a thread that takes none of the program's signals, as a GPU takes none.
pub fn spawn_without_signals(name: &str, work: impl FnOnce() + Send + 'static) {
    const SIG_SETMASK: c_int = 2;
    let (all, mut before) = ([u64::MAX; 16], [0; 16]);
    // SAFETY: both arrays are as large as `sigset_t`.
    unsafe { pthread_sigmask(SIG_SETMASK, &all, &mut before) };
    std::thread::Builder::new().name(name.into()).spawn(work).expect("a thread should start");
    // SAFETY: as above.
    unsafe { pthread_sigmask(SIG_SETMASK, &before, std::ptr::null_mut()) };
}

unsafe extern "C" {
    pub fn mprotect(address: *mut c_void, bytes: usize, protection: c_int) -> c_int;
    pub fn clock_gettime(clock: c_int, seconds_and_nanoseconds: *mut [u64; 2]) -> c_int;
    fn __errno_location() -> *mut c_int;
    fn dlsym(library: isize, name: *const c_char) -> usize;
    fn dlvsym(library: isize, name: *const c_char, version: *const c_char) -> usize;
    fn getenv(name: *const c_char) -> *const c_char;
    fn pthread_sigmask(how: c_int, mask: *const [u64; 16], before: *mut [u64; 16]) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
}
