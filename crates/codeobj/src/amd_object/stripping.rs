//! A code object without its debug information, which names the user's folders and may hold source.

use object::LittleEndian;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};

/// Blanks the DWARF sections of an ELF file, and leaves all else where it is. A file whose sections
/// cannot be read stays as it is.
pub fn strip_debug_information(file: &mut [u8]) {
    for range in debug_ranges(file).unwrap_or_default() {
        file.get_mut(range).unwrap_or_default().fill(0);
    }
}

/// The byte ranges of each debug section's content and header. A zeroed header marks an unused
/// section.
fn debug_ranges(file: &[u8]) -> Option<Vec<std::ops::Range<usize>>> {
    let range = |start: u64, size: u64| {
        Some(usize::try_from(start).ok()?..usize::try_from(start.checked_add(size)?).ok()?)
    };
    let header = FileHeader64::<LittleEndian>::parse(file).ok()?;
    let sections = header.sections(LittleEndian, file).ok()?;
    let (first, size) = (header.e_shoff(LittleEndian), u64::from(header.e_shentsize(LittleEndian)));
    let mut ranges = Vec::new();
    for (section, index) in sections.iter().zip(0..) {
        let name = sections.section_name(LittleEndian, section).unwrap_or_default();
        if name.starts_with(b".debug_") || name.starts_with(b".rela.debug_") {
            ranges.extend(section.file_range(LittleEndian).and_then(|(at, size)| range(at, size)));
            ranges.extend(range(first + index * size, size));
        }
    }
    Some(ranges)
}
