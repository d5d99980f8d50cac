//! rocpd databases.

use wavetap_profile::{Identity, TransferKind};

use crate::profile::Profile;

/// The tables that all schemas share, for a process in a cgroup that shows it nodes 0, 6 and 7.
fn descriptions(host: &str) -> String {
    let gpu = |node: u32, logical: u32| {
        format!(
            r#"({node}, 'GPU', {node}, 29711, 'gfx90a', '{{"node_id":{node},"logical_node_id":{logical},
            "simd_count":416,"location_id":{},"domain":1,"gfx_target_version":90010,"uuid":{{"bytes":{{
            "value0":{node},"value1":0,"value2":0,"value3":0,"value4":0,"value5":0,"value6":0,"value7":171}}}}}}')"#,
            node << 8
        )
    };
    format!(
        r#"CREATE TABLE rocpd_string@ (id INTEGER PRIMARY KEY, string);
        INSERT INTO rocpd_string@ VALUES (1, 'HIP_RUNTIME_API_EXT'), (2, 'hipLaunchKernel'),
            (3, 'MARKER_CORE_RANGE_API'), (4, 'roctxThreadRangeA'), (5, 'MEMORY_COPY_DEVICE_TO_DEVICE'),
            (6, 'MEMORY_COPY_HOST_TO_DEVICE');
        CREATE TABLE rocpd_info_node@ (id INTEGER PRIMARY KEY, hostname);
        INSERT INTO rocpd_info_node@ VALUES (9, '{host}');
        CREATE TABLE rocpd_info_process@ (id INTEGER PRIMARY KEY, nid, pid, command, environment);
        INSERT INTO rocpd_info_process@ VALUES (50, 9, 50, './train', '{{"TOKEN":"hunter2"}}');
        CREATE TABLE rocpd_info_thread@ (id INTEGER PRIMARY KEY, tid);
        INSERT INTO rocpd_info_thread@ VALUES (1, 51);
        CREATE TABLE rocpd_info_agent@ (id INTEGER PRIMARY KEY, type, absolute_index, uuid, name, extdata);
        INSERT INTO rocpd_info_agent@ VALUES (0, 'CPU', 0, 0, 'EPYC', '{{}}'), {}, {};
        CREATE TABLE rocpd_info_kernel_symbol@ (id INTEGER PRIMARY KEY, kernel_name, display_name, arch_vgpr_count);
        INSERT INTO rocpd_info_kernel_symbol@ VALUES (4, '_Z3addi.kd', '', 24);
        CREATE TABLE rocpd_event@ (id INTEGER PRIMARY KEY, category_id, stack_id, correlation_id, extdata);
        INSERT INTO rocpd_event@ VALUES (1, 1, 33, 0, '{{}}'), (2, NULL, 33, 0, '{{}}'),
            (3, 3, 34, 0, '{{"message":"step \"1\""}}'), (4, 3, 35, 0, '{{"message":"here"}}');
        CREATE TABLE rocpd_track@ (id INTEGER PRIMARY KEY, pid, tid, agent_id, queue_id, stream_id);
        INSERT INTO rocpd_track@ VALUES (1, 50, 1, NULL, NULL, NULL), (2, 50, 1, 7, 1, 2);"#,
        gpu(6, 1),
        gpu(7, 2)
    )
}

fn schema_3(suffix: &str, host: &str) -> String {
    let events = "
        CREATE TABLE rocpd_kernel_dispatch@ (pid, tid, agent_id, kernel_id, queue_id, stream_id, start,
            end, event_id, grid_size_x, grid_size_y, grid_size_z, group_segment_size);
        INSERT INTO rocpd_kernel_dispatch@ VALUES (50, 1, 7, 4, 1, 2, 200, 260, 2, 1024, 2, 1, 64);
        CREATE TABLE rocpd_region@ (pid, tid, start, end, name_id, event_id);
        INSERT INTO rocpd_region@ VALUES (50, 1, 110, 120, 2, 1), (50, 1, 100, 300, 4, 3);
        CREATE TABLE rocpd_sample@ (track_id, timestamp, event_id);
        INSERT INTO rocpd_sample@ VALUES (1, 150, 4);
        CREATE TABLE rocpd_memory_copy@ (pid, start, end, name_id, src_agent_id, dst_agent_id, size);
        INSERT INTO rocpd_memory_copy@ VALUES (50, 130, 140, 6, 0, 7, 4096), (50, 270, 280, 5, 7, 6, 8);";
    (descriptions(host) + events).replace('@', suffix)
}

#[test]
fn the_instances_of_a_counter_are_summed() {
    let counters = "
        CREATE TABLE rocpd_info_pmc_0000_aa (id INTEGER PRIMARY KEY, name);
        INSERT INTO rocpd_info_pmc_0000_aa VALUES (3, 'SQ_WAVES');
        CREATE TABLE rocpd_pmc_event_0000_aa (event_id, pmc_id, value);
        INSERT INTO rocpd_pmc_event_0000_aa VALUES (2, 3, 1.5), (2, 3, 2), (4, 3, 50);";
    let profile = Profile::of_sql(&(schema_3("_0000_aa", "n1") + counters));
    let (counters, waves) = (&profile.counters[0], &profile.counters[0].columns[0]);
    assert_eq!((&profile.catalog.names[waves.name], &waves.values[..]), ("SQ_WAVES", &[3.5][..]));
    assert_eq!(counters.dispatches[0].dispatch, profile.kernels[0]);
    assert!(profile.message("not_imported").contains("belong to no kernel"));
}

#[test]
fn everything_is_taken_but_the_environment() {
    let profile = Profile::of_sql(&schema_3("_0000_aa", "n1"));
    let (kernel, gpu) = (profile.kernels[0], profile.gpu_of(0));
    assert_eq!((profile.kernel_times(), profile.problems()), (vec![("add(int)", 60)], vec![]));
    assert_eq!((kernel.grid, kernel.vgprs), ([1024, 2, 1].map(Some), Some(24)));
    assert_eq!((kernel.lane.stream, kernel.lane.queue), (Some(2), Some(1)));
    assert_eq!((&*gpu.key, gpu.identity), ("n1/0001:07:00.0", Identity::Exact));
    assert_eq!(gpu.gpu.uuid.as_ref().unwrap().as_str(), "GPU-ab00000000000007");
    assert_eq!(profile.catalog.gpus().len(), 2);
    assert_eq!(profile.call_names(), ["hipLaunchKernel"]);
    assert_eq!((profile.calls[0].correlation, kernel.correlation), (Some(33), Some(33)));
    assert_eq!(profile.calls[0].thread, 51);
    assert_eq!(
        profile.range_rows(),
        [("step \"1\"", 100, 300, Some(0)), ("here", 150, 150, Some(1))]
    );
    let copies: Vec<_> = profile.transfers.iter().map(|it| (it.kind, it.lane.gpu)).collect();
    let gpu = kernel.lane.gpu;
    assert_eq!(copies, [(TransferKind::HostToDevice, gpu), (TransferKind::PeerToPeer, gpu)]);
    assert!(!format!("{:?}", profile.catalog).contains("hunter2"));
}

#[test]
fn a_merged_file_keeps_its_hosts_apart() {
    let profile = Profile::of_sql(&(schema_3("_0000_aa", "n1") + &schema_3("_0000_bb", "n2")));
    assert_eq!(
        [0, 1].map(|index| &*profile.gpu_of(index).key),
        ["n1/0001:07:00.0", "n2/0001:07:00.0"]
    );
    assert_eq!((profile.catalog.gpus().len(), profile.catalog.processes().len()), (4, 2));
}

#[test]
fn rocprof_sys_counts_its_agents_without_gaps_and_stores_samples_as_regions() {
    let its_habits = "
        UPDATE rocpd_info_agent SET absolute_index = id - 1 WHERE type = 'GPU';
        UPDATE rocpd_string SET string = 'timer_sampling' WHERE id = 3;";
    let profile = Profile::of_sql(&(schema_3("", "n1") + its_habits));
    assert_eq!((&*profile.gpu_of(0).key, profile.catalog.gpus().len()), ("n1/0001:07:00.0", 2));
    assert!(profile.range_rows().is_empty() && !profile.samples.is_empty());
}

#[test]
fn tables_need_no_suffix() {
    assert_eq!(Profile::of_sql(&schema_3("", "n1")).kernel_times(), [("add(int)", 60)]);
}

#[test]
fn schema_4_has_its_times_and_places_in_other_tables() {
    let events = "
        CREATE TABLE rocpd_info_category@ (id INTEGER PRIMARY KEY, name);
        INSERT INTO rocpd_info_category@ VALUES (1, 'rocm_hip_api');
        CREATE TABLE rocpd_timestamp@ (id INTEGER PRIMARY KEY, value);
        INSERT INTO rocpd_timestamp@ VALUES (1, 110), (2, 120), (3, 200), (4, 260);
        CREATE TABLE rocpd_kernel_dispatch@ (track_id, kernel_id, start_id, end_id, event_id);
        INSERT INTO rocpd_kernel_dispatch@ VALUES (2, 4, 3, 4, 2);
        CREATE TABLE rocpd_region@ (track_id, name_id, start_id, end_id, event_id);
        INSERT INTO rocpd_region@ VALUES (1, 2, 1, 2, 1);";
    let profile = Profile::of_sql(&(descriptions("n1") + events).replace('@', "_0000_aa"));
    assert_eq!(profile.kernel_times(), [("add(int)", 60)]);
    assert_eq!(profile.gpu_of(0).key, "n1/0001:07:00.0");
    assert_eq!((profile.call_names(), profile.calls[0].end_ns), (vec!["hipLaunchKernel"], 120));
}

#[test]
fn a_kernel_whose_symbol_and_agent_are_missing_still_counts() {
    let removal = "DELETE FROM rocpd_info_kernel_symbol; DELETE FROM rocpd_info_agent WHERE id > 0";
    let profile = Profile::of_sql(&(schema_3("", "n1") + removal));
    assert_eq!(profile.kernel_times(), [("(name lost)", 60)]);
    assert_eq!(profile.gpu_of(0).identity, Identity::Unresolved);
}

#[test]
fn the_samples_and_the_mpi_of_rocprof_sys_are_taken() {
    let host = "
        INSERT INTO rocpd_string_0000_aa VALUES (7, 'timer_sampling'), (8, 'main'), (9, 'pack'), (10, 'mpi'),
            (11, 'PMPI_Allreduce');
        INSERT INTO rocpd_event_0000_aa VALUES (5, 7, 0, 0, '{}'), (6, 10, 0, 0, '{}');
        INSERT INTO rocpd_region_0000_aa VALUES (50, 1, 400, 500, 8, 5), (50, 1, 410, 450, 9, 5),
            (50, 1, 600, 700, 11, 6);";
    let profile = Profile::of_sql(&(schema_3("_0000_aa", "n1") + host));
    let stacks: Vec<_> = profile.samples.iter().map(|it| profile.functions(it.stack)).collect();
    assert_eq!(stacks, [&["main"][..], &["pack", "main"], &["main"]]);
    assert!(profile.call_names().contains(&"MPI_Allreduce"));
    assert_eq!(profile.messages[0].operation.word(), "all_reduce");
}

#[test]
fn a_workloads_passes_take_their_counters_from_the_native_tools_tables() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("sysinfo.csv"), "gpu_arch,max_sclk\ngfx90a,1700\n").unwrap();
    for (pass, counter) in [("pmc_perf_0", "SQ_WAVES"), ("pmc_perf_SQ_LEVEL", "TCC_HIT_sum")] {
        let pass = folder.path().join("out").join(pass);
        std::fs::create_dir_all(pass.join("n1")).unwrap();
        let id = "ALTER TABLE rocpd_kernel_dispatch_0000_aa ADD dispatch_id DEFAULT 4;";
        super::support::database(
            &pass.join("n1"),
            "50_results.db",
            &(schema_3("_0000_aa", "n1") + id),
        );
        let table = format!(
            "dispatch_id,gpu_id,counter_name,counter_value\n4,9,{counter},30\n4,9,{counter},2\n"
        );
        std::fs::write(pass.join("50_native_counter_collection.csv"), table).unwrap();
    }
    let profile = Profile::read(folder.path());
    assert_eq!((profile.kernels.len(), profile.problems()), (1, vec![]));
    assert_eq!(["SQ_WAVES", "TCC_HIT_sum"].map(|it| profile.values(it)), [[32.0], [32.0]]);
    assert_eq!(profile.property("max_sclk"), Some(1700.0));
}
