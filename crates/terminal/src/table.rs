//! The style that all tables share.

use comfy_table::{CellAlignment, presets};
use wavetap_profile::units::duration;

use crate::text::clipped;

/// The table library wraps a cell of over 65,535 columns, in quadratic time. A character takes up to
/// two columns.
const LONGEST_CELL: usize = 30_000;

/// A table without borders. Cells are made [`plain`](crate::text::plain), and very long ones are cut.
pub struct Table(comfy_table::Table);

/// A column's heading and alignment.
#[derive(Clone, Copy)]
pub enum Heading<'a> {
    /// A column of text.
    Left(&'a str),
    /// A column of figures.
    Right(&'a str),
}

impl Table {
    pub fn new(headings: &[Heading<'_>]) -> Self {
        let mut table = comfy_table::Table::new();
        table.load_preset(presets::NOTHING);
        table.set_header(headings.iter().map(|(Heading::Left(text) | Heading::Right(text))| text));
        for (column, heading) in table.column_iter_mut().zip(headings) {
            column.set_padding((0, 2));
            if let Heading::Right(_) = heading {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        Self(table)
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        self.0.add_row(cells.into_iter().map(|cell| clipped(cell.as_ref(), LONGEST_CELL)));
    }

    /// Prints the table with each line cut to `width`.
    pub(crate) fn write_within(
        &self,
        f: &mut std::fmt::Formatter<'_>,
        width: usize,
    ) -> std::fmt::Result {
        self.to_string().lines().try_for_each(|line| writeln!(f, "{}", clipped(line, width)))
    }
}

impl std::fmt::Display for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.lines().try_for_each(|line| writeln!(f, "{}", line.trim_end()))
    }
}

/// A cell for a value that may be unknown.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

pub(crate) fn time(nanoseconds: Option<u64>) -> String {
    cell(nanoseconds.map(duration))
}

pub(crate) fn percent(share: Option<f64>) -> String {
    cell(share.map(|share| format!("{:.1}%", share * 100.0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_cell_is_cut_and_not_wrapped() {
        let mut table = Table::new(&[Heading::Left("Name")]);
        table.row(["x".repeat(70_000)]);
        assert_eq!(table.to_string(), format!("Name\n{}…\n", "x".repeat(LONGEST_CELL - 1)));
    }

    #[test]
    fn figures_keep_right_and_cells_stay_on_one_line() {
        let mut table = Table::new(&[Heading::Right("Calls"), Heading::Left("Name")]);
        table.row([cell(Some(7)), "a\nb".to_owned()]);
        table.row([cell(None::<u32>), "c".to_owned()]);
        assert_eq!(table.to_string(), "Calls  Name\n    7  a\\nb\n    -  c\n");
    }
}
