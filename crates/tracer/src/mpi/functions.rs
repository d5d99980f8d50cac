//! What each function of MPI does, and where its arguments are, by the C bindings of MPI 4.1.

/// What a function means to the tracer. Numbers are the positions of arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    /// Begins one operation, or two for `Sendrecv`.
    Begin {
        operations: [Option<Operation>; 2],
        communicator: usize,
        ending: Ending,
    },
    Complete(Completion),
    /// Starts one persistent request, or an array of requests that follows its count.
    Start {
        is_array: bool,
    },
    FreeRequest,
    /// Waits for a message, or polls for one if there is a `flag`, without receiving it.
    Probe {
        flag: Option<usize>,
    },
    CreateCommunicator {
        result: usize,
    },
    FreeCommunicator,
    /// Only its time is recorded.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// The tag follows the peer.
    Send {
        buffer: Buffer,
        peer: usize,
    },
    Receive {
        peer: usize,
    },
    /// `at_root` is the buffer on the root rank, if that differs from `buffer`.
    Collective {
        buffer: Option<Buffer>,
        root: Option<usize>,
        at_root: Option<Buffer>,
    },
}

/// The positions of a count and its datatype.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Buffer {
    One(usize, usize),
    /// The count applies to each rank.
    ForEach(usize, usize),
    /// An array with a count for each rank.
    Varying(usize, usize),
}

/// How an operation completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// In the same call, unless `flag` says that there was nothing to receive.
    Now {
        status: Option<usize>,
        flag: Option<usize>,
    },
    Request(usize),
    /// The call only creates a request, which can be started many times.
    Persistent(usize),
}

/// A wait or a test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Completion {
    pub of: Requests,
    pub flag: Option<usize>,
    pub statuses: usize,
    /// Whether the call is a test, which returns at once.
    pub is_test: bool,
}

/// Which requests a wait or a test completes. An array of them follows its count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requests {
    One,
    All,
    /// The third argument receives the index of the completed request.
    Any,
    /// The third and fourth arguments receive the number and the indices of the completed requests.
    Some,
}

impl Function {
    /// `name` is without `MPI_`, and without the `_c` of a function with 64-bit counts.
    pub fn named(name: &str) -> Option<Self> {
        use Requests::{All, Any, One};
        let complete = |of, flag, statuses| {
            Self::Complete(Completion { of, flag, statuses, is_test: name.starts_with("Test") })
        };
        let matched_probe = |status, flag| Self::Begin {
            operations: [Some(Operation::Receive { peer: 0 }), None],
            communicator: 2,
            ending: Ending::Now { status: Some(status), flag },
        };
        let create = |result| Self::CreateCommunicator { result };
        Some(match name {
            "Wait" => complete(One, None, 1),
            "Test" => complete(One, Some(1), 2),
            "Waitall" => complete(All, None, 2),
            "Testall" => complete(All, Some(2), 3),
            "Waitany" => complete(Any, None, 3),
            "Testany" => complete(Any, Some(3), 4),
            "Waitsome" | "Testsome" => complete(Requests::Some, None, 4),
            "Start" | "Startall" => Self::Start { is_array: name == "Startall" },
            "Request_free" => Self::FreeRequest,
            "Probe" => Self::Probe { flag: None },
            "Iprobe" => Self::Probe { flag: Some(3) },
            "Mprobe" => matched_probe(4, None),
            "Improbe" => matched_probe(5, Some(3)),
            "Comm_dup" => create(1),
            "Comm_create" | "Comm_dup_with_info" | "Cart_sub" | "Intercomm_merge" => create(2),
            "Comm_split" | "Comm_create_group" => create(3),
            "Comm_split_type" => create(4),
            "Cart_create" | "Graph_create" | "Intercomm_create" => create(5),
            "Dist_graph_create" => create(8),
            "Dist_graph_create_adjacent" => create(9),
            "Comm_free" | "Comm_disconnect" => Self::FreeCommunicator,
            "Init" | "Init_thread" | "Finalize" | "Mrecv" | "Imrecv" | "Put" | "Get"
            | "Accumulate" | "Get_accumulate" | "Fetch_and_op" | "Compare_and_swap"
            | "Win_create" | "Win_allocate" | "Win_free" | "Win_fence" | "Win_complete"
            | "Win_wait" | "Win_sync" | "File_open" | "File_close" | "File_sync" => Self::Other,
            _ if ["Win_lock", "Win_unlock", "Win_flush", "File_read", "File_write"]
                .iter()
                .any(|it| name.starts_with(it)) =>
            {
                Self::Other
            }
            _ => return Self::beginning(name),
        })
    }

    /// `Send`, `Isend` and `Send_init` differ only in their last arguments, and so do the others.
    fn beginning(name: &str) -> Option<Self> {
        let (plain, is_persistent) =
            name.strip_suffix("_init").map_or((name, false), |it| (it, true));
        let (plain, is_immediate) = plain.strip_prefix('I').map_or((plain, false), |it| (it, true));
        let (operations, communicator) = operations_of(&plain.to_lowercase())?;
        let receives =
            operations.iter().flatten().any(|it| matches!(it, Operation::Receive { .. }));
        let has_info = matches!(operations[0], Some(Operation::Collective { .. }));
        let ending = match (is_persistent, is_immediate) {
            (true, _) => Ending::Persistent(communicator + 1 + usize::from(has_info)),
            (_, true) => Ending::Request(communicator + 1),
            _ => Ending::Now { status: receives.then_some(communicator + 1), flag: None },
        };
        Some(Self::Begin { operations, communicator, ending })
    }
}

/// The operations of a function, and the position of its communicator argument.
fn operations_of(name: &str) -> Option<([Option<Operation>; 2], usize)> {
    use Buffer::{ForEach, One, Varying};
    let send = Some(Operation::Send { buffer: One(1, 2), peer: 3 });
    let receive = |peer| Some(Operation::Receive { peer });
    let of_all = |buffer| [Some(Operation::Collective { buffer, root: None, at_root: None }), None];
    let rooted = |buffer, root, at_root| {
        [Some(Operation::Collective { buffer: Some(buffer), root: Some(root), at_root }), None]
    };
    Some(match name {
        "send" | "bsend" | "ssend" | "rsend" => ([send, None], 5),
        "recv" => ([receive(3), None], 5),
        "sendrecv" => ([send, receive(8)], 10),
        "sendrecv_replace" => ([send, receive(5)], 7),
        "barrier" => (of_all(None), 0),
        "allreduce" | "scan" | "exscan" => (of_all(Some(One(2, 3))), 5),
        "reduce_scatter_block" => (of_all(Some(ForEach(2, 3))), 5),
        "reduce_scatter" => (of_all(Some(Varying(2, 3))), 5),
        "allgather" | "alltoall" => (of_all(Some(ForEach(4, 5))), 6),
        "allgatherv" => (of_all(Some(Varying(4, 6))), 7),
        "alltoallv" => (of_all(Some(Varying(5, 7))), 8),
        "neighbor_allgather" | "neighbor_alltoall" => (of_all(None), 6),
        "neighbor_allgatherv" => (of_all(None), 7),
        "alltoallw" | "neighbor_alltoallv" | "neighbor_alltoallw" => (of_all(None), 8),
        "bcast" => (rooted(One(1, 2), 3, None), 4),
        "reduce" => (rooted(One(2, 3), 5, None), 6),
        "gather" => (rooted(ForEach(1, 2), 6, Some(ForEach(4, 5))), 7),
        "gatherv" => (rooted(One(1, 2), 7, Some(Varying(4, 6))), 8),
        "scatter" => (rooted(ForEach(4, 5), 6, Some(ForEach(1, 2))), 7),
        "scatterv" => (rooted(One(5, 6), 7, Some(Varying(1, 3))), 8),
        _ => return None,
    })
}
