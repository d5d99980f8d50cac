//! `metrics.xml` with `gfx_metrics.xml`, and `derived_counters.xml` with `basic_counters.xml`.
//!
//! No XML parser accepts them: they have no root, unquoted values, and lines that start with `#`.

use std::collections::HashMap;
use std::path::Path;

use super::{DefinitionsError, Entry, read_text};

/// rocprof's files include one other.
const MAX_FILES: usize = 16;

/// rocprof fills in the kernel's duration itself. The formula in the file is a placeholder, `1`.
const NOT_A_COUNTER: &str = "KERNEL_DURATION";

/// The sections of some files, included ones first.
#[derive(Debug, Default)]
pub(super) struct Files {
    sections: Vec<Section>,
    opened: usize,
}

#[derive(Debug)]
struct Section {
    name: String,
    /// The index of an earlier section in the same file. A section of that name in another file
    /// does not count: gfx90a inherits the formulas of gfx9, but has other events.
    base: Option<usize>,
    entries: Vec<Entry>,
}

pub(super) fn is_xml(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.find(|line| !line.starts_with('#')).is_some_and(|line| line.starts_with('<'))
}

impl Files {
    pub fn read(path: &Path, text: &str) -> Result<Self, DefinitionsError> {
        let mut files = Self::default();
        // rocprofiler-sdk's file does not name its companion.
        let companion = path.with_file_name("basic_counters.xml");
        if path.ends_with("derived_counters.xml")
            && includes(text).next().is_none()
            && companion.is_file()
        {
            files.add(&companion, &read_text(&companion)?)?;
        }
        files.add(path, text)?;
        Ok(files)
    }

    pub fn entry_count(&self) -> usize {
        self.sections.iter().map(|section| section.entries.len()).sum()
    }

    /// Whether the formulas are rocprof's rather than rocprofiler-sdk's.
    pub fn is_rocprofs(&self) -> bool {
        let entries = self.sections.iter().flat_map(|section| &section.entries);
        !entries.filter_map(|entry| entry.formula.as_ref()).any(|text| text.contains("reduce("))
    }

    /// The entries for `arch`. If two have the same name, the later one wins.
    pub fn entries(&self, arch: &str) -> Vec<&Entry> {
        let named = |name: &str| -> Vec<_> {
            (0..self.sections.len()).filter(|at| self.sections[*at].name == name).collect()
        };
        // gfx900, the first GPU of its family, has no section under its own name.
        let own = Some(named(arch)).filter(|own| !own.is_empty());
        let Some(own) = own.or_else(|| (arch == "gfx900").then(|| named("gfx9"))) else {
            return Vec::new();
        };
        let mut is_used = vec![false; self.sections.len()];
        for at in own {
            is_used[at] = true;
        }
        // A base comes before what inherits it.
        for (at, section) in self.sections.iter().enumerate().rev() {
            if let Some(base) = section.base.filter(|_| is_used[at]) {
                is_used[base] = true;
            }
        }
        let used = named("global").into_iter().chain((0..is_used.len()).filter(|at| is_used[*at]));
        used.flat_map(|at| &self.sections[at].entries).collect()
    }

    fn add(&mut self, path: &Path, text: &str) -> Result<(), DefinitionsError> {
        let malformed = |problem| DefinitionsError::Malformed(path.to_owned(), problem);
        self.opened += 1;
        if self.opened > MAX_FILES {
            return Err(malformed(format!("it includes itself, or more than {MAX_FILES} files")));
        }
        for name in includes(text) {
            let included = path.with_file_name(name);
            self.add(&included, &read_text(&included)?)?;
        }
        let lines =
            text.lines().map(|line| if line.trim_start().starts_with('#') { "" } else { line });
        let text = lines.collect::<Vec<_>>().join("\n");
        let mut latest = HashMap::new();
        let mut rest = text.as_str();
        while let Some(start) = rest.find('<') {
            let tag = Tag::read(&rest[start + 1..]).ok_or_else(|| {
                let line = text[..text.len() - rest.len() + start].matches('\n').count() + 1;
                malformed(format!("the tag on line {line} has no end"))
            })?;
            rest = tag.rest;
            match tag.name {
                "metric" => {
                    if let Some(section) = self.sections.last_mut().filter(|_| !latest.is_empty()) {
                        let entry = tag.to_entry(section.name == "global");
                        section.entries.extend(Some(entry).filter(|e| e.name != NOT_A_COUNTER));
                    }
                }
                name if name.starts_with(|c: char| c.is_ascii_alphabetic()) => {
                    let base = tag.value("base").and_then(|base| latest.get(base).copied());
                    latest.insert(name, self.sections.len());
                    self.sections.push(Section {
                        name: name.to_owned(),
                        base,
                        entries: Vec::new(),
                    });
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn includes(text: &str) -> impl Iterator<Item = &str> {
    let names = text.lines().filter_map(|line| line.trim().strip_prefix("#include "));
    names.map(|name| name.trim().trim_matches('"'))
}

struct Tag<'t> {
    name: &'t str,
    attributes: Vec<(&'t str, &'t str)>,
    /// What follows the tag.
    rest: &'t str,
}

impl<'t> Tag<'t> {
    /// `text` starts after a `<`.
    fn read(text: &'t str) -> Option<Self> {
        if let Some(comment) = text.strip_prefix("!--") {
            return Some(Self {
                name: "",
                attributes: Vec::new(),
                rest: comment.split_once("-->")?.1,
            });
        }
        let word = |text: &'t str, also: char| {
            let end = text.find(|c: char| c.is_whitespace() || c == '>' || c == also)?;
            Some(text.split_at(end))
        };
        let (name, mut rest) = word(text, '>')?;
        let mut attributes = Vec::new();
        loop {
            rest = rest.trim_start();
            if let Some(rest) = rest.strip_prefix('>') {
                return Some(Self { name, attributes, rest });
            }
            let key;
            (key, rest) = word(rest, '=')?;
            if let Some(after) = rest.trim_start().strip_prefix('=').map(str::trim_start) {
                let value;
                (value, rest) = match after.strip_prefix('"') {
                    Some(quoted) => quoted.split_once('"')?,
                    None => {
                        word(after, '>').map(|(value, rest)| (value.trim_end_matches('/'), rest))?
                    }
                };
                attributes.push((key, value));
            }
        }
    }

    fn value(&self, key: &str) -> Option<&'t str> {
        self.attributes.iter().find(|(name, _)| *name == key).map(|(_, value)| *value)
    }

    fn to_entry(&self, is_global: bool) -> Entry {
        let text = |key| self.value(key).map(str::to_owned);
        Entry {
            name: text("name").unwrap_or_default(),
            description: text("descr").unwrap_or_default(),
            block: text("block"),
            event: text("event"),
            formula: text("expr"),
            is_global,
        }
    }
}
