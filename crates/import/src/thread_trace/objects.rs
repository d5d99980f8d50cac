//! The code objects of a process. There may be hundreds, so only those that ran are read.

use std::collections::BTreeMap;

use wavetap_codeobj::AmdObject;
use wavetap_profile::CodeObject;
use wavetap_sqtt::Code;

pub struct Objects {
    pub offered: BTreeMap<u64, CodeObject>,
    /// The content of the code objects that waves executed.
    used: BTreeMap<u64, Vec<u8>>,
    /// Why each needed code object is unusable.
    pub faults: BTreeMap<u64, String>,
    /// The ids of the code objects whose load address had to be inferred.
    pub inferred: Vec<u64>,
}

impl Objects {
    pub fn new(offered: Vec<CodeObject>) -> Self {
        let offered = offered.into_iter().map(|object| (object.id, object)).collect();
        Self { offered, used: BTreeMap::new(), faults: BTreeMap::new(), inferred: Vec::new() }
    }

    /// Marks a code object as used, loaded at `address`. Returns whether it was newly added.
    pub fn place(&mut self, id: u64, address: u64) -> bool {
        if self.used.contains_key(&id) {
            return false;
        }
        let Some(file) = self.read(id) else { return false };
        self.offered.entry(id).and_modify(|object| object.load_address = Some(address));
        self.used.insert(id, file);
        true
    }

    /// The content of a code object, if it exists and parses.
    pub fn read(&mut self, id: u64) -> Option<Vec<u8>> {
        let object = self.offered.get(&id).filter(|_| !self.faults.contains_key(&id))?;
        let file = object.content.read().map_err(|error| error.to_string()).and_then(|file| {
            AmdObject::parse(&file).map_err(|fault| fault.to_string())?;
            Ok(file)
        });
        file.map_err(|fault| self.faults.insert(id, fault)).ok()
    }

    /// The id and load address of the code object that covers `address`, among those whose load
    /// address is known.
    pub fn stated_at(&mut self, address: u64) -> Option<(u64, u64)> {
        let starts = self.offered.values().filter_map(|it| Some((it.load_address?, it.id)));
        let (start, id) = starts.filter(|(start, _)| *start <= address).max()?;
        let file = self.read(id)?;
        AmdObject::parse(&file).ok()?.code_from(address - start).map(|_| (id, start))
    }

    pub fn parsed(&self) -> BTreeMap<u64, AmdObject<'_>> {
        self.used
            .iter()
            .filter_map(|(id, file)| Some((*id, AmdObject::parse(file).ok()?)))
            .collect()
    }

    pub fn code(&self) -> Vec<Code<'_>> {
        let parsed = self.parsed().into_iter();
        parsed.map(|(id, object)| code(id, self.offered[&id].load_address, &object)).collect()
    }

    pub fn into_used(self) -> Vec<CodeObject> {
        self.offered.into_values().filter(|object| self.used.contains_key(&object.id)).collect()
    }
}

pub fn code<'a>(id: u64, load_address: Option<u64>, object: &AmdObject<'a>) -> Code<'a> {
    Code::new(id, load_address, object.code.iter().map(|section| (section.address, section.bytes)))
}
