//! The sections and the dynamic table of an ELF file.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStringExt;

use object::elf::{self, FileHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache};

use crate::FileKind;
use crate::error::{Fault, Result};
use crate::region::{Region, RegionReader};

/// A 64-bit little-endian ELF file: the only kind that ROCm and CUDA run.
pub struct Elf<'f> {
    region: Region<'f>,
    data: ReadCache<RegionReader<'f>>,
}

/// A section whose name the caller asked for.
pub struct Section<'f> {
    pub name: String,
    /// Where it is in memory, before relocation.
    pub address: u64,
    /// `None` if it takes no room in the file.
    pub contents: Option<Region<'f>>,
}

/// What a file tells the dynamic loader.
#[derive(Debug, Default)]
pub struct Links {
    /// `e_machine`.
    pub machine: u16,
    /// `PT_INTERP`.
    pub interpreter: Option<OsString>,
    /// `DT_SONAME`.
    pub soname: Option<OsString>,
    /// `DT_NEEDED`, in order.
    pub needed: Vec<OsString>,
    /// `DT_RPATH`.
    pub rpath: Option<OsString>,
    /// `DT_RUNPATH`.
    pub runpath: Option<OsString>,
    /// Linked with `-z nodefaultlib`.
    pub no_default_folders: bool,
    /// `DF_1_PIE`.
    pub position_independent_executable: bool,
}

/// Far above what linkers write, even for Spack, whose search paths list a folder for each package.
const MAX_SEARCH_PATH: u64 = 1 << 20;
const PATH_MAX: u64 = 4096;
const MAX_NEEDED: usize = 4096;

impl<'f> Elf<'f> {
    pub fn new(region: Region<'f>) -> Result<Self> {
        if Self::machine(region)?.is_none() {
            let message = "not a 64-bit little-endian ELF file, which ROCm and CUDA require";
            return Err(Fault::Unsupported(message.into()));
        }
        Ok(Self { region, data: ReadCache::new(region.reader()) })
    }

    /// The `e_machine` of a file, or `None` if it is not ELF of the kind that is read here.
    pub fn machine(region: Region) -> Result<Option<u16>> {
        let header = region.header::<20>("the ELF header")?;
        Ok(header.0.starts_with(b"\x7fELF\x02\x01").then(|| header.u16(18)))
    }

    pub fn kind(&self, links: &Links) -> Result<FileKind> {
        let is_program = links.position_independent_executable
            || (links.interpreter.is_some() && links.soname.is_none());
        match self.header()?.e_type(LE) {
            elf::ET_REL => Ok(FileKind::Object),
            elf::ET_DYN if !is_program => Ok(FileKind::SharedLibrary),
            elf::ET_DYN | elf::ET_EXEC => Ok(FileKind::Executable),
            _ => Err(Fault::UnknownFormat),
        }
    }

    /// The sections whose names `wanted` accepts, in file order.
    pub fn sections(&self, wanted: impl Fn(&[u8]) -> bool) -> Result<Vec<Section<'f>>> {
        let header = self.header()?;
        let table = header.section_headers(LE, &self.data)?;
        if table.is_empty() {
            let message = "its section table was removed, so GPU code cannot be located";
            return Err(Fault::Unsupported(message.into()));
        }
        let names = table.get(header.shstrndx(LE, &self.data)? as usize);
        let names = names.ok_or_else(|| Fault::Damaged("the section names are missing".into()))?;
        let names = object::StringTable::<&[u8]>::new(names.data(LE, &self.data)?);

        let mut sections = Vec::new();
        let mut unclaimed = self.region.len();
        for section in table {
            let name = section.name(LE, names)?;
            if !wanted(name) {
                continue;
            }
            let name = String::from_utf8_lossy(&name[..name.len().min(256)]).into_owned();
            let what = format!("the section {}", name.escape_debug());
            let contents = section.file_range(LE);
            let contents =
                contents.map(|(at, len)| self.region.part(at, len, &what)).transpose()?;
            unclaimed = unclaimed
                .checked_sub(contents.map_or(0, Region::len))
                .ok_or_else(|| Fault::Damaged(format!("{what} overlaps another")))?;
            sections.push(Section { name, address: section.sh_addr(LE), contents });
        }
        Ok(sections)
    }

    /// Reads the segments, as the loader does: tools that patch a file may leave sections stale.
    pub fn links(&self) -> Result<Links> {
        let header = self.header()?;
        let segments = header.program_headers(LE, &self.data)?;
        let mut links = Links { machine: header.e_machine(LE).0, ..Links::default() };
        let mut table: &[elf::Dyn64<LE>] = &[];
        for segment in segments.iter().filter(|segment| segment.p_filesz(LE) > 0) {
            if segment.p_type(LE) == elf::PT_INTERP && links.interpreter.is_none() {
                links.interpreter = Some(self.string_at(segment.p_offset(LE), PATH_MAX)?);
            } else if table.is_empty() {
                table = segment.dynamic(LE, &self.data)?.unwrap_or_default();
            }
        }
        let table = table.iter().take_while(|entry| entry.d_tag(LE) != elf::DT_NULL);
        let values = |tag| {
            table.clone().filter(move |entry| entry.d_tag(LE) == tag).map(|entry| entry.d_val(LE))
        };

        let strings = values(elf::DT_STRTAB).next().and_then(|address| {
            let mut loaded = segments.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD);
            loaded.find_map(|segment| {
                let within = address.checked_sub(segment.p_vaddr(LE))?;
                (within < segment.p_filesz(LE)).then_some(segment.p_offset(LE).checked_add(within)?)
            })
        });
        let string = |offset: u64, limit| match strings {
            Some(start) => self.string_at(start.saturating_add(offset), limit),
            None => Err(Fault::Damaged("the dynamic string table is missing".into())),
        };

        if values(elf::DT_NEEDED).count() > MAX_NEEDED {
            return Err(Fault::Unsupported(format!("links more than {MAX_NEEDED} libraries")));
        }
        links.needed =
            values(elf::DT_NEEDED).map(|at| string(at, PATH_MAX)).collect::<Result<_>>()?;
        let last = |tag, limit| values(tag).last().map(|at| string(at, limit)).transpose();
        links.soname = last(elf::DT_SONAME, PATH_MAX)?;
        links.rpath = last(elf::DT_RPATH, MAX_SEARCH_PATH)?;
        links.runpath = last(elf::DT_RUNPATH, MAX_SEARCH_PATH)?;
        let flags = values(elf::DT_FLAGS_1).last().unwrap_or(0);
        links.no_default_folders = flags & elf::DF_1_NODEFLIB.0 != 0;
        links.position_independent_executable = flags & elf::DF_1_PIE.0 != 0;
        Ok(links)
    }

    fn header(&self) -> Result<FileHeader64<LE>> {
        Ok(*FileHeader64::parse(&self.data)?)
    }

    fn string_at(&self, offset: u64, limit: u64) -> Result<OsString> {
        let mut bytes = Vec::new();
        let stream = self.region.after(offset).reader().take(limit);
        BufReader::with_capacity(256, stream).read_until(0, &mut bytes)?;
        match bytes.pop() {
            Some(0) => Ok(OsString::from_vec(bytes)),
            _ => Err(Fault::Damaged(format!("the name at byte {offset} is not terminated"))),
        }
    }
}
