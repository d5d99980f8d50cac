//! One row, and the values in its cells.

use std::borrow::Cow;

use super::cells::{self, Cell};
use super::number::{self, Decimal};
use super::texts::{Interner, TextId};
use super::{Column, Header};

/// A row as a layout reads it. One cell of the wrong type invalidates the whole row.
pub struct CsvRow<'a, 'texts> {
    pub(super) text: &'a [u8],
    pub(super) cells: &'a [Cell],
    pub(super) header: &'a Header,
    pub(super) interner: &'a mut Interner<'texts>,
    pub(super) digits: &'a mut Digits,
    /// The first cell that could not be read, and what it should have been.
    pub(super) fault: Option<(usize, &'static str)>,
}

/// What a spreadsheet did to the numbers.
#[derive(Default)]
pub struct Digits {
    /// The number of values that lost their last digits.
    pub lost: u64,
    /// The column and text of the first such value.
    pub first_lost: Option<(usize, String)>,
    /// How many times have over 15 digits, and how many of those have only zeros after the 15th.
    pub long_times: u64,
    pub rounded_times: u64,
    /// How many cells of counters hold no number, and the column and the cell of the first.
    pub no_values: u64,
    pub first_no_value: Option<(usize, String)>,
}

impl Digits {
    pub fn merge(&mut self, other: Self) {
        self.lost += other.lost;
        self.first_lost = self.first_lost.take().or(other.first_lost);
        self.no_values += other.no_values;
        self.first_no_value = self.first_no_value.take().or(other.first_no_value);
        self.long_times += other.long_times;
        self.rounded_times += other.rounded_times;
    }
}

impl<'a> CsvRow<'a, '_> {
    /// The cell as it is written. It is empty if the table or the row lacks the column.
    #[inline(always)]
    pub fn bytes(&self, column: Column) -> &'a [u8] {
        column.and_then(|column| self.cells.get(column)).map_or(&[], |cell| cell.of(self.text))
    }

    pub fn str(&self, column: Column) -> Cow<'a, str> {
        cells::unescape(self.bytes(column))
    }

    /// A cell that many rows share, such as a name.
    #[inline(always)]
    pub fn text(&mut self, column: Column) -> TextId {
        self.interner.intern(self.bytes(column))
    }

    /// Like [`text`](Self::text), but `None` if the table lacks the column.
    #[inline(always)]
    pub fn optional_text(&mut self, column: Column) -> Option<TextId> {
        column.map(|_| self.text(column))
    }

    /// A whole number, if the cell has one with all its digits.
    #[inline(always)]
    pub fn integer<T: TryFrom<u64>>(&mut self, column: Column) -> Option<T> {
        let value = self.number(column?, true)?;
        // Tools write all ones for "none", in whatever width.
        value.try_into().ok()
    }

    /// Nanoseconds. rocprof-compute averages them over its passes, so they may have a fraction.
    #[inline(always)]
    pub fn time(&mut self, column: Column) -> Option<i64> {
        let value = self.number(column?, false)?;
        if value >= 10_u64.pow(15) {
            let unit = if value < 10_u64.pow(16) { value % 10 } else { value % 100 };
            self.digits.long_times += 1;
            self.digits.rounded_times += u64::from(unit == 0);
        }
        // An out-of-range timestamp becomes 0, which the shared checks report.
        Some(value.try_into().unwrap_or(0))
    }

    /// A start and an end, or neither.
    #[inline(always)]
    pub fn times(&mut self, start: Column, end: Column) -> (Option<i64>, Option<i64>) {
        let lost = self.digits.lost;
        match (self.time(start), self.time(end)) {
            (Some(first), Some(last)) if first > last && self.ends_the_file(end) => {
                (None, self.refuse(end, "a complete timestamp: the file ends within it"))
            }
            (Some(first), Some(last)) => (Some(first), Some(last)),
            _ if start.is_none() || self.digits.lost > lost => (None, None),
            // Empty cells in a timestamp column become 0, which the shared checks report.
            _ => (Some(0), Some(0)),
        }
    }

    fn ends_the_file(&self, column: Column) -> bool {
        let cell = column.and_then(|column| self.cells.get(column));
        cell.is_some_and(|cell| cell.end as usize == self.text.len())
    }

    /// A measurement times ten to the `power`, or `None` if the cell is not a number.
    pub fn measurement(&self, column: Column, power: i32) -> Option<u64> {
        Decimal::parse(&self.str(column), self.header.decimal_mark)?.scaled(power)
    }

    /// The value of a counter, or NaN. Text that is not a number is reported, but the row is kept.
    #[inline(always)]
    pub fn value(&mut self, column: Column) -> f64 {
        let Some((column, mut cell)) = column.and_then(|at| Some((at, *self.cells.get(at)?)))
        else {
            return f64::NAN;
        };
        // pandas writes whole numbers with `.0`.
        cell.end -= 2 * u32::from(cell.of(self.text).ends_with(b".0"));
        match number::plain_in(self.text, cell).and_then(|whole| i64::try_from(whole).ok()) {
            Some(whole) => whole as f64,
            None => self.spelled_value(column),
        }
    }

    /// The [`value`](Self::value) of each of many columns.
    pub fn values(&mut self, columns: &[usize]) -> Vec<f64> {
        let (text, cells, mut values) = (self.text, self.cells, vec![0.0; columns.len()]);
        for (value, &column) in values.iter_mut().zip(columns) {
            *value = match cells.get(column).and_then(|cell| number::short_in(text, *cell)) {
                Some(whole) => whole.into(),
                None => self.long_value(column),
            };
        }
        values
    }

    #[inline(never)]
    fn long_value(&mut self, column: usize) -> f64 {
        self.value(Some(column))
    }

    /// A number with any sign and fraction, times ten to the `power`.
    pub fn real(&self, column: Column, power: i32) -> Option<f64> {
        let cell = self.str(column);
        let (sign, digits) = cell.strip_prefix('-').map_or((1.0, &*cell), |rest| (-1.0, rest));
        Some(sign * Decimal::parse(digits, self.header.decimal_mark)?.to_float(power))
    }

    #[inline(never)]
    fn spelled_value(&mut self, column: usize) -> f64 {
        let cell = self.bytes(Some(column));
        let plain = || str::from_utf8(cell).ok()?.parse().ok();
        let plain = (self.header.decimal_mark == '.').then(plain).flatten();
        let value = plain.or_else(|| self.real(Some(column), 0));
        if value.is_none() && !is_blank(&self.str(Some(column))) {
            self.digits.no_values += 1;
            let first = || (column, cells::unescape(cell).chars().take(40).collect());
            self.digits.first_no_value.get_or_insert_with(first);
        }
        value.filter(|value| value.is_finite()).unwrap_or(f64::NAN)
    }

    /// Marks the row as invalid, because this cell is not `expected`.
    pub fn refuse<T>(&mut self, column: Column, expected: &'static str) -> Option<T> {
        self.fault.get_or_insert((column?, expected));
        None
    }

    #[inline(always)]
    fn number(&mut self, column: usize, must_be_whole: bool) -> Option<u64> {
        match number::plain_in(self.text, *self.cells.get(column)?) {
            None => self.spelled(column, must_be_whole),
            plain => plain,
        }
    }

    #[cold]
    fn spelled(&mut self, column: usize, must_be_whole: bool) -> Option<u64> {
        let cell = self.str(Some(column));
        if is_blank(&cell) {
            return None;
        }
        let fits = |number: &Decimal| number.is_whole() || !must_be_whole;
        let marks = [self.header.decimal_mark, '.', ','];
        match marks.into_iter().find_map(|mark| Decimal::parse(&cell, mark).filter(fits)) {
            Some(number) if number.lacks_digits() => {
                self.digits.lost += 1;
                self.digits.first_lost.get_or_insert_with(|| (column, cell.into_owned()));
                None
            }
            number => number
                .and_then(|it| it.scaled(0))
                .or_else(|| self.refuse(Some(column), "a whole number")),
        }
    }
}

fn is_blank(cell: &str) -> bool {
    let blanks = ["", "nan", "na", "n/a", "#n/a", "none", "null", "-", "-1"];
    blanks.iter().any(|blank| cell.eq_ignore_ascii_case(blank))
}
