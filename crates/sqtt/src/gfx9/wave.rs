//! Turns the tokens of one wave into records.
//!
//! An instruction has two tokens: one when it issues, and one that gives its class. Later tokens
//! also correct the times of earlier records, so the last few records of a wave are kept.

use crate::attribution::Follower;
use crate::session::Session;
use crate::{Category, Record};

/// How many records are kept. A replay of an older record does not lengthen it.
const KEPT: usize = 16;

/// The class of an immediate, which has no instruction token.
const NO_CLASS: u8 = u8::MAX;

/// `SQ_THREAD_TRACE_INST_TYPE_*` in Linux's vega10_enum.h.
const SET_PC: u64 = 7;
const FIRST_REPLAY: u64 = 19;
const REPLAYED: [u8; 6] = [0, 16, 2, 3, 4, 14];
const ENTER_TRAP: u64 = 29;

/// The category of each class, and by how many cycles its token lags behind the round of issues.
const CLASSES: [(Category, u8); 32] = {
    let mut classes = [(Category::Unknown, 0); 32];
    (classes[0], classes[16]) = ((Category::Smem, 5), (Category::Smem, 5));
    (classes[1], classes[17]) = ((Category::Salu, 5), (Category::Salu, 5));
    (classes[2], classes[3]) = ((Category::Vmem, 0), (Category::Vmem, 0));
    (classes[4], classes[14]) = ((Category::Flat, 0), (Category::Flat, 0));
    (classes[5], classes[18]) = ((Category::Valu, 2), (Category::Valu, 2));
    classes[28] = (Category::Valu, 2);
    classes[6] = (Category::Lds, 1);
    classes[SET_PC as usize] = (Category::Salu, 0);
    (classes[12], classes[13]) = ((Category::Taken, 1), (Category::NotTaken, 1));
    classes[15] = (Category::Message, 1);
    classes[ENTER_TRAP as usize] = (Category::Trap, 0);
    classes
};

pub(super) struct TracedWave {
    /// Record `n` of the wave is at `n % KEPT`.
    kept: [Kept; KEPT],
    /// The numbers of the oldest kept record, the first that may be open, and the next record.
    first: usize,
    first_open: usize,
    next: usize,
    /// When the wave last failed to issue.
    stalled_at: Option<u64>,
    state: State,
    /// How many of its jumps still lack their address.
    awaited_addresses: u64,
    follower: Follower,
}

#[derive(Clone, Copy, Default)]
struct Kept {
    /// While the record is open, its category is unknown and `stall` is the time since it stalled.
    record: Record,
    class: u8,
    has_stalled: bool,
    then_jumps: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Running,
    AskedToSave,
    Saved,
    /// The wave is in the trap handler, whose instructions are not the kernel's.
    Trapped,
}

impl TracedWave {
    pub fn new(follower: Follower) -> Box<Self> {
        Box::new(Self {
            kept: [Kept::default(); KEPT],
            first: 0,
            first_open: 0,
            next: 0,
            stalled_at: None,
            state: State::Running,
            awaited_addresses: 0,
            follower,
        })
    }

    #[inline(always)]
    pub fn stall(&mut self, time: u64) {
        self.stalled_at = Some(time);
    }

    #[inline(always)]
    pub fn issue(&mut self, time: u64, session: &mut Session<'_>) {
        if self.state == State::Running {
            let stalled_at = self.stalled_at.take_if(|stalled_at| *stalled_at < time);
            let record =
                Record { time, stall: time - stalled_at.unwrap_or(time), ..Record::default() };
            let has_stalled = stalled_at.is_some();
            self.add(Kept { record, class: NO_CLASS, has_stalled, then_jumps: false }, session);
        }
    }

    /// An immediate's token comes at its end. It began when the previous instruction ended.
    #[inline(always)]
    pub fn immediate(&mut self, now: u64, session: &mut Session<'_>) {
        if self.state != State::Running {
            return;
        }
        let time = match self.before(self.next) {
            Some(previous) if previous.category != Category::Unknown => {
                trim(previous, now).min(now)
            }
            _ => now,
        };
        let duration = now + 4 - time;
        let record = Record { time, stall: duration, duration, category: Category::Immediate };
        self.add(Kept { record, class: NO_CLASS, ..Kept::default() }, session);
    }

    /// Completes the oldest open record with its `class`.
    #[inline(always)]
    pub fn complete(&mut self, class: u64, now: u64, phase: &mut u64, session: &mut Session<'_>) {
        if self.state != State::Running {
            return self.complete_in_trap(class, now);
        }
        let mut index = self.first_open.max(self.first);
        while index < self.next && self.kept[index % KEPT].record.category != Category::Unknown {
            index += 1;
        }
        self.first_open = index;
        if index == self.next {
            session.losses.stray_tokens += 1;
            return;
        }
        let Kept { record: Record { time: issued, stall, .. }, has_stalled, .. } =
            self.kept[index % KEPT];
        *phase += u64::from(self.before(self.next - 1).is_some_and(|it| issued < it.end()));
        let previous_end = self.before(index).map_or(0, |previous| trim(previous, issued));
        let (category, offset) = CLASSES[class as usize % 32];
        if category == Category::Unknown {
            return self.replay(index, class, now);
        }
        let simd = u64::from(self.follower.wave.place.simd);
        let lag = ((*phase + simd) % 4 + u64::from(offset)) & !3;
        let end = issued + 4 + now.saturating_sub(issued + lag);
        let time = if has_stalled { previous_end.max(issued - stall) } else { issued };
        let kept = &mut self.kept[index % KEPT];
        let (stall, duration) = (issued.saturating_sub(time), end.saturating_sub(time).max(4));
        (kept.record, kept.class) = (Record { time, stall, duration, category }, class as u8);
        self.first_open += 1;
        if class == SET_PC {
            kept.then_jumps = true;
            self.awaited_addresses += 1;
        } else if class == ENTER_TRAP {
            self.state = State::Trapped;
            session.losses.traps += 1;
        }
    }

    /// Drops an open record that is not an instruction. If it is the replay of an instruction that
    /// hit a page fault, that instruction is extended until now.
    #[cold]
    fn replay(&mut self, index: usize, class: u64, now: u64) {
        let replayed = REPLAYED.get(class.wrapping_sub(FIRST_REPLAY) as usize);
        let is_original = |earlier: &usize| Some(&self.kept[earlier % KEPT].class) == replayed;
        if let Some(original) = (self.first..index).rev().find(is_original) {
            let record = &mut self.kept[original % KEPT].record;
            let longer = (now + 4).saturating_sub(record.end());
            (record.stall, record.duration) = (record.stall + longer, record.duration + longer);
        }
        self.next -= 1;
        (index..self.next).for_each(|at| self.kept[at % KEPT] = self.kept[(at + 1) % KEPT]);
    }

    /// The first jump in the trap handler is the return from it.
    #[cold]
    fn complete_in_trap(&mut self, class: u64, now: u64) {
        if self.state == State::Trapped && class == SET_PC {
            (self.state, self.stalled_at) = (State::Running, None);
            self.jump_after_last();
            if let Some(trap) = self.before(self.next).filter(|it| it.category == Category::Trap) {
                trap.duration = (now + 4).saturating_sub(trap.time);
            }
        }
    }

    fn jump_after_last(&mut self) -> bool {
        let has_last = self.next > self.first;
        if has_last && !std::mem::replace(&mut self.kept[(self.next - 1) % KEPT].then_jumps, true) {
            self.awaited_addresses += 1;
        }
        has_last
    }

    pub fn go_to(&mut self, address: u64, session: &mut Session<'_>) {
        if self.awaited_addresses == 0 && self.state == State::Running && !self.jump_after_last() {
            self.awaited_addresses += 1;
            self.follower.jump(session);
        }
        if self.awaited_addresses > 0 {
            self.awaited_addresses -= 1;
            self.follower.go_to(address, session);
        }
    }

    pub fn request_save(&mut self) {
        self.state = State::AskedToSave;
    }

    /// Handles the wave being saved or restored in a context switch.
    pub fn switch(&mut self, time: u64, session: &mut Session<'_>) {
        if self.state == State::AskedToSave {
            self.state = State::Saved;
            session.losses.traps += 1;
            let record = Record { time, stall: 0, duration: 4, category: Category::Trap };
            self.add(Kept { record, class: NO_CLASS, ..Kept::default() }, session);
        } else if self.state == State::Saved {
            self.state = State::Trapped;
        }
    }

    /// If so, an end token does not mean that the wave has finished.
    pub fn is_switched_out(&self) -> bool {
        self.state == State::Saved
    }

    pub fn lose_track(&mut self, session: &mut Session<'_>) {
        self.release_all(session);
        (self.stalled_at, self.awaited_addresses) = (None, 0);
        self.follower.lose_track(session);
    }

    pub fn end(mut self: Box<Self>, time: u64, session: &mut Session<'_>) {
        self.follower.wave.end = Some(time);
        self.finish(session);
    }

    pub fn finish(mut self: Box<Self>, session: &mut Session<'_>) {
        self.release_all(session);
        self.follower.finish(session);
    }

    #[inline(always)]
    fn before(&mut self, index: usize) -> Option<&mut Record> {
        (index > self.first).then(|| &mut self.kept[(index - 1) % KEPT].record)
    }

    #[inline(always)]
    fn add(&mut self, kept: Kept, session: &mut Session<'_>) {
        if self.next - self.first == KEPT {
            self.release(session);
        }
        self.kept[self.next % KEPT] = kept;
        self.next += 1;
    }

    #[inline(always)]
    fn release(&mut self, session: &mut Session<'_>) {
        let Kept { record, then_jumps, .. } = self.kept[self.first % KEPT];
        self.first += 1;
        match record.category {
            Category::Unknown => session.losses.stray_tokens += 1,
            _ => self.follower.push(record, session),
        }
        if then_jumps {
            self.follower.jump(session);
        }
    }

    fn release_all(&mut self, session: &mut Session<'_>) {
        while self.first < self.next {
            self.release(session);
        }
    }
}

/// Cuts a record short where the next one starts, and returns its end.
#[inline(always)]
fn trim(record: &mut Record, next: u64) -> u64 {
    if record.end() > next {
        record.duration = next.saturating_sub(record.time).max(4);
        record.stall = record.stall.min(record.duration);
    }
    record.end()
}
