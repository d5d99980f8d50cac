//! Parallel work whose results are consumed in order.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

/// Limits on the threads of a parallel job and on its pending results.
#[derive(Clone, Copy)]
pub struct Pool {
    /// Also limited by the number of cores and by `RAYON_NUM_THREADS`.
    pub most_threads: usize,
    /// How many results of each thread may be pending. This bounds the memory.
    pub results_ahead: usize,
}

impl Pool {
    /// Gives each item to one of the workers that `new_worker` makes, and the results to `take` in
    /// the order of the items. Stops at the first failure of `take`.
    ///
    /// An item is pulled by the thread that works on it, so what the iterator reads is in that
    /// core's cache.
    pub fn in_order<I, T: Send, W: FnMut(I) -> T, E>(
        self,
        items: impl Iterator<Item = I> + Send,
        new_worker: impl Fn() -> W + Sync,
        mut take: impl FnMut(T) -> Result<(), E>,
    ) -> Result<(), E> {
        let most_items = items.size_hint().1.unwrap_or(usize::MAX);
        if most_items <= 1 {
            return items.map(new_worker()).try_for_each(take);
        }
        let threads = rayon::current_num_threads().min(self.most_threads).min(most_items);
        let (items, delivered) = (Mutex::new(items.fuse()), &Mutex::new(None));
        let work = |queue| {
            let mut worker = new_worker();
            loop {
                let mut items = lock(&items);
                let item = items.next()?;
                // Reserving a slot in the queue under the lock keeps the results in order.
                let slot = Queue::reserve(&queue)?;
                drop(items);
                let result = worker(item);
                slot.fill(Box::new(move || *lock(delivered) = Some(result)))?;
            }
        };
        let mut outcome = Ok(());
        self.run(threads, &work, &mut || {
            outcome = lock(delivered).take().map_or(Ok(()), &mut take);
            outcome.is_ok()
        });
        outcome?;
        // Items are left only if no thread could be started.
        lock(&items).by_ref().map(new_worker()).try_for_each(take)
    }

    /// Runs `work` on each thread. Makes the deliveries in order, and calls `take` after each, until
    /// it returns false.
    ///
    /// Threads and channels are slow to compile, so they are kept out of the generic function.
    fn run<'a>(
        self,
        threads: usize,
        work: &(dyn Fn(Queue<'a>) -> Option<()> + Sync),
        take: &mut dyn FnMut() -> bool,
    ) {
        thread::scope(|scope| {
            let (queue, slots) = sync_channel(threads * self.results_ahead);
            for queue in vec![queue; threads] {
                let _ = thread::Builder::new().spawn_scoped(scope, move || work(Queue(queue)));
            }
            for deliver in slots.into_iter().map_while(|slot| slot.recv().ok()) {
                deliver();
                if !take() {
                    break;
                }
            }
        });
    }
}

/// Hands one result over to the consuming thread.
type Delivery<'a> = Box<dyn FnOnce() + Send + 'a>;

struct Queue<'a>(SyncSender<Receiver<Delivery<'a>>>);

impl<'a> Queue<'a> {
    /// Waits for room. Returns `None` once the consumer has stopped.
    fn reserve(&self) -> Option<Slot<'a>> {
        let (slot, delivery) = sync_channel(1);
        self.0.send(delivery).ok().map(|()| Slot(slot))
    }
}

struct Slot<'a>(SyncSender<Delivery<'a>>);

impl<'a> Slot<'a> {
    fn fill(self, delivery: Delivery<'a>) -> Option<()> {
        self.0.send(delivery).ok()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_come_in_order_up_to_the_first_failure() {
        let mut taken = Vec::new();
        let slow_if_even = |number: u64| {
            (0..(number + 1) % 2 * 50).for_each(|_| thread::yield_now());
            number
        };
        let take = |number| (number < 500).then(|| taken.push(number)).ok_or(number);
        let pool = Pool { most_threads: 4, results_ahead: 2 };
        assert_eq!(pool.in_order(0.., || slow_if_even, take), Err(500));
        assert!(taken.into_iter().eq(0..500));
    }
}
