//! Source lines from DWARF, through inlined calls.

use std::borrow::Cow;
use std::io::Read;

use addr2line::gimli::{self, DwarfSections, EndianSlice};
use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{CompressionHeader, SectionHeader};

use super::AmdObject;
use crate::error::{Fault, Result};

/// A place in a source file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    /// Its path, as the compiler saw it.
    pub file: String,
    /// From 1. Code that the compiler merged from several lines has none.
    pub line: Option<u32>,
}

/// For each address, its source line and then the call sites through which it was inlined.
pub type SourceLines = Vec<Vec<SourceLine>>;

/// The size limit for a decompressed section.
const LARGEST_SECTION: u64 = 1 << 30;

impl<'a> AmdObject<'a> {
    /// The source of each of `addresses`. Code compiled without `-g` has none.
    pub fn source_lines(&self, addresses: &[u64]) -> Result<SourceLines> {
        let damaged =
            |error: gimli::Error| Fault::Damaged(format!("its DWARF is invalid: {error}"));
        let sections = DwarfSections::load(|id| self.debug_section(id.name()))?;
        let dwarf = sections.borrow(|bytes| EndianSlice::new(bytes, gimli::LittleEndian));
        let context = addr2line::Context::from_dwarf(dwarf).map_err(damaged)?;
        let lines_of = |address: &u64| {
            let mut frames = context.find_frames(*address).skip_all_loads()?;
            let mut lines = Vec::new();
            while let Some(frame) = frames.next()? {
                if let Some(addr2line::Location { file: Some(file), line, .. }) = frame.location {
                    lines.push(SourceLine { file: file.into(), line: line.filter(|it| *it > 0) });
                }
            }
            Ok(lines)
        };
        addresses.iter().map(|address| lines_of(address).map_err(damaged)).collect()
    }

    fn debug_section(&self, name: &str) -> Result<Cow<'a, [u8]>> {
        let Some((_, section)) = self.sections.section_by_name(LE, name.as_bytes()) else {
            return Ok(Cow::Borrowed(&[]));
        };
        let bytes = section.data(LE, self.file)?;
        let Some((header, ..)) = section.compression(LE, self.file)? else {
            return Ok(Cow::Borrowed(bytes));
        };
        let (packed, size) = (bytes.get(size_of_val(header)..).unwrap_or(&[]), header.ch_size(LE));
        if size > LARGEST_SECTION {
            return Err(Fault::Unsupported(format!("its section {name} unpacks to over 1 GiB")));
        }
        let content: Box<dyn Read> = match header.ch_type(LE) {
            elf::ELFCOMPRESS_ZSTD => Box::new(zstd::Decoder::with_buffer(packed)?),
            _ => Box::new(flate2::bufread::ZlibDecoder::new(packed)),
        };
        let mut unpacked = Vec::new();
        content.take(size).read_to_end(&mut unpacked)?;
        Ok(Cow::Owned(unpacked))
    }
}
