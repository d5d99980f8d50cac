//! One module for each way of storing GPU code. To list a file, all read headers only.

pub mod archive;
pub mod compressed_bundle;
pub mod cuda_fatbin;
pub mod cuda_relinking;
pub mod device_elf;
pub mod elf;
pub mod host_elf;
pub mod kernel_folder;
pub mod kpack;
pub mod offload_bundle;
pub mod offload_images;
pub mod ptx;

use std::cell::RefCell;

use serde::de::DeserializeOwned;
use zstd::zstd_safe::{DCtx, ResetDirective};

use crate::Bundle;
use crate::error::{Fault, Result};
use crate::region::Region;

/// The most entries that one section may list. Compressed tables could otherwise claim far more
/// memory than their file has bytes. The largest vendor libraries list some tens of thousands.
const MAX_ENTRIES: usize = 1_000_000;

/// The size limit for one decompressed bundle or cubin.
const LARGEST_IMAGE: u64 = 4 << 30;

fn check_expanded_size(size: u64) -> Result<()> {
    let refusal = || Fault::Unsupported("it holds GPU code that expands to over 4 GiB".into());
    if size > LARGEST_IMAGE { Err(refusal()) } else { Ok(()) }
}

/// `what` names the bytes in an error.
pub fn from_message_pack<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
    decoder.set_max_depth(16);
    T::deserialize(&mut decoder)
        .map_err(|error| Fault::Damaged(format!("{what} cannot be read ({error})")))
}

/// Reads the bundles that a linker has put one after another. `read_one` gives the bundle at the
/// start of a region and its size, which is never 0. Bundles without entries are left out.
fn read_sequence(
    section: Region,
    read_one: impl Fn(Region) -> Result<(Bundle, u64)>,
) -> Result<Vec<Bundle>> {
    let mut bundles = Vec::new();
    let mut entries = 0;
    let mut rest = section.after_padding()?;
    if rest.len() == 0 && section.len() > 0 {
        let start = section.start();
        return Err(Fault::Damaged(format!("the GPU code at byte {start} is all zeros")));
    }
    while rest.len() > 0 {
        let (bundle, size) = read_one(rest)?;
        entries += bundle.entries.len();
        if entries > MAX_ENTRIES {
            return Err(Fault::Unsupported(format!("more than {MAX_ENTRIES} pieces of GPU code")));
        }
        bundles.extend((!bundle.entries.is_empty()).then_some(bundle));
        rest = rest.after(size).after_padding()?;
    }
    Ok(bundles)
}

/// Lends this thread's zstd context. Making one runs `cpuid`, which traps in a virtual machine and
/// then costs more than the work it is made for.
fn with_zstd<T>(work: impl FnOnce(&mut DCtx<'static>) -> T) -> T {
    thread_local!(static CONTEXT: RefCell<DCtx<'static>> = RefCell::new(DCtx::create()));
    CONTEXT.with_borrow_mut(|context| {
        // The last frame was probably left unfinished. This reset cannot fail.
        let _ = context.reset(ResetDirective::SessionOnly);
        work(context)
    })
}
