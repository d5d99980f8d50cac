//! The first eight bytes of a stream.

use std::io;

use crate::{Family, WaveSlot, bits};

/// What was traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub family: Family,
    /// The compute unit whose instructions were traced, numbered like [`WaveSlot::compute_unit`].
    pub compute_unit: u8,
    /// A bit for each of its SIMDs that was traced.
    pub simds: u8,
    /// The cycles of a double-precision instruction on RDNA.
    pub(crate) fp64_cycles: u16,
    /// Whether `s_barrier_wait` normally leaves no token.
    pub(crate) skips_barrier_waits: bool,
}

/// Why a stream cannot be decoded at all.
#[derive(Debug, thiserror::Error)]
pub enum NotDecodable {
    /// The stream is shorter than a header.
    #[error("it ends before its header does")]
    TooShort,
    /// The stream starts with something other than a header.
    #[error("it does not start with the header of a thread trace")]
    NoHeader,
    /// The stream is from a GPU after gfx12.
    #[error("it is a thread trace of version {0}, and wavetap decodes those of gfx9 to gfx1201")]
    Newer(u8),
    /// Reading the stream failed.
    #[error(transparent)]
    Unreadable(io::Error),
}

impl Header {
    /// Parses the header at the start of `bytes`.
    pub fn parse(bytes: &[u8]) -> Result<Self, NotDecodable> {
        let word = u64::from_le_bytes(*bytes.first_chunk().ok_or(NotDecodable::TooShort)?);
        // `rocprof_trace_decoder_gfx9_header_t` in AMD's trace_decoder_instrument.h.
        if matches!((bits(word, 0, 12), bits(word, 13, 15)), (0 | 0x11, 4..=6)) {
            return Ok(Self::of_gfx9(bits(word, 20, 24) as u8, bits(word, 16, 19) as u8));
        }
        let family = match (bits(word, 0, 6), bits(word, 7, 12)) {
            (0x11, 1 | 2) => Family::Gfx10,
            (0x11, 3) => Family::Gfx11,
            (0x11, 4) => Family::Gfx12,
            (0x11, version @ 5..=8) => return Err(NotDecodable::Newer(version as u8)),
            _ => return Err(NotDecodable::NoHeader),
        };
        let fp64_rate = bits(word, 28, if family == Family::Gfx10 { 31 } else { 30 });
        Ok(Self {
            family,
            compute_unit: WaveSlot::new(bits(word, 19, 19), bits(word, 15, 17), 0, 0).compute_unit,
            simds: 1 << bits(word, 13, 14),
            fp64_cycles: 1 << fp64_rate.saturating_sub(1),
            skips_barrier_waits: family == Family::Gfx12 && bits(word, 59, 59) == 1,
        })
    }

    fn of_gfx9(compute_unit: u8, simds: u8) -> Self {
        let family = Family::Gfx9;
        Self { family, compute_unit, simds, fp64_cycles: 0, skips_barrier_waits: false }
    }

    /// How many bytes at the start of the stream are not from the hardware.
    pub(crate) fn software_bytes(&self) -> usize {
        if self.family == Family::Gfx9 { 8 } else { 0 }
    }

    /// What software puts before a gfx9 stream, whose hardware writes no header.
    pub fn gfx9_bytes(shader_engine: u32, compute_unit: u8, simds: u8) -> [u8; 8] {
        let (simds, unit) = (u64::from(simds & 0xf), u64::from(compute_unit & 0x1f));
        (0x8011 | simds << 16 | unit << 20 | u64::from(shader_engine & 0x3f) << 26).to_le_bytes()
    }
}
