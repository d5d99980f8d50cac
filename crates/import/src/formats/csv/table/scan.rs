//! The fast path for splitting an ordinary row into cells, 64 bytes at a time.

use wide::{CmpEq, i8x16};

use super::cells::Cell;

/// Fills `cells` from the row that starts at `at`, and gives its line break.
///
/// It gives up on a row with another number of cells, with a line break in quotes, with blanks
/// outside them, or too near the end of the text. Those are for [`split`](super::cells::split).
#[inline]
pub fn ordinary_row(text: &[u8], at: usize, separator: u8, cells: &mut [Cell]) -> Option<usize> {
    let (mut block_start, mut cell_start, mut in_quotes) = (at, at, 0);
    let mut cells = cells.iter_mut();
    loop {
        let block = Block::new(text.get(block_start..)?.first_chunk()?);
        let quoted = running_parity(block.places_of(b'"')) ^ in_quotes;
        let breaks = block.places_of(b'\n') | block.places_of(b'\r');
        let line_break = breaks & breaks.wrapping_neg();
        let outside_quotes = !quoted & line_break.wrapping_sub(1);
        if block.places_of(b' ') & outside_quotes != 0 || line_break & quoted != 0 {
            return None;
        }
        let mut ends = (block.places_of(separator) & outside_quotes) | line_break;
        while ends != 0 {
            let end = block_start + ends.trailing_zeros() as usize;
            *cells.next()? = match text[cell_start] {
                b'"' if text[end - 1] != b'"' => return None,
                b'"' => Cell { start: cell_start as u32 + 1, end: end as u32 - 1 },
                _ => Cell { start: cell_start as u32, end: end as u32 },
            };
            cell_start = end + 1;
            ends &= ends - 1;
        }
        if line_break != 0 {
            return cells.next().is_none().then_some(cell_start - 1);
        }
        in_quotes = (quoted.cast_signed() >> 63).cast_unsigned();
        block_start += 64;
    }
}

struct Block([i8x16; 4]);

impl Block {
    #[inline(always)]
    fn new(bytes: &[u8; 64]) -> Self {
        let (quarters, _) = bytes.as_chunks::<16>();
        let vector = |index: usize| i8x16::new(quarters[index].map(u8::cast_signed));
        Self([vector(0), vector(1), vector(2), vector(3)])
    }

    /// A bit for each byte that is `wanted`.
    #[inline(always)]
    fn places_of(&self, wanted: u8) -> u64 {
        let wanted = i8x16::splat(wanted.cast_signed());
        let bits = |index: usize| u64::from(self.0[index].cmp_eq(wanted).move_mask() as u16);
        bits(0) | bits(1) << 16 | bits(2) << 32 | bits(3) << 48
    }
}

/// Sets each bit that has an odd number of set bits at or below it.
#[inline(always)]
fn running_parity(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ bits << shift)
}

#[cfg(test)]
mod tests {
    use super::super::cells::{Lines, split};
    use super::*;

    #[test]
    fn it_agrees_with_the_careful_way_wherever_the_blocks_fall() {
        for length in 0..140 {
            let row = format!("{},\"a, \"\"b\"\"{}\",,7", "1".repeat(length), ",".repeat(length));
            let text = format!("{row}\r\n\"{}", " ".repeat(64)).into_bytes();
            let mut careful = Vec::new();
            split(&text, 0, b',', Lines::One, &mut careful);
            let mut quick = [Cell::default(); 5];
            assert_eq!(ordinary_row(&text, 0, b',', &mut quick[..4]), Some(row.len()));
            assert_eq!(quick[..4], careful);
            assert_eq!(ordinary_row(&text, 0, b',', &mut quick[..3]), None);
            assert_eq!(ordinary_row(&text, 0, b',', &mut quick), None);
        }
    }
}
