use proptest::prelude::*;
use wavetap_counters::metrics::{MetricSet, Pairing};
use wavetap_profile::{
    Batch, Catalog, Ceiling, CountedDispatch, CounterColumn, Counters, Dispatch, GpuEntry, GpuId,
    Instruction, InstructionTrace, Kept, Lane, Measured, Sink,
};
use wavetap_query::Filter;

use super::*;

const NAN: f64 = f64::NAN;

#[derive(Default)]
struct Profile {
    catalog: Catalog,
    fold: RooflineFold,
    kept: Kept,
}

fn device(name: &str, arch: &str, bus: u8) -> Gpu {
    Gpu {
        host: Some("n1".into()),
        name: Some(name.into()),
        arch: Some(arch.into()),
        pci: format!("{bus:02x}:00.0").parse().ok(),
        compute_units: Some(100),
        ..Gpu::default()
    }
}

impl Profile {
    /// At 1 GHz.
    fn gpu(&mut self, gpu: Gpu) -> GpuId {
        let key = gpu.key().unwrap().0;
        let id = self.catalog.add_gpu(GpuEntry { key, gpu, ..GpuEntry::default() });
        self.catalog.add_property(id, "max_sclk", 1000.0);
        id
    }

    /// Adds a dispatch whose roofline counters are 0, except for those given.
    fn run(&mut self, gpu: GpuId, kernel: &str, ns: i64, counters: &[(&str, f64)]) {
        let arch = self.catalog[gpu].gpu.arch.clone().unwrap();
        let sets = wavetap_counters::Catalogue::for_arch(&arch).unwrap().sets();
        let set = sets.into_iter().find(|set| set.name == "roofline").unwrap().counters;
        assert!(counters.iter().all(|(name, _)| set.iter().any(|own| own == name)));
        let names = &mut self.catalog.names;
        let dispatch = Dispatch {
            lane: Lane { gpu, ..Lane::default() },
            kernel: names.intern(kernel),
            start_ns: Some(1000),
            end_ns: Some(1000 + ns),
            ..Dispatch::default()
        };
        let column = |name: &String| CounterColumn {
            name: names.intern(name),
            pass: None,
            values: vec![counters.iter().find(|it| it.0 == name).map_or(0.0, |it| it.1)],
        };
        let columns = set.iter().map(column).collect();
        let dispatches = vec![CountedDispatch { number: 0, dispatch }];
        self.fold.accept(&self.catalog, Batch::Dispatches(&[dispatch])).unwrap();
        self.fold
            .accept(&self.catalog, Batch::Counters(&Counters { dispatches, columns }))
            .unwrap();
    }

    fn keep(&mut self, gpu: Gpu, ceilings: &[(Roof, f64)]) {
        let (date, ceilings) = ("2026-01-02T03:04:05Z".into(), ceilings.iter().copied().collect());
        self.kept.gpus.push(Measured { gpu, date, ceilings });
    }

    fn finish(self) -> Roofline {
        self.fold.finish(&self.catalog, &Filter::default(), &self.kept)
    }
}

/// One GPU and the dispatches of one kernel.
fn single(arch: &str, dispatches: &[(i64, &[(&str, f64)])]) -> Roofline {
    let mut profile = Profile::default();
    let gpu = profile.gpu(device("", arch, 1));
    dispatches.iter().for_each(|(ns, counters)| profile.run(gpu, "k", *ns, counters));
    profile.finish()
}

fn codes(roofline: &Roofline) -> Vec<&str> {
    let codes = roofline.findings.iter().map(|finding| &*finding.code);
    codes.filter(|code| *code != "ceilings_of_data_sheet").collect()
}

const FMA: &str = "SQ_INSTS_VALU_FMA_F64";
const READS: &str = "TCC_EA_RDREQ_sum";

#[test]
fn every_architecture_has_roofs_and_formulas_for_roofs() {
    let nvidia =
        ["sm_70", "sm_75", "sm_80", "sm_86", "sm_87", "sm_89", "sm_90", "sm_100", "sm_120"];
    let amd = ["gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1201"];
    for arch in nvidia.into_iter().chain(amd).chain(["sm_103", "sm_121", "gfx1100"]) {
        let set = MetricSet::for_arch(arch).unwrap();
        let [work, peaks] =
            ["work.", "peak."].map(|it| set.compile_terms(it, Pairing::Levels, &|_| Some(1.0)).0);
        assert!(peaks.iter().all(|word| Roof::from_word(word).is_some()), "{arch}");
        assert!(work.iter().all(|word| peaks.contains(word)), "{arch}");
        assert!(work.contains(&"hbm_gbps") && peaks.contains(&"fp32_gflops"), "{arch}");
    }
}

#[test]
fn the_data_sheets_come_out_as_published() {
    let cases = [
        ("MI100", "gfx908", Roof::Fp64, 11.5),
        ("MI210", "gfx90a", Roof::MatrixBf16, 181.0),
        ("MI300X", "gfx942", Roof::Fp32, 163.4),
        ("MI300X", "gfx942", Roof::MatrixFp8, 2614.9),
        ("MI355X", "gfx950", Roof::MatrixFp4, 10066.3),
        ("RX 7900 XTX", "gfx1100", Roof::Fp32, 61.4),
        ("A100-SXM4-80GB", "sm_80", Roof::MatrixTf32, 156.0),
        ("H200", "sm_90", Roof::Fp64, 33.5),
    ];
    for (name, arch, roof, tera) in cases {
        let gpu = Gpu { compute_units: None, ..device(name, arch, 1) };
        let gpu = &of_measured(&[Measured { gpu, ..Measured::default() }]).gpus[0];
        assert!((gpu.ceilings[&roof].unwrap() / tera / 1e3 - 1.0).abs() < 0.005, "{name} {roof:?}");
        assert_eq!(gpu.sources[0].basis, Basis::DataSheet);
    }
}

#[test]
fn a_point_is_a_ratio_of_sums() {
    let result = single(
        "gfx90a",
        &[(100, &[(FMA, 1000.0), (READS, 100.0)]), (300, &[(FMA, 1000.0), (READS, 900.0)])],
    );
    let kernel = &result.gpus[0].kernels[0];
    assert_eq!((kernel.flop, kernel.gflops), (Some(256_000.0), Some(640.0)));
    let at = Point { intensity: 4.0, gflops: 640.0 };
    assert_eq!(kernel.points, [KernelPoint { level: Level::Hbm, at }]);
    assert_eq!((kernel.bytes[&Level::L1], kernel.intensity[&Level::L1]), (Some(0.0), None));
    assert_eq!(kernel.nearness().unwrap(), "HBM 10%");
    assert!(codes(&result).is_empty());
}

#[test]
fn a_dispatch_that_lacks_a_counter_adds_nothing() {
    let whole = [(FMA, 1000.0), (READS, 100.0)];
    let result = single("gfx90a", &[(100, &whole), (100, &[(FMA, NAN), (READS, 100.0)])]);
    let kernel = &result.gpus[0].kernels[0];
    assert_eq!((kernel.dispatches, kernel.measured_dispatches), (2, 1));
    assert_eq!((kernel.intensity[&Level::Hbm], kernel.gflops), (Some(20.0), Some(1280.0)));
    assert!(kernel.note.as_ref().unwrap().starts_with("Based on 1 of its 2 dispatches"));
}

#[test]
fn a_kernel_is_under_the_roof_of_its_own_type() {
    let (int32, mops) = ("SQ_INSTS_VALU_INT32", |it| format!("SQ_INSTS_VALU_MFMA_MOPS_{it}"));
    let (bf16, i8) = (mops("BF16"), mops("I8"));
    let cases = [
        (vec![(FMA, 1.0), (int32, 900.0)], Some(Roof::Fp64), Some(128.0)),
        (vec![(FMA, 1.0), (&bf16, 1.0)], Some(Roof::MatrixBf16), Some(640.0)),
        (vec![(FMA, 1.0), (&i8, 2.0)], Some(Roof::MatrixI8), Some(1024.0)),
        (vec![(int32, 3.0)], Some(Roof::I32), Some(192.0)),
        (vec![], None, None),
    ];
    for (mut counters, roof, operations) in cases {
        counters.push((READS, 1.0));
        let gpu = &single("gfx90a", &[(64, &counters)]).gpus[0];
        let kernel = &gpu.kernels[0];
        assert_eq!(kernel.compute_roof, roof);
        assert_eq!(kernel.points.first().map(|point| 64.0 * point.at.gflops), operations);
        assert!(gpu.lines.iter().any(|it| it.shown && it.roof == roof.unwrap_or(Roof::Fp32)));
    }
}

#[test]
fn what_was_not_counted_is_unknown_and_a_finding() {
    let result = single("gfx908", &[(100, &[(READS, 100.0)])]);
    let kernel = &result.gpus[0].kernels[0];
    assert_eq!((kernel.gflops, kernel.gbps[&Level::Hbm]), (None, Some(64.0)));
    assert_eq!(codes(&result), ["work_not_counted"]);

    let result = single("gfx90a", &[(100, &[(FMA, NAN)])]);
    assert!(result.findings[0].message.contains("the counters of FP64 were not collected"));
}

#[test]
fn impossible_figures_are_flagged() {
    for counters in [[(FMA, 1e6)], [("TCC_EA_RDREQ_32B_sum", 9.0)]] {
        assert_eq!(codes(&single("gfx90a", &[(100, &counters)])), ["impossible_values"]);
    }
    assert_eq!(codes(&single("gfx90a", &[(0, &[(FMA, 1.0)])])), ["times_missing"]);
}

#[test]
fn traffic_above_the_roof_of_memory_is_the_last_level_caches() {
    let result = single("gfx942", &[(64, &[("TCC_EA0_RDREQ_sum", 8600.0)])]);
    assert_eq!(result.gpus[0].kernels[0].nearness().unwrap(), "LLC 50%");
    assert!(codes(&result).is_empty());
}

#[test]
fn each_roof_is_from_the_best_source_that_has_it() {
    let mut profile = Profile::default();
    let gpus = [1, 2].map(|bus| profile.gpu(device("MI210", "gfx90a", bus)));
    gpus.into_iter().for_each(|gpu| profile.run(gpu, "k", 100, &[]));
    let own = Ceiling { gpu: gpus[0], roof: Roof::Hbm, value: 1.0, ..Ceiling::default() };
    profile.catalog.ceilings.push(own);
    let elsewhere = Gpu { host: Some("n2".into()), ..device("MI210", "gfx90a", 1) };
    profile.keep(elsewhere, &[(Roof::L2, 4.0), (Roof::L1, 5.0)]);
    profile.keep(device("MI250", "gfx90a", 3), &[(Roof::Fp32, 6.0)]);
    profile.keep(device("MI210", "gfx90a", 1), &[(Roof::Hbm, 2.0), (Roof::L2, 3.0)]);

    let result = profile.finish();
    let of = |gpu: &GpuRoofline| {
        [Roof::Hbm, Roof::L2, Roof::L1, Roof::Fp32].map(|roof| {
            gpu.lines.iter().find(|it| it.roof == roof).map(|it| (it.value, it.basis)).unwrap()
        })
    };
    use Basis::*;
    let sheet = (12_800.0, DataSheet);
    assert_eq!(of(&result.gpus[0]), [(1.0, Own), (3.0, Own), (5.0, SameModel), sheet]);
    assert_eq!(of(&result.gpus[1]), [(1.0, SameModel), (4.0, SameModel), (5.0, SameModel), sheet]);
    assert_eq!(codes(&result), ["ceilings_of_same_model"; 2]);
}

#[test]
fn a_partition_does_not_get_the_ceilings_of_the_whole_device() {
    let (mut profile, whole) = (Profile::default(), device("MI300X", "gfx942", 1));
    let gpu = profile.gpu(Gpu { partition: Some(0), compute_units: Some(38), ..whole.clone() });
    profile.run(gpu, "k", 100, &[]);
    profile.keep(whole, &[(Roof::Fp64, 70_000.0)]);
    assert_eq!(profile.finish().gpus[0].ceilings[&Roof::Fp64], Some(128.0 * 38.0));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_axes_hold_all_that_is_shown(fma in 0..12, reads in 0..12, ns in 0..10_u32) {
        let counters = [(FMA, 10_f64.powi(fma)), (READS, 10_f64.powi(reads))];
        let gpu = &single("gfx90a", &[(10_i64.pow(ns), &counters)]).gpus[0];
        let Axes { intensity, gflops } = gpu.axes.unwrap();
        let within = |value: f64, [least, most]: [f64; 2]| least * 0.999 < value && value <= most;
        let ends = gpu.lines.iter().filter(|line| line.shown).flat_map(|line| line.points);
        for at in ends.chain([gpu.kernels[0].points[0].at]) {
            prop_assert!(within(at.intensity, intensity) && within(at.gflops, gflops), "{at:?}");
        }
    }
}

#[test]
fn a_point_and_its_roof_count_packed_instructions_alike() {
    for (is_traced, gflops, roof) in [(false, 6400.0, 12_800.0), (true, 12_800.0, 25_600.0)] {
        let mut profile = Profile::default();
        let gpu = profile.gpu(device("MI300X", "gfx942", 1));
        profile.run(gpu, "pairs", 1000, &[("SQ_INSTS_VALU_FMA_F32", 50_000.0)]);
        let row = |text: &str| Instruction {
            text: Some(text.into()),
            hits: Some(9),
            ..Instruction::default()
        };
        let trace = InstructionTrace {
            gpu,
            process: profile.catalog.add_process(Default::default()),
            kernel: profile.catalog.names.find("pairs"),
            instructions: vec![
                row("v_pk_fma_f32 v[0:1], v[0:1], v[2:3], v[4:5]"),
                row("v_mov_b32 v0, 0"),
            ],
            ..InstructionTrace::default()
        };
        profile.catalog.traces.extend(is_traced.then_some(trace));
        let gpu = profile.finish().gpus.remove(0);
        let (kernel, ceiling) = (&gpu.kernels[0], gpu.ceilings[&Roof::Fp32]);
        assert_eq!(
            [kernel.gflops, ceiling, kernel.percent_of_roof],
            [gflops, roof, 50.0].map(Some)
        );
    }
}
