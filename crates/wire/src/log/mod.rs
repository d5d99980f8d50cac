//! The log that each recorded process appends to.
//!
//! After the [`Header`] come frames: a byte for the kind of [`Record`], the length of its fields,
//! and the fields. Integers are LEB128. A reader skips kinds and trailing fields that it does not
//! know, so both can be added without a new version. A log may end anywhere.
//!
//! A long log goes on in *segments*: files of frames with no header. Each file but the last ends
//! with [`Continued`]. Each write ends with a frame that holds its checksum.

pub(crate) mod encoding;
mod host;
mod measurements;
mod records;
mod segments;

use std::io::{self, BufRead, Read};

pub use host::*;
pub use measurements::*;
pub use records::*;
pub use segments::*;

/// The extension of a log's file name.
pub const EXTENSION: &str = "log";

const MAGIC: [u8; 12] = *b"wavetap-log\n";
/// Version 1 had no segments and no checksums.
const VERSION: u32 = 2;
/// The most that the fields before the bytes of a [`Blob`] take.
const BLOB_FIELDS: u64 = 20;
/// No valid frame other than a blob comes near this length, so a longer one means corruption.
const LONGEST_FRAME: u64 = 16 << 20;

/// The kind of the frame that holds the CRC-32 of those since the last such frame in its file.
const CHECKSUM_KIND: u8 = 62;

/// The frame to write behind `frames`, so that a reader notices if they change.
pub fn checksum_frame(frames: &[u8]) -> [u8; 6] {
    let [a, b, c, d] = crc32fast::hash(frames).to_le_bytes();
    [CHECKSUM_KIND, 4, a, b, c, d]
}

/// The start of a log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub version: u32,
    /// The `errno` of the write that stopped the recording, or 0. It is in the header because
    /// existing bytes can still be overwritten on a full disk.
    pub write_error: u32,
    /// The number of the last [`Request`](crate::capture::Request) that has been carried out.
    pub answered: u64,
    /// Whether the process has been recording lately.
    pub is_recording: bool,
}

impl Header {
    pub const SIZE: usize = 29;

    /// The header of a log that this release writes.
    pub fn new(write_error: u32) -> Self {
        Self { version: VERSION, write_error, ..Self::default() }
    }

    pub fn encode(self) -> Vec<u8> {
        let [version, write_error] = [self.version, self.write_error].map(u32::to_le_bytes);
        let (answered, is_recording) = (self.answered.to_le_bytes(), [self.is_recording.into()]);
        [&MAGIC[..], &version, &write_error, &answered, &is_recording].concat()
    }

    /// The header that `bytes` start with, if they are the start of a log.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (version, rest) = bytes.strip_prefix(&MAGIC)?.split_first_chunk()?;
        let (write_error, rest) = rest.split_first_chunk()?;
        let (answered, rest) = rest.split_first_chunk()?;
        Some(Self {
            version: u32::from_le_bytes(*version),
            write_error: u32::from_le_bytes(*write_error),
            answered: u64::from_le_bytes(*answered),
            is_recording: *rest.first()? != 0,
        })
    }

    /// Whether `bytes` could be a log that was truncated within its magic string.
    pub fn may_start_with(bytes: &[u8]) -> bool {
        MAGIC.starts_with(bytes)
    }

    /// The header of the log at `path`, once it has been written.
    pub fn of_file(path: &std::path::Path) -> Option<Self> {
        std::fs::File::open(path).and_then(Self::read).ok().flatten()
    }

    /// The header that `input` starts with, if it is a log.
    pub fn read(input: impl Read) -> io::Result<Option<Self>> {
        let mut start = Vec::with_capacity(Self::SIZE);
        input.take(Self::SIZE as u64).read_to_end(&mut start)?;
        Ok(Self::decode(&start))
    }

    /// Whether this release can read the frames that follow.
    pub fn is_readable(self) -> bool {
        self.version <= VERSION
    }
}

/// Reads the frames that follow a header.
pub struct Reader<R> {
    input: R,
    /// The latest frame, after earlier frames that are not in `checksum` yet. Hashing each frame
    /// separately is slow.
    frames: Vec<u8>,
    position: u64,
    checksum: crc32fast::Hasher,
}

impl<R: BufRead> Reader<R> {
    /// A reader of `input`, from which the header has been taken.
    pub fn new(input: R) -> Self {
        let checksum = crc32fast::Hasher::new();
        Self { input, frames: Vec::new(), position: Header::SIZE as u64, checksum }
    }

    /// A reader of a file that has no header.
    pub fn of_segment(input: R) -> Self {
        Self { position: 0, ..Self::new(input) }
    }

    /// The file offset of the next frame.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The next record. A last frame that is cut off gives `UnexpectedEof`.
    pub fn next_record(&mut self) -> io::Result<Option<Record>> {
        let damaged = || io::Error::new(io::ErrorKind::InvalidData, "a record is corrupt");
        while !self.input.fill_buf()?.is_empty() {
            if self.frames.len() > 4 << 10 {
                self.hash_frames();
            }
            let start = self.frames.len();
            let mut next_byte = || {
                let mut byte = [0];
                self.input.read_exact(&mut byte)?;
                self.frames.push(byte[0]);
                io::Result::Ok(byte[0])
            };
            let kind = next_byte()?;
            let length = encoding::read_integer(next_byte)?;
            // A crash of the machine can leave zeros, which must not pass for frames.
            let length = length.filter(|_| kind != 0).ok_or_else(damaged)?;
            let fields = if kind == Blob::KIND { length.min(BLOB_FIELDS) } else { length };
            (fields <= LONGEST_FRAME).then_some(()).ok_or_else(damaged)?;
            let fields_start = self.frames.len();
            self.frames.resize(fields_start + fields as usize, 0);
            Read::read_exact(&mut self.input, &mut self.frames[fields_start..])?;
            let record = Record::decode(kind, &self.frames[fields_start..]).ok_or_else(damaged)?;
            if kind == CHECKSUM_KIND {
                self.checksum.update(&self.frames[..start]);
                let checksum = std::mem::take(&mut self.checksum).finalize();
                if checksum.to_le_bytes() != self.frames[fields_start..] {
                    let message = "the records before it have changed since they were written";
                    return Err(io::Error::new(io::ErrorKind::InvalidData, message));
                }
                self.frames.clear();
            }
            self.skip(length - fields)?;
            self.position += (fields_start - start) as u64 + length;
            if record.is_some() {
                return Ok(record);
            }
        }
        Ok(None)
    }

    fn hash_frames(&mut self) {
        self.checksum.update(&self.frames);
        self.frames.clear();
    }

    fn skip(&mut self, mut count: u64) -> io::Result<()> {
        while count > 0 {
            self.hash_frames();
            let buffer = self.input.fill_buf()?;
            let taken = buffer.len().min(count.try_into().unwrap_or(usize::MAX));
            if taken == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            self.checksum.update(&buffer[..taken]);
            self.input.consume(taken);
            count -= taken as u64;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples() -> Vec<Record> {
        vec![
            Name { id: u32::MAX, text: "é".repeat(200) }.into(),
            Work {
                id: 1,
                device: 7,
                stream: Some(0),
                correlation: Some(u64::MAX),
                kernel: Some(Kernel { grid: [1 << 40, 2, 3], ..Kernel::default() }),
                ..Work::default()
            }
            .into(),
            Checkpoint { time: 0 }.into(),
            Counted {
                dispatch: 2,
                readings: vec![
                    Reading {
                        name: 1,
                        instances: vec![0, u64::MAX],
                        value: None,
                        extents: Some([2, 1]),
                    },
                    Reading { name: 2, value: Some(0.1.into()), ..Reading::default() },
                ],
            }
            .into(),
        ]
    }

    fn read_all(bytes: &[u8]) -> (Vec<Record>, Option<io::ErrorKind>) {
        let (mut reader, mut records) = (Reader::new(bytes), Vec::new());
        loop {
            match reader.next_record() {
                Ok(Some(record)) => records.push(record),
                end => return (records, end.err().map(|error| error.kind())),
            }
        }
    }

    #[test]
    fn a_log_cut_anywhere_gives_its_whole_records() {
        let (mut bytes, mut ends) = (Vec::new(), vec![0]);
        for record in samples() {
            record.encode(&mut bytes);
            ends.push(bytes.len());
        }
        for cut in 0..=bytes.len() {
            let whole = ends.iter().filter(|end| **end <= cut).count() - 1;
            let error = (!ends.contains(&cut)).then_some(io::ErrorKind::UnexpectedEof);
            assert_eq!(read_all(&bytes[..cut]), (samples()[..whole].to_vec(), error), "{cut}");
        }
    }

    #[test]
    fn unknown_kinds_are_skipped_and_zeros_are_damage() {
        let mut bytes = vec![250, 2, 9, 9];
        samples()[2].encode(&mut bytes);
        bytes.extend([0; 8]);
        assert_eq!(read_all(&bytes), (samples()[2..3].to_vec(), Some(io::ErrorKind::InvalidData)));
    }

    #[test]
    fn no_flipped_bit_changes_a_record_unnoticed() {
        let mut writes = [Vec::new(), Blob::frame(9, &[7; 30]), Vec::new()];
        samples().iter().for_each(|record| record.encode(&mut writes[0]));
        samples()[2].encode(&mut writes[2]);
        let bytes = writes.map(|frames| [&frames[..], &checksum_frame(&frames)].concat()).concat();
        let whole = read_all(&bytes);
        assert_eq!((whole.0.len(), whole.1), (samples().len() + 2, None));
        // Nothing protects the last checksum frame, so skip its bits.
        for bit in 0..8 * (bytes.len() - 6) {
            let mut changed = bytes.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            let (records, error) = read_all(&changed);
            assert!(error.is_some() || records.len() < whole.0.len(), "bit {bit}");
        }
    }

    #[test]
    fn a_blob_ends_where_the_reader_stands() {
        for size in [0, 3, 300, LONGEST_FRAME + 1] {
            let frame = Blob::frame(9, &vec![7; size as usize]);
            let mut reader = Reader::new(&frame[..]);
            assert_eq!(reader.next_record().unwrap(), Some(Blob { id: 9, size }.into()));
            assert_eq!(reader.position() as usize, Header::SIZE + frame.len());
            assert_eq!(read_all(&frame[..frame.len() - 1]).1, Some(io::ErrorKind::UnexpectedEof));
        }
    }

    #[test]
    fn the_header_comes_back() {
        let header = Header { answered: u64::MAX - 1, is_recording: true, ..Header::new(28) };
        let bytes = header.encode();
        assert_eq!((bytes.len(), Header::decode(&bytes)), (Header::SIZE, Some(header)));
        assert_eq!(Header::decode(&bytes[1..]), None);
    }
}
