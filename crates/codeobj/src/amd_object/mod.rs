//! The inside of an AMD code object: its machine code, its functions and its source lines.

mod source_lines;
mod stripping;

use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};
use object::{LittleEndian as LE, ReadRef};

pub use source_lines::{SourceLine, SourceLines};
pub use stripping::strip_debug_information;

use crate::error::{Fault, Result};
use crate::formats::device_elf;
use crate::target::amd_processors;

/// An ELF file of code for an AMD GPU.
pub struct AmdObject<'a> {
    /// The target, such as `gfx942`. Files from a program's own assembler may not state it.
    pub processor: Option<String>,
    /// Its executable sections.
    pub code: Vec<CodeSection<'a>>,
    /// The kernels and other functions, sorted by address. There may be none.
    pub functions: Vec<Function>,
    file: &'a [u8],
    sections: SectionTable<'a, FileHeader64<LE>>,
}

#[derive(Clone, Copy, Debug)]
pub struct CodeSection<'a> {
    /// The ELF address of its first byte.
    pub address: u64,
    pub bytes: &'a [u8],
}

/// A function symbol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// The symbol name, which may be mangled.
    pub name: String,
    pub address: u64,
    /// In bytes. A symbol without a size extends to the next symbol, or to the end of its section.
    pub size: u64,
}

impl<'a> AmdObject<'a> {
    /// Reads the headers and symbols of `file`.
    pub fn parse(file: &'a [u8]) -> Result<Self> {
        let sections = match FileHeader64::<LE>::parse(file) {
            Ok(header) if [elf::EM_AMDGPU, elf::EM_NONE].contains(&header.e_machine(LE)) => {
                header.sections(LE, file)?
            }
            Ok(_) => return Err(Fault::Unsupported("it is not code for an AMD GPU".into())),
            Err(_) => sections_of_blank_header(file).ok_or(Fault::UnknownFormat)?,
        };
        let mut code = Vec::new();
        for section in sections.iter() {
            // Hand-packed files set no flags.
            let is_code = section.sh_flags(LE).0 & elf::SHF_EXECINSTR.0 != 0
                || sections.section_name(LE, section).is_ok_and(|name| name == b".text");
            let address = section.sh_addr(LE);
            if is_code && address.checked_add(section.sh_size(LE)).is_some() {
                code.push(CodeSection { address, bytes: section.data(LE, file)? });
            }
        }
        let processor = match device_elf::amd_code(file) {
            Some(crate::Code::Amd { target, .. }) => Some(target.processor),
            _ => None,
        };
        let processor = processor.filter(|name| amd_processors::machine(name).is_some());
        let mut object = Self { processor, code, functions: Vec::new(), file, sections };
        object.functions = object.read_functions();
        Ok(object)
    }

    /// The code from `address` to the end of its section.
    pub fn code_from(&self, address: u64) -> Option<&'a [u8]> {
        self.code.iter().find_map(|section| {
            let offset = usize::try_from(address.checked_sub(section.address)?).ok()?;
            section.bytes.get(offset..).filter(|rest| !rest.is_empty())
        })
    }

    /// The function that `address` is in.
    pub fn function_at(&self, address: u64) -> Option<&Function> {
        let after = self.functions.partition_point(|function| function.address <= address);
        self.functions[..after].last().filter(|found| address - found.address < found.size)
    }

    /// The content of each note of one owner and type.
    pub(crate) fn notes(&self, owner: &[u8], kind: u32) -> Result<Vec<&'a [u8]>> {
        let mut found = Vec::new();
        for section in self.sections.iter() {
            for note in section.notes(LE, self.file)?.into_iter().flatten() {
                let note = note?;
                found.extend(
                    (note.name() == owner && note.n_type(LE).0 == kind).then(|| note.desc()),
                );
            }
        }
        Ok(found)
    }

    /// A missing or damaged symbol table gives no functions, and is not an error.
    fn read_functions(&self) -> Vec<Function> {
        /// The type of a kernel up to version 2 of the code object, in LLVM's `ELF.h`.
        const STT_AMDGPU_HSA_KERNEL: u8 = 10;
        let tables = [elf::SHT_SYMTAB, elf::SHT_DYNSYM].into_iter();
        let mut functions = Vec::new();
        for table in tables.filter_map(|kind| self.sections.symbols(LE, self.file, kind).ok()) {
            let is_function = |symbol: &&elf::Sym64<LE>| {
                [elf::STT_FUNC.0, STT_AMDGPU_HSA_KERNEL].contains(&symbol.st_type().0)
            };
            functions.extend(table.iter().filter(is_function).filter_map(|symbol| {
                let name = String::from_utf8_lossy(table.symbol_name(LE, symbol).ok()?).into();
                Some(Function { name, address: symbol.st_value(LE), size: symbol.st_size(LE) })
            }));
        }
        functions.retain(|function| self.code_from(function.address).is_some());
        functions.sort_by_key(|function| function.address);
        functions.dedup_by_key(|function| function.address);
        let mut next = u64::MAX;
        for function in functions.iter_mut().rev() {
            let in_section = self.code_from(function.address).map_or(0, |code| code.len() as u64);
            let room = in_section.min(next - function.address);
            function.size = if function.size == 0 { room } else { function.size.min(in_section) };
            next = function.address;
        }
        functions
    }
}

/// tinygrad's assembler leaves the ELF header blank, except for the location of the sections.
fn sections_of_blank_header(file: &[u8]) -> Option<SectionTable<'_, FileHeader64<LE>>> {
    let header: &FileHeader64<LE> = file.read_at(0).ok()?;
    let count = header.e_shnum(LE).into();
    let sections: &[elf::SectionHeader64<LE>] =
        file.read_slice_at(header.e_shoff(LE), count).ok()?;
    let is_blank = [[0; 4], elf::ELFMAG].contains(&header.e_ident.magic)
        && header.e_ident.data == elf::ELFDATANONE
        && count > 0;
    is_blank.then(|| SectionTable::new(sections, Default::default()))
}
