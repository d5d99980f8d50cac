//! Decodes the streams of a dispatch until it is known which code their waves ran.
//!
//! The start of each stream usually tells. A second full pass is needed only for a marker that
//! comes after its waves, or a late call into another code object.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use wavetap_profile::RawStream;
use wavetap_sqtt::{Code, Decoded, Location, NotDecodable, Observer, Record, Wave};

use super::inference;
use super::objects::Objects;

/// Calls through more code objects than this leave the rest unattributed.
const MAX_PASSES: usize = 6;

/// How many waves and records [`glance`] decodes.
const GLANCE: u64 = 20_000;

pub struct Stream {
    pub shader_engine: u32,
    pub decoded: Result<Decoded, NotDecodable>,
    /// The waves of the traced compute unit, in start order.
    pub waves: Vec<Wave>,
}

pub fn decode(raw: &[RawStream], objects: &mut Objects) -> Vec<Stream> {
    let mut streams: Vec<_> = raw.par_iter().map(|stream| glance(stream, &[])).collect();
    let mut tried = BTreeSet::new();
    for pass in 0..MAX_PASSES {
        if !place_code(raw, &streams, objects, &mut tried) && pass > 0 {
            break;
        }
        let code = objects.code();
        streams = raw.par_iter().map(|stream| decode_one(stream, &code, None)).collect();
    }
    streams
}

/// Decodes the start of a stream.
pub fn glance(stream: &RawStream, code: &[Code<'_>]) -> Stream {
    decode_one(stream, code, Some(GLANCE))
}

fn decode_one(stream: &RawStream, code: &[Code<'_>], budget: Option<u64>) -> Stream {
    let mut traced = TracedWaves { waves: Vec::new(), budget };
    let decoded = stream.content.open().map_err(NotDecodable::Unreadable);
    let decoded = decoded.and_then(|mut bytes| wavetap_sqtt::decode(&mut bytes, code, &mut traced));
    traced.waves.sort_by_key(|wave| wave.number);
    Stream { shader_engine: stream.shader_engine, decoded, waves: traced.waves }
}

/// Looks for code objects at the addresses that had no code. Returns whether any was found.
fn place_code(
    raw: &[RawStream],
    streams: &[Stream],
    objects: &mut Objects,
    tried: &mut BTreeSet<u64>,
) -> bool {
    let decoded = || streams.iter().filter_map(|stream| stream.decoded.as_ref().ok());
    let loads: BTreeMap<_, _> = decoded().flat_map(|decoded| &decoded.loads).collect();
    let mut is_news = false;
    for id in decoded().flat_map(|decoded| &decoded.losses.missing_code_objects) {
        is_news |= loads.get(id).is_some_and(|load| objects.place(*id, load.address));
    }
    let entries = decoded().flat_map(|decoded| &decoded.entries);
    let entries: BTreeSet<_> =
        entries.filter(|(_, entry)| entry.location.is_none()).map(|(address, _)| address).collect();
    let targets = decoded().flat_map(|decoded| &decoded.losses.unknown_addresses);
    for address in entries.iter().copied().chain(targets).collect::<BTreeSet<_>>() {
        let marked = loads.iter().rfind(|(_, load)| load.contains(*address));
        let marked = marked.map(|(id, load)| (**id, load.address));
        if let Some((id, start)) = marked.or_else(|| objects.stated_at(*address)) {
            is_news |= objects.place(id, start);
        } else if loads.is_empty() && entries.contains(address) && tried.insert(*address) {
            let traced = |stream: &Stream| -> u64 {
                let waves = stream.waves.iter().filter(|wave| wave.entry == Some(*address));
                waves.map(|wave| wave.records).sum()
            };
            let witness = streams.iter().zip(raw).max_by_key(|(stream, _)| traced(stream));
            let witness = witness.filter(|(stream, _)| traced(stream) > 0).map(|(_, raw)| raw);
            is_news |= inference::place(*address, witness, objects);
        }
    }
    is_news
}

struct TracedWaves {
    waves: Vec<Wave>,
    /// How many more waves and records to decode. `None` for all.
    budget: Option<u64>,
}

impl Observer for TracedWaves {
    fn wants_records(&mut self, _: &Wave) -> bool {
        self.budget.is_some()
    }

    fn record(&mut self, _: &Wave, _: &Record, _: Option<Location>) {
        self.budget = self.budget.map(|left| left.saturating_sub(1));
    }

    fn wave(&mut self, wave: &Wave) {
        self.budget = self.budget.map(|left| left.saturating_sub(1));
        self.waves.extend(wave.number.map(|_| *wave));
    }

    fn is_done(&self) -> bool {
        self.budget == Some(0)
    }
}
