//! The options that make rocprofv3 measure one pass.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use serde_json::json;
use wavetap_import::OWN_FORMULA_PREFIX;
use wavetap_wire::assignment::{COLLECTIVES, Instructions};

use super::definitions::Definitions;
use crate::measuring::Pass;

/// `definitions` is where to write extra counter definitions, if this rocprofv3 accepts them.
pub fn add_options(
    command: &mut Command,
    rocprofv3: &Path,
    pass: &Pass<'_>,
    definitions: Option<&Path>,
) -> io::Result<()> {
    match pass.tasks.iter().find_map(|(_, task)| task.instructions) {
        Some(settings) => add_trace(command, settings),
        None => add_counters(command, pass, &Definitions::of(rocprofv3), definitions)?,
    }
    let scope = &pass.job.scope;
    // With `=`, since a pattern may start with a dash.
    command.args(scope.include.iter().map(|pattern| format!("--kernel-include-regex={pattern}")));
    let collectives = format!("(^|[^A-Za-z])({})", COLLECTIVES.join("|"));
    let excluded: Vec<_> =
        scope.exclude.iter().map(ToString::to_string).chain([collectives]).collect();
    command.arg(format!("--kernel-exclude-regex={}", excluded.join("|")));
    if let Some(launches) = &scope.launches {
        let ranges = launches.0.iter().map(|range| format!("[{}-{}]", range.start + 1, range.end));
        command.arg("--kernel-iteration-range").args(ranges);
    }
    Ok(())
}

fn add_trace(command: &mut Command, settings: Instructions) {
    command.arg("--att");
    command.args(["--att-target-cu", &settings.compute_unit.to_string()]);
    command.args(["--att-shader-engine-mask", &format!("{:#x}", settings.shader_engines)]);
    command.args(["--att-simd-select", &format!("{:#x}", settings.simds)]);
    command.args(["--att-buffer-size", &settings.buffer_bytes.to_string()]);
}

/// `NAME:device=N` is for one GPU (`construct_counter_collection_profile` in the tool's library).
fn add_counters(
    command: &mut Command,
    Pass { job, tasks }: &Pass<'_>,
    own: &Definitions,
    file: Option<&Path>,
) -> io::Result<()> {
    let is_for_all = job.scope.gpus.is_none()
        && tasks.iter().all(|(target, task)| {
            !target.has_unlike_neighbours && task.values == tasks[0].1.values
        });
    let (mut names, mut defined) = (BTreeSet::new(), BTreeMap::<_, BTreeMap<_, _>>::new());
    for (target, task) in tasks {
        let asking = own.asking(target, task);
        let device =
            target.amd_index.filter(|_| !is_for_all).map(|index| format!(":device={index}"));
        let device = device.unwrap_or_default();
        let wanted = asking.known.iter().chain(asking.defined.iter().filter(|_| file.is_some()));
        names.extend(wanted.map(|name| format!("{name}{device}")));
        for (name, definition) in asking.definitions {
            defined.entry(name).or_default().insert(&target.arch, definition);
        }
    }
    // `--pmc` without a name is an error that would keep the program from running.
    if !names.is_empty() {
        command.arg("--pmc").args(names);
    }
    if let Some(file) = file.filter(|_| !defined.is_empty()) {
        let counter = |(name, by_arch): (_, BTreeMap<_, _>)| {
            let definitions: Vec<_> = by_arch.into_values().collect();
            json!({"name": name, "description": name, "properties": [], "definitions": definitions})
        };
        let counters: Vec<_> = defined.into_iter().map(counter).collect();
        let all = json!({"rocprofiler-sdk": {"counters-schema-version": 1, "counters": counters}});
        fs::write(file, serde_yaml_ng::to_string(&all).map_err(io::Error::other)?)?;
        command.arg("--extra-counters").arg(file);
    }
    Ok(())
}

/// The values of these passes that this rocprofv3 can give only with a definition.
pub fn needing_definitions(rocprofv3: &Path, passes: &[Pass<'_>]) -> Vec<String> {
    let own = Definitions::of(rocprofv3);
    let tasks = passes.iter().flat_map(|pass| &pass.tasks);
    let names = tasks.flat_map(|(target, task)| own.asking(target, task).defined);
    let plain = names.map(|name| name.trim_start_matches(OWN_FORMULA_PREFIX).to_owned());
    plain.collect::<BTreeSet<_>>().into_iter().collect()
}
