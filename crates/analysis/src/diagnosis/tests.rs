//! Each rule on synthetic counters, with a similar case that must get no advice.

use wavetap_codeobj::Resources;
use wavetap_counters::metrics::MetricSet;

use super::*;
use crate::metrics::Reading;

/// A well-tuned copy kernel on an H100, which each case modifies. A value is a percentage of its
/// peak.
const SOUND: [(&str, f64); 16] = [
    ("wave.duration", 1e6),
    ("wave.waiting", 90.0),
    ("compute.issue_busy", 9.0),
    ("compute.fp64_busy", 0.0),
    ("lds.busy", 0.0),
    ("lds.conflict_share", 0.0),
    ("sol.l1_throughput", 18.0),
    ("sol.l2_throughput", 45.0),
    ("sol.dram_throughput", 90.0),
    ("sol.active_lanes", 100.0),
    ("diagnosis.coalesced", 100.0),
    ("diagnosis.load_bytes", 16.0),
    ("diagnosis.scratch_share", 0.0),
    ("diagnosis.l2_per_l1", 1.0),
    ("diagnosis.memory_per_l1", 1.0),
    ("diagnosis.rereads", 1.0),
];
const IDLE_MEMORY: [(&str, f64); 3] =
    [("sol.l1_throughput", 2.0), ("sol.l2_throughput", 5.0), ("sol.dram_throughput", 9.0)];

fn launch(workgroups: u64, size: u32, lds_bytes: u32) -> TypicalLaunch {
    let [vgprs, workgroup_size, lds_bytes] = [32, size, lds_bytes].map(Some);
    let own = TypicalLaunch::of_code(
        "sm_90",
        Resources { vgprs, workgroup_size, lds_bytes, ..Resources::default() },
    );
    TypicalLaunch {
        workgroups: Some(workgroups),
        compute_units: Some(128),
        mean_ns: Some(1_000_000),
        ..own
    }
}

/// Each advice code with its saving in percent.
fn advice_with(launch: TypicalLaunch, changes: &[&[(&str, f64)]]) -> String {
    let (metrics, values) =
        (MetricSet::for_arch("sm_90").unwrap().metrics, [&SOUND[..], &changes.concat()].concat());
    let counted = Counting::new(&metrics).of(|index| {
        let value = values.iter().rfind(|(id, _)| *id == &*metrics[index].id).map(|it| it.1);
        Reading { value, percent_of_peak: value, ..Reading::default() }
    });
    let evidence = Evidence {
        arch: "sm_90",
        counted: Some(counted),
        launch: Some(launch),
        ..Evidence::default()
    };
    let advice = evidence.diagnose().advice.into_iter();
    Vec::from_iter(advice.map(|it| format!("{} {:.0}", it.code, 100.0 * it.saving_share.unwrap())))
        .join(", ")
}

fn advice(changes: &[&[(&str, f64)]]) -> String {
    advice_with(launch(100_000, 256, 0), changes)
}

#[test]
fn a_sound_kernel_gets_none() {
    assert_eq!(advice(&[]), "");
}

#[test]
fn wasted_traffic_saves_its_part_of_the_busiest_level() {
    assert_eq!(advice(&[&[("diagnosis.coalesced", 25.0)]]), "uncoalesced 75");
    assert_eq!(advice(&[&[("diagnosis.scratch_share", 60.0)]]), "spills 60");
    assert_eq!(advice(&[&[("diagnosis.coalesced", 80.0)]]), "");
}

#[test]
fn waste_that_l1_absorbs_saves_nothing_while_memory_is_the_limit() {
    let absorbed = [
        ("diagnosis.coalesced", 25.0),
        ("diagnosis.l2_per_l1", 0.25),
        ("diagnosis.memory_per_l1", 0.25),
    ];
    assert_eq!(advice(&[&absorbed]), "");
}

#[test]
fn traffic_that_passes_l1_by_is_not_blamed_on_a_few_spills() {
    let bulk_copies = [
        ("diagnosis.scratch_share", 90.0),
        ("sol.l1_throughput", 1.0),
        ("diagnosis.l2_per_l1", 500.0),
        ("diagnosis.memory_per_l1", 400.0),
    ];
    assert_eq!(advice(&[&bulk_copies]), "");
}

#[test]
fn bank_conflicts_save_up_to_the_next_limit() {
    let conflicts = [("lds.conflict_share", 90.0), ("lds.busy", 90.0), ("sol.l1_throughput", 90.0)];
    assert_eq!(advice(&[&conflicts, &[("sol.dram_throughput", 45.0)]]), "bank_conflicts 50");
    assert_eq!(advice(&[&[("lds.conflict_share", 90.0), ("lds.busy", 2.0)]]), "");
}

#[test]
fn too_little_in_flight_is_blamed_on_the_launch_or_the_width() {
    assert_eq!(advice_with(launch(16, 256, 0), &[&IDLE_MEMORY]), "small_grid 90");
    assert_eq!(advice_with(launch(100_000, 256, 100_000), &[&IDLE_MEMORY]), "occupancy 75");
    assert_eq!(advice(&[&IDLE_MEMORY, &[("diagnosis.load_bytes", 1.0)]]), "narrow_access 90");
    assert_eq!(advice_with(launch(100_000, 256, 100_000), &[]), "");
    assert_eq!(
        advice_with(
            launch(100_000, 256, 100_000),
            &[&IDLE_MEMORY, &[("compute.matrix_busy", 40.0)]]
        ),
        ""
    );
}

#[test]
fn empty_lanes_are_divergence_only_if_the_workgroup_fills_them() {
    let few_lanes = [("compute.issue_busy", 90.0), ("sol.active_lanes", 25.0)];
    assert_eq!(advice(&[&IDLE_MEMORY, &few_lanes]), "divergence 75");
    assert_eq!(advice_with(launch(100_000, 8, 0), &[&IDLE_MEMORY, &few_lanes]), "occupancy 75");
}

#[test]
fn fp64_is_named_where_it_is_the_limit() {
    assert_eq!(
        advice(&[&IDLE_MEMORY, &[("compute.fp64_busy", 90.0), ("compute.issue_busy", 45.0)]]),
        "precision 50"
    );
    assert_eq!(advice(&[&[("compute.fp64_busy", 45.0)]]), "");
}

#[test]
fn rereading_is_named_unless_tiles_are_in_use() {
    let rereading = [("diagnosis.rereads", 100.0), ("sol.l1_throughput", 90.0)];
    assert_eq!(advice(&[&IDLE_MEMORY, &rereading]), "reuse 75");
    assert_eq!(advice(&[&IDLE_MEMORY, &rereading, &[("lds.busy", 60.0)]]), "");
}

#[test]
fn absurd_counters_give_no_advice() {
    assert_eq!(advice(&[&[("diagnosis.coalesced", 25.0), ("sol.dram_throughput", 900.0)]]), "");
}
