//! rocprofv3 writes a thread trace three times: raw, as a CSV file and as a folder of JSON.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use wavetap_profile::{Catalog, Instruction, InstructionTrace, TraceMethod};

/// Keeps the most detailed form of each dispatch's trace, and fills its gaps from the others.
pub fn count_once(catalog: &mut Catalog) {
    let (mut kept, mut places) = (Vec::<InstructionTrace>::new(), HashMap::new());
    for mut trace in std::mem::take(&mut catalog.traces) {
        // The idle cycles before the first instruction identify a trace: they differ between runs,
        // but not between decoders.
        let first = trace.instructions.iter().find(|row| row.hits.is_some_and(|hits| hits > 0));
        let start = first.map(|row| (row.address, row.hits, row.latency, row.idle));
        let is_marked = start.is_some_and(|(.., idle)| idle.is_some_and(|idle| idle > 0));
        let may_repeat =
            trace.method == TraceMethod::ThreadTrace && (is_marked || trace.dispatch.is_some());
        let key = (trace.dispatch, start, (!is_marked).then_some(trace.gpu));
        let richness = |it: &InstructionTrace| (!it.streams.is_empty(), !it.waves.is_empty());
        match places.entry(key) {
            Entry::Occupied(place) if may_repeat => {
                let known: &mut InstructionTrace = &mut kept[*place.get()];
                if richness(&trace) > richness(known) {
                    std::mem::swap(known, &mut trace);
                }
                take_missing(known, trace);
            }
            place => {
                if may_repeat {
                    place.or_insert(kept.len());
                }
                kept.push(trace);
            }
        }
    }
    catalog.traces = kept;
}

fn take_missing(kept: &mut InstructionTrace, other: InstructionTrace) {
    kept.kernel = kept.kernel.or(other.kernel);
    kept.arch = kept.arch.take().or(other.arch);
    let place = |row: &Instruction| (row.code_object, row.address);
    let others: HashMap<_, _> = other.instructions.iter().map(|row| (place(row), row)).collect();
    for row in &mut kept.instructions {
        let Some(other) = others.get(&place(row)) else { continue };
        row.text = row.text.take().or_else(|| other.text.clone());
        if row.source_file.is_none() {
            row.source_file = other.source_file.clone();
            (row.source_line, row.inlined_at) = (other.source_line, other.inlined_at.clone());
        }
    }
}
