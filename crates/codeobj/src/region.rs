//! Checked reads from a part of a file.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::error::{Fault, Result};

/// A range of bytes that is known to lie within its file.
///
/// It reads with `pread`. A mapping would pull in far more than the headers, and would end the
/// process with `SIGBUS` if a linker truncated the file meanwhile.
#[derive(Clone, Copy)]
pub(crate) struct Region<'f> {
    file: &'f File,
    start: u64,
    len: u64,
}

impl<'f> Region<'f> {
    pub fn whole(file: &'f File) -> Result<Self> {
        Ok(Self { file, start: 0, len: file.metadata()?.len() })
    }

    /// The region's offset in the file.
    pub fn start(self) -> u64 {
        self.start
    }

    pub fn len(self) -> u64 {
        self.len
    }

    /// A subrange. `what` names its content in the error.
    pub fn part(self, offset: u64, len: u64, what: &str) -> Result<Self> {
        if offset.checked_add(len).is_none_or(|end| end > self.len) {
            return Err(Fault::Damaged(format!(
                "{what} needs {len} bytes at byte {}, where {} are left",
                self.start.saturating_add(offset),
                self.len.saturating_sub(offset)
            )));
        }
        Ok(Self { file: self.file, start: self.start + offset, len })
    }

    /// The region after its first `count` bytes, which may be empty.
    pub fn after(self, count: u64) -> Self {
        let count = count.min(self.len);
        Self { file: self.file, start: self.start + count, len: self.len - count }
    }

    /// The first `N` bytes. `what` names their content in the error.
    pub fn header<const N: usize>(self, what: &str) -> Result<Fields<N>> {
        let mut bytes = [0; N];
        self.file.read_exact_at(&mut bytes, self.part(0, N as u64, what)?.start)?;
        Ok(Fields(bytes))
    }

    /// The first bytes, at most `limit` of them.
    pub fn prefix(self, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.len.min(limit) as usize];
        self.file.read_exact_at(&mut bytes, self.start)?;
        Ok(bytes)
    }

    /// What follows the zeros that a linker puts between the parts of a section.
    pub fn after_padding(mut self) -> Result<Self> {
        while self.len > 0 {
            let bytes = self.prefix(4096)?;
            match bytes.iter().position(|byte| *byte != 0) {
                Some(zeros) => return Ok(self.after(zeros as u64)),
                None => self = self.after(bytes.len() as u64),
            }
        }
        Ok(self)
    }

    pub fn reader(self) -> RegionReader<'f> {
        RegionReader { region: self, position: 0 }
    }
}

/// Opens a regular file. Opening a pipe would wait for a writer.
pub(crate) fn open(path: &Path) -> Result<File> {
    if !fs::metadata(path)?.is_file() {
        return Err(Fault::NotAFile);
    }
    Ok(File::open(path)?)
}

/// A header of fixed size with little-endian fields. Offsets are constants of the format.
pub(crate) struct Fields<const N: usize>(pub [u8; N]);

impl<const N: usize> Fields<N> {
    pub fn u16(&self, at: usize) -> u16 {
        u16::from_le_bytes(self.bytes(at))
    }

    pub fn u32(&self, at: usize) -> u32 {
        u32::from_le_bytes(self.bytes(at))
    }

    pub fn u64(&self, at: usize) -> u64 {
        u64::from_le_bytes(self.bytes(at))
    }

    fn bytes<const M: usize>(&self, at: usize) -> [u8; M] {
        std::array::from_fn(|index| self.0[at + index])
    }
}

/// A [`Region`] as a stream.
pub(crate) struct RegionReader<'f> {
    region: Region<'f>,
    position: u64,
}

impl Read for RegionReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let rest = self.region.after(self.position);
        let wanted = rest.len.min(buffer.len() as u64) as usize;
        let count = rest.file.read_at(&mut buffer[..wanted], rest.start)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for RegionReader<'_> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => self.region.len.checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
