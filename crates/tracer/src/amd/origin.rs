//! Where a piece of GPU work comes from: the call that the submitting thread is in.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::hip::bypass;
use super::hip::graphs::Replay;
use crate::clock::quick_now;
use crate::log::{Memory, Transfer, Work};
use crate::session::Session;

#[derive(Clone, Default)]
pub struct Origin {
    /// Decided once for a call and its work, so that a recording window holds both or neither.
    pub is_recorded: bool,
    pub time: u64,
    pub correlation: Option<u64>,
    pub stream: Option<u32>,
    pub is_graph: bool,
    /// The launch of a graph whose capture was seen.
    pub replay: Option<Arc<Replay>>,
    pub copy: Option<AskedCopy>,
}

/// What a call asked to be copied or filled.
#[derive(Clone, Copy)]
pub struct AskedCopy {
    pub transfer: Transfer,
    pub pageable: Option<bool>,
}

/// A HIP call that is under way.
pub struct Current {
    pub origin: Origin,
    /// The device that the call last submitted work to.
    pub submitted_to: Cell<Option<u32>>,
}

#[derive(Clone, Copy)]
enum CallState {
    OutsideCalls,
    InUnrecordedCall,
    In(*const Current),
}

thread_local! {
    static PLACE: Cell<CallState> = const { Cell::new(CallState::OutsideCalls) };
}

/// An id for a call, of HIP or of HSA.
pub fn new_correlation() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed) + 1
}

/// Whether recording is paused, and no call from before the pause may still submit work.
#[inline]
pub fn is_all_unrecorded(session: &Session) -> bool {
    session.is_paused() && session.submitting.load(Relaxed) == 0
}

/// Whether the thread is inside a HIP call. HIP calls its own functions, and those calls are not
/// recorded.
#[inline]
pub fn is_in_call() -> bool {
    !matches!(PLACE.get(), CallState::OutsideCalls)
}

/// Runs `body` as a call. Without `current`, the work that it submits is not recorded.
#[inline]
pub fn within<T>(current: Option<&Current>, body: impl FnOnce() -> T) -> T {
    struct Restore<'a>(&'a Cell<CallState>, CallState);
    impl Drop for Restore<'_> {
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }
    PLACE.with(|place| {
        let inner = current.map_or(CallState::InUnrecordedCall, |it| CallState::In(it));
        let _restore = Restore(place, place.replace(inner));
        body()
    })
}

impl Origin {
    /// The calling thread is about to submit work to `device`. `None` if that is not recorded.
    #[inline]
    pub fn of_work_on(session: &Session, device: u32) -> Option<Self> {
        if is_all_unrecorded(session) {
            return None;
        }
        match PLACE.get() {
            CallState::InUnrecordedCall => None,
            CallState::In(current) => {
                // SAFETY: `within` is further up this thread's stack, and has lent it.
                let Current { origin, submitted_to } = unsafe { &*current };
                submitted_to.set(Some(device));
                origin.is_recorded.then(|| origin.clone())
            }
            CallState::OutsideCalls => {
                let time = quick_now();
                let is_recorded = session.records_at(time) && !bypass::is_in_bypassed_call(time);
                is_recorded.then(|| Self { is_recorded, time, ..Self::default() })
            }
        }
    }

    /// A work record with this origin, and no kernel or transfer yet.
    pub fn work(&self, session: &Session, device: u32, queue: Option<u32>) -> Work {
        Work {
            id: session.new_id(),
            device,
            // A graph's branches run concurrently on HIP's internal streams, so its work is shown
            // by queue, not by stream.
            stream: self.stream.filter(|_| !self.is_graph),
            queue,
            correlation: self.correlation.or_else(super::hsa_calls::giving_work),
            graph: self.is_graph,
            submitted: Some(self.time),
            ..Work::default()
        }
    }

    /// Makes `work` the transfer that the call asked for, or else the one that was `seen`.
    pub fn as_transfer(&self, work: Work, seen: Transfer) -> Work {
        let captured = self.replay.as_ref().and_then(|it| it.next_transfer(seen.fill));
        // The runtime also fills memory of its own in the middle of a program's copy.
        let asked =
            captured.map(|(_, copy)| copy).or(self.copy).filter(|it| it.transfer.fill == seen.fill);
        let known = |asked, seen| if asked == Memory::Unknown { seen } else { asked };
        Work {
            transfer: Some(asked.map_or(seen, |AskedCopy { transfer, .. }| Transfer {
                source: known(transfer.source, seen.source),
                destination: known(transfer.destination, seen.destination),
                ..transfer
            })),
            pageable: asked.and_then(|asked| asked.pageable),
            node: captured.map(|(node, _)| node),
            ..work
        }
    }
}
