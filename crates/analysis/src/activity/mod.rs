//! Totals and intervals of GPU activity, which several analyses share.

mod coverage;
mod gaps;
mod kernel_totals;
mod site;
mod tally;
mod work;

use std::collections::hash_map::Entry;
use std::hash::Hash;

use rustc_hash::FxHashMap;

pub use coverage::{ByStart, Coverage, by_start};
pub use gaps::{Host, HostActivity, HostEvent, IdleGap, LongEvents, LongestGaps, is_known_idle};
pub use kernel_totals::{Detail, KernelTotal, KernelTotals};
pub use site::{Task, WorkSite};
pub use tally::{Durations, Tally, share};
pub use work::{Correlation, GpuActivity, Kind, Share, Shares};

/// Moves the entries of `later` into `map`. Where both have a key, `merge` joins their values.
pub fn merge_maps<K: Eq + Hash, V>(
    map: &mut FxHashMap<K, V>,
    later: FxHashMap<K, V>,
    merge: impl Fn(&mut V, V),
) {
    for (key, value) in later {
        match map.entry(key) {
            Entry::Occupied(own) => merge(own.into_mut(), value),
            Entry::Vacant(place) => _ = place.insert(value),
        }
    }
}
