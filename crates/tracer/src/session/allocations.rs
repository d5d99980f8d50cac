//! How much memory the process has on each GPU. It is counted while recording is off too, since
//! a server allocates most of it as it starts.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use super::Session;
use crate::log::Allocated;
use crate::system::{lock, now};

/// About 8 MB.
const MOST_HELD: usize = 200_000;

/// The value by which the program frees an allocation.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Allocation {
    Address(u64),
    /// The handle of memory that the program maps itself.
    Handle(u64),
}

#[derive(Default)]
pub struct Allocations(Mutex<State>);

#[derive(Default)]
struct State {
    /// The device and the size of each.
    held: HashMap<Allocation, (u32, u64)>,
    totals: BTreeMap<u32, u64>,
    /// Whether a total has changed since it was last logged.
    is_behind: bool,
}

impl Session {
    pub fn allocated(&self, allocation: Allocation, device: u32, bytes: u64) {
        // Where a graph owns the memory, an address can be allocated again without a free.
        self.freed(allocation);
        let state = &mut *lock(&self.allocations.0);
        if state.held.len() >= MOST_HELD {
            let message = format!(
                "Over {MOST_HELD} allocations were live at once. The rest are not counted."
            );
            return self.notice("allocations_not_counted", message);
        }
        state.held.insert(allocation, (device, bytes));
        self.change_total(state, device, |total| total.saturating_add(bytes));
    }

    /// To be called before the runtime can give the address to another thread.
    pub fn freed(&self, allocation: Allocation) {
        let state = &mut *lock(&self.allocations.0);
        if let Some((device, bytes)) = state.held.remove(&allocation) {
            self.change_total(state, device, |total| total.saturating_sub(bytes));
        }
    }

    /// Called when a context is destroyed. Memory with a handle belongs to no context, and is kept.
    pub fn freed_all(&self, device: u32) {
        let state = &mut *lock(&self.allocations.0);
        let ends =
            |it: &Allocation, own: u32| own == device && matches!(it, Allocation::Address(_));
        let ended = state.held.extract_if(|it, (own, _)| ends(it, *own));
        if let Some(bytes) = ended.map(|(_, (_, bytes))| bytes).reduce(u64::saturating_add) {
            self.change_total(state, device, |total| total.saturating_sub(bytes));
        }
    }

    fn change_total(&self, state: &mut State, device: u32, change: impl FnOnce(u64) -> u64) {
        let (total, time) = (state.totals.entry(device).or_default(), now());
        *total = change(*total);
        if self.records_at(time) {
            self.log(Allocated { device, time, bytes: *total });
        } else {
            state.is_behind = true;
        }
    }

    /// Logs what changed while recording was off, if it is on.
    pub(super) fn log_allocations(&self) {
        let (state, time) = (&mut *lock(&self.allocations.0), now());
        if self.records_at(time) && std::mem::take(&mut state.is_behind) {
            for (&device, &bytes) in &state.totals {
                self.log(Allocated { device, time, bytes });
            }
        }
    }
}
