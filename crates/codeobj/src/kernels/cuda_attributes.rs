//! The attributes of a cubin's kernels.
//!
//! NVIDIA does not document the sections `.nv.info`. The numbers are those of the attributes that
//! `cuobjdump -elf` names, and a test compares the result with what `ptxas -v` prints.

use std::collections::HashMap;
use std::iter;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader, Sym};

use super::{CompiledKernel, Resources};
use crate::error::Result;

const MAX_THREADS: u8 = 0x05;
const REQUIRED_THREADS: u8 = 0x10;
const FRAME_SIZE: u8 = 0x11;
const MIN_STACK_SIZE: u8 = 0x12;
const MAX_REGISTERS: u8 = 0x1b;
const REGISTERS: u8 = 0x2f;
/// Pairs of a kind and an instruction's offset.
const ANNOTATIONS: u8 = 0x55;
const SPILL_OR_REFILL: u32 = 1;

/// In a symbol's `st_other`.
const IS_KERNEL: u8 = 0x10;
/// If a cubin has this section, its kernels' shared memory includes what the driver reserves.
const RESERVED_SECTION: &[u8] = b".nv.shared.reserved.0";
const RESERVED_BYTES: u64 = 1024;

/// One record of a section of attributes.
pub struct Attribute<'a> {
    pub id: u8,
    /// Its value, if it has no payload.
    pub value: u16,
    payload: &'a [u8],
}

impl<'a> Attribute<'a> {
    pub fn all_in(mut section: &'a [u8]) -> impl Iterator<Item = Self> {
        const FORMAT_WITH_PAYLOAD: u8 = 4;
        iter::from_fn(move || {
            let (&[format, id, low, high], rest) = section.split_first_chunk()?;
            let value = u16::from_le_bytes([low, high]);
            let size = if format == FORMAT_WITH_PAYLOAD { value.into() } else { 0 };
            let payload;
            (payload, section) = rest.split_at_checked(size)?;
            Some(Self { id, value, payload })
        })
    }

    fn words(&self) -> impl Iterator<Item = u32> {
        self.payload.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word))
    }
}

pub fn read(file: &[u8]) -> Result<Vec<CompiledKernel>> {
    let sections = FileHeader64::<LE>::parse(file)?.sections(LE, file)?;
    let named = |section| Some((sections.section_name(LE, section).ok()?, section));
    let by_name: HashMap<_, _> = sections.iter().filter_map(named).collect();
    let attributes = |name: &[u8]| {
        let content = by_name.get(name).and_then(|section| section.data(LE, file).ok());
        Attribute::all_in(content.unwrap_or_default())
    };
    let of_symbol = |it: Attribute<'_>| Some(((it.id, it.words().next()?), it.words().nth(1)?));
    let by_symbol: HashMap<_, _> = attributes(b".nv.info").filter_map(of_symbol).collect();
    let reserved = if by_name.contains_key(RESERVED_SECTION) { RESERVED_BYTES } else { 0 };

    let table = sections.symbols(LE, file, elf::SHT_SYMTAB)?;
    let mut kernels = Vec::new();
    for (index, symbol) in table.enumerate() {
        if symbol.st_type() != elf::STT_FUNC || symbol.st_other().0 & IS_KERNEL == 0 {
            continue;
        }
        let name = table.symbol_name(LE, symbol)?;
        let section = |prefix: &[u8]| [prefix, name].concat();
        let figure = |id| by_symbol.get(&(id, index.0 as u32)).copied();
        let own = |id| attributes(&section(b".nv.info.")).find(|it| it.id == id);
        let threads = |id| own(id)?.words().try_fold(1, u32::checked_mul);
        let shared = by_name.get(&*section(b".nv.shared.")).map_or(0, |it| it.sh_size(LE));
        // A recursive kernel has no bound on its stack.
        let stack = figure(MIN_STACK_SIZE).filter(|size| *size < u32::MAX);
        let (vgprs, scratch_bytes) = (figure(REGISTERS), stack.max(figure(FRAME_SIZE)));
        let mut notes = attributes(&section(b".nv.info.")).filter(|it| it.id == ANNOTATIONS);
        // Older compilers do not mark spills. They spill only once all registers are in use.
        let spills = notes.any(|it| it.words().step_by(2).any(|kind| kind == SPILL_OR_REFILL))
            || own(MAX_REGISTERS).is_some_and(|most| vgprs >= Some(most.value.into()));
        let resources = Resources {
            vgprs,
            lds_bytes: shared.saturating_sub(reserved).try_into().ok(),
            scratch_bytes,
            vgpr_spills: scratch_bytes.map(|bytes| if spills { bytes / 4 } else { 0 }),
            workgroup_size: threads(REQUIRED_THREADS),
            max_workgroup_size: threads(MAX_THREADS),
            wave_size: Some(32),
            ..Resources::default()
        };
        kernels.push(CompiledKernel { symbol: String::from_utf8_lossy(name).into(), resources });
    }
    Ok(kernels)
}
