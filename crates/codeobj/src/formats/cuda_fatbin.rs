//! CUDA fat binaries.
//!
//! NVIDIA does not document them. The layout was checked against `cuobjdump` on the output of
//! nvcc and on NVIDIA's libraries.

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHF_EXECINSTR};
use object::read::elf::{FileHeader, SectionHeader};

use super::{check_expanded_size, read_sequence, with_zstd};
use crate::error::{Fault, Result};
use crate::region::{Fields, Region};
use crate::{Bundle, Code, Container, CudaScope, CudaTarget, Entry, Version};

pub const MAGIC: &[u8] = &0xBA55_ED50_u32.to_le_bytes();

/// Kinds of entry.
const PTX: u16 = 1;
const CUBIN: u16 = 2;
const LTO_IR: u16 = 8;

/// Flags of an entry.
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const ARCHITECTURE_SPECIFIC: u64 = 0x10_0000;
const FAMILY_SPECIFIC: u64 = 0x20_0000;

/// A cubin with no kernels takes under 2 KiB, so larger ones need not be opened.
const MAX_EMPTY_CUBIN: u64 = 8 << 10;

/// The fat binaries that fill `section`.
pub fn read_all(section: Region) -> Result<Vec<Bundle>> {
    read_sequence(section, read)
}

/// The entries of the fat binary at the start of `region`, and its size.
fn images(region: Region) -> Result<(Vec<Image>, u64)> {
    const WHAT: &str = "a CUDA fat binary";
    let header = region.header::<16>(WHAT)?;
    let header_size = u64::from(header.u16(6));
    if !header.0.starts_with(MAGIC) || header_size < 16 {
        return Err(Fault::Damaged(format!("{WHAT} should start at byte {}", region.start())));
    }
    let mut rest = region.part(header_size, header.u64(8), WHAT)?;
    let (mut images, size) = (Vec::new(), header_size + rest.len());
    while rest.len() > 0 {
        let image = Image::read(rest)?;
        rest = rest.after(image.payload.start() - rest.start() + image.payload.len());
        images.push(image);
    }
    Ok((images, size))
}

/// Gives `each` the `wanted` entries of the fat binary at the start of `region`.
pub fn expand(
    region: Region,
    wanted: &dyn Fn(&Code) -> bool,
    each: &mut dyn FnMut(&Code, &[u8]),
) -> Result<()> {
    for image in images(region)?.0 {
        let code = image.entry().code;
        if wanted(&code) {
            let damaged = || Fault::Damaged(format!("the code for {code} cannot be expanded"));
            each(&code, &image.content()?.ok_or_else(damaged)?);
        }
    }
    Ok(())
}

/// The fat binary at the start of `region`, and its size.
///
/// nvcc's device link step adds a placeholder to every program, with empty cubins and never any
/// PTX. The program still runs on GPUs that the placeholder does not list.
fn read(region: Region) -> Result<(Bundle, u64)> {
    let (offset, (images, size)) = (region.start(), images(region)?);
    let mut entries = Vec::new();
    let mut largest = None;
    let mut all_are_small_cubins = true;
    for image in images {
        all_are_small_cubins &= image.header.u16(0) == CUBIN && image.size() <= MAX_EMPTY_CUBIN;
        entries.push(image.entry());
        largest = largest.into_iter().chain([image]).max_by_key(Image::size);
    }
    let is_placeholder = match largest.filter(|_| all_are_small_cubins) {
        Some(cubin) => cubin.lacks_instructions()?,
        None => false,
    };
    let bundle = Bundle::new(Container::CudaFatBinary, offset, entries);
    Ok((Bundle { is_placeholder, ..bundle }, size))
}

/// An entry as it is stored.
struct Image<'f> {
    header: Fields<64>,
    payload: Region<'f>,
}

impl<'f> Image<'f> {
    fn read(region: Region<'f>) -> Result<Self> {
        const WHAT: &str = "an entry of a CUDA fat binary";
        let header = region.header(WHAT)?;
        let header_size = u64::from(header.u32(4));
        if header_size < 48 {
            return Err(Fault::Damaged(format!("{WHAT} at byte {} has no header", region.start())));
        }
        Ok(Self { payload: region.part(header_size, header.u64(8), WHAT)?, header })
    }

    fn has(&self, flags: u64) -> bool {
        self.header.u64(40) & flags != 0
    }

    fn entry(&self) -> Entry {
        let scope = match (self.has(ARCHITECTURE_SPECIFIC), self.has(FAMILY_SPECIFIC)) {
            (true, _) => CudaScope::Architecture,
            (_, true) => CudaScope::Family,
            _ => CudaScope::Portable,
        };
        let target = CudaTarget { capability: self.header.u32(28), scope };
        let code = match self.header.u16(0) {
            PTX => Code::Ptx { target, version: Version(self.header.u16(26), self.header.u16(24)) },
            CUBIN => Code::Cubin(target),
            LTO_IR => Code::LtoIr(target),
            kind => Code::Other(format!("kind{kind}_{target}")),
        };
        let start = self.payload.start();
        Entry { code, range: (!self.has(LZ4 | ZSTD)).then(|| start..start + self.payload.len()) }
    }

    /// The decompressed size.
    fn size(&self) -> u64 {
        if self.has(LZ4 | ZSTD) { self.header.u64(56) } else { self.payload.len() }
    }

    /// `None` if it cannot be expanded.
    fn content(&self) -> Result<Option<Vec<u8>>> {
        let size = self.size();
        check_expanded_size(size)?;
        Ok(if self.has(LZ4 | ZSTD) {
            let packed = self.payload.prefix(u64::from(self.header.u32(16)).min(2 * size))?;
            match self.has(LZ4) {
                true => lz4_flex::decompress(&packed, size as usize).ok(),
                false => with_zstd(|context| {
                    let mut cubin = Vec::with_capacity(size as usize);
                    context.decompress(&mut cubin, &packed).is_ok().then_some(cubin)
                }),
            }
        } else {
            Some(self.payload.prefix(size)?)
        })
    }

    fn lacks_instructions(&self) -> Result<bool> {
        Ok(self.content()?.is_some_and(|cubin| has_instructions(&cubin) == Ok(false)))
    }
}

fn has_instructions(cubin: &[u8]) -> object::Result<bool> {
    let sections = FileHeader64::<LE>::parse(cubin)?.section_headers(LE, cubin)?;
    Ok(sections.is_empty() || sections.iter().any(|s| s.sh_flags(LE).0 & SHF_EXECINSTR.0 != 0))
}
