//! Counter definitions that wavetap supplies where rocprofv3 has none, or a wrong one.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use wavetap_counters::{Catalogue, Definition, Sources};
use wavetap_import::OWN_FORMULA_PREFIX;
use wavetap_wire::assignment::Task;

use super::abilities::definitions_of;
use crate::measuring::Target;

/// Up to ROCm 7.2, these count 128-byte reads as 64 bytes on gfx950, and miss 256-byte reads on
/// RDNA 4.
const MISCOUNTED: [&str; 3] = ["FETCH_SIZE", "FetchSize", "BANDWIDTH_EA"];
const MISCOUNTING_GPUS: [&str; 3] = ["gfx950", "gfx1200", "gfx1201"];

/// How to ask a rocprofv3 for the values of a task.
#[derive(Default)]
pub struct Asking {
    /// The names that rocprofv3 already knows.
    pub known: Vec<String>,
    /// The names that need `definitions`.
    pub defined: Vec<String>,
    /// The definitions of `defined` and of any events in their formulas that rocprofv3 lacks, in
    /// its YAML layout.
    pub definitions: BTreeMap<String, Value>,
}

/// The built-in counter definitions of one rocprofv3.
pub struct Definitions(Option<Sources>);

impl Definitions {
    /// If its file cannot be read, rocprofv3 is assumed to know every counter of ROCm.
    pub fn of(rocprofv3: &Path) -> Self {
        Self(definitions_of(rocprofv3).and_then(|file| Sources::with_definitions(&file).ok()))
    }

    pub fn asking(&self, target: &Target, task: &Task) -> Asking {
        let Ok(ours) = Catalogue::for_arch(&target.arch) else {
            return Asking { known: task.values.clone(), ..Asking::default() };
        };
        let ours = ours.with_shape(target.shape);
        let theirs = self.0.as_ref().and_then(|sources| sources.catalogue(&target.arch).ok());
        // Single channels and integrated levels are not in wavetap's catalogue, and never in
        // rocprofv3's.
        let lacks = |name: &str| {
            ours.get(name).is_none() || theirs.as_ref().is_some_and(|it| !it.is_from_rocm(name))
        };
        let mut asking = Asking::default();
        for name in &task.values {
            let is_miscounted =
                MISCOUNTED.contains(&&**name) && MISCOUNTING_GPUS.contains(&ours.arch());
            let needed = is_miscounted || lacks(name);
            let Some(definition) = definition(&ours, name).filter(|_| needed) else {
                asking.known.push(name.clone());
                continue;
            };
            // Redefining a name does not replace rocprofv3's own definition, so use a new name.
            let prefix = if is_miscounted { OWN_FORMULA_PREFIX } else { "" };
            asking.defined.push(format!("{prefix}{name}"));
            asking.definitions.insert(format!("{prefix}{name}"), definition);
            for event in ours.events(name).into_iter().flatten() {
                let hardware = event.integrates.unwrap_or(event.name);
                let missing = self::definition(&ours, &hardware).filter(|_| lacks(&hardware));
                asking.definitions.extend(missing.map(|definition| (hardware, definition)));
            }
        }
        asking
    }
}

fn definition(catalogue: &Catalogue, name: &str) -> Option<Value> {
    let architectures = [catalogue.arch()];
    Some(match catalogue.get(name).map(|counter| (&counter.block, &counter.definition)) {
        Some((Some(block), Definition::Event(event))) => {
            json!({"architectures": architectures, "block": block, "event": event})
        }
        _ => {
            json!({"architectures": architectures, "expression": catalogue.formula(name)?.to_string()})
        }
    })
}
