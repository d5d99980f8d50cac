//! Reads the counter definitions that come with ROCm, in each format that ROCm has used.

mod rewrite;
mod xml;
mod yaml;

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::{Block, Catalogue, Counter, Definition, builtin};

/// ROCm's largest file has half a mebibyte, and its largest architecture under 700 counters.
const MAX_MEBIBYTES: u64 = 8;
const MAX_ENTRIES: usize = 20_000;

/// The folders to search within a ROCm installation, newest profiler first: rocprofiler-sdk,
/// rocprofv2, rocprof.
const FOLDERS: [&str; 5] = [
    "",
    "share/rocprofiler-sdk",
    "libexec/rocprofiler/counters",
    "lib/rocprofiler",
    "rocprofiler/lib",
];
const FILES: [&str; 4] =
    ["counter_defs.yaml", "config.yaml", "derived_counters.xml", "metrics.xml"];

/// Slots that are the same on every GPU that aqlprofile knows (`gfxip/*/*_block_info.h`), or the
/// fewest that any has. Any other block is assumed to have one slot.
const SLOTS: [(&[&str], u32); 4] = [
    (&["SQ", "SQG"], 8),
    (&["SPI"], 6),
    (&["TCP", "TCC", "TCA", "GL1A", "GL1C", "GL2A", "GL2C", "GDS"], 4),
    (&["GRBM", "CPC", "CPF", "CPG", "TA", "TD", "GCEA"], 2),
];

/// Why a path gives no definitions.
#[derive(Debug, thiserror::Error)]
pub enum DefinitionsError {
    #[error("cannot read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, io::Error),
    #[error("{} is over {MAX_MEBIBYTES} MiB or {MAX_ENTRIES} entries, too large to be counter definitions", .0.display())]
    TooLarge(PathBuf),
    /// The folder is not a ROCm installation, and has no definition file.
    #[error("{} has none of {}, and is not a ROCm installation with a profiler", .0.display(), FILES.join(", "))]
    NothingIn(PathBuf),
    /// The file is damaged, or is not a definition file.
    #[error("{} does not hold ROCm's counter definitions: {}", .0.display(), .1)]
    Malformed(PathBuf, String),
}

/// A file of definitions, with those that it includes.
#[derive(Debug)]
pub(crate) struct Installed {
    pub path: PathBuf,
    content: Content,
}

#[derive(Debug)]
enum Content {
    /// Each entry with the architectures that it is for.
    Yaml(Vec<(Vec<String>, Entry)>),
    Xml(xml::Files),
}

/// A definition as a file has it.
#[derive(Clone, Debug, Default)]
struct Entry {
    name: String,
    description: String,
    block: Option<String>,
    event: Option<String>,
    formula: Option<String>,
    /// Whether the entry applies to every architecture, including some that lack the counters it
    /// needs.
    is_global: bool,
}

/// The definition file in the ROCm installation at `folder`, or directly in `folder`.
pub(crate) fn find(folder: &Path) -> Option<PathBuf> {
    let paths = FOLDERS.iter().flat_map(|inner| FILES.map(|file| folder.join(inner).join(file)));
    paths.into_iter().find(|path| path.is_file())
}

fn read_text(path: &Path) -> Result<String, DefinitionsError> {
    wavetap_topology::read_text(path, MAX_MEBIBYTES << 20)
        .map_err(|error| DefinitionsError::Unreadable(path.to_owned(), error))?
        .ok_or_else(|| DefinitionsError::TooLarge(path.to_owned()))
}

impl Installed {
    pub fn read(path: &Path) -> Result<Self, DefinitionsError> {
        let text = read_text(path)?;
        let malformed = |problem| DefinitionsError::Malformed(path.to_owned(), problem);
        let content = match xml::is_xml(&text) {
            true => Content::Xml(xml::Files::read(path, &text)?),
            false => Content::Yaml(yaml::read(&text).map_err(malformed)?),
        };
        let entries = match &content {
            Content::Yaml(entries) => entries.len(),
            Content::Xml(files) => files.entry_count(),
        };
        match entries {
            0 => Err(malformed("it defines no counter".to_owned())),
            1..=MAX_ENTRIES => Ok(Self { path: path.to_owned(), content }),
            _ => Err(DefinitionsError::TooLarge(path.to_owned())),
        }
    }

    /// Adds the counters of the catalogue's architecture, and completes it.
    pub fn add_to(&self, catalogue: &mut Catalogue, replace: bool) {
        let arch = &catalogue.arch;
        let (entries, sums_by_itself) = match &self.content {
            Content::Yaml(all) => {
                (all.iter().filter(|(of, _)| of.contains(arch)).map(|(_, e)| e).collect(), false)
            }
            Content::Xml(files) => (files.entries(arch), files.is_rocprofs()),
        };
        // If two entries have the same name, the later one wins. Formulas are read once all events
        // are known.
        let mut entries: IndexMap<_, _> = entries.into_iter().map(|e| (&*e.name, e)).collect();
        entries.retain(|name, _| replace || catalogue.get(name).is_none());
        entries.sort_by(|_, a, _, b| a.formula.is_some().cmp(&b.formula.is_some()));
        let mut left_out = Vec::new();
        for entry in entries.values() {
            match entry.to_counter(catalogue, sums_by_itself) {
                Ok(counter) => {
                    catalogue.from_rocm.insert(counter.name.clone());
                    add_block(catalogue, &counter);
                    catalogue.add(counter);
                }
                Err(problem) => left_out.push((entry.name.clone(), problem)),
            }
        }
        left_out.extend(catalogue.complete().into_iter().map(|(name, e)| (name, e.to_string())));
        let global: HashSet<_> =
            entries.values().filter(|e| e.is_global).map(|e| &e.name).collect();
        left_out.retain(|(name, _)| !global.contains(name));
        catalogue.left_out = left_out;
    }
}

impl Entry {
    fn to_counter(&self, catalogue: &Catalogue, sums_by_itself: bool) -> Result<Counter, String> {
        if self.name.is_empty() || !self.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        {
            return Err("a name may contain only letters, digits and _".to_owned());
        }
        let definition = match (&self.formula, &self.block, &self.event) {
            (Some(formula), ..) => {
                let formula = formula.parse().map_err(|error| format!("its formula, {error}"))?;
                Definition::Formula(rewrite::make_explicit(formula, catalogue, sums_by_itself))
            }
            (None, Some(_), Some(event)) => Definition::Event(
                event.trim().parse().map_err(|_| format!("its event {event:?} is not a number"))?,
            ),
            _ => return Err("it has neither a block and an event nor a formula".to_owned()),
        };
        let own = catalogue.get(&self.name).map(|counter| counter.unit.as_str());
        let unit = own.or_else(|| Some(builtin::describe(&self.name)?.0));
        Ok(Counter {
            name: self.name.clone(),
            block: self.block.clone().filter(|_| self.formula.is_none()),
            unit: unit.unwrap_or_default().to_owned(),
            description: self.description.split_whitespace().collect::<Vec<_>>().join(" "),
            floating: false,
            definition,
        })
    }
}

fn add_block(catalogue: &mut Catalogue, counter: &Counter) {
    let Some(name) = &counter.block else { return };
    catalogue.blocks.entry(name.clone()).or_insert_with(|| Block {
        name: name.clone(),
        slots: SLOTS.iter().find(|(names, _)| names.contains(&&**name)).map_or(1, |(_, n)| *n),
        instances: None,
        dimensions: None,
        per_compute_unit: false,
        wgps: None,
        accumulators: None,
    });
}
