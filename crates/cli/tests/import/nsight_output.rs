//! What ncu prints around its table, and its numbers in any locale.

use crate::folder::Folder;

/// The raw page, with one launch for each duration.
fn raw_page(unit: &str, durations: &[&str]) -> String {
    let mut text = format!(
        "\"ID\",\"Process ID\",\"Kernel Name\",\"Device\",\"CC\",\"gpu__time_duration.sum\"\n\
         \"\",\"\",\"\",\"\",\"\",\"{unit}\"\n"
    );
    for (id, duration) in durations.iter().enumerate() {
        text += &format!("\"{id}\",\"77\",\"axpy\",\"0\",\"9.0\",\"{duration}\"\n");
    }
    text
}

#[test]
fn the_table_is_found_after_any_amount_of_output() {
    let head_bytes = 256 << 10;
    let outputs = [
        "step\n".repeat(6000),
        // The header is the last line of what is read first, and its units are not.
        "x".repeat(head_bytes - 72) + "\n",
        "50%\r".repeat(300_000) + "\n",
    ];
    for output in outputs {
        let folder = Folder::with("out.txt", output + &raw_page("us", &["10.50"]));
        let report = folder.report(&["out.txt"]);
        assert_eq!((report.totals(), report.problems()), ((1, Some(10_500)), vec![]));
    }
}

#[test]
fn ncus_own_errors_are_passed_on() {
    let text = format!(
        "==PROF== Connected to process 77\n==ERROR== LaunchFailed\n{}",
        raw_page("ns", &["10"])
    );
    let report = Folder::with("o.csv", text).report(&["."]);
    assert_eq!((report.totals(), report.problems()), ((1, Some(10)), vec!["tool_warning"]));
    assert!(report.message("tool_warning").ends_with("LaunchFailed"));
}

#[test]
fn a_number_that_each_locale_reads_its_own_way_is_settled_or_named() {
    let read =
        |unit, durations: &[&str]| Folder::with("o.csv", raw_page(unit, durations)).report(&["."]);
    for (durations, total) in [(["262.144", "1,5"], 262_145_500), (["262.144", "1.5"], 263_644)] {
        let report = read("us", &durations);
        assert_eq!((report.totals().1, report.problems()), (Some(total), vec![]));
    }
    let mostly_points = read("us", &["1,000", "1.5", "2.5", "0,0"]);
    assert_eq!(mostly_points.totals().1, Some(1_004_000));
    let after_many = [vec!["0"; 9000], vec!["262.144"]].concat();
    for (unit, durations) in [("ns", &["262.144"][..]), ("us", &["262.144"]), ("ns", &after_many)] {
        let report = read(unit, durations);
        assert_eq!(report.totals().1, Some(262_144), "{unit}");
        assert!(report.message("number_ambiguous").contains("\"262.144\""));
    }
}
