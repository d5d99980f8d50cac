//! The collectives and messages of a job, matched across its ranks, and what they say about its clocks.

mod alignment;
mod messages;
mod rounds;

pub use alignment::{Alignment, align};
pub use messages::{MatchedMessages, Messages};
pub use rounds::{Matched, Member, Part, Round, Rounds};

/// The middle value, or the upper of the two.
pub fn median<T: Ord + Copy>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values: Vec<_> = values.into_iter().collect();
    let middle = values.len().checked_sub(1)?.div_ceil(2);
    Some(*values.select_nth_unstable(middle).1)
}
