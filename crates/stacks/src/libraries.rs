//! The code that a process has mapped, from `/proc/PID/maps`.
//!
//! Unwind tables are read from the libraries' files and not from the process, so a library that is
//! unloaded meanwhile can give a wrong frame, and never a fault.

use std::fs::{self, File};
use std::ops::{Deref, Range};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use framehop::{ExplicitModuleSectionInfo, MayAllocateDuringUnwind, Module, Unwinder};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};
use wavetap_wire::log::{Code, CodeKind, file_stamp};
use wavetap_wire::now;

use crate::LibraryOrigin;
use crate::python::Interpreter;

/// Reading the mappings takes milliseconds in a large process. So the next read waits for this many
/// times the duration of the last one.
const REST_FACTOR: u64 = 20;

/// The libraries of one process. Each is opened when a stack first leads into it.
pub struct Libraries {
    process: PathBuf,
    /// Sorted by address.
    mappings: Vec<Mapping>,
    pub(crate) unwinder: framehop::UnwinderNative<Bytes, MayAllocateDuringUnwind>,
    next_reading: u64,
}

/// A mapping of executable memory.
struct Mapping {
    listed: Listed,
    is_opened: bool,
    /// `None` until it is opened, and for code that is in no readable file.
    library: Option<Arc<Library>>,
}

#[derive(PartialEq, Eq)]
struct Listed {
    addresses: Range<u64>,
    offset: u64,
    inode: String,
    path: String,
}

/// A program or a shared library, as one process has mapped it.
pub struct Library {
    pub origin: LibraryOrigin,
    pub(crate) code: Arc<Code>,
    /// The load bias: added to an address in the file to give the address in the process.
    pub(crate) bias: u64,
    /// The addresses of Python's bytecode evaluator, if this library has it.
    pub(crate) evaluator: Option<Range<u64>>,
    file: Bytes,
}

/// Part of a file's content.
#[derive(Clone)]
pub(crate) struct Bytes(Arc<dyn AsRef<[u8]> + Send + Sync>, Range<usize>);

impl Default for Bytes {
    fn default() -> Self {
        Self(Arc::new([]), 0..0)
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        (*self.0).as_ref().get(self.1.clone()).unwrap_or_default()
    }
}

/// What is known of an address.
pub(crate) enum Lookup<'a> {
    Code(Option<&'a Library>),
    /// Unknown until [`Libraries::learn`] is called for the address.
    Unlearnt,
    NoCode,
}

impl Libraries {
    /// `process` is the process's folder in `/proc`.
    pub fn of(process: PathBuf) -> Self {
        Self { process, mappings: Vec::new(), unwinder: Default::default(), next_reading: 0 }
    }

    /// Reads the mappings again, since libraries may have been loaded or unloaded.
    pub fn refresh(&mut self) {
        let started = now();
        let Ok(text) = fs::read(self.process.join("maps")) else { return };
        let text = String::from_utf8_lossy(&text);
        let mut known = std::mem::take(&mut self.mappings);
        for listed in text.lines().filter_map(Listed::if_executable) {
            let same = known.iter().position(|mapping| mapping.listed == listed);
            let new = || Mapping { listed, is_opened: false, library: None };
            self.mappings.push(same.map_or_else(new, |index| known.swap_remove(index)));
        }
        for gone in known.iter().filter(|mapping| mapping.library.is_some()) {
            self.unwinder.remove_module(gone.listed.addresses.start);
        }
        self.next_reading = now() + REST_FACTOR * (now() - started);
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        let index = self.mappings.partition_point(|it| it.listed.addresses.end <= address);
        (self.mappings.get(index)?.listed.addresses.start <= address).then_some(index)
    }

    pub(crate) fn lookup(&self, address: u64) -> Lookup<'_> {
        match self.index_of(address).map(|index| &self.mappings[index]) {
            Some(mapping) if mapping.is_opened => Lookup::Code(mapping.library.as_deref()),
            None if now() < self.next_reading => Lookup::NoCode,
            _ => Lookup::Unlearnt,
        }
    }

    /// The library that holds `address`, if it has been opened.
    pub fn at(&self, address: u64) -> Option<&Library> {
        self.mappings[self.index_of(address)?].library.as_deref()
    }

    /// Opens the library mapped at `address`. Returns whether the address is in executable memory.
    pub fn learn(&mut self, address: u64) -> bool {
        if self.index_of(address).is_none() && now() >= self.next_reading {
            self.refresh();
        }
        self.index_of(address).map(|index| self.open(index)).is_some()
    }

    /// The Python interpreter among the mappings of the last [`refresh`](Self::refresh), or the
    /// reason why its stacks cannot be read.
    pub fn interpreter(
        &mut self,
        memory: &mut impl crate::Memory,
    ) -> Option<Result<Interpreter, String>> {
        (0..self.mappings.len()).find_map(|index| {
            let name = self.mappings[index].listed.path.rsplit_once('/')?.1;
            (name.starts_with("libpython") || !name.contains(".so")).then(|| self.open(index))?;
            let library = self.mappings[index].library.as_ref()?;
            library.evaluator.as_ref().map(|_| Interpreter::new(library, memory))
        })
    }

    fn open(&mut self, index: usize) {
        let mapping = &mut self.mappings[index];
        if !std::mem::replace(&mut mapping.is_opened, true) {
            mapping.library = Library::open(&self.process, &mapping.listed).map(Arc::new);
            let tables = mapping.library.as_ref().and_then(|it| it.unwind_tables(&mapping.listed));
            tables.into_iter().for_each(|tables| self.unwinder.add_module(tables));
        }
    }
}

impl Listed {
    /// From a line such as `7f00-7f80 r-xp 00028000 fd:01 1234   /usr/lib/libc.so.6`.
    fn if_executable(line: &str) -> Option<Self> {
        let mut fields = line.splitn(6, ' ');
        let hexadecimal = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = fields.next()?.split_once('-')?;
        fields.next()?.contains('x').then_some(())?;
        Some(Self {
            addresses: hexadecimal(start)?..hexadecimal(end)?,
            offset: hexadecimal(fields.next()?)?,
            inode: fields.nth(1)?.to_owned(),
            path: fields.next().unwrap_or_default().trim_start().to_owned(),
        })
    }
}

impl Library {
    fn open(process: &std::path::Path, listed: &Listed) -> Option<Self> {
        let Listed { addresses, offset, path, .. } = listed;
        let (content, stamp): (Arc<dyn AsRef<[u8]> + Send + Sync>, _) = if path == "[vdso]" {
            let mut image = vec![0; (addresses.end - addresses.start) as usize];
            File::open(process.join("mem"))
                .ok()?
                .read_exact_at(&mut image, addresses.start)
                .ok()?;
            (Arc::new(image), String::new())
        } else {
            let path = process.join("root").join(path.strip_prefix('/')?);
            // Opening a device can have effects.
            let stamp = file_stamp(&path.metadata().ok().filter(|it| it.is_file())?);
            // SAFETY: the process runs this file, so nobody can cut it short without ending that.
            (Arc::new(unsafe { memmap2::Mmap::map(&File::open(path).ok()?) }.ok()?), stamp)
        };
        let file = Bytes(content.clone(), 0..(*content).as_ref().len());
        let elf: ElfFile64<'_> = ElfFile64::parse(&*file).ok()?;
        // A mapping starts at a page's boundary, which may lie in the segment before its own.
        let is_code = |segment: &object::read::elf::ElfSegment64<'_, '_>| {
            let (start, size) = segment.file_range();
            segment.permissions().executable() && *offset < start + size
        };
        let segment = elf.segments().find(is_code)?;
        let file_start = addresses.start.wrapping_sub(*offset);
        let bias = file_start.wrapping_add(segment.file_range().0).wrapping_sub(segment.address());
        let code = Code { id: 0, kind: CodeKind::Library, name: stamp, file: path.clone() };
        let (origin, code) = (LibraryOrigin::of(path), Arc::new(code));
        let mut library = Self { origin, code, bias, evaluator: None, file };
        if path.contains("libpython") || !path.contains(".so") {
            library.evaluator = library.symbol("_PyEval_EvalFrameDefault");
        }
        Some(library)
    }

    fn elf(&self) -> Option<ElfFile64<'_>> {
        ElfFile64::parse(&*self.file).ok()
    }

    /// The addresses of an exported symbol in the process.
    pub(crate) fn symbol(&self, name: &str) -> Option<Range<u64>> {
        let elf = self.elf()?;
        let symbol =
            elf.dynamic_symbols().find(|it| it.is_definition() && it.name() == Ok(name))?;
        let start = symbol.address().wrapping_add(self.bias);
        Some(start..start.saturating_add(symbol.size()))
    }

    /// A section's addresses in the file, and its content.
    pub(crate) fn section(&self, name: &str) -> Option<(Range<u64>, Bytes)> {
        let elf = self.elf()?;
        let section = elf.section_by_name(name)?;
        let (start, size) = section.file_range()?;
        let content = Bytes(self.file.0.clone(), start as usize..start.checked_add(size)? as usize);
        Some((section.address()..section.address().checked_add(size)?, content))
    }

    fn unwind_tables(&self, listed: &Listed) -> Option<Module<Bytes>> {
        let (eh_frame_svma, eh_frame) = self.section(".eh_frame").unzip();
        let (eh_frame_hdr_svma, eh_frame_hdr) = self.section(".eh_frame_hdr").unzip();
        let sections = ExplicitModuleSectionInfo {
            base_svma: listed.addresses.start.wrapping_sub(self.bias),
            text_svma: self.section(".text").map(|(addresses, _)| addresses),
            eh_frame_svma,
            eh_frame: Some(eh_frame?),
            eh_frame_hdr_svma,
            eh_frame_hdr,
            ..Default::default()
        };
        Some(Module::new(String::new(), listed.addresses.clone(), listed.addresses.start, sections))
    }
}
