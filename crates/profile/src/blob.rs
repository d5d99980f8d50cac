//! Bytes that a profile keeps as they are, and reads only when they are asked for.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A raw stream or a code object. Cloning one copies no content.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Blob(Storage);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Storage {
    Memory(Arc<[u8]>),
    File { path: PathBuf, offset: u64, size: u64, crc32: Option<u32> },
}

impl Default for Blob {
    fn default() -> Self {
        Self::in_memory([])
    }
}

impl Blob {
    /// For bytes that are not a plain range of some file.
    pub fn in_memory(bytes: impl Into<Arc<[u8]>>) -> Self {
        Self(Storage::Memory(bytes.into()))
    }

    /// A byte range of a file. The file must exist until the profile has been stored or shown.
    pub fn in_file(path: &Path, offset: u64, size: u64) -> Self {
        Self(Storage::File { path: path.to_owned(), offset, size, crc32: None })
    }

    /// A file in a store, with its checksum.
    pub(crate) fn stored(path: PathBuf, size: u64, crc32: u32) -> Self {
        Self(Storage::File { path, offset: 0, size, crc32: Some(crc32) })
    }

    pub fn size(&self) -> u64 {
        match &self.0 {
            Storage::Memory(bytes) => bytes.len() as u64,
            Storage::File { size, .. } => *size,
        }
    }

    /// Reads the whole blob. The error names the file, which may be missing, truncated or changed.
    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open()?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Opens the blob as a stream. A truncated or changed file is reported at the end of the
    /// stream.
    pub fn open(&self) -> io::Result<Box<dyn Read + Send + '_>> {
        let (path, offset, left, crc32) = match &self.0 {
            Storage::Memory(bytes) => return Ok(Box::new(&**bytes)),
            Storage::File { path, offset, size, crc32 } => (path, *offset, *size, *crc32),
        };
        let mut file = File::open(path).map_err(|error| unreadable(path, error))?;
        file.seek(SeekFrom::Start(offset)).map_err(|error| unreadable(path, error))?;
        let checksum = crc32.map(|expected| (expected, crc32fast::Hasher::new()));
        Ok(Box::new(Stretch { path, file: file.take(left), checksum }))
    }
}

struct Stretch<'a> {
    path: &'a Path,
    file: io::Take<File>,
    /// The expected checksum, and the checksum of the bytes read so far.
    checksum: Option<(u32, crc32fast::Hasher)>,
}

impl Read for Stretch<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer).map_err(|error| unreadable(self.path, error))?;
        let fault = |what| Err(unreadable(self.path, io::Error::other(what)));
        match &mut self.checksum {
            Some((_, found)) if count > 0 => found.update(&buffer[..count]),
            _ if count > 0 || buffer.is_empty() => {}
            _ if self.file.limit() > 0 => return fault("it is cut short"),
            Some((expected, found)) if *expected != found.clone().finalize() => {
                return fault("it has changed since it was written");
            }
            _ => {}
        }
        Ok(count)
    }
}

fn unreadable(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{} cannot be read ({error})", path.display()))
}
