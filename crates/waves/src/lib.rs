//! Decodes a profile's raw thread traces on demand, into the instructions of single waves and the
//! occupancy of whole shader engines.
//!
//! Times are shader cycles since the start of a stream.
//!
//! This crate is internal to wavetap: its API may change in any release.

mod occupancy;

use std::io;
use std::ops::ControlFlow;

use rustc_hash::FxHashMap;
use wavetap_codeobj::AmdObject;
use wavetap_profile::{InstructionTrace, RawStream};
use wavetap_sqtt::{Code, Decoded, Location, Observer, Wave};

pub use occupancy::Occupancy;
pub use wavetap_sqtt::{Category, Record};

/// The streams of one trace, with the code that they refer to.
pub struct Streams<'a> {
    trace: &'a InstructionTrace,
    /// The content of each of its code objects.
    files: Vec<Vec<u8>>,
    /// The index of each instruction in the trace's listing.
    positions: FxHashMap<Location, usize>,
}

/// One execution of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// The index of the wave in [`InstructionTrace::waves`].
    pub wave: usize,
    /// The timing of the execution.
    pub record: Record,
    /// The index of the instruction in [`InstructionTrace::instructions`], if known.
    pub instruction: Option<usize>,
}

impl<'a> Streams<'a> {
    /// Reads the code objects of `trace`.
    pub fn open(trace: &'a InstructionTrace) -> io::Result<Self> {
        let files = trace.code_objects.iter().map(|object| object.content.read());
        let positions = trace.instructions.iter().enumerate().filter_map(|(position, row)| {
            Some((Location { code_object: row.code_object?, address: row.address? }, position))
        });
        Ok(Self { trace, files: files.collect::<io::Result<_>>()?, positions: positions.collect() })
    }

    /// Calls `each` with the steps of the waves in `stream` that `wants` selects by their index in
    /// [`InstructionTrace::waves`]. A wave's steps come in execution order, and the waves of one
    /// slot come one after another. The stream is read only up to the last selected wave.
    pub fn steps(
        &self,
        stream: u32,
        wants: impl Fn(usize) -> bool,
        each: impl FnMut(Step) -> ControlFlow<()>,
    ) -> io::Result<()> {
        let waves: Vec<_> = self.waves_of(stream).map(|at| wants(at).then_some(at)).collect();
        let awaited = waves.iter().flatten().count();
        let mut observer = Steps { waves, awaited, positions: &self.positions, each };
        self.decode(stream, &mut observer).map(drop)
    }

    /// The indices in [`InstructionTrace::waves`] of a stream's waves, ordered by their number in
    /// the stream.
    fn waves_of(&self, stream: u32) -> impl Iterator<Item = usize> {
        let waves = &self.trace.waves;
        (0..waves.len()).filter(move |at| waves[*at].stream == Some(stream))
    }

    fn raw(&self, stream: u32) -> io::Result<&RawStream> {
        self.trace.streams.get(stream as usize).ok_or_else(|| {
            io::Error::other("this needs the raw .att files, which the profile does not have")
        })
    }

    fn decode(&self, stream: u32, observer: &mut dyn Observer) -> io::Result<Decoded> {
        let code = self.trace.code_objects.iter().zip(&self.files).filter_map(|(object, file)| {
            let sections = AmdObject::parse(file).ok()?.code;
            let sections = sections.into_iter().map(|section| (section.address, section.bytes));
            Some(Code::new(object.id, object.load_address, sections))
        });
        let mut bytes = self.raw(stream)?.content.open()?;
        let decoded = wavetap_sqtt::decode(&mut bytes, &code.collect::<Vec<_>>(), observer);
        let mut decoded = decoded.map_err(io::Error::other)?;
        decoded.losses.read_error.take().map_or(Ok(decoded), |it| Err(io::Error::other(it)))
    }
}

struct Steps<'a, F> {
    /// The index in the trace of each wanted wave, by its number in the stream.
    waves: Vec<Option<usize>>,
    /// How many wanted waves have not ended yet.
    awaited: usize,
    positions: &'a FxHashMap<Location, usize>,
    each: F,
}

impl<F> Steps<'_, F> {
    fn place_of(&self, wave: &Wave) -> Option<usize> {
        self.waves.get(wave.number? as usize)?.filter(|_| self.awaited > 0)
    }
}

impl<F: FnMut(Step) -> ControlFlow<()>> Observer for Steps<'_, F> {
    fn wants_records(&mut self, wave: &Wave) -> bool {
        self.place_of(wave).is_some()
    }

    fn record(&mut self, wave: &Wave, record: &Record, at: Option<Location>) {
        let Some(wave) = self.place_of(wave) else { return };
        let instruction = at.and_then(|at| self.positions.get(&at).copied());
        if (self.each)(Step { wave, record: *record, instruction }).is_break() {
            self.awaited = 0;
        }
    }

    fn wave(&mut self, wave: &Wave) {
        self.awaited -= usize::from(self.place_of(wave).is_some());
    }

    fn is_done(&self) -> bool {
        self.awaited == 0
    }
}
