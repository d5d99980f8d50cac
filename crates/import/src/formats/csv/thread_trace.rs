//! A decoded thread trace: rocprofv3's `stats_*.csv`, and what rocprofv2's `att_to_csv.py` writes.

use wavetap_profile::Instruction;

use super::table::{Column, CsvRow, Shape, Table};
use crate::frame::{Import, Stop};
use crate::instructions::{decoded, listing::Listing};

pub fn read(table: &Table<'_>, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let column = |names: &[&str]| table.header.column(names);
    let (code_object, text) = (column(&["codeobj"]), column(&["instruction"]));
    let (address, line) = (column(&["vaddr", "addr"]), column(&["line"]));
    let (hits, latency) = (column(&["hitcount"]), column(&["latency", "cycles"]));
    let (stall, idle) = (column(&["stall"]), column(&["idle"]));
    let source = column(&["source", "creference"]);
    let last = table.header.names().len() - 1;
    let shape = Shape { name: None, fewest_cells: source.filter(|source| *source == last) };

    let mut listing = Listing::default();
    let outcome = table.read(
        import,
        shape,
        |row| {
            // A row of sums that was added in a spreadsheet.
            if !row.bytes(address.or(line)).iter().any(u8::is_ascii_digit) {
                return None;
            }
            let instruction = Instruction {
                code_object: row.integer(code_object),
                address: self::address(row, address),
                hits: row.integer(hits),
                latency: row.integer(latency),
                stall: row.integer(stall),
                idle: row.integer(idle),
                ..Instruction::default()
            };
            Some((row.str(text).into_owned(), row.text(source), row.integer(line), instruction))
        },
        |_, texts, (text, source, line, row)| listing.add(&text, &texts.get(source), line, row),
    );
    if outcome.is_ok() || !listing.is_empty() {
        let trace = decoded::begin(table.input.path(), import);
        decoded::add(listing.into_trace(trace, import), import);
    }
    outcome
}

/// An address, in hexadecimal if it starts with `0x`.
pub fn address(row: &mut CsvRow<'_, '_>, column: Column) -> Option<u64> {
    match row.str(column).to_ascii_lowercase().strip_prefix("0x") {
        Some(digits) => {
            u64::from_str_radix(digits, 16).ok().or_else(|| row.refuse(column, "an address"))
        }
        None => row.integer(column),
    }
}
