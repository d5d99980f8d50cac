//! A decoder of AMD thread traces (SQTT, also called ATT), for gfx9 to gfx12.
//!
//! A stream says when each wave of a shader engine started and ended. For the waves of one compute
//! unit, it also gives each instruction's issue time and category. It has no instruction addresses,
//! so each wave is followed through its [`code`].
//!
//! [`decode`] reads a stream once, in memory that grows only with the code that ran. It returns the
//! totals of each instruction, and passes an [`Observer`] the waves and records that it asks for.
//! Damage never stops decoding: what could not be decoded is counted in [`Losses`].
//!
//! This crate is internal to wavetap: its API may change in any release.

mod attribution;
pub mod code;
mod decoded;
mod family;
mod gfx9;
mod header;
mod rdna;
mod record;
mod registers;
mod rgp_markers;
mod session;
mod window;

use std::io::Read;

pub use attribution::{Code, Section};
pub use decoded::{Decoded, Entry, Load, Losses, Totals};
pub use family::Family;
pub use header::{Header, NotDecodable};
pub use record::{Category, Location, Observer, Record, Wave, WaveSlot};
pub use rgp_markers::{Announcement, with_rgp_markers};
use session::Session;
use window::Window;

/// The hardware writes a stream in units of this size, which `SQ_THREAD_TRACE_WPTR` counts.
const UNIT_BYTES: usize = 32;

/// Decodes the stream of one shader engine, whose waves ran some of `code`.
pub fn decode(
    stream: &mut dyn Read,
    code: &[Code<'_>],
    observer: &mut dyn Observer,
) -> Result<Decoded, NotDecodable> {
    let mut window = Window::new(stream);
    let header = Header::parse(window.bytes())
        .map_err(|unknown| window.error.take().map_or(unknown, NotDecodable::Unreadable))?;
    let mut session = Session::new(header, code, observer);
    match header.family {
        Family::Gfx9 => gfx9::decode(&mut window, &mut session),
        _ => rdna::decode(&mut window, &mut session),
    }
    let written = window.end() - header.software_bytes();
    let mut decoded = session.finish(window.error);
    // The last unit that the hardware wrote may well end inside a token.
    let ends_early = decoded.losses.is_cut || decoded.waves.is_empty();
    decoded.losses.is_cut = ends_early && !written.is_multiple_of(UNIT_BYTES);
    Ok(decoded)
}

/// The bits from `low` to `high` of a token, both included.
const fn bits(word: u64, low: u32, high: u32) -> u64 {
    (word >> low) & (u64::MAX >> (63 - high + low))
}
