//! The row that names a table's columns.

use std::sync::Arc;

use super::cells::{self, Lines};

/// The columns of a table, and where its rows start.
#[derive(Clone)]
pub struct Header {
    /// In lower case, with letters and digits only: `gpu-id` and `GPU_ID` are both `gpuid`.
    names: Vec<String>,
    /// The column names as the file writes them.
    pub(super) written: Vec<Vec<u8>>,
    pub(super) separator: u8,
    pub(super) decimal_mark: char,
    pub(super) is_quoted: bool,
    /// The number of bytes and lines up to the end of the header.
    pub(super) length: (usize, u64),
    /// The text after the header, if the header lies beyond the first bytes of the file.
    pub(super) following: Option<Arc<[u8]>>,
}

/// A column that a table may lack.
pub type Column = Option<usize>;

/// A title may stand above the header, or all that the program printed.
const MOST_LINES_ABOVE: u64 = 5000;

impl Header {
    /// Finds the first line of `text` that contains one of `words` and that `accept` takes for a
    /// header. Also returns the result of `accept`.
    pub fn find<T>(
        text: &[u8],
        words: &[&str],
        accept: impl Fn(&Self) -> Option<T>,
    ) -> Option<(Self, T)> {
        let (mut start, mut cells) = (0, Vec::new());
        let lower_case = text.to_ascii_lowercase();
        for number in 1..=MOST_LINES_ABOVE {
            let end = cells::line_end(text, start);
            let (line, next) = (&text[start..end], cells::next_line(text, end));
            let has = |word: &&str| {
                memchr::memmem::find(&lower_case[start..end], word.as_bytes()).is_some()
            };
            let separators: &[u8] = if words.iter().any(has) { b",;\t|" } else { b"" };
            for &separator in separators.iter().filter(|separator| line.contains(separator)) {
                cells::split(line, 0, separator, Lines::One, &mut cells);
                let mut written: Vec<_> = cells.iter().map(|cell| cell.of(line).to_vec()).collect();
                while written.pop_if(|name| name.trim_ascii().is_empty()).is_some() {}
                let header = Self {
                    names: written.iter().map(|name| simplified(name)).collect(),
                    written,
                    separator,
                    // A semicolon separator implies that the comma is the decimal mark.
                    decimal_mark: if separator == b';' { ',' } else { '.' },
                    is_quoted: line.starts_with(b"\""),
                    length: (next, number),
                    following: None,
                };
                if let Some(accepted) = accept(&header) {
                    return Some((header, accepted));
                }
            }
            start = Some(next).filter(|next| *next < text.len())?;
        }
        None
    }

    /// Adjusts a header found in `text`, which starts `bytes` bytes and `lines` lines into the
    /// file.
    pub fn below(self, bytes: usize, lines: u64, text: &[u8]) -> Self {
        let following = text.get(self.length.0..).map(Arc::from);
        Self { length: (self.length.0 + bytes, self.length.1 + lines), following, ..self }
    }

    pub fn is_first_line(&self) -> bool {
        self.length.1 == 1
    }

    /// The column with the first of `names` that the table has.
    pub fn column(&self, names: &[&str]) -> Column {
        names.iter().find_map(|name| self.names.iter().position(|own| own == name))
    }

    pub fn has(&self, names: &[&str]) -> bool {
        names.iter().all(|name| self.column(&[name]).is_some())
    }

    /// Every column's name, in lower case with letters and digits only.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn written(&self, column: usize) -> std::borrow::Cow<'_, str> {
        cells::unescape(&self.written[column])
    }
}

/// A name in lower case, with its letters and digits only.
pub fn simplified(name: &[u8]) -> String {
    let kept = name.iter().filter(|byte| byte.is_ascii_alphanumeric());
    kept.map(|byte| char::from(byte.to_ascii_lowercase())).collect()
}
