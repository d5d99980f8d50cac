//! What surrounds the tables of Nsight Compute. ncu prints them to standard output, after all that
//! the program printed and among its own messages.

use std::io::{BufRead, BufReader, Read};

use memchr::memmem;

use super::table::Header;
use crate::formats::common::warnings::ToolWarnings;
use crate::frame::{Import, Input};

/// The header of each of ncu's pages has one of these.
const HEADER_MARKS: [&str; 2] = ["Process ID", "\"Address\""];

/// Enough for a header, and for the rows that tell the units and the locale.
const TABLE_START_BYTES: u64 = 512 << 10;

/// Looks through all of `input` for a header that `find` accepts.
pub fn find_header<T>(
    input: &Input,
    find: impl Fn(&[u8]) -> Option<(Header, T)>,
) -> Option<(Header, T)> {
    // A folder may hold large logs that are no profiles.
    let head = input.text_head();
    let is_likely = input.is_named
        || input.name().ends_with(".csv")
        || memmem::find(&head, b"==PROF==").is_some();
    if !is_likely || head.contains(&0) {
        return None;
    }
    let marks = HEADER_MARKS.map(memmem::Finder::new);
    let (mut lines, mut line) = (lines_of(input)?, Vec::new());
    let (mut bytes_above, mut lines_above) = (0, 0);
    while next_line(&mut lines, &mut line) {
        if marks.iter().any(|mark| mark.find(&line).is_some()) && find(&line).is_some() {
            // Damage is reported when the rows are read.
            let _ = lines.take(TABLE_START_BYTES).read_to_end(&mut line);
            let (header, found) = find(&line)?;
            return Some((header.below(bytes_above, lines_above, &line), found));
        }
        bytes_above += line.len();
        lines_above += u64::from(line.ends_with(b"\n"));
    }
    None
}

/// Reports ncu's warnings and errors, such as that a launch failed and was not profiled.
pub fn report_warnings(input: &Input, import: &mut Import<'_, '_>) {
    let Some(mut lines) = lines_of(input) else { return };
    let (mut warnings, mut line) = (ToolWarnings::default(), Vec::new());
    while next_line(&mut lines, &mut line) {
        // A spreadsheet puts such a line in quotes, and fills it up with empty cells.
        let text = |rest| {
            String::from_utf8_lossy(rest).trim_end().trim_end_matches([',', ';', '"']).to_owned()
        };
        let line = line.strip_prefix(b"\"").unwrap_or(&line);
        if let Some(rest) = line.strip_prefix(b"==WARNING==") {
            warnings.add_warning(&text(rest));
        } else if let Some(rest) = line.strip_prefix(b"==ERROR==") {
            warnings.add_error(&text(rest));
        }
    }
    warnings.report("Nsight Compute", input, import);
}

fn lines_of(input: &Input) -> Option<impl BufRead + use<>> {
    Some(BufReader::with_capacity(64 << 10, input.open_text().ok()?))
}

/// A progress bar can be a line of any length, so a long one comes in pieces.
fn next_line(lines: &mut impl BufRead, line: &mut Vec<u8>) -> bool {
    line.clear();
    lines.take(TABLE_START_BYTES).read_until(b'\n', line).is_ok_and(|bytes| bytes > 0)
}
