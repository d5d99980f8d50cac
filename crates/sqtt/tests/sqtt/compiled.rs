//! A kernel that LLVM compiles, and a path that a wave might take through it, from LLVM's listing.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use wavetap_sqtt::Code;
use wavetap_virtual_node::test_tool;

use crate::cases::executable_sections;

pub const LOAD_ADDRESS: u64 = 0x7f12_3450_0000;

const WITH_MATRIX_CORES: &str = "
    %all = call <4 x float> @llvm.amdgcn.mfma.f32.4x4x1f32(float %a, float %b,
        <4 x float> zeroinitializer, i32 0, i32 0, i32 0)
    %c = extractelement <4 x float> %all, i32 0";

pub struct Kernel {
    file: Vec<u8>,
    pub entry: u64,
    /// The mnemonic at each address, and where a branch goes.
    pub listing: BTreeMap<u64, (String, Option<u64>)>,
}

/// An instruction that a wave executes.
#[derive(Clone, Copy)]
pub struct Executed<'a> {
    pub address: u64,
    pub mnemonic: &'a str,
    /// The next address, if it is not that of the next instruction.
    pub goes_to: Option<u64>,
}

impl Kernel {
    pub fn compile(target: &str) -> Option<Self> {
        let (tools, folder) = (test_tool("llvm-22/bin")?, tempfile::tempdir().unwrap());
        let run = |tool, arguments: &str| {
            let mut command = Command::new(tools.join(tool));
            let output = command.args(arguments.split(' ')).current_dir(&folder).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            String::from_utf8(output.stdout).unwrap()
        };
        let body =
            if target.starts_with("gfx9") { WITH_MATRIX_CORES } else { "%c = fmul float %a, %b" };
        let multiply = "define internal float @multiply(float %a, float %b) alwaysinline";
        let source = format!("{}{multiply} {{ {body} ret float %c }}", include_str!("kernel.ll"));
        fs::write(folder.path().join("a.ll"), source).unwrap();
        run("llc", &format!("-mtriple=amdgcn-amd-amdhsa -mcpu={target} -filetype=obj a.ll -o a.o"));

        let (mut entry, mut listing) = (0, BTreeMap::new());
        let hex = |text: &str| u64::from_str_radix(text.trim(), 16).unwrap();
        for line in run("llvm-objdump", "-d a.o").lines() {
            if let Some(address) = line.strip_suffix("<kernel>:") {
                entry = hex(address);
            } else if let Some((text, place)) = line.split_once("//") {
                let offset =
                    place.split_once("<kernel+0x").map(|(_, it)| hex(&it.replace('>', "")));
                let mnemonic = text.split_whitespace().next().unwrap().to_owned();
                let address = hex(place.split_once(':').unwrap().0);
                listing.insert(address, (mnemonic, offset.map(|offset| entry + offset)));
            }
        }
        Some(Self { file: fs::read(folder.path().join("a.o")).unwrap(), entry, listing })
    }

    pub fn code(&self) -> [Code<'_>; 1] {
        [Code {
            id: 1,
            load_address: Some(LOAD_ADDRESS),
            sections: executable_sections(&self.file),
        }]
    }

    /// The path of a wave that runs the loop `rounds` times. The function that it calls is at 0.
    pub fn way(&self, mut rounds: u32) -> Vec<Executed<'_>> {
        let (mut way, mut address, mut caller) = (Vec::new(), self.entry, None);
        loop {
            let (mnemonic, target) = &self.listing[&address];
            let next = self.listing.range(address + 1..).next().map(|(next, _)| *next);
            let goes_to = match &**mnemonic {
                "s_swappc_b64" => {
                    caller = next;
                    Some(0)
                }
                "s_setpc_b64" => caller,
                _ => target.filter(|_| {
                    rounds -= 1;
                    rounds > 0
                }),
            };
            way.push(Executed { address, mnemonic, goes_to });
            if mnemonic == "s_endpgm" {
                return way;
            }
            address = goes_to.or(next).unwrap();
        }
    }
}
