//! The machine, from the rocminfo output that rocprof flattens into `otherData`.

use std::fmt::Write;

use wavetap_topology::Machine;

use crate::json::{Value, decode};

/// rocprof takes every blank out of rocminfo's names. These are the ones that describe a GPU.
const FIELDS: [&str; 9] = [
    "Name",
    "Uuid",
    "Marketing Name",
    "Node",
    "Device Type",
    "Chip ID",
    "BDFID",
    "Compute Unit",
    "Size",
];

/// Rebuilds rocminfo's output from members such as `"Agent3.DeviceType": "GPU"`, and parses it.
pub fn machine(other_data: Value<'_>) -> Option<Machine> {
    let mut fields = Vec::new();
    for (key, value) in other_data.members() {
        let key = decode(key);
        let Some((agent, path)) = key.strip_prefix("Agent").and_then(|key| key.split_once('.'))
        else {
            continue;
        };
        let name = if path.ends_with("Pool1.Size") { "Size" } else { path };
        if let Some(field) = FIELDS.into_iter().find(|field| field.replace(' ', "") == name) {
            let mut value = decode(value.unquoted()).replace('\n', " ");
            for word in ["AMD", "Instinct", "Radeon"] {
                value = value.replace(word, &format!("{word} "));
            }
            fields.push((agent.parse::<u32>().ok()?, field, value));
        }
    }
    fields.sort_by_key(|(agent, ..)| *agent);
    let mut text = String::new();
    for fields in fields.chunk_by(|a, b| a.0 == b.0) {
        writeln!(text, "Agent {}", fields[0].0).ok()?;
        fields.iter().try_for_each(|(_, name, value)| writeln!(text, "{name}: {value}")).ok()?;
    }
    Machine::from_rocminfo(&(text + "*** Done ***")).ok()
}
