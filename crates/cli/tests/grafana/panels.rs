//! Every query of the dashboard, filled in and run as Grafana would.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::Value;
use wavetap_virtual_node::shared_data;

use crate::{Server, load, workload};

type Rows = Vec<Vec<String>>;

/// The rows of each picker by its name, and of each panel by its title. A picker that is not
/// `chosen` has its first value. The user may only read.
fn open(server: &Server, chosen: &[(&str, &str)]) -> BTreeMap<String, Rows> {
    server.query("DROP ROLE IF EXISTS reader; CREATE ROLE reader LOGIN IN ROLE pg_read_all_data");
    let dashboard = fs::read(server.file("wavetap-dashboard.json")).unwrap();
    let dashboard: Value = serde_json::from_slice(&dashboard).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let run = |query: &Value, values: &[(String, String)]| {
        let query = values.iter().fold(text(query), |query, (name, value)| {
            let quoted = value.replace('\'', "''").replace('"', "\\\"");
            query.replace(&format!("${{{name}:sqlstring}}"), &format!("'{quoted}'"))
        });
        server.query_as("reader", &query)
    };
    let (mut values, mut shown) = (Vec::new(), BTreeMap::new());
    let pickers = dashboard["templating"]["list"].as_array().unwrap();
    for picker in pickers.iter().filter(|picker| picker["type"] == "query") {
        let (name, rows) = (text(&picker["name"]), run(&picker["query"], &values));
        let own = chosen.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        values.push((
            name.clone(),
            own.or(rows.first().map(|row| row[1].clone())).unwrap_or_default(),
        ));
        shown.insert(name, rows);
    }
    for panel in dashboard["panels"].as_array().unwrap() {
        let [target] = &panel["targets"].as_array().unwrap()[..] else { panic!("one query") };
        shown.insert(text(&panel["title"]), run(&target["rawSql"], &values));
    }
    shown
}

/// The points of the roofline's series whose name starts so.
fn series(shown: &BTreeMap<String, Rows>, name: &str) -> Vec<[f64; 2]> {
    let rows = shown["Roofline"].iter().filter(|row| row[0].starts_with(name));
    rows.map(|row| [&row[1], &row[2]].map(|cell| cell.parse().unwrap())).collect()
}

fn assert_bandwidth(shown: &BTreeMap<String, Rows>, name: &str, expected: f64) {
    let ends = series(shown, name);
    assert!(ends.len() == 2 && ends[0][0] < ends[1][0], "{name}: {ends:?}");
    for [intensity, gflops] in ends {
        assert!((gflops / intensity - expected).abs() < 1e-6, "{name}: {}", gflops / intensity);
    }
}

const LIMIT: &str = "What limits the selected (or longest) kernel";

#[test]
fn every_panel_follows_the_pickers() {
    let Some(server) = Server::start() else { return };
    load(&server, workload("host", "stream").path(), &[]);
    let shown = open(&server, &[]);
    assert!(shown.values().all(|rows| !rows.is_empty()), "{shown:?}");
    assert_eq!(shown["kernel"], [["All kernels", "0"], ["1. stream", "1"], ["2. spin", "2"]]);
    assert_eq!(
        shown["Top kernels"][1],
        ["2", "50000", "0.33333333333333333333", "1", "compute", "spin"]
    );
    assert_eq!(shown[LIMIT], [["Memory-bound: HBM bandwidth is at 88% of its peak.", "stream"]]);
    assert_eq!(shown["Speed of light"][0], ["Vector ALU busy", &(110.0_f64 / 3.0).to_string()]);
    assert_bandwidth(&shown, "HBM", 1000.0);
    assert_eq!(series(&shown, "Kernels at HBM"), [[128.0 / 89.6, 1280.0]]);

    let spin = open(&server, &[("kernel", "2"), ("panel", "counters")]);
    assert_eq!(spin["Speed of light"][0], ["Vector ALU busy", "90"]);
    assert_eq!(spin[LIMIT][0][1], "spin");
    assert!(spin["Metrics"].iter().any(|row| row[1..3] == ["GRBM_GUI_ACTIVE", "50000"]));
    assert!(series(&spin, "Kernels").is_empty());

    let second = open(&server, &[("gpu", &shown["gpu"][1][1])]);
    assert_eq!(second["Speed of light"][0], ["Vector ALU busy", "70"]);
    assert_bandwidth(&second, "HBM", 1100.0);

    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/pipeline.wavetap");
    load(&server, Path::new(example), &[]);
    let uncounted = open(&server, &[]);
    assert!(!uncounted["Top kernels"].is_empty() && uncounted["Speed of light"].is_empty());
    assert!(uncounted["Findings"].concat().concat().contains("wavetap record --counters"));
}

#[test]
fn names_stay_text() {
    let Some(server) = Server::start() else { return };
    let name = r#"'); DROP SCHEMA wavetap CASCADE; -- \"$gpu</script><img onerror=x>é"#;
    let kernel = format!("{name}\0{}", "long".repeat(5000));
    load(&server, workload(name, &kernel).path(), &["--name", name]);
    let shown = open(&server, &[]);
    assert_eq!(shown["profile"], [[name, "1"]]);
    assert_eq!(shown["Top kernels"][0][5], kernel.replace('\0', "\u{fffd}"));
    assert_eq!(server.query("SELECT DISTINCT host FROM wavetap.gpus"), [[name]]);
    assert!(!fs::read_to_string(server.file("wavetap-dashboard.json")).unwrap().contains("DROP"));
    for picker in ["profile", "gpu", "kernel", "panel"] {
        assert!(open(&server, &[(picker, "' OR ''='")])["Metrics"].is_empty(), "{picker}");
    }
}

/// Their counters say GPU 2, which is KFD's node. Its ceilings are those of HIP's device 0.
#[test]
fn real_workloads_have_the_ceilings_of_the_gpu_that_ran() {
    let Some(all) = shared_data("data/workloads") else { return };
    let Some(server) = Server::start() else { return };
    for (workload, [hbm, l2, l1]) in [
        ("mi200_gpu_id_not_in_roofline", [1388.7948, 5016.1738, 9226.4229]),
        ("mi200_vcopy_kfd_node_id", [1388.9302, 5018.2891, 9226.7266]),
    ] {
        load(&server, &all.join(workload), &[]);
        let shown = open(&server, &[]);
        assert_bandwidth(&shown, "HBM", hbm);
        assert_bandwidth(&shown, "L2", l2);
        assert_bandwidth(&shown, "L1", l1);
        assert!(shown["Ceilings"][0][3].contains("device 0"), "{:?}", shown["Ceilings"]);
        assert!(shown["Speed of light"].len() > 20);
    }
    load(&server, &all.join("mi200_multikernel_bad_counters"), &[]);
    assert!(
        open(&server, &[])["Speed of light"].iter().any(|row| row[0].ends_with("(impossible)"))
    );
}
