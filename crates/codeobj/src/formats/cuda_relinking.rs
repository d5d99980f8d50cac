//! CUDA code that was built with `-rdc`.
//!
//! The device link step writes one fat binary of cubins, with no PTX. The file also keeps the fat
//! binaries that went into it. On a GPU that has no linked cubin, the driver links their PTX.

use std::collections::HashSet;

use super::cuda_fatbin;
use crate::error::Result;
use crate::region::{Fields, Region};
use crate::{Bundle, Code, Container};

/// `FATBINC_LINK_VERSION` in CUDA's `fatbinary_section.h`: the wrapper of a device link's output.
const LINK_VERSION: u32 = 2;
const MAX_WRAPPERS_SIZE: u64 = 16 << 20;

/// Fills [`Bundle::relinks_from`] in the device link's output among `bundles`, whose offsets
/// become addresses by adding `to_address`. `units` holds the input of that link.
pub fn add_ptx(
    bundles: &mut [Bundle],
    to_address: u64,
    units: Region,
    wrappers: Region,
) -> Result<()> {
    let wrappers = wrappers.prefix(MAX_WRAPPERS_SIZE)?;
    let wrappers = wrappers.as_chunks::<24>().0.iter().copied().map(Fields);
    let linked: HashSet<_> =
        wrappers.filter(|it| it.u32(4) == LINK_VERSION).map(|it| it.u64(8)).collect();
    // Some linkers leave the address to a relocation. Then any fat binary may be the output.
    let is_linked = |bundle: &Bundle| {
        linked.contains(&0) || linked.contains(&bundle.offset.wrapping_add(to_address))
    };
    let ptx = ptx_of_all(cuda_fatbin::read_all(units)?);
    for bundle in bundles.iter_mut().filter(|it| it.container == Container::CudaFatBinary) {
        if is_linked(bundle) {
            bundle.relinks_from = ptx.clone();
        }
    }
    Ok(())
}

/// Every translation unit needs PTX that the GPU accepts, so the unit whose PTX supports the fewest
/// GPUs decides.
fn ptx_of_all(units: Vec<Bundle>) -> Vec<Code> {
    const MAX_TARGETS: usize = 64;
    let lists = units.into_iter().filter(|unit| !unit.is_placeholder).map(|unit| {
        let codes = unit.entries.into_iter().map(|entry| entry.code);
        codes.filter(|code| matches!(code, Code::Ptx { .. })).take(MAX_TARGETS).collect::<Vec<_>>()
    });
    lists.max_by_key(|list| (list.is_empty(), list.iter().min().cloned())).unwrap_or_default()
}
