//! Finds the frame pointer of a blocked thread on x86-64.
//!
//! For a blocked thread the kernel reports only the stack pointer and the instruction pointer. A
//! function compiled with a frame pointer cannot be unwound without it, and some distributions
//! compile everything that way.

use crate::libraries::Lookup;
use crate::{Libraries, Library, Memory, NativeFrame};

/// How far above a function's variables its frame pointer is looked for.
const REACH: u64 = 8 << 10;
/// How much of a function's start is taken for its prologue.
const PROLOGUE_BYTES: usize = 96;

/// The frame pointer points at the word before the first return address above the function's local
/// variables. The locals are skipped, since they may hold stale return addresses.
pub fn find(
    frame: NativeFrame,
    library: &Library,
    libraries: &Libraries,
    memory: &mut impl Memory,
) -> Option<u64> {
    let start = function_start(library, frame.address).filter(|_| cfg!(target_arch = "x86_64"))?;
    let prologue: [u8; PROLOGUE_BYTES] = memory.array(start)?;
    let executed = &prologue[..PROLOGUE_BYTES.min(frame.address.checked_sub(start)? as usize)];
    let lowest = frame.stack.checked_add(variable_bytes(executed))?.next_multiple_of(16);
    (lowest..lowest + REACH).step_by(16).find(|candidate| {
        let Some(returns_to) = memory.word(candidate + 8) else { return false };
        let before = returns_to.checked_sub(7).and_then(|address| memory.array(address));
        before.is_some_and(ends_with_call)
            && !matches!(libraries.lookup(returns_to), Lookup::NoCode)
    })
}

/// From `.eh_frame_hdr`: after 12 bytes it has a sorted table of each function's start and entry,
/// both as 32-bit offsets from the section.
fn function_start(library: &Library, address: u64) -> Option<u64> {
    let (addresses, section) = library.section(".eh_frame_hdr")?;
    let base = addresses.start.wrapping_add(library.bias);
    let start = |&[a, b, c, d, ..]: &[u8; 8]| {
        base.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into())
    };
    let (table, _) = section.get(12..)?.as_chunks();
    table[..table.partition_point(|entry| start(entry) <= address)].last().map(start)
}

/// The operand of the first `sub rsp, N`.
fn variable_bytes(prologue: &[u8]) -> u64 {
    let operand = |start| match prologue[start..] {
        [0x48, 0x83, 0xec, size, ..] => Some(size.into()),
        [0x48, 0x81, 0xec, a, b, c, d, ..] => Some(u32::from_le_bytes([a, b, c, d]).into()),
        _ => None,
    };
    (0..prologue.len()).find_map(operand).unwrap_or(0)
}

/// A direct `call` is E8 and four bytes. An indirect one is FF, a ModRM byte with 2 in its middle
/// field, and up to five more.
fn ends_with_call(bytes: [u8; 7]) -> bool {
    bytes[2] == 0xe8 || bytes.windows(2).any(|pair| pair[0] == 0xff && pair[1] >> 3 & 7 == 2)
}
