//! The log that each recorded process appends to.
//!
//! After the [`Header`] come frames: a byte for the kind of [`Record`], the length of its fields,
//! and the fields. Integers are LEB128. A reader skips kinds and trailing fields that it does not
//! know, so both can be added without a new version. A log may end anywhere.

pub(crate) mod encoding;
mod measurements;
mod records;

use std::io::{self, BufRead, Read};

pub use measurements::*;
pub use records::*;

/// The extension of a log's file name.
pub const EXTENSION: &str = "log";

const MAGIC: [u8; 12] = *b"wavetap-log\n";
const VERSION: u32 = 1;
/// The most that the fields before the bytes of a [`Blob`] take.
const BLOB_FIELDS: u64 = 20;
/// No other frame comes near this, so a longer one is damage.
const LONGEST_FRAME: u64 = 16 << 20;

/// The start of a log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// The version of the format.
    pub version: u32,
    /// The `errno` of the write that stopped the recording, or 0. It has a place here because
    /// a full disk still takes a write over bytes that it already holds.
    pub write_error: u32,
    /// The number of the last [`Request`](crate::capture::Request) that has been carried out.
    pub answered: u64,
    /// Whether the process has been recording lately.
    pub is_recording: bool,
}

impl Header {
    /// Its size in bytes.
    pub const SIZE: usize = 29;

    /// The header of a log that this release writes.
    pub fn new(write_error: u32) -> Self {
        Self { version: VERSION, write_error, ..Self::default() }
    }

    /// Its bytes.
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

    /// That of the log at `path`, once it has one.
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
    frame: Vec<u8>,
    position: u64,
}

impl<R: BufRead> Reader<R> {
    /// A reader of `input`, from which the header has been taken.
    pub fn new(input: R) -> Self {
        Self { input, frame: Vec::new(), position: Header::SIZE as u64 }
    }

    /// Where in the file the first frame that was not read starts.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The next record. A last frame that is cut off gives `UnexpectedEof`.
    pub fn next_record(&mut self) -> io::Result<Option<Record>> {
        let damaged = || io::Error::new(io::ErrorKind::InvalidData, "a record is corrupt");
        while !self.input.fill_buf()?.is_empty() {
            let mut taken = 0;
            let mut next_byte = || {
                let mut byte = [0];
                taken += 1;
                self.input.read_exact(&mut byte).map(|()| byte[0])
            };
            let kind = next_byte()?;
            let length = encoding::read_integer(next_byte)?;
            // A crash of the machine can leave zeros, which must not pass for frames.
            let length = length.filter(|_| kind != 0).ok_or_else(damaged)?;
            let fields = if kind == Blob::KIND { length.min(BLOB_FIELDS) } else { length };
            (fields <= LONGEST_FRAME).then_some(()).ok_or_else(damaged)?;
            self.frame.resize(fields as usize, 0);
            Read::read_exact(&mut self.input, &mut self.frame)?;
            let mut rest = self.input.by_ref().take(length - fields);
            if fields < length && io::copy(&mut rest, &mut io::sink())? < length - fields {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let record = Record::decode(kind, &self.frame).ok_or_else(damaged)?;
            self.position += taken + length;
            if record.is_some() {
                return Ok(record);
            }
        }
        Ok(None)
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
