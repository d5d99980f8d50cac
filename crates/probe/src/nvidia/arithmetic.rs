//! Writes the PTX that repeats an [`Instruction`], as [`Arithmetic`] describes it.

use wavetap_profile::Roof;

use super::instructions::{Form, Instruction};
use crate::benchmark::{Arithmetic, operands};

impl Instruction {
    /// Enough independent sums to hide the instruction's latency, and enough steps to hide the loop
    /// overhead.
    fn chains_and_steps(&self) -> (u32, u32) {
        match self.form {
            Form::Vector => (8, 48),
            Form::Warp(_) => (4, 16),
            Form::WarpGroup => (1, 16),
        }
    }

    /// The registers that one instruction adds to.
    fn width(&self) -> u32 {
        match self.form {
            Form::Vector => 1,
            Form::Warp([sums, ..]) => sums,
            Form::WarpGroup => 128,
        }
    }

    fn is_packed(&self) -> bool {
        self.sum.ends_with("x2")
    }

    pub fn work(&self) -> Arithmetic {
        let (chains, steps) = self.chains_and_steps();
        let values = chains * self.width() * if self.is_packed() { 2 } else { 1 };
        Arithmetic { operands: operands(self.roof), values, depth: self.depth, steps }
    }

    /// The body for `kernel.ptx`.
    pub fn body(&self) -> String {
        let (chains, steps) = self.chains_and_steps();
        let registers = chains * self.width();
        let bits = if self.sum.ends_with("64") { 64 } else { 32 };
        let starts: String = (0..registers).map(|register| self.start(register)).collect();
        let ends: String = (0..registers).map(|register| self.add_to_total(register)).collect();
        let pair = match self.roof {
            // The compiler would hoist an integer product of two constants out of the loop.
            Roof::I32 | Roof::I64 => (0..2 * chains)
                .map(|n| format!("{} sum{1}, sum{1}, minus, plus;\n", self.opcode, n % chains))
                .collect(),
            _ => self.step("plus") + &self.step("minus"),
        };
        // If the compiler knew these registers to be equal, it would copy them again for each
        // instruction.
        let copies: String = [("plus", "plus"), ("minus", "minus"), ("ones", "plus")]
            .iter()
            .flat_map(|(name, value)| (0..8).map(move |n| (name, value, n)))
            .zip(1..)
            .map(|((name, value, n), factor)| {
                format!("mad.lo.u{bits} {name}{n}, zero, {factor}, {value};\n")
            })
            .collect();
        let (round, last) = (pair.repeat(steps as usize / 2), self.step("plus"));
        let (setup, open, close) = match self.form {
            Form::WarpGroup => (
                include_str!("matrix_b.ptx"),
                "wgmma.fence.sync.aligned;",
                "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;",
            ),
            _ => ("", "", ""),
        };
        format!(
            ".reg .b{bits} zero, plus, minus, plus<8>, minus<8>, ones<8>, sum<{registers}>;
            .reg .b32 seed, whole, low, high;
            .reg .b16 low_half, high_half;
            cvt.u{bits}.u64 plus, first;
            cvt.u{bits}.u64 minus, second;
            and.b32 seed, thread, 7;
            add.u32 whole, rounds, thread;
            shr.u32 whole, whole, 24;
            cvt.u{bits}.u32 zero, whole;
            {copies}
            {setup}
            {starts}
            again:
            .pragma \"nounroll\";
            {open}\n{round}{close}
            sub.u32 rounds, rounds, 1;
            setp.ne.u32 more, rounds, 0;
            @more bra again;
            {open}\n{last}{close}
            {ends}"
        )
    }

    /// Adds the products of the register `a` and ones to every sum.
    fn step(&self, a: &str) -> String {
        let list = |items: Vec<String>| format!("{{{}}}", items.join(", "));
        let copies =
            |name: &str, count: u32| list((0..count).map(|n| format!("{name}{n}")).collect());
        let (opcode, width) = (&self.opcode, self.width());
        let chain = |chain: u32| {
            let sums = list((0..width).map(|n| format!("sum{}", chain * width + n)).collect());
            match self.form {
                Form::Vector => format!("{opcode} sum{chain}, {a}, plus, sum{chain};\n"),
                Form::Warp([_, in_a, in_b]) => {
                    let (a, b) = (copies(a, in_a), copies("ones", in_b));
                    format!("{opcode} {sums}, {a}, {b}, {sums};\n")
                }
                Form::WarpGroup => {
                    // The signs of A and B, and whether B is transposed, for the types that have
                    // them.
                    let options = match self.roof {
                        Roof::MatrixI8 => "",
                        Roof::MatrixFp16 | Roof::MatrixBf16 => ", 1, 1, 0",
                        _ => ", 1, 1",
                    };
                    format!("{opcode} {sums}, {}, descriptor, accumulate{options};\n", copies(a, 4))
                }
            }
        };
        (0..self.chains_and_steps().0).map(chain).collect()
    }

    fn start(&self, register: u32) -> String {
        let sum = format!("sum{register}");
        match self.sum.strip_suffix("x2") {
            Some(half) => format!(
                "add.u32 whole, seed, {}; cvt.rn.f32.s32 low, whole; cvt.rn.{half}.f32 low_half, low;
                add.u32 whole, whole, 1; cvt.rn.f32.s32 high, whole; cvt.rn.{half}.f32 high_half, high;
                mov.b32 {sum}, {{low_half, high_half}};\n",
                2 * register
            ),
            None => {
                let rounding = if self.sum.starts_with('f') { ".rn" } else { "" };
                format!("add.u32 whole, seed, {register}; cvt{rounding}.{}.s32 {sum}, whole;\n", self.sum)
            }
        }
    }

    fn add_to_total(&self, register: u32) -> String {
        let add = |kind: &str, source: &str| {
            let rounding = if kind.starts_with('f') { ".rzi" } else { "" };
            format!("cvt{rounding}.s32.{kind} whole, {source}; add.u32 total, total, whole;\n")
        };
        let sum = format!("sum{register}");
        match self.sum.strip_suffix("x2") {
            Some(half) => format!(
                "mov.b32 {{low_half, high_half}}, {sum};
                cvt.f32.{half} low, low_half; cvt.f32.{half} high, high_half;\n{}{}",
                add("f32", "low"),
                add("f32", "high")
            ),
            // If only the low half were used, the compiler would optimize the high half away.
            None if self.sum == "s64" => format!(
                "mov.b64 {{low, high}}, {sum}; add.u32 total, total, low; add.u32 total, total, high;\n"
            ),
            None => add(self.sum, &sum),
        }
    }
}
