//! `HOST.xplane.pb`: planes of lines of events. Names and numbers are those of TSL's
//! `xplane.proto`.

use std::collections::HashMap;
use std::io::Read;

use prost::Message;
use prost::bytes::Bytes;
use rustc_hash::FxHashMap;
use wavetap_profile::{Clock, Process};
use wavetap_topology::{Gpu, Vendor};

use super::{Event, Events, Plane};
use crate::formats::NAME_LOST;
use crate::formats::common::warnings::ToolWarnings;
use crate::frame::{Claim, Format, Import, Input, Richness, Stop};

pub const FORMAT: Format = Format { recognise, read };

/// The largest message that protobuf writes.
const MOST_BYTES: u64 = 1 << 31;

#[derive(Message)]
struct XSpace {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    planes: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    errors: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "3")]
    warnings: Vec<Bytes>,
    #[prost(string, repeated, tag = "4")]
    hostnames: Vec<String>,
}

#[derive(Message)]
struct XPlane {
    #[prost(string, tag = "2")]
    name: String,
    #[prost(bytes = "bytes", repeated, tag = "3")]
    lines: Vec<Bytes>,
    #[prost(map = "int64, message", tag = "4")]
    event_metadata: HashMap<i64, Metadata>,
    #[prost(map = "int64, message", tag = "5")]
    stat_metadata: HashMap<i64, Metadata>,
    #[prost(message, repeated, tag = "6")]
    stats: Vec<XStat>,
}

/// `XEventMetadata`, and `XStatMetadata`, which has no stats.
#[derive(Message, PartialEq)]
struct Metadata {
    #[prost(bytes = "bytes", tag = "2")]
    name: Bytes,
    #[prost(message, repeated, tag = "5")]
    stats: Vec<XStat>,
}

#[derive(Message)]
struct XLine {
    #[prost(int64, tag = "1")]
    id: i64,
    #[prost(bytes = "bytes", tag = "2")]
    name: Bytes,
    #[prost(int64, tag = "3")]
    timestamp_ns: i64,
    #[prost(bytes = "bytes", repeated, tag = "4")]
    events: Vec<Bytes>,
}

#[derive(Message)]
struct XEvent {
    #[prost(int64, tag = "1")]
    metadata_id: i64,
    #[prost(int64, tag = "2")]
    offset_ps: i64,
    #[prost(int64, tag = "3")]
    duration_ps: i64,
    #[prost(message, repeated, tag = "4")]
    stats: Vec<XStat>,
}

#[derive(Message, PartialEq)]
struct XStat {
    #[prost(int64, tag = "1")]
    metadata_id: i64,
    #[prost(uint64, optional, tag = "3")]
    uint64_value: Option<u64>,
    #[prost(uint64, optional, tag = "4")]
    int64_value: Option<u64>,
    #[prost(bytes = "bytes", tag = "5")]
    str_value: Bytes,
    /// The id of the stat whose name is its text.
    #[prost(int64, optional, tag = "7")]
    ref_value: Option<i64>,
}

/// The first field is a plane, which begins with its id, if that is not 0, and its name.
fn recognise(input: &Input) -> Option<Claim> {
    let mut rest = input.head().strip_prefix(&[0x0a])?;
    prost::encoding::decode_varint(&mut rest).ok()?;
    if let Some(id) = rest.strip_prefix(&[0x08]) {
        rest = id;
        prost::encoding::decode_varint(&mut rest).ok()?;
    }
    let [0x12, _, name @ ..] = rest else { return None };
    let names = ["/host:", "/device:", "Task Environment", "Host CPUs"];
    let is_plane = names.iter().any(|start| name.starts_with(start.as_bytes()));
    is_plane.then(|| super::claim(input, Richness::Records))
}

fn read(input: &Input, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let mut content = Vec::new();
    let mut outcome =
        input.open()?.take(MOST_BYTES + 1).read_to_end(&mut content).map(drop).map_err(Stop::from);
    if content.len() as u64 > MOST_BYTES {
        return Err(Stop::PastLimit("it is larger than 2 GiB".into()));
    }
    let mut space = XSpace::default();
    if space.merge(Bytes::from(content)).is_err() {
        let place =
            format!("after {} of its planes: the next is cut or corrupt", space.planes.len());
        outcome = outcome.and(Err(Stop::Damaged(place)));
    }
    let mut lost = 0_u64;
    let planes = space.planes.into_iter().map(XPlane::decode);
    let planes: Vec<_> =
        planes.filter_map(|it| it.inspect_err(|_| lost += 1).ok()).map(Reader::new).collect();
    if planes.is_empty() {
        return outcome.and(Err(Stop::Damaged("at its first plane".into())));
    }
    let stat = |name| planes.iter().find_map(|plane| number(plane.stat(name)?));
    let host = space.hostnames.into_iter().next().or_else(|| super::host_in_name(input));
    let clock =
        stat("profile_start_time").and_then(|start| i64::try_from(start).ok()).map(|start| {
            let key = format!("unix+{start}");
            let (host, unix_offset_ns) = (host.clone(), Some(start));
            import.catalog().add_clock(Clock {
                key: key.clone(),
                host,
                unix_offset_ns,
                ..Clock::default()
            });
            key
        });
    let pid = stat("process_id").and_then(|pid| pid.try_into().ok());
    let mut events =
        Events::new(import.process(Process { pid, host, clock, ..Process::default() }));
    for plane in &planes {
        lost += plane.read(&mut events, import);
    }
    events.finish(input, import);

    let mut warnings = ToolWarnings::default();
    space.errors.iter().for_each(|text| warnings.add_error(&String::from_utf8_lossy(text)));
    space.warnings.iter().for_each(|text| warnings.add_warning(&String::from_utf8_lossy(text)));
    warnings.report("XLA", input, import);
    if lost > 0 {
        import.report_damage(&format!("{lost} of its planes, lines or events are corrupt"));
    }
    outcome
}

/// A plane, with its names at hand.
struct Reader {
    plane: XPlane,
    event_names: FxHashMap<i64, (String, Vec<XStat>)>,
    stat_names: FxHashMap<i64, String>,
}

fn number(stat: &XStat) -> Option<u64> {
    stat.uint64_value.or(stat.int64_value)
}

impl Reader {
    fn new(mut plane: XPlane) -> Self {
        let name = |it: &Metadata| String::from_utf8_lossy(&it.name).into_owned();
        Self {
            event_names: plane
                .event_metadata
                .drain()
                .map(|(id, it)| (id, (name(&it), it.stats)))
                .collect(),
            stat_names: plane.stat_metadata.drain().map(|(id, it)| (id, name(&it))).collect(),
            plane,
        }
    }

    fn stat_name(&self, id: i64) -> &str {
        self.stat_names.get(&id).map_or("", String::as_str)
    }

    fn stat(&self, name: &str) -> Option<&XStat> {
        self.plane.stats.iter().find(|stat| self.stat_name(stat.metadata_id) == name)
    }

    fn text<'a>(&'a self, stat: &'a XStat) -> &'a str {
        stat.ref_value
            .map_or_else(|| str::from_utf8(&stat.str_value).unwrap_or(""), |id| self.stat_name(id))
    }

    /// Gives the number of lines and events that could not be decoded.
    fn read(&self, events: &mut Events, import: &mut Import<'_, '_>) -> u64 {
        let (plane, mut lost) = (Plane::named(&self.plane.name), 0);
        if let Plane::Gpu(number) = plane {
            events.gpus.insert(number, self.gpu());
        }
        let mut decoded = XEvent::default();
        for line in &self.plane.lines {
            let Ok(line) = XLine::decode(line.clone()).inspect_err(|_| lost += 1) else { continue };
            if !plane.has_events_on(&String::from_utf8_lossy(&line.name)) {
                continue;
            }
            for encoded in line.events {
                decoded.clear();
                match decoded.merge(encoded) {
                    Ok(()) => {
                        events.add(plane, &self.event(&decoded, line.id, line.timestamp_ns), import)
                    }
                    Err(_) => lost += 1,
                }
            }
        }
        lost
    }

    fn event<'a>(&'a self, own: &'a XEvent, line: i64, base_ns: i64) -> Event<'a> {
        let (name, shared) = self
            .event_names
            .get(&own.metadata_id)
            .map_or((NAME_LOST, &[][..]), |it| (&it.0, &it.1));
        let nanoseconds = |picoseconds: i64| picoseconds.saturating_add(500) / 1000;
        let start_ns = base_ns.saturating_add(nanoseconds(own.offset_ps));
        let end_ns = start_ns.saturating_add(nanoseconds(own.duration_ps));
        // Keep the low 32 bits of the thread id, as the JSON format does.
        let mut event = Event { name, line: line as u32, start_ns, end_ns, ..Event::default() };
        for stat in shared.iter().chain(&own.stats) {
            match self.stat_name(stat.metadata_id) {
                "correlation_id" => event.correlation = number(stat),
                "cuda_graph_id" => event.is_in_graph = number(stat) > Some(0),
                "step_num" => event.step = number(stat).and_then(|step| step.try_into().ok()),
                "kernel_details" => event.kernel_details = self.text(stat),
                "memcpy_details" => event.copy_details = self.text(stat),
                "memset_details" | "Memset_details" => event.fill_details = self.text(stat),
                "name" => event.scopes[0] = self.text(stat),
                "tf_op" => event.scopes[1] = self.text(stat),
                "hlo_op" => event.scopes[2] = self.text(stat),
                _ => {}
            }
        }
        event
    }

    fn gpu(&self) -> Gpu {
        let (text, figure) =
            (|name| Some(self.text(self.stat(name)?)), |name| number(self.stat(name)?));
        let vendor = match text("device_vendor") {
            Some("AMD") => Some(Vendor::Amd),
            Some("Nvidia") => Some(Vendor::Nvidia),
            _ => None,
        };
        // On ROCm the name is that of the processor, and the compute capability lacks its stepping.
        let (name, processor) = match text("gpu_device_name") {
            Some(name) if name.starts_with("gfx") => (None, name.split(':').next()),
            name => (name, None),
        };
        let capability = figure("compute_cap_major").filter(|_| vendor == Some(Vendor::Nvidia));
        let capability = capability
            .map(|major| format!("sm_{major}{}", figure("compute_cap_minor").unwrap_or(0)));
        Gpu {
            vendor,
            name: name.map(str::to_owned),
            arch: processor.map(str::to_owned).or(capability),
            compute_units: figure("core_count").and_then(|count| count.try_into().ok()),
            memory_bytes: figure("memory_size"),
            ..Gpu::default()
        }
    }
}
