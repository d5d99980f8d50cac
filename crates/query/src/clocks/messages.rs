//! Matches each MPI operation across its ranks, without needing a common clock.

use wavetap_profile::{Message, NameId, Operation};

/// Each rank's part in each MPI operation.
#[derive(Default)]
pub struct Messages(pub(super) Vec<Message>);

/// The communicator, the sequence number and, for a point-to-point message, its sender, receiver
/// and tag.
type Key = (NameId, u64, Option<(u32, u32, u32)>);

fn key(part: &Message) -> Option<Key> {
    let route = match part.operation {
        Operation::Send => Some((part.rank?, part.peer?, part.tag?)),
        Operation::Receive => Some((part.peer?, part.rank?, part.tag?)),
        _ => None,
    };
    Some((part.communicator?, part.sequence?, route))
}

fn is_one_rank(one: &Message, other: &Message) -> bool {
    one.process == other.process || one.rank.is_some() && one.rank == other.rank
}

impl Messages {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// All parts, grouped by operation. A send comes before its receive.
    pub fn matched(&self) -> MatchedMessages<'_> {
        self.matched_among(|_| true)
    }

    /// Like [`matched`](Self::matched), for the parts that `is_chosen` selects.
    pub fn matched_among(&self, is_chosen: impl Fn(&Message) -> bool) -> MatchedMessages<'_> {
        let mut parts = Vec::from_iter(self.0.iter().filter(|part| is_chosen(part)));
        parts.sort_by_cached_key(|part| {
            (key(part), part.operation, part.rank, part.process, part.start_ns)
        });
        MatchedMessages(parts)
    }
}

/// The result of [`Messages::matched`].
pub struct MatchedMessages<'a>(Vec<&'a Message>);

impl<'a> MatchedMessages<'a> {
    /// The parts of each operation. A group that has a rank twice, or mixes operations, cannot be
    /// one operation, and is split into single parts.
    pub fn operations(&self) -> impl Iterator<Item = &[&'a Message]> {
        let groups = self.0.chunk_by(|a, b| key(a).is_some() && key(a) == key(b));
        groups.flat_map(|parts| {
            let fit = |pair: &[&Message]| match (pair[0].operation, pair[1].operation) {
                (Operation::Send, Operation::Receive) => parts.len() == 2,
                (one, other) => {
                    one == other && !one.is_between_peers() && !is_one_rank(pair[0], pair[1])
                }
            };
            parts.chunks(if parts.windows(2).all(fit) { parts.len() } else { 1 })
        })
    }
}
