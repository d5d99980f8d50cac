//! Gives each run of the program the same standard input.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

pub enum Replay {
    /// A terminal or a device, which each run reads for itself.
    Live,
    /// A file, and its offset when wavetap started.
    File(File, u64),
    Pipe(Arc<Pipe>),
}

pub struct Pipe {
    source: Mutex<File>,
    /// Everything read from `source` so far.
    kept: File,
}

impl Replay {
    /// Input from a pipe is saved in an unnamed file in `folder`.
    pub fn new(folder: &Path) -> io::Result<Self> {
        let Ok(mut input) = io::stdin().as_fd().try_clone_to_owned().map(File::from) else {
            return Ok(Self::Live);
        };
        let kind = input.metadata()?.file_type();
        Ok(if kind.is_file() {
            let start = input.stream_position()?;
            Self::File(input, start)
        } else if kind.is_fifo() || kind.is_socket() {
            Self::Pipe(Arc::new(Pipe {
                source: input.into(),
                kept: tempfile::tempfile_in(folder)?,
            }))
        } else {
            Self::Live
        })
    }

    /// The input of the next run.
    pub fn restart(&self) -> io::Result<Stdio> {
        match self {
            Self::Live => {}
            Self::File(input, start) => _ = (&*input).seek(SeekFrom::Start(*start))?,
            Self::Pipe(pipe) => {
                let (pipe, (reader, writer)) = (Arc::clone(pipe), io::pipe()?);
                // The thread ends at its first write after the program has exited, or when wavetap
                // exits.
                thread::Builder::new().spawn(move || pipe.feed(writer))?;
                return Ok(reader.into());
            }
        }
        Ok(Stdio::inherit())
    }
}

impl Pipe {
    fn feed(&self, mut program: impl Write) -> io::Result<()> {
        let (mut buffer, mut position) = (vec![0; 64 << 10], 0);
        loop {
            let mut length = self.kept.read_at(&mut buffer, position)?;
            if length == 0 {
                // The thread of an earlier run may be waiting for the source, and get there first.
                let mut source = self.source.lock().unwrap_or_else(PoisonError::into_inner);
                if self.kept.metadata()?.len() > position {
                    continue;
                }
                length = source.read(&mut buffer)?;
                self.kept.write_all_at(&buffer[..length], position)?;
            }
            if length == 0 {
                return Ok(());
            }
            program.write_all(&buffer[..length])?;
            position += length as u64;
        }
    }
}
