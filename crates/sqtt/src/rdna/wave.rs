//! From the tokens of one wave to its records.

use super::ops::{Effect, Op};
use crate::attribution::Follower;
use crate::session::Session;
use crate::{Category, Record};

pub(super) struct TracedWave {
    /// The latest time at which the wave issued or became ready.
    mark: u64,
    /// Whether it has been waiting to issue since `mark`.
    is_ready: bool,
    /// The end of the wave's last record. Before the first record, an immediate starts at its own
    /// time.
    previous_end: u64,
    /// When the wave entered the trap handler, whose instructions are not the kernel's.
    trapped_at: Option<u64>,
    /// How many of its jumps still lack their address.
    awaited_addresses: u64,
    follower: Follower,
}

impl TracedWave {
    pub fn new(follower: Follower) -> Self {
        Self {
            mark: follower.wave.begin.unwrap_or(0),
            is_ready: false,
            previous_end: u64::MAX,
            trapped_at: None,
            awaited_addresses: 0,
            follower,
        }
    }

    #[inline(always)]
    pub fn become_ready(&mut self, time: u64) {
        (self.is_ready, self.mark) = (true, self.mark.max(time));
    }

    #[inline(always)]
    pub fn issue(&mut self, time: u64, category: Category, cycles: u64, session: &mut Session<'_>) {
        let stall = time.saturating_sub(self.mark) * u64::from(self.is_ready);
        (self.is_ready, self.mark) = (false, self.mark.max(time));
        self.push(
            Record { time: time - stall, stall, duration: stall + cycles, category },
            session,
        );
    }

    /// An immediate's token comes at its end. It began when the previous instruction ended.
    #[inline(always)]
    pub fn immediate(&mut self, time: u64, session: &mut Session<'_>) {
        let (stall, category) = (time.saturating_sub(self.previous_end), Category::Immediate);
        (self.is_ready, self.mark) = (false, self.mark.max(time + 1));
        self.push(Record { time: time - stall, stall, duration: stall + 1, category }, session);
    }

    #[inline(always)]
    fn push(&mut self, record: Record, session: &mut Session<'_>) {
        if self.trapped_at.is_none() {
            self.previous_end = record.end();
            self.follower.push(record, session);
        }
    }

    #[inline(never)]
    pub fn apply_rare(&mut self, op: Op, time: u64, session: &mut Session<'_>) {
        match op.effect {
            Effect::Barrier => self.immediate(time, session),
            Effect::Trap => self.trap(time, session),
            Effect::SetPc if self.trapped_at.is_none() => {
                self.issue(time, op.category, op.cycles.into(), session);
                self.jump(session);
            }
            Effect::ReturnFromTrap => {
                self.leave_trap(time + 1, session);
                self.jump(session);
            }
            Effect::SetPc | Effect::Issue | Effect::None => {}
        }
    }

    fn jump(&mut self, session: &mut Session<'_>) {
        self.awaited_addresses += 1;
        self.follower.jump(session);
    }

    pub fn go_to(&mut self, address: u64, session: &mut Session<'_>) {
        if self.awaited_addresses == 0 {
            if self.trapped_at.is_some() {
                return;
            }
            self.jump(session);
        }
        self.awaited_addresses -= 1;
        self.follower.go_to(address, session);
    }

    pub fn trap(&mut self, time: u64, session: &mut Session<'_>) {
        if self.trapped_at.is_none() && !self.has_ended() {
            self.trapped_at = Some(time);
            session.losses.traps += 1;
        }
    }

    fn leave_trap(&mut self, end: u64, session: &mut Session<'_>) {
        if let Some(time) = self.trapped_at.take() {
            let duration = end.saturating_sub(time);
            self.push(Record { time, stall: 0, duration, category: Category::Trap }, session);
        }
    }

    pub fn lose_track(&mut self, session: &mut Session<'_>) {
        self.awaited_addresses = 0;
        self.follower.lose_track(session);
    }

    /// `s_endpgm` has no token: it takes the time from the last record to the end of the wave.
    pub fn end(&mut self, end: u64, session: &mut Session<'_>) {
        self.follower.wave.end = Some(end);
        if self.trapped_at.is_some() {
            self.leave_trap(end, session);
        } else if self.previous_end < end {
            let (time, category) = (self.previous_end, Category::Message);
            self.push(Record { time, stall: 0, duration: end - time, category }, session);
        }
    }

    pub fn has_ended(&self) -> bool {
        self.follower.wave.end.is_some()
    }

    /// The address of a jump may come after the end of its wave.
    pub fn is_over(&self) -> bool {
        self.has_ended() && self.awaited_addresses == 0
    }

    pub fn finish(self, session: &mut Session<'_>) {
        self.follower.finish(session);
    }
}
