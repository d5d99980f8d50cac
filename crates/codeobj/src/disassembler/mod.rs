//! Disassembles AMD code with an installed LLVM or comgr.

mod comgr;
mod objdump;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::Variables;

/// The text of each instruction that was understood, by its offset in the code.
pub type Listing = BTreeMap<u64, String>;

/// Names the one `llvm-objdump` or `libamd_comgr.so` to use, or is `none`.
const CHOICE: &str = "WAVETAP_DISASSEMBLER";

/// The programs and libraries that may turn machine code into text, the likeliest first.
#[derive(Debug)]
pub struct Disassembler {
    tools: Vec<PathBuf>,
    is_chosen: bool,
}

impl Disassembler {
    /// Looks in ROCm, on `PATH` and in conda's environment. Nothing is started yet.
    pub fn find(variables: Variables) -> Self {
        if let Some(choice) = variables(CHOICE).filter(|choice| !choice.is_empty()) {
            let tools = (choice != "none").then(|| choice.into());
            return Self { tools: tools.into_iter().collect(), is_chosen: true };
        }
        let named = |name| variables(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let mut roots: Vec<_> = named("ROCM_PATH").into_iter().collect();
        roots.extend(newest_first(Path::new("/opt"), "rocm"));
        roots.extend(named("CONDA_PREFIX"));
        let path = variables("PATH").unwrap_or_default();
        let on_path = env::split_paths(&path).filter(|folder| folder.is_absolute());
        let in_roots = |folders: &'static [&str]| {
            roots.iter().flat_map(move |root| folders.iter().map(|folder| root.join(folder)))
        };
        let folders = in_roots(&["llvm/bin", "lib/llvm/bin", "bin"]).chain(on_path);
        // Programs come before libraries: if a program crashes on odd code, wavetap survives.
        let mut tools: Vec<_> = folders.flat_map(|it| newest_first(&it, "llvm-objdump")).collect();
        tools.extend(in_roots(&["lib"]).flat_map(|it| newest_first(&it, "libamd_comgr.so")));
        let mut seen = HashSet::new();
        tools.retain(|tool| tool.canonicalize().is_ok_and(|real| seen.insert(real)));
        // These are for the dynamic loader to find.
        tools.extend(["libamd_comgr.so.3", "libamd_comgr.so.2"].map(PathBuf::from));
        Self { tools, is_chosen: false }
    }

    /// Disassembles `code`, which is for a `processor` such as `gfx942`. Tools are tried until one
    /// understands the instructions at all the `wanted` offsets, or else the best is taken.
    pub fn list(&mut self, processor: &str, code: &[u8], wanted: &[u64]) -> Listing {
        let mut best = (0, Listing::new());
        for place in 0..self.tools.len() {
            let tool = &self.tools[place];
            let is_library = tool.to_string_lossy().contains("libamd_comgr");
            let list = if is_library { comgr::list } else { objdump::list };
            let listing = list(tool, processor, code).unwrap_or_default();
            let found = wanted.iter().filter(|offset| listing.contains_key(offset)).count();
            if found == wanted.len() {
                self.tools[..=place].rotate_right(1);
                return listing;
            } else if found > best.0 {
                best = (found, listing);
            }
        }
        best.1
    }

    /// What to do if [`list`](Self::list) leaves instructions out, as a sentence.
    pub fn advice(&self, processor: &str) -> String {
        // Releases of LLVM that are recent enough for each processor.
        let llvm = match processor.trim_start_matches("gfx") {
            name if name.starts_with("125") => 22,
            "950" | "1153" => 20,
            name if name.starts_with("12") || name == "1152" || name.contains("generic") => 19,
            name if name.starts_with("115") || name.starts_with("94") => 17,
            name if name.starts_with("11") => 16,
            _ => 13,
        };
        if self.is_chosen {
            return format!(
                "Set {CHOICE} to an llvm-objdump of LLVM {llvm} or later, or unset it."
            );
        }
        format!(
            "Install ROCm, or LLVM {llvm} or later (`conda install -c conda-forge llvm-tools`, or \
             your system's llvm package), so that llvm-objdump is on PATH."
        )
    }
}

/// The entries of `folder` that are named `prefix` plus a version, newest first.
fn newest_first(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let versioned = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let parts = name.strip_prefix(prefix)?.split(['-', '.']).filter(|part| !part.is_empty());
        let version: Vec<u32> = parts.map(|part| part.parse().ok()).collect::<Option<_>>()?;
        Some((version, entry.path()))
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries.filter_map(versioned).collect();
    found.sort();
    found.into_iter().rev().map(|(_, path)| path).collect()
}
