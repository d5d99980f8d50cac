//! A table of text, as a tool wrote it or a spreadsheet saved it again.
//!
//! A layout turns each [`CsvRow`] into a value, on any thread, and then gets the values in order.
//! Rows that cannot be read are left out and reported; reading goes on after them.

mod cells;
mod chunks;
mod header;
mod locale;
mod number;
mod parser;
mod row;
mod scan;
mod texts;

use std::io::Read;

use wavetap_profile::units::{bytes, counted};
use wavetap_profile::{Finding, Severity};

pub use header::{Column, Header, simplified};
pub use number::plain as plain_number;
pub use row::CsvRow;
pub use texts::{Meanings, TextId, Texts};

use crate::frame::{Import, Input, Stop, limits};
use chunks::{Chunks, Failure};
use parser::{Parser, Tally};
use row::Digits;
use texts::Interner;

pub struct Table<'a> {
    pub input: &'a Input,
    pub header: Header,
}

/// How a layout's rows may differ from its header.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    /// The one column of free text, which may hold bare separators and quotes.
    pub name: Column,
    /// How many cells a row needs, if the tool leaves out the last.
    pub fewest_cells: Option<usize>,
}

impl Table<'_> {
    /// Parses each row with `read`, and passes the results to `add` in order. `read` returns `None`
    /// to skip a row.
    pub fn read<'a, 'sink, T: Send>(
        &self,
        import: &mut Import<'a, 'sink>,
        shape: Shape,
        read: impl Fn(&mut CsvRow<'_, '_>) -> Option<T> + Sync,
        add: impl FnMut(&mut Import<'a, 'sink>, &Texts, T),
    ) -> Result<(), Stop> {
        self.read_part((self.input.open_text()?, 0), import, shape, read, add)
    }

    /// Like [`read`](Self::read), for one of several tables in a file. It takes the table's text
    /// and the number of lines before it.
    pub fn read_part<'a, 'sink, T: Send>(
        &self,
        (mut content, lines_before): (impl Read + Send, u64),
        import: &mut Import<'a, 'sink>,
        shape: Shape,
        read: impl Fn(&mut CsvRow<'_, '_>) -> Option<T> + Sync,
        mut add: impl FnMut(&mut Import<'a, 'sink>, &Texts, T),
    ) -> Result<(), Stop> {
        let (header_bytes, header_lines) = self.header.length;
        let mut chunks = Chunks::new(&mut content, header_bytes, self.header.separator)?;
        let texts = Texts::default();
        let mut tally = Tally { lines: header_lines + lines_before, ..Tally::default() };
        let new_parser = || {
            let (mut parser, read) =
                (Parser::new(&self.header, shape, Interner::new(&texts)), &read);
            move |chunk: Vec<u8>| parser.parse(&chunk, read)
        };
        chunks.parse(new_parser, |(rows, later)| {
            tally.merge(later);
            rows.into_iter().for_each(|row| add(import, &texts, row));
        });
        self.report(tally, chunks.failure, import)
    }

    /// Reports the rows and digits that were lost. Fails if the table could not be read to its end.
    fn report(
        &self,
        Tally { lines, good_rows, bad_rows, first_bad, digits }: Tally,
        failure: Option<Failure>,
        import: &mut Import<'_, '_>,
    ) -> Result<(), Stop> {
        self.report_digits(&digits, import);
        if let Some((column, cell)) = &digits.first_no_value {
            let cells = counted(digits.no_values, "value is", "values are");
            let name = self.header.written(*column);
            import.report_damage(&format!("{cells} taken as not measured: {name} is {cell:?}"));
        }
        if let Some((line, problem)) = first_bad {
            let place = format!("at line {}: {problem}", line + 1);
            if good_rows == 0 && failure.is_none() {
                return Err(Stop::Damaged(place));
            }
            let rows = counted(bad_rows, "row was left out,", "rows were left out, the first");
            import.report_damage(&format!("{rows} {place}"));
        }
        match failure {
            None => Ok(()),
            Some(Failure::Unreadable(error)) => {
                Err(Stop::Damaged(format!("after line {lines} ({error})")))
            }
            Some(Failure::LineTooLong) => Err(Stop::PastLimit(format!(
                "line {} is longer than {}",
                lines + 1,
                bytes(limits::STRING_BYTES as u64)
            ))),
        }
    }

    /// Parses only the rows in the file's first bytes, to tell what kind of table it is.
    pub fn first_rows<T>(
        &self,
        shape: Shape,
        read: impl Fn(&mut CsvRow<'_, '_>) -> Option<T>,
    ) -> Vec<T> {
        let (head, texts) = (self.input.text_head(), Texts::default());
        let rows = self
            .header
            .following
            .as_deref()
            .or(head.get(self.header.length.0..))
            .unwrap_or_default();
        Parser::new(&self.header, shape, Interner::new(&texts)).parse(rows, &read).0
    }

    fn report_digits(&self, digits: &Digits, import: &mut Import<'_, '_>) {
        /// With fewer timestamps than this, all may end in 0 by chance.
        const FEWEST_TIMES: u64 = 6;
        let path = self.input.path().display();
        let loss = if let Some((column, cell)) = &digits.first_lost {
            format!(
                "{} in {path} lost digits, probably in a spreadsheet: {} is {cell:?}. They are \
                 taken as unknown",
                counted(digits.lost, "number", "numbers"),
                cells::unescape(&self.header.written[*column]),
            )
        } else if digits.long_times >= FEWEST_TIMES
            && digits.rounded_times == digits.long_times
            && !self.header.is_quoted
        {
            format!(
                "Every time in {path} has only zeros after its 15th digit, which is all that a \
                 spreadsheet keeps. Durations may be off in their last digits"
            )
        } else {
            return;
        };
        let message = format!("{loss}. Use the file as the profiler wrote it.");
        import.report(Finding::new(Severity::Warning, "digits_lost", message));
    }
}
