//! From packets to slices.
//!
//! The tools write each slice's two events one after the other, whenever they learn of it. So an
//! end is matched in the order of the file, and nothing has to be sorted by time. Only PyTorch
//! writes its ends apart, and those are matched by time when the file has been read.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use wavetap_profile::TransferKind;

use super::arguments::{Arguments, Key};
use super::category::{Category, Tool};
use super::messages::*;
use super::pytorch::Stage;
use super::sequence::{Clocks, Sequence};
use super::tracks::{Track, Tracks};

pub struct Slice {
    pub track: Track,
    pub category: Category,
    pub name: Rc<str>,
    pub start_ns: i64,
    /// `None` if it was never seen to end.
    pub end_ns: Option<i64>,
    pub flow: Option<u64>,
    pub arguments: Arguments,
}

#[derive(Default)]
pub struct Slicer {
    pub tracks: Tracks,
    pub clocks: Clocks,
    sequences: FxHashMap<u32, Sequence>,
    /// By track and sequence, from the outermost in.
    open: FxHashMap<(u64, u32), Vec<Open>>,
    /// By track, the ends that came before their beginning or from another writer.
    stray_ends: FxHashMap<u64, Vec<i64>>,
    /// The sequences that have written since the latest trace began. Merged files hold several.
    writers: FxHashSet<u32>,
    /// The GPU work of a trace of PyTorch.
    pub stages: Vec<Stage>,
    pub is_from_pytorch: bool,
    pub last_ns: i64,
    pub has_counters: bool,
    pub has_lost_packets: bool,
    /// How many packets were left out, by the field that they have instead of a track event.
    pub unread_packets: BTreeMap<u32, u64>,
    /// Track events of other types, or on a clock that the trace does not define.
    pub unread_events: u64,
    /// The tracing service writes a marker near the start of a trace and its statistics last.
    pub awaits_statistics: bool,
}

struct Open {
    start_ns: i64,
    is_on_gpu: bool,
    /// `None` if the begin event gave the end time, so the slice has already been returned.
    slice: Option<Slice>,
}

impl Slicer {
    /// The slice that `packet` completes.
    pub fn add(&mut self, packet: TracePacket) -> Option<Slice> {
        let writer = packet.trusted_packet_sequence_id;
        self.check_for_loss(&packet);
        if let Some(descriptor) = &packet.track_descriptor {
            self.tracks.describe(descriptor);
        }
        let sequence = self.sequences.entry(writer).or_default();
        sequence.update(&packet, &mut self.clocks);
        if let Some(field) = packet.unread_field {
            *self.unread_packets.entry(field).or_default() += 1;
        }
        let time = sequence.time(&packet, &mut self.clocks);
        if let Some(event) = &packet.gpu_render_stage_event {
            let (transfer, time) = match (sequence.stage(event), time) {
                ("Kernel", Some(time)) => (None, time),
                ("Memcpy", Some(time)) => (Some(TransferKind::Copy), time),
                ("Memset", Some(time)) => (Some(TransferKind::Fill), time),
                ("Annotation" | "EventRecord" | "HostNode", _) => return None,
                _ => {
                    *self.unread_packets.entry(GPU_RENDER_STAGE_EVENT).or_default() += 1;
                    return None;
                }
            };
            self.stages.push(sequence.work(event, transfer, time));
            self.is_from_pytorch = true;
        }
        let event = packet.track_event?;
        self.unread_events += u64::from(time.is_none());
        let time = time?;
        let uuid = event.track_uuid.unwrap_or(sequence.default_track);
        let begin = |end_ns| {
            let mut track = self.tracks.get(uuid);
            track.pid = track.pid.or_else(|| self.tracks.get(sequence.default_track).pid);
            Slice {
                track,
                category: sequence.category(&event),
                name: sequence.name(&event),
                start_ns: time,
                end_ns,
                flow: event.flow_ids.first().copied(),
                arguments: sequence.arguments(&event),
            }
        };
        self.last_ns = self.last_ns.max(time);
        match event.r#type {
            TYPE_INSTANT => Some(begin(Some(time))),
            TYPE_SLICE_BEGIN => {
                let mut slice = begin(None);
                // Kernels that overlap on one track would otherwise swap their ends.
                let stated = |key| slice.arguments.number::<i64>(key);
                let stated = stated(Key::Begin).zip(stated(Key::End));
                slice.end_ns =
                    stated.map(|(begin, end)| time.wrapping_add(end.wrapping_sub(begin)));
                self.is_from_pytorch |= slice.category.tool() == Some(Tool::PyTorch);
                let is_on_gpu = slice.category.is_on_gpu();
                let (whole, slice) =
                    if stated.is_some() { (Some(slice), None) } else { (None, Some(slice)) };
                self.open.entry((uuid, writer)).or_default().push(Open {
                    start_ns: time,
                    is_on_gpu,
                    slice,
                });
                whole
            }
            TYPE_SLICE_END => {
                let open = self.open.get_mut(&(uuid, writer)).filter(|_| !self.is_from_pytorch);
                let ends_it = |open: &mut Open| open.start_ns <= time || open.slice.is_none();
                let Some(open) = open.and_then(|open| open.pop_if(ends_it)) else {
                    self.stray_ends.entry(uuid).or_default().push(time);
                    return None;
                };
                Some(Slice { end_ns: Some(time), ..open.slice? })
            }
            kind => {
                self.has_counters |= kind == TYPE_COUNTER;
                self.unread_events += u64::from(kind != TYPE_COUNTER);
                None
            }
        }
    }

    fn check_for_loss(&mut self, packet: &TracePacket) {
        if packet.synchronization_marker.is_some() {
            self.awaits_statistics = true;
            self.writers.clear();
        }
        // The first packet of a sequence always claims to follow a loss.
        let is_first = self.writers.insert(packet.trusted_packet_sequence_id)
            || packet.first_packet_on_sequence;
        self.has_lost_packets |= packet.previous_packet_dropped && !is_first;
        if let Some(statistics) = &packet.trace_stats {
            self.awaits_statistics = false;
            self.has_lost_packets |= statistics.buffer_stats.iter().any(|buffer| {
                buffer.chunks_discarded > 0
                    || buffer.chunks_overwritten > 0
                    || buffer.trace_writer_packet_loss > 0
            });
        }
    }

    /// Returns the slices still open, matched by time with the stray ends, and the number of GPU
    /// slices that never ended.
    pub fn take_rest(&mut self) -> (Vec<Slice>, u64) {
        let mut by_track = BTreeMap::<u64, Vec<Open>>::new();
        for ((uuid, _), open) in self.open.drain() {
            by_track.entry(uuid).or_default().extend(open);
        }
        let (mut slices, mut halves) = (Vec::new(), 0);
        for (uuid, mut begun) in by_track {
            let mut ends = self.stray_ends.remove(&uuid).unwrap_or_default();
            ends.sort_unstable();
            begun.sort_by_key(|open| open.start_ns);
            let (mut begun, mut open) = (begun.into_iter().peekable(), Vec::new());
            for end in ends {
                open.extend(std::iter::from_fn(|| begun.next_if(|next| next.start_ns < end)));
                let ended = open.pop().or_else(|| begun.next_if(|next| next.start_ns == end));
                slices.extend(ended.and_then(|it| Some(Slice { end_ns: Some(end), ..it.slice? })));
            }
            for unended in open.into_iter().chain(begun) {
                halves += u64::from(unended.is_on_gpu);
                slices.extend(unended.slice);
            }
        }
        (slices, halves)
    }
}
