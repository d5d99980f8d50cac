//! ROCm's kpack archives, which hold the code of a file whose wrappers say `HIPK`.
//!
//! The formats and the search are those of rocm-kpack's `runtime/src/loader.cpp`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::from_message_pack;
use super::offload_bundle::code_of_id;
use crate::error::{Fault, Result};
use crate::region::{self, Region};
use crate::{Bundle, Code, Container, Entry, Variables};

const MAGIC: &[u8] = b"KPAK";
const TARGET_PLACEHOLDER: &str = "@GFXARCH@";
const MAX_REFERENCE_SIZE: u64 = 64 << 10;
const MAX_CONTENTS_SIZE: u64 = 64 << 20;

/// What the host file stores in place of its GPU code.
#[derive(Deserialize)]
struct Reference {
    kernel_name: String,
    kpack_search_paths: Vec<String>,
}

/// An archive's table of contents: for each `<file>#<bundle>`, its targets.
#[derive(Deserialize)]
struct Contents {
    toc: BTreeMap<String, BTreeMap<String, IgnoredAny>>,
}

/// The bundles that the installed archives hold for `host`, whose reference is `section`.
/// If there are none, one bundle without entries says where they were looked for.
pub fn read(section: Region, host: &Path, variables: Variables) -> Result<Vec<Bundle>> {
    let reference: Reference = decode(section, MAX_REFERENCE_SIZE, "the kpack reference")?;
    let searched = search_paths(&reference, host, variables)?;

    let mut bundles = BTreeMap::<String, BTreeSet<Code>>::new();
    for archive in searched.iter().flat_map(|pattern| archives(pattern)).collect::<BTreeSet<_>>() {
        let contents = contents(&archive).map_err(|fault| {
            Fault::Unsupported(format!("its GPU code is in {}: {fault}", archive.display()))
        })?;
        for (key, targets) in contents.toc {
            if key.rsplit_once('#').map_or(key.as_str(), |(name, _)| name) == reference.kernel_name
            {
                let codes = targets.keys().filter_map(|id| code_of_id(&format!("kpack-{id}")));
                bundles.entry(key).or_default().extend(codes);
            }
        }
    }
    if bundles.is_empty() {
        bundles.insert(reference.kernel_name, BTreeSet::new());
    }
    let bundle = |codes: BTreeSet<Code>| {
        Bundle::new(
            Container::Kpack { searched: searched.clone() },
            section.start(),
            codes.into_iter().map(Entry::from).collect(),
        )
    };
    Ok(bundles.into_values().map(bundle).collect())
}

fn search_paths(reference: &Reference, host: &Path, variables: Variables) -> Result<Vec<PathBuf>> {
    let listed = |name| -> Vec<PathBuf> {
        let list = variables(name).unwrap_or_default();
        env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect()
    };
    let only = listed("ROCM_KPACK_PATH");
    if !only.is_empty() {
        return Ok(only);
    }
    // HIP finds its host file in /proc/self/maps, where links are resolved.
    let host = fs::canonicalize(host)?;
    let mut paths = listed("ROCM_KPACK_PATH_PREFIX");
    paths.extend(reference.kpack_search_paths.iter().map(|path| host.with_file_name(path)));
    Ok(paths)
}

/// The files that `pattern` names, for any target.
fn archives(pattern: &Path) -> Vec<PathBuf> {
    let mut folder = PathBuf::new();
    let mut components = pattern.components();
    while let Some(component) = components.next() {
        let name = component.as_os_str().to_string_lossy();
        let Some((before, after)) = name.split_once(TARGET_PLACEHOLDER) else {
            folder.push(component);
            continue;
        };
        let found = fs::read_dir(&folder).into_iter().flatten().flatten().filter(|entry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            let target = name.strip_prefix(before).and_then(|name| name.strip_suffix(after));
            target.is_some_and(|target| target.starts_with("gfx"))
        });
        let paths =
            found.map(|entry| entry.path().components().chain(components.clone()).collect());
        return paths.filter(|path: &PathBuf| path.is_file()).collect();
    }
    folder.is_file().then_some(folder).into_iter().collect()
}

fn contents(archive: &Path) -> Result<Contents> {
    let file = region::open(archive)?;
    let archive = Region::whole(&file)?;
    let header = archive.header::<16>("the kpack header")?;
    if !header.0.starts_with(MAGIC) {
        return Err(Fault::Damaged("it does not start as a kpack archive does".into()));
    }
    decode(archive.after(header.u64(8)), MAX_CONTENTS_SIZE, "the table of contents")
}

fn decode<T: DeserializeOwned>(region: Region, limit: u64, what: &str) -> Result<T> {
    from_message_pack(&region.prefix(limit)?, what)
}
