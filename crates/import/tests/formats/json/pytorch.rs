//! Traces as Kineto writes them.

use wavetap_profile::{CallKind, Identity, TransferKind};
use wavetap_topology::{CudaOrdinal, HipOrdinal, Vendor};

use super::support::{NONE, gzip, two_socket_machine};
use crate::profile::Profile;

const CUDA: &str = r#""cuda_runtime_version": 12090, "deviceProperties": [
    {"id": 0, "name": "NVIDIA A", "computeMajor": 9, "computeMinor": 0, "numSms": 132},
    {"id": 1, "name": "NVIDIA B", "computeMajor": 8, "computeMinor": 6, "numSms": 84}]"#;

fn rocm(tracer: &str, devices: u32) -> String {
    let rows: Vec<_> = (0..devices)
        .map(|id| format!(r#"{{"id": {id}, "name": "AMD Instinct MI300X", "warpSize": 64}}"#))
        .collect();
    let rows = rows.join(",");
    format!(
        r#""deviceProperties": [{rows}], "{tracer}_version": 4.1, "hip_runtime_version": 60443483"#
    )
}

fn trace(header: &str, events: &[String]) -> String {
    format!("{{{header}, \"traceEvents\": [\n{}\n]}}", events.join(",\n"))
}

/// It starts at as many milliseconds as its correlation says, and lasts 2.5 microseconds.
fn event(category: &str, name: &str, pid: u32, correlation: u32, more: &str) -> String {
    format!(
        r#"{{"ph": "X", "cat": "{category}", "name": "{name}", "pid": {pid}, "tid": 7,
        "ts": {correlation}000.001, "dur": 2.5, "args": {{"correlation": {correlation}{more}}}}}"#
    )
}

fn kernel(device: u32, correlation: u32, more: &str) -> String {
    let more = format!(r#", "device": {device}, "stream": 7{more}"#);
    event("kernel", "_Z4tinyPf", device, correlation, &more)
}

fn call(name: &str, correlation: u32, more: &str) -> String {
    event("cuda_runtime", name, 500, correlation, more)
}

const SHAPE: &str = r#", "grid": [512, 2, 1], "block": [256, 1, 1]"#;

#[test]
fn a_cuda_trace_gives_all_that_the_model_has_a_place_for() {
    let resources = format!(r#"{SHAPE}, "registers per thread": 40, "shared memory": 2048"#);
    let events = [
        r#"{"ph":"X","cat":"user_annotation","name":"step","pid":500,"tid":7,"ts":900,"dur":9000}"#
            .into(),
        event("cpu_op", "aten::mm", 500, 1, ""),
        kernel(1, 2, &resources),
        call("cudaLaunchKernel", 2, ""),
        event(
            "gpu_memcpy",
            "Memcpy DtoH (Device -> Pinned)",
            1,
            3,
            r#", "device": 1, "bytes": 64"#,
        ),
        event("gpu_memset", "Memset (Device)", 1, 4, r#", "device": 1"#),
        event(
            "gpu_memcpy",
            "Memcpy PtoP",
            1,
            5,
            r#", "fromDevice": 1, "inDevice": 1, "toDevice": 0"#,
        ),
        event("gpu_user_annotation", "step", 1, 2, ""),
        r#"{"ph":"M","name":"process_name","pid":500,"args":{"name":"python3"}}"#.into(),
        r#"{"ph":"M","name":"process_labels","pid":15,"args":{"labels":"GPU 15"}}"#.into(),
    ];
    let header = format!(r#"{CUDA}, "host_name": "n1", "distributedInfo": {{"rank": 3}}"#);
    let profile = Profile::of(trace(&header, &events));

    let [kernel] = profile.kernels[..] else { panic!("{profile:?}") };
    assert_eq!(profile.name(kernel.kernel), "tiny(float*)");
    assert_eq!((kernel.start_ns, kernel.end_ns), (Some(2_000_001), Some(2_002_501)));
    assert_eq!((kernel.grid, kernel.workgroup), ([131_072, 2, 1].map(Some), [256, 1, 1].map(Some)));
    assert_eq!(
        (kernel.vgprs, kernel.lds_bytes, kernel.lane.stream),
        (Some(40), Some(2048), Some(7))
    );
    let gpu = &profile.gpu_of(0).gpu;
    assert_eq!((gpu.name.as_deref(), gpu.arch.as_deref()), (Some("NVIDIA B"), Some("sm_86")));
    assert_eq!(profile.catalog.gpus().len(), 2, "the idle one, and none for a mere label");
    assert_eq!(profile.catalog.aliases[0].cuda, Some(CudaOrdinal(1)));

    let [copy, fill, peer] = profile.transfers[..] else { panic!("{profile:?}") };
    assert_eq!((copy.kind, copy.bytes), (TransferKind::DeviceToHost, Some(64)));
    assert_eq!((fill.kind, peer.kind), (TransferKind::Fill, TransferKind::PeerToPeer));
    assert_eq!(peer.source_gpu, Some(kernel.lane.gpu));
    assert!(peer.destination_gpu.is_some_and(|gpu| gpu != kernel.lane.gpu));

    let [launch] = profile.calls[..] else { panic!("{profile:?}") };
    assert_eq!((launch.kind, launch.correlation), (CallKind::Launch, kernel.correlation));
    assert_eq!(launch.process, kernel.lane.process);
    let ranges: Vec<_> =
        profile.ranges.iter().map(|it| (profile.name(it.name), it.depth)).collect();
    assert_eq!(ranges, [("step", Some(0)), ("aten::mm", Some(1))]);
    let process = &profile.catalog[launch.process];
    assert_eq!((process.label(), process.rank), ("process 500 (python3)".into(), Some(3)));
    assert_eq!(
        (process.host.as_deref(), process.runtimes.as_deref()),
        (Some("n1"), Some("CUDA 12.9"))
    );
    assert_eq!(profile.catalog.recorded().unwrap().duration(), 9_000_000);
    assert_eq!(profile.problems(), NONE);
}

#[test]
fn the_schema_of_2021_keeps_its_epoch_times_exact() {
    let profile = Profile::of(
        r#"{"schemaVersion": 1, "traceEvents": [
        {"ph":"X","cat":"Operator","name":"aten::mm","pid":5,"tid":"5","ts":1623212388426901,"dur":35},
        {"ph":"X","cat":"Kernel","name":"k","pid":0,"tid":"stream 7","ts":1623212388426903,"dur":1,
         "args":{"device":0,"context":1,"stream":7}}]}"#,
    );
    assert_eq!(profile.kernels[0].start_ns, Some(1_623_212_388_426_903_000));
    assert_eq!((profile.ranges[0].thread, profile.gpu_of(0).gpu.vendor), (5, Some(Vendor::Nvidia)));
    assert_eq!(profile.catalog.clocks()[0].unix_offset_ns, Some(0));
}

#[test]
fn a_roctracer_device_is_a_node_wherever_the_header_is() {
    let (header, event) = (rocm("roctracer", 8), kernel(2, 1, ""));
    let late = format!(r#"{{"traceEvents":[{event}],{header}}}"#).replace('\n', "");
    let early = trace(&header, &[event]);
    let marked = format!("\u{feff}{}", early.replace('\n', "\r\n"));
    for content in [early.into_bytes(), marked.into_bytes(), gzip(&late), late.into_bytes()] {
        let profile =
            Profile::of_files(&[("trace", &content)], Some(&two_socket_machine(8))).unwrap();
        assert_eq!(profile.address_of(0), "0000:10:00.0", "the first GPU, not the third");
        assert_eq!(profile.problems(), NONE);
    }
}

#[test]
fn the_device_table_of_rocm_is_not_joined_by_number() {
    let profile = Profile::of(trace(&rocm("roctracer", 1), &[kernel(9, 1, "")]));
    assert_eq!(profile.catalog.gpus().len(), 1);
    assert_eq!(profile.gpu_of(0).gpu.name.as_deref(), Some("AMD Instinct MI300X"));
    assert_eq!(profile.catalog.aliases[0].hip, Some(HipOrdinal(0)));

    let profile = Profile::of(trace(&rocm("roctracer", 8), &[kernel(2, 1, "")]));
    assert_ne!(profile.gpu_of(0).identity, Identity::Exact);
    assert!(profile.catalog.aliases.iter().all(|aliases| aliases.hip.is_none()));
    assert!(profile.mentions("saw 8 GPUs"));
}

#[test]
fn a_device_of_the_sdk_is_an_ordinal_and_its_sizes_may_be_swapped() {
    let swapped = r#", "grid": [256, 1, 1], "block": [524288, 1, 1]"#;
    let events = [call("hipLaunchKernel", 1, swapped), kernel(2, 1, swapped)];
    let content = trace(&rocm("rocprofiler-sdk", 8), &events);
    let files = [("trace.json", content.as_bytes())];
    let profile = Profile::of_files(&files, Some(&two_socket_machine(8))).unwrap();
    assert_eq!(profile.address_of(0), "0000:12:00.0");
    let kernel = profile.kernels[0];
    assert_eq!((kernel.grid[0], kernel.workgroup[0]), (Some(524_288 * 256), Some(256)));
}

#[test]
fn a_copy_to_the_host_under_the_sdk_is_on_the_gpu_of_its_stream_and_not_on_its_cpus_number() {
    let copy = |stream: u32, correlation| {
        let more = format!(r#", "device": 1, "stream": {stream}"#);
        event("gpu_memcpy", "Memcpy DtoH (Device -> Host)", 1, correlation, &more)
    };
    let other = event("kernel", "k", 3, 4, r#", "device": 3, "stream": 8"#);
    let events = [copy(7, 1), copy(9, 2), kernel(5, 3, ""), other];
    let profile = Profile::of(trace(&rocm("rocprofiler-sdk", 8), &events));
    let gpu_of_copy = |stream| {
        profile.transfers.iter().find(|it| it.lane.stream == Some(stream)).unwrap().lane.gpu
    };
    let gpus: Vec<_> = profile.kernels.iter().map(|kernel| kernel.lane.gpu).collect();
    let own = profile.kernels.iter().find(|kernel| kernel.lane.stream == Some(7)).unwrap();
    assert!(gpu_of_copy(7) == own.lane.gpu && !gpus.contains(&gpu_of_copy(9)));

    let profile = Profile::of(trace(&rocm("rocprofiler-sdk", 8), &events[1..3]));
    assert_eq!(profile.transfers[0].lane.gpu, profile.kernels[0].lane.gpu);
}

#[test]
fn on_rocm_the_call_says_what_a_size_means() {
    let events = [
        call("hipLaunchKernel", 1, SHAPE),
        call("hipExtModuleLaunchKernel", 2, SHAPE),
        call("hipMemcpyAsync", 4, r#", "size": "96""#),
        kernel(2, 1, ""),
        kernel(2, 2, SHAPE),
        kernel(2, 3, SHAPE),
        event("gpu_memcpy", "Memcpy HtoD (Host -> Device)", 2, 4, r#", "device": 2"#),
    ];
    let profile = Profile::of(trace(&rocm("roctracer", 1), &events));
    let grids: Vec<_> = profile.kernels.iter().map(|kernel| kernel.grid[0]).collect();
    assert_eq!(grids, [Some(512 * 256), Some(512), None]);
    assert_eq!(profile.transfers[0].bytes, Some(96));
}

#[test]
fn graphs_neither_hide_nor_feign_a_missing_kernel() {
    let mut events = vec![
        call("cudaStreamBeginCapture", 1, ""),
        call("cudaLaunchKernel", 2, ""),
        call("cudaStreamEndCapture", 3, ""),
        kernel(0, 4, ""),
        call("cudaGraphLaunch", 4, ""),
    ];
    let profile = Profile::of(trace(CUDA, &events));
    assert_eq!((profile.calls[1].kind, profile.kernels[0].graph), (CallKind::Capture, true));
    assert_eq!(profile.problems(), NONE);

    events.push(call("cudaLaunchKernel", 5, ""));
    assert_eq!(Profile::of(trace(CUDA, &events)).problems(), ["kernels_missing"]);
}

#[test]
fn a_launch_without_a_kernel_is_reported_once() {
    let launches = [1, 2].map(|correlation| call("hipLaunchKernel", correlation, ""));
    let others = [call("hipStreamGetCaptureInfo_v2", 3, ""), kernel(2, 1, "")];
    let profile = Profile::of(trace(&rocm("roctracer", 1), &[launches, others].concat()));
    assert_eq!(profile.problems(), ["kernels_missing"]);
}

#[test]
fn a_lost_time_is_reported_and_does_not_stretch_the_trace() {
    let lost = kernel(0, 1, "").replace("1000.001", "0");
    let profile = Profile::of(trace(CUDA, &[kernel(0, 900_000, ""), lost]));
    assert_eq!((profile.kernels.len(), profile.kernel_ns()), (2, 2500));
    assert_eq!(profile.catalog.recorded().unwrap().duration(), 2500);
    assert_eq!(profile.problems(), ["times_missing"]);
}

#[test]
fn ranks_with_different_bases_share_one_timeline() {
    let rank = |rank: u32, base: u64| {
        let late =
            format!(r#""baseTimeNanoseconds": {base}, "distributedInfo": {{"rank": {rank}}}"#);
        format!(r#"{{{CUDA}, "traceEvents": [{}], {late}}}"#, kernel(rank, 1, ""))
    };
    let (first, second) = (rank(0, 1_700_000_000_000_000_000), rank(1, 1_700_000_000_000_000_007));
    let files = [("a.json", first.as_bytes()), ("b.json.gz", &gzip(second))];
    let profile = Profile::of_files(&files, None).unwrap();
    let seen = |kernel: usize| {
        let kernel = profile.kernels[kernel];
        (profile.catalog[kernel.lane.process].rank, kernel.start_ns)
    };
    assert_eq!([seen(0), seen(1)], [(Some(0), Some(1_000_001)), (Some(1), Some(1_000_008))]);
    assert_eq!(profile.catalog.gpus().len(), 2);
}

#[test]
fn a_merged_trace_in_a_bare_array_has_a_process_for_each_rank() {
    let events = [0, 1].map(|rank| {
        let merged = |pid: u32| format!(r#", "rank": {rank}, "pid_raw": {pid}"#);
        let offset = rank * 100_000_000;
        let launch =
            event("cuda_runtime", "hipLaunchKernel", offset + 40 + rank, 1, &merged(40 + rank));
        format!("{launch},{}", event("kernel", "k", offset + 2 + rank, 1, &merged(2 + rank)))
    });
    let profile = Profile::of(format!("[{}]", events.join(",")));
    let processes: Vec<_> = profile.catalog.processes().map(|(_, it)| (it.pid, it.rank)).collect();
    assert_eq!(processes, [(Some(40), Some(0)), (Some(41), Some(1))]);
    let labels: Vec<_> =
        profile.catalog.aliases.iter().flat_map(|it| it.label.as_deref()).collect();
    assert_eq!((labels, profile.gpu_of(1).gpu.vendor), (vec!["2", "3"], Some(Vendor::Amd)));
    assert_eq!(profile.problems(), NONE);
}

#[test]
fn a_trace_without_the_gpu_does_not_pass_for_an_idle_one() {
    let profile = Profile::of(trace(CUDA, &[event("cpu_op", "aten::mm", 500, 1, "")]));
    assert!(profile.problems() == ["not_traced"] && profile.mentions("ProfilerActivity.CUDA"));
    let profile = Profile::of(format!("[{}]", event("blink", "Layout", 500, 1, "")));
    assert!(profile.problems() == ["not_traced"] && profile.mentions("not of PyTorch"));
    assert_eq!(profile.ranges.len(), 1);
}

#[test]
fn python_functions_and_modules_are_stacks_and_no_ranges() {
    let function = |name: &str, start: u32, length: u32| {
        format!(
            r#"{{"ph":"X","cat":"python_function","name":"{name}","pid":500,"tid":7,"ts":{start},"dur":{length}}}"#
        )
    };
    let events = [
        function("train.py(12): step", 1000, 3000),
        function("nn.Module: Linear_0", 1500, 1000),
        function("<built-in function linear>", 1900, 200),
        call("cudaLaunchKernel", 2, ""),
        kernel(0, 2, ""),
    ];
    let profile = Profile::of(trace(CUDA, &events));
    assert!(profile.ranges.is_empty());
    assert_eq!(profile.functions(profile.calls[0].stack), ["linear", "Linear_0", "step"]);
    let source = profile.catalog.stacks.source(profile.calls[0].process, profile.calls[0].stack);
    assert_eq!(source.iter().map(|frame| frame.line).collect::<Vec<_>>(), [Some(12)]);
    assert_eq!(profile.samples.iter().map(|it| it.duration()).sum::<u64>(), 3_000_000);
}
