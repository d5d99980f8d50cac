//! For tests: runs one thread of the PTX that the benchmarks use, following the PTX ISA manual.
//!
//! All elements of a matrix operand are equal in the benchmarks, so a thread needs no other
//! thread's registers.

use std::collections::HashMap;

use crate::benchmark::FILL_FACTOR;

#[derive(Default)]
pub struct Thread {
    registers: HashMap<String, u64>,
    shared: HashMap<u64, u32>,
    is_in_loop: bool,
    /// The address and the word that it wrote to global memory.
    pub stored: Option<(u64, u32)>,
    pub bytes_in_loop: u64,
    pub operations_in_loop: u64,
    /// The end offset of the furthest data that the thread read.
    pub bytes_reached: u64,
}

/// The bits of a type's exponent and of its fraction, for those narrower than `f32`.
fn fields(kind: &str) -> (u32, u32) {
    match kind {
        "f16" => (5, 10),
        "bf16" => (8, 7),
        "e4m3" => (4, 3),
        _ => panic!("the type {kind}"),
    }
}

fn decode(kind: &str, bits: u64) -> f64 {
    match kind {
        "f64" => f64::from_bits(bits),
        "f32" | "tf32" => f32::from_bits(bits as u32).into(),
        "s8" => (bits as i8).into(),
        "s32" => (bits as i32).into(),
        "u32" => (bits as u32).into(),
        "s64" => bits as i64 as f64,
        _ => {
            let (exponent, fraction) = fields(kind);
            let field = |from: u32, count: u32| (bits >> from & ((1 << count) - 1)) as i32;
            let power = field(fraction, exponent) - ((1 << (exponent - 1)) - 1);
            let size = (1.0 + f64::from(field(0, fraction)) / f64::from(1 << fraction))
                * 2_f64.powi(power);
            let sign = 1 - 2 * field(exponent + fraction, 1);
            if field(0, exponent + fraction) == 0 { 0.0 } else { f64::from(sign) * size }
        }
    }
}

/// `value` must be exactly representable in `kind`.
fn encode(kind: &str, value: f64) -> u64 {
    let bits = match kind {
        "f64" => value.to_bits(),
        "f32" => (value as f32).to_bits().into(),
        "s32" | "u32" => value as i64 as u32 as u64,
        "s64" => value as i64 as u64,
        _ if value == 0.0 => 0,
        _ => {
            let ((exponent, fraction), wide) = (fields(kind), value.abs().to_bits());
            let power = (wide >> 52) + (1 << (exponent - 1)) - 1 - 1023;
            (u64::from(value < 0.0) << exponent | power) << fraction
                | (wide << 12) >> (64 - fraction)
        }
    };
    assert_eq!(decode(kind, bits), value, "as {kind}");
    bits
}

/// Splits at the commas that are not within braces.
fn operands(text: &str) -> Vec<&str> {
    let mut is_inside = false;
    let parts = text.split(|character| {
        is_inside = character == '{' || is_inside && character != '}';
        character == ',' && !is_inside
    });
    parts.map(str::trim).collect()
}

/// The registers of `{a, b}`, or the one of `a`.
fn list(operand: &str) -> Vec<&str> {
    operand.trim_matches(['{', '}']).split(',').map(str::trim).collect()
}

impl Thread {
    pub const DATA: u64 = 1 << 40;
    pub const RESULTS: u64 = 1 << 41;

    pub fn run(ptx: &str, block: u32, thread: u32, rounds: u32, [first, second]: [u64; 2]) -> Self {
        let given = [
            ("data_in", Self::DATA),
            ("results_in", Self::RESULTS),
            ("rounds_in", rounds.into()),
            ("first_in", first),
            ("second_in", second),
            ("%tid.x", thread.into()),
            ("%ctaid.x", block.into()),
            ("staged", 0),
            ("matrix", 0),
        ];
        let registers = given.map(|(name, value)| (name.to_owned(), value)).into();
        let mut this = Self { registers, ..Self::default() };
        let code: String = ptx.lines().flat_map(|line| line.split("//").take(1)).collect();
        let body = code.split_once('{').unwrap().1.replace("again:", "again;");
        let statements: Vec<_> = body.split(';').map(str::trim).collect();
        let mut next = 0;
        loop {
            let (opcode, rest) = statements[next].split_once(' ').unwrap_or((statements[next], ""));
            next += 1;
            match opcode {
                "ret" => return this,
                "again" => this.is_in_loop = true,
                "@more" if this.get("more") != 0 => {
                    next = statements.iter().position(|it| *it == "again").unwrap()
                }
                "@more" => this.is_in_loop = false,
                _ if opcode.starts_with('.') => {}
                _ => this.execute(&opcode.split('.').collect::<Vec<_>>(), &operands(rest)),
            }
        }
    }

    fn get(&self, operand: &str) -> u64 {
        let term = |term: &str| match term.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).unwrap(),
            None => term.parse().unwrap_or_else(|_| *self.registers.get(term).expect(term)),
        };
        operand.trim_matches(['[', ']']).split(" + ").map(term).sum()
    }

    fn set(&mut self, register: &str, value: u64) {
        self.registers.insert(register.to_owned(), value);
    }

    fn count(&mut self, products: u64) {
        self.operations_in_loop += 2 * products * u64::from(self.is_in_loop);
    }

    fn execute(&mut self, opcode: &[&str], at: &[&str]) {
        let kind = opcode[opcode.len() - 1];
        let mask = if kind.ends_with("64") { u64::MAX } else { u32::MAX.into() };
        let source = |n: usize| self.get(at[n]);
        let value = match *opcode {
            ["fence" | "bar", ..] | ["wgmma", "fence" | "commit_group" | "wait_group", ..] => {
                return;
            }
            ["ld" | "st", "global" | "shared", ..] => return self.access(opcode, at),
            ["mma" | "wgmma", ..] => return self.multiply(opcode, at),
            ["mov", "b32" | "b64"] => return self.pack(if kind == "b32" { 16 } else { 32 }, at),
            ["ld", "param", _] | ["cvta", ..] | ["mov", _] | ["cvt", "u64", _] => source(1),
            ["cvt", "u32", _] => source(1) as u32 as u64,
            ["cvt", .., to, from] => encode(to, decode(from, source(1))),
            ["add", _] => source(1).wrapping_add(source(2)) & mask,
            ["sub", _] => source(1).wrapping_sub(source(2)) & mask,
            ["mul", "lo", _] => source(1).wrapping_mul(source(2)) & mask,
            ["mad", "wide", "u32"] => source(1) * source(2) + source(3),
            ["mad", "lo", _] => source(1).wrapping_mul(source(2)).wrapping_add(source(3)) & mask,
            ["rem", "u32"] => source(1) % source(2),
            ["min", "u32"] => source(1).min(source(2)),
            ["and", _] => source(1) & source(2),
            ["or", _] => source(1) | source(2),
            ["shr", _] => source(1) >> source(2),
            ["setp", test, _] => ((source(1) == source(2)) == (test == "eq")).into(),
            ["dp4a", "s32", "s32"] => {
                let product = |byte: u32| {
                    decode("s8", source(1) >> (8 * byte)) * decode("s8", source(2) >> (8 * byte))
                };
                encode("s32", decode("s32", source(3)) + (0..4).map(product).sum::<f64>())
            }
            ["fma", "rn", _] => {
                let (kind, lanes) = kind.strip_suffix("x2").map_or((kind, 1), |half| (half, 2));
                let lane = |lane: u32| {
                    let [a, b, c] = [1, 2, 3].map(|n| decode(kind, source(n) >> (16 * lane)));
                    encode(kind, a * b + c) << (16 * lane)
                };
                (0..lanes).map(lane).sum()
            }
            _ => panic!("the instruction {opcode:?}"),
        };
        self.set(at[0], value);
        self.count(match opcode[0] {
            "dp4a" => 4,
            "fma" | "mad" => 1 + u64::from(kind.ends_with("x2")),
            _ => 0,
        });
    }

    fn pack(&mut self, bits: u32, at: &[&str]) {
        if let [low, high] = list(at[1])[..] {
            return self.set(at[0], self.get(low) | self.get(high) << bits);
        }
        let (whole, halves) = (self.get(at[1]), list(at[0]));
        self.set(halves[0], whole & ((1 << bits) - 1));
        self.set(halves[1], whole >> bits);
    }

    fn access(&mut self, opcode: &[&str], at: &[&str]) {
        let parts = |vector: &str| ["x", "y", "z", "w"].map(|part| format!("{vector}.{part}"));
        match *opcode {
            ["st", "global", "u32"] => {
                self.stored = Some((self.get(at[0]), self.get(at[1]) as u32))
            }
            ["st", "shared", "v2", "b64"] => {
                let wide = list(at[1]).into_iter().map(|register| self.get(register));
                let words: Vec<_> = wide.flat_map(|it| [it as u32, (it >> 32) as u32]).collect();
                self.shared.extend((self.get(at[0])..).step_by(4).zip(words));
            }
            ["st", "shared", "v4", "b32"] => {
                let words = parts(at[1]).map(|part| self.get(&part) as u32);
                self.shared.extend((self.get(at[0])..).step_by(4).zip(words));
            }
            ["ld", space, .., "v4", "b32"] => {
                for (address, part) in (self.get(at[1])..).step_by(4).zip(parts(at[0])) {
                    let word = if space == "shared" {
                        self.shared[&address]
                    } else {
                        self.bytes_reached = self.bytes_reached.max(address + 4 - Self::DATA);
                        (((address - Self::DATA) / 4) as u32).wrapping_mul(FILL_FACTOR)
                    };
                    self.set(&part, word.into());
                }
                self.bytes_in_loop += 16 * u64::from(self.is_in_loop);
            }
            _ => panic!("the access {opcode:?}"),
        }
    }

    fn multiply(&mut self, opcode: &[&str], at: &[&str]) {
        let is_group = opcode[0] == "wgmma";
        let shape = opcode[3 + usize::from(is_group)].split(['m', 'n', 'k']).skip(1);
        let [m, n, k] = shape.map(|size| size.parse().unwrap()).collect::<Vec<u64>>()[..] else {
            panic!()
        };
        let types = &opcode[opcode.len() - if is_group { 3 } else { 4 }..];
        let a = decode(types[1], self.get(list(at[1])[0]));
        let b = match self.shared.values().next().filter(|_| is_group) {
            Some(word) => decode(types[2], (*word).into()),
            None => decode(types[2], self.get(list(at[2])[0])),
        };
        for sum in list(at[0]) {
            self.set(sum, encode(types[0], decode(types[0], self.get(sum)) + k as f64 * a * b));
        }
        // With this shape and type a warp makes four products at once.
        let products = if (m, n, k, types[1]) == (8, 8, 4, "f16") { 4 } else { 1 };
        self.count(products * m * n * k / if is_group { 128 } else { 32 });
    }
}
