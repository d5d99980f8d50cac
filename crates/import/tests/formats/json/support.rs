//! Texts and machines to make a profile from.

use std::io::Write;

use wavetap_import::Error;
use wavetap_profile::{Event, NameId};
use wavetap_topology::Machine;

use crate::profile::Profile;

impl Profile {
    /// Reads a folder with these files.
    pub fn of_files(files: &[(&str, &[u8])], machine: Option<&Machine>) -> Result<Self, Error> {
        let folder = tempfile::tempdir().unwrap();
        for (name, content) in files {
            std::fs::write(folder.path().join(name), content).unwrap();
        }
        Self::try_read(folder.path(), machine)
    }

    pub fn try_of(content: impl AsRef<[u8]>) -> Result<Self, Error> {
        Self::of_files(&[("results.json", content.as_ref())], None)
    }

    pub fn of(content: impl AsRef<[u8]>) -> Self {
        Self::try_of(content).unwrap()
    }

    pub fn name(&self, name: NameId) -> &str {
        &self.catalog.names[name]
    }

    /// The GPU's PCI address, or an empty string.
    pub fn address_of(&self, kernel: usize) -> String {
        self.gpu_of(kernel).gpu.pci.map(|pci| pci.to_string()).unwrap_or_default()
    }

    pub fn kernel_ns(&self) -> u64 {
        self.kernels.iter().filter_map(Event::span).map(|span| span.duration()).sum()
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.catalog.findings.iter().any(|finding| finding.message.contains(text))
    }
}

pub const NONE: [&str; 0] = [];

/// Two CPU nodes, and GPUs on the buses 0x10, 0x11 and so on as the nodes from 2 on.
pub fn two_socket_machine(gpus: u32) -> Machine {
    let mut table = "Node_Id,Logical_Node_Id,Agent_Type,Cpu_Cores_Count,Simd_Count,Location_Id\n\
                     0,0,CPU,64,0,0\n1,1,CPU,64,0,0\n"
        .to_owned();
    for gpu in 0..gpus {
        table += &format!("{0},{0},GPU,0,1216,{1}\n", gpu + 2, (0x10 + gpu) << 8);
    }
    Machine::from_agent_info(&table).unwrap()
}

pub fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}
