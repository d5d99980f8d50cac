//! CUPTI's range profiler, as of 12.6 Update 2: `cupti_profiler_target.h`, `cupti_target.h`,
//! `cupti_profiler_host.h` and `cupti_range_profiler.h`.

use std::ffi::c_char;

use super::parameters::profiler_functions;
use crate::cuda::Context;

/// `CUPTI_AutoRange`: each kernel is a range.
pub const AUTOMATIC_RANGES: u32 = 1;
/// `CUPTI_KernelReplay`: CUPTI runs a kernel once for each pass, and restores memory in between.
pub const KERNEL_REPLAY: u32 = 2;
/// `CUPTI_ApplicationReplay`: each launch is one pass, and the profiler may be off in between.
pub const APPLICATION_REPLAY: u32 = 1;

/// A `CUpti_Profiler_Host_Object` or a `CUpti_RangeProfiler_Object`.
pub type Object = usize;
type Names = *const *const c_char;

profiler_functions! {
    RangeApi {
        enable = c"cuptiRangeProfilerEnable" (Enable { context: Context, profiler: Object }),
        initialize = c"cuptiProfilerInitialize" (Initialize {}),
        chip = c"cuptiDeviceGetChipName" (Chip { device: usize, name: *const c_char }),
        availability = c"cuptiProfilerGetCounterAvailability" (Availability {
            context: Context, size: usize, image: *mut u8,
        }),
        // A `kind` of 0 is `CUPTI_PROFILER_TYPE_RANGE_PROFILER`.
        new_host = c"cuptiProfilerHostInitialize" (NewHost {
            kind: u32, chip: *const c_char, availability: *const u8, host: Object,
        }),
        drop_host = c"cuptiProfilerHostDeinitialize" (DropHost { host: Object }),
        add_metrics = c"cuptiProfilerHostConfigAddMetrics" (AddMetrics {
            host: Object, names: Names, count: usize,
        }),
        config_size = c"cuptiProfilerHostGetConfigImageSize" (ConfigSize { host: Object, size: usize }),
        config = c"cuptiProfilerHostGetConfigImage" (Config { host: Object, size: usize, image: *mut u8 }),
        data_size = c"cuptiRangeProfilerGetCounterDataSize" (DataSize {
            profiler: Object, names: Names, count: usize, ranges: usize, tree_nodes: u32, size: usize,
        }),
        clear_data = c"cuptiRangeProfilerCounterDataImageInitialize" (ClearData {
            profiler: Object, size: usize, data: *mut u8,
        }),
        configure = c"cuptiRangeProfilerSetConfig" (Configure {
            profiler: Object, config_size: usize, config: *const u8, data_size: usize, data: *mut u8,
            range: u32, replay: u32, ranges: usize, levels: u16, first_level: u16, pass: usize, level: u16,
        }),
        start = c"cuptiRangeProfilerStart" (Start { profiler: Object }),
        stop = c"cuptiRangeProfilerStop" (Stop {
            profiler: Object, pass: usize, level: usize, has_all_passes: u8,
        }),
        decode = c"cuptiRangeProfilerDecodeData" (Decode { profiler: Object, dropped: usize }),
        count_ranges = c"cuptiRangeProfilerGetCounterDataInfo" (CountRanges {
            data: *const u8, size: usize, ranges: usize,
        }),
        evaluate = c"cuptiProfilerHostEvaluateToGpuValues" (Evaluate {
            host: Object, data: *const u8, size: usize, range: usize, names: Names, count: usize,
            values: *mut f64,
        }),
        disable = c"cuptiRangeProfilerDisable" (Disable { profiler: Object }),
    }
}
