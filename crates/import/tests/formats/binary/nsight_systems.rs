//! The exports of Nsight Systems.

use wavetap_profile::{CallKind, Identity, TransferKind};

use crate::profile::Profile;

/// Processes 100 and 200, each with one kernel on its device 0.
const KERNELS: &str = "
    CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value);
    INSERT INTO StringIds VALUES (1, 'add(int)'), (2, 'add'), (3, 'cudaLaunchKernel_v7000'),
        (4, 'registered'), (5, 'TOKEN=hunter2');
    CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, deviceId, streamId, correlationId, globalPid,
        demangledName, shortName, gridX, blockX, staticSharedMemory, dynamicSharedMemory, graphNodeId);
    INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES
        (50, 60, 0, 7, 11, 1 << 48 | 100 << 24, 1, 2, 4, 128, 16, 32, NULL),
        (55, 75, 0, 7, 11, 1 << 48 | 200 << 24, 1, 2, 4, 128, 0, 0, 9);";

const GPUS: &str = "
    CREATE TABLE TARGET_INFO_GPU (id, name, busLocation, uuid, computeMajor, computeMinor);
    INSERT INTO TARGET_INFO_GPU VALUES (2, 'H100', '0000:CB:00.0', 'aa-03', 9, 0),
        (0, 'T400', '0000:01:00.0', 'aa-01', 7, 5), (1, 'H100', '0000:4C:00.0', 'aa-02', 9, 0);
    CREATE TABLE TARGET_INFO_SYSTEM_ENV (name, value);
    INSERT INTO TARGET_INFO_SYSTEM_ENV VALUES ('Hostname', 'n1'), ('DeviceEnvironment', 'TOKEN=hunter2');";

const NUMBERS: &str = "
    CREATE TABLE TARGET_INFO_CUDA_DEVICE (gpuId, cudaId, pid);
    INSERT INTO TARGET_INFO_CUDA_DEVICE VALUES (2, 0, 100), (1, 1, 100), (1, 0, 200);";

#[test]
fn device_0_is_another_gpu_in_each_process() {
    let profile = Profile::of_sql(&[KERNELS, GPUS, NUMBERS].concat());
    let gpus = [0, 1].map(|index| (&*profile.gpu_of(index).key, profile.gpu_of(index).identity));
    assert_eq!(gpus, [("n1/0000:cb:00.0", Identity::Exact), ("n1/0000:4c:00.0", Identity::Exact)]);
    assert_eq!(profile.gpu_of(0).gpu.arch.as_deref(), Some("sm_90"));
    assert_eq!(profile.gpu_of(0).gpu.uuid.as_ref().unwrap().as_str(), "GPU-aa-03");
    assert_eq!(profile.catalog.gpus().len(), 3);
    assert!(profile.catalog.aliases.iter().all(|aliases| aliases.cuda.unwrap().0 == 0));
    assert!(!format!("{:?}", profile.catalog).contains("hunter2"));
}

#[test]
fn with_fewer_tables_the_gpu_is_less_sure() {
    let profile = Profile::of_sql(&[KERNELS, GPUS].concat());
    assert_eq!(
        (profile.gpu_of(0).place(), profile.gpu_of(0).identity),
        ("0000:01:00.0", Identity::Inferred)
    );
    let old = "CREATE TABLE TARGET_INFO_CUDA_GPU (deviceId, name); INSERT INTO TARGET_INFO_CUDA_GPU VALUES (0, 'V100')";
    assert_eq!(
        Profile::of_sql(&[KERNELS, old].concat()).gpu_of(0).gpu.name.as_deref(),
        Some("V100")
    );
    assert_eq!(Profile::of_sql(KERNELS).gpu_of(0).identity, Identity::Unresolved);
}

#[test]
fn copies_calls_and_ranges_are_taken() {
    let events = "
        CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY (start, end, deviceId, globalPid, bytes, copyKind, srcDeviceId, dstDeviceId);
        INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES (1, 2, 0, 100 << 24, 64, 1, NULL, NULL), (3, 4, 0, 100 << 24, 8, 10, 0, 1);
        CREATE TABLE CUPTI_ACTIVITY_KIND_MEMSET (start, end, deviceId, globalPid, bytes);
        INSERT INTO CUPTI_ACTIVITY_KIND_MEMSET VALUES (5, 6, 0, 100 << 24, 4);
        CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId, returnValue);
        INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (40, 45, 100 << 24 | 101, 11, 3, 0), (46, 47, 100 << 24 | 101, 12, 3, 9);
        CREATE TABLE NVTX_EVENTS (start, end, eventType, text, textId, globalTid);
        INSERT INTO NVTX_EVENTS VALUES (-5, NULL, 59, 'never popped', NULL, 100 << 24), (20, 30, 59, NULL, 4, 100 << 24),
            (21, NULL, 34, 'mark', NULL, 100 << 24), (25, 35, 60, 'loose', NULL, 100 << 24), (1, NULL, 75, 'domain', NULL, 100 << 24);
        CREATE TABLE TARGET_INFO_SESSION_START_TIME (utcEpochNs);
        INSERT INTO TARGET_INFO_SESSION_START_TIME VALUES (1779630014975716427)";
    let profile = Profile::of_sql(&[KERNELS, GPUS, NUMBERS, events].concat());
    let (kernel, call) = (profile.kernels[0], profile.calls[0]);
    assert_eq!(profile.kernel_times(), [("add(int)", 10), ("add(int)", 20)]);
    assert_eq!((kernel.grid[0], kernel.lds_bytes), (Some(512), Some(48)));
    assert_eq!((kernel.graph, profile.kernels[1].graph), (false, true));
    let kinds: Vec<_> = profile.transfers.iter().map(|copy| copy.kind).collect();
    assert_eq!(kinds, [TransferKind::HostToDevice, TransferKind::PeerToPeer, TransferKind::Fill]);
    assert_eq!(profile.transfers[1].destination_gpu, Some(profile.kernels[1].lane.gpu));
    assert_eq!(profile.call_names(), ["cudaLaunchKernel"; 2]);
    assert_eq!(
        (call.kind, call.thread, call.process),
        (CallKind::Launch, 101, kernel.lane.process)
    );
    assert_eq!(&profile.catalog.names[profile.calls[1].error.unwrap()], "CUDA error 9");
    let ranges = [
        ("never popped", -5, 75, Some(0)),
        ("registered", 20, 30, Some(1)),
        ("mark", 21, 21, Some(2)),
        ("loose", 25, 35, None),
    ];
    assert_eq!(profile.range_rows(), ranges);
    assert_eq!(profile.catalog.clocks()[0].unix_offset_ns, Some(1_779_630_014_975_716_427));
}

#[test]
fn a_call_with_several_rows_counts_once() {
    let events = "
        INSERT INTO StringIds VALUES (6, 'MPI_Waitall');
        CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, eventClass, globalTid, correlationId, nameId);
        INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (40, 45, 0, 100 << 24, 11, 3), (40, 45, 67, 100 << 24, 11, 3);
        CREATE TABLE MPI_START_WAIT_EVENTS (start, end, globalTid, textId, requestHandle);
        INSERT INTO MPI_START_WAIT_EVENTS VALUES (10, 20, 100 << 24, 6, 1), (10, 20, 100 << 24, 6, 2), (21, 30, 100 << 24, 6, 1)";
    let profile = Profile::of_sql(&[KERNELS, GPUS, NUMBERS, events].concat());
    assert_eq!(profile.call_names(), ["cudaLaunchKernel", "MPI_Waitall", "MPI_Waitall"]);
}

#[test]
fn what_the_profiler_left_out_is_reported() {
    let losses = "
        CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE (start, end, deviceId, globalPid);
        INSERT INTO CUPTI_ACTIVITY_KIND_GRAPH_TRACE VALUES (100, 200, 0, 100 << 24), (300, 400, 0, 100 << 24);
        CREATE TABLE DIAGNOSTIC_EVENT (severity, text);
        INSERT INTO DIAGNOSTIC_EVENT VALUES (2, 'Not all CUDA events might have been collected.'),
            (2, 'CUDA device 0: Unified Memory cannot be traced')";
    let profile = Profile::of_sql(&[KERNELS, GPUS, NUMBERS, losses].concat());
    assert_eq!(
        (profile.kernels.len(), profile.problems()),
        (2, vec!["kernels_missing", "records_dropped"])
    );
    assert!(profile.message("kernels_missing").contains("2 graph launches"));
}

#[test]
fn a_device_number_is_cudas_and_not_the_profilers() {
    let gpus = "
        CREATE TABLE TARGET_INFO_GPU (id, busLocation, cuDevice);
        INSERT INTO TARGET_INFO_GPU VALUES (0, '0000:c1:00.0', 1), (1, '0000:03:00.0', 0);";
    let profile = Profile::of_sql(&[KERNELS, gpus].concat());
    assert_eq!((&*profile.gpu_of(0).key, profile.catalog.gpus().len()), ("0000:03:00.0", 2));
}

#[test]
fn warnings_and_unknown_work_are_reported() {
    let more = "
        CREATE TABLE DIAGNOSTIC_EVENT (severity, text);
        INSERT INTO DIAGNOSTIC_EVENT VALUES (1, 'Profiling has started.'),
            (3, 'Injection failed.'), (2, 'CPU IP sampling is not supported.');
        CREATE TABLE CUPTI_ACTIVITY_KIND_MEM_DECOMPRESS (start, end, streamId);
        INSERT INTO CUPTI_ACTIVITY_KIND_MEM_DECOMPRESS VALUES (1, 2, 7);";
    let profile = Profile::of_sql(&[KERNELS, more].concat());
    assert_eq!(profile.problems(), ["tool_warning", "unknown_events"]);
    assert!(profile.message("tool_warning").contains("Injection failed."));
    assert!(profile.mentions("IP sampling") && !profile.mentions("has started"));
}

#[test]
fn each_capture_range_is_a_window_of_the_same_process() {
    let folder = tempfile::tempdir().unwrap();
    for (name, start) in [("report.1.sqlite", 1_000_000), ("report.2.sqlite", 9_000_000)] {
        let session = format!(
            "CREATE TABLE TARGET_INFO_SESSION_START_TIME (utcEpochNs);
             INSERT INTO TARGET_INFO_SESSION_START_TIME VALUES ({start});"
        );
        super::support::database(folder.path(), name, &[KERNELS, GPUS, NUMBERS, &session].concat());
    }
    let profile = Profile::read(folder.path());
    let starts: Vec<_> = profile.kernels.iter().filter_map(|row| row.start_ns).collect();
    assert_eq!(
        (starts, profile.catalog.processes().len()),
        (vec![50, 55, 8_000_050, 8_000_055], 2)
    );
    let pauses: Vec<_> = profile.catalog.pauses.iter().map(|it| it.start_ns..it.end_ns).collect();
    assert_eq!(pauses, [60..8_000_050, 75..8_000_055]);
}

#[test]
fn samples_and_mpi_are_taken() {
    let host = "
        INSERT INTO StringIds VALUES (6, 'main'), (7, 'pack(int)'), (8, '/home/me/app'), (9, 'MPI_Irecv'),
            (10, 'MPI_Wait'), (11, 'MPI_Finalize');
        CREATE TABLE COMPOSITE_EVENTS (id, start, globalTid, cpuCycles);
        INSERT INTO COMPOSITE_EVENTS VALUES (1, 10, 1 << 48 | 100 << 24 | 101, 1), (2, 14, 1 << 48 | 100 << 24 | 101, 1);
        CREATE TABLE SAMPLING_CALLCHAINS (id, symbol, module, stackDepth);
        INSERT INTO SAMPLING_CALLCHAINS VALUES (1, 7, 8, 0), (1, 6, 8, 1), (2, 6, 8, 0);
        CREATE TABLE MPI_P2P_EVENTS (start, end, globalTid, textId, requestHandle, tag, remoteRank);
        INSERT INTO MPI_P2P_EVENTS VALUES (20, 21, 1 << 48 | 100 << 24 | 101, 9, 77, 3, 1);
        CREATE TABLE MPI_START_WAIT_EVENTS (start, end, globalTid, textId, requestHandle);
        INSERT INTO MPI_START_WAIT_EVENTS VALUES (25, 40, 1 << 48 | 100 << 24 | 101, 10, 77);
        CREATE TABLE MPI_OTHER_EVENTS (start, end, globalTid, textId);
        INSERT INTO MPI_OTHER_EVENTS VALUES (9000002, 9000001, 1 << 48 | 100 << 24 | 101, 11);";
    let profile = Profile::of_sql(&[KERNELS, GPUS, NUMBERS, host].concat());
    assert_eq!(profile.functions(profile.samples[0].stack), ["pack", "main"]);
    assert_eq!(Vec::from_iter(profile.samples.iter().map(|it| it.duration())), [4, 4]);
    assert_eq!(profile.call_names(), ["MPI_Irecv", "MPI_Wait"]);
    let [message] = profile.messages[..] else { panic!("{:?}", profile.messages) };
    assert_eq!((message.called_ns, message.start_ns, message.end_ns), (20, 25, 40));
    assert_eq!((message.operation.word(), message.tag), ("recv", Some(3)));
}
