//! The instructions of the functions that ran, with their totals over all streams.

use std::collections::BTreeMap;

use wavetap_codeobj::AmdObject;
use wavetap_profile::Instruction;
use wavetap_sqtt::code::Kind;
use wavetap_sqtt::{Decoded, Family, Location, Totals};

/// Where most waves began.
pub fn main_entry<'a>(streams: impl Iterator<Item = &'a Decoded>) -> Option<Location> {
    let mut waves = BTreeMap::<Location, (bool, u64)>::new();
    for decoded in streams {
        for (at, entry) in decoded.entries.values().filter_map(|it| Some((it.location?, it))) {
            let (has_records, count) = waves.entry(at).or_default();
            let first = decoded.totals.range(at..).next();
            *has_records |= first.is_some_and(|(first, _)| first.code_object == at.code_object);
            *count += entry.waves;
        }
    }
    waves.into_iter().max_by_key(|(_, weight)| *weight).map(|(at, _)| at)
}

pub fn rows<'a>(
    streams: impl Iterator<Item = &'a Decoded>,
    objects: &BTreeMap<u64, AmdObject<'_>>,
) -> Vec<Instruction> {
    let (mut sums, mut family) = (BTreeMap::<Location, Totals>::new(), Family::Gfx9);
    for decoded in streams.filter(|decoded| !decoded.totals.is_empty()) {
        family = decoded.header.family;
        decoded.totals.iter().for_each(|(at, totals)| *sums.entry(*at).or_default() += *totals);
    }
    let mut listed = Location::default();
    for at in sums.keys().copied().collect::<Vec<_>>() {
        let Some(object) = objects.get(&at.code_object).filter(|_| at >= listed) else { continue };
        let Some((start, code)) = function_around(object, at.address) else { continue };
        for instruction in family.walk(code, start).filter(|it| it.kind != Kind::Unknown) {
            sums.entry(Location { address: instruction.address, ..at }).or_default();
        }
        listed = Location { address: start + code.len() as u64, ..at };
    }
    let row = |(at, totals): (Location, Totals)| Instruction {
        code_object: Some(at.code_object),
        address: Some(at.address),
        encoding: objects.get(&at.code_object).and_then(|it| encoding(it, at.address, family)),
        hits: Some(totals.hits),
        latency: Some(totals.latency),
        stall: Some(totals.stall),
        idle: Some(totals.idle),
        ..Instruction::default()
    };
    sums.into_iter().map(row).collect()
}

/// The start address and code of the function at `address`. Without symbols, the whole section.
fn function_around<'a>(object: &AmdObject<'a>, address: u64) -> Option<(u64, &'a [u8])> {
    if object.functions.is_empty() {
        let mut sections = object.code.iter().map(|section| (section.address, section.bytes));
        return sections.find(|(start, code)| address.wrapping_sub(*start) < code.len() as u64);
    }
    let function = object.function_at(address)?;
    Some((function.address, object.code_from(function.address)?.get(..function.size as usize)?))
}

fn encoding(object: &AmdObject<'_>, address: u64, family: Family) -> Option<u64> {
    let code = object.code_from(address)?;
    let length = usize::from(family.instruction(code, address)?.len.min(8));
    Some(code[..length].iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)))
}
