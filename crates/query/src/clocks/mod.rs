//! Matches a job's collectives and messages across its ranks, and aligns its clocks with them.

mod alignment;
mod messages;
mod rounds;

pub use alignment::{Alignment, align};
pub use messages::{MatchedMessages, Messages};
pub use rounds::{Matched, Member, Part, Round, Rounds};

/// The middle value. For an even count, the upper of the two middle values.
pub fn median<T: Ord + Copy>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values: Vec<_> = values.into_iter().collect();
    let middle = values.len().checked_sub(1)?.div_ceil(2);
    Some(*values.select_nth_unstable(middle).1)
}
