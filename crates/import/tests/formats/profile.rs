//! A whole profile in memory.

use std::io;
use std::path::Path;

use wavetap_import::Error;
use wavetap_profile::{
    Batch, Call, Catalog, Collective, Columns, Counters, Dispatch, GpuEntry, Range, Severity, Sink,
    Transfer,
};
use wavetap_query::Query;
use wavetap_topology::Machine;

#[derive(Debug, Default)]
pub struct Profile {
    pub catalog: Catalog,
    pub counters: Vec<Counters>,
    pub kernels: Vec<Dispatch>,
    pub transfers: Vec<Transfer>,
    pub calls: Vec<Call>,
    pub ranges: Vec<Range>,
    pub samples: Vec<wavetap_profile::ThreadSample>,
    pub messages: Vec<wavetap_profile::Message>,
    pub collectives: Vec<Collective>,
}

impl Sink for Profile {
    fn columns(&self) -> Columns {
        Columns::EVENTS.and_counters()
    }

    fn accept(&mut self, _: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        match batch {
            Batch::Dispatches(rows) => self.kernels.extend(rows),
            Batch::Counters(counters) => self.counters.push(counters.clone()),
            Batch::Transfers(rows) => self.transfers.extend(rows),
            Batch::Calls(rows) => self.calls.extend(rows),
            Batch::Ranges(rows) => self.ranges.extend(rows),
            Batch::Collectives(rows) => self.collectives.extend(rows),
            Batch::ThreadSamples(rows) => self.samples.extend(rows),
            Batch::Messages(rows) => self.messages.extend(rows),
            Batch::Unfinished(_) | Batch::Samples(_) => {}
        }
        Ok(())
    }
}

impl Profile {
    pub fn try_read(path: &Path, machine: Option<&Machine>) -> Result<Self, Error> {
        let mut profile = Self::default();
        let mut query = Query::new([path.to_owned()]).unaligned();
        query.machine = machine.cloned();
        profile.catalog = match query.feed(&mut profile) {
            Err(wavetap_query::Error::Input(error)) => return Err(error),
            outcome => outcome.unwrap().0,
        };
        Ok(profile)
    }

    pub fn read(path: &Path) -> Self {
        Self::try_read(path, None).unwrap()
    }

    pub fn gpu_of(&self, kernel: usize) -> &GpuEntry {
        &self.catalog[self.kernels[kernel].lane.gpu]
    }

    /// The function names in a stack of the first kernel's process, innermost first.
    pub fn functions(&self, stack: Option<u32>) -> Vec<&str> {
        let frames = self.catalog.stacks.frames(self.kernels[0].lane.process, stack);
        frames.map(|frame| &self.catalog.names[frame.function.unwrap()]).collect()
    }

    /// The codes of the findings that are more than information.
    pub fn problems(&self) -> Vec<&str> {
        let serious = self.catalog.findings.iter().filter(|it| it.severity > Severity::Info);
        serious.map(|finding| &*finding.code).collect()
    }

    pub fn message(&self, code: &str) -> &str {
        let finding = self.catalog.findings.iter().find(|finding| finding.code == code);
        &finding.unwrap_or_else(|| panic!("no {code} in {:?}", self.catalog.findings)).message
    }
}
