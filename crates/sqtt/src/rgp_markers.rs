//! Rewrites a stream for the Radeon GPU Profiler, which recognises a dispatch only by its markers.
//!
//! ROCm writes other data to the same two registers, so all writes to them are removed. Every token
//! keeps its time. The markers are those of `sqtt_rgp_annotations.h` in AMD's XGL.

use std::io::{self, Read, Write};

use crate::gfx9::tokens::{self as gfx9, kind};
use crate::rdna::tokens::{Kind, Layouts, word_at};
use crate::registers::{self, PROGRAM_LOW, Pipe, Registers, USERDATA_2};
use crate::window::Window;
use crate::{Family, Header, UNIT_BYTES, bits, rdna};

const USERDATA_3: u16 = USERDATA_2 + 1;

/// `COMPUTE_DISPATCH_INITIATOR`.
const INITIATOR: u16 = 0;

/// The first word of `RgpSqttMarkerPipelineBind`, for compute.
const BIND: u32 = 0x8c;

/// The first word of `RgpSqttMarkerUserEventWithString`, for the name of an object.
const NAME: u32 = 0x3005;

/// The bit of `RgpSqttMarkerEvent` that says that three sizes follow it.
const HAS_SIZES: u32 = 1 << 31;

/// Longer than any token.
const LOOKAHEAD_BYTES: usize = 64;

/// What RGP is told of a dispatch.
#[derive(Clone, Debug, Default)]
pub struct Announcement {
    /// The hash under which the file lists its code object.
    pub hash: u64,
    pub name: Option<String>,
    /// The size in workgroups. If `None`, the size from a marker in the stream is kept.
    pub workgroups: Option<[u32; 3]>,
}

/// Copies the hardware's part of `stream` to `out`, with markers before each dispatch. `announce`
/// gets the memory address of the dispatch's kernel. Returns the number of dispatches.
pub fn with_rgp_markers(
    stream: &mut dyn Read,
    announce: &dyn Fn(u64) -> Announcement,
    out: &mut dyn Write,
) -> io::Result<u32> {
    let mut window = Window::new(stream);
    let header = Header::parse(window.bytes())
        .map_err(|fault| window.error.take().unwrap_or_else(|| io::Error::other(fault)))?;
    let (family, layouts) = (header.family, Layouts::new(header.family));
    let (mut marker, mut output) = (Marker::default(), Nibbles::default());
    let mut nibble = 2 * header.software_bytes();
    loop {
        let (bytes, end) = (window.padded(), 2 * window.bytes().len());
        let stop = if window.is_last { end } else { end - 2 * LOOKAHEAD_BYTES };
        while nibble < stop {
            let word = word_at(bytes, nibble);
            let (token, next) = match family {
                Family::Gfx9 => (Token::of_gfx9(word), nibble + 2 * gfx9::length(word)),
                _ => (Token::of_rdna(word, &layouts), layouts.end(bytes, nibble)),
            };
            if next > end {
                break;
            }
            if let Token::UserData { delta, .. } = token {
                output.pause(family, delta);
            }
            if let Some((pipe, words)) = marker.before(token, announce) {
                words.iter().for_each(|words| output.marker(family, pipe, words));
            }
            if !matches!(token, Token::UserData { .. }) {
                let pieces = (nibble..next).step_by(16);
                pieces.for_each(|at| output.push(word_at(bytes, at), (next - at).min(16)));
            }
            nibble = next;
        }
        if window.is_last {
            break;
        }
        output.flush(out)?;
        window.advance(nibble / 2);
        nibble &= 1;
    }
    output.finish(out)?;
    window.error.map_or(Ok(marker.dispatches), Err)
}

#[derive(Clone, Copy)]
enum Token {
    UserData { value: u32, delta: u64 },
    Compute(registers::Write),
    Dispatch,
    WaveStart,
    Other,
}

impl Token {
    fn of_gfx9(word: u64) -> Self {
        match word & 0xf {
            kind::REGISTER => Self::of_write(gfx9::register_write(word), bits(word, 4, 4)),
            kind::COMPUTE_REGISTER | kind::PRIVATE_COMPUTE_REGISTER => {
                let write = gfx9::compute_write(word);
                if write.register == INITIATOR { Self::Dispatch } else { Self::Compute(write) }
            }
            kind::WAVE_START => Self::WaveStart,
            _ => Self::Other,
        }
    }

    fn of_rdna(word: u64, layouts: &Layouts) -> Self {
        let layout = layouts.of(word);
        match layout.kind {
            Kind::Register => {
                let (write, is_compute) = rdna::register_write(word);
                match Self::of_write(write, layout.delta(word)) {
                    Self::Other if is_compute => Self::Compute(write),
                    token => token,
                }
            }
            Kind::WaveStart | Kind::ExtendedStart => Self::WaveStart,
            // An initialisation of registers, of the kind that starts a dispatch.
            _ if bits(word, 0, 6) == 0b111_0001 && bits(word, 18, 20) == 0b110 => Self::Dispatch,
            _ => Self::Other,
        }
    }

    fn of_write(write: registers::Write, delta: u64) -> Self {
        match write.register {
            USERDATA_2 | USERDATA_3 => Self::UserData { value: write.value, delta },
            _ => Self::Other,
        }
    }
}

/// Decides where markers go.
#[derive(Default)]
struct Marker {
    registers: Registers,
    /// The pipe that was last given a program, and whether that has been announced.
    pipe: Option<Pipe>,
    is_announced: bool,
    has_waves: bool,
    /// The last words of user data, which may be the marker of a dispatch.
    recent: [u32; 6],
    dispatches: u32,
}

impl Marker {
    /// The markers to insert before `token`. If the trace was set up to omit dispatch tokens, the
    /// first wave marks the dispatch.
    fn before(
        &mut self,
        token: Token,
        announce: &dyn Fn(u64) -> Announcement,
    ) -> Option<(Pipe, Vec<Vec<u32>>)> {
        let is_due = match token {
            Token::UserData { value, .. } => {
                self.recent.rotate_left(1);
                self.recent[5] = value;
                false
            }
            Token::Compute(write) => {
                self.registers.write_compute(write);
                if write.register == PROGRAM_LOW {
                    (self.pipe, self.is_announced) = (Some(write.pipe), false);
                }
                false
            }
            Token::Dispatch => std::mem::take(&mut self.has_waves) || !self.is_announced,
            Token::WaveStart => {
                self.has_waves = true;
                !self.is_announced
            }
            Token::Other => false,
        };
        let pipe = self.pipe.filter(|_| is_due)?;
        let announcement = announce(self.registers.entry(pipe)?);
        self.is_announced = true;
        Some((pipe, self.markers(announcement)))
    }

    fn markers(&mut self, Announcement { hash, name, workgroups }: Announcement) -> Vec<Vec<u32>> {
        let bind = vec![BIND, hash as u32, (hash >> 32) as u32];
        let name = name.map(|name| {
            let word = |bytes: &[u8]| gfx9::word_at(bytes, 0) as u32;
            let text = name.as_bytes().chunks(4).map(word);
            [NAME, name.len().next_multiple_of(4) as u32].into_iter().chain(text).collect()
        });
        let [first, _, _, sizes @ ..] = std::mem::take(&mut self.recent);
        let sizes = workgroups.or((first == HAS_SIZES).then_some(sizes));
        let mut event = vec![sizes.map_or(0, |_| HAS_SIZES), 0, self.dispatches];
        event.extend(sizes.into_iter().flatten());
        self.dispatches += 1;
        [Some(bind), name, Some(event)].into_iter().flatten().collect()
    }
}

/// A stream that is being written.
#[derive(Default)]
struct Nibbles {
    bytes: Vec<u8>,
    /// The low half of the next byte.
    half: Option<u8>,
    flushed: usize,
}

impl Nibbles {
    fn push(&mut self, word: u64, count: usize) {
        for nibble in (0..count).map(|index| (word >> (4 * index)) as u8 & 0xf) {
            match self.half.take() {
                Some(low) => self.bytes.push(low | nibble << 4),
                None => self.half = Some(nibble),
            }
        }
    }

    /// Writes a miscellaneous token that only advances the time.
    fn pause(&mut self, family: Family, delta: u64) {
        match family {
            _ if delta == 0 => {}
            Family::Gfx9 => self.push(kind::MISC | delta << 4, 4),
            _ => self.push(0b101_0001 | delta << 7, 6),
        }
    }

    /// The fixed bits are those of markers in real streams. gfx10 has them as compute registers.
    fn marker(&mut self, family: Family, Pipe(pipe): Pipe, words: &[u32]) {
        let (engine, pipe) = (u64::from(pipe >> 2), u64::from(pipe & 3));
        let start = match family {
            Family::Gfx9 => 0x8c00 | kind::REGISTER | pipe << 5 | (engine + 1) << 7,
            _ => 0b1001 | pipe << 7 | engine << 9 | u64::from(family == Family::Gfx10) << 15,
        };
        for (word, register) in words.iter().zip([USERDATA_2, USERDATA_3].into_iter().cycle()) {
            self.push(start | u64::from(register) << 16 | u64::from(*word) << 32, 16);
        }
    }

    fn flush(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.flushed += self.bytes.len();
        out.write_all(self.bytes.drain(..).as_slice())
    }

    /// Zeros are padding in every family.
    fn finish(mut self, out: &mut dyn Write) -> io::Result<()> {
        self.bytes.extend(self.half);
        let size = (self.flushed + self.bytes.len()).next_multiple_of(UNIT_BYTES);
        self.bytes.resize(size - self.flushed, 0);
        self.flush(out)
    }
}
