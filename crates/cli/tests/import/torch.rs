//! Small traces of PyTorch's profiler. Times are in microseconds.

use serde_json::{Value, json};

pub const BASE_NS: u64 = 1_790_000_000_000_000_000;

pub fn trace(rank: Option<u32>, events: &[Value]) -> String {
    trace_from(BASE_NS, rank, events)
}

pub fn trace_from(base_ns: u64, rank: Option<u32>, events: &[Value]) -> String {
    let device =
        |id| json!({"id": id, "name": "NVIDIA H100", "computeMajor": 9, "computeMinor": 0});
    json!({
    "cuda_runtime_version": 12080,
    "deviceProperties": [device(0), device(1)],
    "distributedInfo": {"rank": rank},
    "baseTimeNanoseconds": base_ns,
    "traceEvents": events,
    })
    .to_string()
}

pub fn call(name: &str, pid: u32, correlation: u64, start: u64) -> Value {
    json!({"ph": "X", "cat": "cuda_runtime", "name": name, "pid": pid, "tid": pid, "ts": start,
               "dur": 4, "args": {"correlation": correlation}})
}

pub fn kernel(name: &str, device: u32, correlation: u64, (start, duration): (u64, u64)) -> Value {
    json!({"ph": "X", "cat": "kernel", "name": name, "pid": device, "tid": 7, "ts": start,
               "dur": duration, "args": {"device": device, "stream": 7, "correlation": correlation}})
}

/// A launch every 100 µs from `start`, each with a kernel of 80 µs that begins 10 µs after it.
pub fn steps(pid: u32, device: u32, start: u64, count: u64) -> Vec<Value> {
    let step = |index: u64| {
        let (id, start) = (start + index, start + 100 * index);
        [call("cudaLaunchKernel", pid, id, start), kernel("gemm", device, id, (start + 10, 80))]
    };
    (0..count).flat_map(step).collect()
}
