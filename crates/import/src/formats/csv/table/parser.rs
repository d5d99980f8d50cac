//! Parses a chunk of lines into rows, and describes the lines that are not valid rows.

use super::cells::{self, Cell, Lines};
use super::row::{CsvRow, Digits};
use super::texts::Interner;
use super::{Header, Shape, number, scan};

/// What one thread keeps from chunk to chunk.
pub struct Parser<'a> {
    header: &'a Header,
    shape: Shape,
    interner: Interner<'a>,
    cells: Vec<Cell>,
    most_rows: usize,
}

/// What was found in some lines, besides their rows.
#[derive(Default)]
pub struct Tally {
    pub lines: u64,
    pub good_rows: usize,
    pub bad_rows: u64,
    /// The line's index, and what is wrong with it.
    pub first_bad: Option<(u64, String)>,
    pub digits: Digits,
}

impl Tally {
    pub fn merge(&mut self, later: Self) {
        let first_bad = later.first_bad.map(|(line, problem)| (self.lines + line, problem));
        self.first_bad = self.first_bad.take().or(first_bad);
        self.lines += later.lines;
        self.good_rows += later.good_rows;
        self.bad_rows += later.bad_rows;
        self.digits.merge(later.digits);
    }
}

/// How far a quoted name with line breaks is followed.
const LONGEST_BROKEN_ROW: usize = 64 << 10;

impl<'a> Parser<'a> {
    pub fn new(header: &'a Header, shape: Shape, interner: Interner<'a>) -> Self {
        Self { header, shape, interner, cells: Vec::new(), most_rows: 0 }
    }

    pub fn parse<T>(
        &mut self,
        text: &[u8],
        read: &impl Fn(&mut CsvRow<'_, '_>) -> Option<T>,
    ) -> (Vec<T>, Tally) {
        let mut rows = Vec::with_capacity(self.most_rows);
        let mut tally = self.for_each_row(text, &mut |row| {
            if let Some(value) = read(row)
                && row.fault.is_none()
            {
                rows.push(value);
            }
        });
        tally.good_rows = rows.len();
        self.most_rows = self.most_rows.max(rows.len());
        (rows, tally)
    }

    fn for_each_row(&mut self, text: &[u8], read: &mut dyn FnMut(&mut CsvRow<'_, '_>)) -> Tally {
        let (mut tally, mut at) = (Tally::default(), 0);
        while at < text.len() {
            if text[at] == b'\n' {
                (at, tally.lines) = (at + 1, tally.lines + 1);
                continue;
            }
            let line = tally.lines;
            let (end, is_whole) = self.split(text, at, &mut tally.lines);
            let (cells, header) = (&self.cells[..], self.header);
            let (interner, digits) = (&mut self.interner, &mut tally.digits);
            let mut row = CsvRow { text, cells, header, interner, digits, fault: None };
            let is_cut_in_quotes = !is_whole && end == text.len() && text[at] == b'"';
            let has_content = !is_blank(cells, text) || is_cut_in_quotes;
            if is_whole && has_content {
                read(&mut row);
            }
            let fault = row.fault;
            if (!is_whole || fault.is_some()) && has_content && !self.is_no_row(text, at) {
                tally.bad_rows += 1;
                tally.first_bad.get_or_insert_with(|| (line, self.describe(text, end, fault)));
            }
            tally.lines += 1;
            at = cells::next_line(text, end);
        }
        tally
    }

    /// Returns the end of the row, and whether its cells match the header's.
    #[inline]
    fn split(&mut self, text: &[u8], at: usize, lines: &mut u64) -> (usize, bool) {
        self.cells.resize(self.header.written.len(), Cell::default());
        match scan::ordinary_row(text, at, self.header.separator, &mut self.cells) {
            Some(end) => (end, true),
            None => self.split_odd_row(text, at, lines),
        }
    }

    #[cold]
    fn split_odd_row(&mut self, text: &[u8], at: usize, lines: &mut u64) -> (usize, bool) {
        let end = cells::split(text, at, self.header.separator, Lines::One, &mut self.cells);
        if !end.in_quotes && self.fits(text, end.at) {
            return (end.at, true);
        }
        if self.split_around_name(text, at, end.at) {
            return (end.at, true);
        }
        let separator = self.header.separator;
        if end.in_quotes {
            let near = &text[..text.len().min(end.at + LONGEST_BROKEN_ROW)];
            let far = cells::split(near, at, separator, Lines::Several, &mut self.cells);
            let name = self.shape.name.and_then(|name| self.cells.get(name));
            let is_two_rows = name.is_some_and(|name| self.holds_times(name.of(text)));
            if !far.in_quotes && self.fits(text, far.at) && !is_two_rows {
                *lines += memchr::memchr_iter(b'\n', &text[at..far.at]).count() as u64;
                return (far.at, true);
            }
        }
        cells::split(text, at, separator, Lines::One, &mut self.cells);
        (end.at, false)
    }

    /// Spreadsheets add empty cells to a row, and editors drop them.
    fn fits(&self, text: &[u8], end: usize) -> bool {
        let columns = self.header.written.len();
        match self.cells.get(columns..) {
            Some(extra) => is_blank(extra, text),
            None => {
                end < text.len() && self.cells.len() >= self.shape.fewest_cells.unwrap_or(columns)
            }
        }
    }

    /// Old releases write names with bare commas, and all write them with bare quotes. The other
    /// cells are then counted from both ends of the line.
    fn split_around_name(&mut self, text: &[u8], start: usize, end: usize) -> bool {
        let Some(before) = self.shape.name else { return false };
        let after = self.header.written.len() - before - 1;
        let separators: Vec<_> =
            memchr::memchr_iter(self.header.separator, &text[start..end]).collect();
        if separators.len() < before + after {
            return false;
        }
        let kept = separators[..before].iter().chain(&separators[separators.len() - after..]);
        let (mut cells, mut from) = (Vec::new(), start);
        for to in kept.map(|offset| start + offset).chain([end]) {
            let quotes = usize::from(to - from >= 2 && text[from] == b'"' && text[to - 1] == b'"');
            if quotes == 0 && text[from..to].starts_with(b"\"") {
                return false;
            }
            cells.push(Cell { start: (from + quotes) as u32, end: (to - quotes) as u32 });
            from = to + 1;
        }
        if self.holds_times(cells[before].of(text)) {
            return false;
        }
        self.cells = cells;
        true
    }

    /// Whether a name has a timestamp between separators, which makes it the remains of two rows.
    fn holds_times(&self, name: &[u8]) -> bool {
        let pieces = name.split(|byte| [self.header.separator, b'"', b'\n', b'\r'].contains(byte));
        pieces.skip(1).filter_map(number::plain).any(|number| number >= 1_000_000_000)
    }

    /// Whether the line is a comment, or a repeated header from concatenated files.
    fn is_no_row(&self, text: &[u8], at: usize) -> bool {
        let mut pairs = self.cells.iter().zip(&self.header.written);
        let is_header =
            self.cells.len() > 1 && pairs.all(|(cell, name)| cell.of(text).ends_with(name));
        is_header || ["#", "==", "```"].iter().any(|mark| text[at..].starts_with(mark.as_bytes()))
    }

    fn describe(&self, text: &[u8], end: usize, fault: Option<(usize, &str)>) -> String {
        match fault {
            Some((column, expected)) => {
                let cell = self.cells.get(column).map_or(&[][..], |cell| cell.of(text));
                let shown: String = cells::unescape(cell).chars().take(40).collect();
                let name = cells::unescape(&self.header.written[column]);
                format!("{name} is {shown:?}, not {expected}")
            }
            None if end == text.len() => "the file ends within a row".to_owned(),
            None => {
                format!(
                    "it has {} cells, but the header has {}",
                    self.cells.len(),
                    self.header.written.len()
                )
            }
        }
    }
}

fn is_blank(cells: &[Cell], text: &[u8]) -> bool {
    cells.iter().all(|cell| cell.of(text).trim_ascii().is_empty())
}
