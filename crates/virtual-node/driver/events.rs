//! Events, on which the runtime's threads sleep until a GPU interrupts. The rules for waking are
//! those of `kfd_events.c` in Linux.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use crate::system::Errno;

/// `KFD_IOC_EVENT_SIGNAL` and `KFD_IOC_EVENT_MEMORY`
const SIGNAL: u32 = 0;
const MEMORY: u32 = 8;
/// `KFD_SIGNAL_EVENT_LIMIT`. A signal event's id is its slot in the runtime's event page.
const EVENT_LIMIT: u32 = 4096;

pub struct Events(Mutex<Table>);

struct Table {
    events: BTreeMap<u32, Event>,
    free_ids: BTreeSet<u32>,
}

struct Event {
    kind: u32,
    resets_itself: bool,
    is_set: bool,
    /// One more than the number of times it was set.
    age: u64,
    fault: Option<MemoryFault>,
    waiters: Vec<Arc<Condvar>>,
}

#[derive(Clone, Copy)]
pub struct MemoryFault {
    pub gpu_id: u32,
    pub address: u64,
}

/// `struct kfd_event_data`: one event of a wait, and what the wait found.
#[repr(C)]
pub struct Awaited {
    /// For a signal event, the age last seen or 0. For a memory event, the flags "not present"
    /// and "read only", of 32 bits each.
    age_or_failure: u64,
    _more_failure_flags: u64,
    fault_address: u64,
    fault_gpu_id: u32,
    _error_type: u32,
    _extension: u64,
    event_id: u32,
}

impl Default for Events {
    fn default() -> Self {
        Self(Mutex::new(Table { events: BTreeMap::new(), free_ids: (1..EVENT_LIMIT).collect() }))
    }
}

impl Events {
    pub fn create(&self, kind: u32, resets_itself: bool) -> Result<u32, Errno> {
        let mut table = self.0.lock().unwrap();
        let id = table.free_ids.pop_first().ok_or(Errno::NO_MEMORY)?;
        let event =
            Event { kind, resets_itself, is_set: false, age: 1, fault: None, waiters: Vec::new() };
        table.events.insert(id, event);
        Ok(id)
    }

    pub fn destroy(&self, id: u32) -> Result<(), Errno> {
        let mut table = self.0.lock().unwrap();
        table.events.remove(&id).ok_or(Errno::INVALID)?.set();
        table.free_ids.insert(id);
        Ok(())
    }

    pub fn set(&self, id: u32) -> Result<(), Errno> {
        self.0.lock().unwrap().events.get_mut(&id).map(Event::set).ok_or(Errno::INVALID)
    }

    pub fn reset(&self, id: u32) -> Result<(), Errno> {
        self.0.lock().unwrap().events.get_mut(&id).ok_or(Errno::INVALID)?.is_set = false;
        Ok(())
    }

    /// A GPU's interrupt. It may come after the event was destroyed, and is then dropped.
    pub fn interrupt(&self, id: u32) {
        let _ = self.set(id);
    }

    pub fn report_memory_fault(&self, fault: MemoryFault) {
        let mut table = self.0.lock().unwrap();
        for event in table.events.values_mut().filter(|event| event.kind == MEMORY) {
            event.fault = Some(fault);
            event.set();
        }
    }

    /// Sleeps until one of the events is set, or all. Gives `false` if the time ran out first.
    pub fn wait(
        &self,
        awaited: &mut [Awaited],
        for_all: bool,
        timeout: Duration,
    ) -> Result<bool, Errno> {
        let mut table = self.0.lock().unwrap();
        if !awaited.iter().all(|entry| table.events.contains_key(&entry.event_id)) {
            return Err(Errno::INVALID);
        }

        let waiter = Arc::new(Condvar::new());
        let begin = |entry: &Awaited| {
            let event = table.events.get_mut(&entry.event_id).expect("checked above");
            (entry.event_id, event.add_waiter(&waiter, entry.age_or_failure))
        };
        let ending_ages: Vec<(u32, u64)> = awaited.iter().map(begin).collect();
        let must_sleep = |table: &mut Table| {
            let mut are_over = (ending_ages.iter())
                .map(|(id, age)| table.events.get(id).is_none_or(|event| event.age >= *age));
            !if for_all { are_over.all(|over| over) } else { are_over.any(|over| over) }
        };
        let (mut table, slept) = waiter.wait_timeout_while(table, timeout, must_sleep).unwrap();

        let mut result = Ok(!slept.timed_out());
        for (entry, (id, ending_age)) in awaited.iter_mut().zip(ending_ages) {
            let Some(event) = table.events.get_mut(&id) else {
                result = Err(Errno::IO);
                continue;
            };
            event.waiters.retain(|other| !Arc::ptr_eq(other, &waiter));
            if event.age >= ending_age && !slept.timed_out() {
                event.describe(entry);
            }
        }
        result
    }
}

impl Event {
    fn set(&mut self) {
        self.is_set = !self.resets_itself || self.waiters.is_empty();
        self.age += 1;
        self.waiters.iter().for_each(|waiter| waiter.notify_one());
    }

    /// Returns the age at which the wait ends. That is the current age if the waiter need not
    /// sleep.
    fn add_waiter(&mut self, waiter: &Arc<Condvar>, age_last_seen: u64) -> u64 {
        let was_missed = self.kind == SIGNAL && age_last_seen != 0 && age_last_seen != self.age;
        let is_over = self.is_set || was_missed;
        self.is_set &= !self.resets_itself;
        if is_over {
            return self.age;
        }
        self.waiters.push(waiter.clone());
        self.age + 1
    }

    fn describe(&self, entry: &mut Awaited) {
        const PAGE_NOT_PRESENT: u64 = 1;
        if let Some(fault) = self.fault {
            entry.age_or_failure = PAGE_NOT_PRESENT;
            entry.fault_address = fault.address;
            entry.fault_gpu_id = fault.gpu_id;
        } else if self.kind == SIGNAL && entry.age_or_failure != 0 {
            entry.age_or_failure = self.age;
        }
    }
}
