//! From an instruction to its line, by the three kinds of table that CPython has had
//! (`Objects/lnotab_notes.txt` and `InternalDocs/code_objects.md`).

/// The line of the instruction at byte `offset` of a function of Python 3.`minor`. An instruction
/// without a line gets that of the one before it.
pub fn line_at(minor: u8, table: &[u8], first_line: i32, offset: i64) -> u32 {
    let lines = match minor {
        ..=10 => from_pairs(table, offset, minor == 9),
        _ => from_locations(table, offset),
    };
    i64::from(first_line).saturating_add(lines).try_into().unwrap_or(0)
}

/// Each pair is a byte count and a line delta. The delta applies after those bytes if
/// `change_follows`, and otherwise to them.
fn from_pairs(table: &[u8], offset: i64, change_follows: bool) -> i64 {
    const NO_LINE: i8 = -128;
    let (mut address, mut lines) = (0, 0);
    for &[bytes, change] in table.as_chunks().0 {
        let start = address;
        address += i64::from(bytes);
        if offset < if change_follows { address } else { start } {
            break;
        }
        let change = change.cast_signed();
        lines += if change == NO_LINE && !change_follows { 0 } else { change.into() };
    }
    lines
}

/// Only the first byte of an entry has the top bit set. That byte holds the entry's form and the
/// number of two-byte instructions that it covers.
fn from_locations(table: &[u8], offset: i64) -> i64 {
    let (mut address, mut lines) = (0, 0_i64);
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        if offset < address {
            break;
        }
        address += 2 * i64::from(entry[0] & 7) + 2;
        lines = lines.saturating_add(match entry[0] >> 3 & 15 {
            form @ 10..=12 => i64::from(form) - 10,
            13 | 14 => signed_integer(&entry[1..]),
            _ => 0,
        });
    }
    lines
}

/// Decodes a varint with six bits per byte, lowest first. The lowest bit of the value is the sign.
fn signed_integer(bytes: &[u8]) -> i64 {
    let length = bytes.iter().position(|byte| byte & 0x40 == 0).map_or(0, |last| last + 1);
    let value = bytes[..length.min(6)].iter().rfold(0, |sum, byte| sum << 6 | i64::from(byte & 63));
    if value & 1 == 1 { -(value >> 1) } else { value >> 1 }
}
