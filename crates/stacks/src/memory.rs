//! Reading the memory of a process.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustc_hash::FxHashMap;

/// The memory of a process, which may change while it is read.
pub trait Memory {
    /// Fills `bytes` from `address`, if all of that can be read.
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Option<()>;

    #[inline]
    fn array<const N: usize>(&mut self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    /// Reads a pointer or a size.
    #[inline]
    fn word(&mut self, address: u64) -> Option<u64> {
        self.array(address).map(u64::from_ne_bytes)
    }

    /// A C `int`.
    #[inline]
    fn int(&mut self, address: u64) -> Option<i32> {
        self.array(address).map(i32::from_ne_bytes)
    }
}

/// Part of this process's memory.
pub struct OwnMemory(Range<u64>);

impl OwnMemory {
    /// # Safety
    /// Every address within `range` that it is asked for can be read.
    pub unsafe fn new(range: Range<u64>) -> Self {
        Self(range)
    }
}

impl Memory for OwnMemory {
    #[inline]
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Option<()> {
        let end = address.checked_add(bytes.len() as u64)?;
        // SAFETY: the promise that was made to `new`.
        (self.0.start <= address && end <= self.0.end).then(|| unsafe {
            std::ptr::copy_nonoverlapping(address as *const u8, bytes.as_mut_ptr(), bytes.len())
        })
    }
}

const PAGE: usize = 4096;

/// Another process's memory. Each page is fetched once, until [`forget`](Self::forget).
pub struct ProcessMemory {
    file: File,
    /// The offset in `bytes` of each cached page, by the page's address.
    pages: FxHashMap<u64, usize>,
    bytes: Vec<u8>,
}

impl ProcessMemory {
    /// `process` is the process's folder in `/proc`. The process is not stopped.
    pub fn open(process: &Path) -> io::Result<Self> {
        let (file, pages) = (File::open(process.join("mem"))?, FxHashMap::default());
        Ok(Self { file, pages, bytes: Vec::new() })
    }

    /// Clears the page cache.
    pub fn forget(&mut self) {
        self.pages.clear();
    }

    /// Whether the address space still exists. Reading address 0 fails while it does, and returns
    /// no bytes once it is gone.
    pub fn exists(&self) -> bool {
        !matches!(self.file.read_at(&mut [0], 0), Ok(0))
    }

    fn page(&mut self, address: u64) -> Option<&[u8]> {
        let start = self.pages.get(&address).copied().or_else(|| {
            let start = self.pages.len() * PAGE;
            self.bytes.resize(self.bytes.len().max(start + PAGE), 0);
            self.file.read_exact_at(&mut self.bytes[start..][..PAGE], address).ok()?;
            self.pages.insert(address, start);
            Some(start)
        })?;
        Some(&self.bytes[start..][..PAGE])
    }
}

impl Memory for ProcessMemory {
    fn read(&mut self, mut address: u64, mut bytes: &mut [u8]) -> Option<()> {
        while !bytes.is_empty() {
            let offset = address as usize % PAGE;
            let part = bytes.split_off_mut(..bytes.len().min(PAGE - offset))?;
            part.copy_from_slice(&self.page(address - offset as u64)?[offset..][..part.len()]);
            address += part.len() as u64;
        }
        Some(())
    }
}
