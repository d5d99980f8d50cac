//! Attributes each record to an instruction, by following its wave through the code.

mod follower;
mod graph;
mod recovery;
mod special;

pub(crate) use follower::Follower;
pub(crate) use graph::{Graph, NodeId};

use crate::Family;
use crate::code::Instruction;

#[derive(Clone, Debug, Default)]
pub struct Code<'a> {
    /// The code object's id in a stream's markers.
    pub id: u64,
    /// The offset that the loader added to the ELF addresses. A stream's markers take precedence.
    pub load_address: Option<u64>,
    pub sections: Vec<Section<'a>>,
}

/// A contiguous range of machine code.
#[derive(Clone, Copy, Debug)]
pub struct Section<'a> {
    /// Its ELF address.
    pub address: u64,
    pub bytes: &'a [u8],
}

impl<'a> Code<'a> {
    /// From the ELF address and the content of each section of code.
    pub fn new(
        id: u64,
        load_address: Option<u64>,
        sections: impl IntoIterator<Item = (u64, &'a [u8])>,
    ) -> Self {
        let sections = sections.into_iter().map(|(address, bytes)| Section { address, bytes });
        Self { id, load_address, sections: sections.collect() }
    }

    /// The machine code from an ELF address to the end of its section.
    pub fn from(&self, address: u64) -> Option<&'a [u8]> {
        self.sections.iter().find_map(|section| {
            let offset = usize::try_from(address.checked_sub(section.address)?).ok()?;
            section.bytes.get(offset..).filter(|rest| !rest.is_empty())
        })
    }

    fn instruction(&self, family: Family, address: u64) -> Option<Instruction> {
        family.instruction(self.from(address)?, address)
    }
}
