//! SIMD searches, 16 bytes at a time. Each returns an index between `from` and the length.

use wide::{CmpEq, CmpLt, i8x16};

/// The next quote, backslash, control character or byte that is not ASCII.
#[inline(always)]
pub fn end_of_plain_text(bytes: &[u8], from: usize) -> usize {
    // As signed values, bytes from 0x80 up also compare below the space character.
    find(bytes, from, |block| {
        (equal(block, b'"') | equal(block, b'\\') | block.cmp_lt(splat(b' '))).move_mask()
    })
}

/// The next byte that is not white space.
#[inline(always)]
pub fn end_of_white_space(bytes: &[u8], from: usize) -> usize {
    find(bytes, from, |block| {
        !(equal(block, b' ') | equal(block, b'\n') | equal(block, b'\r') | equal(block, b'\t'))
            .move_mask()
    })
}

/// The next byte that is neither a digit nor a point.
#[inline(always)]
pub fn end_of_digits(bytes: &[u8], from: usize) -> usize {
    find(bytes, from, |block| {
        let digits = splat(b'0' - 1).cmp_lt(block) & block.cmp_lt(splat(b'9' + 1));
        !(digits | equal(block, b'.')).move_mask()
    })
}

/// `matches` gives a bit for each byte of a block, and must match NUL, which pads the last block.
#[inline(always)]
fn find(bytes: &[u8], mut at: usize, matches: impl Fn(i8x16) -> i32) -> usize {
    loop {
        let rest = &bytes[at..];
        let block: [u8; 16] = rest.first_chunk().copied().unwrap_or_else(|| padded(rest));
        let found = matches(i8x16::new(block.map(u8::cast_signed))) as u16;
        if found != 0 {
            return at + found.trailing_zeros() as usize;
        }
        at += 16;
    }
}

#[cold]
fn padded(rest: &[u8]) -> [u8; 16] {
    let mut block = [0; 16];
    block[..rest.len()].copy_from_slice(rest);
    block
}

#[inline(always)]
fn equal(block: i8x16, byte: u8) -> i8x16 {
    block.cmp_eq(splat(byte))
}

#[inline(always)]
fn splat(byte: u8) -> i8x16 {
    i8x16::splat(byte.cast_signed())
}
