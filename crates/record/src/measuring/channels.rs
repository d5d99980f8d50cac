//! Channels of L2 that an older aqlprofile does not read.

use std::path::Path;

use wavetap_topology::rocm_release;
use wavetap_wire::assignment::Task;

/// The first release with aqlprofile's `gfx115x_factory.cpp` of February 2026.
const READS_ALL: (u32, u32) = (7, 12);

/// Why `task` may undercount with `tool`, which is a rocprofv3 or an aqlprofile.
pub fn why_partly_read(task: &Task, tool: Option<&Path>) -> Option<&'static str> {
    let counts_l2 = task.counters.iter().any(|counter| counter.name.starts_with("GL2C_"));
    (task.arch == "gfx1151" && counts_l2).then_some(())?;
    let tool = tool.and_then(|tool| tool.canonicalize().ok());
    let release = tool.and_then(|tool| rocm_release(tool.parent()?.parent()?));
    (release < Some(READS_ALL)).then_some(
        "On gfx1151, an aqlprofile from before ROCm 7.12 reads only 4 of the 8 channels of L2, \
         and this one is not known to be later. The GL2C counters, FETCH_SIZE and memory bandwidth \
         may be half their true values. Record with a later ROCm.",
    )
}

#[cfg(test)]
mod tests {
    use std::fs;

    use wavetap_wire::assignment::Counter;

    use super::*;

    #[test]
    fn only_l2_on_gfx1151_is_in_doubt_and_only_under_an_old_or_unknown_rocm() {
        let root = tempfile::tempdir().unwrap();
        let tool = root.path().join("bin/rocprofv3");
        [".info", "bin"].iter().for_each(|name| fs::create_dir(root.path().join(name)).unwrap());
        fs::write(&tool, "").unwrap();
        let is_in_doubt = |arch: &str, name: &str| {
            let counters = vec![Counter { name: name.to_owned(), ..Counter::default() }];
            let task = Task { arch: arch.to_owned(), counters, ..Task::default() };
            why_partly_read(&task, Some(&tool)).is_some()
        };
        assert!(is_in_doubt("gfx1151", "GL2C_HIT"));
        assert!(!is_in_doubt("gfx1151", "SQ_WAVES") && !is_in_doubt("gfx1100", "GL2C_HIT"));
        for (version, expected) in [("7.2.4", true), ("7.12.0", false), ("10.0.0", false)] {
            fs::write(root.path().join(".info/version"), version).unwrap();
            assert_eq!(is_in_doubt("gfx1151", "GL2C_HIT"), expected, "{version}");
        }
    }
}
