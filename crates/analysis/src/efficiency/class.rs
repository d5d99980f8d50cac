//! Classifies a kernel by its own name and its operator's name.

use serde::{Deserialize, Serialize};
use wavetap_profile::Catalog;

use crate::activity::{Kind, WorkSite};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "KernelClass"))]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Matrix,
    /// Fused attention.
    Attention,
    Convolution,
    /// The same operation on each element.
    Elementwise,
    /// Sums, softmax and normalisation.
    Reduction,
    /// Collectives.
    Communication,
    Other,
}

/// Lowercase substrings of names. The first class that matches wins.
const WORDS: [(Class, &str); 5] = [
    (Class::Attention, "attention attn flash fmha sdpa"),
    (Class::Convolution, "convolution conv2d conv3d _conv_ fprop dgrad wgrad winograd"),
    (
        Class::Matrix,
        "gemm gemv matmul nvjet cijk_ mul_mat ::mm ::bmm addmm baddbmm _scaled_mm triton_tem",
    ),
    (Class::Elementwise, "elementwise triton_poi multi_tensor_apply"),
    (
        Class::Reduction,
        "reduce softmax _norm norm_ layernorm batchnorm rmsnorm triton_red triton_per",
    ),
];

impl Class {
    pub(crate) fn of(site: &WorkSite, catalog: &Catalog) -> Self {
        if site.kind == Kind::Communication {
            return Self::Communication;
        }
        let [operator, kernel] =
            [site.caller.operator, site.kernel()].map(|it| Some(&catalog.names[it?]));
        // Template arguments are tried last, since they name every component of a kernel.
        let names = [operator, kernel.and_then(|it| it.split('<').next()), kernel];
        names.into_iter().flatten().find_map(Self::named).unwrap_or(Self::Other)
    }

    fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        WORDS
            .iter()
            .find(|(_, words)| words.split(' ').any(|word| name.contains(word)))
            .map(|it| it.0)
    }

    /// The name shown in reports.
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Matrix => "matrix products",
            Self::Attention => "attention",
            Self::Convolution => "convolutions",
            Self::Elementwise => "elementwise",
            Self::Reduction => "reductions",
            Self::Communication => "communication",
            Self::Other => "other",
        }
    }
}

/// Whether the name of a library kernel says that it computes in TF32.
pub fn uses_tf32(kernel: &str) -> bool {
    ["tf32", "tensorop", "s1688", "xf32", "_MX_"].iter().any(|word| kernel.contains(word))
}

/// Whether the name of a cuBLAS, CUTLASS, rocBLAS or hipBLASLt kernel says that it multiplies
/// matrices in full FP32.
pub fn is_plain_fp32(kernel: &str) -> bool {
    let tensile_type = kernel.strip_prefix("Cijk_").and_then(|rest| rest.split('_').nth(2));
    let is_fp32 = kernel.contains("sgemm") || kernel.contains("gemm_f32f32_f32f32");
    (is_fp32 || matches!(tensile_type, Some("S" | "SB"))) && !uses_tf32(kernel)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_tell_the_class_and_the_precision() {
        let names = [
            "aten::addmm",
            "Cijk_Ailk_Bljk_HHS_BH_MT128",
            "flash_fwd_kernel",
            "sm90_xmma_fprop_implicit_gemm",
            "stencil",
        ];
        use Class::*;
        assert_eq!(
            names.map(Class::named),
            [Some(Matrix), Some(Matrix), Some(Attention), Some(Convolution), None]
        );
        assert!(
            ["ampere_sgemm_128x64_nn", "Cijk_Ailk_Bljk_SB_MT128x128x16_MI32"]
                .into_iter()
                .all(is_plain_fp32)
        );
        assert!(
            ![
                "sm90_xmma_gemm_f32f32_tf32f32_f32_nn",
                "Cijk_Ailk_Bljk_BBS_BH",
                "Cijk_Ailk_Bljk_S_MX_B"
            ]
            .into_iter()
            .any(is_plain_fp32)
        );
    }
}
