//! The names of kernels, from the dynamic symbols of a loaded code object. Layouts are from `elf.h`.

use std::ffi::CStr;
use std::slice;

const PAGE_BYTES: usize = 4096;
const ELF_MAGIC: [u8; 4] = *b"\x7fELF";
const PT_DYNAMIC: u32 = 2;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;

#[repr(C)]
struct FileHeader {
    magic: [u8; 4],
    _identity_and_entry: [u32; 7],
    segments_offset: u64,
    _sections_flags_and_sizes: [u16; 8],
    segment_count: u16,
}

#[repr(C)]
struct Segment {
    kind: u32,
    _file_offset: u64,
    address: u64,
    _physical_address_and_file_bytes: [u64; 2],
    bytes: u64,
    _alignment: u64,
}

#[repr(C)]
struct Symbol {
    name_offset: u32,
    address: u64,
    _bytes: u64,
}

/// The mangled name of the kernel with this descriptor.
///
/// # Safety
/// The descriptor is in a code object that is loaded in the buffer that starts at `buffer_start`,
/// and the result is dropped before that is unloaded.
pub unsafe fn kernel_name<'code>(descriptor: u64, buffer_start: u64) -> Option<&'code str> {
    // SAFETY: the runtime copies a code object's segments to a page boundary, and the first has the
    // file's headers. The runtime has checked the tables that those lead to.
    unsafe {
        let pages = (buffer_start as usize..descriptor as usize).step_by(PAGE_BYTES);
        let mut headers = pages.rev().map(|page| &*(page as *const FileHeader));
        let header = headers.find(|header| header.magic == ELF_MAGIC)?;
        let base = &raw const *header as u64;

        let segments = (base + header.segments_offset) as *const Segment;
        let segments = slice::from_raw_parts(segments, header.segment_count.into());
        let dynamic = segments.iter().find(|segment| segment.kind == PT_DYNAMIC)?;
        let entries = (base + dynamic.address) as *const [u64; 2];
        let entries = slice::from_raw_parts(entries, dynamic.bytes as usize / 16);
        let table = |tag| entries.iter().find(|entry| entry[0] == tag).map(|entry| base + entry[1]);

        let [_buckets, symbol_count] = *(table(DT_HASH)? as *const [u32; 2]);
        let symbols = table(DT_SYMTAB)? as *const Symbol;
        let symbols = slice::from_raw_parts(symbols, symbol_count as usize);
        let names = table(DT_STRTAB)?;
        symbols.iter().filter(|symbol| base + symbol.address == descriptor).find_map(|symbol| {
            let name = CStr::from_ptr((names + u64::from(symbol.name_offset)) as _);
            name.to_str().ok()?.strip_suffix(".kd")
        })
    }
}
