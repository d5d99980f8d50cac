//! The HSA runtime's clock.

use super::hsa::Functions;
use crate::system::now;

/// Converts the runtime's system ticks to the clock of [`now`].
pub struct Clock {
    ticks_per_second: u64,
    offset: i64,
}

impl Clock {
    pub fn measure(hsa: &Functions) -> Self {
        const TIMESTAMP: u32 = 2;
        const TIMESTAMP_FREQUENCY: u32 = 3;
        let (mut frequency, mut ticks) = (1_000_000_000, 0);
        (hsa.system_get_info)(TIMESTAMP_FREQUENCY, &mut frequency);
        let mut clock = Self { ticks_per_second: frequency.max(1), offset: 0 };
        let before = now();
        (hsa.system_get_info)(TIMESTAMP, &mut ticks);
        // Usually the two are the same clock, and measuring an offset would only add its error.
        if ticks != 0 && !(before..=now()).contains(&clock.nanoseconds(ticks)) {
            clock.offset = before.wrapping_sub(clock.nanoseconds(ticks)).cast_signed();
        }
        clock
    }

    pub fn nanoseconds(&self, ticks: u64) -> u64 {
        let scaled = match self.ticks_per_second {
            1_000_000_000 => ticks,
            frequency => (u128::from(ticks) * 1_000_000_000 / u128::from(frequency)) as u64,
        };
        scaled.wrapping_add_signed(self.offset)
    }
}
