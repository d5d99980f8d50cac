//! The log's files. They are written with `write`: a mapped file gives `SIGBUS` on a full disk.

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU64};

use wavetap_wire::log::{
    Continued, EXTENSION, Header, Record, SEGMENT_BYTES, checksum_frame, segment_path,
};

/// The log. Its first file is locked for as long as the process lives, so that readers can tell
/// it is running.
pub struct LogFile<'a> {
    start: OpenFile<'a>,
    /// The current segment, with its number.
    segment: Option<(u32, OpenFile<'a>)>,
    has_segments: bool,
    header: Header,
    descriptor: &'a Descriptor,
}

struct OpenFile<'a> {
    path: PathBuf,
    /// Closed only through `slot`: if the program has closed it, the number may be the program's by now.
    file: ManuallyDrop<File>,
    length: u64,
    slot: &'a Slot,
}

/// Which descriptors are the log's, for a forked child to close.
#[derive(Default)]
pub struct Descriptor {
    start: Slot,
    segment: Slot,
}

/// A descriptor, and the file that it was opened on.
#[derive(Default)]
struct Slot {
    number: AtomicI32,
    device: AtomicU64,
    inode: AtomicU64,
}

impl<'a> LogFile<'a> {
    /// With `has_segments`, the log continues in a new file now and then, so that the recorder can
    /// delete the files it has converted.
    pub fn create(
        folder: &Path,
        name: &str,
        has_segments: bool,
        descriptor: &'a Descriptor,
    ) -> io::Result<Self> {
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_");
        let path = folder.join(format!("{name}.{EXTENSION}"));
        let start = OpenFile::new(File::create_new(&path)?, path, &descriptor.start)?;
        start.lock();
        let header = Header::new(0);
        let mut log = Self { start, segment: None, has_segments, header, descriptor };
        log.start.append(&header.encode())?;
        Ok(log)
    }

    /// Updates the header, which tells `wavetap capture` and the recorder the state of the process.
    pub fn announce(&mut self, answered: u64, is_recording: bool) -> io::Result<()> {
        let header = Header { answered, is_recording, ..self.header };
        let earlier = std::mem::replace(&mut self.header, header);
        if earlier == header {
            return Ok(());
        }
        self.reopen_if_closed()?;
        // Another host sees only what has been sent to the file server.
        let is_answer = earlier.answered != answered;
        if let Some((_, segment)) = self.segment.as_ref().filter(|_| is_answer) {
            segment.file.sync_data()?;
        }
        self.start.file.write_all_at(&header.encode(), 0)?;
        if is_answer { self.start.file.sync_data() } else { Ok(()) }
    }

    /// Daemons close every descriptor, and then open files of their own.
    fn reopen_if_closed(&mut self) -> io::Result<()> {
        if self.start.reopen_if_closed()? {
            self.start.lock();
        }
        self.segment.as_mut().map_or(Ok(()), |(_, segment)| segment.reopen_if_closed().map(drop))
    }

    /// Adds whole frames.
    pub fn append(&mut self, frames: &[u8]) -> io::Result<()> {
        self.reopen_if_closed()?;
        let mut write = || {
            self.start_segment_if_due()?;
            self.last_file().append(frames)?;
            self.last_file().append(&checksum_frame(frames))
        };
        write().inspect_err(|error| {
            let number = error.raw_os_error().unwrap_or(-1).cast_unsigned();
            // If this fails too, the log is still seen to be cut short, only not why.
            let _ = self.start.file.write_all_at(&Header::new(number).encode(), 0);
        })
    }

    fn last_file(&mut self) -> &mut OpenFile<'a> {
        self.segment.as_mut().map_or(&mut self.start, |(_, segment)| segment)
    }

    fn start_segment_if_due(&mut self) -> io::Result<()> {
        if !self.has_segments || self.last_file().length < SEGMENT_BYTES {
            return Ok(());
        }
        let number = self.segment.as_ref().map_or(1, |(number, _)| number + 1);
        let path = segment_path(&self.start.path, number);
        // If the file cannot be created, for example after the process dropped its privileges, keep
        // using the open one.
        if File::create_new(&path).is_err() {
            return Ok(());
        }
        let mut frame = Vec::new();
        Record::from(Continued { segment: number }).encode(&mut frame);
        self.last_file().append(&frame)?;
        self.segment = None;
        self.descriptor.segment.close();
        let file = File::options().write(true).open(&path)?;
        self.segment = Some((number, OpenFile::new(file, path, &self.descriptor.segment)?));
        Ok(())
    }
}

impl<'a> OpenFile<'a> {
    fn new(file: File, path: PathBuf, slot: &'a Slot) -> io::Result<Self> {
        Ok(Self { file: slot.adopt(file)?, path, length: 0, slot })
    }

    /// Some network file systems have no locks. A running process then looks like a dead one.
    fn lock(&self) {
        let _ = self.file.lock();
    }

    /// Returns whether the file had been closed.
    fn reopen_if_closed(&mut self) -> io::Result<bool> {
        let is_closed = !self.slot.holds(&self.file);
        if is_closed {
            self.file = self.slot.adopt(File::options().write(true).open(&self.path)?)?;
        }
        Ok(is_closed)
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, self.length)?;
        self.length += bytes.len() as u64;
        Ok(())
    }
}

impl Descriptor {
    /// Closes the log in a forked child, which would otherwise hold the parent's lock.
    pub fn close_in_child(&self) {
        self.start.close();
        self.segment.close();
    }
}

impl Slot {
    fn adopt(&self, mut file: File) -> io::Result<ManuallyDrop<File>> {
        // With standard output closed, the log would take its number and the program's output.
        // A duplicate is never below 3.
        if file.as_raw_fd() < 3 {
            file = file.try_clone()?;
        }
        let metadata = file.metadata()?;
        self.device.store(metadata.dev(), Relaxed);
        self.inode.store(metadata.ino(), Relaxed);
        self.number.store(file.as_raw_fd(), Relaxed);
        Ok(ManuallyDrop::new(file))
    }

    fn holds(&self, file: &File) -> bool {
        let own = (self.device.load(Relaxed), self.inode.load(Relaxed));
        file.metadata().is_ok_and(|metadata| (metadata.dev(), metadata.ino()) == own)
    }

    fn close(&self) {
        // SAFETY: the file is closed only if it proves to be the log's, which nothing else uses then.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(self.number.load(Relaxed)) });
        if self.holds(&file) {
            drop(ManuallyDrop::into_inner(file));
        }
    }
}
