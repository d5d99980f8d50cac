//! One intercepted queue: its packets on their way to the GPU, and those in flight.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::{Mutex, Once};

use super::Runtime;
use super::agents::Agent;
use super::hip::Origin;
use super::hsa::{PacketWriter, QueueErrorCallback, QueueHandle, Signal};
use super::kernels::Purpose;
use super::packet::Packet;
use super::signals::OwnSignal;
use crate::lifecycle;
use crate::log::{Kernel, Transfer, Work};
use crate::system::{lock, now};

pub struct Queue {
    runtime: &'static Runtime,
    pub agent: &'static Agent,
    pub number: u32,
    pub is_cooperative: bool,
    /// The program's handler of the queue's errors, and the argument for it.
    pub on_error: (QueueErrorCallback, usize),
    /// The program's, for as long as that may be used.
    pub handle: Mutex<Option<QueueHandle>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    reservations: VecDeque<Reservation>,
    in_flight: VecDeque<InFlight>,
    spare_signals: Vec<OwnSignal>,
    /// The packets to write in place of those at hand.
    rewritten: Vec<Packet>,
}

#[derive(Clone, Copy)]
struct InFlight {
    ours: OwnSignal,
    /// The signal that the program gave the dispatch, or 0.
    theirs: Signal,
    work: u64,
    launched: u64,
}

/// Slots of the queue that a thread took, and the call that it was in.
///
/// When the hardware queue is full, the runtime hands us the packets later, on another thread.
struct Reservation {
    slots: std::ops::Range<u64>,
    origin: Origin,
}

impl Queue {
    pub fn new(
        runtime: &'static Runtime,
        agent: &'static Agent,
        number: u32,
        is_cooperative: bool,
        on_error: (QueueErrorCallback, usize),
    ) -> Self {
        Self {
            runtime,
            agent,
            number,
            is_cooperative,
            on_error,
            handle: Mutex::default(),
            state: Mutex::default(),
        }
    }

    pub fn reserved(&self, slots: std::ops::Range<u64>, origin: Origin) {
        let reservations = &mut lock(&self.state).reservations;
        // Threads that share a queue may get here in another order than they took their slots.
        let later = reservations.iter().rev().take_while(|known| known.slots.start > slots.start);
        reservations.insert(reservations.len() - later.count(), Reservation { slots, origin });
    }

    /// The runtime's `hsa_amd_queue_intercept_handler`. Every packet is written on, whatever fails.
    ///
    /// # Safety
    /// `queue` is the `Queue` that the handler was registered with.
    pub unsafe extern "C" fn submitted(
        packets: *const Packet,
        count: u64,
        first_slot: u64,
        queue: *mut c_void,
        write: PacketWriter,
    ) {
        // SAFETY: the caller's promise, and the runtime passes `count` packets.
        let (queue, packets) = unsafe {
            (&*queue.cast::<Self>(), std::slice::from_raw_parts(packets, count as usize))
        };
        packets.iter().for_each(|packet| queue.runtime.forget_times(packet.completion));
        let rewritten = queue.runtime.session.guard(|| queue.rewrite(packets, first_slot));
        let outgoing = rewritten.as_deref().unwrap_or(packets);
        // SAFETY: `write` copies what it is given. In one call, because a second write could
        // overtake a first that found the queue full.
        unsafe { write(outgoing.as_ptr(), outgoing.len() as u64) };
        if let Some(rewritten) = rewritten {
            lock(&queue.state).rewritten = rewritten;
        }
    }

    /// Gives each recorded dispatch a signal of ours. Where the program gave one, a barrier behind
    /// the dispatch completes that, so the GPU itself passes the completion on, and in order.
    fn rewrite(&self, packets: &[Packet], first_slot: u64) -> Vec<Packet> {
        let state = &mut *lock(&self.state);
        let mut rewritten = std::mem::take(&mut state.rewritten);
        rewritten.clear();
        for (packet, slot) in packets.iter().zip(first_slot..) {
            let origin = state.origin_of(slot);
            let recorded = (packet.is_dispatch() && origin.is_recorded)
                .then(|| self.record(state, packet, origin.or_in_hsa_call()));
            let Some((ours, work)) = recorded.flatten() else {
                rewritten.push(*packet);
                continue;
            };
            let timed = packet.completing(ours.handle());
            match self.runtime.measuring.as_ref().zip(work) {
                Some((measuring, work)) => {
                    measuring.surround(self.runtime, self, timed, work, &mut rewritten);
                }
                None => rewritten.push(timed),
            }
            rewritten.extend(
                (packet.completion != Signal::default()).then(|| packet.completing_barrier()),
            );
        }
        rewritten
    }

    /// Gives the signal that is to time the dispatch, and in a run that measures, its record.
    fn record(
        &self,
        state: &mut State,
        packet: &Packet,
        origin: Origin,
    ) -> Option<(OwnSignal, Option<Work>)> {
        static FIRST_DISPATCH: Once = Once::new();
        FIRST_DISPATCH.call_once(lifecycle::wait_first_at_exit);
        lifecycle::expect_work_at_exit();

        let (runtime, theirs, described) =
            (self.runtime, packet.completion, self.describe(packet, origin));
        let (work, copy) = (described.id, runtime.measuring.as_ref().map(|_| described.clone()));
        runtime.session.log(described).then_some(())?;
        let Some(ours) = self.take_signal(state) else {
            // Out of memory for signals: the kernel runs as it is, and is logged without times.
            runtime.log_finished(work, None);
            return None;
        };
        if theirs != Signal::default() {
            runtime.stand_ins.begin(theirs, ours);
        }
        state.in_flight.push_back(InFlight { ours, theirs, work, launched: origin.time });
        Some((ours, copy))
    }

    fn describe(&self, packet: &Packet, origin: Origin) -> Work {
        let (runtime, device) = (self.runtime, &self.agent.device);
        let info = runtime.kernels.describe(runtime, packet.kernel_object, &device.arch);
        let is_compute = info.purpose == Purpose::Compute;
        let unexplained = Transfer { fill: info.purpose == Purpose::Fill, ..Transfer::default() };
        Work {
            kernel: is_compute.then(|| Kernel {
                name: info.name,
                grid: packet.grid(),
                workgroup: packet.workgroup(),
                lds_bytes: packet.lds_bytes,
                scratch_bytes: packet.scratch_bytes,
                registers: info.registers,
            }),
            code_object: info.code_object.filter(|_| is_compute),
            // The runtime also fills memory of its own in the middle of a program's copy.
            transfer: (!is_compute).then(|| {
                origin
                    .transfer
                    .filter(|asked| asked.fill == unexplained.fill)
                    .unwrap_or(unexplained)
            }),
            ..origin.work(runtime.session, device.id, Some(self.number))
        }
    }

    fn take_signal(&self, state: &mut State) -> Option<OwnSignal> {
        if state.spare_signals.is_empty()
            && let Some(&oldest) = state.in_flight.front()
            && self.finish_if_complete(oldest)
        {
            state.in_flight.pop_front();
            return Some(oldest.ours.rearmed());
        }
        state.spare_signals.pop().map(OwnSignal::rearmed).or_else(|| self.runtime.new_signal())
    }

    fn finish_if_complete(&self, InFlight { ours, theirs, work, .. }: InFlight) -> bool {
        let is_complete = ours.is_complete();
        if is_complete {
            let ticks = self.runtime.dispatch_ticks(self.agent.handle, ours);
            self.runtime.log_finished(work, ticks);
            if theirs != Signal::default() {
                self.runtime.stand_ins.end(theirs, ours, ticks);
            }
        }
        is_complete
    }

    /// Logs the dispatches that have finished. False if some are waiting and none has.
    pub fn collect(&self) -> bool {
        let State { in_flight, spare_signals, .. } = &mut *lock(&self.state);
        let before = in_flight.len();
        in_flight.retain(|dispatch| {
            let finished = self.finish_if_complete(*dispatch);
            spare_signals.extend(finished.then_some(dispatch.ours));
            !finished
        });
        before == 0 || in_flight.len() < before
    }

    pub fn ring_again(&self) {
        if let Some(handle) = *lock(&self.handle) {
            // SAFETY: it is not destroyed while the lock is held.
            unsafe { super::ring::ring_again(&self.runtime.hsa, handle) };
        }
    }

    pub fn is_busy(&self, time: u64) -> bool {
        let state = lock(&self.state);
        let mut reserved = state.reservations.iter().map(|taken| taken.origin);
        state.in_flight.iter().any(|dispatch| dispatch.launched <= time)
            || reserved.any(|origin| origin.is_recorded && origin.time <= time)
    }

    pub fn destroy_spare_signals(&self) {
        self.runtime.destroy_signals(std::mem::take(&mut lock(&self.state).spare_signals));
    }
}

impl State {
    fn origin_of(&mut self, slot: u64) -> Origin {
        while self.reservations.front().is_some_and(|first| first.slots.end <= slot) {
            self.reservations.pop_front();
        }
        match self.reservations.front().filter(|first| first.slots.start <= slot) {
            Some(&Reservation { ref slots, origin }) => {
                if slots.end == slot + 1 {
                    self.reservations.pop_front();
                }
                origin
            }
            None => Origin::outside_any_call(super::runtime().session, now()),
        }
    }
}
