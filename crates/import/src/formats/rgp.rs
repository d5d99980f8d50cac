//! The Radeon GPU Profiler's file: chunks that hold streams and code objects.
//!
//! The layouts are those of `sqtt_file_format.h` in AMD's PAL.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use wavetap_profile::{Blob, CodeObject, InstructionTrace, Process, RawStream};
use wavetap_sqtt::Header;

use crate::frame::{Claim, DeviceId, Format, Holds, Import, Input, Richness, Stop};
use crate::thread_trace::Outcome;

pub const FORMAT: Format = Format { recognise, read };

const MAGIC: &[u8] = b"B00P";

/// The magic number of the container that newer drivers write.
const RDF_MAGIC: &[u8] = b"AMD_RDF ";

const STREAM_DESCRIPTION: u8 = 1;
const STREAM: u8 = 2;
const CODE_OBJECTS: u8 = 9;
const LOADER_EVENTS: u8 = 10;

/// `SQTT_VERSION_2_3`.
const GFX9_VERSION: u32 = 6;

/// No capture has more chunks, code objects or loader events.
const MAX_COUNT: u32 = 1 << 20;

fn recognise(input: &Input) -> Option<Claim> {
    let is_rdf = input.head().starts_with(RDF_MAGIC) && input.name().ends_with(".rgp");
    let (run, holds, richness) = (input.stem().to_owned(), Holds::Other, Richness::Records);
    (input.head().starts_with(MAGIC) || is_rdf).then_some(Claim {
        tool: "RGP",
        run,
        holds,
        richness,
    })
}

fn read(input: &Input, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    if input.head().starts_with(RDF_MAGIC) {
        return Err(Stop::Unsupported(
            "it is in RGP's newer container format, RDF, which only RGP reads".into(),
        ));
    }
    let (file, path) = (input.plain_file()?, input.path());
    let capture =
        Capture { size: file.metadata()?.len(), file, path, is_lasting: !input.is_packed() };
    let mut chunks = Chunks::default();
    let outcome = chunks.read(&capture);
    if chunks.streams.is_empty() {
        return outcome.and(Err(Stop::Damaged("at its end: it holds no thread trace".into())));
    }
    // Nothing in a code object's record ties it to an event, but writers keep both in one order.
    let is_paired = chunks.load_addresses.len() == chunks.code_objects.len();
    let object = |(content, id): (Blob, u64)| CodeObject {
        id,
        load_address: is_paired.then(|| chunks.load_addresses[id as usize - 1]),
        content,
    };
    let code_objects = chunks.code_objects.into_iter().zip(1..).map(object).collect();
    let mut trace =
        InstructionTrace { streams: chunks.streams, code_objects, ..Default::default() };
    let decoded = Outcome::of(&mut trace);
    trace.process = import.process(Process::default());
    trace.gpu = import.gpu(trace.process, DeviceId::Unstated, "", &super::att::gpu_of(&trace));
    decoded.add_to(import.catalog(), &mut trace);
    import.add_trace(trace);
    outcome
}

#[derive(Default)]
struct Chunks {
    /// The shader engine, the version and the compute unit, by the index of their chunk.
    descriptions: BTreeMap<u8, [u32; 3]>,
    streams: Vec<RawStream>,
    code_objects: Vec<Blob>,
    load_addresses: Vec<u64>,
}

impl Chunks {
    fn read(&mut self, capture: &Capture<'_>) -> Result<(), Stop> {
        let mut at = u64::from(capture.word(16)?);
        for _ in 0..MAX_COUNT {
            if at == capture.size {
                return Ok(());
            }
            let ([kind, index, ..], size) =
                (capture.word(at)?.to_le_bytes(), capture.word(at + 8)?);
            match kind {
                _ if size < 16 => return Err(damaged(at, "a chunk has no size")),
                STREAM_DESCRIPTION => {
                    let [engine, version, unit] =
                        [16, 20, 28].map(|field| capture.word(at + field));
                    self.descriptions.insert(index, [engine?, version?, unit?]);
                }
                STREAM => self.read_stream(capture, at, index)?,
                CODE_OBJECTS => {
                    let mut record = at + 32;
                    for _ in 0..capture.word(at + 28)?.min(MAX_COUNT) {
                        let size = u64::from(capture.word(record)?);
                        self.code_objects.push(capture.blob(record + 4, size)?);
                        record += 4 + size;
                    }
                }
                LOADER_EVENTS => self.read_loads(capture, at)?,
                _ => {}
            }
            if at + u64::from(size) > capture.size {
                return Err(damaged(capture.size, "it is cut short"));
            }
            at += u64::from(size);
        }
        Err(Stop::PastLimit("it has over a million chunks".into()))
    }

    fn read_stream(&mut self, capture: &Capture<'_>, at: u64, index: u8) -> Result<(), Stop> {
        let mut content =
            capture.blob(capture.word(at + 16)?.into(), capture.word(at + 20)?.into())?;
        let [shader_engine, version, unit] =
            self.descriptions.remove(&index).ok_or(damaged(at, "a stream has no description"))?;
        if version == GFX9_VERSION {
            let header = Header::gfx9_bytes(shader_engine, unit as u8, 0xf);
            content = Blob::in_memory([&header[..], &content.read()?].concat());
        }
        self.streams.push(RawStream { shader_engine, content });
        Ok(())
    }

    fn read_loads(&mut self, capture: &Capture<'_>, at: u64) -> Result<(), Stop> {
        let (size, count) = (capture.word(at + 24)?, capture.word(at + 28)?.min(MAX_COUNT));
        for record in (0..count).map(|index| at + 32 + u64::from(index) * u64::from(size)) {
            let [is_unload, low, high] = [0, 8, 12].map(|field| capture.word(record + field));
            if is_unload? == 0 {
                self.load_addresses.push(u64::from(high?) << 32 | u64::from(low?));
            }
        }
        Ok(())
    }
}

struct Capture<'a> {
    file: File,
    path: &'a Path,
    size: u64,
    /// Whether the file is still there after the import.
    is_lasting: bool,
}

impl Capture<'_> {
    fn word(&self, at: u64) -> Result<u32, Stop> {
        let mut bytes = [0; 4];
        let outcome = self.file.read_exact_at(&mut bytes, at);
        outcome
            .map(|()| u32::from_le_bytes(bytes))
            .map_err(|_| damaged(self.size, "it is cut short"))
    }

    /// The byte range, clipped to the end of the file.
    fn blob(&self, at: u64, size: u64) -> Result<Blob, Stop> {
        let size = size.min(self.size.saturating_sub(at));
        if self.is_lasting {
            return Ok(Blob::in_file(self.path, at, size));
        }
        let mut bytes = vec![0; size as usize];
        self.file.read_exact_at(&mut bytes, at)?;
        Ok(Blob::in_memory(bytes))
    }
}

fn damaged(at: u64, why: &str) -> Stop {
    Stop::Damaged(format!("at byte {at}: {why}"))
}
