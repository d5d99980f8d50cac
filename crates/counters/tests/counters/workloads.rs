//! Our plans beside those that rocprof-compute ran on real GPUs.

use std::fs;

use wavetap_virtual_node::shared_data;

use crate::of;
use crate::plans::assert_sound;

/// The counters of each of a workload's passes.
fn their_passes(workload: &str) -> Option<Vec<Vec<String>>> {
    let folder = shared_data(format!("data/workloads/{workload}/perfmon"))?;
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "txt"));
    files.sort();
    let text: String = files.iter().map(|file| fs::read_to_string(file).unwrap() + "\n").collect();
    let lines = text.lines().filter_map(|line| line.strip_prefix("pmc:"));
    let passes = lines.map(|line| line.split_whitespace().map(str::to_owned).collect::<Vec<_>>());
    Some(passes.filter(|pass| !pass.is_empty()).collect())
}

/// Workload, architecture, rocprof-compute's passes, and ours for the same counters.
const CASES: [(&str, &str, usize, usize); 8] = [
    ("mi100_vcopy", "gfx908", 22, 11),
    ("mi200_vcopy_kfd_node_id", "gfx90a", 24, 14),
    ("mi200_multikernel_bad_counters", "gfx90a", 15, 14),
    ("mi200_roof_only", "gfx90a", 3, 3),
    ("mi300a_vcopy_kfd_gpu_id", "gfx942", 23, 14),
    ("mi300x_vcopy", "gfx942", 23, 14),
    ("mi300x_rocpd_long", "gfx942", 12, 12),
    ("mi350_vcopy", "gfx950", 13, 13),
];

#[test]
fn the_peers_counters_take_the_fewest_passes_that_the_slots_allow() {
    for (workload, arch, theirs, ours) in CASES {
        let Some(passes) = their_passes(workload) else { return };
        let (gpu, words) = (of(arch), passes.concat());

        let plan = gpu.plan(&words).unwrap();
        let counts = (passes.len(), plan.passes.len(), plan.fewest_possible);
        assert_eq!(counts, (theirs, ours, ours), "{workload}");
        let names: Vec<_> = words.into_iter().filter(|w| w != "SQ_ACCUM_PREV_HIRES").collect();
        assert_sound(&gpu, &plan, &names);
    }
}

#[test]
fn each_pass_that_ran_on_hardware_is_one_pass_here() {
    for (workload, arch, ..) in CASES {
        let Some(passes) = their_passes(workload) else { return };
        let gpu = of(arch);
        for pass in passes {
            assert_eq!(gpu.plan(&pass).map(|plan| plan.passes.len()), Ok(1), "{workload} {pass:?}");
        }
    }
}
