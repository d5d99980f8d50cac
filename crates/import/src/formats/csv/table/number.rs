//! Numbers as tools, pandas and spreadsheets write them, never through a float.

use super::cells::Cell;

/// A number with a fraction: `digits` times ten to the `exponent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal {
    digits: u128,
    exponent: i32,
}

/// The cell as a whole number, if it is nothing but up to 19 digits.
pub fn plain(cell: &[u8]) -> Option<u64> {
    if cell.is_empty() || cell.len() > 19 {
        return None;
    }
    let (eights, rest) = cell.as_chunks();
    let mut value = 0;
    for eight in eights {
        value = value * 100_000_000 + eight_digits(u64::from_le_bytes(*eight) ^ ZEROS)?;
    }
    for byte in rest {
        let digit = byte.wrapping_sub(b'0');
        value = value * 10 + u64::from((digit < 10).then_some(digit)?);
    }
    Some(value)
}

/// [`plain`] for a cell of `text`, without a loop if it has up to 16 digits.
#[inline(always)]
pub fn plain_in(text: &[u8], cell: Cell) -> Option<u64> {
    let (start, end) = (cell.start as usize, cell.end as usize);
    // Eight bytes from `start`, with all but the first `length` pushed out by leading zeros.
    let leading = |length: usize| {
        let word = u64::from_le_bytes(*text.get(start..)?.first_chunk()?) ^ ZEROS;
        Some(word << (64 - 8 * length))
    };
    match end - start {
        length @ 1..=8 => leading(length).map_or_else(|| plain(cell.of(text)), eight_digits),
        length @ 9..=16 => {
            let last = u64::from_le_bytes(*text[..end].last_chunk()?) ^ ZEROS;
            Some(eight_digits(leading(length - 8)?)? * 100_000_000 + eight_digits(last)?)
        }
        _ => plain(cell.of(text)),
    }
}

/// A nearly branch-free [`plain`] for up to 8 digits, optionally followed by `.0`.
#[inline(always)]
pub fn short_in(text: &[u8], cell: Cell) -> Option<u32> {
    let (start, end) = (cell.start as usize, cell.end as usize);
    let last: &[u8; 10] = text.get(..end)?.last_chunk()?;
    let skipped = 2 * usize::from(last.ends_with(b".0"));
    let word = u64::from_le_bytes(*last[2 - skipped..].first_chunk()?) ^ ZEROS;
    let missing = (8 + skipped).wrapping_sub(end - start);
    (missing < 8).then_some(())?;
    Some(eight_digits(word & u64::MAX << (8 * missing))? as u32)
}

const ONES: u64 = u64::from_ne_bytes([1; 8]);
const ZEROS: u64 = ONES * b'0' as u64;

/// Joins digits in pairs, then fours, then all eight, each in one multiplication.
#[inline(always)]
fn eight_digits(digits: u64) -> Option<u64> {
    if (digits | digits.wrapping_add(ONES * 6)) & (ONES * 0xf0) != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours.wrapping_mul(10_000) + (fours >> 32)) & 0xffff_ffff)
}

impl Decimal {
    /// Reads `1,234.5`, `1.234,5`, `1 234` or `8.1E+14`. `point` is the decimal mark, which decides
    /// only where nothing else does, as in `1.000`.
    pub fn parse(cell: &str, point: char) -> Option<Self> {
        // A spreadsheet is told to keep digits with `'123` or `="123"`.
        let cell = cell.trim().trim_start_matches(['\'', '=', '"', '+']).trim_end_matches('"');
        let (mantissa, exponent) = match cell.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, Some(exponent.parse::<i16>().ok()?)),
            None => (cell, None),
        };
        let (whole, fraction) = match mantissa.rsplit_once(['.', ',']) {
            Some((whole, fraction)) => {
                let mark = mantissa[whole.len()..].chars().next()?;
                let is_grouping = whole.contains(mark) || (mark != point && exponent.is_none());
                if is_grouping && is_grouped(mantissa) { (mantissa, "") } else { (whole, fraction) }
            }
            None => (mantissa, ""),
        };
        let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        if whole.is_empty() || !(is_digits(whole) || is_grouped(whole)) || !is_digits(fraction) {
            return None;
        }
        let fraction = &fraction[..fraction.len().min(18)];
        let mut digits = whole.bytes().chain(fraction.bytes()).filter(u8::is_ascii_digit);
        Some(Self {
            digits: digits.try_fold(0_u128, |all, digit| {
                all.checked_mul(10)?.checked_add((digit - b'0').into())
            })?,
            exponent: i32::from(exponent.unwrap_or(0)) - fraction.len() as i32,
        })
    }

    /// Whether its last digits were not written, as in `8.1097E+14`.
    pub fn lacks_digits(self) -> bool {
        self.exponent > 0 && self.digits > 0
    }

    pub fn is_whole(self) -> bool {
        self.exponent >= 0
            || 10_u128
                .checked_pow(self.exponent.unsigned_abs())
                .is_some_and(|unit| self.digits.is_multiple_of(unit))
    }

    /// The value times ten to the `power`, as the nearest float.
    pub fn to_float(self, power: i32) -> f64 {
        let exponent = self.exponent + power;
        let (digits, unit) = (self.digits as f64, 10_f64.powi(exponent.abs()));
        if exponent < 0 { digits / unit } else { digits * unit }
    }

    /// The value times ten to the `power`, rounded to a whole number.
    pub fn scaled(self, power: i32) -> Option<u64> {
        let exponent = self.exponent + power;
        let unit = 10_u128.checked_pow(exponent.unsigned_abs())?;
        let value = if exponent < 0 {
            self.digits.checked_add(unit / 2)? / unit
        } else {
            self.digits.checked_mul(unit)?
        };
        value.try_into().ok()
    }
}

/// Whether it is a number that only a locale with a decimal comma writes.
pub fn shows_decimal_comma(cell: &str) -> bool {
    match is_grouped(cell) {
        true => cell.matches('.').count() > 1,
        false => cell.rfind(',') > cell.rfind('.') && Decimal::parse(cell, ',').is_some(),
    }
}

/// Whether it is digits in groups of three with one kind of mark between them.
fn is_grouped(text: &str) -> bool {
    let is_mark = |mark: &char| ".,' \u{2019}\u{a0}\u{202f}".contains(*mark);
    let Some(mark) = text.chars().find(|c| !c.is_ascii_digit()).filter(is_mark) else {
        return false;
    };
    text.split(mark).enumerate().all(|(index, group)| {
        let fits = if index == 0 {
            (1..=3).contains(&group.len()) && !group.starts_with('0')
        } else {
            group.len() == 3
        };
        fits && group.bytes().all(|byte| byte.is_ascii_digit())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_numbers_of_every_length_are_exact() {
        let digits = "9876543210123456789";
        for length in 1..=digits.len() {
            assert_eq!(plain(&digits.as_bytes()[..length]), digits[..length].parse().ok());
            let cell = Cell { start: 0, end: length as u32 };
            for text in [digits, &digits[..length]] {
                assert_eq!(plain_in(text.as_bytes(), cell), digits[..length].parse().ok());
            }
            for (place, wrong) in
                (0..length).flat_map(|place| [b'/', b':', 0xb1].map(|byte| (place, byte)))
            {
                let mut cell = digits.as_bytes()[..length].to_vec();
                cell[place] = wrong;
                assert_eq!(plain(&cell), None);
                assert_eq!(plain_in(&cell, Cell { start: 0, end: length as u32 }), None);
            }
        }
    }

    #[test]
    fn a_short_number_owes_nothing_to_the_cell_before_it() {
        let short = |cell: &str| {
            let text = format!("123456789.,{cell}");
            short_in(text.as_bytes(), Cell { start: 11, end: text.len() as u32 })
        };
        let cells = ["0", "10", "7.0", "87654321", "87654321.0"];
        assert_eq!(cells.map(short), [0, 10, 7, 87_654_321, 87_654_321].map(Some));
        for cell in ["", ".0", "1.5", "-1", "1.0.0", "987654321", "1e3"] {
            assert_eq!(short(cell), None, "{cell}");
        }
    }

    #[test]
    fn every_spelling_gives_one_value() {
        let value = |cell, point| Decimal::parse(cell, point)?.scaled(0);
        for cell in
            ["1048576.0", "1,048,576", "1.048.576,00", "1 048 576", "1.048576E+06", "'1048576"]
        {
            assert_eq!([value(cell, '.'), value(cell, ',')], [Some(1_048_576); 2], "{cell}");
        }
        assert_eq!([value("256.000", '.'), value("256.000", ',')], [Some(256), Some(256_000)]);
        assert_eq!(value("13386742234691895.5", '.'), Some(13_386_742_234_691_896));
        assert_eq!(Decimal::parse("0.276288", '.').unwrap().scaled(6), Some(276_288));
        for cell in ["", "-1", "1,2,3", "0x10", "1e", "1e999", "n/a"] {
            assert_eq!(value(cell, '.'), None, "{cell}");
        }
    }

    #[test]
    fn an_exponent_may_hide_digits() {
        let lacks_digits = |cell| Decimal::parse(cell, '.').unwrap().lacks_digits();
        assert_eq!(
            ["8.1097E+14", "8,1097E+14", "1.024E+3", "0E+00"].map(lacks_digits),
            [true, true, false, false]
        );
    }
}
