//! The part of a stream that is in memory.

use std::io::{self, Read};

/// Small enough to stay in a core's cache.
const CAPACITY: usize = 256 << 10;

/// Zeros after the content, so that a token can be loaded before its length is known.
const PADDING: usize = 32;

pub(crate) struct Window<'a> {
    source: &'a mut dyn Read,
    buffer: Vec<u8>,
    /// Whether the stream ends where the window does.
    pub is_last: bool,
    pub error: Option<io::Error>,
    /// How many bytes have been dropped.
    passed: usize,
}

impl<'a> Window<'a> {
    pub fn new(source: &'a mut dyn Read) -> Self {
        let mut buffer = Vec::with_capacity(CAPACITY + PADDING);
        buffer.resize(PADDING, 0);
        let mut window = Self { source, buffer, is_last: false, error: None, passed: 0 };
        window.advance(0);
        window
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.buffer.len() - PADDING]
    }

    /// [`bytes`](Self::bytes), followed by the zero padding.
    pub fn padded(&self) -> &[u8] {
        &self.buffer
    }

    /// How long the stream is, up to the end of the window.
    pub fn end(&self) -> usize {
        self.passed + self.bytes().len()
    }

    /// Drops `count` bytes and reads on.
    pub fn advance(&mut self, count: usize) {
        self.buffer.truncate(self.buffer.len() - PADDING);
        self.passed += self.buffer.drain(..count.min(self.buffer.len())).len();
        let room = (CAPACITY - self.buffer.len()) as u64;
        self.error = self.source.take(room).read_to_end(&mut self.buffer).err();
        self.is_last = self.error.is_some() || self.buffer.len() < CAPACITY;
        self.buffer.extend([0; PADDING]);
    }
}
