//! AMD's aqlprofile library, which builds the packets that count and trace on a GPU.
//!
//! The tracer puts them around a kernel, and live counters submit them on a queue of their own.

mod counters;
pub mod functions;
pub mod memory;

use std::path::{Path, PathBuf};

pub use crate::hsa::packet::Packet;
pub use crate::hsa::{AgentHandle, Signal};
use crate::library::{self, Library};
pub use counters::{Counters, Counts};
pub use memory::Hsa;
use wavetap_wire::assignment::AQLPROFILE;

#[derive(Clone, Copy)]
pub struct Aqlprofile(pub Library);

impl Aqlprofile {
    /// Opens the aqlprofile beside the HSA runtime, or else one of `others`. The dynamic loader's
    /// search could find the library of a different ROCm.
    pub fn open(hsa: &Hsa, others: &[PathBuf]) -> Result<Self, String> {
        let runtime = library::path_of(hsa.agent_get_info as *const _);
        let beside = runtime.iter().flat_map(|hsa| AQLPROFILE.map(|name| hsa.with_file_name(name)));
        let mut paths = beside.chain(others.iter().cloned());
        paths.find_map(|path| Library::open(Path::new(&path))).map(Self).ok_or_else(|| {
            format!(
                "{} cannot be loaded. Install the hsa-amd-aqlprofile of the program's ROCm",
                AQLPROFILE[0]
            )
        })
    }
}
