//! Escapes CSV on standard output, so that a name from a profile cannot control the terminal.

use std::io::{self, Write};

use wavetap_terminal::text::plain;

/// A writer that escapes every control character except newline and tab.
pub struct Escaping<W> {
    out: W,
    /// The bytes of an incomplete UTF-8 character.
    pending: Vec<u8>,
}

impl<W> Escaping<W> {
    pub fn new(out: W) -> Self {
        Self { out, pending: Vec::new() }
    }
}

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.pending.is_empty() && bytes.iter().all(|byte| matches!(byte, b' '..=b'~' | b'\n')) {
            return self.out.write(bytes);
        }
        self.pending.extend_from_slice(bytes);
        let cut = self.pending.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let whole: Vec<_> = self.pending.drain(..self.pending.len() - cut).collect();
        let mut escaped = String::new();
        for piece in String::from_utf8_lossy(&whole).split_inclusive(['\n', '\t']) {
            let text = piece.trim_end_matches(['\n', '\t']);
            escaped.extend([&plain(text), &piece[text.len()..]]);
        }
        self.out.write_all(escaped.as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_is_escaped_wherever_the_writes_end() {
        let text = "é,\"a\x1b[2J\u{9b}\r\tb\"\n";
        for size in 1..text.len() {
            let mut writer = Escaping::new(Vec::new());
            text.as_bytes().chunks(size).for_each(|chunk| writer.write_all(chunk).unwrap());
            assert_eq!(writer.out, "é,\"a\\u{1b}[2J\\u{9b}\\r\tb\"\n".as_bytes());
        }
    }
}
