//! From an address in a library to functions and lines, by the symbols and the DWARF on this machine.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{CodeInfo, Input, Symbolizer};
use rustc_hash::FxHashMap;
use wavetap_wire::log::file_stamp;

/// How many libraries a thread keeps open, for the logs of other processes.
const MOST_KEPT: usize = 256;

pub struct Symbols {
    symbolizer: Symbolizer,
    source: Source<'static>,
}

/// A function at an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFrame {
    /// The function's symbol, or its name if it has no symbol.
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

thread_local! {
    /// The open libraries, by path and file stamp.
    static OPEN: RefCell<FxHashMap<(String, String), Rc<Symbols>>> = RefCell::default();
}

impl Symbols {
    /// Opens the symbols of the library at `path`, if the file still has this stamp. Looking up
    /// lines is much slower than looking up names.
    pub fn open(path: &str, stamp: &str, wants_lines: bool) -> Option<Rc<Self>> {
        Path::new(path).metadata().ok().filter(|it| it.is_file() && file_stamp(it) == stamp)?;
        let new = || {
            let symbolizer = Symbolizer::builder().enable_auto_reload(false).build();
            let source = Source::Elf(Elf { debug_syms: wants_lines, ..Elf::new(path) });
            Rc::new(Self { symbolizer, source })
        };
        OPEN.with_borrow_mut(|open| {
            if open.len() >= MOST_KEPT {
                open.clear();
            }
            Some(open.entry((path.to_owned(), stamp.to_owned())).or_insert_with(new).clone())
        })
    }

    /// The function at an address in the file, followed by the functions inlined there, outermost
    /// first.
    pub fn at(&self, address: u64) -> Vec<SourceFrame> {
        /// How far back a line is looked for.
        const MOST_BYTES: u64 = 64;
        let frames = self.exactly_at(address);
        let lacks_line = |frames: &[SourceFrame]| {
            frames.iter().any(|frame| frame.file.is_some() && frame.line.is_none())
        };
        if !lacks_line(&frames) {
            return frames;
        }
        // An optimiser gives line 0 to code that it has merged or moved. The line of the preceding
        // code is the best guess.
        let earlier = (address.saturating_sub(MOST_BYTES)..address).rev();
        let is_inside = |other: &Vec<SourceFrame>| {
            let mut pairs = other.iter().zip(&frames);
            other.len() >= frames.len() && pairs.all(|(other, own)| other.function == own.function)
        };
        let inside = earlier.map(|address| self.exactly_at(address)).filter(is_inside);
        let cut = |other: Vec<_>| Vec::from_iter(other.into_iter().take(frames.len()));
        inside.map(cut).find(|other| !lacks_line(other)).unwrap_or_else(|| frames.clone())
    }

    fn exactly_at(&self, address: u64) -> Vec<SourceFrame> {
        let found = self.symbolizer.symbolize_single(&self.source, Input::VirtOffset(address));
        let Some(symbol) = found.ok().and_then(|found| found.into_sym()) else { return Vec::new() };
        let frame = |function: &str, place: Option<&CodeInfo<'_>>| SourceFrame {
            function: function.to_owned(),
            file: place.map(|place| place.to_path().to_string_lossy().into_owned()),
            line: place.and_then(|place| place.line).filter(|line| *line > 0),
        };
        let inlined = symbol.inlined.iter().map(|it| frame(&it.name, it.code_info.as_ref()));
        [frame(&symbol.name, symbol.code_info.as_deref())].into_iter().chain(inlined).collect()
    }
}
