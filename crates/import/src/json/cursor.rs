//! Steps through JSON text without building anything.

use super::{Value, simd};
use crate::frame::limits;

/// A position in JSON text.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    bytes: &'a [u8],
    at: usize,
    /// Whether to guess a string's end from its context, instead of stopping at the first unescaped
    /// quote.
    is_forgiving: bool,
    /// The number of bytes seen so far in strings that JSON does not allow there.
    pub invalid_bytes: usize,
}

/// Why a value cannot be stepped over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The input ends before the value does.
    Cut,
    Malformed,
    TooDeep,
    TooLong,
}

/// A byte range in a [`Cursor`]'s buffer. Unlike a slice, it can move to another thread together
/// with the buffer.
#[derive(Clone, Copy, Debug, Default)]
pub struct TextRange {
    start: u32,
    end: u32,
}

impl TextRange {
    pub fn of(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize..self.end as usize]
    }
}

/// One bit for each open container: set for an object.
type Nesting = u128;
const _: () = assert!(limits::NESTING <= Nesting::BITS as usize);

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8], at: usize) -> Self {
        Self { bytes, at, is_forgiving: false, invalid_bytes: 0 }
    }

    /// A cursor for documents whose writer puts text between quotes without escaping it.
    pub fn forgiving(bytes: &'a [u8], at: usize) -> Self {
        Self { is_forgiving: true, ..Self::new(bytes, at) }
    }

    pub fn position(&self) -> usize {
        self.at
    }

    /// The range of `text`, which must come from this cursor or be empty.
    #[inline]
    pub fn place(&self, text: &'a [u8]) -> TextRange {
        if text.is_empty() {
            return TextRange::default();
        }
        let start = text.as_ptr().addr() - self.bytes.as_ptr().addr();
        TextRange { start: start as u32, end: (start + text.len()) as u32 }
    }

    /// The range from `start` to the current position.
    #[inline]
    pub fn place_since(&self, start: usize) -> TextRange {
        TextRange { start: start as u32, end: self.at as u32 }
    }

    /// Skips white space, and returns the next byte without consuming it.
    #[inline(always)]
    pub fn peek(&mut self) -> Result<u8, Fault> {
        match self.bytes[self.at..] {
            [byte @ b'!'..=u8::MAX, ..] => Ok(byte),
            [b' ', byte @ b'!'..=u8::MAX, ..] => {
                self.at += 1;
                Ok(byte)
            }
            _ => {
                self.at = simd::end_of_white_space(self.bytes, self.at);
                self.bytes.get(self.at).copied().ok_or(Fault::Cut)
            }
        }
    }

    /// Consumes `byte` if it comes next.
    #[inline(always)]
    pub fn take(&mut self, byte: u8) -> Result<bool, Fault> {
        let is_next = self.peek()? == byte;
        if is_next {
            self.at += 1;
        }
        Ok(is_next)
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Result<(), Fault> {
        if self.take(byte)? { Ok(()) } else { Err(Fault::Malformed) }
    }

    /// Enters an object, and gives its first key.
    #[inline(always)]
    pub fn first_key(&mut self) -> Result<Option<&'a [u8]>, Fault> {
        self.expect(b'{')?;
        if self.take(b'}')? { Ok(None) } else { self.key().map(Some) }
    }

    /// After a member's value: the next key, or `None` once the object has been left.
    #[inline(always)]
    pub fn next_key(&mut self) -> Result<Option<&'a [u8]>, Fault> {
        if self.take(b',')? { self.key().map(Some) } else { self.expect(b'}').map(|()| None) }
    }

    /// Consumes a key and its colon.
    #[inline(always)]
    pub fn key(&mut self) -> Result<&'a [u8], Fault> {
        self.expect(b'"')?;
        let start = self.at;
        self.rest_of_string()?;
        let key = &self.bytes[start..self.at - 1];
        self.expect(b':').map(|()| key)
    }

    /// Consumes the value of a member.
    #[inline(always)]
    pub fn value(&mut self) -> Result<Value<'a>, Fault> {
        let (first, start) = (self.peek()?, self.at);
        match first {
            b'{' | b'[' => self.container()?,
            _ => self.scalar(first, true)?,
        }
        Ok(Value(&self.bytes[start..self.at]))
    }

    fn container(&mut self) -> Result<(), Fault> {
        let (mut nesting, mut depth): (Nesting, _) = (0, 0);
        loop {
            match self.peek()? {
                opener @ (b'{' | b'[') => {
                    let is_object = opener == b'{';
                    if depth == limits::NESTING {
                        return Err(Fault::TooDeep);
                    }
                    self.at += 1;
                    if !self.take(if is_object { b'}' } else { b']' })? {
                        (nesting, depth) = (nesting << 1 | Nesting::from(is_object), depth + 1);
                        if is_object {
                            self.key()?;
                        }
                        continue;
                    }
                }
                first => self.scalar(first, nesting & 1 == 1)?,
            }
            loop {
                if depth == 0 {
                    return Ok(());
                }
                let in_object = nesting & 1 == 1;
                if self.take(b',')? {
                    if in_object {
                        self.key()?;
                    }
                    break;
                }
                self.expect(if in_object { b'}' } else { b']' })?;
                (nesting, depth) = (nesting >> 1, depth - 1);
            }
        }
    }

    #[inline(always)]
    fn scalar(&mut self, first: u8, in_object: bool) -> Result<(), Fault> {
        match first {
            b'"' if self.is_forgiving => self.unescaped_string(in_object),
            b'"' => {
                self.at += 1;
                self.rest_of_string()
            }
            b'0'..=b'9' => {
                let end = simd::end_of_digits(self.bytes, self.at);
                if matches!(self.bytes.get(end), None | Some(b'e' | b'E')) {
                    return self.word();
                }
                self.at = end;
                Ok(())
            }
            _ => self.word(),
        }
    }

    /// Consumes a number or a literal, including the `inf` and `nan` spellings of C++ and Python.
    fn word(&mut self) -> Result<(), Fault> {
        let rest = &self.bytes[self.at..];
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let length = rest.iter().take(400).take_while(|byte| is_part(byte)).count();
        if length == rest.len() {
            return Err(Fault::Cut);
        }
        self.at += length;
        let word = &rest[..length];
        let is_known = match word.strip_prefix(b"-").unwrap_or(word) {
            b"true" | b"false" | b"null" | b"inf" | b"nan" | b"Infinity" | b"NaN" => true,
            // Some PyTorch releases write `"Process Group Description": ,`.
            b"" => self.is_forgiving,
            number => number.iter().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(byte)),
        };
        if is_known { Ok(()) } else { Err(Fault::Malformed) }
    }

    #[inline(always)]
    fn rest_of_string(&mut self) -> Result<(), Fault> {
        let end = simd::end_of_plain_text(self.bytes, self.at);
        if self.bytes.get(end) == Some(&b'"') && end - self.at <= limits::STRING_BYTES {
            self.at = end + 1;
            return Ok(());
        }
        self.rest_of_unusual_string(end)
    }

    #[cold]
    fn rest_of_unusual_string(&mut self, mut end: usize) -> Result<(), Fault> {
        loop {
            end = simd::end_of_plain_text(self.bytes, end);
            if end - self.at > limits::STRING_BYTES {
                // A stretch of zeros, as a crash leaves it, is damage however long it is.
                let is_text = self.invalid_bytes < limits::STRING_BYTES / 4;
                return Err(if is_text { Fault::TooLong } else { Fault::Malformed });
            }
            let rest = &self.bytes[end..];
            let valid_length = match rest {
                [] | [b'\\'] => return Err(Fault::Cut),
                [b'"', ..] => {
                    self.at = end + 1;
                    return Ok(());
                }
                [b'\\', b'u', digits @ ..] => {
                    digits.iter().take(4).all(u8::is_ascii_hexdigit).then_some(2)
                }
                [b'\\', escaped, ..] => br#""\/bfnrt"#.contains(escaped).then_some(2),
                [0..b' ', ..] => {
                    let most = limits::STRING_BYTES;
                    let run = rest.iter().take(most).take_while(|byte| **byte < b' ').count();
                    (self.invalid_bytes, end) = (self.invalid_bytes + run, end + run);
                    continue;
                }
                _ => (rest[..rest.len().min(4)].utf8_chunks().next())
                    .and_then(|chunk| chunk.valid().chars().next())
                    .map(char::len_utf8),
            };
            self.invalid_bytes += usize::from(valid_length.is_none());
            end += valid_length.unwrap_or(1);
        }
    }

    /// Consumes a string up to the first quote that is followed by valid syntax for its container.
    #[cold]
    fn unescaped_string(&mut self, in_object: bool) -> Result<(), Fault> {
        for offset in memchr::memchr_iter(b'"', &self.bytes[self.at + 1..]) {
            let end = self.at + offset + 2;
            let mut after = Cursor::new(self.bytes, end);
            let goes_on = if after.take(b',')? {
                !in_object || after.key().is_ok()
            } else {
                after.take(if in_object { b'}' } else { b']' })? && b",]}".contains(&after.peek()?)
            };
            if goes_on {
                self.at = end;
                return Ok(());
            }
        }
        Err(Fault::Cut)
    }
}
