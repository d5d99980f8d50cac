//! How the user starts and stops a recording that is running.
//!
//! A [`Request`] is a file that every process reads now and then, so it reaches other hosts on a
//! shared file system. Each process answers in the [`Header`](crate::log::Header) of its log.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The name of the request file, in the folder of the logs.
pub const FILE: &str = "capture";

/// A request to turn recording on or off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// Higher than the number of every earlier request.
    pub number: u64,
    /// Whether to turn recording on.
    pub records: bool,
}

impl Request {
    pub fn encode(self) -> String {
        format!("{} {}\n", self.number, self.records)
    }

    /// Reads the request at `path`, if only the owner of its folder can have written it.
    pub fn read(path: &Path) -> Option<Self> {
        const WRITABLE_BY_OTHERS: u32 = 0o022;
        let listed = fs::symlink_metadata(path).ok().filter(|it| it.is_file())?;
        let (file, owner) = (File::open(path).ok()?, path.parent()?.metadata().ok()?.uid());
        let opened = file.metadata().ok()?;
        let is_owners = opened.uid() == owner && opened.mode() & WRITABLE_BY_OTHERS == 0;
        (is_owners && opened.ino() == listed.ino()).then_some(())?;
        let text = std::io::read_to_string(file.take(64)).ok()?;
        let (number, records) = text.trim_end().split_once(' ')?;
        Some(Self { number: number.parse().ok()?, records: records.parse().ok()? })
    }
}
