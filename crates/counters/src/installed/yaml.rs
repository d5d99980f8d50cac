//! rocprofiler-sdk's `counter_defs.yaml`, which later became a part of `config.yaml`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Entry;

/// The YAML parser's time is quadratic in the nesting depth, and it has no limit of its own.
const MAX_BRACKETS: usize = 128;

/// From ROCm 7 on: a list of counters under a heading.
#[derive(Deserialize)]
struct Listed {
    #[serde(rename = "rocprofiler-sdk")]
    sdk: Sdk,
}

#[derive(Deserialize)]
struct Sdk {
    counters: Vec<ListedCounter>,
}

#[derive(Deserialize)]
struct ListedCounter {
    name: String,
    description: Option<String>,
    definitions: Vec<Body>,
}

/// Before that: counters by name, and their definitions under keys such as `gfx90a/gfx942`.
#[derive(Deserialize)]
struct KeyedCounter {
    description: Option<String>,
    architectures: BTreeMap<String, Body>,
}

#[derive(Deserialize)]
struct Body {
    #[serde(default)]
    architectures: Vec<String>,
    block: Option<String>,
    event: Option<String>,
    expression: Option<String>,
}

pub(super) fn read(text: &str) -> Result<Vec<(Vec<String>, Entry)>, String> {
    let mut entries = Vec::new();
    let mut add = |name: &str, description: &Option<String>, body: Body| {
        let entry = Entry {
            name: name.to_owned(),
            description: description.clone().unwrap_or_default(),
            block: body.block,
            event: body.event,
            formula: body.expression,
            is_global: false,
        };
        entries.push((body.architectures, entry));
    };
    if text.lines().any(|line| line.trim_start().starts_with("rocprofiler-sdk:")) {
        for ListedCounter { name, description, definitions } in parse::<Listed>(text)?.sdk.counters
        {
            definitions.into_iter().for_each(|body| add(&name, &description, body));
        }
    } else {
        for (name, counter) in parse::<BTreeMap<String, KeyedCounter>>(text)? {
            for (key, body) in counter.architectures {
                let architectures = key.split('/').map(|arch| arch.trim().to_owned()).collect();
                add(&name, &counter.description, Body { architectures, ..body });
            }
        }
    }
    Ok(entries)
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let mut depth = 0_usize;
    for byte in text.bytes() {
        match byte {
            b'[' | b'{' if depth == MAX_BRACKETS => {
                return Err(format!("its brackets nest more than {MAX_BRACKETS} deep"));
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    serde_yaml_ng::from_str(text).map_err(|error| format!("{:.300}", error.to_string()))
}
