//! Clang offload bundles, as `ClangOffloadBundler.rst` defines them.

use std::io::{self, BufReader, Read};

use super::{compressed_bundle, device_elf, read_sequence};
use crate::error::{Fault, Result};
use crate::region::{Fields, Region};
use crate::{AmdTarget, Bundle, Code, Container, CudaTarget, Entry};

pub const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

/// Several times what every processor with every feature would need.
const MAX_ROWS: u64 = 1024;
const MAX_ID_LENGTH: u64 = 256;

/// The plain and compressed bundles that fill `section`.
pub fn read_all(section: Region) -> Result<Vec<Bundle>> {
    read_sequence(section, |region| {
        let compressed = region.prefix(4)? == compressed_bundle::MAGIC;
        if compressed { compressed_bundle::read(region) } else { read(region) }
    })
}

fn read(region: Region) -> Result<(Bundle, u64)> {
    let table = Table::read(&mut BufReader::with_capacity(1024, region.reader()), region.start())?;
    let mut size = table.size;
    let mut entries = Vec::new();
    for row in table.rows.iter().filter(|row| row.size > 0) {
        let what = format!("the code for {}", row.id.escape_debug());
        entries.extend(stored_entry(&row.id, region.part(row.offset, row.size, &what)?)?);
        size = size.max(row.offset + row.size);
    }
    Ok((Bundle::new(Container::OffloadBundle, region.start(), entries), size))
}

/// The list of entries at the start of a bundle.
pub struct Table {
    pub rows: Vec<BundleEntry>,
    /// The bytes that the table takes.
    pub size: u64,
}

pub struct BundleEntry {
    pub id: String,
    /// From the start of the bundle.
    pub offset: u64,
    pub size: u64,
}

impl Table {
    /// Reads no further than the table. `position` is the bundle's file offset, for errors.
    pub fn read(stream: &mut impl Read, position: u64) -> Result<Self> {
        let damaged = |text: &str| Fault::Damaged(format!("the bundle at byte {position} {text}"));
        let mut fill = |bytes: &mut [u8]| {
            stream.read_exact(bytes).map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => damaged("ends within its table of entries"),
                _ => damaged(&format!("cannot be read ({error})")),
            })
        };

        let mut header = Fields([0; 32]);
        fill(&mut header.0)?;
        if !header.0.starts_with(MAGIC) {
            return Err(damaged("does not start as an offload bundle does"));
        }
        let count = header.u64(24);
        if count > MAX_ROWS {
            return Err(damaged(&format!("claims {count} entries, and the limit is {MAX_ROWS}")));
        }
        let mut table = Self { rows: Vec::new(), size: 32 };
        for _ in 0..count {
            let mut row = Fields([0; 24]);
            fill(&mut row.0)?;
            let id_length = row.u64(16);
            if id_length > MAX_ID_LENGTH {
                return Err(damaged(&format!("claims a target name of {id_length} bytes")));
            }
            let mut id = vec![0; id_length as usize];
            fill(&mut id)?;
            let id = String::from_utf8_lossy(&id).into_owned();
            table.rows.push(BundleEntry { id, offset: row.u64(0), size: row.u64(8) });
            table.size += 24 + id_length;
        }
        Ok(table)
    }
}

/// The entry named `id` whose bytes are `payload`, or `None` if it is the host's.
pub fn stored_entry(id: &str, payload: Region) -> Result<Option<Entry>> {
    let Some(mut code) = code_of_id(id) else { return Ok(None) };
    let head = payload.prefix(device_elf::HEADER_SIZE as u64)?;
    match (&mut code, device_elf::amd_code(&head)) {
        // Ids could not state features before version 4, so CLR takes them from the ELF header.
        (_, Some(actual @ Code::Amd { version: Some(3), .. })) => code = actual,
        (Code::Amd { version, .. }, Some(Code::Amd { version: actual, .. })) => *version = actual,
        _ => {}
    }
    Ok(Some(Entry { code, range: Some(payload.start()..payload.start() + payload.len()) }))
}

/// The code that `<kind>-<triple>-<target id>` stands for, or `None` if it is the host's.
pub fn code_of_id(id: &str) -> Option<Code> {
    if id.starts_with("host-") {
        return None;
    }
    // The triple has three fields or four and generic names hold dashes, so no count of dashes
    // finds the target id.
    let from = |prefix| id.find(prefix).map(|dash| &id[dash + 1..]);
    let code = if id.ends_with("-amdgcnspirv") {
        Code::AmdSpirV
    } else if let Some(target) = from("-gfx").and_then(AmdTarget::parse) {
        Code::Amd { target, version: None }
    } else if let Some(target) = from("-sm_").and_then(CudaTarget::parse) {
        Code::Cubin(target)
    } else {
        Code::Other(id.to_owned())
    };
    Some(code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_id_gives_its_target() {
        for (id, target) in [
            ("hipv4-amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-", "gfx90a:sramecc+:xnack-"),
            ("hip-amdgcn-amd-amdhsa-gfx906", "gfx906"),
            ("hipv4-amdgcn-amd-amdhsa-unknown-gfx10-3-generic", "gfx10-3-generic"),
            ("hip-spirv64-amd-amdhsa--amdgcnspirv", "amdgcnspirv"),
            ("hip-spirv64-amd-amdhsa-unknown-amdgcnspirv", "amdgcnspirv"),
            ("openmp-nvptx64-nvidia-cuda-sm_90a", "sm_90a"),
            ("hip-spirv64----generic\x1b", "hip-spirv64----generic\\u{1b}"),
        ] {
            assert_eq!(code_of_id(id).unwrap().to_string(), target);
        }
        assert_eq!(code_of_id("host-x86_64-unknown-linux-gnu-"), None);
    }
}
