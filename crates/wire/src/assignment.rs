//! What the recorder wants measured in one run of the program.
//!
//! It is a file beside the logs, since a list of kernels can outgrow the environment.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::log::encoding::{Field, structures};
use crate::log::{Device, Real};

structures! {
    /// Which dispatches to measure, and how.
    Assignment {
        /// GPUs that are not listed are left alone.
        tasks: Vec<Task>,
        /// The symbols of the kernels to measure, sorted and without `.kd`. `None` for all.
        kernels: Option<Vec<String>>,
        /// Which dispatches of each kernel on each GPU to measure, counted from 0. Empty for all.
        occurrences: Vec<Range<u64>>,
        /// Which of all the dispatches of a process to measure, counted from 0. Empty for all.
        sequence: Vec<Range<u64>>,
        /// The vendor's library to measure with, if the recorder has found it.
        library: Option<String>,
        /// How many milliseconds a kernel that runs alone may keep others waiting.
        patience_ms: u64,
        /// Whether the counter passes rotate over dispatches of the same kernel and size. An AMD
        /// GPU then has one task per pass.
        rotates: bool,
        /// If not empty, a kernel's symbol must contain one of these words.
        words: Vec<String>,
        /// A kernel's symbol must contain none of these words.
        skipped_words: Vec<String>,
    }

    /// What to measure on one GPU: counters or instructions, never both.
    Task {
        /// The GPU's PCI domain.
        domain: u32,
        /// The GPU's PCI bus, device and function, as in [`Device::location`].
        location: u32,
        counters: Vec<Counter>,
        /// How to trace or sample instructions.
        instructions: Option<Instructions>,
        /// For the log's reader: the GPU architecture that the counters belong to.
        arch: String,
        /// For the log's reader: the counters to compute from the readings, including derived ones.
        /// If empty, the readings are kept as they are.
        values: Vec<String>,
        /// For the log's reader: the numbers of dies, shader engines, arrays per engine, compute
        /// units, SIMDs per unit, and lanes per wave.
        shape: [Option<u32>; 6],
        /// For the log's reader: the GPU properties that metrics need.
        properties: Vec<Property>,
    }

    /// A numeric property of the GPU of a [`Task`], under its name in a profile.
    Property {
        name: String,
        value: Real,
    }

    /// A counter of a [`Task`].
    Counter {
        /// The counter's name in the log. On NVIDIA, the metric's name in CUPTI.
        name: String,
        /// On AMD, the hardware block, such as `TCC`.
        block: String,
        /// On AMD, the event's number in the block.
        event: u32,
        /// On AMD, if `event` is a level, `aqlprofile_accumulation_type_t`: 1 sums a level every fourth cycle, 2 every cycle.
        accumulation: u32,
    }

    /// The settings of a thread trace (AMD) or of PC sampling (NVIDIA).
    #[derive(Copy)]
    Instructions {
        /// The compute unit of each engine whose instructions are traced.
        compute_unit: u32,
        /// A bit for each shader engine to trace.
        shader_engines: u32,
        /// On gfx9 a bit mask of SIMDs. On later GPUs, the index of one SIMD.
        simds: u32,
        /// The size of the trace buffer, which the engines share.
        buffer_bytes: u64,
        /// Cycles between two PC samples, a power of two.
        sample_period: Option<u64>,
    }
}

impl Assignment {
    /// The path of the assignment file in the folder `logs`.
    pub fn path(logs: &Path) -> PathBuf {
        logs.join("assignment")
    }

    /// Writes the assignment for the processes that log to the folder `logs`.
    pub fn write(&self, logs: &Path) -> io::Result<()> {
        let mut bytes = Vec::new();
        self.put(&mut bytes);
        fs::write(Self::path(logs), bytes)
    }

    /// Reads the assignment in the folder `logs`.
    pub fn read(logs: &Path) -> io::Result<Self> {
        Self::take(&mut &fs::read(Self::path(logs))?[..]).ok_or(io::ErrorKind::InvalidData.into())
    }

    /// What is to be measured on a device.
    pub fn task(&self, device: &Device) -> Option<&Task> {
        self.tasks_of(device).next()
    }

    /// The tasks for a device, one per pass.
    pub fn tasks_of(&self, device: &Device) -> impl Iterator<Item = &Task> + use<'_> {
        let place = (device.domain, device.location);
        self.tasks.iter().filter(move |task| (task.domain, task.location) == place)
    }

    /// Whether a dispatch is to be measured. `occurrence` is its index among the dispatches of its
    /// kernel on its GPU, and `sequence` is its index among all dispatches of its process.
    /// Collectives are never measured.
    pub fn includes(&self, symbol: &str, occurrence: u64, sequence: u64) -> bool {
        let symbol = symbol.strip_suffix(".kd").unwrap_or(symbol);
        let is_listed = |all: &Vec<String>| all.binary_search_by(|it| (**it).cmp(symbol)).is_ok();
        let is_in = |ranges: &[Range<u64>], number| {
            ranges.is_empty() || ranges.iter().any(|range| range.contains(&number))
        };
        let holds_any = |words: &[String]| words.iter().any(|word| symbol.contains(word));
        self.kernels.as_ref().is_none_or(is_listed)
            && (self.words.is_empty() || holds_any(&self.words))
            && !holds_any(&self.skipped_words)
            && is_in(&self.occurrences, occurrence)
            && is_in(&self.sequence, sequence)
            && !is_collective(symbol)
    }
}

/// The extension of the files beside the logs by which processes take turns on a GPU.
pub const TURN_EXTENSION: &str = "turn";

/// The file names of AMD's library for counters and thread traces.
pub const AQLPROFILE: [&str; 2] = ["libhsa-amd-aqlprofile64.so.1", "libhsa-amd-aqlprofile64.so"];

/// Prefixes of the words that mark a communication kernel's name. A bare `all_reduce` would match
/// too much: compilers name a compute kernel after the collective that it feeds.
pub const COLLECTIVES: &[&str] = &[
    "nccl",
    "rccl",
    "msccl",
    "nvshmem",
    "rocshmem",
    // vLLM, SGLang and AITER: `custom_all_reduce.cuh`, `quick_all_reduce.cuh` and their neighbours.
    "cross_device_reduce",
    "allreduce_prototype",
    "allreduce_fusion",
    "allreduce_kernel",
    "allreduce_rmsnorm",
    "allreduce_layernorm",
    "allreduce_mhc",
    "allReduceQuant",
    "allgather_",
    "reduce_scatter_cross_device",
    "reduce_scatter_split",
    "ag_gfx",
    "ar_gfx",
    "ar_ll_gfx",
    "rs_gfx",
    // PyTorch's symmetric memory, and Triton kernels after its pattern.
    "symmetric_memory",
    "multimem_",
    "one_shot_all_reduce",
    "two_shot_all_reduce",
    "all_reduce_kernel",
    "all_gather_kernel",
    "reduce_scatter_kernel",
    // FlashInfer and TensorRT-LLM.
    "oneshotAllreduce",
    "twoshotAllreduce",
    "oneShotAllReduce",
    "twoShotAllReduce",
    // DeepEP's namespaces.
    "intranode",
    "internode",
];

/// Whether a kernel, by its symbol or its name, waits for kernels on other GPUs or queues. It
/// would never end if it had to run alone.
pub fn is_collective(kernel: &str) -> bool {
    COLLECTIVES
        .iter()
        .flat_map(|word| kernel.match_indices(word))
        .any(|(start, _)| !kernel[..start].ends_with(|before: char| before.is_ascii_alphabetic()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn collectives_are_known_mangled_or_not() {
        for kernel in [
            "_Z23ncclDevKernel_Generic_4P11ncclDevCommmP8ncclWork.kd",
            "rcclGenericKernel<2, false>(ncclDevComm*)",
            "void mscclKernel_Sum_float_LL(ncclDevComm*)",
            "_ZN4vllm26cross_device_reduce_1stageI6__halfLi2EEEv",
            "void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>",
            "_ZN5aiter37qknorm_allreduce_fusion_kernel_2stageIDF16bLi8EEEv",
            "void aiter::allReduceQuantFp8<__half, 8>",
            "void aiter::reduce_scatter_cross_device_store<__half, 8>",
            "void aiter::allgather_vec<__half, 8>",
            "void flashinfer::trtllm_mnnvl_allreduce::oneshotAllreduceFusionKernel<8>",
        ] {
            assert!(is_collective(kernel), "{kernel}");
        }
        for kernel in [
            "_Z9funcclassPf",
            "reduce_sum",
            "scalar_gfx942",
            "triton_poi_fused_all_reduce_0",
            "triton_red_fused_all_gather_into_tensor_1",
            "void aiter::local_device_load_rmsnorm<__half>",
        ] {
            assert!(!is_collective(kernel), "{kernel}");
        }
    }

    #[test]
    fn every_filter_must_agree() {
        let assignment = Assignment {
            kernels: Some(vec!["a".into(), "b".into()]),
            occurrences: vec![0..1, 4..6],
            sequence: vec![0..1, 2..9],
            ..Assignment::default()
        };
        assert!(assignment.includes("b.kd", 5, 8));
        assert!(!assignment.includes("c", 5, 8));
        assert!(!assignment.includes("b", 1, 8));
        assert!(!assignment.includes("b", 5, 9));
        assert!(Assignment::default().includes("c", 7, 7));
    }
}
