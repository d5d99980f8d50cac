//! One hardware queue: its packets on their way to the GPU, and the dispatches in flight.

mod hardware;
pub mod hooks;
pub mod other_tools;
mod registry;
mod ring;

use std::collections::VecDeque;
use std::sync::{Mutex, Once};

pub use registry::Registry;

use super::Runtime;
use super::agents::Agent;
use super::hsa::Signal;
use super::kernels::Purpose;
use super::measuring::Measuring;
use super::origin::{self, Origin};
use super::packet::Packet;
use super::signals::{Engine, OwnSignal, Timed};
use crate::lifecycle;
use crate::log::{Kernel, Transfer, Work};
use crate::system::lock;
use hardware::RuntimeQueue;
use ring::{Advance, Hold, Ring};

pub struct Queue {
    runtime: &'static Runtime,
    pub agent: &'static Agent,
    pub number: u32,
    /// How many packets may be added to a dispatch. 0 unless the run measures kernels.
    extra_packets: u64,
    ring: Ring<RuntimeQueue, Origin>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    in_flight: VecDeque<InFlight>,
    spare_signals: Vec<OwnSignal>,
}

#[derive(Clone, Copy)]
struct InFlight {
    ours: OwnSignal,
    /// The signal that the program gave the dispatch, or 0.
    theirs: Signal,
    timed: Timed,
}

impl Queue {
    fn new(
        runtime: &'static Runtime,
        agent: &'static Agent,
        number: u32,
        hardware: RuntimeQueue,
    ) -> Self {
        let measures = runtime.measuring.as_ref().is_some_and(|it| it.prepare(runtime, agent));
        // One more for the barrier that completes the program's signal.
        let extra_packets = if measures { Measuring::EXTRA_PACKETS + 1 } else { 0 };
        Self {
            runtime,
            agent,
            number,
            extra_packets,
            ring: Ring::new(hardware),
            state: Mutex::default(),
        }
    }

    fn keys(&self) -> [usize; 2] {
        self.ring.hardware.keys()
    }

    /// Reserves slots for the calling thread. They are held back from the GPU only if their packets
    /// need editing.
    #[inline(always)]
    fn advance(&self, advance: Advance) -> u64 {
        if origin::is_all_unrecorded(self.runtime.session) && !self.runtime.borrowed.any() {
            return self.ring.advance(advance, None);
        }
        self.advance_and_hold(advance)
    }

    #[inline(never)]
    fn advance_and_hold(&self, advance: Advance) -> u64 {
        let origin = Origin::of_work_on(self.runtime.session, self.agent.device.id);
        let hold = match origin {
            Some(tag) => Some(Hold { tag, extra_packets: self.extra_packets }),
            None => self
                .runtime
                .borrowed
                .any()
                .then(|| Hold { tag: Origin::default(), extra_packets: 0 }),
        };
        self.ring.advance(advance, hold)
    }

    #[inline]
    fn doorbell(&self, last: u64) {
        self.ring.doorbell(last, &mut |origin, packet, spare, out| {
            self.edit(origin, packet, spare, out)
        });
    }

    /// Always passes the packet on, even if recording it fails.
    fn edit(&self, origin: &Origin, packet: Packet, spare: u64, out: &mut VecDeque<Packet>) {
        let (runtime, before) = (self.runtime, out.len());
        let edited = runtime.session.guard(|| {
            if packet.is_dispatch()
                && origin.is_recorded
                && self.record(origin, packet, spare, out).is_some()
            {
                return Some(());
            }
            runtime.signal_is_used_untimed(packet.completion);
            None
        });
        if edited.flatten().is_none() {
            out.truncate(before);
            out.push_back(packet);
        }
    }

    /// Records a dispatch. `None` if the packet must run unchanged.
    fn record(
        &self,
        origin: &Origin,
        packet: Packet,
        spare: u64,
        out: &mut VecDeque<Packet>,
    ) -> Option<()> {
        static FIRST_DISPATCH: Once = Once::new();
        FIRST_DISPATCH.call_once(lifecycle::wait_first_at_exit);
        lifecycle::expect_work_at_exit();

        let (runtime, theirs, work) =
            (self.runtime, packet.completion, self.describe(&packet, origin));
        let timed = Timed {
            work: work.id,
            launched: origin.time,
            agent: self.agent,
            engine: Engine::Compute,
        };
        let has_room = self.extra_packets > 0 && spare >= self.extra_packets;
        let chosen = runtime
            .measuring
            .as_ref()
            .map(|it| (it, it.choose(runtime, self, &packet, &work, has_room)));
        runtime.session.log(work).then_some(())?;
        other_tools::note_dispatch(timed.work);

        let Some((measuring, Some(chosen))) = chosen else {
            let signal = match theirs {
                Signal(0) => self.time_with_own_signal(timed, theirs)?,
                _ => runtime.time_with_signal_of_program(timed, theirs),
            };
            out.push_back(packet.completing(signal));
            return Some(());
        };
        // The program must not learn that the kernel has ended before it has been measured.
        runtime.signal_is_used_untimed(theirs);
        let ours = self.time_with_own_signal(timed, theirs)?;
        measuring.surround(runtime, self, packet.completing(ours), chosen, out);
        out.extend((theirs != Signal(0)).then(|| packet.completing_barrier()));
        Some(())
    }

    fn time_with_own_signal(&self, timed: Timed, theirs: Signal) -> Option<Signal> {
        let state = &mut *lock(&self.state);
        let Some(ours) = self.take_signal(state) else {
            // Out of memory for signals: the kernel is logged without times.
            self.runtime.log_finished(timed.work, None);
            return None;
        };
        if theirs != Signal(0) {
            self.runtime.stand_ins.begin(theirs, ours);
        }
        state.in_flight.push_back(InFlight { ours, theirs, timed });
        Some(ours.handle())
    }

    fn describe(&self, packet: &Packet, origin: &Origin) -> Work {
        let (runtime, device) = (self.runtime, &self.agent.device);
        let info = runtime.kernels.describe(runtime, packet.kernel_object, &device.arch);
        let work = origin.work(runtime.session, device.id, Some(self.number));
        if info.purpose != Purpose::Compute {
            return origin.as_transfer(
                work,
                Transfer { fill: info.purpose == Purpose::Fill, ..Transfer::default() },
            );
        }
        let kernel = Kernel {
            name: info.name,
            grid: packet.grid(),
            workgroup: packet.workgroup(),
            lds_bytes: packet.lds_bytes,
            scratch_bytes: packet.scratch_bytes,
            registers: info.registers,
        };
        let node = origin.replay.as_ref().and_then(|it| it.next_kernel(info.symbol, &kernel));
        Work { kernel: Some(kernel), code_object: info.code_object, node, ..work }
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

    fn finish_if_complete(&self, InFlight { ours, theirs, timed }: InFlight) -> bool {
        let is_complete = ours.is_complete();
        if is_complete {
            let ticks = self.runtime.ticks(&timed, ours.handle());
            self.runtime.log_finished(timed.work, ticks);
            if theirs != Signal(0) {
                self.runtime.stand_ins.end(theirs, ours, ticks);
            }
        }
        is_complete
    }

    /// Submits packets that an earlier doorbell left behind, and logs the dispatches that have
    /// finished.
    pub fn collect(&self) {
        let session = self.runtime.session;
        if self.ring.catch_up() && !session.is_paused() {
            session.notice(
                "not_traced",
                "Work was put into a queue without going through the HSA runtime, for example by a \
                 kernel that launches another. That work is not recorded.",
            );
        }
        self.ring.tend(&mut |origin, packet, spare, out| self.edit(origin, packet, spare, out));
        self.log_finished();
    }

    fn log_finished(&self) {
        let State { in_flight, spare_signals } = &mut *lock(&self.state);
        in_flight.retain(|dispatch| {
            let finished = self.finish_if_complete(*dispatch);
            spare_signals.extend(finished.then_some(dispatch.ours));
            !finished
        });
    }

    pub fn is_busy(&self, time: u64) -> bool {
        // Check in this order, since a dispatch moves from the ring to `in_flight`.
        self.ring.holds(|origin| origin.is_recorded && origin.time <= time)
            || lock(&self.state).in_flight.iter().any(|it| it.timed.launched <= time)
    }

    pub fn free_spare_signals(&self) {
        self.runtime.destroy_signals(std::mem::take(&mut lock(&self.state).spare_signals));
    }

    /// The queue is being destroyed. What has not finished stays unfinished.
    fn close(&self) {
        self.runtime.session.guard(|| self.log_finished());
        self.free_spare_signals();
        *lock(&self.state) = State::default();
    }
}
