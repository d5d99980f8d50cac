//! The options that make rocprofv3 measure one pass.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use serde_json::json;
use wavetap_counters::Catalogue;
use wavetap_wire::assignment::{COLLECTIVES, Instructions, Task};

use crate::measuring::{Pass, Target};

/// `definitions` is a file that may be written, if this rocprofv3 takes one.
pub fn add_options(
    command: &mut Command,
    pass: &Pass<'_>,
    definitions: Option<&Path>,
) -> io::Result<()> {
    match pass.tasks.iter().find_map(|(_, task)| task.instructions) {
        Some(settings) => add_trace(command, settings),
        None => add_counters(command, pass, definitions)?,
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
    file: Option<&Path>,
) -> io::Result<()> {
    let is_for_all = job.scope.gpus.is_none()
        && tasks.iter().all(|(target, task)| {
            !target.has_unlike_neighbours && task.values == tasks[0].1.values
        });
    let (mut names, mut formulas) = (BTreeSet::new(), BTreeMap::<_, BTreeMap<_, _>>::new());
    for (target, task) in tasks {
        let device =
            target.amd_index.filter(|_| !is_for_all).map(|index| format!(":device={index}"));
        let own = own_formulas(target, task);
        let wanted = task.values.iter().filter(|name| file.is_some() || !own.contains_key(name));
        let device = device.unwrap_or_default();
        names.extend(wanted.map(|name| format!("{name}{device}")));
        for (name, formula) in own {
            formulas.entry(name).or_default().insert(&target.arch, formula);
        }
    }
    command.arg("--pmc").args(names);
    if let Some(file) = file.filter(|_| !formulas.is_empty()) {
        let counter = |(name, by_arch): (_, BTreeMap<_, _>)| {
            let definition =
                |(arch, formula)| json!({"architectures": [arch], "expression": formula});
            let definitions: Vec<_> = by_arch.into_iter().map(definition).collect();
            json!({"name": name, "description": name, "properties": [], "definitions": definitions})
        };
        let counters: Vec<_> = formulas.into_iter().map(counter).collect();
        let all = json!({"rocprofiler-sdk": {"counters-schema-version": 1, "counters": counters}});
        fs::write(file, serde_yaml_ng::to_string(&all).map_err(io::Error::other)?)?;
        command.arg("--extra-counters").arg(file);
    }
    Ok(())
}

/// Single channels and integrated levels, which are not among ROCm's definitions.
pub fn own_formulas<'a>(target: &Target, task: &'a Task) -> BTreeMap<&'a String, String> {
    let Ok(catalogue) = Catalogue::for_arch(&target.arch) else { return BTreeMap::new() };
    let catalogue = catalogue.with_shape(target.shape);
    let unlisted = task.values.iter().filter(|name| catalogue.get(name).is_none());
    unlisted.filter_map(|name| Some((name, catalogue.formula(name)?.to_string()))).collect()
}
