//! What each name means, whichever architecture has it.

use std::collections::HashMap;
use std::sync::LazyLock;

const FILES: [&str; 2] = [
    include_str!("../../data/glossary/hardware.txt"),
    include_str!("../../data/glossary/derived.txt"),
];

struct Entry {
    unit: &'static str,
    description: &'static str,
    formula: Option<&'static str>,
}

#[derive(Default)]
struct Glossary {
    by_name: HashMap<&'static str, Entry>,
    /// Entries whose name has a `*`, with the prefix and the suffix around it.
    patterns: Vec<((&'static str, &'static str), Entry)>,
}

static GLOSSARY: LazyLock<Glossary> = LazyLock::new(|| {
    let mut glossary = Glossary::default();
    for line in FILES.iter().flat_map(|file| file.lines()).filter(|line| !line.starts_with('#')) {
        let mut cells = line.split(" | ");
        let (Some(name), Some(unit), Some(description)) =
            (cells.next(), cells.next(), cells.next())
        else {
            continue;
        };
        let entry = Entry { unit, description, formula: cells.next() };
        match name.split_once('*') {
            Some(ends) => glossary.patterns.push((ends, entry)),
            None => drop(glossary.by_name.insert(name, entry)),
        }
    }
    glossary
});

/// The unit and the description of a counter.
pub(crate) fn describe(name: &str) -> Option<(&'static str, String)> {
    let name = name.replacen("TCC_EA0_", "TCC_EA_", 1);
    let listed = |name: &str| GLOSSARY.by_name.get(name);
    if let Some(entry) = listed(&name).or_else(|| listed(&name.replacen("GL2C_", "TCC_", 1))) {
        return Some((entry.unit, entry.description.to_owned()));
    }
    let with = |base, ending: &str| describe(base).map(|(unit, text)| (unit, text + ending));
    match name.rsplit_once('_')? {
        (base, "sum") => with(base, " All instances added up."),
        (base, "avr") => with(base, " The mean of the instances."),
        (base, "min") => with(base, " The lowest of the instances."),
        (base, "max") => with(base, " The highest of the instances."),
        (base, "ACCUM") => Some(("level-cycles", with(base, " Added up over every cycle.")?.1)),
        _ => GLOSSARY.patterns.iter().find_map(|((start, end), entry)| {
            let middle = name.strip_prefix(start)?.strip_suffix(end)?;
            Some((entry.unit, entry.description.replace('*', middle)))
        }),
    }
}

/// The formula that most architectures have for a derived counter.
pub(super) fn formula(name: &str) -> Option<&'static str> {
    GLOSSARY.by_name.get(name)?.formula
}
