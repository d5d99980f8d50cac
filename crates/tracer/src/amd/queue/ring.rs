//! The ring buffer of a hardware queue, with a shadow write index that hides packets from the GPU
//! until the tracer has seen them.
//!
//! The program has the real queue, and writes its packets into the real ring. Only the write index
//! that it increments is ours. When it rings the doorbell, we edit the new packets in place, and
//! then move the real write index past them.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::amd::packet::Packet;
use crate::session::as_tracer;
use crate::system::lock;

/// The runtime's real queue.
pub trait Hardware {
    fn size(&self) -> u64;
    fn read_index(&self) -> u64;
    fn write_index(&self) -> u64;
    /// Moves the write index up to `end`, unless it is past that.
    fn publish(&self, end: u64);
    fn ring_doorbell(&self, last: u64);
    /// The packet in a slot, unless that is marked as empty.
    fn packet(&self, slot: u64) -> Option<Packet>;
    fn write(&self, slot: u64, packet: &Packet);
    /// Returns once the slot is free, or once the GPU has no packets left that could free it.
    fn wait_for_room(&self, slot: u64);
}

/// What a program does to the write index.
#[derive(Clone, Copy)]
pub enum Advance {
    Add(u64),
    Store(u64),
    CompareAndSwap { expected: u64, new: u64 },
}

/// A request to hold reserved slots back until their packets have been edited.
#[derive(Clone, Copy)]
pub struct Hold<Tag> {
    pub tag: Tag,
    /// How many packets an edit may add to each packet.
    pub extra_packets: u64,
}

/// Appends the edited form of a packet to the list. The `u64` is the most packets that it may add.
pub type Edit<'a, Tag> = &'a mut dyn FnMut(&Tag, Packet, u64, &mut VecDeque<Packet>);

pub struct Ring<H, Tag> {
    pub hardware: H,
    /// The write index as the program sees it.
    reserved: AtomicU64,
    /// The number of open reservations. It is incremented before `reserved` is.
    held: AtomicU64,
    /// Whether the program has loaded the write index. A program that keeps its own count would not
    /// notice slots that we add.
    is_index_loaded: AtomicBool,
    state: Mutex<State<Tag>>,
}

struct State<Tag> {
    reservations: VecDeque<Reservation<Tag>>,
    /// The program has rung the doorbell for all slots before this one.
    rung: u64,
    /// [`Ring::submit`] has rung the real doorbell for all slots before this one.
    passed_on: u64,
    /// The packets of the first reservation that have been edited and not yet written.
    outgoing: VecDeque<Packet>,
    /// The real write index, if slots were waiting behind it when the ring was last tended.
    stalled_at: Option<u64>,
}

/// Slots that the program has reserved. Each range shrinks from its start as packets are processed.
struct Reservation<Tag> {
    /// Where the program writes.
    input: Range<u64>,
    /// Where the edited packets go: the same slots, and any that we added before or after them.
    output: Range<u64>,
    tag: Tag,
}

impl<H: Hardware, Tag> Ring<H, Tag> {
    pub fn new(hardware: H) -> Self {
        let (reservations, outgoing) = Default::default();
        Self {
            reserved: hardware.write_index().into(),
            hardware,
            held: 0.into(),
            is_index_loaded: false.into(),
            state: Mutex::new(State {
                reservations,
                rung: 0,
                passed_on: 0,
                outgoing,
                stalled_at: None,
            }),
        }
    }

    /// The write index, for the program.
    pub fn load_index(&self) -> u64 {
        self.is_index_loaded.store(true, Relaxed);
        self.catch_up();
        self.reserved.load(SeqCst)
    }

    /// Catches up with code that increments the real write index directly, as a GPU does. Returns
    /// true if that has happened.
    pub fn catch_up(&self) -> bool {
        let real = self.hardware.write_index();
        real > self.reserved.load(SeqCst) && real > self.reserved.fetch_max(real, SeqCst)
    }

    /// Advances the write index, and returns the value that the program should see as the previous
    /// index.
    #[inline(always)]
    pub fn advance(&self, advance: Advance, hold: Option<Hold<Tag>>) -> u64 {
        match hold {
            None => self.take(advance, 0).0,
            Some(hold) => self.advance_and_hold(advance, hold),
        }
    }

    fn advance_and_hold(&self, advance: Advance, Hold { tag, extra_packets }: Hold<Tag>) -> u64 {
        let (earlier, is_moved, end) = as_tracer(|| {
            let state = &mut *lock(&self.state);
            self.held.fetch_add(1, SeqCst);
            let (earlier, input, output) = self.take(advance, extra_packets);
            let result = (earlier, output.start < input.start, input.end);
            if input.is_empty() {
                self.held.fetch_sub(1, SeqCst);
            } else {
                state.reservations.push_back(Reservation { input, output, tag });
            }
            result
        });
        // Some releases of HIP wait for room for a batch before they reserve its slots, so we must
        // wait again if we moved the batch.
        if is_moved && end - earlier > 1 {
            self.hardware.wait_for_room(end - 1);
        }
        earlier
    }

    /// Returns the index to give the program, the program's new slots, and those slots plus the
    /// ones added for our packets.
    #[inline(always)]
    fn take(&self, advance: Advance, extra_packets: u64) -> (u64, Range<u64>, Range<u64>) {
        // A packet that is already written cannot move, so our slots go after it. This works only
        // for a single packet: a second would be in the way of the first, which the program may
        // wait for.
        let behind =
            |earlier: u64, new: u64| if new.wrapping_sub(earlier) == 1 { extra_packets } else { 0 };
        match advance {
            Advance::Add(count) => {
                // The program waits until its last slot is free, so all must fit into the ring.
                let before = match extra_packets {
                    0 => 0,
                    _ => count
                        .saturating_mul(extra_packets)
                        .min(self.hardware.size().saturating_sub(count.saturating_add(4))),
                };
                let start = self.reserved.fetch_add(before + count, SeqCst);
                (
                    start + before,
                    start + before..start + before + count,
                    start..start + before + count,
                )
            }
            Advance::Store(new) => {
                let earlier = self.reserved.load(SeqCst);
                let follows = self.is_index_loaded.swap(false, Relaxed);
                let end = new + if follows { behind(earlier, new) } else { 0 };
                self.reserved.store(end, SeqCst);
                (earlier, earlier..new, earlier..end)
            }
            Advance::CompareAndSwap { expected, new } => {
                let end = new + behind(expected, new);
                match self.reserved.compare_exchange(expected, end, SeqCst, SeqCst) {
                    Ok(_) => (expected, expected..new, expected..end),
                    Err(found) => (found, 0..0, 0..0),
                }
            }
        }
    }

    /// The program rings the doorbell: its packets are written up to the slot `last`.
    #[inline(always)]
    pub fn doorbell(&self, last: u64, edit: Edit<Tag>) {
        let end = self.reserved.load(SeqCst);
        if self.held.load(SeqCst) == 0 {
            self.hardware.publish(end);
            self.hardware.ring_doorbell(last);
        } else {
            self.edit_and_ring(last, edit);
        }
    }

    #[inline(never)]
    fn edit_and_ring(&self, last: u64, edit: Edit<Tag>) {
        as_tracer(|| {
            let state = &mut *lock(&self.state);
            // Some releases of HIP ring for the first slot of a batch, and mean them all.
            let own = state.reservations.iter().find(|it| it.input.contains(&last));
            let next = last.saturating_add(1);
            self.submit(
                state,
                own.map_or(next, |own| self.end_of_written(next..own.input.end)),
                edit,
            );
        });
    }

    /// Submits what a doorbell left behind: our own packets that did not fit into the ring, and the
    /// packets of a program that rings the doorbell without the runtime. Call this periodically.
    pub fn tend(&self, edit: Edit<Tag>) {
        let Ok(mut state) = self.state.try_lock() else { return };
        let (published, reserved) = (self.hardware.write_index(), self.reserved.load(SeqCst));
        let stalled_at = (published < reserved).then_some(published);
        if std::mem::replace(&mut state.stalled_at, stalled_at) == stalled_at
            && stalled_at.is_some()
        {
            let first = state.reservations.front().filter(|it| it.output.start == published);
            let rung = self.end_of_written(first.map_or(published, |it| it.input.start)..reserved);
            self.submit(&mut state, rung, edit);
        } else if !state.reservations.is_empty() {
            self.submit(&mut state, 0, edit);
        }
    }

    /// The first of these slots that has no packet yet.
    fn end_of_written(&self, mut slots: Range<u64>) -> u64 {
        let (end, free_end) = (slots.end, if slots.is_empty() { 0 } else { self.free_end() });
        slots.find(|slot| *slot >= free_end || self.hardware.packet(*slot).is_none()).unwrap_or(end)
    }

    /// From this slot on, the ring still holds unread packets of the previous lap.
    fn free_end(&self) -> u64 {
        self.hardware.read_index() + self.hardware.size()
    }

    fn submit(&self, state: &mut State<Tag>, newly_rung: u64, edit: Edit<Tag>) {
        let State { reservations, outgoing, .. } = state;
        let (mut rung, free_end) = (state.rung.max(newly_rung), self.free_end());
        let (reserved, mut done) = (self.reserved.load(SeqCst), 0);
        while let Some(Reservation { input, output, tag }) = reservations.front_mut() {
            while !output.is_empty() && output.start < free_end {
                if input.is_empty() || !outgoing.is_empty() && output.start < input.start {
                    self.hardware
                        .write(output.start, &outgoing.pop_front().unwrap_or(Packet::NOTHING));
                    output.start += 1;
                    rung = rung.max(output.start);
                } else if input.start < rung.min(free_end)
                    && let Some(packet) = self.hardware.packet(input.start)
                {
                    let spare = (output.end - output.start) - (input.end - input.start);
                    edit(tag, packet, spare - outgoing.len() as u64, outgoing);
                    input.start += 1;
                } else {
                    break;
                }
            }
            if !output.is_empty() {
                break;
            }
            reservations.pop_front();
            done += 1;
        }
        let end = reservations.front().map_or(reserved, |first| first.output.start);
        state.rung = rung.min(reserved);
        self.hardware.publish(end);
        // The GPU may have stopped at a slot that was empty when an earlier doorbell passed it.
        let runnable = state.rung.min(end);
        if runnable > state.passed_on || (1..=runnable).contains(&newly_rung) {
            self.hardware.ring_doorbell(runnable - 1);
            state.passed_on = runnable;
        }
        self.held.fetch_sub(done, SeqCst);
    }

    /// Whether any packet whose tag matches has had its doorbell rung but has not reached the GPU
    /// yet.
    pub fn holds(&self, is_wanted: impl Fn(&Tag) -> bool) -> bool {
        let state = lock(&self.state);
        let mut rung = state
            .reservations
            .iter()
            .filter(|it| it.input.start < state.rung || it.input.is_empty());
        rung.any(|it| is_wanted(&it.tag))
    }
}

#[cfg(test)]
mod tests;
