//! Counters in the store.

use std::fs;

use wavetap_profile::store::Store;
use wavetap_profile::{Batch, Sink};

use crate::profile::Profile;

#[test]
fn the_store_gives_back_what_it_took() {
    let folder = tempfile::tempdir().unwrap();
    let level = "Dispatch_ID,Kernel_Name,GPU_ID,Grid_Size,obj,SQ_ACCUM_PREV_HIRES\n1,k,2,1,0,0.5\n";
    let joined =
        "Dispatch_ID,Kernel_Name,GPU_ID,Grid_Size,obj,SQ_WAVES\n0,j,2,1,0,7\n1,k,2,1,0,8\n";
    let before = Profile::of_workload(&[
        ("sysinfo.csv", "gpu_arch,num_xcd\ngfx942,8"),
        ("roofline.csv", "device,HBMBw\n0,4210.5"),
        ("pmc_perf.csv", joined),
        ("SQ_LEVEL_WAVES.csv", level),
    ]);
    let mut part = Store::create(folder.path()).unwrap().add_part("a").unwrap();
    for batch in [&before.counters[0]; 2] {
        let batch = Batch::Counters(batch);
        part.accept(&before.catalog, batch).unwrap();
    }
    part.commit(&before.catalog).unwrap();
    let after = Profile::read(folder.path());
    assert_eq!(after.values("SQ_WAVES"), [7.0, 8.0, 7.0, 8.0]);
    assert_eq!(after.values("SQ_LEVEL_WAVES_ACCUM"), [-1.0, 0.5, -1.0, 0.5]);
    assert_eq!(after.counters[0].columns[1].pass, Some(1));
    assert_eq!(after.catalog.properties, before.catalog.properties);
    assert_eq!(
        (after.catalog.ceilings.len(), &after.catalog.ceilings),
        (1, &before.catalog.ceilings)
    );

    fs::write(folder.path().join("counted_dispatches/a/00000.parquet"), "").unwrap();
    let damaged = Profile::read(folder.path());
    assert!(damaged.counters.is_empty() && damaged.problems().contains(&"damaged"));
}
