//! The queues of the process. Every launch makes two lookups, even while recording is paused, so
//! lookups take no lock.

use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use super::Queue;
use crate::system::lock;

const BITS: u32 = 12;
/// The most slots that a lookup probes.
const REACH: usize = 32;

/// Queues are never freed, since a lookup may be in progress. A destroyed queue only frees its
/// buffers.
pub struct Registry {
    /// A hash table, keyed by both queue handle and doorbell. A key stays until its slot is reused.
    table: Box<[(AtomicUsize, AtomicPtr<Queue>)]>,
    /// Each queue with the number of times it was created, since a GPU's one cooperative queue is
    /// shared.
    all: Mutex<Vec<(&'static Queue, u32)>>,
}

impl Default for Registry {
    fn default() -> Self {
        Self {
            table: (0..(1 << BITS) + REACH).map(|_| Default::default()).collect(),
            all: Mutex::default(),
        }
    }
}

impl Registry {
    fn places(&self, key: usize) -> &[(AtomicUsize, AtomicPtr<Queue>)] {
        &self.table[key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - BITS)..][..REACH]
    }

    #[inline(always)]
    pub fn find(&self, key: usize) -> Option<&'static Queue> {
        for (own, queue) in self.places(key) {
            match own.load(Acquire) {
                0 => break,
                own if own == key => {
                    // SAFETY: the pointer is null or a leaked queue.
                    let queue = unsafe { queue.load(Acquire).as_ref() };
                    // The slot may just have been reused for another queue.
                    return queue.filter(|queue| queue.keys()[0] == key || queue.keys()[1] == key);
                }
                _ => {}
            }
        }
        None
    }

    /// Adds the queue that `make` gives, unless `handle` is known. False if there is no room.
    pub fn add(&self, handle: usize, make: impl FnOnce() -> Queue) -> bool {
        let all = &mut *lock(&self.all);
        if let Some((_, users)) = all.iter_mut().find(|(queue, _)| queue.keys()[0] == handle) {
            *users += 1;
            return true;
        }
        let queue = &*Box::leak(Box::new(make()));
        let enter = |key| {
            let places = self.places(key);
            let earlier = places.iter().find(|(own, _)| own.load(Acquire) == key);
            let (own, place) =
                earlier.or_else(|| places.iter().find(|(_, it)| it.load(Acquire).is_null()))?;
            place.store(ptr::from_ref(queue).cast_mut(), Release);
            own.store(key, Release);
            Some(())
        };
        let has_room = queue.keys().into_iter().all(|key| enter(key).is_some());
        if has_room {
            all.push((queue, 1))
        } else {
            self.clear(queue)
        }
        has_room
    }

    /// Returns the queue if this was its last user. No call of [`each`](Self::each) is using it by
    /// then.
    pub fn remove(&self, handle: usize) -> Option<&'static Queue> {
        let all = &mut *lock(&self.all);
        let index = all.iter().position(|(queue, _)| queue.keys()[0] == handle)?;
        all[index].1 -= 1;
        let (queue, _) = (all[index].1 == 0).then(|| all.swap_remove(index))?;
        self.clear(queue);
        Some(queue)
    }

    fn clear(&self, queue: &Queue) {
        let places = queue.keys().into_iter().flat_map(|key| self.places(key));
        for (_, place) in places.filter(|(_, place)| ptr::eq(place.load(Acquire), queue)) {
            place.store(ptr::null_mut(), Release);
        }
    }

    /// Visits each queue. No queue is destroyed during the visit.
    pub fn each(&self, visit: impl FnMut(&'static Queue)) {
        lock(&self.all).iter().map(|(queue, _)| *queue).for_each(visit);
    }
}
