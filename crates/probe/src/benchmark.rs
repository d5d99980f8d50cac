//! The vendor-independent description of a benchmark, and the sizes of the memory benchmarks.
//!
//! Every kernel takes `(data, results, rounds, first, second)` and has each thread write one word
//! of `results`.

use std::collections::BTreeMap;
use std::rc::Rc;

use wavetap_profile::Roof;

/// Threads in a block.
pub const THREADS: u32 = 256;
/// What a block reads in one round: 16 bytes for each thread, twice. It fits every L1 cache.
pub const TILE_BYTES: u64 = 8192;
/// Word `i` of the data is `i` times this, so that all words differ and the data cannot be
/// compressed.
pub const FILL_FACTOR: u32 = 0x9e37_79b1;

/// The benchmarks for one GPU.
pub struct Suite {
    /// The kernel that fills the data, a word for each thread.
    pub fill: Kernel,
    /// A roof with several benchmarks gets the best result.
    pub benchmarks: Vec<Benchmark>,
    /// The roofs that no benchmark can reach, each with the reason.
    pub missing: BTreeMap<Roof, String>,
}

#[derive(Clone)]
pub struct Kernel {
    /// A code object, or PTX that ends in a NUL.
    pub image: Rc<[u8]>,
    pub name: String,
}

pub struct Benchmark {
    pub roof: Roof,
    pub kernel: Kernel,
    pub blocks: u32,
    pub rounds: u32,
    pub work: Work,
}

#[derive(Clone, Copy)]
pub enum Work {
    Read(Sweep),
    Arithmetic(Arithmetic),
}

/// In round `r`, block `b` adds up tile `(b + r * stride) % tiles`.
#[derive(Clone, Copy)]
pub struct Sweep {
    pub tiles: u32,
    /// Less than `tiles`.
    pub stride: u32,
}

/// A thread's values start at `thread % 8` plus their index. Each round adds products of 1 and 1 to
/// them and subtracts as many, which is exact in every type. One more step follows the last round.
#[derive(Clone, Copy)]
pub struct Arithmetic {
    /// The bit patterns of 1 and -1, repeated to fill 64 bits.
    pub operands: [u64; 2],
    /// How many values a thread has.
    pub values: u32,
    /// How many products a step adds to each value: 1, or the inner dimension of a matrix product.
    pub depth: u32,
    /// Steps in a round.
    pub steps: u32,
}

/// The bit patterns of 1 and -1 in a roof's data type, repeated to fill 64 bits.
pub fn operands(roof: Roof) -> [u64; 2] {
    let (bits, one, minus_one) = match roof {
        Roof::Fp64 | Roof::MatrixFp64 => (64, 1_f64.to_bits(), (-1_f64).to_bits()),
        Roof::Fp32 | Roof::MatrixFp32 | Roof::MatrixTf32 => (32, 0x3f80_0000, 0xbf80_0000),
        Roof::Fp16 | Roof::MatrixFp16 => (16, 0x3c00, 0xbc00),
        Roof::Bf16 | Roof::MatrixBf16 => (16, 0x3f80, 0xbf80),
        // E4M3 and E2M1 of the Open Compute Project's formats.
        Roof::Fp8 | Roof::MatrixFp8 => (8, 0x38, 0xb8),
        Roof::MatrixFp4 => (4, 0x2, 0xa),
        Roof::I8 | Roof::MatrixI8 => (8, 1, 0xff),
        Roof::I32 => (32, 1, 0xffff_ffff),
        _ => (64, 1, u64::MAX),
    };
    [one, minus_one].map(|value| (0..64).step_by(bits).map(|shift| value << shift).sum())
}

/// The GPU properties that determine the sizes of the benchmarks.
#[derive(Clone, Copy)]
pub struct Shape {
    /// As the runtime counts them: on RDNA, pairs of compute units.
    pub processors: u32,
    pub l2_bytes: u64,
    pub free_bytes: u64,
}

impl Benchmark {
    /// A compute-bound benchmark. A launch takes about a millisecond at the full rate.
    pub fn arithmetic(roof: Roof, kernel: Kernel, shape: Shape, work: Arithmetic) -> Self {
        let rounds = ((1 << 20) / (work.values * work.depth * work.steps)).clamp(16, 128);
        Self { roof, kernel, blocks: shape.processors * 32, rounds, work: Work::Arithmetic(work) }
    }

    /// The memory benchmarks. `l2_span` bytes fit in L2, and `llc_span` bytes in the last-level
    /// cache.
    pub fn reads(
        shape: Shape,
        l2_span: u64,
        llc_span: Option<u64>,
        kernel: impl Fn(Roof) -> Kernel,
    ) -> Vec<Self> {
        let read = |roof, blocks, rounds: u32, tiles, stride| {
            let work = Work::Read(Sweep { tiles, stride: stride % tiles });
            Self { roof, kernel: kernel(roof), blocks, rounds, work }
        };
        let tiles_in = |bytes: u64| (bytes / TILE_BYTES) as u32;
        // The blocks that run at once. With this as the stride, no two blocks read the same tile.
        let resident = shape.processors * 8;
        let mut all = Vec::new();

        // Every tile is read once, by many short blocks or by few long ones.
        let span = (shape.free_bytes / 2).min(4 << 30);
        for blocks in [tiles_in(span) / 32, resident] {
            let rounds = tiles_in(span) / blocks.max(1) / 4 * 4;
            if span >= 8 * llc_span.unwrap_or(shape.l2_bytes) && rounds > 0 {
                all.push(read(Roof::Hbm, blocks, rounds, blocks * rounds, blocks));
            }
        }
        if let Some(bytes) = llc_span.filter(|bytes| *bytes <= span) {
            let tiles = tiles_in(bytes).next_multiple_of(resident);
            all.push(read(Roof::Llc, resident, 512, tiles, resident));
        }
        // A block goes through all tiles before it sees one again, so L1 does not serve it.
        let tiles = tiles_in(l2_span).next_multiple_of(2);
        if tiles >= 16 {
            all.push(read(Roof::L2, resident, 1024, tiles, tiles - 1));
        }
        all.extend([Roof::L1, Roof::Lds].map(|roof| read(roof, resident * 2, 2048, 1, 0)));
        all
    }

    /// The kernel arguments `first` and `second`.
    pub fn arguments(&self) -> [u64; 2] {
        match self.work {
            Work::Read(Sweep { tiles, stride }) => [tiles.into(), stride.into()],
            Work::Arithmetic(arithmetic) => arithmetic.operands,
        }
    }

    /// How much of the data it reads.
    pub fn data_bytes(&self) -> u64 {
        match self.work {
            Work::Read(sweep) => u64::from(sweep.tiles) * TILE_BYTES,
            Work::Arithmetic(_) => 0,
        }
    }

    /// The bytes or operations of a launch. A multiply-add counts as two operations.
    pub fn amount(&self) -> f64 {
        let in_round = match self.work {
            Work::Read(_) => TILE_BYTES as f64,
            Work::Arithmetic(it) => f64::from(THREADS * it.values * it.depth * it.steps) * 2.0,
        };
        in_round * f64::from(self.rounds) * f64::from(self.blocks)
    }

    /// What the threads of a block must write.
    pub fn answers(&self, block: u32) -> impl Iterator<Item = u32> {
        let (work, rounds) = (self.work, self.rounds);
        let tile_sum = match work {
            Work::Read(Sweep { tiles, stride }) => (0..u64::from(rounds))
                .map(|round| (u64::from(block) + round * u64::from(stride)) % u64::from(tiles))
                .sum(),
            Work::Arithmetic(_) => 0,
        };
        (0..THREADS).map(move |thread| match work {
            Work::Read(_) => {
                // Four words from `4 * thread`, and four more half a tile on.
                let tile_words = TILE_BYTES / 4;
                let in_tile = 8 * 4 * u64::from(thread) + 2 * 6 + 4 * (tile_words / 2);
                let indices = 8 * tile_words * tile_sum + u64::from(rounds) * in_tile;
                (indices as u32).wrapping_mul(FILL_FACTOR)
            }
            Work::Arithmetic(Arithmetic { values, depth, .. }) => {
                values * (thread % 8 + depth) + values * (values - 1) / 2
            }
        })
    }
}
