//! A loaded ELF object: its dynamic symbols and relocations, as the System V ABI lays them out.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};

use libc::{Elf64_Phdr, Elf64_Sym, PT_DYNAMIC, PT_GNU_RELRO, PT_LOAD, dl_phdr_info};

const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_RELACOUNT: usize = 0x6fff_fff9;
const STT_FUNC: u8 = 2;

/// `Elf64_Rela`.
#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: usize,
}

/// The program or one of its libraries. It is valid only while the loader keeps the object loaded.
pub struct Object(dl_phdr_info);

/// Calls `visit` with each object and the number of objects ever loaded, until it returns false.
/// The loader holds a lock meanwhile, so only one thread at a time changes objects.
pub fn for_each<Visit: FnMut(&Object, u64) -> bool>(mut visit: Visit) {
    unsafe extern "C" fn next<Visit: FnMut(&Object, u64) -> bool>(
        info: *mut dl_phdr_info,
        _size: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader's description, and the closure below.
        let (info, visit) = unsafe { (*info, &mut *visit.cast::<Visit>()) };
        let visit = std::panic::AssertUnwindSafe(|| visit(&Object(info), info.dlpi_adds));
        (!std::panic::catch_unwind(visit).unwrap_or(false)).into()
    }
    // SAFETY: the closure outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(next::<Visit>), (&raw mut visit).cast()) };
}

impl Object {
    pub fn path(&self) -> String {
        // SAFETY: the loader's paths are null or end in a NUL.
        unsafe { crate::system::text(self.0.dlpi_name) }.unwrap_or_default()
    }

    /// The address of a function that it exports.
    pub fn function(&self, name: &CStr) -> Option<usize> {
        let mut candidates = self.functions_among(self.candidates(name)?);
        candidates.find(|(own, _)| *own == name).map(|(_, symbol)| self.address_of(symbol))
    }

    pub fn holds(&self, address: usize) -> bool {
        self.segments(PT_LOAD).any(|(range, _)| range.contains(&address))
    }

    /// The address ranges of the object's executable segments.
    pub fn code(&self) -> impl Iterator<Item = Range<usize>> {
        self.segments(PT_LOAD).filter(|(_, flags)| flags & libc::PF_X != 0).map(|(range, _)| range)
    }

    fn base(&self) -> usize {
        self.0.dlpi_addr as usize
    }

    /// The addresses and flags of its segments of one type.
    fn segments(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, u32)> {
        // SAFETY: the loader gives that many program headers.
        let all: &[Elf64_Phdr] =
            unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        all.iter().filter(move |segment| segment.p_type == kind).map(|segment| {
            let start = self.base().wrapping_add(segment.p_vaddr as usize);
            (start..start + segment.p_memsz as usize, segment.p_flags)
        })
    }

    fn dynamic_entry(&self, tag: usize) -> Option<usize> {
        let (range, _) = self.segments(PT_DYNAMIC).next()?;
        // SAFETY: the segment is an array of tags with their values.
        let all = unsafe {
            std::slice::from_raw_parts(range.start as *const [usize; 2], range.len() / 16)
        };
        all.iter().take_while(|[tag, _]| *tag != 0).find(|[own, _]| *own == tag).map(|it| it[1])
    }

    /// The loader turns these entries into addresses, unless the segment is read-only.
    fn table<T>(&self, tag: usize) -> Option<*const T> {
        let value = self.dynamic_entry(tag)?;
        Some(if value < self.base() { value + self.base() } else { value } as *const T)
    }

    /// The indices of the symbols that may have this name.
    fn candidates(&self, name: &CStr) -> Option<Range<usize>> {
        let Some(hashes) = self.gnu_hashes() else { return self.all_symbols() };
        let step = |hash: u32, byte: &u8| hash.wrapping_mul(33).wrapping_add((*byte).into());
        let hash = name.to_bytes().iter().fold(5381, step) as usize;
        Some(hashes.chain(hashes.buckets[hash.checked_rem(hashes.buckets.len())?]))
    }

    fn all_symbols(&self) -> Option<Range<usize>> {
        match self.gnu_hashes() {
            Some(hashes) => Some(0..hashes.chain(*hashes.buckets.iter().max()?).end),
            // SAFETY: the second word of the older table is the number of symbols.
            None => Some(0..unsafe { *self.table::<u32>(DT_HASH)?.add(1) } as usize),
        }
    }

    fn gnu_hashes(&self) -> Option<GnuHashes<'_>> {
        let header = self.table::<u32>(DT_GNU_HASH)?;
        // SAFETY: four words, the 64-bit words of a filter, the buckets, and then the chains.
        unsafe {
            let [buckets, first_symbol, filter] = [0, 1, 2].map(|word| *header.add(word) as usize);
            let buckets = std::slice::from_raw_parts(header.add(4 + 2 * filter), buckets);
            Some(GnuHashes {
                buckets,
                chains: buckets.as_ptr_range().end.wrapping_sub(first_symbol),
            })
        }
    }

    pub(super) fn exported_functions(&self) -> impl Iterator<Item = (&CStr, *const Elf64_Sym)> {
        self.functions_among(self.all_symbols().unwrap_or_default())
    }

    fn functions_among(
        &self,
        indices: Range<usize>,
    ) -> impl Iterator<Item = (&CStr, *const Elf64_Sym)> {
        let tables = self.table::<Elf64_Sym>(DT_SYMTAB).zip(self.table::<c_char>(DT_STRTAB));
        indices.filter_map(move |index| {
            let (symbols, names) = tables?;
            // SAFETY: the index is from the hash table, and a symbol's name is among the strings.
            unsafe {
                let Elf64_Sym { st_name, st_info, st_shndx, .. } = *symbols.add(index);
                (st_shndx != 0 && st_info & 0xf == STT_FUNC)
                    .then(|| (CStr::from_ptr(names.add(st_name as usize)), symbols.add(index)))
            }
        })
    }

    pub(super) fn address_of(&self, symbol: *const Elf64_Sym) -> usize {
        // SAFETY: it is one of this object's.
        self.base().wrapping_add(unsafe { (*symbol).st_value } as usize)
    }

    /// The address and value to [`write`](Self::write) so that `symbol` resolves to `address`.
    pub(super) fn symbol_change(&self, symbol: *const Elf64_Sym, address: usize) -> (usize, usize) {
        (
            symbol.addr() + std::mem::offset_of!(Elf64_Sym, st_value),
            address.wrapping_sub(self.base()),
        )
    }

    /// The address and current value of each word that the loader fills with a symbol's address.
    pub(super) fn bound_addresses(&self) -> impl Iterator<Item = (usize, usize)> {
        let list = |start, bytes| {
            let count = self.dynamic_entry(bytes)? / size_of::<Relocation>();
            // SAFETY: the dynamic section gives the table and its size.
            Some(unsafe { std::slice::from_raw_parts(self.table::<Relocation>(start)?, count) })
        };
        // Relative relocations name no symbol. They come first, and are the majority.
        let relative = self.dynamic_entry(DT_RELACOUNT).unwrap_or(0);
        let data = list(DT_RELA, DT_RELASZ).and_then(|all| all.get(relative..));
        let all = data.into_iter().chain(list(DT_JMPREL, DT_PLTRELSZ)).flatten();
        let places = all.filter(|it| it.symbol != 0).map(|it| self.base().wrapping_add(it.offset));
        places.filter(|place| place.is_multiple_of(8)).map(|place| {
            // SAFETY: the loader writes there, so it is mapped.
            (place, unsafe { AtomicUsize::from_ptr(place as *mut usize) }.load(Relaxed))
        })
    }

    /// Writes each (address, value) pair into this object, and restores the pages' protection.
    pub(super) fn write(&self, changes: &[(usize, usize)]) -> io::Result<()> {
        // SAFETY: it only reads a setting.
        let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let page_of = |address: usize| address & !(page_size - 1);
        for changes in changes.chunk_by(|a, b| page_of(a.0) == page_of(b.0)) {
            let page = page_of(changes[0].0);
            let own = self.segments(PT_LOAD).find(|(range, _)| range.contains(&changes[0].0));
            let Some((_, flags)) = own else { continue };
            let is_sealed = |(range, _): (Range<_>, _)| {
                (page_of(range.start)..page_of(range.end)).contains(&page)
            };
            let is_writable =
                flags & libc::PF_W != 0 && !self.segments(PT_GNU_RELRO).any(is_sealed);
            let usual = libc::PROT_READ | if flags & libc::PF_X != 0 { libc::PROT_EXEC } else { 0 };
            // SAFETY: the page is this object's, and stays as readable and executable as it was.
            let protect = |access| match is_writable
                || unsafe { libc::mprotect(page as _, page_size, access) } == 0
            {
                true => Ok(()),
                false => Err(io::Error::last_os_error()),
            };
            protect(usual | libc::PROT_WRITE)?;
            for (place, word) in changes {
                // SAFETY: an aligned word of the page, which is writable now.
                unsafe { AtomicUsize::from_ptr(*place as *mut usize) }.store(*word, Release);
            }
            protect(usual)?;
        }
        Ok(())
    }
}

/// The table of `DT_GNU_HASH`.
struct GnuHashes<'object> {
    buckets: &'object [u32],
    /// By the symbol's index: its hash, which is odd for the last symbol of a bucket.
    chains: *const u32,
}

impl GnuHashes<'_> {
    /// The symbols of the bucket that starts at `first`, which is 0 for an empty one.
    fn chain(&self, first: u32) -> Range<usize> {
        let first = first as usize;
        // SAFETY: a bucket's chain ends within the table.
        let is_last = |index: &usize| unsafe { *self.chains.wrapping_add(*index) } & 1 != 0;
        if first == 0 { 0..0 } else { first..(first..).find(is_last).unwrap_or(first) + 1 }
    }
}
