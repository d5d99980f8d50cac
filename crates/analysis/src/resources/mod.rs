//! What each kernel needs of a GPU, and the occupancy that this allows: the result of `wavetap
//! kernels`. Its fields are the keys of the JSON.

mod files;
mod profile;

use std::sync::{Mutex, PoisonError};

use regex::Regex;
use serde::Serialize;
use wavetap_codeobj::{CompiledKernel, Disassembler};

pub use self::files::{Error, code_files};
use crate::diagnosis::{KernelAdvice, Limit};
use crate::findings::FindingSummary;
use crate::kernels::TypicalLaunch;

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Only the kernels whose names match.
    pub kernel: Option<Regex>,
    /// Only code for these processors. Empty for all.
    pub archs: Vec<String>,
    /// Whether to disassemble the kernels.
    pub disassembles: bool,
}

/// The kernels of some GPU code or of a profile.
#[derive(Debug, Default, Serialize)]
pub struct KernelList {
    /// For a profile, most time first. Otherwise most scratch first, and then by name.
    pub kernels: Vec<ListedKernel>,
    /// What to try, largest saving first.
    pub advice: Vec<KernelAdvice>,
    /// What could not be read, most severe first.
    pub findings: Vec<FindingSummary>,
}

/// One kernel, compiled for one processor.
#[derive(Debug, Default, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct ListedKernel {
    pub name: String,
    /// The processor, such as `gfx942` or `sm_90`.
    pub arch: Option<String>,
    #[serde(flatten)]
    pub launch: TypicalLaunch,
    /// What limits it, if the profile has its counters.
    pub limit: Option<Limit>,
    /// Whether it spills vector registers.
    pub spills: Option<bool>,
    /// The file that its code is in.
    pub file: Option<String>,
    /// How often it ran in the profile.
    pub dispatches: Option<u64>,
    /// The total duration of those dispatches.
    pub total_ns: Option<u64>,
    /// Its instructions, if they were asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disassembly: Option<Disassembly>,
}

/// The instructions of a kernel.
#[derive(Debug, Default, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Disassembly {
    /// In program order.
    pub instructions: Vec<DisassembledInstruction>,
    /// Why there are no instructions.
    pub missing: Option<String>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct DisassembledInstruction {
    /// Its ELF address, or on NVIDIA its offset.
    pub address: u64,
    pub text: String,
    /// The `file:line` that it is from, outside the toolchain's headers.
    pub source: Option<String>,
    /// The current text of that line, given only at the first of consecutive instructions from it.
    pub source_text: Option<String>,
}

impl Request {
    fn wants_arch(&self, arch: &str) -> bool {
        self.archs.is_empty() || self.archs.iter().any(|wanted| wanted.eq_ignore_ascii_case(arch))
    }
}

/// Disassembles kernels if that is asked for.
struct Lister(Option<Mutex<Disassembler>>);

impl Lister {
    fn new(request: &Request) -> Self {
        Self(request.disassembles.then(|| Mutex::new(wavetap_query::installed_disassembler())))
    }

    fn list(&self, code: Option<(&CompiledKernel, &[u8])>) -> Option<Disassembly> {
        let mut disassembler = self.0.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner);
        let absent =
            "The profile does not contain this kernel's code. Pass the program or library instead.";
        let listed = code.ok_or_else(|| absent.to_owned()).and_then(|(kernel, image)| {
            kernel.list(image, &mut disassembler, &|name| std::env::var_os(name))
        });
        let listed = match listed {
            Ok(listed) => listed,
            Err(reason) => {
                return Some(Disassembly { missing: Some(reason), ..Disassembly::default() });
            }
        };
        let places = Vec::from_iter(listed.iter().map(|it| {
            crate::isa::outside_toolchain(
                it.source.iter().filter_map(|line| Some((&*line.file, line.line?))),
            )
        }));
        let texts = crate::isa::texts_of(places.iter().flatten().copied());
        let instructions = listed.iter().zip(&places).enumerate().map(|(at, (it, place))| {
            let is_first = at == 0 || places[at - 1] != *place;
            DisassembledInstruction {
                address: it.offset,
                text: it.text.clone(),
                source: place.map(|(file, line)| format!("{file}:{line}")),
                source_text: place
                    .filter(|_| is_first)
                    .and_then(|place| texts.get(&place).cloned()),
            }
        });
        Some(Disassembly { instructions: instructions.collect(), missing: None })
    }
}
