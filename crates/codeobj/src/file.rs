//! The GPU code of one file.

use std::path::{Path, PathBuf};

use crate::error::{Fault, Result};
use crate::formats::elf::{Elf, Links};
use crate::formats::{
    archive, compressed_bundle, cuda_fatbin, device_elf, host_elf, kernel_folder, offload_bundle,
    offload_images, ptx,
};
use crate::region::{self, Region};
use crate::{Bundle, Code, Container, Entry, Error, Variables};

/// A file and the GPU code that it holds or refers to.
#[derive(Debug)]
pub struct CodeFile {
    pub path: PathBuf,
    pub kind: FileKind,
    /// Its GPU code, in file order. Most files have none.
    pub bundles: Vec<Bundle>,
    /// What it tells the dynamic loader.
    pub links: Links,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Executable,
    SharedLibrary,
    Object,
    /// A static library.
    Archive,
    /// GPU code with no host code around it.
    DeviceCode,
}

impl CodeFile {
    /// Reads the headers of the file at `path`. `variables` may point to GPU code that is stored in
    /// other files.
    pub fn read(path: &Path, variables: Variables) -> std::result::Result<Self, Error> {
        read(path, variables).map_err(|fault| Error { path: path.to_owned(), fault })
    }

    /// Calls `each` with the bytes of the `wanted` entries of `bundle`. Code that is stored in
    /// other files is left out.
    pub fn expand(
        &self,
        bundle: &Bundle,
        wanted: &dyn Fn(&Code) -> bool,
        each: &mut dyn FnMut(&Code, &[u8]),
    ) -> Result<()> {
        if !bundle.entries.iter().any(|entry| wanted(&entry.code)) {
            return Ok(());
        }
        let file = region::open(&self.path)?;
        let whole = Region::whole(&file)?;
        match bundle.container {
            Container::CudaFatBinary => {
                cuda_fatbin::expand(whole.after(bundle.offset), wanted, each)
            }
            Container::CompressedBundle { .. } => {
                let each =
                    &mut |code: &Code, image: &[u8]| _ = wanted(code).then(|| each(code, image));
                compressed_bundle::expand(whole.after(bundle.offset), each)
            }
            _ => bundle.entries.iter().filter(|entry| wanted(&entry.code)).try_for_each(|entry| {
                let Some(range) = &entry.range else { return Ok(()) };
                each(&entry.code, &whole.after(range.start).prefix(range.end - range.start)?);
                Ok(())
            }),
        }
    }
}

fn read(path: &Path, variables: Variables) -> Result<CodeFile> {
    let file = region::open(path)?;
    let region = Region::whole(&file)?;
    let head = region.prefix(4096)?;
    let bare = |code: Code| {
        let entries = vec![Entry { code, range: Some(0..region.len()) }];
        vec![Bundle::new(Container::Bare, 0, entries)]
    };

    let mut kind = FileKind::DeviceCode;
    let mut links = Links::default();
    let bundles = if let Some(code) = device_elf::read(region)? {
        bare(code)
    } else if head.starts_with(&object::elf::ELFMAG) {
        let elf = Elf::new(region)?;
        links = elf.links()?;
        kind = elf.kind(&links)?;
        let mut bundles = host_elf::read(&elf, path, variables)?;
        bundles.extend(kernel_folder::read(path, &links, variables)?);
        bundles
    } else if archive::MAGICS.iter().any(|magic| head.starts_with(magic)) {
        kind = FileKind::Archive;
        archive::read(region, path, variables)?
    } else if head.starts_with(offload_bundle::MAGIC) || head.starts_with(compressed_bundle::MAGIC)
    {
        offload_bundle::read_all(region)?
    } else if head.starts_with(cuda_fatbin::MAGIC) {
        cuda_fatbin::read_all(region)?
    } else if head.starts_with(offload_images::MAGIC) {
        vec![offload_images::read(region)?]
    } else if head.starts_with(b"#!") {
        return Err(Fault::Script);
    } else {
        bare(ptx::read(&head).ok_or(Fault::UnknownFormat)?)
    };
    Ok(CodeFile { path: path.to_owned(), kind, bundles, links })
}
