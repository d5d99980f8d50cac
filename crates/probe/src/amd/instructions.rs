//! The fastest instruction for each type on each architecture, by the builtins of Clang's
//! `BuiltinsAMDGPU.def`.

use wavetap_profile::Roof;

use crate::benchmark::{Arithmetic, operands};

/// An instruction that adds products of `a` and `b` to `sum`.
pub struct Instruction {
    pub roof: Roof,
    /// The type of a value of `sum`, and how many of them one thread has.
    sum: (&'static str, u32),
    /// The type of `a` and `b`.
    operand: &'static str,
    /// How many products it adds to each value.
    depth: u32,
    expression: String,
    operands: [u64; 2],
}

pub fn of(arch: &str) -> Vec<Instruction> {
    use Roof::*;
    let new = |roof, sum, operand, depth, expression: &str| Instruction {
        roof,
        sum,
        operand,
        depth,
        expression: expression.replace('@', "__builtin_amdgcn_"),
        operands: operands(roof),
    };
    let vector = |roof, sum, operand| new(roof, sum, operand, 1, "a * b + sum");
    let mfma = |roof, operand, depth, name: &str| {
        let sum = match roof {
            MatrixFp64 => ("double", 4),
            MatrixI8 => ("int", 16),
            _ => ("float", 16),
        };
        new(roof, sum, operand, depth, &format!("@mfma_{name}(a, b, sum, 0, 0, 0)"))
    };
    // Scales of constant 0 choose the instruction without scaling. The format is 0 for FP8, 4 for
    // FP4.
    let narrow = |roof, format| {
        let call =
            format!("@mfma_scale_f32_32x32x64_f8f6f4(a, b, sum, {format}, {format}, 0, 0, 0, 0)");
        new(roof, ("float", 16), "Ints8", 64, &call)
    };
    let wmma = |roof, operand, name: &str| match roof {
        MatrixI8 => new(
            roof,
            ("int", 8),
            operand,
            16,
            &format!("@wmma_{name}(true, a, true, b, sum, false)"),
        ),
        _ => new(roof, ("float", 8), operand, 16, &format!("@wmma_{name}(a, b, sum)")),
    };
    let is_rdna = |generation| arch.len() == 7 && arch.starts_with(generation);

    let mut all = vec![
        new(Fp64, ("double", 1), "double", 1, "__builtin_fma(a, b, sum[0])"),
        vector(Fp32, ("float", 2), "Floats2"),
        vector(Fp16, ("_Float16", 2), "Halves2"),
        vector(I64, ("long", 1), "long"),
        vector(I32, ("int", 1), "int"),
    ];
    if is_rdna("gfx11") || is_rdna("gfx12") {
        all.push(new(I8, ("int", 1), "int", 4, "@sudot4(true, a, true, b, sum[0], false)"));
    } else if is_rdna("gfx103")
        || ["gfx906", "gfx908", "gfx90a", "gfx942", "gfx950"].contains(&arch)
    {
        all.push(new(I8, ("int", 1), "int", 4, "@sdot4(a, b, sum[0], false)"));
    }
    let matrix_fp64 = || mfma(MatrixFp64, "double", 4, "f64_16x16x4f64");
    let matrix_fp32 = || mfma(MatrixFp32, "float", 2, "f32_32x32x2f32");
    all.extend(match arch {
        "gfx908" => vec![
            matrix_fp32(),
            mfma(MatrixFp16, "Halves4", 8, "f32_32x32x8f16"),
            mfma(MatrixBf16, "Shorts2", 4, "f32_32x32x4bf16"),
            mfma(MatrixI8, "int", 8, "i32_32x32x8i8"),
        ],
        "gfx90a" => vec![
            matrix_fp64(),
            matrix_fp32(),
            mfma(MatrixFp16, "Halves4", 8, "f32_32x32x8f16"),
            mfma(MatrixBf16, "Shorts4", 8, "f32_32x32x8bf16_1k"),
            mfma(MatrixI8, "int", 8, "i32_32x32x8i8"),
        ],
        "gfx942" => vec![
            matrix_fp64(),
            matrix_fp32(),
            mfma(MatrixTf32, "Floats2", 4, "f32_32x32x4_xf32"),
            mfma(MatrixFp16, "Halves4", 8, "f32_32x32x8f16"),
            mfma(MatrixBf16, "Shorts4", 8, "f32_32x32x8bf16_1k"),
            // Its FP8 is the "FNUZ" kind, whose exponent has a bias of 8.
            Instruction {
                operands: [[0x40; 8], [0xc0; 8]].map(u64::from_le_bytes),
                ..mfma(MatrixFp8, "long", 16, "f32_32x32x16_fp8_fp8")
            },
            mfma(MatrixI8, "long", 16, "i32_32x32x16_i8"),
        ],
        "gfx950" => vec![
            matrix_fp64(),
            matrix_fp32(),
            mfma(MatrixFp16, "Halves8", 16, "f32_32x32x16_f16"),
            mfma(MatrixBf16, "Bfloats8", 16, "f32_32x32x16_bf16"),
            narrow(MatrixFp8, 0),
            narrow(MatrixFp4, 4),
            mfma(MatrixI8, "Ints4", 32, "i32_32x32x32_i8"),
        ],
        _ if is_rdna("gfx110") || is_rdna("gfx115") => vec![
            wmma(MatrixFp16, "Halves16", "f32_16x16x16_f16_w32"),
            wmma(MatrixBf16, "Shorts16", "f32_16x16x16_bf16_w32"),
            wmma(MatrixI8, "Ints4", "i32_16x16x16_iu8_w32"),
        ],
        _ if is_rdna("gfx120") => vec![
            wmma(MatrixFp16, "Halves8", "f32_16x16x16_f16_w32_gfx12"),
            wmma(MatrixBf16, "Shorts8", "f32_16x16x16_bf16_w32_gfx12"),
            wmma(MatrixFp8, "Ints2", "f32_16x16x16_fp8_fp8_w32_gfx12"),
            wmma(MatrixI8, "Ints2", "i32_16x16x16_iu8_w32_gfx12"),
        ],
        _ => Vec::new(),
    });
    all
}

impl Instruction {
    /// The name of its kernel.
    pub fn name(&self) -> &'static str {
        self.roof.word()
    }

    /// Enough independent sums to hide the instruction's latency, and enough steps to hide the loop
    /// overhead.
    fn chains_and_steps(&self) -> (u32, u32) {
        if self.sum.1 > 2 { (2, 16) } else { (8, 32) }
    }

    /// The line of HIP that defines its kernel.
    pub fn definition(&self) -> String {
        let Self { sum: (value, lanes), operand, expression, .. } = self;
        let form = if matches!(self.roof, Roof::I32 | Roof::I64) { "INTEGER" } else { "FUSED" };
        let (name, (chains, steps)) = (self.name(), self.chains_and_steps());
        format!("{form}({name}, {value}, {lanes}, {operand}, {chains}, {steps}, {expression})\n")
    }

    pub fn work(&self) -> Arithmetic {
        let (chains, steps) = self.chains_and_steps();
        Arithmetic {
            operands: self.operands,
            values: chains * self.sum.1,
            depth: self.depth,
            steps,
        }
    }
}
