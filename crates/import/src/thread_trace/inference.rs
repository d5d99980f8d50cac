//! Works out where a code object was loaded, for streams that have no markers.
//!
//! Waves begin at a function, and loaders put code objects at the start of a page. That leaves a
//! few candidates, and the right one is that whose instructions fit the records of the waves.

use wavetap_codeobj::AmdObject;
use wavetap_profile::RawStream;

use super::objects::{self, Objects};
use super::passes;

const PAGE: u64 = 4096;

/// Waves whose arguments were preloaded into registers skip this much of a kernel.
const PRELOAD_BYTES: u64 = 256;

const MAX_CANDIDATES: usize = 512;

/// Sets the load address of the only code object in which waves can have begun at `entry`, and
/// returns whether there was one. `witness` is a stream with records of such waves, if any.
pub fn place(entry: u64, witness: Option<&RawStream>, objects: &mut Objects) -> bool {
    let unplaced = objects.offered.values().filter(|object| object.load_address.is_none());
    let ids: Vec<_> = unplaced.map(|object| object.id).collect();
    let (mut found, mut candidates) = (None::<(u64, u64, Vec<u8>)>, 0);
    for id in ids {
        let Some(file) = objects.read(id) else { continue };
        let Ok(object) = AmdObject::parse(&file) else { continue };
        for start in load_addresses(entry, &object, witness.is_some()) {
            candidates += 1;
            if candidates > MAX_CANDIDATES {
                return false;
            }
            if witness.is_none_or(|stream| fits(stream, id, start, &object)) {
                match &found {
                    None => found = Some((id, start, file.clone())),
                    // Either of two copies will do.
                    Some((_, other, twin)) if (*other, twin) == (start, &file) => {}
                    Some(_) => return false,
                }
            }
        }
    }
    let Some((id, start, _)) = found else { return false };
    objects.inferred.push(id);
    objects.place(id, start)
}

fn load_addresses(entry: u64, object: &AmdObject<'_>, can_be_checked: bool) -> Vec<u64> {
    let mut starts: Vec<_> = object.functions.iter().map(|function| function.address).collect();
    if starts.is_empty() {
        starts.extend(object.code.iter().map(|section| section.address));
    }
    if can_be_checked {
        let long = object.functions.iter().filter(|function| function.size > PRELOAD_BYTES);
        starts.extend(long.map(|function| function.address + PRELOAD_BYTES));
    }
    let addresses = starts.into_iter().filter_map(|start| entry.checked_sub(start));
    addresses.filter(|address| address % PAGE == 0).collect()
}

fn fits(stream: &RawStream, id: u64, load_address: u64, object: &AmdObject<'_>) -> bool {
    let code = [objects::code(id, Some(load_address), object)];
    passes::glance(stream, &code).decoded.is_ok_and(|decoded| {
        let hits: u64 = decoded.totals.values().map(|totals| totals.hits).sum();
        // Each packet loss may desynchronise every wave of the compute unit.
        let excused = decoded.losses.lost_packets.saturating_mul(40).min(hits / 50);
        hits > 0 && decoded.losses.mismatches <= excused
    })
}
