//! The files of one log, read as one stream of records.
//!
//! A log starts in `NAME.log` and continues in numbered segments. Once the recorder has taken
//! [slices](super::slices) out of it, `NAME.rest` replaces the start and the deleted segments.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use wavetap_wire::log::{Continued, Converted, Header, Reader, Record, segment_path};

/// The extension of the file that holds what the slices have left of a log.
pub const REST_EXTENSION: &str = "rest";

/// How many segments are opened in advance, so that the recorder cannot delete them under a reader.
const OPENED_AHEAD: u32 = 128;

type Input = Reader<BufReader<File>>;

pub struct Segments {
    log: PathBuf,
    pub header: Header,
    pub converted: Converted,
    /// The current segment. 0 is the log's first file, or its `.rest` file.
    number: u32,
    input: Input,
    ahead: VecDeque<File>,
}

fn buffered(file: File) -> BufReader<File> {
    BufReader::with_capacity(64 << 10, file)
}

/// Opens the `.rest` file of `log`, if there is one, and reads its summary of the slices.
fn open_rest(log: &Path) -> io::Result<Option<(Converted, Input)>> {
    let mut input = match File::open(log.with_extension(REST_EXTENSION)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => Reader::of_segment(buffered(file?)),
    };
    match input.next_record()? {
        Some(Record::Converted(converted)) => Ok(Some((converted, input))),
        _ => Err(io::Error::other(format!("its .{REST_EXTENSION} file is damaged"))),
    }
}

impl Segments {
    /// `None` if the file does not start as a log does.
    pub fn open(log: &Path) -> io::Result<Option<Self>> {
        loop {
            let mut start = buffered(File::open(log)?);
            let Some(header) = Header::read(&mut start)? else { return Ok(None) };
            if !header.is_readable() {
                let version = header.version;
                let message = format!("it is a log of version {version}; install a newer wavetap");
                return Err(io::Error::other(message));
            }
            let (converted, input) =
                open_rest(log)?.unwrap_or_else(|| (Converted::default(), Reader::new(start)));
            let ahead = (converted.next_segment.max(1)..=u32::MAX)
                .take(OPENED_AHEAD as usize)
                .map_while(|number| File::open(segment_path(log, number)).ok())
                .collect();
            let segments = Self { log: log.to_owned(), header, converted, number: 0, input, ahead };
            if !segments.is_outdated() {
                return Ok(Some(segments));
            }
        }
    }

    /// Whether the recorder has converted more of the log since it was opened.
    pub fn is_outdated(&self) -> bool {
        let slices = open_rest(&self.log).map(|rest| rest.map_or(0, |(it, _)| it.slices));
        slices.is_ok_and(|slices| slices != self.converted.slices) || !self.log.exists()
    }

    /// The next record. A truncated frame gives `UnexpectedEof`, and a missing segment `NotFound`.
    pub fn next_record(&mut self) -> io::Result<Option<Record>> {
        loop {
            match self.input.next_record()? {
                Some(Record::Continued(Continued { segment })) => self.go_to(segment)?,
                record => return Ok(record),
            }
        }
    }

    fn go_to(&mut self, segment: u32) -> io::Result<()> {
        let expected = self.number.saturating_add(1).max(self.converted.next_segment);
        if segment != expected {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "a record is corrupt"));
        }
        let path = segment_path(&self.log, segment);
        let file =
            self.ahead.pop_front().map_or_else(|| File::open(&path), Ok).map_err(|error| {
                io::Error::new(error.kind(), format!("it goes on in {}: {error}", path.display()))
            })?;
        (self.number, self.input) = (segment, Reader::of_segment(buffered(file)));
        Ok(())
    }

    /// The segment that the last record came from.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The file that the last record came from.
    pub fn path(&self) -> PathBuf {
        match (self.number, self.converted.slices) {
            (0, 0) => self.log.clone(),
            (0, _) => self.log.with_extension(REST_EXTENSION),
            (number, _) => segment_path(&self.log, number),
        }
    }

    /// Where in that file the next record starts.
    pub fn position(&self) -> u64 {
        self.input.position()
    }
}
