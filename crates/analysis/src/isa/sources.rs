//! The text of source lines, from the files of this machine.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Read;
use std::path::Path;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::LineCost;

const LONGEST_LINE: usize = 400;
/// The lines of context before and after each line that has a cost.
const CONTEXT: u32 = 6;

/// Some lines of a source file, with those around them.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Excerpt<'a> {
    /// The file, as the compiler saw it.
    pub file: &'a str,
    /// Sorted by line number. If the file cannot be read, only the lines that have a cost.
    pub lines: Vec<ExcerptLine>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct ExcerptLine {
    pub line: u32,
    /// Its text, with its indentation.
    pub text: Option<String>,
}

impl<'a> Excerpt<'a> {
    /// One excerpt for each file in `lines`, in order of first appearance. Files are read only if
    /// `with_text` is set.
    pub fn of(lines: impl Iterator<Item = (&'a str, u32)>, with_text: bool) -> Vec<Self> {
        let mut files = BTreeMap::<&str, (usize, Vec<u32>)>::new();
        for (place, (file, line)) in lines.enumerate() {
            files.entry(file).or_insert((place, Vec::new())).1.push(line);
        }
        let mut files: Vec<_> = files.into_iter().collect();
        files.sort_by_key(|(_, (place, _))| *place);
        files
            .into_iter()
            .map(|(file, (_, costly))| Self::around(file, &costly, with_text))
            .collect()
    }

    fn around(file: &'a str, costly: &[u32], with_text: bool) -> Self {
        let all = with_text.then(|| read_source(file.as_ref())).flatten().unwrap_or_default();
        let near = |line: &u32| line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT);
        let near = costly.iter().flat_map(near).filter(|line| text_of(&all, *line).is_some());
        let numbers: BTreeSet<_> = near.chain(costly.iter().copied()).collect();
        let line = |line| ExcerptLine { line, text: text_of(&all, line).map(clipped) };
        Self { file, lines: numbers.into_iter().map(line).collect() }
    }
}

/// The text of each given line whose file is on this machine.
pub fn texts_of<'a>(
    places: impl Iterator<Item = (&'a str, u32)>,
) -> FxHashMap<(&'a str, u32), String> {
    let mut files = FxHashMap::default();
    let text = |(file, line): (&'a str, u32)| {
        let all =
            files.entry(file).or_insert_with(|| read_source(file.as_ref()).unwrap_or_default());
        Some(((file, line), clipped(text_of(all, line)?.trim_start())))
    };
    places.filter_map(text).collect()
}

pub fn read_text(lines: &mut [LineCost]) {
    let known = texts_of(lines.iter().map(|it| (&*it.file, it.line)));
    let texts = Vec::from_iter(lines.iter().map(|it| known.get(&(&*it.file, it.line)).cloned()));
    lines.iter_mut().zip(texts).for_each(|(line, text)| line.text = text);
}

fn text_of(all: &[String], line: u32) -> Option<&str> {
    Some(all.get(line.checked_sub(1)? as usize)?)
}

fn clipped(text: &str) -> String {
    text.trim_end().chars().take(LONGEST_LINE).collect()
}

/// The path comes from the profile and is untrusted. It must not make us show a private key or
/// block on a pipe.
fn read_source(path: &Path) -> Option<Vec<String>> {
    const LARGEST: u64 = 8 << 20;
    const ENDINGS: [&str; 21] = [
        "c", "cc", "cpp", "cxx", "h", "hh", "hpp", "hxx", "inl", "inc", "ipp", "hip", "cu", "cuh",
        "cl", "s", "py", "rs", "f", "f90", "jl",
    ];
    let real = path.canonicalize().ok()?;
    let ending = real.extension()?.to_str()?.to_ascii_lowercase();
    let file = real.metadata().ok()?;
    (ENDINGS.contains(&ending.as_str()) && file.is_file() && file.len() <= LARGEST).then_some(())?;
    let mut bytes = Vec::new();
    fs::File::open(real).ok()?.take(file.len()).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).lines().map(str::to_owned).collect())
}
