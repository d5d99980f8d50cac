//! What a GPU reaches in benchmarks: the roofs of its roofline.

use wavetap_topology::HipOrdinal;

use crate::GpuId;

/// One benchmark result that came with a profile.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ceiling {
    /// The GPU that the ceiling applies to.
    pub gpu: GpuId,
    pub roof: Roof,
    /// The mean, in the unit of [`Roof::unit`].
    pub value: f64,
    /// The HIP device that the benchmark ran on.
    pub hip: Option<HipOrdinal>,
    /// Whether that device is `gpu` itself.
    pub basis: Basis,
    /// The file and how its row was chosen, as a phrase.
    pub source: String,
}

words! {
    /// Where a GPU's ceiling comes from, most reliable first.
    Basis {
        /// A benchmark of the GPU itself.
        #[default]
        Own = "own",
        /// A benchmark of a GPU of the same model.
        SameModel = "same_model",
        /// The vendor's peak figure.
        DataSheet = "data_sheet",
    }
}

words! {
    /// A limit of a GPU, in 10^9 bytes or operations per second. Data types without `Matrix` are
    /// those of the vector units.
    Roof {
        /// Device memory, of whatever technology.
        #[default]
        Hbm = "hbm_gbps",
        /// The cache between L2 and memory: AMD's Infinity Cache.
        Llc = "llc_gbps",
        L2 = "l2_gbps",
        L1 = "l1_gbps",
        /// LDS, or shared memory.
        Lds = "lds_gbps",
        Fp64 = "fp64_gflops",
        Fp32 = "fp32_gflops",
        Fp16 = "fp16_gflops",
        Bf16 = "bf16_gflops",
        Fp8 = "fp8_gflops",
        I64 = "i64_gops",
        I32 = "i32_gops",
        I8 = "i8_gops",
        MatrixFp64 = "matrix_fp64_gflops",
        MatrixFp32 = "matrix_fp32_gflops",
        MatrixTf32 = "matrix_tf32_gflops",
        MatrixFp16 = "matrix_fp16_gflops",
        MatrixBf16 = "matrix_bf16_gflops",
        MatrixFp8 = "matrix_fp8_gflops",
        MatrixFp6 = "matrix_fp6_gflops",
        MatrixFp4 = "matrix_fp4_gflops",
        MatrixI8 = "matrix_i8_gops",
    }
}

impl Roof {
    pub fn is_bandwidth(self) -> bool {
        self <= Self::Lds
    }

    pub fn is_integer(self) -> bool {
        self.word().ends_with("_gops")
    }

    pub fn is_matrix(self) -> bool {
        self >= Self::MatrixFp64
    }

    pub fn unit(self) -> &'static str {
        match self {
            _ if self.is_bandwidth() => "GB/s",
            _ if self.is_integer() => "GOP/s",
            _ => "GFLOP/s",
        }
    }

    /// The name for display: `HBM`, `FP64`, `matrix BF16`.
    pub fn label(self) -> String {
        let name = self.word().rsplit_once('_').map_or(self.word(), |(name, _)| name);
        match name.strip_prefix("matrix_") {
            Some(data_type) => format!("matrix {}", data_type.to_uppercase()),
            None => name.to_uppercase(),
        }
    }
}
