//! Files from real compilers, and agreement with ROCm's own tool.

use std::process::Command;

use wavetap_codeobj::{Code, CodeFile, Container, Version};
use wavetap_virtual_node::system_tool;

use crate::fixtures::*;

/// Debian's rocRAND, or the libraries in `WAVETAP_TEST_LIBRARIES`, separated by colons.
#[test]
fn every_entry_is_where_roc_obj_ls_says() {
    let libraries = std::env::var("WAVETAP_TEST_LIBRARIES");
    let libraries = libraries.as_deref().unwrap_or("/usr/lib/x86_64-linux-gnu/librocrand.so.1");
    for library in libraries.split(':') {
        let Some(library) = system_tool(library) else { return };
        // A line reads `1  hipv4-amdgcn-amd-amdhsa--gfx803  file://PATH#offset=4096&size=100`.
        let listing = stdout(Command::new("roc-obj-ls").arg(&library));
        let expected = listing.lines().filter_map(|line| {
            let (number, rest) = line.split_once(' ')?;
            let target = rest.split_once("amdhsa--")?.1.split_once("file:")?.0.trim();
            Some(format!("{number} {target} {}", rest.split_once('#')?.1))
        });
        let mut found = Vec::new();
        for (number, bundle) in (1..).zip(CodeFile::read(&library, &|_| None).unwrap().bundles) {
            found.extend(bundle.entries.into_iter().map(|entry| {
                let range = entry.range.unwrap();
                let size = range.end - range.start;
                format!("{number} {} offset={}&size={size}", entry.code, range.start)
            }));
        }
        assert!(!found.is_empty());
        assert_eq!(found, expected.collect::<Vec<_>>());
    }
}

#[test]
fn clangs_compressed_bundles_are_read() {
    let bundles = [
        include_bytes!("../data/compressed-v2.bundle").to_vec(),
        include_bytes!("../data/compressed-v3.bundle").to_vec(),
    ];
    let file = read_bytes(&host_object(&[(".hip_fatbin", &linked(&bundles, 4096))])).unwrap();
    assert_eq!(targets(&file), ["gfx10-3-generic gfx90a:xnack+"; 2]);
    for (bundle, version) in file.bundles.iter().zip([2, 3]) {
        assert_eq!(bundle.container, Container::CompressedBundle { version });
        assert!(matches!(bundle.entries[1].code, Code::Amd { version: Some(6), .. }));
    }
}

#[test]
fn nvccs_fat_binary_is_read() {
    let file = read_bytes(include_bytes!("../data/cuda-13.fatbin")).unwrap();
    assert_eq!(targets(&file), ["sm_80 compute_80 sm_90a sm_100f compute_100f"]);
    assert!(!file.bundles[0].is_placeholder);
    assert!(matches!(file.bundles[0].entries[1].code, Code::Ptx { version: Version(9, 0), .. }));
}
