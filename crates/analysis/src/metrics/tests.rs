use wavetap_profile::{
    Batch, Catalog, CountedDispatch, CounterColumn, Counters, Dispatch, GpuEntry, GpuId, Lane,
    Severity,
};
use wavetap_query::{Filter, Selection};

use super::statistics::Sample;
use super::*;
use crate::diagnosis::LimitKind;

const NAN: f64 = f64::NAN;

/// A profile that is built batch by batch.
#[derive(Default)]
struct Profile {
    catalog: Catalog,
    batches: Vec<Counters>,
}

impl Profile {
    /// A GPU of 100 CUs at 1 GHz, with 1,000 GB/s of memory and two L2 channels.
    fn gpu(&mut self, arch: &str) -> GpuId {
        let id = self.bare_gpu(arch);
        let names = ["cu_per_gpu", "se_per_gpu", "max_sclk", "hbm_bw", "total_l2_chan", "num_xcd"];
        for (name, value) in names.into_iter().zip([100.0, 4.0, 1000.0, 1000.0, 2.0, 4.0]) {
            self.catalog.add_property(id, name, value);
        }
        id
    }

    fn bare_gpu(&mut self, arch: &str) -> GpuId {
        let gpu = Gpu { arch: Some(arch.to_owned()), ..Gpu::default() };
        self.catalog.add_gpu(GpuEntry { key: arch.to_owned(), gpu, ..GpuEntry::default() })
    }

    /// Each row is a GPU, a kernel and a duration.
    fn add(&mut self, rows: &[(GpuId, &str, i64)], columns: &[(&str, &[f64])]) -> &mut Counters {
        let names = &mut self.catalog.names;
        let dispatches = (0..).zip(rows).map(|(number, &(gpu, kernel, duration))| {
            let dispatch = Dispatch {
                lane: Lane { gpu, ..Lane::default() },
                kernel: names.intern(kernel),
                start_ns: Some(1000),
                end_ns: Some(1000 + duration),
                grid: [Some(1 << 20), None, None],
                workgroup: [Some(256), None, None],
                ..Dispatch::default()
            };
            CountedDispatch { number, dispatch }
        });
        let dispatches: Vec<_> = dispatches.collect();
        let column = |&(name, values): &(&str, &[f64])| CounterColumn {
            name: names.intern(name),
            pass: None,
            values: values.to_vec(),
        };
        let columns = columns.iter().map(column).collect();
        self.batches.push(Counters { dispatches, columns });
        self.batches.last_mut().unwrap()
    }

    fn filtered(&self, request: Request, selection: &Selection) -> Metrics {
        let (mut fold, mut filter) = (MetricsFold::new(request), Filter::from(selection));
        for counters in &self.batches {
            let dispatches: Vec<_> = counters.dispatches.iter().map(|row| row.dispatch).collect();
            let batches = [Batch::Dispatches(&dispatches), Batch::Counters(counters)];
            filter.feed(&batches, &self.catalog, &mut fold).unwrap();
        }
        fold.finish(&self.catalog, &filter)
    }

    fn metrics_for(&self, request: Request) -> Metrics {
        self.filtered(request, &Selection::default())
    }

    fn metrics_of(&self, counted: Vec<std::ops::RangeInclusive<u64>>) -> Metrics {
        self.filtered(Request::default(), &Selection { counted, ..Selection::default() })
    }

    fn metrics(&self) -> Metrics {
        self.metrics_for(Request::default())
    }
}

fn get<'m>(metrics: &'m Metrics, gpu: usize, id: &str) -> &'m Metric {
    metrics.gpus[gpu].metrics.iter().find(|metric| &*metric.reading.id == id).expect(id)
}

fn value(metrics: &Metrics, id: &str) -> Option<f64> {
    get(metrics, 0, id).reading.value
}

fn warnings(metrics: &Metrics) -> Vec<&str> {
    let grave = metrics.findings.iter().filter(|finding| finding.severity > Severity::Info);
    grave.map(|finding| finding.code.as_str()).collect()
}

#[test]
fn a_value_is_the_mean_by_time_over_the_dispatches_that_have_one() {
    let mut profile = Profile::default();
    let gpu = profile.gpu("gfx90a");
    let rows = [(gpu, "short", 10), (gpu, "long", 500), (gpu, "short", 10)];
    profile
        .add(&rows, &[("TCC_HIT_sum", &[1.0, 900.0, NAN]), ("TCC_MISS_sum", &[3.0, 100.0, 5.0])]);
    profile.add(&rows[..1], &[("TCC_MISS_sum", &[13.0]), ("TCC_HIT_sum", &[7.0])]);
    let metrics = profile.metrics();

    let Metric { reading, peer_name, .. } = get(&metrics, 0, "sol.l2_hit_rate");
    assert_eq!(reading.value, Some((25.0 * 10.0 + 90.0 * 500.0 + 35.0 * 10.0) / 520.0));
    assert_eq!([reading.unweighted, reading.min, reading.max], [50.0, 25.0, 90.0].map(Some));
    assert_eq!(value(&metrics, "l2.hits"), Some(908.0 / 3.0));
    let unweighted = profile.metrics_for(Request { is_unweighted: true, ..Request::default() });
    assert_eq!(value(&unweighted, "sol.l2_hit_rate"), Some(50.0));
    assert_eq!(*peer_name, Some("2.1/L2 Cache Hit Rate"));
    let kernels = metrics.gpus[0].kernels.iter().map(|kernel| {
        let own = kernel.metrics.iter().find(|it| it.id == reading.id).unwrap();
        (kernel.name.as_str(), kernel.dispatches, own.value)
    });
    assert!(kernels.eq([("long", 1, Some(90.0)), ("short", 3, Some(30.0))]));
    assert_eq!(warnings(&metrics), [""; 0]);

    let second = profile.metrics_of(vec![1..=1, 7..=9]);
    assert_eq!((second.gpus[0].dispatches, value(&second, "sol.l2_hit_rate")), (1, Some(90.0)));
}

#[test]
fn repeats_of_one_launch_weigh_the_same_and_launches_of_other_sizes_do_not() {
    for (second_ns, hit_rate) in [(120, 50.0), (300, 75.0)] {
        let mut profile = Profile::default();
        let gpu = profile.gpu("gfx90a");
        let columns: [(_, &[_]); 2] = [("TCC_HIT_sum", &[0.0, 1.0]), ("TCC_MISS_sum", &[1.0, 0.0])];
        profile.add(&[(gpu, "k", 100), (gpu, "k", second_ns)], &columns);
        assert_eq!(value(&profile.metrics(), "sol.l2_hit_rate"), Some(hit_rate));
    }
}

#[test]
fn cycles_that_imply_no_real_clock_are_marked_and_give_no_verdict() {
    let mut profile = Profile::default();
    let gpu = profile.gpu("gfx90a");
    let columns: [(_, &[_]); 2] = [("GRBM_GUI_ACTIVE", &[2e6]), ("SQ_ACTIVE_INST_VALU", &[1e7])];
    profile.add(&[(gpu, "k", 100_000)], &columns);
    let metrics = profile.metrics();
    assert!(
        get(&metrics, 0, "sol.valu_busy").reading.impossible.as_ref().unwrap().contains("20 GHz")
    );
    assert_eq!(
        (warnings(&metrics), metrics.gpus[0].limit.kind),
        (vec!["impossible_clock"], LimitKind::Unknown)
    );
}

#[test]
fn only_counts_are_normalised() {
    let mut profile = Profile::default();
    let gpu = profile.gpu("gfx942");
    let columns: [(_, &[_]); 3] =
        [("TCC_REQ_sum", &[1000.0]), ("SQ_WAVES", &[50.0]), ("GRBM_GUI_ACTIVE", &[16_000.0])];
    profile.add(&[(gpu, "k", 2000)], &columns);
    for (normalization, requests, unit) in [
        (Normalization::PerKernel, 1000.0, "requests/kernel"),
        (Normalization::PerWave, 20.0, "requests/wave"),
        (Normalization::PerCycle, 0.25, "requests/cycle"),
        (Normalization::PerSecond, 5e8, "requests/second"),
    ] {
        let metrics = profile.metrics_for(Request { normalization, ..Request::default() });
        assert_eq!(value(&metrics, "l2.requests"), Some(requests));
        assert_eq!(get(&metrics, 0, "l2.requests").unit, unit);
        assert_eq!(value(&metrics, "l2.bandwidth"), Some(64.0));
    }
}

#[test]
fn each_gpu_of_a_batch_has_its_own_formulas_and_either_name_of_a_counter() {
    let mut profile = Profile::default();
    let (old, new) = (profile.gpu("gfx908"), profile.gpu("gfx942"));
    profile.add(
        &[(new, "k", 64), (old, "k", 64)],
        &[
            ("TCC_REQ_sum", &[1.0, 1.0]),
            ("TCC_EA0_ATOMIC_sum", &[NAN, 3.0]),
            ("TCC_EA_ATOMIC[0]", &[4.0, NAN]),
            ("TCC_EA_ATOMIC[1]", &[5.0, NAN]),
        ],
    );
    let metrics = profile.metrics();
    let both = |id| [0, 1].map(|gpu| get(&metrics, gpu, id).reading.value.unwrap());
    assert_eq!(both("l2.bandwidth"), [1.0, 2.0]);
    assert_eq!(both("fabric.atomics"), [3.0, 9.0]);
    let channels = get(&metrics, 1, "channels.fabric_atomics").channels.as_ref().unwrap();
    assert!(channels.iter().map(|channel| channel.value).eq([Some(4.0), Some(5.0)]));
}

#[test]
fn some_channels_are_not_taken_for_all() {
    let mut profile = Profile::default();
    let gpu = profile.gpu("gfx90a");
    profile.add(&[(gpu, "k", 64)], &[("TCC_HIT[0]", &[4.0])]);
    let metrics = profile.metrics();
    assert_eq!(get(&metrics, 0, "l2.hits").missing.as_deref(), Some("not collected: TCC_HIT_sum"));
    assert_eq!(value(&metrics, "counters.TCC_HIT[0]"), Some(4.0));
}

#[test]
fn a_level_is_divided_by_the_count_of_its_own_pass() {
    let mut profile = Profile::default();
    let gpu = profile.gpu("gfx90a");
    let columns: [(_, &[_]); 3] =
        [("SQ_INSTS_LDS", &[5.0]), ("SQ_INSTS_LDS", &[4.0]), ("SQ_INST_LEVEL_LDS_ACCUM", &[400.0])];
    let counters = profile.add(&[(gpu, "k", 64)], &columns);
    counters.columns[1..].iter_mut().for_each(|column| column.pass = Some(1));
    let metrics = profile.metrics();
    assert_eq!(
        (value(&metrics, "lds.latency"), value(&metrics, "mix.lds")),
        (Some(100.0), Some(5.0))
    );
}

#[test]
fn the_sides_of_a_ratio_are_read_from_a_pass_that_has_both() {
    let mut profile = Profile::default();
    let gpu = profile.gpu("gfx90a");
    let columns: [(_, &[_]); 3] = [
        ("GRBM_GUI_ACTIVE", &[5.0]),
        ("GRBM_GUI_ACTIVE", &[10.0]),
        ("SQ_ACTIVE_INST_VALU", &[800.0]),
    ];
    let counters = profile.add(&[(gpu, "k", 64)], &columns);
    counters.columns.iter_mut().zip([0, 1, 1]).for_each(|(column, pass)| column.pass = Some(pass));
    let metrics = profile.metrics();
    assert_eq!(value(&metrics, "sol.valu_busy"), Some(80.0));
    assert_eq!(value(&metrics, "wave.cycles"), Some(5.0));
}

#[test]
fn impossible_values_are_flagged_and_noise_is_not() {
    let flag = |accesses: f64, misses: [f64; 2], id| {
        let mut profile = Profile::default();
        let gpu = profile.gpu("gfx90a");
        let columns: [(_, &[_]); 5] = [
            ("TCP_TOTAL_CACHE_ACCESSES_sum", &[accesses; 2]),
            ("TCP_TCC_READ_REQ_sum", &misses),
            ("TCP_TCC_WRITE_REQ_sum", &[0.0; 2]),
            ("TCP_TCC_ATOMIC_WITH_RET_REQ_sum", &[0.0; 2]),
            ("TCP_TCC_ATOMIC_WITHOUT_RET_REQ_sum", &[0.0; 2]),
        ];
        profile.add(&[(gpu, "k", 10); 2], &columns);
        let metrics = profile.metrics();
        let flag = get(&metrics, 0, id).reading.impossible.clone();
        assert_eq!(warnings(&metrics).contains(&"impossible_values"), flag.is_some());
        flag.unwrap_or_default()
    };
    assert_eq!(flag(100.0, [127.0, 127.0], "l1.hit_rate"), "it is negative, -27");
    assert_eq!(flag(100.0, [0.0, 127.0], "l1.hit_rate"), "in one dispatch it is negative, -27");
    assert_eq!(flag(3000.0, [0.0, 0.0], "sol.l1_bandwidth"), "it is 300% of its peak");
    assert_eq!(flag(1010.0, [0.0, 0.0], "sol.l1_bandwidth"), "");
}

#[test]
fn a_dispatch_without_time_or_cycles_spoils_only_itself() {
    let mut profile = Profile::default();
    let gpu = profile.gpu("gfx90a");
    let columns: [(_, &[_]); 3] = [
        ("TCC_REQ_sum", &[1.0, 1.0]),
        ("GRBM_GUI_ACTIVE", &[0.0, 10.0]),
        ("SQ_ACTIVE_INST_VALU", &[1.0, 500.0]),
    ];
    profile.add(&[(gpu, "k", 0), (gpu, "k", 128)], &columns);
    let metrics = profile.metrics();
    assert_eq!(value(&metrics, "l2.bandwidth"), Some(1.0));
    assert_eq!(value(&metrics, "sol.valu_busy"), Some(50.0));
    assert_eq!(warnings(&metrics), ["impossible_values"]);

    let first = profile.metrics_of(vec![0..=0]);
    let Reading { value, impossible, .. } = &get(&first, 0, "l2.bandwidth").reading;
    assert_eq!((*value, impossible.as_deref()), (None, Some("every duration is 0")));
}

#[test]
fn without_a_clock_there_is_a_value_and_no_peak() {
    let mut profile = Profile::default();
    let gpu = profile.bare_gpu("gfx90a");
    profile.add(&[(gpu, "k", 128)], &[("TCC_REQ_sum", &[1.0])]);
    let metrics = profile.metrics();
    let Metric { reading, peak, note, .. } = get(&metrics, 0, "sol.l2_bandwidth");
    assert_eq!((reading.value, *peak, reading.percent_of_peak), (Some(1.0), None, None));
    assert!(note.as_ref().unwrap().contains("max_sclk"));
    assert_eq!(warnings(&metrics), ["properties_missing"]);
}

#[test]
fn the_unit_nearest_to_its_peak_is_the_limit() {
    let limit = |sm: f64, dram: f64, nanoseconds, grid| {
        let mut profile = Profile::default();
        let gpu = profile.gpu("sm_90");
        let columns: [(_, &[_]); 4] = [
            ("sm__throughput.avg.pct_of_peak_sustained_elapsed", &[sm]),
            ("gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed", &[dram]),
            ("lts__throughput.avg.pct_of_peak_sustained_elapsed", &[5.0]),
            ("l1tex__throughput.avg.pct_of_peak_sustained_active", &[5.0]),
        ];
        profile.add(&[(gpu, "k", nanoseconds)], &columns).dispatches[0].dispatch.grid[0] =
            Some(grid);
        profile.metrics().gpus.remove(0).limit
    };
    let (long, large) = (1_000_000, 1 << 20);
    assert_eq!(
        limit(65.0, 90.0, long, large).sentence,
        "Memory-bound: DRAM throughput is at 90% of its peak, and SM throughput at 65%."
    );
    assert_eq!(limit(97.0, 5.0, long, large).kind, LimitKind::Compute);
    assert_eq!(limit(20.0, 30.0, long, large).kind, LimitKind::Latency);
    assert_eq!(limit(20.0, 30.0, long, 2560).kind, LimitKind::TooLittleWork);
    assert_eq!(limit(20.0, 30.0, 3000, large).kind, LimitKind::TooLittleWork);
    assert_eq!(limit(20.0, NAN, long, large).kind, LimitKind::Unknown);
    assert_eq!(limit(20.0, 900.0, long, large).kind, LimitKind::Unknown);
}

#[test]
fn radeons_have_metrics_and_unknown_gpus_their_counters() {
    let mut profile = Profile::default();
    let (radeon, unknown) = (profile.gpu("gfx1100"), profile.gpu("gfx803"));
    let rows = [(radeon, "k", 10), (unknown, "k", 10)];
    profile.add(&rows, &[("GL2C_HIT_sum", &[3.0, 8.0]), ("GL2C_MISS_sum", &[1.0, NAN])]);
    let metrics = profile.metrics();
    assert_eq!(value(&metrics, "sol.l2_hit_rate"), Some(75.0));
    assert_eq!(metrics.gpus[1].metrics.len(), 1);
    assert_eq!(get(&metrics, 1, "counters.GL2C_HIT_sum").reading.value, Some(8.0));
    assert_eq!(warnings(&metrics), ["no_metrics"]);
}

#[test]
fn metrics_are_picked_by_our_names_and_by_rocprof_computes() {
    let mut profile = Profile::default();
    let gpu = profile.gpu("gfx90a");
    profile.add(&[(gpu, "k", 10)], &[("SQ_WAVES", &[4.0]), ("SQ_INSTS", &[4.0])]);
    let selection = ["13.3", "2.1/IPC", "l2.hit_rate", "sq_waves", "l9"].map(String::from).into();
    let metrics = profile.metrics_for(Request { selection, ..Request::default() });
    let ids = ["sol.ipc", "il1.l2_bandwidth", "l2.hit_rate", "counters.SQ_WAVES"];
    assert!(metrics.gpus[0].metrics.iter().map(|metric| &*metric.reading.id).eq(ids));
    assert!(
        metrics.gpus[0].kernels[0].metrics.iter().map(|reading| reading.id).eq(ids.map(Arc::from))
    );
    assert_eq!(metrics.unmatched, ["l9"]);
}

#[test]
fn quartiles_are_interpolated_and_stay_near_beyond_the_sample() {
    let mut sample = Sample::default();
    sample.add(&[4.0, NAN, 1.0, 3.0, 2.0]);
    let spread = sample.clone().take_spread().unwrap();
    assert_eq!([spread.q1, spread.median, spread.q3], [1.75, 2.5, 3.25]);
    assert_eq!(spread.std_dev, Some((5.0f64 / 3.0).sqrt()));

    sample.add(&(0..100_000).map(f64::from).collect::<Vec<_>>());
    assert!(sample.is_partial());
    assert!((sample.clone().take_spread().unwrap().q3 - 75_000.0).abs() < 1500.0);
}
