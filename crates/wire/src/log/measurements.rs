//! What a log says of the dispatches that an [`Assignment`](crate::assignment::Assignment) chose.
//!
//! These records stand by themselves: a vendor's profiler may leave no [`Work`](super::Work).

use super::Kernel;
use super::encoding::{Field, put_frame, structures};

structures! {
    /// A dispatch was chosen. If no record refers to it, its measurement never arrived.
    Measured {
        /// The id that later records refer to. If the tracer logged a [`Work`](super::Work) for the
        /// dispatch at the same time, this is the work's id, and the work's times apply.
        id: u64,
        /// The device that runs it.
        device: u32,
        kernel: Kernel,
        /// How many dispatches of this kernel the process submitted to the device before this one.
        /// With rotating passes on AMD, only measured dispatches of the same size count.
        occurrence: u64,
        /// The correlation id of the [`Call`](super::Call) that launched the dispatch.
        correlation: Option<u64>,
        /// The launch time.
        time: u64,
    }

    /// The counters of a dispatch.
    Counted {
        /// The [`Measured`] dispatch.
        dispatch: u64,
        /// One for each counter that could be read.
        readings: Vec<Reading>,
    }

    /// One counter of [`Counted`].
    Reading {
        /// The counter's [`Name`](super::Name), as given in the assignment.
        name: u32,
        /// The count in each instance of the block. Dies vary slowest, then the block's index.
        instances: Vec<u64>,
        /// Set instead of `instances` if the vendor's library has evaluated the counter.
        value: Option<Real>,
        /// The number of dies, and the number of block instances on each die.
        extents: Option<[u32; 2]>,
    }

    /// A file. Its bytes are the end of the frame, where [`Reader`](super::Reader) leaves them.
    Blob {
        /// The id that later records refer to.
        id: u64,
        size: u64,
    }

    /// GPU code that a measured dispatch may run. It precedes the records that refer to it.
    CodeObject {
        /// The id that [`PcSamples`] and the markers in a [`ThreadTrace`] refer to.
        id: u64,
        /// The device that it is loaded on.
        device: u32,
        /// The [`Blob`] with its ELF file.
        file: u64,
        /// The addresses that it takes on the device, if program counters are absolute.
        loaded: Option<std::ops::Range<u64>>,
        /// Added to an address in the file, with wrapping, to give the device address.
        load_delta: u64,
    }

    /// What one shader engine of an AMD GPU wrote during a dispatch.
    ThreadTrace {
        /// The [`Measured`] dispatch.
        dispatch: u64,
        /// The [`CodeObject`] with its kernel, if that was seen.
        code_object: Option<u64>,
        shader_engine: u32,
        /// The [`Blob`] with the stream, as an `.att` file has it.
        stream: u64,
        /// Whether an engine ran out of buffer, so that the end of the dispatch may be missing.
        is_full: bool,
    }

    /// Where the warps of one function were found. A dispatch may have any number of these.
    PcSamples {
        /// The [`Measured`] dispatch.
        dispatch: u64,
        /// The [`CodeObject`] with the function, if it was seen.
        code_object: Option<u64>,
        /// The [`Name`](super::Name) of the function's symbol.
        function: u32,
        /// Cycles between two samples of a multiprocessor.
        period_cycles: u64,
        /// Samples that the hardware or the library dropped since the last of these records.
        dropped: u64,
        rows: Vec<PcSample>,
    }

    /// One row of [`PcSamples`].
    #[derive(Copy)]
    PcSample {
        /// Bytes from the start of the function.
        offset: u64,
        /// The [`Name`](super::Name) of the warp's state, such as `long_scoreboard` or `selected`.
        reason: u32,
        /// How often a warp was sampled at this offset in this state.
        samples: u64,
    }
}

impl Blob {
    pub(super) const KIND: u8 = 19;

    /// The frame of a file.
    pub fn frame(id: u64, bytes: &[u8]) -> Vec<u8> {
        let mut frame = Vec::with_capacity(bytes.len() + 32);
        put_frame(Self::KIND, &mut frame, |out| {
            Self { id, size: bytes.len() as u64 }.put(out);
            out.extend_from_slice(bytes);
        });
        frame
    }
}

/// An `f64` that is compared by its bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Real(u64);

impl From<f64> for Real {
    fn from(value: f64) -> Self {
        Self(value.to_bits())
    }
}

impl From<Real> for f64 {
    fn from(value: Real) -> Self {
        Self::from_bits(value.0)
    }
}

impl Field for Real {
    fn put(&self, out: &mut Vec<u8>) {
        // Whole numbers end in zeros, which cost nothing at the top of an integer.
        self.0.swap_bytes().put(out);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(Self(u64::take(input)?.swap_bytes()))
    }
}

/// Identifies the dispatches over which passes rotate: same device, kernel, grid and workgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Likeness(u32, u32, [u64; 3], [u32; 3]);

impl Measured {
    pub fn likeness(&self) -> Likeness {
        Likeness(self.device, self.kernel.name, self.kernel.grid, self.kernel.workgroup)
    }
}
