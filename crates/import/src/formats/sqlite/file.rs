//! The file behind a database, opened with no lock and no change to its folder.
//!
//! Offsets are those of <https://sqlite.org/fileformat.html>.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags};

use super::write_ahead_log;
use crate::frame::Input;

pub const MAGIC: &[u8] = b"SQLite format 3\0";

const HEADER_BYTES: usize = 100;
const JOURNAL_HEADER_BYTES: u64 = 28;

/// A database of whole pages that needs no other file: the user's own, or else a private copy.
pub struct DatabaseFile {
    pub connection: Connection,
    pub bytes: u64,
    /// What is wrong with it, each as a clause about "it".
    pub damage: Vec<String>,
}

impl DatabaseFile {
    /// The database in `input`, with what its write-ahead log adds.
    pub fn open(input: &Input) -> io::Result<Self> {
        // SQLite keeps its side files beside the target of a link.
        let path = input.stored().canonicalize()?;
        let side_file = |suffix| {
            let mut name = path.clone().into_os_string();
            name.push(suffix);
            Some(PathBuf::from(name)).filter(|side| side.metadata().is_ok_and(|it| it.len() > 0))
        };
        let (mut original, mut damage) = (input.plain_file()?, Vec::new());
        // The journal is not rolled back: it can name another file, which SQLite would then delete.
        if let Some(journal) = side_file("-journal")
            && is_in_use(&journal)?
        {
            damage.push("its journal shows that the last write was never completed".into());
        }
        let log = side_file("-wal");
        if log.is_none() && !input.is_packed() {
            let (bytes, cut) = whole_pages(&original)?;
            if bytes == original.metadata()?.len() {
                damage.extend(cut);
                return Ok(Self { connection: connect(&path, "immutable=1")?, bytes, damage });
            }
        }
        let (mut copy, connection) = private_database()?;
        original.rewind()?;
        io::copy(&mut original, &mut copy)?;
        if let Some(log) = log {
            damage.extend(write_ahead_log::apply(&File::open(log)?, &copy)?);
        }
        let (bytes, cut) = whole_pages(&copy)?;
        damage.extend(cut);
        // Format versions of 1 tell SQLite that the copy has no write-ahead log.
        copy.write_all_at(&[1, 1], 18)?;
        copy.set_len(bytes)?;
        Ok(Self { connection, bytes, damage })
    }
}

/// Creates an empty file, and a connection that will read what is later written to it. SQLite opens
/// files only by name, so the file is unlinked right after opening. No content ever has a name, so
/// a killed process leaves none behind.
fn private_database() -> io::Result<(File, Connection)> {
    let folder = tempfile::Builder::new().prefix("wavetap-").tempdir()?;
    let path = folder.path().join("copy");
    let file = File::create_new(&path)?;
    Ok((file, connect(&path, "nolock=1")?))
}

fn connect(path: &Path, options: &str) -> io::Result<Connection> {
    let escaped: String =
        path.as_os_str().as_bytes().iter().map(|byte| format!("%{byte:02X}")).collect();
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
        | OpenFlags::SQLITE_OPEN_URI
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    Connection::open_with_flags(format!("file:{escaped}?{options}"), flags)
        .map_err(io::Error::other)
}

/// How many bytes of `file` to read, and why it is not whole. SQLite would fill a part of a page
/// with zeros, and so make up values.
fn whole_pages(file: &File) -> io::Result<(u64, Option<String>)> {
    let (mut header, bytes) = ([0; HEADER_BYTES], file.metadata()?.len());
    file.read_exact_at(&mut header, 0).map_err(|_| {
        io::Error::new(io::ErrorKind::InvalidData, "it ends within the header of a database")
    })?;
    let page = match u16::from_be_bytes([header[16], header[17]]) {
        1 => 1 << 16,
        bytes => u64::from(bytes).max(1),
    };
    // The count of pages holds only if it was written at the last change.
    let pages = if header[24..28] == header[92..96] { big_endian(&header[28..32]) } else { 0 };
    let (whole, expected) = (bytes - bytes % page, pages * page);
    Ok(if bytes < expected {
        (whole, Some(format!("it ends after {bytes} of its {expected} bytes")))
    } else if pages == 0 && whole < bytes {
        (whole, Some(format!("it ends within a page, after {bytes} bytes")))
    } else {
        (bytes, None)
    })
}

/// A journal that is kept between transactions has a header of zeros.
fn is_in_use(journal: &Path) -> io::Result<bool> {
    let mut header = Vec::new();
    File::open(journal)?.take(JOURNAL_HEADER_BYTES).read_to_end(&mut header)?;
    Ok(header.iter().any(|byte| *byte != 0))
}

pub fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}
