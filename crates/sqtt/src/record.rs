//! What a stream is decoded into.

/// Receives the waves and records of a stream while it is decoded. `()` ignores everything.
pub trait Observer {
    /// Whether to receive the records of a wave that begins on the traced compute unit.
    fn wants_records(&mut self, _wave: &Wave) -> bool {
        false
    }

    /// The next record of a wave, with its instruction if that is known.
    fn record(&mut self, _wave: &Wave, _record: &Record, _at: Option<Location>) {}

    /// Called when a wave on any compute unit ends, or the stream does. No more records follow for
    /// it.
    fn wave(&mut self, _wave: &Wave) {}

    /// Whether decoding may stop early. This is polled between batches.
    fn is_done(&self) -> bool {
        false
    }
}

impl Observer for () {}

/// A wave's residency in a slot. All times are shader cycles since the start of the stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wave {
    pub place: WaveSlot,
    /// The wave's index among those on the traced compute unit, if it ran there.
    pub number: Option<u32>,
    /// `None` if the stream does not show the wave's start.
    pub begin: Option<u64>,
    /// `None` if the stream does not show the wave's end.
    pub end: Option<u64>,
    /// The memory address of the wave's first instruction.
    pub entry: Option<u64>,
    /// The number of records so far.
    pub records: u64,
}

/// A slot in a shader engine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WaveSlot {
    /// The compute unit, or on RDNA the work-group processor, plus 128 in the second shader array.
    pub compute_unit: u8,
    pub simd: u8,
    pub slot: u8,
}

impl WaveSlot {
    pub(crate) fn new(array: u64, unit: u64, simd: u64, slot: u64) -> Self {
        Self { compute_unit: (128 * array + unit) as u8, simd: simd as u8, slot: slot as u8 }
    }
}

/// One execution of an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// The time of the first attempt to issue the instruction.
    pub time: u64,
    /// The cycles until it issued.
    pub stall: u64,
    /// The stall, and then the time to issue on gfx9 or to execute on RDNA.
    pub duration: u64,
    /// The category that the hardware reported.
    pub category: Category,
}

impl Record {
    pub fn end(&self) -> u64 {
        self.time + self.duration
    }
}

/// What kind of instruction a record is of, numbered as in rocprofv3's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Category {
    /// The stream does not say.
    #[default]
    Unknown = 0,
    /// Scalar memory.
    Smem,
    /// Scalar arithmetic.
    Salu,
    /// Vector memory.
    Vmem,
    /// Flat memory, and on gfx9 global memory too.
    Flat,
    /// The local data share.
    Lds,
    /// Vector or matrix arithmetic.
    Valu,
    /// A branch that was taken.
    Taken,
    /// A branch that was not taken.
    NotTaken,
    /// An instruction that needs no execution unit, such as a wait.
    Immediate,
    /// The time in a trap handler or a context switch. It belongs to no instruction.
    Trap,
    /// A message, or the end of the program.
    Message,
    /// Ray tracing.
    Bvh,
}

impl Category {
    /// Its name in results.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Smem => "smem",
            Self::Salu => "salu",
            Self::Vmem => "vmem",
            Self::Flat => "flat",
            Self::Lds => "lds",
            Self::Valu => "valu",
            Self::Taken => "branch_taken",
            Self::NotTaken => "branch_not_taken",
            Self::Immediate => "immediate",
            Self::Trap => "trap",
            Self::Message => "message",
            Self::Bvh => "bvh",
        }
    }
}

/// The location of an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    /// The id of its code object.
    pub code_object: u64,
    /// Its ELF address.
    pub address: u64,
}
