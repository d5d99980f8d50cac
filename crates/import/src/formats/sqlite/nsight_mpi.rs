//! The tables of MPI in an export of Nsight Systems. A call has a row for each of its operations or
//! requests.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::{FxHashMap, FxHashSet};
use wavetap_profile::{Call, Message, NameId, Operation, ProcessId};

use super::cell::Cell;
use super::database::Database;
use super::strings::Strings;
use crate::frame::Import;

const POINT_TO_POINT: &str = "MPI_P2P_EVENTS";
const COLLECTIVES: &str = "MPI_COLLECTIVES_EVENTS";
const OTHERS: &str = "MPI_OTHER_EVENTS";
const TABLES: [&str; 4] = [POINT_TO_POINT, COLLECTIVES, "MPI_START_WAIT_EVENTS", OTHERS];

struct MpiCall {
    table: &'static str,
    call: Call,
    handle: Option<i64>,
    request: Option<i64>,
    tag: Option<u32>,
    /// The peer or the root, in the communicator.
    peer: Option<u32>,
    sent: Option<u64>,
    received: Option<u64>,
}

#[derive(Clone, Copy)]
struct Communicator {
    name: NameId,
    size: u32,
    is_world: bool,
}

#[derive(Default)]
struct Communicators {
    /// By rank, handle and creation time.
    made: BTreeMap<(u32, i64, i64), Communicator>,
    /// Maps a rank in a communicator to its world rank, for the processes in the file.
    members: FxHashMap<(NameId, u32), u32>,
}

/// `thread_of` gives the process and the thread for a `globalTid` and the time of its event.
pub fn read(
    database: &Database<'_>,
    mut thread_of: impl FnMut(&mut Import<'_, '_>, Cell<'_>, Cell<'_>) -> (ProcessId, u32),
    import: &mut Import<'_, '_>,
) {
    let (mut names, mut rows) = (Strings::new(database, "StringIds", "value"), Vec::new());
    #[rustfmt::skip]
    let columns = [
        "start", "end", "globalTid", "textId", "commHandle", "requestHandle", "tag", "remoteRank",
        "rootRank", "size", "recvSize",
    ];
    for table in TABLES {
        database.scan(
            table,
            columns,
            |[start, end, thread, name, handle, request, tag, peer, root, sent, received]| {
                let (start_ns, end_ns): (i64, i64) = (start.number()?, end.number()?);
                // `MPI_Finalize` can outlast the collection, and then has no length and another
                // clock's time.
                if table == OTHERS && end_ns <= start_ns {
                    return Some(());
                }
                let ((process, thread), name) =
                    (thread_of(import, thread, start), names.name(name.id(), import));
                rows.push(MpiCall {
                    table,
                    call: Call { process, thread, name, start_ns, end_ns, ..Call::default() },
                    handle: handle.id(),
                    request: request.id(),
                    tag: tag.number(),
                    peer: peer.number().or(root.number()),
                    sent: sent.number(),
                    received: received.number(),
                });
                Some(())
            },
        );
    }
    rows.sort_by_key(|row| (row.call.process, row.call.start_ns, row.call.thread));
    let communicators = Communicators::read(database, import);
    for rows in rows.chunk_by(|a, b| a.call.process == b.call.process) {
        add_process(rows, &communicators, import);
    }
}

impl Communicators {
    fn read(database: &Database<'_>, import: &mut Import<'_, '_>) -> Self {
        let mut all = Self::default();
        #[rustfmt::skip]
        let columns = [
            "rank", "timestamp", "commHandle", "parentHandle", "localRank", "size", "commUid", "groupRoot",
            "groupRootUid",
        ];
        database.scan(
            "MPI_COMMUNICATORS",
            columns,
            |[rank, time, handle, parent, local, size, id, root, of_root]| {
                let (rank, local, size) = (rank.number()?, local.number()?, size.number()?);
                let is_world = parent.id().unwrap_or(0) == 0 && rank == local && size > 1;
                let name = match (id.id(), root.id().zip(of_root.id())) {
                    _ if is_world => "world".to_owned(),
                    (_, Some((root, number))) => format!("{root}.{number}"),
                    (Some(id), _) => id.to_string(),
                    _ => return Some(()),
                };
                let name = import.name(&name);
                all.members.insert((name, local), rank);
                all.made.insert(
                    (rank, handle.id()?, time.id().unwrap_or(0)),
                    Communicator { name, size, is_world },
                );
                Some(())
            },
        );
        all
    }

    /// The operation of a row, without its sequence number.
    fn describe(&self, row: &MpiCall, operation: Operation, rank: Option<u32>) -> Message {
        let Call { process, thread, start_ns, end_ns, .. } = row.call;
        let made = rank.zip(row.handle).and_then(|(rank, handle)| {
            self.made.range((rank, handle, i64::MIN)..=(rank, handle, start_ns)).next_back()
        });
        let on = made.map(|(_, communicator)| *communicator);
        let in_world = |(on, peer): (Communicator, u32)| {
            if on.is_world { Some(peer) } else { self.members.get(&(on.name, peer)).copied() }
        };
        // Nsight Systems counts a reduction's or a broadcast's buffer once for each receiving rank.
        let bytes = match operation {
            Operation::AllReduce => {
                row.sent.zip(on).and_then(|(all, on)| all.checked_div(on.size.into()))
            }
            Operation::Broadcast => row.received,
            Operation::Reduce => row.sent,
            // Only the size of the buffer is known when it is posted.
            Operation::Receive if row.request.is_some() => None,
            _ => row.sent.max(row.received),
        };
        Message {
            process,
            thread,
            operation,
            bytes,
            communicator: on.map(|on| on.name),
            size: on.map(|on| on.size),
            rank,
            peer: on.zip(row.peer).and_then(in_world),
            tag: row.tag,
            sequence: None,
            called_ns: start_ns,
            start_ns,
            end_ns,
        }
    }
}

fn add_process(rows: &[MpiCall], communicators: &Communicators, import: &mut Import<'_, '_>) {
    let rank = import.catalog()[rows[0].call.process].rank;
    let (mut persistent, mut active) =
        (FxHashMap::default(), FxHashMap::<_, VecDeque<Message>>::default());
    let (mut counts, mut wildcards) = (FxHashMap::<_, u64>::default(), FxHashSet::default());
    let mut begin = |message: Message| {
        let Message { operation, communicator, peer, tag, .. } = message;
        // The file does not say which message a wildcard receive matched, so later receives cannot
        // be numbered.
        if operation == Operation::Receive && (peer.is_none() || tag.is_none()) {
            wildcards.insert((communicator, tag));
        }
        let is_unsure = operation == Operation::Receive
            && [tag, None].iter().any(|tag| wildcards.contains(&(communicator, *tag)));
        let count = counts
            .entry((communicator, operation.is_between_peers().then_some((operation, peer, tag))))
            .or_default();
        *count += 1;
        Message { sequence: (!is_unsure).then_some(*count - 1), ..message }
    };
    for rows in rows.chunk_by(|a, b| {
        (a.call.thread, a.call.start_ns, a.call.name)
            == (b.call.thread, b.call.start_ns, b.call.name)
    }) {
        let call =
            rows.iter().map(|row| row.call).max_by_key(|call| call.end_ns).unwrap_or_default();
        import.add_call(call);
        let name = import.catalog().names[call.name].to_lowercase();
        for (index, row) in rows.iter().enumerate() {
            let operation = match row.table {
                COLLECTIVES if name.contains("neighbor") => Some(Operation::Unknown),
                COLLECTIVES => Some(Operation::in_name(&name)),
                POINT_TO_POINT if name.contains("send") && index == 0 => Some(Operation::Send),
                POINT_TO_POINT if name.contains("recv") => Some(Operation::Receive),
                _ => None,
            };
            let described = operation.map(|operation| communicators.describe(row, operation, rank));
            let completed = match (described, row.request) {
                (Some(message), None) => Some(begin(message)),
                (Some(message), Some(request)) if name.ends_with("_init") => {
                    persistent.insert(request, message).and(None)
                }
                (_, Some(request)) if described.is_some() || name.starts_with("mpi_start") => {
                    let message = described.or(persistent.get(&request).copied());
                    let begun = message.map(|it| begin(Message { called_ns: call.start_ns, ..it }));
                    active.entry(request).or_default().extend(begun);
                    None
                }
                (_, request) => request.and_then(|request| active.get_mut(&request)?.pop_front()),
            };
            let Call { thread, start_ns, end_ns, .. } = call;
            completed
                .into_iter()
                .for_each(|it| import.add_message(Message { thread, start_ns, end_ns, ..it }));
        }
    }
}
