//! The packets of a trace, one at a time. After damage, reading goes on at the next whole one.

use std::io::{self, Read};

use prost::Message;
use prost::encoding::{WireType, decode_key, skip_field};

use super::messages::{FIELDS_WITHOUT_UNREAD_EVENTS, TracePacket};
use crate::frame::{Stop, limits};

/// The key of `Trace.packet`. A trace is this field, repeated.
const PACKET_KEY: u8 = 0x0a;
/// A key and the longest length.
const LONGEST_PREFIX: usize = 11;
const READ_BYTES: usize = 256 << 10;

/// After damage, anything may look like a packet. Only candidates up to this size are tried.
const LONGEST_CANDIDATE: usize = 64 << 10;
/// The search for a packet gives up after this many bytes of failed candidates.
const SEARCH_BYTES: usize = 256 << 20;

/// Shows `visit` every packet that can be read, those inside compressed ones too.
pub fn for_each(content: impl Read, visit: &mut dyn FnMut(TracePacket)) -> Result<(), Stop> {
    let mut packets = Packets::new(content);
    let mut unpacked_bytes = 0;
    loop {
        let start = packets.place();
        let Some(packet) = packets.next() else { return packets.finish() };
        let content: Box<dyn Read> =
            match (&packet.compressed_packets, &packet.zstd_compressed_packets) {
                (Some(zlib), _) => Box::new(flate2::bufread::ZlibDecoder::new(&zlib[..])),
                (_, Some(zstd)) => Box::new(zstd::Decoder::with_buffer(&zstd[..])?),
                (None, None) => {
                    visit(packet);
                    continue;
                }
            };
        let allowed =
            packets.place().saturating_mul(limits::EXPANSION).max(limits::FREE_EXPANSION_BYTES);
        let mut inner = Packets::new(content.take(allowed - unpacked_bytes));
        // Perfetto does not compress twice, so what is compressed in here is not opened.
        inner.by_ref().for_each(&mut *visit);
        unpacked_bytes += inner.place();
        if inner.content.limit() == 0 {
            let times = limits::EXPANSION;
            return Err(Stop::PastLimit(format!(
                "its packets unpack to over {times} times their size"
            )));
        }
        if inner.finish().is_err() {
            packets.damage.get_or_insert((start, "a compressed packet is corrupt".to_owned()));
        }
    }
}

/// Whether `head` starts as a trace does. Protobuf has no magic number, and a line break is the
/// key of a packet, so the packet must also make sense.
pub fn starts_a_trace(head: &[u8]) -> bool {
    let Some((prefix, length)) = frame(head) else { return false };
    let Some(body) = head[prefix..].get(..length) else {
        // A large packet, which starts with the key of one of the two compressed fields.
        return matches!(head[prefix..], [0x92, 0x03, ..] | [0xaa, 0x08, ..]);
    };
    TracePacket::decode(body).is_ok_and(|packet| is_meaningful(&packet))
}

fn is_meaningful(packet: &TracePacket) -> bool {
    let has_content = packet.timestamp.is_some()
        || packet.clock_snapshot.is_some()
        || packet.track_event.is_some()
        || packet.gpu_render_stage_event.is_some()
        || packet.interned_data.is_some()
        || packet.trace_stats.is_some()
        || packet.synchronization_marker.is_some()
        || packet.sequence_flags != 0;
    (packet.trusted_packet_sequence_id != 0 && has_content)
        || packet.track_descriptor.as_ref().is_some_and(|track| track.uuid != 0)
        || packet.compressed_packets.is_some()
        || packet.zstd_compressed_packets.is_some()
}

/// The first field of a packet that may hold events, and is not read.
fn unread_field(mut body: &[u8]) -> Option<u32> {
    while !body.is_empty() {
        let (field, wire_type) = decode_key(&mut body).ok()?;
        if wire_type == WireType::LengthDelimited && !FIELDS_WITHOUT_UNREAD_EVENTS.contains(&field)
        {
            return Some(field);
        }
        skip_field(wire_type, field, &mut body, Default::default()).ok()?;
    }
    None
}

/// The lengths of the prefix and of the body of the packet that `bytes` starts with.
fn frame(bytes: &[u8]) -> Option<(usize, usize)> {
    let mut rest = bytes.strip_prefix(&[PACKET_KEY])?;
    let length = prost::decode_length_delimiter(&mut rest).ok()?;
    Some((bytes.len() - rest.len(), length))
}

struct Packets<R> {
    content: R,
    buffer: Vec<u8>,
    /// The offset of the next packet in the buffer.
    next: usize,
    /// The offset of the buffer in the content.
    offset: u64,
    is_exhausted: bool,
    read_error: Option<io::Error>,
    /// The offset and description of the first damage.
    damage: Option<(u64, String)>,
    resumed_at: Option<u64>,
    search_left: usize,
}

impl<R: Read> Iterator for Packets<R> {
    type Item = TracePacket;

    fn next(&mut self) -> Option<TracePacket> {
        if self.peek(1).is_empty() {
            return None;
        }
        let problem = match self.decode(limits::STRING_BYTES) {
            Ok((packet, bytes)) => {
                self.next += bytes;
                return Some(packet);
            }
            Err(problem) => problem,
        };
        let position = self.place();
        self.damage.get_or_insert((position, problem.to_owned()));
        self.search()
    }
}

impl<R: Read> Packets<R> {
    fn new(content: R) -> Self {
        let (buffer, next, offset, is_exhausted, read_error, damage, resumed_at) =
            Default::default();
        let search_left = SEARCH_BYTES;
        Self {
            content,
            buffer,
            next,
            offset,
            is_exhausted,
            read_error,
            damage,
            resumed_at,
            search_left,
        }
    }

    fn place(&self) -> u64 {
        self.offset + self.next as u64
    }

    /// Decodes the packet at the current offset, and returns it with its size.
    fn decode(&mut self, longest: usize) -> Result<(TracePacket, usize), &'static str> {
        let (prefix, length) = frame(self.peek(LONGEST_PREFIX)).ok_or("no packet starts there")?;
        if length > longest {
            return Err("a packet is impossibly long");
        }
        let bytes = prefix + length;
        let body = self.peek(bytes).get(prefix..bytes).ok_or("the file ends within a packet")?;
        let mut packet = TracePacket::decode(body).map_err(|_| "a packet is corrupt")?;
        if packet.track_event.is_none() {
            packet.unread_field = unread_field(body);
        }
        Ok((packet, bytes))
    }

    /// The next thing that decodes as a packet, makes sense, and has another after it.
    fn search(&mut self) -> Option<TracePacket> {
        while !self.peek(1).is_empty() && self.search_left > 0 {
            self.next += 1;
            let candidate = frame(self.peek(LONGEST_PREFIX));
            let Some((prefix, length)) = candidate.filter(|it| it.1 <= LONGEST_CANDIDATE) else {
                continue;
            };
            if self
                .peek(prefix + length + 1)
                .get(prefix + length)
                .is_some_and(|next| *next != PACKET_KEY)
            {
                continue;
            }
            match self.decode(LONGEST_CANDIDATE) {
                Ok((packet, bytes)) if is_meaningful(&packet) => {
                    self.resumed_at = self.resumed_at.or(Some(self.place()));
                    self.next += bytes;
                    return Some(packet);
                }
                _ => self.search_left = self.search_left.saturating_sub(length),
            }
        }
        None
    }

    /// What comes next: at least `bytes`, unless the content ends first.
    fn peek(&mut self, bytes: usize) -> &[u8] {
        if self.buffer.len() - self.next < bytes && !self.is_exhausted {
            self.offset = self.place();
            self.buffer.drain(..self.next);
            self.next = 0;
            let wanted = bytes.max(READ_BYTES);
            let read = (&mut self.content).take(wanted as u64).read_to_end(&mut self.buffer);
            self.is_exhausted = !read.as_ref().is_ok_and(|count| *count == wanted);
            self.read_error = read.err();
        }
        &self.buffer[self.next..]
    }

    fn finish(self) -> Result<(), Stop> {
        let end = self.place();
        Err(Stop::Damaged(match (self.damage, self.resumed_at, self.read_error) {
            (None, _, None) => return Ok(()),
            (Some((at, problem)), Some(resumed), _) => {
                format!("at byte {at} ({problem}) and went on at byte {resumed}")
            }
            (damage, _, Some(error)) => {
                format!("at byte {}: {error}", damage.map_or(end, |it| it.0))
            }
            (Some((at, problem)), None, None) => format!("at byte {at}: {problem}"),
        }))
    }
}
