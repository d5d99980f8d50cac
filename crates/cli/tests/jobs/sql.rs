//! `wavetap sql` on this machine.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use wavetap_profile::store::Store;
use wavetap_profile::{Builder, Catalog, Process, Range};

use crate::traces::*;

const BY_KERNEL: &str =
    "select kernel, sum(end_ns - start_ns) as total_ns from dispatches group by 1 order by 2 desc";

fn stored(job: Job) -> Scratch {
    let scratch = Scratch::with(&[("job", job)]);
    scratch.text(&["import", "job", "-o", "st[o]red *"]);
    scratch
}

#[test]
fn foreign_files_and_their_store_give_the_rows_of_the_report() {
    let scratch = stored(FAULTY);
    let report = scratch.json(&["report", "job"]);
    for input in ["job", "st[o]red *"] {
        let rows = scratch.json(&["sql", BY_KERNEL, input]);
        assert_eq!(each(&rows, "kernel"), each(&report["kernels"], "name"));
        assert_eq!(each(&rows, "total_ns"), each(&report["kernels"], "total_ns"));
        let ranks = scratch.json(&["sql", "select * from job_summary order by rank", input]);
        for column in ranks[0].as_object().unwrap().keys() {
            assert_eq!(each(&ranks, column), each(&report["job"]["ranks"], column), "{column}");
        }
        let query = "select count(distinct end_ns) as ends from collectives";
        assert_eq!(scratch.json(&["sql", query, input]), json!([{"ends": 5}]));
    }
    let filtered = scratch.json(&["sql", BY_KERNEL, "st[o]red *", "--kernel", "gemm"]);
    assert_eq!(filtered, json!([{"kernel": "gemm", "total_ns": 22_000_000}]));
}

#[test]
fn rows_come_in_four_formats_and_names_stay_text() {
    let scratch = Scratch::with(&[("job", Job { gemm: "=1+\u{1b}[2J,", ..HEALTHY })]);
    let query = "select kernel, -1 as less, grid_x from dispatches where kernel like '=%' limit 1";
    let table = "kernel         less  grid_x\n=1+\\u{1b}[2J,    -1       -\n";
    assert_eq!(scratch.text(&["sql", query, "job"]), table);
    assert_eq!(
        scratch.text(&["sql", query, "job", "--csv"]),
        "kernel,less,grid_x\n\"'=1+\\u{1b}[2J,\",-1,\n"
    );
    assert_eq!(
        scratch.json(&["sql", query, "job"]),
        json!([{"kernel": "=1+\u{1b}[2J,", "less": -1, "grid_x": null}])
    );
    assert_eq!(scratch.json(&["sql", "select * from waves", "job"]), json!([]));

    fs::create_dir_all(scratch.path("rows/dispatches")).unwrap();
    scratch.text(&["sql", "select * from dispatches", "job", "-o", "rows/dispatches/all.parquet"]);
    if let Some(read) = peer("read_store.py", &scratch.path("rows")) {
        assert_eq!(read, "60 23000000\n".repeat(2));
    }
}

#[test]
fn duckdb_and_pandas_read_the_store_as_it_is() {
    let scratch = Scratch::with(&[("job", HEALTHY)]);
    scratch.text(&["import", "job", "-o", "stored"]);
    let Some(read) = peer("read_store.py", &scratch.path("stored")) else { return };
    assert_eq!(read, "60 23000000\n".repeat(2));
}

#[test]
fn every_table_and_column_is_documented_and_opens_in_the_oldest_store() {
    let (scratch, example) =
        (Scratch::with(&[]), fs::canonicalize("../../examples/pipeline.wavetap").unwrap());
    let run = |query: &str| scratch.json(&["sql", query, example.to_str().unwrap()]);
    let docs = ["store", "sql"]
        .map(|page| fs::read_to_string(format!("../../docs/{page}.md")).unwrap())
        .concat();
    let columns = run(
        "select table_name, column_name from information_schema.columns where table_schema = 'public'",
    );
    assert!(columns.as_array().unwrap().len() > 200);
    for name in ["table_name", "column_name"]
        .iter()
        .flat_map(|key| each(&columns, key).as_array().unwrap().clone())
    {
        let name = name.as_str().unwrap();
        let axes = ["_x", "_y", "_z"].iter().find_map(|axis| name.strip_suffix(axis));
        assert!(
            docs.contains(&axes.map_or(format!("`{name}`"), |stem| format!("`{stem}_x/y/z`"))),
            "{name}"
        );
    }
    assert_eq!(
        run("select count(*) as n, max(operator) as o from dispatches"),
        json!([{"n": 41, "o": Value::Null}])
    );
}

#[test]
fn bad_queries_are_refused_and_change_nothing() {
    let scratch = Scratch::with(&[("job", HEALTHY)]);
    let refusal = |query: &str| scratch.failure(2, &["sql", query, "job"]);
    assert!(refusal("select kernle from dispatches").contains("kernel"));
    assert!(refusal("select 1 / (step - step) from dispatches").contains("the query failed"));
    for writing in [
        "copy dispatches to 'out.csv'",
        "drop table dispatches",
        "insert into runs (run, tool) values ('a', 'b')",
    ] {
        assert!(refusal(writing).contains("Only read-only queries"), "{writing}");
    }
    assert!(!scratch.path("out.csv").exists());
    assert!(
        refusal(&format!("select {}1{}", "(".repeat(5000), ")".repeat(5000))).contains("Recursion")
    );
    for (link, count, limit) in
        [("+1", 40_000, 65_536), ("+1", 30_000, 256), (" union select 1", 4000, 256)]
    {
        assert!(
            refusal(&format!("select 1{}", link.repeat(count)))
                .contains(&format!("the limit is {limit}"))
        );
    }
    assert!(
        scratch
            .failure(2, &["sql", "select 1", "job", "--cluster", "df://127.0.0.1:1"])
            .contains("wavetap import")
    );
}

#[test]
fn a_damaged_file_costs_its_rows_and_is_named() {
    let scratch = stored(HEALTHY);
    let part = fs::read_dir(scratch.path("st[o]red */dispatches")).unwrap().next().unwrap();
    fs::write(part.unwrap().path().join("00000.parquet"), "cut").unwrap();
    let query = "select (select count(*) from dispatches) as kernels, count(*) as calls from calls";
    let output = scratch.run(&["sql", query, "st[o]red *", "--csv"]);
    assert_eq!(String::from_utf8_lossy(&output.stdout), "kernels,calls\n0,60\n");
    assert!(String::from_utf8_lossy(&output.stderr).contains("lacks 60 rows of dispatches"));
}

#[test]
fn columns_of_one_name_are_told_apart() {
    let query = "select d.correlation, c.correlation, d.step from dispatches d \
                 join calls c on d.correlation = c.correlation order by 1 limit 1";
    let rows = Scratch::with(&[("job", HEALTHY)]).json(&["sql", query, "job"]);
    assert_eq!(rows, json!([{"d.correlation": 1, "c.correlation": 1, "step": 0}]));
}

#[test]
fn the_documented_query_by_range_agrees_with_the_report() {
    let page = fs::read_to_string("../../docs/sql.md").unwrap();
    let query = page.split("```sql").nth(1).unwrap().split("```").next().unwrap();
    let scratch = Scratch::with(&[("job", FAULTY)]);
    let (rows, report) =
        (scratch.json(&["sql", query, "job"]), scratch.json(&["report", "job", "--by", "range"]));
    let pairs = |list: &Value| {
        let pair = |it: &Value| (it["name"].to_string(), it["total_ns"].as_u64());
        list.as_array().unwrap().iter().map(pair).collect::<BTreeSet<_>>()
    };
    assert!(pairs(&rows).len() >= 5);
    assert_eq!(pairs(&rows), pairs(&report["groups"]));
}

#[test]
fn what_a_result_leaves_out_is_said() {
    let scratch = Scratch::with(&[("job", HEALTHY)]);
    let idle = ["sql", "select idle_ns from job_summary", "job", "--kernel", "gemm"];
    assert_eq!(each(&scratch.json(&idle), "idle_ns"), json!([null, null, null, null]));
    fs::write(scratch.path("a.stats.csv"), "Name,Calls,TotalDurationNs\nk,2,9\n").unwrap();
    let count = ["sql", "select count(*) from dispatches", "a.stats.csv"];
    assert!(scratch.failure(0, &count).contains("the table `totals`"));
}

#[test]
fn a_plan_has_a_line_for_each_step() {
    let plan =
        Scratch::with(&[("job", HEALTHY)]).text(&["sql", &format!("explain {BY_KERNEL}"), "job"]);
    assert!(plan.lines().count() > 5 && !plan.contains("\\n"), "{plan}");
}

#[test]
fn the_copy_of_an_input_is_private_and_outlives_no_signal() {
    for signal in [1, 15, 9] {
        let scratch = Scratch::with(&[("job", HEALTHY)]);
        let [out, temporary] = ["out", "temporary"].map(|name| scratch.path(name));
        [&out, &temporary].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        let endless = "select * from calls a, calls b, calls c, calls d, calls e";
        // A test runner may ignore SIGHUP, as under nohup.
        let mut command = Command::new("env");
        command.args(["--default-signal=HUP", env!("CARGO_BIN_EXE_wavetap")]);
        command.args(["sql", endless, "job", "-o", "out/rows.csv"]).env("TMPDIR", &temporary);
        let mut query = command.current_dir(&scratch.0).spawn().unwrap();
        let files = |folder: &PathBuf| fs::read_dir(folder).unwrap().flatten();
        while !files(&out).any(|file| file.metadata().unwrap().len() > 0) {
            assert_eq!(query.try_wait().unwrap(), None);
            std::thread::sleep(Duration::from_millis(10));
        }
        let modes = files(&temporary).map(|it| it.metadata().unwrap().permissions().mode() & 0o777);
        let modes: Vec<_> = modes.collect();
        Command::new("kill").args([format!("-{signal}"), query.id().to_string()]).status().unwrap();
        assert_eq!((query.wait().unwrap().signal(), modes), (Some(signal), vec![0o700]));
        let is_gone = |_| {
            std::thread::sleep(Duration::from_millis(10));
            files(&temporary).count() == 0
        };
        assert!((0..3000).any(is_gone) && (signal == 9 || files(&out).count() == 0));
    }
}

#[test]
fn any_path_can_be_queried() {
    let scratch = stored(HEALTHY);
    let mut path = "st[o]red *".to_owned();
    for name in ["a%20b#1?", "back\\slash", "line\nbreak", "ü {x}", "plain"] {
        fs::rename(scratch.path(&path), scratch.path(name)).unwrap();
        path = name.to_owned();
        let query = "select (select count(*) from dispatches) + count(*) as n from waves";
        let rows = scratch.json(&["sql", query, &format!("job/../job/.././{name}/")]);
        assert_eq!(rows, json!([{"n": 60}]), "{name}");
    }
}

#[test]
fn a_profile_may_have_more_files_than_a_process_may_open() {
    let scratch = Scratch::with(&[]);
    let store = Store::create(&scratch.path("many")).unwrap();
    for number in 0..200 {
        let mut part = store.add_part(&format!("part-{number}")).unwrap();
        let mut builder = Builder::new(Catalog::default(), &mut part);
        let process = Process { key: number.to_string(), ..Process::default() };
        let (process, name) =
            (builder.catalog.add_process(process), builder.catalog.names.intern("r"));
        builder.add_range(Range { process, name, ..Range::default() });
        let catalog = builder.finish().unwrap();
        part.commit(&catalog).unwrap();
    }
    let script = r#"ulimit -n 100; "$0" sql "select count(*), max(name) from ranges" many --csv"#;
    let mut shell = Command::new("sh");
    shell.current_dir(&scratch.0).args(["-c", script, env!("CARGO_BIN_EXE_wavetap")]);
    let output = shell.output().unwrap();
    assert!(output.stdout.ends_with(b"200,r\n"), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn a_page_that_parquet_panics_on_is_only_a_finding() {
    let scratch = Scratch::with(&[]);
    let mut copy = Command::new("cp");
    copy.args(["-r", "../../examples/pipeline.wavetap"]).arg(scratch.path("app")).status().unwrap();
    let clocks = scratch.path("app/clocks/host-vm.parquet");
    let mut bytes = fs::read(&clocks).unwrap();
    (bytes[46], bytes[795]) = (0x37, 0x36);
    fs::write(clocks, bytes).unwrap();
    let said = scratch.failure(0, &["sql", "select * from clocks", "app"]);
    assert!(said.contains("its data is corrupt") && !said.contains("panicked"), "{said}");
}
