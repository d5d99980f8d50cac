//! What the tools put into the names of their files.

use crate::frame::Richness;

/// rocprofv3 writes `PREFIX_KIND.csv` (`domain_type.cpp`). Of two similar names, the longer comes
/// first.
const ROCPROFV3_KINDS: [&str; 17] = [
    "kernel",
    "memory_copy",
    "memory_allocation",
    "scratch_memory",
    "hip_api",
    "hsa_api",
    "marker_api",
    "rccl_api",
    "rocdecode_api",
    "rocjpeg_api",
    "counter_collection",
    "domain",
    "pc_sampling_host_trap",
    "pc_sampling_stochastic",
    "kfd",
    "regions",
    "ompt",
];

/// rocprofv2 writes `KIND_NAME.csv` (`plugin/file/file.cpp`).
const ROCPROFV2_KINDS: [&str; 7] = [
    "results",
    "hip_api_trace",
    "hsa_api_trace",
    "hcc_ops_trace",
    "async_copy_trace",
    "roctx_trace",
    "pcs_trace",
];

/// rocprof writes `NAME.KIND.csv` beside `NAME.csv`.
const ROCPROF_KINDS: [&str; 5] = ["stats", "hip_stats", "hsa_stats", "copy_stats", "kfd_stats"];

/// `nsys stats` writes `NAME_REPORT.csv`. These are how the names of reports begin, now and before
/// 2023.
const NSYS_REPORTS: [&str; 9] = [
    "cuda_gpu_",
    "cuda_api_",
    "nvtx_",
    "osrt_sum",
    "gputrace",
    "gpukernsum",
    "gpumemtimesum",
    "cudaapi",
    "nvtx",
];

/// The part of `stem` that the files of its run share.
pub fn run<'a>(tool: &str, stem: &'a str, richness: Richness) -> &'a str {
    match split(tool, stem) {
        // rocprofv3 always writes a prefix. Without one, a counter file cannot be assumed to belong
        // to the trace beside it.
        Some(("", _)) if tool == "rocprofv3" && richness == Richness::Counters => stem,
        Some((run, _)) => run,
        None => stem,
    }
}

/// The run and the kind, if the file has the name that the tool gave it.
pub fn split<'a>(tool: &str, stem: &'a str) -> Option<(&'a str, &'static str)> {
    match tool {
        "rocprofv3" => {
            let stem = stem.strip_suffix("_trace").or(stem.strip_suffix("_stats")).unwrap_or(stem);
            ROCPROFV3_KINDS.into_iter().find_map(|kind| {
                let prefix = stem.strip_suffix(kind)?;
                Some((if prefix.is_empty() { prefix } else { prefix.strip_suffix('_')? }, kind))
            })
        }
        "rocprofv2" => ROCPROFV2_KINDS.into_iter().find_map(|kind| {
            let name = stem.strip_prefix(kind)?;
            Some((if name.is_empty() { name } else { name.strip_prefix('_')? }, kind))
        }),
        "rocprof" => ROCPROF_KINDS
            .into_iter()
            .find_map(|kind| Some((stem.strip_suffix(kind)?.strip_suffix('.')?, kind))),
        "Nsight Systems" => NSYS_REPORTS.into_iter().find_map(|report| {
            // The report's options may follow its name.
            Some((stem.rsplit_once(report)?.0.strip_suffix('_')?, report))
        }),
        // ncu prints to standard output, so this is only what people call its pages.
        "Nsight Compute" => ["raw", "details", "source"].into_iter().find_map(|page| {
            Some((stem.strip_suffix(page)?.trim_end_matches(['_', '-', '.']), page))
        }),
        _ => None,
    }
}
