//! rocprof-compute's analysis database, and workloads that have only its native tool's tables.

use crate::profile::Profile;

#[test]
fn the_tables_of_each_pass_and_process_are_joined() {
    let mut files =
        vec![("sysinfo.csv".to_owned(), "gpu_arch,cu_per_gpu\ngfx942,304\n".to_owned())];
    for (pass, counter, first_pid) in [(0, "SQ_WAVES", 10), (1, "TCC_HIT_sum", 20)] {
        for (pid, kernel, value) in [(first_pid, "scale", 4), (first_pid + 1, "copy", 8)] {
            let tables = [
                ("kernel_symbols", format!("kernel_id,kernel_name,arch_vgpr\n6,{kernel},12\n")),
                (
                    "dispatch",
                    format!(
                        "dispatch_id,gpu_id,kernel_id,grid_size,start_timestamp,end_timestamp\n1,{pid}003,6,256,{pid}00,{pid}50\n"
                    ),
                ),
                (
                    "counters",
                    format!(
                        "dispatch_id,counter_id,counter_name,counter_value\n1,5,{counter},{value}\n1,5,{counter},1\n"
                    ),
                ),
            ];
            files.extend(
                tables.map(|(kind, rows)| (format!("{kind}_pmc_perf_{pass}_{pid}.csv"), rows)),
            );
        }
    }
    let profile =
        Profile::of_workload(&Vec::from_iter(files.iter().map(|(name, rows)| (&**name, &**rows))));
    assert_eq!(
        (profile.kernel_times(), profile.problems()),
        (vec![("scale", 50), ("copy", 50)], vec![])
    );
    assert_eq!(["SQ_WAVES", "TCC_HIT_sum"].map(|it| profile.values(it)), [[5.0, 9.0]; 2]);
    assert_eq!((profile.kernels[1].vgprs, profile.property("cu_per_gpu")), (Some(12), Some(304.0)));
}

#[test]
fn the_analysis_database_gives_each_dispatch_its_kernels_means() {
    let profile = Profile::of_sql(
        r#"CREATE TABLE compute_workload (workload_id, name, sys_info_extdata, roofline_bench_extdata);
        INSERT INTO compute_workload VALUES (1, 'app', '{"gpu_arch": "gfx942", "max_sclk": 2100}', '{"HBMBw": 4000.5}');
        CREATE TABLE compute_kernel (kernel_uuid, workload_id, kernel_name);
        INSERT INTO compute_kernel VALUES (3, 1, 'scale');
        CREATE TABLE compute_dispatch (kernel_uuid, dispatch_id, gpu_id, start_timestamp, end_timestamp);
        INSERT INTO compute_dispatch VALUES (3, 0, 0, 100, 150), (3, 1, 0, 200, 300);
        CREATE TABLE compute_metric_definition (metric_uuid, workload_id, name, metric_id, unit);
        INSERT INTO compute_metric_definition VALUES (1, 1, 'VALU Utilization', '2.1.10', 'Percent'),
            (2, 1, 'Read BW', '17.2.0', 'Gbps'), (3, 1, 'L1-L2 Read', '16.3.10', 'Requests per wave');
        CREATE TABLE compute_kernel_metric_value (metric_uuid, kernel_uuid, value_name, value);
        INSERT INTO compute_kernel_metric_value VALUES (1, 3, 'Peak', 100), (1, 3, 'Avg', 40), (2, 3, 'Avg', 10), (3, 3, 'Avg', 7);"#,
    );
    assert_eq!(profile.kernel_times(), [("scale", 50), ("scale", 100)]);
    assert_eq!(
        ["sol.valu_busy", "read_bytes"].map(|it| profile.values(it)),
        [[40.0, 40.0], [500.0, 1000.0]]
    );
    // A per-wave count is not imported as a counter.
    assert_eq!(profile.values("TCP_TCC_READ_REQ"), [-1.0; 2]);
    assert_eq!(
        (profile.property("max_sclk"), profile.catalog.ceilings[0].value),
        (Some(2100.0), 4000.5)
    );
}
