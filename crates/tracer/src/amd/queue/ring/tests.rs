//! The ring against a model of the GPU, under random interleavings of several producers.

use std::cell::{Cell, RefCell};

use super::*;
use crate::amd::hsa::Signal;

const SIZE: u64 = 32;
/// The mark of the packets that an edit adds.
const ADDED: u64 = u64::MAX;

#[derive(Default)]
struct Model {
    slots: RefCell<[Option<Packet>; SIZE as usize]>,
    read: Cell<u64>,
    written: Cell<u64>,
    rung: Cell<u64>,
}

impl Hardware for Model {
    fn size(&self) -> u64 {
        SIZE
    }
    fn read_index(&self) -> u64 {
        self.read.get()
    }
    fn write_index(&self) -> u64 {
        self.written.get()
    }
    fn publish(&self, end: u64) {
        self.written.set(self.written.get().max(end));
    }
    fn ring_doorbell(&self, last: u64) {
        assert!(last < self.written.get());
        self.rung.set(self.rung.get().max(last + 1));
    }
    fn packet(&self, slot: u64) -> Option<Packet> {
        self.slots.borrow()[(slot % SIZE) as usize]
    }
    fn wait_for_room(&self, _: u64) {}
    fn write(&self, slot: u64, packet: &Packet) {
        assert!((self.read.get()..self.read.get() + SIZE).contains(&slot), "a slot in use");
        self.slots.borrow_mut()[(slot % SIZE) as usize] = Some(*packet);
    }
}

impl Model {
    /// Runs the next packet. Like a GPU, it may look as far as the write index without a doorbell.
    fn run(&self, is_eager: bool) -> Option<Packet> {
        let (slot, end) =
            (self.read.get(), if is_eager { self.written.get() } else { self.rung.get() });
        let packet =
            (slot < end).then(|| self.slots.borrow_mut()[(slot % SIZE) as usize].take())??;
        self.read.set(slot + 1);
        Some(packet)
    }
}

fn marked(mark: u64) -> Packet {
    let mut packet = Packet::default();
    packet.kernel_object = mark;
    packet
}

/// Puts a signal on the packet, and surrounds it with two more if there is room.
fn edit(_: &(), packet: Packet, spare: u64, out: &mut VecDeque<Packet>) {
    let added = (spare >= 2).then(|| marked(ADDED));
    out.extend(added.into_iter().chain([packet.completing(Signal(1))]).chain(added));
}

/// Gives how many packets ran, and how many were added.
fn simulate(seed: u64, extra_packets: u64) -> (usize, usize) {
    let mut random = fastrand::Rng::with_seed(seed);
    let ring = Ring::<_, ()>::new(Model::default());
    let mut producers: [Range<u64>; 3] = [0..0, 0..0, 0..0];
    let (mut expected, mut ran) = (Vec::new(), Vec::new());
    for step in 0..4000 {
        let slots = &mut producers[random.usize(..3)];
        if !slots.is_empty() {
            if slots.start < ring.hardware.read_index() + SIZE {
                ring.hardware.write(slots.start, &marked(slots.start + 1));
                slots.start += 1;
                // A batch that does not fit must be rung in parts.
                if slots.is_empty()
                    || slots.start == ring.hardware.read_index() + SIZE
                    || random.bool()
                {
                    ring.doorbell(slots.start - 1, &mut edit);
                }
            }
        } else if step < 3000 {
            let (count, is_held) = (random.u64(1..8), random.u8(..4) > 0);
            let hold = is_held.then_some(Hold { tag: (), extra_packets });
            let (advance, count) = match random.bool() {
                true => (Advance::Add(count), count),
                false => {
                    let expected = ring.load_index();
                    (Advance::CompareAndSwap { expected, new: expected + 1 }, 1)
                }
            };
            let first = ring.advance(advance, hold);
            *slots = first..first + count;
            expected.extend(slots.clone().map(|slot| (slot + 1, is_held)));
        }
        // The GPU falls behind for a while, so that the ring fills up.
        for _ in 0..if step % 400 < 200 { random.u8(..8) } else { 0 } {
            ran.extend(ring.hardware.run(random.bool()));
        }
        // Only added slots can be left behind by a doorbell.
        if extra_packets > 0 && step % 16 == 0 {
            ring.tend(&mut edit);
        }
    }
    while let Some(packet) = ring.hardware.run(false) {
        ran.push(packet);
    }
    let is_programs = |packet: &&Packet| ![0, ADDED].contains(&packet.kernel_object);
    let own =
        ran.iter().filter(is_programs).map(|it| (it.kernel_object, it.completion == Signal(1)));
    assert_eq!(own.collect::<Vec<_>>(), expected, "seed {seed}");
    assert!(!ring.holds(|()| true) && (extra_packets > 0 || ran.len() == expected.len()));
    (expected.len(), ran.iter().filter(|packet| packet.kernel_object == ADDED).count())
}

#[test]
fn every_packet_runs_once_in_order_and_only_after_its_edit() {
    for seed in 0..40 {
        let (packets, added) = simulate(seed, 0);
        assert!(packets > 20 * SIZE as usize && added == 0);
        let (packets, added) = simulate(seed, 2);
        assert!(added > packets, "most packets were held, and had room");
    }
}

#[test]
fn a_program_may_wait_for_one_packet_before_it_writes_the_next_that_it_reserved() {
    let ring = Ring::new(Model::default());
    let first = ring.advance(Advance::Add(3), Some(Hold { tag: (), extra_packets: 2 }));
    for slot in first..first + 3 {
        ring.hardware.write(slot, &marked(slot));
        ring.doorbell(slot, &mut edit);
        let ran = std::iter::from_fn(|| ring.hardware.run(false)).map(|it| it.kernel_object);
        assert_eq!(ran.collect::<Vec<_>>(), [ADDED, slot, ADDED]);
    }
}

#[test]
fn a_program_that_counts_by_itself_keeps_its_indices() {
    let ring = Ring::new(Model::default());
    for slot in 0..3 {
        ring.hardware.write(slot, &marked(slot));
        ring.advance(Advance::Store(slot + 1), Some(Hold { tag: (), extra_packets: 2 }));
        ring.doorbell(slot, &mut edit);
        assert_eq!(ring.hardware.run(false).map(|it| it.kernel_object), Some(slot));
    }
}

#[test]
fn a_packet_whose_doorbell_went_round_the_runtime_still_runs() {
    for hold in [None, Some(Hold { tag: (), extra_packets: 0 })] {
        let ring = Ring::new(Model::default());
        let slot = ring.advance(Advance::Add(1), hold);
        ring.hardware.write(slot, &marked(7));
        ring.tend(&mut edit);
        assert!(ring.hardware.run(false).is_none(), "it may only be half written");
        ring.tend(&mut edit);
        assert_eq!(ring.hardware.run(false).map(|it| it.kernel_object), Some(7));
    }
}

#[test]
fn a_doorbell_for_the_first_slot_of_a_batch_releases_all_that_are_written() {
    let ring = Ring::new(Model::default());
    let first = ring.advance(Advance::Add(4), Some(Hold { tag: (), extra_packets: 0 }));
    (first..first + 3).for_each(|slot| ring.hardware.write(slot, &marked(slot)));
    ring.doorbell(first, &mut edit);
    assert_eq!(std::iter::from_fn(|| ring.hardware.run(false)).count(), 3);
    assert!(!ring.holds(|()| true), "no exit waits for a slot that nobody has rung for");
}
