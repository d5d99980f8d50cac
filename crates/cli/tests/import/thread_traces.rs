//! Real thread traces, from their raw files to the rows of `wavetap isa`.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::Path;

use serde_json::Value;
use wavetap_virtual_node::shared_data;

use crate::folder::{Folder, Report};

pub const FILL: &str = "gfx950_rocprofv3_fill";
pub const FILL_STREAM: &str = "raw/382_26423_shader_engine_0_6.att";
pub const FILL_OBJECT: &str = "raw/382_gfx950_code_object_id_2.out";

/// Hits, latency, stall and idle, by dispatch, code object and address.
type Rows = BTreeMap<[u64; 3], [u64; 4]>;

/// A folder whose `raw` has the streams and code objects of a case, and nothing else.
pub fn raw_files(case: &str) -> Option<Folder> {
    let files = fs::read_dir(shared_data(format!("data/thread-traces/{case}"))?).unwrap();
    let files = files.map(|entry| entry.unwrap().path());
    let raw = files.filter(|path| path.extension().is_some_and(|it| it == "att" || it == "out"));
    Some(raw.fold(Folder::new(), |folder, path| {
        folder
            .and(&format!("raw/{}", path.file_name().unwrap().display()), fs::read(&path).unwrap())
    }))
}

pub fn isa(folder: &Folder, path: &str) -> Report {
    Report(serde_json::from_str(&folder.output(&["isa", "--json", path])).unwrap())
}

/// Those that were executed.
pub fn rows(result: &Report) -> Rows {
    let row = |row: &Value| {
        let number = |key| row[key].as_u64().unwrap_or(0);
        let totals = ["hits", "latency", "stall", "idle"].map(number);
        (totals[0] > 0).then(|| (["dispatch", "code_object", "address"].map(number), totals))
    };
    result.list("instructions").iter().filter_map(row).collect()
}

/// Whether this machine can disassemble the code is beside the point.
pub fn losses(result: &Report) -> Vec<&str> {
    result.problems().into_iter().filter(|code| *code != "no_disassembler").collect()
}

fn table(path: &Path) -> Vec<csv::StringRecord> {
    csv::Reader::from_path(path).unwrap().into_records().map(Result::unwrap).collect()
}

fn numbers<const N: usize>(row: &csv::StringRecord, first: usize) -> [u64; N] {
    std::array::from_fn(|index| row[first + index].parse().unwrap())
}

fn expected(case: &Path) -> Rows {
    let table = table(&case.join("expected/stats.csv"));
    table.iter().map(|row| (numbers(row, 0), numbers(row, 4))).collect()
}

fn hits(result: &Report) -> u64 {
    rows(result).values().map(|[hits, ..]| hits).sum()
}

#[test]
fn the_raw_files_of_rocprofv3_give_its_rows() {
    for (name, dispatch) in [("fill", 6), ("mul", 2), ("randn", 1)] {
        let case = format!("gfx950_rocprofv3_{name}");
        let stats = format!("vendor/stats_ui_output_agent_26423_dispatch_{dispatch}.csv");
        let Some(stats) = shared_data(format!("data/thread-traces/{case}/{stats}")) else { return };
        let result = isa(&raw_files(&case).unwrap(), "raw");
        assert_eq!(losses(&result), [""; 0]);
        let mut ours = rows(&result);
        for row in table(&stats).iter().filter(|row| !row[2].starts_with(';')) {
            let ([object, address], theirs) = (numbers(row, 0), numbers::<4>(row, 3));
            let found = ours.remove(&[dispatch, object, address]).unwrap_or_default();
            let compared = if ["s_barrier", "s_endpgm"].contains(&&row[2]) { 1 } else { 4 };
            assert_eq!(found[..compared], theirs[..compared], "{case} {row:?}");
        }
        assert_eq!(ours, Rows::new());
    }
}

#[test]
fn the_other_cases_agree_with_a_second_decoder() {
    let Some(all) = shared_data("data/thread-traces") else { return };
    let names =
        fs::read_dir(&all).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    // The tests of the decoder say what is wrong with the results that come with this one.
    let names = names.filter(|name| name.contains("_tg_") && name != "gfx1201_tg_wave_sync");
    let mut compared = 0;
    for name in names {
        let description = fs::read(all.join(&name).join("case.json")).unwrap();
        let result = isa(&raw_files(&name).unwrap().and("raw/case.json", description), "raw");
        assert_eq!(rows(&result), expected(&all.join(&name)), "{name}");
        assert!(losses(&result).iter().all(|code| *code == "no_waves_traced"), "{name}");
        compared += 1;
    }
    assert!(compared >= 12);
}

#[test]
fn a_load_address_that_nothing_states_is_inferred() {
    for name in ["gfx950_tg_gemm32", "gfx1100_tg_rand_gemm", "gfx1201_tg_handwritten"] {
        let Some(case) = shared_data(format!("data/thread-traces/{name}")) else { return };
        let result = isa(&raw_files(name).unwrap(), "raw");
        assert_eq!(rows(&result), expected(&case), "{name}");
        assert!(result.message("load_address_inferred").contains("the only place"));
    }
}

#[test]
fn a_stored_profile_needs_its_sources_no_more() {
    let Some(folder) = raw_files(FILL) else { return };
    let source = isa(&folder, "raw");
    folder.output(&["import", "raw", "-o", "stored"]);
    let exported = |path| folder.run(&["export", path, "--format", "rgp", "-o", "-"]).stdout;
    let from_source = exported("raw");
    fs::remove_dir_all(folder.path("raw")).unwrap();
    assert_eq!(isa(&folder, "stored").list("instructions"), source.list("instructions"));
    assert!(from_source.len() > 10_000 && exported("stored") == from_source);
}

#[test]
fn packed_files_and_rocprofv3s_own_results_beside_them_change_nothing() {
    let Some(folder) = raw_files(FILL) else { return };
    let clean = rows(&isa(&folder, "raw"));
    let stats = "stats_ui_output_agent_26423_dispatch_6.csv";
    let source = shared_data(format!("data/thread-traces/{FILL}/vendor/{stats}")).unwrap();
    fs::copy(source, folder.path("raw").join(stats)).unwrap();
    for name in [FILL_STREAM, FILL_OBJECT] {
        let packed = fs::File::create(folder.path(&format!("{name}.gz"))).unwrap();
        let mut packed = flate2::write::GzEncoder::new(packed, flate2::Compression::fast());
        packed.write_all(&fs::read(folder.path(name)).unwrap()).unwrap();
        fs::remove_file(folder.path(name)).unwrap();
    }
    let result = isa(&folder, "raw");
    assert_eq!((rows(&result), result.list("dispatches").len()), (clean, 1));
    assert_eq!(result.list("gpus").len(), 1);
    assert_eq!(folder.report(&["raw"]).list("gpus").len(), 1);
}

#[test]
fn streams_of_two_kernels_say_so() {
    let Some(mul) = shared_data("data/thread-traces/gfx950_rocprofv3_mul") else { return };
    let mut folder = raw_files(FILL).unwrap();
    for path in fs::read_dir(mul).unwrap().map(|entry| entry.unwrap().path()) {
        let name = match path.extension().and_then(|it| it.to_str()) {
            Some("att") => FILL_STREAM.replace("engine_0", "engine_1"),
            Some("out") => format!("raw/{}", path.file_name().unwrap().display()),
            _ => continue,
        };
        folder = folder.and(&name, fs::read(path).unwrap());
    }
    assert!(isa(&folder, "raw").message("several_kernels").contains("dispatch 6 holds 2 kernels"));
}

#[test]
fn a_cut_stream_gives_what_it_has() {
    let Some(folder) = raw_files(FILL) else { return };
    let (whole, stream) = (hits(&isa(&folder, "raw")), fs::read(folder.path(FILL_STREAM)).unwrap());
    let folder = folder.and(FILL_STREAM, &stream[..(stream.len() / 2) | 1]);
    let result = isa(&folder, "raw");
    assert!((1..whole).contains(&hits(&result)));
    assert_eq!(losses(&result), ["trace_cut_short"]);
}

#[test]
fn lost_packets_are_reported() {
    let Some(folder) = raw_files(FILL) else { return };
    let (whole, stream) = (rows(&isa(&folder, "raw")), fs::read(folder.path(FILL_STREAM)).unwrap());
    let packets_lost = (2u16 << 13).to_le_bytes();
    let folder = folder.and(FILL_STREAM, [&stream[..8], &packets_lost, &stream[8..]].concat());
    let result = isa(&folder, "raw");
    assert_eq!((losses(&result), rows(&result)), (vec!["trace_packets_lost"], whole));
}

#[test]
fn a_missing_or_useless_code_object_is_named() {
    let Some(folder) = raw_files(FILL) else { return };
    let folder = folder.and(FILL_OBJECT, "not code");
    assert!(isa(&folder, "raw").message("code_object_missing").contains("object 2 is unusable"));
    fs::remove_file(folder.path(FILL_OBJECT)).unwrap();
    let result = isa(&folder, "raw");
    assert!(result.message("code_object_missing").contains("*code_object_id_2.out"));
    assert!(result.list("dispatches")[0]["waves"].as_u64() > Some(0));
}

#[test]
fn a_kernel_that_missed_the_traced_unit_gets_the_flag_that_helps() {
    let Some(folder) = raw_files("gfx950_tg_no_waves") else { return };
    assert!(isa(&folder, "raw").message("no_waves_traced").contains("--trace-engines"));
}

#[test]
fn a_file_that_is_no_stream_is_refused() {
    for (content, reason) in
        [("", "ends before its header"), ("This is no thread trace.", "header")]
    {
        let message = Folder::with("a.att", content).refusal(&["isa", "a.att"]);
        assert!(message.contains(reason), "{message}");
    }
}
