//! A timeline as Perfetto's protobuf: track events on one packet sequence, with interned strings.
//!
//! Perfetto first shows each group collapsed, with a summary of only its threads. So a GPU's rows
//! are threads, or the GPU would look idle. Notes are not threads, or it would look busy.

mod messages;

use std::io::{self, Write};
use std::mem;

use prost::Message;
use rustc_hash::FxHashMap;
use wavetap_timeline::{Canvas, Curve, Description, Group, LaneRow, Slice, Value};

use self::messages::*;

pub struct Trace<W> {
    out: W,
    /// These three are kept only to save allocations.
    encoded: Vec<u8>,
    encoded_event: Vec<u8>,
    event: TrackEvent,
    categories: Interner,
    names: Interner,
    arg_names: Interner,
    arg_values: Interner,
    correlation_iid: u64,
}

impl<W: Write> Trace<W> {
    pub fn start(out: W) -> io::Result<Self> {
        let mut arg_names = Interner::default();
        let mut trace = Self {
            out,
            encoded: Vec::new(),
            encoded_event: Vec::new(),
            event: TrackEvent::default(),
            categories: Interner::default(),
            names: Interner::default(),
            correlation_iid: arg_names.iid("correlation"),
            arg_names,
            arg_values: Interner::default(),
        };
        trace.packet(TracePacket {
            sequence_flags: SEQ_INCREMENTAL_STATE_CLEARED,
            first_packet_on_sequence: true,
            ..TracePacket::default()
        })?;
        Ok(trace)
    }

    fn packet(&mut self, mut packet: TracePacket) -> io::Result<()> {
        packet.trusted_packet_sequence_id = 1;
        self.encoded.clear();
        prost::encoding::message::encode(TRACE_PACKET, &packet, &mut self.encoded);
        packet.track_event.into_iter().for_each(|event| self.encoded_event = event);
        self.out.write_all(&self.encoded)
    }

    fn track(&mut self, track: TrackDescriptor) -> io::Result<()> {
        self.packet(TracePacket { track_descriptor: Some(track), ..TracePacket::default() })
    }

    /// Writes `self.event` and `label` as one event: protobuf merges messages that follow each other.
    fn event(&mut self, time: u64, r#type: i32, tid: u32, label: &[u8]) -> io::Result<()> {
        (self.event.r#type, self.event.track_uuid) = (r#type, row_uuid(tid));
        let mut event = mem::take(&mut self.encoded_event);
        label.clone_into(&mut event);
        self.event.encode_raw(&mut event);
        self.event.clear();
        let interned_data = self.newly_interned();
        self.packet(TracePacket {
            timestamp: Some(time),
            track_event: Some(event),
            interned_data,
            sequence_flags: SEQ_NEEDS_INCREMENTAL_STATE,
            ..TracePacket::default()
        })
    }

    fn newly_interned(&mut self) -> Option<InternedData> {
        let all = [&self.categories, &self.names, &self.arg_names, &self.arg_values];
        all.iter().any(|interner| !interner.unwritten.is_empty()).then(|| InternedData {
            event_categories: mem::take(&mut self.categories.unwritten),
            event_names: mem::take(&mut self.names.unwritten),
            debug_annotation_names: mem::take(&mut self.arg_names.unwritten),
            debug_annotation_string_values: mem::take(&mut self.arg_values.unwritten),
        })
    }
}

// Even numbers for groups and odd ones for rows keep the two apart, and short on the wire.
fn group_uuid(pid: u32) -> u64 {
    u64::from(pid) * 2
}

fn row_uuid(tid: u32) -> u64 {
    u64::from(tid) * 2 + 1
}

impl<W: Write> Canvas for Trace<W> {
    /// An encoded event with only its category, name and annotations.
    type Label = Vec<u8>;

    const EXACT_NS: u64 = u64::MAX;

    fn group(&mut self, group: &Group) -> io::Result<()> {
        self.track(TrackDescriptor {
            uuid: group_uuid(group.pid),
            process: Some(ProcessDescriptor { pid: group.pid, process_name: group.name.clone() }),
            child_ordering: ORDERING_EXPLICIT,
            ..TrackDescriptor::default()
        })
    }

    fn row(&mut self, row: &LaneRow) -> io::Result<()> {
        let mut track = TrackDescriptor { uuid: row_uuid(row.tid), ..TrackDescriptor::default() };
        if row.is_activity {
            let (pid, tid) = (row.pid, row.tid);
            track.thread = Some(ThreadDescriptor { pid, tid, thread_name: row.name() });
        } else {
            // Perfetto shows tracks of one name as one lane.
            (track.name, track.parent_uuid) = (row.lane_name.to_owned(), group_uuid(row.pid));
            track.sibling_order_rank = row.lane_rank;
        }
        self.track(track)
    }

    fn label(&mut self, description: Description) -> Vec<u8> {
        let annotations = description.args.iter().map(|(name, value)| {
            let (uint_value, string_value_iid) = match value {
                Value::Number(number) => (Some(*number), 0),
                Value::Text(text) => (None, self.arg_values.iid(text)),
            };
            DebugAnnotation { name_iid: self.arg_names.iid(name), uint_value, string_value_iid }
        });
        TrackEvent {
            debug_annotations: annotations.collect(),
            category_iids: vec![self.categories.iid(description.category)],
            name_iid: self.names.iid(&description.name),
            ..TrackEvent::default()
        }
        .encode_to_vec()
    }

    fn slice(&mut self, slice: &Slice, label: &Vec<u8>) -> io::Result<()> {
        let begin = &mut self.event;
        begin.debug_annotations.extend(slice.correlation.map(|correlation| DebugAnnotation {
            name_iid: self.correlation_iid,
            uint_value: Some(correlation),
            string_value_iid: 0,
        }));
        for arrow in slice.arrows {
            let ids =
                if arrow.is_head { &mut begin.terminating_flow_ids } else { &mut begin.flow_ids };
            ids.push(arrow.id);
        }
        if slice.length == 0 {
            return self.event(slice.start, TYPE_INSTANT, slice.tid, label);
        }
        self.event(slice.start, TYPE_SLICE_BEGIN, slice.tid, label)?;
        // The end can be written at once. Perfetto sorts by time and breaks ties by file order, so
        // every end comes before the slices that begin at the same time.
        self.event(slice.start + slice.length, TYPE_SLICE_END, slice.tid, &[])
    }

    fn curve(&mut self, curve: &Curve) -> io::Result<()> {
        self.track(TrackDescriptor {
            uuid: row_uuid(curve.tid),
            name: curve.name.clone(),
            parent_uuid: group_uuid(curve.pid),
            counter: Some(CounterDescriptor {}),
            sibling_order_rank: curve.tid,
            ..TrackDescriptor::default()
        })?;
        curve.points.iter().try_for_each(|&(time, value)| {
            self.event.double_counter_value = Some(value);
            self.event(time, TYPE_COUNTER, curve.tid, &[])
        })
    }

    fn finish(self) -> io::Result<()> {
        Ok(())
    }
}

/// Numbers strings from 1, since 0 means none.
#[derive(Default)]
struct Interner {
    iids: FxHashMap<String, u64>,
    unwritten: Vec<InternedString>,
}

impl Interner {
    fn iid(&mut self, text: &str) -> u64 {
        self.iids.get(text).copied().unwrap_or_else(|| {
            let iid = self.iids.len() as u64 + 1;
            self.iids.insert(text.to_owned(), iid);
            self.unwritten.push(InternedString { iid, str: text.to_owned() });
            iid
        })
    }
}
