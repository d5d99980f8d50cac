//! The files beside a stream that say what code it ran.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use wavetap_profile::{CodeObject, Finding, Severity};

use super::names::ObjectName;
use crate::Progress;
use crate::frame::input::without_packing;
use crate::frame::{Import, Input};
use crate::json::Cursor;

/// Gives the load addresses that streams without markers lack. docs/thread-trace.md lists
/// its keys.
const DESCRIPTION: &str = "case.json";

pub fn is_side_file(name: &str) -> bool {
    name == DESCRIPTION || ObjectName::parse(name).is_some()
}

#[derive(Default)]
pub struct Neighbours {
    pub code_objects: Vec<CodeObject>,
    pub target: Option<String>,
    /// Kernel names for code objects without symbols, by object id.
    pub kernels: BTreeMap<u64, String>,
}

/// The name of a code object's file, and its load address.
type Objects = BTreeMap<u64, (String, Option<u64>)>;

impl Neighbours {
    pub fn of(stream: &Path, run: &str, import: &mut Import<'_, '_>) -> Self {
        let mut skip = |path: &Path, error: io::Error| {
            let message = format!("{} was left out: {error}.", path.display());
            import.report(Finding::new(Severity::Warning, "file_skipped", message));
        };
        let (mut found, mut objects) = (Self::default(), objects_of_run(stream, run));
        let description = stream.with_file_name(DESCRIPTION);
        if description.is_file() {
            found.describe(&description, &mut objects).unwrap_or_else(|it| skip(&description, it));
        }
        for (id, (name, load_address)) in objects {
            let path = stream.with_file_name(name);
            match Input::new(&path, &Progress::default()).and_then(|input| input.blob()) {
                Ok(content) => found.code_objects.push(CodeObject { id, load_address, content }),
                // A missing object is reported later, if waves ran its code.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => skip(&path, error),
            }
        }
        found
    }

    fn describe(&mut self, path: &Path, objects: &mut Objects) -> io::Result<()> {
        let text = Input::small_text(path)?;
        let whole = Cursor::new(&text, 0).value();
        let whole = whole.map_err(|_| io::Error::other("it is not valid JSON"))?;
        self.target = whole.get("target").text();
        for object in whole.get("code_objects").elements() {
            let Some(id) = object.get("id").number() else { continue };
            // Only a file of this folder.
            let file = object.get("file").text().filter(|name| !name.contains('/'));
            let name = objects.remove(&id).map(|(name, _)| name).or(file);
            objects.extend(name.map(|name| (id, (name, object.get("load_base").number()))));
            self.kernels.extend(object.get("kernel").text().map(|kernel| (id, kernel)));
        }
        Ok(())
    }
}

/// The code objects of `run`. Processes that share a folder each number their objects from 1. If
/// only the streams or only the objects have lost their name prefix, the match must be unambiguous.
fn objects_of_run(stream: &Path, run: &str) -> Objects {
    let entries = fs::read_dir(stream.with_file_name(".")).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|it| it.file_name().into_string().ok()).collect();
    names.sort();
    let mut runs = BTreeMap::<&str, Objects>::new();
    for name in names.iter().filter(|name| !name.starts_with('.')) {
        if let Some(ObjectName { run, id }) = ObjectName::parse(without_packing(name)) {
            runs.entry(run).or_default().entry(id).or_insert((name.clone(), None));
        }
    }
    let is_other_process = |other: &str| run.parse::<u32>().is_ok() && !other.is_empty();
    let only =
        runs.keys().next().filter(|only| runs.len() == 1 && !is_other_process(only)).copied();
    runs.remove(run).or_else(|| runs.remove(only?)).unwrap_or_default()
}
