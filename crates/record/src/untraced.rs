//! Finds descendants that have a GPU runtime but not the tracer, because whoever started them
//! cleared the environment. They cannot say so themselves.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

const RUNTIMES: [&str; 2] = ["/libhsa-runtime64", "/libcuda.so"];

pub struct Untraced {
    pub pid: u32,
    pub program: String,
}

pub struct Watch {
    tracer_name: String,
    /// The program that each traced process was running. Its maps need no second reading.
    traced: HashMap<u32, PathBuf>,
    untraced: BTreeMap<u32, PathBuf>,
}

impl Watch {
    pub fn new(tracer: &Path) -> Self {
        let tracer_name = tracer.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self { tracer_name, traced: HashMap::new(), untraced: BTreeMap::new() }
    }

    pub fn look(&mut self) {
        let mut known = std::mem::take(&mut self.traced);
        let mut pids = children_of(std::process::id());
        while let Some(pid) = pids.pop() {
            pids.extend(children_of(pid));
            let Ok(program) = fs::read_link(format!("/proc/{pid}/exe")) else { continue };
            if known.remove(&pid).as_ref() == Some(&program) {
                self.traced.insert(pid, program);
                continue;
            }
            let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
            let maps = String::from_utf8_lossy(&maps);
            if maps.contains(&self.tracer_name) {
                self.untraced.remove(&pid);
                self.traced.insert(pid, program);
            } else if lacks_tracer(&maps) {
                self.untraced.insert(pid, program);
            }
        }
    }

    pub fn finish(self) -> Vec<Untraced> {
        let name = |program: PathBuf| {
            program.file_name().unwrap_or_default().to_string_lossy().into_owned()
        };
        self.untraced
            .into_iter()
            .map(|(pid, program)| Untraced { pid, program: name(program) })
            .collect()
    }
}

/// Whether maps that do not name the tracer really show a runtime without it. If a process exits
/// during the read, its maps may stop after the runtime and before the tracer, which was loaded
/// earlier and so lies higher. `[stack]` shows that they are complete.
fn lacks_tracer(maps: &str) -> bool {
    maps.contains("[stack]") && RUNTIMES.iter().any(|runtime| maps.contains(runtime))
}

fn children_of(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String = threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    lists.split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn maps_that_stop_short_show_nothing() {
        let start = "7f00-7f10 r-xp 00000000 08:01 5 /usr/lib/libcuda.so.1\n";
        assert!(!super::lacks_tracer(start));
        assert!(super::lacks_tracer(&format!("{start}7ffc-7ffd rw-p 00000000 00:00 0 [stack]\n")));
    }
}
