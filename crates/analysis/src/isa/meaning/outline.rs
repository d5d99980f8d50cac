//! As much of an AMD instruction's text as the analysis needs, from its machine code alone.
//!
//! Fields and opcodes are those of the chapter "Microcode Formats" in AMD's manuals.

use super::Family::{self, Gfx9, Gfx10, Gfx11, Gfx12};
use super::Operation;

fn bits(word: u64, low: u32, high: u32) -> u32 {
    (word >> low) as u32 & (u32::MAX >> (31 - (high - low)))
}

/// `…` stands for what is left out.
pub fn of(family: Family, code: u64) -> String {
    if let Some((space, op, returns)) = vector_memory(family, code) {
        return memory(family, space, op, returns);
    }
    let field = |low, high| bits(code, low, high);
    let name = match (family, field(26, 31)) {
        (_, 0x20..=0x2f) => return scalar(family, code),
        (Gfx9, 0x30) | (Gfx10 | Gfx11 | Gfx12, 0x3d) => "s_load",
        (Gfx9, 0x31) | (Gfx10 | Gfx11 | Gfx12, 0x3e) => "exp",
        (Gfx9, 0x34) if field(23, 25) == 7 && is_mfma(field(16, 22)) => "v_mfma",
        (Gfx11 | Gfx12, 0x33) if field(24, 25) == 0 && field(16, 22) >= 0x40 => "v_wmma",
        (Gfx11 | Gfx12, 0x33) if field(24, 25) == 2 => "lds_",
        (_, 0x36) => "ds_",
        (Gfx12, 0x39) => "image_sample",
        (Gfx9 | Gfx10 | Gfx11, 0x3c) | (Gfx12, 0x34) => "image_",
        _ => "v_",
    };
    format!("{name}…")
}

/// `op` is a VOP3P opcode. The gap at 0x58 and 0x59 is the two accumulator moves.
fn is_mfma(op: u32) -> bool {
    matches!(op, 0x2c..=0x2e | 0x35..=0x57 | 0x5a..)
}

/// Decodes a load, a store or an atomic into its address space, its opcode and whether it returns a
/// value.
fn vector_memory(family: Family, code: u64) -> Option<(&'static str, u32, u32)> {
    let field = |low, high| bits(code, low, high);
    let segment = |low| ["flat", "scratch", "global", "global"][field(low, low + 1) as usize];
    Some(match (family, field(26, 31)) {
        (Gfx9 | Gfx10, 0x37) => (segment(14), field(18, 24), field(16, 16)),
        (Gfx11, 0x37) => (segment(16), field(18, 24), field(14, 14)),
        (Gfx12, 0x3b) => (segment(24), field(14, 21), field(52, 52)),
        (Gfx9 | Gfx10, 0x38) => ("buffer", field(18, 24), field(14, 14)),
        (Gfx11, 0x38) => ("buffer", field(18, 25), field(14, 14)),
        // The upper half of the opcodes is typed, with loads and stores at the same offsets.
        (Gfx12, 0x31) => ("buffer", field(14, 20), field(52, 52)),
        (Gfx9 | Gfx11, 0x3a) => ("tbuffer", field(15, 17), 0),
        (Gfx10, 0x3a) => ("tbuffer", field(16, 18), 0),
        _ => return None,
    })
}

/// Recognizes only plain loads, and no arithmetic.
pub fn operation(family: Family, code: u64) -> Operation {
    let Some((space, op, _)) = vector_memory(family, code) else { return Operation::default() };
    let (first, sizes) = match family {
        Gfx10 => (8, [1, 1, 2, 2, 4, 8, 16, 12]),
        _ => (16, [1, 1, 2, 2, 4, 8, 12, 16]),
    };
    let bytes = op.checked_sub(first).and_then(|at| sizes.get(at as usize)).copied();
    Operation { bytes, is_scratch: space == "scratch", is_fp64: false }
}

fn memory(family: Family, space: &str, op: u32, returns: u32) -> String {
    let is_buffer = space.ends_with("buffer");
    let action = match (family, op) {
        (Gfx10, 23) => "store",
        (Gfx10, 8..=15) => "load",
        (_, 4..=7 | 12..=15 | 24..=29) | (Gfx9 | Gfx10, 30 | 31) | (Gfx11 | Gfx12, 36 | 37) => {
            "store"
        }
        (_, 39) if is_buffer => "store",
        (Gfx11 | Gfx12, 41) => "store",
        (Gfx9, 40 | 62 | 63) if is_buffer => "wb",
        (Gfx10, 113 | 114) | (Gfx11, 43 | 44) if is_buffer => "gl",
        (Gfx12, 44 | 79) => "wb",
        (Gfx12, 83 | 87 | 88) if !is_buffer => "load",
        (Gfx9, 125 | 126) if !is_buffer => "load",
        (Gfx9, 64..) | (Gfx10, 48..) | (Gfx11 | Gfx12, 51..) => "atomic",
        _ => "load",
    };
    let modifier = if action == "atomic" && returns == 1 { " glc" } else { "" };
    format!("{space}_{action}…{modifier}")
}

fn scalar(family: Family, code: u64) -> String {
    let (field, old) = (|low, high| bits(code, low, high), family <= Gfx10);
    let constant = field(0, 15);
    let name = match (family, field(23, 29), field(8, 15)) {
        (_, 0x7f, _) => return program_control(family, field(16, 22), constant),
        (Gfx9, 0x7d, 29) | (Gfx10, 0x7d, 32) | (Gfx11 | Gfx12, 0x7d, 72) => "s_setpc",
        (Gfx9, 0x7d, 30) | (Gfx10, 0x7d, 33) | (Gfx11 | Gfx12, 0x7d, 73) => "s_swappc",
        (Gfx11 | Gfx12, 0x7d, 76 | 77) => "s_sendmsg",
        (Gfx12, 0x7d, 78 | 79) => "s_barrier_signal",
        (Gfx9, 0x70, _) => return format!("s_cbranch_i_fork null, {constant}"),
        (Gfx9, 0x75, _) | (Gfx10, 0x76, _) | (Gfx11 | Gfx12, 0x74, _) => "s_call",
        (Gfx10, op @ 0x77..=0x7a, _) | (Gfx11, op @ 0x78..=0x7b, _) => {
            let place = op - if old { 0x77 } else { 0x78 };
            let counter = ["vscnt", "vmcnt", "expcnt", "lgkmcnt"][place as usize];
            return format!("s_waitcnt_{counter} null, {constant:#x}");
        }
        _ => "s_",
    };
    format!("{name}…")
}

fn program_control(family: Family, op: u32, constant: u32) -> String {
    const SPLIT: [&str; 10] = [
        "loadcnt",
        "storecnt",
        "samplecnt",
        "bvhcnt",
        "expcnt",
        "xcnt",
        "dscnt",
        "kmcnt",
        "loadcnt_dscnt",
        "storecnt_dscnt",
    ];
    match (family <= Gfx10, op) {
        (_, 0) => format!("s_nop {constant}"),
        (true, 14) | (false, 3) => format!("s_sleep {constant}"),
        (true, 35) | (false, 8) => "s_wait_alu…".into(),
        (false, 7) => "s_delay_alu…".into(),
        (true, 1 | 27 | 30) | (false, 48..=50) => "s_endpgm".into(),
        (true, 2) | (false, 32) => format!("s_branch {constant}"),
        (true, 4..=9 | 23..=26) | (false, 33..=42) => format!("s_cbranch… {constant}"),
        (true, 10) | (false, 61) => "s_barrier".into(),
        (false, 21) => "s_barrier_leave".into(),
        (false, 20) => "s_barrier_wait…".into(),
        (true, 16 | 17) | (false, 54 | 55) => "s_sendmsg…".into(),
        (true, 12) | (false, 9) => format!("s_waitcnt {}", counts(family, constant)),
        (true, 34) | (false, 10 | 11) => "s_wait…".into(),
        (false, 64..=73) => format!("s_wait_{} {constant:#x}", SPLIT[op as usize - 64]),
        _ => "s_…".into(),
    }
}

/// The operand of `s_waitcnt`. A field of all ones waits for nothing.
pub fn counts(family: Family, packed: u32) -> String {
    let field = |low, high| bits(packed.into(), low, high);
    let (vm, export, lgkm) = match family {
        Gfx9 => (field(0, 3) | field(14, 15) << 4, field(4, 6), (field(8, 11), 15)),
        Gfx10 => (field(0, 3) | field(14, 15) << 4, field(4, 6), (field(8, 13), 63)),
        _ => (field(10, 15), field(0, 2), (field(4, 9), 63)),
    };
    let all = [("vmcnt", (vm, 63)), ("expcnt", (export, 7)), ("lgkmcnt", lgkm)];
    let waited = all.iter().filter(|(_, (count, most))| count < most);
    waited.map(|(name, (count, _))| format!("{name}({count})")).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use wavetap_codeobj::Disassembler;

    use super::super::amd::meaning;
    use super::super::operation::of_amd;
    use super::*;

    /// Every opcode of the formats that contain loads, stores, waits and branches.
    fn candidates(family: Family) -> Vec<u64> {
        let ops = |format: u64, shift: u32| (0..128).map(move |op| format | op << shift);
        let mut all: Vec<u64> = ops(0xbf80_0000, 16).chain(ops(0xbf80_0f71, 16)).collect();
        all.extend(
            (0..29)
                .map(|op| 0xb000_0003 | op << 23 | if family == Gfx11 { 0x7c } else { 0x7d } << 16),
        );
        let off = if family == Gfx11 { 0x7c } else { 0x7d } << 48;
        match family {
            Gfx9 => all.extend(ops(0xdc00_8000 | 0x7f << 48, 18).chain(ops(0xe000_0000, 18))),
            Gfx10 => all.extend(ops(0xdc00_8000 | off, 18).chain(ops(0xe000_0000, 18))),
            Gfx11 => all.extend(ops(0xdc02_0000 | off, 18).chain(ops(0xe000_0000, 18))),
            _ => all.extend(ops(0xee00_007c, 14).chain(ops(0xc400_007c | 1 << 55, 14))),
        }
        all.extend(ops(
            if family == Gfx9 { 0x0402_0100_d380_0000 } else { 0x1c02_0100_cc00_4000 },
            16,
        ));
        all
    }

    #[test]
    fn machine_code_means_what_llvm_makes_of_it() {
        let Some(objdump) = wavetap_virtual_node::test_tool("llvm-22/bin/llvm-objdump") else {
            return;
        };
        let mut llvm = Disassembler::find(&|_| Some(objdump.clone().into()));
        let targets = [
            (Gfx9, "gfx908"),
            (Gfx9, "gfx950"),
            (Gfx10, "gfx1030"),
            (Gfx11, "gfx1100"),
            (Gfx12, "gfx1201"),
        ];
        let mut wrong = Vec::new();
        for (family, processor) in targets {
            let all = candidates(family);
            // The `s_nop`s resynchronize the disassembler after an unknown opcode.
            let padded = |code: &u64| [*code, 0xbf80_0000_0000_0000, 0xbf80_0000_bf80_0000];
            let bytes: Vec<_> = all.iter().flat_map(padded).flat_map(u64::to_le_bytes).collect();
            let listing = llvm.list(processor, &bytes, &[0]);
            let known =
                all.iter().zip(0..).filter_map(|(code, n)| Some((code, listing.get(&(24 * n))?)));
            let known: Vec<_> = known.collect();
            assert!(known.len() > 150, "{processor}: {}", known.len());
            for (code, text) in known {
                let outline = of(family, *code);
                let bytes = operation(family, *code).bytes;
                if meaning(family, &outline, Some(0)) != meaning(family, text, Some(0))
                    || bytes.is_some() && bytes != of_amd(text).bytes
                {
                    wrong.push(format!("{processor} {code:#x}: {text} / {outline}"));
                }
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }
}
