//! The CSV tables.

use wavetap_export::{Format, Table};
use wavetap_profile::{Builder, Dispatch};

use crate::scenes::*;

fn lines(scene: impl Fn(&mut Builder), table: Table) -> Vec<String> {
    let text = String::from_utf8(exported(scene, Format::Csv(table))).unwrap();
    text.lines().map(str::to_owned).collect()
}

const DEVICE: &str = "host,pci,uuid,arch,kfd_node,hip,cuda,identity";

#[test]
fn a_dispatch_has_exact_times_and_its_gpu() {
    let lines = lines(tour, Table::Dispatches);
    let header = "gpu,process,stream,queue,kernel,start_ns,end_ns,duration_ns,correlation,graph,\
        grid_x,grid_y,grid_z,workgroup_x,workgroup_y,workgroup_z,\
        lds_bytes,scratch_bytes,vgprs,agprs,sgprs";
    let row = "n1/0000:c0:00.0,n1/70,1,,scale,1700000000000000161,1700000000000000362,201,1,false,\
        1000,1,1,256,1,1,4096,0,24,,16,n1,0000:c0:00.0,GPU-00000000000000a0,gfx90a,2,1,,exact,,,";
    assert_eq!(
        (lines.len(), &lines[0], &*lines[1]),
        (5, &format!("{header},{DEVICE},operator,shapes,code_object"), row)
    );
}

#[test]
fn each_other_table_has_its_own_columns() {
    let transfers = lines(tour, Table::Transfers);
    let header = "gpu,process,stream,queue,kind,start_ns,end_ns,duration_ns,correlation,graph,\
        bytes,source_gpu,destination_gpu";
    assert_eq!(
        (transfers.len(), &transfers[0]),
        (3, &format!("{header},{DEVICE},operator,shapes,pageable"))
    );
    assert!(transfers[1].contains(",60,3,false,8589934592,,n1/0000:c0:00.0,n1,"));

    let calls = lines(tour, Table::Calls);
    assert_eq!(
        calls[0],
        "process,thread,name,kind,start_ns,end_ns,duration_ns,correlation,error,stream,event,stack"
    );
    let refused = "n1/70,70,hipMemset,other,1700000000000000501,1700000000000000511,10,4,";
    assert_eq!(calls[4], format!("{refused}hipErrorInvalidValue,,,"));

    let ranges = lines(tour, Table::Ranges);
    assert_eq!(ranges[0], "process,thread,name,start_ns,end_ns,duration_ns,depth");
    assert_eq!(ranges[1], "n1/70,70,inner,1700000000000000001,1700000000000000601,600,1");

    let unfinished = lines(tour, Table::Unfinished);
    let header = "gpu,process,stream,queue,name,submitted_ns,correlation";
    assert_eq!(unfinished[0], format!("{header},{DEVICE}"));
    assert!(unfinished[1].starts_with("n1/0000:c2:00.0,n1/70,1,,spin,1700000000000000911,5,n1,"));
}

#[test]
fn no_name_becomes_a_formula() {
    let bytes = exported(hostile, Format::Csv(Table::Dispatches));
    let rows = ::csv::Reader::from_reader(&*bytes).into_records();
    let names: Vec<_> = rows.map(|row| row.unwrap()[4].to_owned()).collect();
    let (formulas, others) = HOSTILE_NAMES.split_at(6);
    assert_eq!(names[..6], formulas.iter().map(|name| format!("'{name}")).collect::<Vec<_>>());
    assert_eq!(&names[6..], others);
}

#[test]
fn unknown_times_stay_empty_and_negative_ones_stay_numbers() {
    let scene = |builder: &mut Builder| {
        let lane = lane(builder);
        let row = kernel(builder, lane, "k", (0, 1));
        builder.add_dispatch(Dispatch { start_ns: Some(-5), end_ns: None, ..row });
    };
    assert!(lines(scene, Table::Dispatches)[1].contains(",k,-5,,,,false,"));
}

#[test]
fn an_empty_table_has_its_header() {
    assert_eq!(lines(|_| {}, Table::Calls).len(), 1);
}
