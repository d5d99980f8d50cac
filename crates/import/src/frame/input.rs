//! One input file, plain or compressed.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use wavetap_profile::Blob;

use super::progress::Progress;
use super::{Stop, limits};

/// A file as an importer sees it: decompressed, if it is gzip or zstd.
pub struct Input {
    /// Whether the user named this very file, and not only its folder.
    pub(crate) is_named: bool,
    path: PathBuf,
    /// The file that holds the content. This is `path`, unless the input was converted.
    stored: PathBuf,
    packing: Packing,
    head: OnceLock<Vec<u8>>,
    unpacked: OnceLock<io::Result<Unpacked>>,
    meter: Arc<Meter>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Packing {
    Plain,
    Gzip,
    Zstd,
}

struct Unpacked {
    /// An unnamed temporary file, so nobody else can open it and it cannot outlive the process.
    file: File,
    /// Why decompression stopped early, if it did.
    damage: Option<String>,
}

/// Progress and limit state, shared by all readers of one file.
struct Meter {
    size: u64,
    furthest: AtomicU64,
    is_past_limit: AtomicBool,
    progress: Progress,
}

/// Enough for the header of a table with 2000 counters.
const HEAD_BYTES: u64 = 256 << 10;

impl Input {
    pub(crate) fn new(path: &Path, progress: &Progress) -> io::Result<Self> {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        let mut magic = Vec::new();
        file.take(4).read_to_end(&mut magic)?;
        // RFC 1952 and RFC 8878. The last is a skippable frame, with which pzstd starts.
        let packing = match magic[..] {
            [0x1f, 0x8b, ..] => Packing::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Packing::Zstd,
            _ => Packing::Plain,
        };
        let (furthest, is_past_limit, head, unpacked) = Default::default();
        let meter = Arc::new(Meter { size, furthest, is_past_limit, progress: progress.clone() });
        let (path, stored) = (path.to_owned(), path.to_owned());
        Ok(Self { is_named: false, path, stored, packing, head, unpacked, meter })
    }

    /// The result of converting this file with another tool. Findings still name the original.
    pub fn converted_to(&self, stored: &Path) -> io::Result<Self> {
        Ok(Self { path: self.path.clone(), ..Self::new(stored, &Progress::default())? })
    }

    /// The file that holds the content. It differs from [`path`](Self::path) after a conversion.
    pub fn stored(&self) -> &Path {
        &self.stored
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file name without `.gz` or `.zst`.
    pub fn name(&self) -> &str {
        without_packing(self.path.file_name().and_then(|name| name.to_str()).unwrap_or("profile"))
    }

    /// Its [`name`](Self::name) without the extension.
    pub fn stem(&self) -> &str {
        let is_extension = |text: &str| !text.bytes().all(|byte| byte.is_ascii_digit());
        let parts = self.name().rsplit_once('.').filter(|(_, end)| is_extension(end));
        parts.map_or(self.name(), |(stem, _)| stem)
    }

    /// Opens the file called `name` in the same folder, plain or compressed.
    pub fn beside(&self, name: &str) -> Option<Self> {
        let path = |end| self.path.with_file_name(format!("{name}{end}"));
        let found = ["", ".gz", ".zst"].into_iter().map(path).find(|path| path.is_file())?;
        Self::new(&found, &Progress::default()).ok()
    }

    /// Its size on disk.
    pub fn size(&self) -> u64 {
        self.meter.size
    }

    pub fn is_packed(&self) -> bool {
        self.packing != Packing::Plain
    }

    /// The first 256 KiB of the content, or as much of that as can be read.
    pub fn head(&self) -> &[u8] {
        self.head.get_or_init(|| {
            let mut head = Vec::new();
            // The importer reports damage when it reaches it.
            let _ = self.open().and_then(|all| all.take(HEAD_BYTES).read_to_end(&mut head));
            head
        })
    }

    /// Opens the content, unbuffered. A truncated or corrupt compressed file yields what it can and
    /// then an error. Reading advances the progress bar.
    pub fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        let file =
            Metered { file: File::open(&self.stored)?, position: 0, meter: self.meter.clone() };
        let buffered = |file| BufReader::with_capacity(128 << 10, file);
        let content: Box<dyn Read + Send> = match self.packing {
            Packing::Plain => return Ok(Box::new(file)),
            Packing::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(buffered(file))),
            Packing::Zstd => Box::new(zstd::Decoder::with_buffer(buffered(file))?),
        };
        Ok(Box::new(Bounded { content, given: 0, meter: self.meter.clone() }))
    }

    /// Like [`open`](Self::open), but strips a byte order mark and converts UTF-16 to UTF-8.
    pub fn open_text(&self) -> io::Result<impl Read + Send + use<>> {
        Ok(as_text(self.open()?))
    }

    /// Reads all of [`open_text`](Self::open_text), for a listing that is held in memory anyway.
    /// Also returns the damage that ended it early, if any.
    pub fn whole_text(&self) -> Result<(Vec<u8>, Result<(), Stop>), Stop> {
        let mut text = Vec::new();
        let outcome = self.open_text()?.take(limits::LISTING_BYTES + 1).read_to_end(&mut text);
        if text.len() as u64 > limits::LISTING_BYTES {
            return Err(Stop::PastLimit("its listing is larger than 1 GiB".into()));
        }
        Ok((text, outcome.map(drop).map_err(Stop::from)))
    }

    /// Reads a small metadata file, up to the size limit for one string.
    pub fn small_text(path: &Path) -> io::Result<Vec<u8>> {
        let (content, mut text) = (Self::new(path, &Progress::default())?.open_text()?, Vec::new());
        content.take(limits::STRING_BYTES as u64).read_to_end(&mut text)?;
        Ok(text)
    }

    /// [`head`](Self::head), as [`open_text`](Self::open_text) gives it.
    pub fn text_head(&self) -> Vec<u8> {
        let mut text = Vec::new();
        // Reading from memory cannot fail.
        let _ = as_text(self.head()).read_to_end(&mut text);
        text
    }

    /// A seekable, uncompressed file with the content, for one reader at a time. Compressed input
    /// is decompressed once, as far as possible. The caller of the importer reports any shortfall.
    pub fn plain_file(&self) -> io::Result<File> {
        if !self.is_packed() {
            return File::open(&self.stored);
        }
        let unpacked = self.unpacked.get_or_init(|| {
            let mut file = tempfile::tempfile()?;
            let damage = io::copy(&mut self.open()?, &mut file).err();
            let length = file.metadata()?.len();
            let damage = damage.map(|error| format!("at byte {length} of its content ({error})"));
            Ok(Unpacked { file, damage })
        });
        match unpacked {
            Ok(Unpacked { file, .. }) => {
                file.try_clone().and_then(|mut file| file.rewind().map(|()| file))
            }
            Err(error) => Err(io::Error::new(error.kind(), error.to_string())),
        }
    }

    /// The content as a lazily read blob. A compressed file is decompressed into memory.
    pub fn blob(&self) -> io::Result<Blob> {
        if !self.is_packed() {
            return Ok(Blob::in_file(&self.stored, 0, self.size()));
        }
        let mut content = Vec::new();
        self.plain_file()?.read_to_end(&mut content)?;
        Ok(Blob::in_memory(content))
    }

    /// Moves the progress bar, for a reader that does not use [`open`](Self::open).
    pub fn advance_to(&self, done: u64, total: u64) {
        let share =
            u128::from(done.min(total)) * u128::from(self.size()) / u128::from(total.max(1));
        self.meter.reach(share as u64);
    }

    /// Why [`plain_file`](Self::plain_file) is incomplete.
    pub(crate) fn unpacking_damage(&self) -> Option<&str> {
        self.unpacked.get()?.as_ref().ok()?.damage.as_deref()
    }

    /// Damage that may explain why no importer recognised this file.
    pub(crate) fn early_damage(&self) -> Option<String> {
        let endings = ["csv", "json", "db", "sqlite", "rpd", "pftrace", "proto"];
        if self.size() == 0 && endings.iter().any(|end| self.name().ends_with(end)) {
            return Some("at byte 0: it is empty".to_owned());
        }
        let copy = |all: Box<dyn Read + Send>| io::copy(&mut all.take(HEAD_BYTES), &mut io::sink());
        let error = self.is_packed().then(|| self.open().and_then(copy).err())??;
        Some(format!("at byte {} of its content ({error})", self.head().len()))
    }

    pub(crate) fn is_past_limit(&self) -> bool {
        self.meter.is_past_limit.load(Relaxed)
    }

    /// Frees the cached head and resets the progress, since a folder may hold thousands of files.
    pub(crate) fn rest(&mut self) {
        self.head.take();
        self.meter.furthest.store(0, Relaxed);
    }
}

/// A file name without `.gz`, `.zst`, or the `.temp` that rocprof leaves when it is killed.
pub(crate) fn without_packing(name: &str) -> &str {
    [".gz", ".zst", ".zstd", ".temp"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name)
}

fn as_text<R: Read>(bytes: R) -> encoding_rs_io::DecodeReaderBytes<R, Vec<u8>> {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

impl Meter {
    fn reach(&self, position: u64) {
        self.progress.advance(position.saturating_sub(self.furthest.fetch_max(position, Relaxed)));
    }
}

struct Metered {
    file: File,
    position: u64,
    meter: Arc<Meter>,
}

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.position += count as u64;
        self.meter.reach(self.position);
        Ok(count)
    }
}

struct Bounded {
    content: Box<dyn Read + Send>,
    given: u64,
    meter: Arc<Meter>,
}

impl Read for Bounded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.content.read(buffer)?;
        self.given += count as u64;
        // Compare with the bytes read so far, so that a large file is refused as early as a small
        // one.
        let allowed = self.meter.furthest.load(Relaxed).saturating_mul(limits::EXPANSION);
        if self.given > allowed.max(limits::FREE_EXPANSION_BYTES) {
            self.meter.is_past_limit.store(true, Relaxed);
            return Err(io::Error::other("it unpacks to too much"));
        }
        Ok(count)
    }
}
