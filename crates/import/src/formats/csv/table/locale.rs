//! Detects the decimal mark of a table whose numbers follow the locale.

use wavetap_profile::{Finding, Severity};

use super::number::{self, Decimal};
use super::{CsvRow, Shape, Table};
use crate::frame::Import;

/// What the numbers of a table show.
#[derive(Default)]
struct Evidence {
    /// How many numbers can only be read with each mark. A spreadsheet may have converted some
    /// columns.
    decimal_commas: u64,
    decimal_points: u64,
    /// The first number such as `262.144`, and its column.
    ambiguous: Option<(String, usize)>,
    /// Whether any such number is in a unit that has fractions.
    may_have_fraction: bool,
}

impl Table<'_> {
    /// Returns this table with its decimal mark detected, whatever its separator. `counts_whole`
    /// says whether a cell's unit has only whole numbers, such as bytes or instructions.
    pub fn in_its_locale(
        &self,
        shape: Shape,
        import: &mut Import<'_, '_>,
        counts_whole: impl Fn(&CsvRow<'_, '_>, usize) -> bool + Sync,
    ) -> Self {
        // An address and a version only look like numbers.
        let texts = ["hostname", "cc"].map(|name| self.header.column(&[name]));
        let columns =
            (0..self.header.names().len()).filter(|column| !texts.contains(&Some(*column)));
        let of_row = |row: &mut CsvRow<'_, '_>| {
            let mut evidence = Evidence::default();
            for column in columns.clone() {
                evidence.add_cell(&row.str(Some(column)), column, || counts_whole(row, column));
            }
            Some(evidence)
        };
        let mut evidence = Evidence::default();
        self.first_rows(shape, of_row).into_iter().for_each(|row| evidence.merge(row));
        if evidence.decimal_commas + evidence.decimal_points == 0 {
            // Damage is reported when the rows are read for their values.
            let _ = self.read(import, shape, of_row, |_, _, row| evidence.merge(row));
        }

        let mut header = self.header.clone();
        if evidence.decimal_commas > evidence.decimal_points {
            header.decimal_mark = ',';
        } else if evidence.decimal_points > 0 {
            header.decimal_mark = '.';
        } else if let Some((cell, column)) = &evidence.ambiguous {
            let (mark, meaning) = match evidence.may_have_fraction {
                true => ('.', "a decimal point"),
                false => (',', "separating thousands, since its unit has no fractions"),
            };
            header.decimal_mark = mark;
            let message = format!(
                "In {}, {} is {cell:?}, and no other number shows whether the locale has a \
                 decimal point or a decimal comma. The point was taken as {meaning}. If that is \
                 wrong, such values are off by a factor of 1000: export the file again with \
                 LC_ALL=C.",
                self.input.path().display(),
                self.header.written(*column),
            );
            import.report(Finding::new(Severity::Warning, "number_ambiguous", message));
        }
        Self { header, ..*self }
    }
}

impl Evidence {
    fn add_cell(&mut self, cell: &str, column: usize, counts_whole: impl Fn() -> bool) {
        if number::shows_decimal_comma(cell) {
            self.decimal_commas += 1;
        } else if cell.contains(['.', ',']) {
            let [with_point, with_comma] = ['.', ','].map(|mark| Decimal::parse(cell, mark));
            if with_point == with_comma {
                self.decimal_points += u64::from(with_point.is_some());
            } else if cell.contains('.') {
                self.ambiguous.get_or_insert_with(|| (cell.to_owned(), column));
                self.may_have_fraction |= !counts_whole();
            }
        }
    }

    fn merge(&mut self, other: Self) {
        self.decimal_commas += other.decimal_commas;
        self.decimal_points += other.decimal_points;
        self.ambiguous = self.ambiguous.take().or(other.ambiguous);
        self.may_have_fraction |= other.may_have_fraction;
    }
}
