//! Kernels that rocprofv3 replayed, once for each group of counters.
//!
//! Its database puts the values of all replays under one dispatch and does not say which replay
//! each is of. A counter that is in several groups must not be summed as its instances are.

use rustc_hash::FxHashMap;
use wavetap_profile::{Catalog, Counters, Dispatch, NameId};

/// Flags each value of one dispatch that a later replay wrote for a counter already measured. The
/// instances of a counter are consecutive.
pub fn repeated(names: &[NameId]) -> Vec<bool> {
    let (mut runs, mut repeated) = (FxHashMap::<NameId, u32>::default(), Vec::new());
    for run in names.chunk_by(|a, b| a == b) {
        let count = runs.entry(run[0]).or_default();
        *count += 1;
        repeated.extend(run.iter().map(|_| *count > 1));
    }
    // No two groups are identical. So if every counter recurs equally often, the values are ordered
    // by instance and none is a duplicate.
    let is_by_instance = runs.values().min() == runs.values().max();
    if is_by_instance { Vec::new() } else { repeated }
}

/// If a counter ends one group and begins the next, or a tool has already summed it, only the grid
/// size reveals the replays. Divides `SQ_WAVES` if in every row it is the same multiple of the
/// grid's wave count, and returns that multiple.
pub fn undo_summed_waves(counters: &mut Counters, catalog: &Catalog) -> Option<u32> {
    let name = catalog.names.find("SQ_WAVES")?;
    let column = counters.columns.iter_mut().find(|column| column.name == name)?;
    let measured = column.values.iter().zip(&counters.dispatches).filter(|(it, _)| !it.is_nan());
    let mut multiples =
        measured.map(|(value, row)| Some(value / waves(&row.dispatch, catalog)? as f64));
    let multiple = multiples.next()??;
    if multiple < 2.0 || multiple.fract() != 0.0 || !multiples.all(|other| other == Some(multiple))
    {
        return None;
    }
    column.values.iter_mut().for_each(|value| *value /= multiple);
    Some(multiple as u32)
}

/// The number of waves in a dispatch. Known only on gfx9, where every wave is 64 wide.
fn waves(dispatch: &Dispatch, catalog: &Catalog) -> Option<u64> {
    catalog[dispatch.lane.gpu].gpu.arch.as_ref().filter(|arch| arch.starts_with("gfx9"))?;
    let product = |sizes: [Option<u64>; 3]| sizes.into_iter().flatten().reduce(u64::saturating_mul);
    let work_items = product(dispatch.workgroup.map(|size| size.map(u64::from)))?;
    product(dispatch.blocks())?.checked_mul(work_items.div_ceil(64)).filter(|waves| *waves > 0)
}
