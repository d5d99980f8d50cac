//! The tracks of a trace: whose they are, and what their names say.

use rustc_hash::FxHashMap;
use wavetap_profile::Process;
use wavetap_topology::LogicalNode;

use super::messages::TrackDescriptor;
use super::sequence::text;
use crate::frame::{DeviceId, limits};

#[derive(Default)]
pub struct Tracks {
    tracks: FxHashMap<u64, Track>,
    commands: FxHashMap<u32, String>,
}

/// What is known of the events on a track.
#[derive(Clone, Copy, Default)]
pub struct Track {
    parent: Option<u64>,
    pub pid: Option<u32>,
    /// The track of its process, by which flow ids are scrambled.
    pub process_uuid: Option<u64>,
    pub thread: Option<u32>,
    pub device: Option<(DeviceId, u32)>,
    pub queue: Option<u32>,
    pub stream: Option<u32>,
}

impl Tracks {
    /// Adds or updates a track. A later descriptor may have fewer fields.
    pub fn describe(&mut self, descriptor: &TrackDescriptor) {
        let track = self.tracks.entry(descriptor.uuid).or_default();
        track.parent = descriptor.parent_uuid.or(track.parent);
        if let Some(process) = &descriptor.process {
            (track.pid, track.process_uuid) = (Some(process.pid), Some(descriptor.uuid));
            let command = Some(process.cmdline.join(&b' ')).filter(|line| !line.is_empty());
            let command = command.as_ref().or(process.process_name.as_ref());
            self.commands.extend(command.map(|command| (process.pid, text(command).to_string())));
        }
        if let Some(thread) = &descriptor.thread {
            (track.pid, track.thread) = (Some(thread.pid), Some(thread.tid));
        }
        if let Some(name) = descriptor.name.as_ref().or(descriptor.static_name.as_ref()) {
            track.read_name(&text(name).to_ascii_lowercase());
        }
    }

    /// Returns a track, with the process inherited from its nearest ancestor that has one.
    pub fn get(&self, uuid: u64) -> Track {
        let mut track = self.tracks.get(&uuid).copied().unwrap_or_default();
        let parent = |child: &Track| self.tracks.get(&child.parent?).copied();
        for above in std::iter::successors(parent(&track), parent).take(limits::NESTING) {
            track.pid = track.pid.or(above.pid);
            track.process_uuid = track.process_uuid.or(above.process_uuid);
        }
        track
    }

    pub fn process(&self, pid: Option<u32>) -> Process {
        let command = pid.and_then(|pid| self.commands.get(&pid).cloned());
        Process { pid, command, ..Process::default() }
    }
}

impl Track {
    fn read_name(&mut self, name: &str) {
        let after = |words: &str| {
            let rest = name.split_once(words)?.1.trim_start_matches([' ', '[', '"']);
            rest.split(|it: char| !it.is_ascii_digit()).next()?.parse::<u32>().ok()
        };
        type Numbering = fn(u32) -> DeviceId;
        let numberings: [(_, Numbering); 5] = [
            ("compute agent", DeviceId::LogicalOrKfdNode),
            ("compute gpu", DeviceId::Ordinal),
            ("gpu kernel dispatch", DeviceId::Ordinal),
            ("hip activity device", DeviceId::OrdinalOrNode),
            ("to agent", |node| DeviceId::LogicalNode(LogicalNode(node))),
        ];
        self.device = numberings.iter().find_map(|(words, id)| after(words).map(|it| (id(it), it)));
        // rocprof-sys draws a thread's samples on a track of their own.
        self.thread = self.thread.or(after("(s)"));
        (self.queue, self.stream) = (after("queue"), after("stream"));
    }
}
