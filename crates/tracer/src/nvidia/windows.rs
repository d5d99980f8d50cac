//! Decides which activity records belong to recorded calls.
//!
//! CUPTI keeps tracing briefly after recording is paused, and its records arrive long after their
//! calls. They have no launch time, but correlation ids increase in call order.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

/// Far more windows than can pass while CUPTI holds a record.
const MOST: usize = 1 << 16;

/// For each of the session's epochs that recorded calls, their first and last correlation id.
#[derive(Default)]
pub struct Windows(VecDeque<(u64, RangeInclusive<u64>)>);

impl Windows {
    #[inline]
    pub fn add(&mut self, epoch: u64, call: u64) {
        // A thread may get here after others that began later.
        match self.0.iter_mut().rev().take_while(|it| it.0 >= epoch).find(|it| it.0 == epoch) {
            Some((_, calls)) => *calls = call.min(*calls.start())..=call.max(*calls.end()),
            None => {
                if self.0.len() == MOST {
                    self.0.pop_front();
                }
                self.0.insert(self.0.partition_point(|it| it.0 < epoch), (epoch, call..=call));
            }
        }
    }

    /// The window that `call` belongs to, if any. The window of `open`, the epoch that is recording
    /// now, has no upper bound, since an untraced call can submit work too.
    pub fn around(&self, call: u64, open: Option<u64>) -> Option<RangeInclusive<u64>> {
        let begun = self.0.partition_point(|(_, calls)| *calls.start() <= call);
        let mut near = self.0.range(begun.saturating_sub(2)..begun);
        let (_, calls) =
            near.rfind(|(epoch, calls)| calls.contains(&call) || Some(*epoch) == open)?;
        Some(calls.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_lies_among_recorded_calls_is_kept() {
        let mut windows = Windows::default();
        for (epoch, call) in [(1, 5), (1, 4), (3, 10), (1, 7), (3, 12), (5, 20)] {
            windows.add(epoch, call);
        }
        let kept = |open| Vec::from_iter((0..23).filter(|it| windows.around(*it, open).is_some()));
        assert_eq!(kept(None), [4, 5, 6, 7, 10, 11, 12, 20]);
        assert_eq!(kept(Some(5)), [4, 5, 6, 7, 10, 11, 12, 20, 21, 22]);
    }
}
