//! Threads, caches and skipped files change how long an answer takes, and never the answer.

use std::fmt::Write;
use std::fs;

use wavetap_virtual_node::shared_data;

use crate::folder::{Folder, START};

/// Launches every 10 µs, by turns on agents 2 and 3. `late` runs only from the 1,000th on.
fn trace(launches: std::ops::Range<u64>) -> String {
    let mut text = "Agent_Id,Queue_Id,Kernel_Name,Start_Timestamp,End_Timestamp\n".to_owned();
    for launch in launches {
        let name = ["add", "copy", "late"][(launch % if launch < 1000 { 2 } else { 3 }) as usize];
        let (agent, start) = (2 + launch / 7 % 2, START + launch * 10_000);
        let end = start + 1000 + launch * 7919 % 8000;
        writeln!(text, "Agent {agent},{agent},{name},{start},{end}").unwrap();
    }
    text
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

fn assert_same_on_any_threads(folder: &Folder, arguments: &[&str]) {
    let [one, several] = ["1", "5"].map(|threads| {
        let done = folder.command(arguments).env("RAYON_NUM_THREADS", threads).output().unwrap();
        assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
        done.stdout
    });
    assert!(!one.is_empty() && one == several, "{arguments:?}");
}

#[test]
fn stored_files_that_a_filter_skips_are_not_missed() {
    let mut folder = Folder::new();
    for part in 0..4 {
        let source = format!("sources/{part}_kernel_trace.csv");
        folder = folder.and(&source, trace(part * 500..part * 500 + 500));
        folder.output(&["import", &source, "-o", &format!("stored/{part}")]);
    }
    for (filter, dispatches) in [
        ("--top 3", 2000),
        ("--kernel late", 333),
        ("--from 4ms --to 6ms", 200),
        ("--from 4995us --to 5005us", 1),
        ("--from 9ms --to 11ms --kernel late", 33),
        ("--kernel none", 0),
    ] {
        let [stored, source] = ["stored", "sources"].map(|path| {
            let mut report = folder.report(&words(&format!("{path} {filter}")));
            assert_eq!(report.totals().0, dispatches, "{path} {filter}");
            ["totals", "kernels", "idle_gaps"].map(|key| report.0[key].take())
        });
        assert_eq!(stored, source, "{filter}");
        assert_same_on_any_threads(&folder, &words(&format!("report stored --json {filter}")));
    }
}

#[test]
fn real_profiles_give_the_same_bytes_on_any_number_of_threads() {
    let Some(data) = shared_data("data") else { return };
    let folder = Folder::new();
    for (source, commands) in [
        (
            "profiles/kineto/v100-8ranks-dlrm",
            ["report --json --by operator", "export --format chrome -o -"],
        ),
        ("workloads/omniperf1_mi200_mixbench", ["metrics --json", "roofline --json"]),
    ] {
        let source = data.join(source);
        folder.output(&["import", source.to_str().unwrap(), "-f", "-o", "stored"]);
        for path in [source.to_str().unwrap(), "stored"] {
            for command in commands {
                assert_same_on_any_threads(&folder, &[words(command), vec![path]].concat());
            }
        }
        assert_same_on_any_threads(&folder, &words("diff stored stored --json"));
    }
}

/// It has more rows than one file takes, and enough for every cache to be worth keeping.
#[test]
fn the_caches_of_a_large_profile_give_what_its_tables_give() {
    let folder = Folder::with("1_kernel_trace.csv", trace(0..530_000));
    folder.output(&words("import 1_kernel_trace.csv -o stored"));
    let caches = fs::read_dir(folder.path("stored/caches")).unwrap();
    assert_eq!(caches.count(), 4, "the summary, that of each GPU, and the timeline");

    let answers = || {
        let reports =
            [&["stored"][..], &["stored", "--gpu", "Agent 3"]].map(|it| folder.report(it));
        (reports, folder.output(&words("export stored --format html -o -")))
    };
    let cached = answers();
    assert_eq!(cached.0.each_ref().map(|report| report.totals().0), [530_000, 264_999]);
    fs::remove_dir_all(folder.path("stored/caches")).unwrap();
    assert!(cached == answers());
}
