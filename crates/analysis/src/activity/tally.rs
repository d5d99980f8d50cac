//! Counts and durations that can be merged.

use serde::{Deserialize, Serialize};
use wavetap_profile::{Span, Total};

/// Duration statistics for the events of a group that have timestamps.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Durations {
    pub total_ns: Option<u64>,
    /// Rounded down.
    pub mean_ns: Option<u64>,
    pub min_ns: Option<u64>,
    pub max_ns: Option<u64>,
    /// The number of events without timestamps. They are in the group's count but in no duration.
    pub untimed: u64,
}

/// A count of events, and the durations of the events that have timestamps.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub count: u64,
    timed: u64,
    /// The number of events nested in another event, whose duration already includes them.
    pub nested: u64,
    pub total: u64,
    shortest: u64,
    longest: u64,
    /// Whether a total without a minimum or maximum was merged in.
    lacks_extremes: bool,
}

impl Tally {
    pub fn of_total(total: &Total) -> Self {
        Self {
            count: total.count,
            timed: total.total_ns.map_or(0, |_| total.count),
            nested: 0,
            total: total.total_ns.unwrap_or(0),
            shortest: total.min_ns.unwrap_or(0),
            longest: total.max_ns.unwrap_or(0),
            lacks_extremes: total.min_ns.is_none() || total.max_ns.is_none(),
        }
    }

    #[inline]
    pub fn add(&mut self, span: Option<Span>) {
        self.add_duration(span.map(Span::duration));
    }

    pub fn add_nested(&mut self) {
        self.merge(Self { count: 1, nested: 1, ..Self::default() });
    }

    #[inline]
    pub fn add_duration(&mut self, duration: Option<u64>) {
        self.count = self.count.saturating_add(1);
        let Some(duration) = duration else { return };
        self.shortest = if self.timed > 0 { self.shortest.min(duration) } else { duration };
        self.timed = self.timed.saturating_add(1);
        (self.total, self.longest) =
            (self.total.saturating_add(duration), self.longest.max(duration));
    }

    pub fn merge(&mut self, other: Self) {
        if other.timed > 0 {
            self.shortest =
                if self.timed > 0 { self.shortest.min(other.shortest) } else { other.shortest };
        }
        self.count = self.count.saturating_add(other.count);
        self.timed = self.timed.saturating_add(other.timed);
        self.nested = self.nested.saturating_add(other.nested);
        self.lacks_extremes |= other.lacks_extremes;
        self.total = self.total.saturating_add(other.total);
        self.longest = self.longest.max(other.longest);
    }

    pub fn sum<'a>(tallies: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        tallies.into_iter().for_each(|tally| sum.merge(*tally));
        sum
    }

    /// `Some(0)` if there are no events, and `None` if there are events but none has timestamps.
    pub fn total(self) -> Option<u64> {
        (self.count == 0 || self.timed > 0).then_some(self.total)
    }

    pub fn durations(self) -> Durations {
        let known = |value| (self.timed > 0 && !self.lacks_extremes).then_some(value);
        let mean_ns = self.total.checked_div(self.timed);
        Durations {
            total_ns: self.total(),
            mean_ns,
            min_ns: known(self.shortest),
            max_ns: known(self.longest),
            untimed: self.count.saturating_sub(self.timed).saturating_sub(self.nested),
        }
    }
}

pub fn share(part: Option<u64>, whole: Option<u64>) -> Option<f64> {
    Some(part? as f64 / whole.filter(|whole| *whole > 0)? as f64)
}
