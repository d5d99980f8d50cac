//! Time: integer nanoseconds in a named clock domain, never a float.

use crate::ProcessId;

/// A half-open time interval, in nanoseconds.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct Span {
    pub start: i64,
    /// Exclusive.
    pub end: i64,
}

impl Span {
    /// 0 if the span ends before it starts.
    #[inline]
    pub fn duration(self) -> u64 {
        if self.end < self.start { 0 } else { self.end.abs_diff(self.start) }
    }

    /// The part that lies in both, which is empty if there is none.
    #[inline]
    pub fn intersection(self, other: Self) -> Self {
        Self { start: self.start.max(other.start), end: self.end.min(other.end) }
    }

    /// The shortest span that holds both.
    #[inline]
    pub fn hull(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

/// A clock domain, and how its times map to the profile's common timeline.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Clock {
    /// The name that processes refer to it by.
    pub key: String,
    /// The host that it ticks on.
    pub host: Option<String>,
    /// The Unix time at which the clock read 0.
    pub unix_offset_ns: Option<i64>,
    /// Added to the clock's timestamps to map them.
    pub offset_ns: i64,
    /// The drift correction, in parts per billion.
    pub drift_ppb: i64,
    /// The most that a mapped time can be off by.
    pub error_ns: Option<u64>,
    /// How many collectives the clock was checked against, if any.
    pub collectives: Option<u64>,
    /// How far the collectives moved the clock from its wall-clock alignment.
    pub correction_ns: Option<i64>,
}

impl Clock {
    /// Maps a timestamp of this clock to the common timeline.
    pub fn align(&self, time: i64) -> i64 {
        if self.drift_ppb == 0 {
            return time.saturating_add(self.offset_ns);
        }
        let drift = i128::from(time) * i128::from(self.drift_ppb) / 1_000_000_000;
        let aligned = i128::from(time) + i128::from(self.offset_ns) + drift;
        aligned.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    /// Whether the clock's timestamps need no mapping.
    pub fn is_identity(&self) -> bool {
        self.offset_ns == 0 && self.drift_ppb == 0
    }
}

/// An interval in which a process was recorded. Time outside every window is unknown, not idle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    pub process: ProcessId,
    /// When recording began.
    pub start_ns: i64,
    /// Up to when the record is complete.
    pub end_ns: i64,
}

/// An interval in which a process ran and was not recorded. Its GPUs may have been busy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pause {
    pub process: ProcessId,
    /// When recording was turned off, or the process began.
    pub start_ns: i64,
    /// When recording was turned on again, or the last time known for the process.
    pub end_ns: i64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn epoch_nanoseconds_stay_exact() {
        let clock = Clock { offset_ns: 1, drift_ppb: 2, ..Clock::default() };
        assert_eq!(clock.align(1_700_000_000_000_000_001), 1_700_000_003_400_000_002);
    }

    #[test]
    fn disjoint_spans_share_nothing() {
        let (early, late) = (Span { start: 0, end: 5 }, Span { start: 7, end: 9 });
        assert_eq!(early.intersection(late).duration(), 0);
        assert_eq!(early.hull(late).duration(), 9);
    }
}
