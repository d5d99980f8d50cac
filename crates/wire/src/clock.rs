//! The clock of all records.

use std::cell::Cell;
use std::fs;

use libc::{CLOCK_BOOTTIME, CLOCK_REALTIME};

/// Nanoseconds of `CLOCK_BOOTTIME`, which is the one that KFD converts GPU ticks to.
pub fn now() -> u64 {
    read(CLOCK_BOOTTIME)
}

fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only writes the time.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// A faster [`now`], for use several times per launch. The kernel's clock waits for earlier
/// instructions to finish, and takes about 35 ns. This function extrapolates from a recent reading
/// with the CPU's timestamp counter, so even if that counter misbehaves, the error is at most
/// [`FRESH_NS`].
#[inline]
pub fn quick_now() -> u64 {
    thread_local! {
        static PACE: Cell<Pace> = const { Cell::new(Pace::UNKNOWN) };
    }
    PACE.with(|pace| pace.get().time_at(ticks()).unwrap_or_else(|| renew(pace)))
}

const FRESH_NS: u64 = 50_000;
/// A reading that took more ticks than this was interrupted.
const SHARP_TICKS: u64 = 400;

/// Two readings of ticks and nanoseconds together, and the rate between them.
#[derive(Clone, Copy)]
struct Pace {
    early: (u64, u64),
    latest: (u64, u64),
    /// Nanoseconds per tick, with 32 fractional bits. 0 until it is known.
    rate: u64,
}

impl Pace {
    const UNKNOWN: Self = Self { early: (0, 0), latest: (0, 0), rate: 0 };

    fn time_at(self, ticks: u64) -> Option<u64> {
        let since = ticks.wrapping_sub(self.latest.0);
        let passed = since.checked_mul(self.rate)? >> 32;
        // No processor ticks more than eight times a nanosecond.
        (self.rate != 0 && since < 8 * FRESH_NS && passed < FRESH_NS)
            .then(|| self.latest.1 + passed)
    }

    fn with(self, latest: (u64, u64)) -> Self {
        let passed = latest.1.wrapping_sub(self.early.1);
        match passed {
            ..10_000_000 => Self { latest, ..self },
            // Measured anew each time, since NTP changes the rate.
            10_000_000..1_000_000_000 => {
                let rate = (passed << 32).checked_div(latest.0.wrapping_sub(self.early.0));
                Self { early: latest, latest, rate: rate.unwrap_or(0) }
            }
            _ => Self { early: latest, latest, ..self },
        }
    }
}

#[cold]
fn renew(pace: &Cell<Pace>) -> u64 {
    let (before, time, after) = (ticks(), now(), ticks());
    if let Some(taken @ 1..SHARP_TICKS) = after.checked_sub(before) {
        pace.set(pace.get().with((before + taken / 2, time)));
    }
    time
}

/// The CPU's timestamp counter. Without one this is 0, and the rate stays unknown.
fn ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every such processor has the instruction.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}

/// Which machine and which boot [`now`] belongs to.
#[derive(Clone, Debug)]
pub struct HostClock {
    pub host: String,
    /// The kernel's random id for this boot.
    pub boot: String,
    /// The Unix time at which [`now`] was 0.
    pub unix_offset: u64,
}

impl HostClock {
    pub fn read() -> Self {
        let text = |name| {
            let text = fs::read_to_string(format!("/proc/sys/kernel/{name}"));
            text.unwrap_or_default().trim().to_owned()
        };
        let unix_offset = read(CLOCK_REALTIME).saturating_sub(now());
        Self { host: text("hostname"), boot: text("random/boot_id"), unix_offset }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_stand_in_for_the_clock_only_just_after_a_reading() {
        const SECOND: u64 = 1_000_000_000;
        let first = Pace::UNKNOWN.with((7, 5 * SECOND));
        assert_eq!(first.time_at(8), None);
        let (ticks, time) = (7 + 40_000_000, 5 * SECOND + 20_000_000);
        let pace = first.with((ticks, time));
        assert_eq!(pace.time_at(ticks + 2000), Some(time + 1000));
        assert_eq!([ticks - 1, ticks + 2 * FRESH_NS].map(|at| pace.time_at(at)), [None; 2]);
    }
}
