//! Runs `llvm-objdump` on a piece of code, wrapped in an ELF file of its own.
//!
//! That way it need not read the rest of a large code object, or the headers of a hand-packed one.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use object::elf;

use super::Listing;
use crate::target::amd_processors;

/// `None` if the program cannot be run, or does not know the processor.
pub fn list(program: &Path, processor: &str, code: &[u8]) -> Option<Listing> {
    let file = wrapped(code, amd_processors::machine(processor)?);
    let mut child = Command::new(program)
        .args(["--disassemble", "--disassemble-zeroes", &format!("--mcpu={processor}"), "-"])
        // An old release aborts on an unknown processor. Suppress its crash report.
        .env("LLVM_DISABLE_SYMBOLIZATION", "1")
        .env("LLVM_DISABLE_CRASH_REPORT", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .ok()?;
    let mut input = child.stdin.take()?;
    let output = std::thread::scope(|scope| {
        scope.spawn(move || input.write_all(&file));
        child.wait_with_output().ok()
    })?;
    let is_guess = String::from_utf8_lossy(&output.stderr).contains("not a recognized processor");
    (!is_guess).then(|| String::from_utf8_lossy(&output.stdout).lines().filter_map(entry).collect())
}

/// From `s_branch 58    // 000000000014: BF82003A <.text+0x100>`.
fn entry(line: &str) -> Option<(u64, String)> {
    let (text, comment) = line.split_once("//")?;
    let offset = u64::from_str_radix(comment.split_once(':')?.0.trim(), 16).ok()?;
    let text = text.trim();
    // An instruction that it cannot decode is printed as `.long 0x…` or `<unknown>`.
    text.starts_with(|first: char| first.is_ascii_alphabetic()).then(|| (offset, text.to_owned()))
}

/// A file with `code` as its `.text`, laid out as in the System V ABI, "Object Files".
fn wrapped(code: &[u8], machine: u8) -> Vec<u8> {
    const NAMES: &[u8; 24] = b"\0.text\0.shstrtab\0\0\0\0\0\0\0\0";
    const HEADER: u16 = 64;
    let names_at = u64::from(HEADER) * 4;
    let mut file = b"\x7fELF\x02\x01\x01\x40\x02\0\0\0\0\0\0\0".to_vec();
    file.extend([elf::ET_REL.0, elf::EM_AMDGPU.0].map(u16::to_le_bytes).concat());
    file.extend(1_u32.to_le_bytes());
    file.extend([0, 0, u64::from(HEADER)].map(u64::to_le_bytes).concat());
    file.extend(u32::from(machine).to_le_bytes());
    file.extend([HEADER, 0, 0, HEADER, 3, 2].map(u16::to_le_bytes).concat());
    let executable = elf::SHF_ALLOC.0 | elf::SHF_EXECINSTR.0;
    let sections = [
        (0, elf::SHT_NULL, 0, 0, 0),
        (1, elf::SHT_PROGBITS, executable, names_at + NAMES.len() as u64, code.len()),
        (7, elf::SHT_STRTAB, 0, names_at, NAMES.len()),
    ];
    for (name, kind, flags, offset, size) in sections {
        file.extend([name, kind.0].map(u32::to_le_bytes).concat());
        file.extend([flags, 0, offset, size as u64, 0, 1, 0].map(u64::to_le_bytes).concat());
    }
    [&file, &NAMES[..], code].concat()
}
