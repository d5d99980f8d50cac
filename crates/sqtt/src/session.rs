//! What the decoders of all families share while they read a stream.

use std::collections::BTreeMap;
use std::io;

use rustc_hash::FxHashMap;

use crate::attribution::{Code, Follower, Graph, NodeId};
use crate::registers::{Pipe, Registers};
use crate::{Decoded, Entry, Header, Losses, Observer, Wave, WaveSlot};

/// The most distinct entry addresses, and unknown addresses, that are remembered.
const MAX_ENTRIES: usize = 1 << 12;
const MAX_UNKNOWN_ADDRESSES: usize = 16;

pub(crate) struct Session<'a> {
    pub header: Header,
    pub graph: Graph<'a>,
    pub registers: Registers,
    pub observer: &'a mut dyn Observer,
    pub losses: Losses,
    /// The waves that are running outside the traced compute unit.
    elsewhere: FxHashMap<WaveSlot, Wave>,
    entries: BTreeMap<u64, Entry>,
    waves_by_unit: [u64; 256],
    traced_waves: u32,
    records: u64,
}

impl<'a> Session<'a> {
    pub fn new(header: Header, code: &'a [Code<'a>], observer: &'a mut dyn Observer) -> Self {
        Self {
            header,
            graph: Graph::new(header, code),
            registers: Registers::default(),
            observer,
            losses: Losses::default(),
            elsewhere: FxHashMap::default(),
            entries: BTreeMap::new(),
            waves_by_unit: [0; 256],
            traced_waves: 0,
            records: 0,
        }
    }

    /// Starts a wave outside the traced compute unit. A restored wave has no `pipe`.
    pub fn begin_elsewhere(&mut self, place: WaveSlot, time: u64, pipe: Option<Pipe>) {
        let wave = self.begin(place, time, pipe);
        if let Some(unfinished) = self.elsewhere.insert(place, wave) {
            self.report(&unfinished);
        }
    }

    pub fn is_running_elsewhere(&self, place: WaveSlot) -> bool {
        self.elsewhere.contains_key(&place)
    }

    /// Ends a wave that is not being followed.
    pub fn end_elsewhere(&mut self, place: WaveSlot, time: u64) {
        let wave = self.elsewhere.remove(&place).unwrap_or(Wave { place, ..Wave::default() });
        self.report(&Wave { end: Some(time), ..wave });
    }

    /// Starts a wave on the traced compute unit.
    pub fn follow(&mut self, place: WaveSlot, time: u64, pipe: Option<Pipe>) -> Follower {
        let wave = Wave { number: Some(self.traced_waves), ..self.begin(place, time, pipe) };
        self.traced_waves = self.traced_waves.wrapping_add(1);
        let first = wave.entry.map_or(NodeId::NOWHERE, |address| self.node_at(address));
        Follower::new(wave, first, self.observer.wants_records(&wave))
    }

    fn begin(&mut self, place: WaveSlot, time: u64, pipe: Option<Pipe>) -> Wave {
        let entry = pipe.and_then(|pipe| self.registers.entry(pipe));
        if let Some(address) = entry {
            if let Some(known) = self.entries.get_mut(&address) {
                known.waves += 1;
            } else if self.entries.len() < MAX_ENTRIES {
                let location = self.graph.locate(address, self.registers.loaded_at(address));
                self.entries.insert(address, Entry { location, waves: 1 });
            }
        }
        Wave { place, begin: Some(time), entry, ..Wave::default() }
    }

    /// The instruction at an address in memory.
    pub fn node_at(&mut self, address: u64) -> NodeId {
        let loaded = self.registers.loaded_at(address);
        if let Some(location) = self.graph.locate(address, loaded) {
            return self.graph.node(location);
        }
        let Losses { missing_code_objects, unknown_addresses, .. } = &mut self.losses;
        match loaded {
            Some((id, _)) if !self.graph.has_code_object(id) => _ = missing_code_objects.insert(id),
            _ if unknown_addresses.len() < MAX_UNKNOWN_ADDRESSES => {
                unknown_addresses.insert(address);
            }
            _ => {}
        }
        NodeId::NOWHERE
    }

    /// Counts a finished wave, and passes it to the observer.
    pub fn report(&mut self, wave: &Wave) {
        self.waves_by_unit[usize::from(wave.place.compute_unit)] += 1;
        self.records += wave.records;
        self.losses.waves_without_start += u64::from(wave.begin.is_none());
        self.losses.waves_without_end += u64::from(wave.end.is_none());
        self.observer.wave(wave);
    }

    pub fn finish(mut self, read_error: Option<io::Error>) -> Decoded {
        let mut unfinished: Vec<_> = self.elsewhere.drain().map(|(_, wave)| wave).collect();
        unfinished.sort_by_key(|wave| (wave.begin, wave.place));
        unfinished.iter().for_each(|wave| self.report(wave));
        Decoded {
            header: self.header,
            totals: self.graph.totals(),
            entries: self.entries,
            loads: self.registers.loads,
            waves: (0..=u8::MAX).zip(self.waves_by_unit).filter(|(_, waves)| *waves > 0).collect(),
            records: self.records,
            losses: Losses { read_error: read_error.map(|it| it.to_string()), ..self.losses },
        }
    }
}
