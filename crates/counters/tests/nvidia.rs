//! NVIDIA's counters, from the real libraries of CUPTI 12 and 13. Neither needs a GPU for this.

use std::ffi::CString;
use std::path::PathBuf;

use libloading::Library;
use wavetap_counters::nvidia::{self, Error};
use wavetap_counters::{Catalogue, PlanError};
use wavetap_virtual_node::test_tool;

fn library(tool: &str, name: &str) -> Option<PathBuf> {
    test_tool(format!("{tool}/targets/x86_64-linux/lib/{name}"))
}

fn listed(tool: &str, arch: &str) -> Option<Catalogue> {
    Some(nvidia::catalogue_from(&[library(tool, "libnvperf_host.so")?], arch).unwrap())
}

fn planned(catalogue: &Catalogue, words: &[&str]) -> Result<Vec<String>, PlanError> {
    let [pass] = catalogue.plan(words)?.passes.try_into().unwrap();
    Ok(pass.values)
}

#[test]
fn each_chip_lists_its_own_with_units() {
    for tool in ["cuda-12", "cuda-13"] {
        let Some((hopper, turing)) = listed(tool, "sm_90").zip(listed(tool, "TU116")) else {
            return;
        };
        let facts = |name| {
            let counter = hopper.get(name).unwrap();
            assert!(!counter.description.is_empty());
            (counter.block.as_deref().unwrap(), &*counter.unit, counter.is_derived())
        };
        assert_eq!(facts("dram__bytes_read.sum"), ("dram", "bytes", false));
        assert_eq!(facts("gpu__time_duration.sum"), ("gpu", "nanoseconds", false));
        assert_eq!(
            facts("sm__throughput.avg.pct_of_peak_sustained_elapsed"),
            ("sm", "percent", true)
        );
        assert!(facts("lts__t_sector_hit_rate.ratio").2);
        let tensor = "sm__ops_path_tensor_src_fp8.sum";
        assert!(hopper.get(tensor).is_some() && turing.get(tensor).is_none());
    }
}

#[test]
fn the_sets_are_the_same_with_and_without_the_list() {
    for capability in [75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121] {
        let arch = format!("sm_{capability}");
        let Some(catalogue) = listed("cuda-13", &arch) else { return };
        let [with, without] =
            [catalogue, nvidia::without_list(&arch)].map(|it| planned(&it, &["full"]).unwrap());
        let lacks = |all: &[String], other: &[String]| {
            other.iter().filter(|it| !all.contains(it)).cloned().collect::<Vec<_>>()
        };
        assert_eq!((lacks(&with, &without), lacks(&without, &with)), (vec![], vec![]), "{arch}");
    }
}

/// CUPTI 13 needs a driver for these functions of `cupti_profiler_host.h`.
#[test]
fn cupti_schedules_every_set() {
    let Some(path) = library("cuda-tools-12.9", "libcupti.so.12") else { return };
    // SAFETY: it is NVIDIA's library.
    let cupti = Box::leak(Box::new(unsafe { Library::new(path) }.unwrap()));
    // Each structure is its size, a reserved pointer and its fields, which each take a word.
    let call = |function: &str, fields: &[usize]| {
        let mut words = [&[8 * (2 + fields.len()), 0], fields].concat();
        // SAFETY: the callers give the fields that the header has.
        let status = unsafe {
            cupti.get::<unsafe extern "C" fn(*mut usize) -> u32>(function.as_bytes()).unwrap()(
                words.as_mut_ptr(),
            )
        };
        (status == 0).then(|| words[words.len() - 1])
    };
    for chip in ["TU102", "GA100", "GA102", "AD102", "GH100", "GB100", "GB202"] {
        let names = planned(&listed("cuda-tools-12.9", chip).unwrap(), &["full"]).unwrap();
        let names: Vec<_> = names.into_iter().map(|name| CString::new(name).unwrap()).collect();
        let chip = CString::new(chip).unwrap();
        let host =
            call("cuptiProfilerHostInitialize", &[0, chip.as_ptr().expose_provenance(), 0, 0])
                .unwrap();
        let is_refused = |name: &&CString| {
            let list = [name.as_ptr()];
            call("cuptiProfilerHostConfigAddMetrics", &[host, list.as_ptr().expose_provenance(), 1])
                .is_none()
        };
        assert_eq!(
            names.iter().filter(is_refused).collect::<Vec<_>>(),
            [c""; 0].map(CString::from).each_ref(),
            "{chip:?}"
        );
        assert!(call("cuptiProfilerHostGetConfigImageSize", &[host, 0]) > Some(0));
    }
}

#[test]
fn a_name_gets_its_ending_or_a_suggestion() {
    let Some(hopper) = listed("cuda-13", "sm_90") else { return };
    let names =
        planned(&hopper, &["dram__bytes", "sm__warps_active.avg.per_cycle_active"]).unwrap();
    assert_eq!(
        names,
        ["dram__bytes.sum", "sm__warps_active.avg.per_cycle_active", "gpu__time_duration.sum"]
    );
    let refusal = |word| planned(&hopper, &[word]).unwrap_err().to_string();
    assert!(refusal("dram__byts_read.sum").contains("did you mean dram__bytes_read.sum?"));
    assert!(refusal("launch__grid_size").contains("only Nsight Compute"));
    assert!(refusal("SQ_WAVES").contains("sm_90 has no counter or set"));
}

#[test]
fn a_library_that_is_absent_or_lacks_the_chip_says_so() {
    let absent = nvidia::catalogue_from(&["/no/libnvperf_host.so".into()], "sm_90").unwrap_err();
    assert!(absent.to_string().contains("WAVETAP_CUPTI"));
    let Some(path) = library("cuda-13", "libnvperf_host.so") else { return };
    assert!(matches!(nvidia::catalogue_from(&[path], "sm_52"), Err(Error::UnknownChip { .. })));
}

#[test]
fn sets_and_full_names_are_planned_without_cupti() {
    let ampere = nvidia::without_list("sm_80");
    let roofline = planned(&ampere, &["roofline"]).unwrap();
    assert!(roofline.iter().any(|name| name == "dram__bytes_read.sum"));
    assert!(roofline.iter().all(|name| !name.contains("fp8")));
    assert!(planned(&ampere, &["dram__bytes"]).unwrap_err().to_string().contains("add a suffix"));
    assert!(ampere.sets().iter().any(|set| set.name == "speed-of-light"));
}
