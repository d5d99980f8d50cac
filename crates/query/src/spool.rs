//! Holds the events of other tools' files until the clocks are aligned and the filter is resolved,
//! which needs every file to be read in full. Reading the events back costs a tenth of parsing them
//! again.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Mutex, PoisonError};

use serde::Deserialize;
use tempfile::SpooledTempFile;
use wavetap_profile::{
    Batch, Call, Catalog, Collective, Columns, Counters, Dispatch, EventRow, EventTable, Message,
    Range, Sample, Sink, ThreadSample, Transfer, Unfinished,
};

/// Beyond this size, the spool moves to an unnamed temporary file.
const MEMORY_BYTES: usize = 16 << 20;

pub struct Spool {
    pub blocks: Vec<Block>,
    columns: Columns,
    file: Mutex<SpooledTempFile>,
    length: u64,
    buffer: Vec<u8>,
}

/// Where a batch is in the spool.
pub struct Block {
    pub table: EventTable,
    offset: u64,
    length: usize,
}

/// A [`Batch`] that owns its rows. The variants are in the same order.
#[derive(Deserialize)]
enum OwnedBatch {
    Dispatches(Vec<Dispatch>),
    Transfers(Vec<Transfer>),
    Unfinished(Vec<Unfinished>),
    Calls(Vec<Call>),
    Ranges(Vec<Range>),
    Collectives(Vec<Collective>),
    Samples(Vec<Sample>),
    ThreadSamples(Vec<ThreadSample>),
    Messages(Vec<Message>),
    Counters(Counters),
}

impl Spool {
    pub fn new(columns: Columns) -> Self {
        let file = Mutex::new(SpooledTempFile::new(MEMORY_BYTES));
        Self { blocks: Vec::new(), columns, file, length: 0, buffer: Vec::new() }
    }

    /// Feeds a batch to `sink`, on the common timeline.
    pub fn read(&self, block: &Block, catalog: &Catalog, sink: &mut dyn Sink) -> io::Result<()> {
        fn feed<E: EventRow>(
            mut rows: Vec<E>,
            catalog: &Catalog,
            sink: &mut dyn Sink,
        ) -> io::Result<()> {
            E::align(&mut rows, catalog);
            sink.accept(catalog, E::batch(&rows))
        }
        let mut bytes = vec![0; block.length];
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(block.offset))?;
        file.read_exact(&mut bytes)?;
        drop(file);
        match postcard::from_bytes(&bytes).map_err(io::Error::other)? {
            OwnedBatch::Dispatches(rows) => feed(rows, catalog, sink),
            OwnedBatch::Transfers(rows) => feed(rows, catalog, sink),
            OwnedBatch::Unfinished(rows) => feed(rows, catalog, sink),
            OwnedBatch::Calls(rows) => feed(rows, catalog, sink),
            OwnedBatch::Ranges(rows) => feed(rows, catalog, sink),
            OwnedBatch::Collectives(rows) => feed(rows, catalog, sink),
            OwnedBatch::Samples(rows) => feed(rows, catalog, sink),
            OwnedBatch::ThreadSamples(rows) => feed(rows, catalog, sink),
            OwnedBatch::Messages(rows) => feed(rows, catalog, sink),
            OwnedBatch::Counters(mut counters) => {
                counters.align(catalog);
                sink.accept(catalog, Batch::Counters(&counters))
            }
        }
    }
}

impl Sink for Spool {
    fn accept(&mut self, _: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        self.buffer.clear();
        postcard::to_io(&batch, &mut self.buffer).map_err(io::Error::other)?;
        let file = self.file.get_mut().unwrap_or_else(PoisonError::into_inner);
        file.write_all(&self.buffer).map_err(|error| {
            io::Error::other(format!(
                "cannot write a temporary file in {} ({error}). Set TMPDIR to a folder with free \
                 space",
                std::env::temp_dir().display()
            ))
        })?;
        let length = self.buffer.len();
        self.blocks.push(Block { table: batch.table(), offset: self.length, length });
        self.length += length as u64;
        Ok(())
    }

    fn columns(&self) -> Columns {
        self.columns
    }
}
