//! Functions, source lines and text of code that hipcc compiled.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use wavetap_codeobj::{AmdObject, Disassembler, Listing};
use wavetap_virtual_node::{Rocm, shared_data, test_tool};

use crate::fixtures::stdout;

const SOURCE: &str = "#include <hip/hip_runtime.h>
__device__ __forceinline__ float fetch(const float* from, int i) {
    return from[i];
}
__global__ void twice(const float* from, float* to) {
    float value = fetch(from, threadIdx.x);
    to[threadIdx.x] = 2 * value;
}
";

/// As hipcc writes it with `-g`, and with its debug sections compressed.
static COMPILED: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("twice.hip"), SOURCE).unwrap();
    let run = |program, arguments: &str| {
        stdout(Command::new(program).args(arguments.split(' ')).current_dir(&folder));
    };
    run(
        "hipcc",
        "-g -O2 --offload-arch=gfx908 --cuda-device-only --no-gpu-bundle-output -c twice.hip -o plain",
    );
    run("llvm-objcopy-15", "--compress-debug-sections plain packed");
    ["plain", "packed"].map(|name| fs::read(folder.path().join(name)).unwrap())
});

fn compiled() -> Option<&'static [Vec<u8>; 2]> {
    (!Rocm::under_test().is_empty()).then(|| &*COMPILED)
}

fn list(tool: impl Into<OsString>, processor: &str, code: &[u8]) -> Listing {
    let tool = tool.into();
    Disassembler::find(&|_| Some(tool.clone())).list(processor, code, &[0])
}

#[test]
fn a_load_has_its_line_and_the_call_that_it_was_inlined_through() {
    for file in compiled().into_iter().flatten() {
        let object = AmdObject::parse(file).unwrap();
        let [kernel] = &object.functions[..] else { panic!("{:?}", object.functions) };
        assert_eq!((object.processor.as_deref(), &*kernel.name), (Some("gfx908"), "_Z5twicePKfPf"));
        assert_eq!(object.function_at(kernel.address + kernel.size), None);
        let listing = list("llvm-objdump-15", "gfx908", object.code_from(kernel.address).unwrap());
        let lines = |name: &str| {
            let (offset, _) = listing.iter().find(|(_, text)| text.starts_with(name)).unwrap();
            let lines = object.source_lines(&[kernel.address + offset]).unwrap().remove(0);
            assert!(lines.iter().all(|line| line.file.ends_with("/twice.hip")), "{lines:?}");
            lines.iter().map(|line| line.line.unwrap()).collect::<Vec<_>>()
        };
        assert_eq!((lines("global_load"), lines("global_store")), (vec![3, 6], vec![7]));
    }
}

#[test]
fn stripping_takes_the_folder_of_the_source_and_leaves_the_code() {
    let Some([file, _]) = compiled() else { return };
    let mut stripped = file.clone();
    wavetap_codeobj::strip_debug_information(&mut stripped);
    let has_folder = |file: &[u8]| file.windows(5).any(|text| text == b"/.tmp");
    assert!(has_folder(file) && !has_folder(&stripped));
    let names = |file| {
        let object = AmdObject::parse(file).unwrap();
        Vec::from_iter(object.functions.iter().map(|it| it.name.to_string()))
    };
    assert_eq!(names(&stripped), names(file));
}

#[test]
fn comgr_and_llvm_give_the_same_text() {
    let Some([file, _]) = compiled() else { return };
    let object = AmdObject::parse(file).unwrap();
    let code = &object.code[0].bytes[..object.functions[0].size as usize];
    let expected = list("llvm-objdump-15", "gfx908", code);
    assert_eq!(expected.values().last().unwrap(), "s_endpgm");
    assert_eq!(list(Rocm::V5_2_3.library("amd_comgr"), "gfx908", code), expected);
}

#[test]
fn a_tool_that_is_too_old_is_passed_over() {
    let Some(recent) = test_tool("llvm-22/bin") else { return };
    let wait = 0xbfc0_0000_u32.to_le_bytes();
    for old in ["llvm-objdump-15", "libamd_comgr.so.2", "none", "/no/such/program"] {
        assert_eq!(list(old, "gfx1201", &wait), Listing::new(), "{old}");
    }
    let path = std::env::join_paths([Path::new("/usr/bin"), &recent]).unwrap();
    let mut found = Disassembler::find(&|name| (name == "PATH").then(|| path.clone()));
    assert_eq!(found.list("gfx1201", &wait, &[0])[&0], "s_wait_loadcnt 0x0");
    assert!(found.advice("gfx1201").contains("LLVM 19"));
}

#[test]
fn a_file_with_blank_headers_has_code() {
    let case = "data/thread-traces/gfx1201_tg_wave_sync/code_object_id_1.out";
    let Some(path) = shared_data(case) else { return };
    let file = fs::read(path).unwrap();
    let object = AmdObject::parse(&file).unwrap();
    assert_eq!((object.processor, object.functions.len()), (None, 0));
    assert_eq!(object.code[0].address, 0x100);
}

#[test]
fn damage_anywhere_gives_an_error_or_less() {
    let Some([file, _]) = compiled() else { return };
    let address = AmdObject::parse(file).unwrap().functions[0].address;
    let mut refused = 0;
    for at in (0..file.len()).step_by(file.len() / 400) {
        let mut changed = file.clone();
        changed[at] = !changed[at];
        for bytes in [&changed[..], &file[..at]] {
            let lines = AmdObject::parse(bytes).and_then(|object| object.source_lines(&[address]));
            refused += usize::from(lines.is_err());
        }
    }
    assert!(refused >= 400, "{refused}");
}
