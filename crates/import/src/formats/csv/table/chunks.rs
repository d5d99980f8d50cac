//! Splits a stream into chunks of whole lines, and parses them in parallel in bounded memory.

use std::convert::Infallible;
use std::io::{self, Read};
use std::{iter, mem};

use memchr::{memchr_iter, memrchr, memrchr2};
use wavetap_profile::Pool;

use crate::frame::limits;

/// Small enough for a chunk and its rows to stay in one core's cache.
const CHUNK_BYTES: usize = 256 << 10;

/// One thread takes all rows in order, so more would only wait for it.
const POOL: Pool = Pool { most_threads: 4, results_ahead: 8 };

pub struct Chunks<'a> {
    source: Option<&'a mut (dyn Read + Send)>,
    /// The start of the next chunk.
    rest: Vec<u8>,
    separator: u8,
    /// Why the stream ended early.
    pub failure: Option<Failure>,
}

pub enum Failure {
    Unreadable(io::Error),
    LineTooLong,
}

impl<'a> Chunks<'a> {
    pub fn new(
        source: &'a mut (dyn Read + Send),
        skipped_bytes: usize,
        separator: u8,
    ) -> io::Result<Self> {
        io::copy(&mut source.take(skipped_bytes as u64), &mut io::sink())?;
        Ok(Self { source: Some(source), rest: Vec::new(), separator, failure: None })
    }

    /// Gives each chunk to one of the parsers that `new_parser` makes, and the results to `take`
    /// in the order of the stream.
    pub fn parse<T: Send, P: FnMut(Vec<u8>) -> T>(
        &mut self,
        new_parser: impl Fn() -> P + Sync,
        mut take: impl FnMut(T),
    ) {
        if let Some(chunk) = self.next() {
            take(new_parser()(chunk));
        }
        if self.source.is_none() {
            return;
        }
        let take = |rows| {
            take(rows);
            Ok::<_, Infallible>(())
        };
        let Ok(()) = POOL.in_order(iter::from_fn(|| self.next()), new_parser, take);
    }

    /// Only the last chunk may end within a line.
    fn next(&mut self) -> Option<Vec<u8>> {
        let (source, mut buffer) = (self.source.take()?, mem::take(&mut self.rest));
        let mut wanted = CHUNK_BYTES;
        loop {
            buffer.reserve(wanted);
            match source.take(wanted as u64).read_to_end(&mut buffer) {
                Ok(count) if count < wanted => return Some(buffer),
                Ok(_) => {}
                Err(error) => {
                    self.failure = Some(Failure::Unreadable(error));
                    // The last line may lack the end of its last number.
                    buffer.truncate(memrchr2(b'\n', b'\r', &buffer).map_or(0, |at| at + 1));
                    return Some(buffer);
                }
            }
            if let Some(end) = self.end_of_rows(&buffer) {
                (self.source, self.rest) = (Some(source), buffer.split_off(end));
                return Some(buffer);
            }
            if buffer.len() > limits::STRING_BYTES {
                self.failure = Some(Failure::LineTooLong);
                return None;
            }
            wanted = buffer.len().min(limits::STRING_BYTES + 1 - buffer.len());
        }
    }

    /// The end of the last line that looks like the end of a row, so that a name with line breaks
    /// in it is not cut. Failing that, the end of the last line.
    fn end_of_rows(&self, text: &[u8]) -> Option<usize> {
        let break_before = |at: usize| memrchr2(b'\n', b'\r', &text[..at]);
        // A final `\r` may be half of a `\r\n`.
        let last = break_before(text.len() - usize::from(text.ends_with(b"\r")))?;
        let mut end = last;
        for _ in 0..256 {
            let Some(previous) = break_before(end) else { break };
            let line = &text[previous + 1..end];
            let closes = |quote: usize| {
                quote > 0 && line.get(quote + 1).is_none_or(|next| *next == self.separator)
            };
            if memrchr(b'"', line).is_none_or(closes)
                && line.last().is_some_and(|byte| byte.is_ascii_digit() || *byte == b'"')
                && memchr_iter(self.separator, line).count() >= 4
            {
                return Some(super::cells::next_line(text, end));
            }
            end = previous;
        }
        Some(last + 1)
    }
}
