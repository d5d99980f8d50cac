//! Splits a document into chunks, scans them on all cores, and delivers the results in order.
//!
//! A chunk starts where a record seems to start, and is scanned speculatively. The guess is right
//! exactly if the previous chunk's scan ended between two items. Otherwise the split fell inside a
//! record or a string, and the chunk is rescanned after the leftover bytes. So the result always
//! equals that of one scan from the top.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::mpsc;
use std::{iter, mem};

use wavetap_profile::Pool;

use super::integrity::Integrity;
use super::scan::{Item, Scan, scan};
use super::{Cursor, Dialect, Value};
use crate::frame::{Input, Stop, limits};

pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Small enough to stay in a core's cache from being read to being scanned.
const CHUNK_BYTES: usize = 256 << 10;

/// Kept small, because a decompressor that hits damage discards the output of that call.
const READ_BYTES: usize = 32 << 10;

/// With more threads, reading the file and taking its records is what limits the speed.
const POOL: Pool = Pool { most_threads: 6, results_ahead: 5 };

/// An item that is still open after this many bytes has lost its end.
const ITEM_BYTES: usize = 2 * limits::STRING_BYTES;

/// Holds rocminfo's output for several hundred GPUs.
const TRAILER_BYTES: usize = 4 << 20;

/// Takes the content of a document, in the document's order.
pub trait Consumer {
    type Dialect: Dialect;

    /// A member whose role is [`Keep`](super::Role::Keep).
    fn member(&mut self, key: &[u8], value: Value<'_>);

    /// A record, and the bytes that its [`TextRange`](super::TextRange)s are in.
    fn record(&mut self, record: <Self::Dialect as Dialect>::Record, bytes: &[u8]);
}

/// Feeds all that can be read of `input` to `consumer`.
pub fn read(input: &Input, consumer: &mut impl Consumer) -> Result<Integrity, Stop> {
    let read_bytes = if input.is_packed() { READ_BYTES } else { CHUNK_BYTES };
    read_chunks(Chunks::new(&mut input.open()?, CHUNK_BYTES, read_bytes), consumer)
}

/// Feeds the members at the end of `input` to `member`, for a format that needs them before its
/// records. This decompresses the whole of a compressed file. Damage is left for [`read`] to
/// report.
pub fn trailing_members<D: Dialect>(input: &Input, mut member: impl FnMut(&[u8], Value<'_>)) {
    let mut tail = Vec::new();
    let _ = read_tail(input, &mut tail);
    for item in scan::<D>(&tail, true, 0).items {
        if let Item::Member { key, value } = item {
            member(key.of(&tail), Value(value.of(&tail)));
        }
    }
}

fn read_tail(input: &Input, tail: &mut Vec<u8>) -> io::Result<()> {
    let most = TRAILER_BYTES as u64;
    if !input.is_packed() {
        let mut file = File::open(input.path())?;
        file.seek(SeekFrom::Start(input.size().saturating_sub(most)))?;
        return file.take(most).read_to_end(tail).map(drop);
    }
    let mut content = input.open()?;
    while content.by_ref().take(2 * most).read_to_end(tail)? > 0 {
        tail.drain(..tail.len().saturating_sub(TRAILER_BYTES));
    }
    Ok(())
}

pub(super) fn read_chunks<C: Consumer>(
    mut chunks: Chunks<'_>,
    consumer: &mut C,
) -> Result<Integrity, Stop> {
    let (mut joiner, (give_back, buffers)) = (Joiner::new(consumer), mpsc::channel());
    let source = &mut chunks;
    let next = move || source.next::<C::Dialect>(buffers.try_recv().unwrap_or_default());
    let guess = |chunk: Chunk| (scan::<C::Dialect>(chunk.bytes(), false, ITEM_BYTES), chunk);
    POOL.in_order(
        iter::from_fn(next),
        || guess,
        |(guess, chunk)| {
            joiner.add(chunk.bytes(), guess).map(|()| _ = give_back.send(chunk.buffer))
        },
    )?;
    joiner.scan_pending(false)?;
    joiner.integrity.end(joiner.offset, chunks.error);
    Ok(joiner.integrity)
}

/// Splits a source into chunks.
pub(super) struct Chunks<'a> {
    source: &'a mut (dyn Read + Send),
    chunk_bytes: usize,
    read_bytes: usize,
    /// What was read beyond the last cut.
    rest: Vec<u8>,
    is_first: bool,
    has_ended: bool,
    error: Option<io::Error>,
}

/// The buffer keeps its full length, so that it is not cleared for each use.
struct Chunk {
    buffer: Vec<u8>,
    length: usize,
}

impl Chunk {
    fn bytes(&self) -> &[u8] {
        &self.buffer[..self.length]
    }
}

impl<'a> Chunks<'a> {
    pub fn new(source: &'a mut (dyn Read + Send), chunk_bytes: usize, read_bytes: usize) -> Self {
        let (rest, is_first, has_ended, error) = (Vec::new(), true, false, None);
        Self { source, chunk_bytes, read_bytes, rest, is_first, has_ended, error }
    }

    fn next<D: Dialect>(&mut self, mut buffer: Vec<u8>) -> Option<Chunk> {
        if self.has_ended {
            return None;
        }
        buffer.resize(self.chunk_bytes, 0);
        let mut filled = self.rest.len();
        buffer[..filled].copy_from_slice(&self.rest);
        while filled < buffer.len() && !self.has_ended {
            let end = buffer.len().min(filled + self.read_bytes);
            match self.source.read(&mut buffer[filled..end]) {
                Ok(count) => (filled, self.has_ended) = (filled + count, count == 0),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => (self.error, self.has_ended) = (Some(error), true),
            }
        }
        if mem::take(&mut self.is_first) && buffer.starts_with(BYTE_ORDER_MARK) {
            buffer[..BYTE_ORDER_MARK.len()].fill(b' ');
        }
        let cut = last_likely_record::<D>(&buffer[..filled]).filter(|_| !self.has_ended);
        let length = cut.unwrap_or(filled);
        buffer[length..filled].clone_into(&mut self.rest);
        Some(Chunk { buffer, length })
    }
}

/// The offset of the opening brace in the last `}, {"key":`.
fn last_likely_record<D: Dialect>(bytes: &[u8]) -> Option<usize> {
    memchr::memrchr_iter(b'{', bytes).find(|at| {
        let before = bytes[..*at].trim_ascii_end().strip_suffix(b",");
        before.is_some_and(|before| before.trim_ascii_end().ends_with(b"}"))
            && matches!(Cursor::new(bytes, *at).first_key(), Ok(Some(key)) if D::starts_record(key))
    })
}

struct Joiner<'a, C> {
    consumer: &'a mut C,
    integrity: Integrity,
    /// The bytes not yet scanned, and their offset in the document.
    pending: Vec<u8>,
    offset: u64,
    /// The bytes left over by the last scan. Rescanning only once they double keeps the cost
    /// linear.
    left_over: usize,
    is_lost: bool,
}

impl<'a, C: Consumer> Joiner<'a, C> {
    fn new(consumer: &'a mut C) -> Self {
        let (integrity, pending, offset, left_over, is_lost) = Default::default();
        Self { consumer, integrity, pending, offset, left_over, is_lost }
    }

    fn add(&mut self, bytes: &[u8], guess: Scan<RecordOf<C>>) -> Result<(), Stop> {
        if self.pending.is_empty() && !self.is_lost {
            return self.hand_on(bytes, guess);
        }
        self.pending.extend_from_slice(bytes);
        if self.pending.len() >= 2 * self.left_over {
            self.scan_pending(true)?;
        }
        Ok(())
    }

    fn scan_pending(&mut self, has_more: bool) -> Result<(), Stop> {
        let bytes = mem::take(&mut self.pending);
        let patience = if has_more { ITEM_BYTES } else { 0 };
        self.hand_on(&bytes, scan::<C::Dialect>(&bytes, self.is_lost, patience))
    }

    fn hand_on(&mut self, bytes: &[u8], scan: Scan<RecordOf<C>>) -> Result<(), Stop> {
        for item in scan.items {
            match item {
                Item::Record(record) => {
                    self.integrity.add_content();
                    self.consumer.record(record, bytes);
                }
                Item::Member { key, value } => {
                    self.integrity.add_content();
                    self.consumer.member(key.of(bytes), Value(value.of(bytes)));
                }
                Item::Mark(mark, at) => self.integrity.add(mark, self.offset + at as u64)?,
            }
        }
        self.pending.extend_from_slice(&bytes[scan.end..]);
        (self.left_over, self.is_lost) = (self.pending.len(), scan.is_lost);
        self.offset += scan.end as u64;
        Ok(())
    }
}

type RecordOf<C> = <<C as Consumer>::Dialect as Dialect>::Record;
