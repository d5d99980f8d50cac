//! The recordings in `examples`, and what the README and the guide show of them.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Output;

use assert_cmd::Command;
use wavetap_virtual_node::shared_data;

/// The guide's names for other people's profiles.
const OTHERS: [(&str, &str); 3] = [
    ("workload", "data/more-profiles/compute-uncoalesced"),
    ("trace", "data/thread-traces/gfx908_rocprofv2_csv"),
    ("rank0.json.gz", "data/planted/hidden_sync.json.gz"),
];

/// Runs each `$ wavetap` line of the page's `console` blocks for which `is_chosen` holds. The lines
/// below it must be in its output, in that order.
fn follow(page: &str, folder: &Path, is_chosen: impl Fn(&str) -> bool) -> usize {
    let text = fs::read_to_string(Path::new("../..").join(page)).unwrap();
    let blocks = text.split("```").filter_map(|block| block.strip_prefix("console"));
    let steps = blocks.flat_map(|block| block.split("\n$ ").skip(1));
    let steps = steps.map(|step| step.split_once('\n').unwrap_or((step, "")));
    let run = |(command, shown): (&str, &str)| {
        let script = format!(r#"wavetap() {{ "$0" "$@" 2>&1; }}; {command}"#);
        let mut shell = Command::new("sh");
        let output =
            shell.args(["-c", &script, env!("CARGO_BIN_EXE_wavetap")]).current_dir(folder).output();
        let printed = String::from_utf8(output.unwrap().stdout).unwrap();
        let mut lines = printed.lines();
        for line in shown.lines().filter(|line| !["", "…"].contains(line)) {
            assert!(
                lines.any(|it| it == line),
                "{page} shows {line:?}, but `{command}` prints:\n{printed}"
            );
        }
    };
    steps.filter(|(command, _)| is_chosen(command)).map(run).count()
}

fn is_on_others(command: &str) -> bool {
    command.split(' ').any(|word| OTHERS.iter().any(|(name, _)| *name == word))
}

#[test]
fn the_readme_and_the_guide_show_what_the_examples_give() {
    let examples = Path::new("../../examples");
    assert_eq!(follow("README.md", examples, |_| true), 1);
    assert!(follow("docs/guide.md", examples, |command| !is_on_others(command)) >= 6);
}

#[test]
fn the_guide_shows_what_other_tools_files_give() {
    let folder = tempfile::tempdir().unwrap();
    for (name, data) in OTHERS {
        let Some(path) = shared_data(data) else { return };
        symlink(path, folder.path().join(name)).unwrap();
    }
    assert!(follow("docs/guide.md", folder.path(), is_on_others) >= 3);
}

#[test]
fn no_advice_is_given_that_saves_nothing_or_blames_the_autograd_thread() {
    let codes = |profile| {
        let advice = report(profile)["advice"].as_array().unwrap().clone();
        Vec::from_iter(advice.iter().map(|it| it["code"].as_str().unwrap().to_owned()))
    };
    assert_eq!(codes("train.wavetap"), ["host_work", "launch_bound", "pageable_copy"]);
    assert_eq!(codes("fixed.wavetap"), ["launch_bound"]);
}

/// What a command prints in the folder of the examples.
fn text(words: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavetap"));
    let done = command.args(words.split(' ')).current_dir("../../examples").assert().success();
    String::from_utf8(done.get_output().stdout.clone()).unwrap()
}

#[test]
fn a_what_if_says_what_it_removed_or_that_nothing_matches() {
    let removed = text("report train.wavetap --what-if copies");
    assert!(removed.contains("Without copies, a step would take 22.7 ms"), "{removed}");
    let unmatched = text("report blend.wavetap --what-if copies");
    assert!(unmatched.contains("Nothing in the steps") && !unmatched.contains("would take"));
}

#[test]
fn allocations_of_two_processes_are_not_given_as_their_gpus() {
    assert!(!text("report train.wavetap").contains("Allocated by one process"));
    assert!(text("report train.wavetap fixed.wavetap").contains("Allocated by one process"));
}

#[test]
fn kernels_of_another_architecture_get_no_advice() {
    assert!(text("kernels blend.wavetap --arch sm_90").contains("not coalesced"));
    assert!(!text("kernels blend.wavetap --arch gfx90a").contains("not coalesced"));
}

#[test]
fn a_roofline_without_counters_is_only_its_finding() {
    let printed = text("roofline train.wavetap");
    assert!(printed.contains("no hardware counters") && !printed.contains("GFLOP/s"), "{printed}");
}

fn report(profile: &str) -> serde_json::Value {
    serde_json::from_str(&text(&format!("report {profile} --json"))).unwrap()
}

/// It has store format 1, which every later release must open whole.
#[test]
fn the_first_releases_recording_has_all_that_its_program_does() {
    let report = report("pipeline.wavetap");
    let totals = ["dispatches", "launches", "transfers"].map(|key| &report["totals"][key]);
    assert_eq!(totals, [41, 41, 20]);
    assert_eq!(report["transfers"][0]["bytes"], 20 * (4 << 22));
    assert_eq!(report["gpus"][0]["identity"], "exact");
    assert_eq!(report["findings"].as_array().unwrap().len(), 1);
}

/// Runs wavetap in `folder`. `EXAMPLES` in an argument stands for the folder of the examples.
fn wavetap(folder: &Path, arguments: &str) -> Output {
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");
    let arguments = arguments.split(' ').map(|it| it.replace("EXAMPLES", examples));
    Command::new(env!("CARGO_BIN_EXE_wavetap"))
        .current_dir(folder)
        .args(arguments)
        .output()
        .unwrap()
}

fn says(output: &Output, words: &str) -> bool {
    String::from_utf8_lossy(&output.stderr).contains(words)
}

#[test]
fn an_old_run_that_failed_cannot_hide_a_slowdown() {
    let folder = tempfile::tempdir().unwrap();
    wavetap(folder.path(), "record -o failed -- false");
    let gate = "diff EXAMPLES/train.wavetap EXAMPLES/train.wavetap --fail-above 5% --old";
    assert!(wavetap(folder.path(), &format!("{gate} EXAMPLES/train.wavetap")).status.success());
    let output = wavetap(folder.path(), &format!("{gate} failed"));
    assert!(output.status.code() == Some(2) && says(&output, "unlike the others"), "{output:?}");
}

#[test]
fn an_export_says_that_no_kernel_matches() {
    let folder = tempfile::tempdir().unwrap();
    for (name, pattern) in [("a.csv", "nowhere"), ("a.json", "nowhere"), ("a.csv", ".")] {
        let arguments = format!("export EXAMPLES/train.wavetap --kernel {pattern} -o {name}");
        let output = wavetap(folder.path(), &arguments);
        assert_eq!(says(&output, "No kernel matches"), pattern == "nowhere", "{output:?}");
    }
}

#[test]
fn gaps_blame_no_host_code_where_the_calls_are_not_tied_to_the_gpu() {
    let folder = tempfile::tempdir().unwrap();
    wavetap(folder.path(), "export EXAMPLES/pipeline.wavetap -o whole.json");
    for (input, has_calls) in [("EXAMPLES/pipeline.wavetap", true), ("whole.json", false)] {
        let report = wavetap(folder.path(), &format!("report {input} --json")).stdout;
        let report: serde_json::Value = serde_json::from_slice(&report).unwrap();
        assert_eq!(report["idle_gaps"][0]["has_calls"], has_calls);
    }
}
