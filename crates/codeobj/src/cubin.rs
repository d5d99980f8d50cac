//! The inside of a cubin: its functions, and their instructions as NVIDIA's `nvdisasm` prints them.

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, Sym};

use crate::error::Fault;
use crate::{SourceLine, Variables};

/// An ELF file of code for an NVIDIA GPU. Each kernel has a section of its own, at address 0.
pub struct Cubin<'a> {
    /// Its kernels and other functions, by section and offset.
    pub functions: Vec<CubinFunction>,
    file: &'a [u8],
}

/// A function symbol of a [`Cubin`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CubinFunction {
    /// Mangled. A kernel's own copy of a function that it calls is `$KERNEL$FUNCTION`.
    pub name: String,
    /// The index of its section.
    pub section: u32,
    /// The function's offset in that section.
    pub offset: u64,
    symbol: usize,
}

/// One instruction of a disassembled function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedInstruction {
    /// The offset in the cubin's section. For an AMD code object, the ELF address.
    pub offset: u64,
    /// The disassembly, with offsets in place of labels.
    pub text: String,
    /// The source line, and then the call sites through which it was inlined. Empty without debug
    /// information.
    pub source: Vec<SourceLine>,
}

impl<'a> Cubin<'a> {
    /// Reads the symbols of `file`.
    pub fn parse(file: &'a [u8]) -> Result<Self, Fault> {
        let header = FileHeader64::<LE>::parse(file).map_err(|_| Fault::UnknownFormat)?;
        if header.e_machine(LE) != elf::EM_CUDA {
            return Err(Fault::Unsupported("it is not code for an NVIDIA GPU".into()));
        }
        let table = header.sections(LE, file)?.symbols(LE, file, elf::SHT_SYMTAB)?;
        let symbols = table.enumerate().filter(|(_, symbol)| symbol.st_type() == elf::STT_FUNC);
        let functions = symbols.filter_map(|(index, symbol)| {
            Some(CubinFunction {
                name: String::from_utf8_lossy(table.symbol_name(LE, symbol).ok()?).into(),
                section: table.symbol_section(LE, symbol, index).ok()??.0.try_into().ok()?,
                offset: symbol.st_value(LE),
                symbol: index.0,
            })
        });
        let mut functions: Vec<_> = functions.collect();
        functions.sort_by_key(|function| (function.section, function.offset));
        Ok(Self { functions, file })
    }

    /// The function that an offset in a section belongs to.
    pub fn function_at(&self, section: u32, offset: u64) -> Option<&CubinFunction> {
        let end = self.functions.partition_point(|it| (it.section, it.offset) <= (section, offset));
        self.functions[..end].last().filter(|function| function.section == section)
    }

    /// Disassembles a section with the first `nvdisasm` that succeeds. An error is a clause that
    /// says why none did.
    pub fn list(
        &self,
        section: u32,
        variables: Variables,
    ) -> Result<Vec<ListedInstruction>, String> {
        let first = self.function_at(section, 0).ok_or("its cubin has no such function")?;
        // An unnamed file cannot be left behind. nvdisasm gets it as its standard input.
        let copy = tempfile::tempfile()
            .and_then(|mut copy| copy.write_all(self.file).map(|()| copy))
            .map_err(|error| format!("its code cannot be copied for nvdisasm ({error})"))?;
        let mut failure = None;
        for program in programs(variables) {
            let mut command = Command::new(&program);
            command.args(["--print-code", "--print-line-info-inline", "--cuda-function-index"]);
            command.arg(first.symbol.to_string()).arg("/proc/self/fd/0");
            let output = copy.try_clone().and_then(|copy| command.stdin(copy).output());
            let Ok(output) = output else { continue };
            let listing = instructions(&String::from_utf8_lossy(&output.stdout));
            if output.status.success() && !listing.is_empty() {
                return Ok(listing);
            }
            let said = String::from_utf8_lossy(&output.stderr);
            let said = said.lines().last().unwrap_or_default();
            failure.get_or_insert(format!("{} failed ({said})", program.display()));
        }
        Err(failure.unwrap_or_else(|| "nvdisasm was not found".into()))
    }
}

/// A bare name is looked for on `PATH`.
fn programs(variables: Variables) -> Vec<PathBuf> {
    let named = |name| variables(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    if let Some(chosen) = named("WAVETAP_NVDISASM") {
        return vec![chosen];
    }
    let toolkits = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(named);
    let toolkits = toolkits.chain(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    ["nvdisasm".into()].into_iter().chain(toolkits.map(|it| it.join("bin/nvdisasm"))).collect()
}

fn instructions(printed: &str) -> Vec<ListedInstruction> {
    let (mut all, mut source, mut is_used) = (Vec::<ListedInstruction>::new(), Vec::new(), false);
    // For each label, the index in `all` of the instruction after it.
    let mut labels = HashMap::new();
    for line in printed.lines().map(str::trim) {
        if let Some(place) = source_line(line) {
            if std::mem::take(&mut is_used) {
                source.clear();
            }
            source.push(place);
        } else if let Some((offset, text)) = instruction(line) {
            is_used = true;
            all.push(ListedInstruction { offset, text, source: source.clone() });
        } else if let Some(label) = line.strip_suffix(':').filter(|it| it.starts_with(".L")) {
            labels.insert(label, all.len());
        }
    }
    for place in 0..all.len() {
        let with_offset = || {
            let (before, rest) = all[place].text.split_once("`(")?;
            let (label, after) = rest.split_once(')')?;
            Some(format!("{before}{:#x}{after}", all.get(*labels.get(label)?)?.offset))
        };
        if let Some(text) = with_offset() {
            all[place].text = text;
        }
    }
    all
}

/// From `//## File "a.h", line 2 inlined at "a.cu", line 5`. The call follows on a line of its own.
fn source_line(line: &str) -> Option<SourceLine> {
    let (file, rest) = line.strip_prefix("//## File \"")?.split_once("\", line ")?;
    let line = rest.split(' ').next()?.parse().ok().filter(|line| *line > 0);
    Some(SourceLine { file: file.into(), line })
}

/// From `/*0070*/  @P0 BRA `(.L_x_0) ;`.
fn instruction(line: &str) -> Option<(u64, String)> {
    let (offset, text) = line.strip_prefix("/*")?.split_once("*/")?;
    let words: Vec<_> = text.split(';').next()?.split_whitespace().collect();
    Some((u32::from_str_radix(offset, 16).ok()?.into(), words.join(" ")))
}
