//! What each function of NCCL and RCCL asks for, read from its arguments.

use std::ffi::c_int;

use wavetap_gpu_sys::nccl::{Handle, TYPE_SIZES, UniqueId};

use super::communicators::Origin;
use crate::interpose::Invocation;

pub enum Request {
    Create {
        made: *const Handle,
        count: c_int,
        origin: Origin,
    },
    Destroy(Handle),
    StartGroup,
    EndGroup,
    /// Ends the group without running its calls.
    DropGroup,
    Communicate(Communication),
}

#[derive(Clone, Copy)]
pub struct Communication {
    pub on: Handle,
    pub stream: usize,
    pub amount: Amount,
    pub partner: Partner,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Partner {
    All,
    Root(c_int),
    SendsTo(c_int),
    ReceivesFrom(c_int),
}

/// A count of elements, and their `ncclDataType_t`.
#[derive(Clone, Copy)]
pub enum Amount {
    Whole(usize, c_int),
    ForEachRank(usize, c_int),
    /// A count for each rank.
    ByRank(*const usize, c_int),
}

pub type Reader = fn(&Invocation) -> Request;

/// `None` for a function that the tracer leaves alone.
pub fn reader_of(function: &str) -> Option<Reader> {
    use Amount::*;
    use Partner::*;
    Some(match function.strip_prefix("nccl")? {
        "CommInitRank" | "CommInitRankConfig" => {
            |call| create(call, 0, Origin::Id(id_by_value(call)))
        }
        "CommInitRankScalable" => |call| {
            // SAFETY: it takes a pointer to its ids.
            let first = unsafe { (call.word(4) as *const UniqueId).as_ref() };
            create(call, 0, first.map_or(Origin::Unknown, |id| Origin::Id(*id)))
        },
        "CommInitAll" => |call| Request::Create {
            made: call.word(0) as _,
            count: int(call, 1),
            origin: Origin::ThisProcess,
        },
        "CommSplit" => {
            |call| create(call, 3, Origin::Split { parent: call.word(0), color: int(call, 1) })
        }
        "CommShrink" => |call| {
            create(call, 3, Origin::Shrunk { parent: call.word(0), excluded: excluded(call) })
        },
        "CommGrow" => |call| create(call, 4, Origin::Grown { size: int(call, 1) }),
        "CommDestroy" | "CommAbort" => |call| Request::Destroy(call.word(0)),
        "GroupStart" => |_| Request::StartGroup,
        "GroupEnd" => |_| Request::EndGroup,
        "GroupSimulateEnd" => |_| Request::DropGroup,

        "AllReduce" | "AllReduceWithBias" => |call| communicate(call, Whole, 2, All, 5),
        "Reduce" => |call| communicate(call, Whole, 2, Root(int(call, 5)), 6),
        "Broadcast" => |call| communicate(call, Whole, 2, Root(int(call, 4)), 5),
        "Bcast" => |call| communicate(call, Whole, 1, Root(int(call, 3)), 4),
        "AllGather" | "AlltoAll" | "AllToAll" => |call| communicate(call, ForEachRank, 2, All, 4),
        "ReduceScatter" => |call| communicate(call, ForEachRank, 2, All, 5),
        "Gather" | "Scatter" => |call| communicate(call, ForEachRank, 2, Root(int(call, 4)), 5),
        "AlltoAllv" | "AllToAllv" => |call| {
            let amount = ByRank(call.word(1) as _, int(call, 6));
            let (on, stream) = (call.word(7), call.word(8));
            Request::Communicate(Communication { on, stream, amount, partner: All })
        },
        "Send" => |call| communicate(call, Whole, 1, SendsTo(int(call, 3)), 4),
        "Recv" => |call| communicate(call, Whole, 1, ReceivesFrom(int(call, 3)), 4),
        _ => return None,
    })
}

fn int(call: &Invocation, position: usize) -> c_int {
    call.word(position) as c_int
}

fn create(call: &Invocation, result_at: usize, origin: Origin) -> Request {
    Request::Create { made: call.word(result_at) as _, count: 1, origin }
}

/// The type follows the count, and the stream follows the communicator.
fn communicate(
    call: &Invocation,
    amount: fn(usize, c_int) -> Amount,
    count_at: usize,
    partner: Partner,
    communicator_at: usize,
) -> Request {
    Request::Communicate(Communication {
        on: call.word(communicator_at),
        stream: call.word(communicator_at + 1),
        amount: amount(call.word(count_at), int(call, count_at + 1)),
        partner,
    })
}

fn id_by_value(call: &Invocation) -> UniqueId {
    if cfg!(target_arch = "x86_64") {
        std::array::from_fn(|word| call.word(6 + word))
    } else {
        // SAFETY: on AArch64 the caller passes a pointer to its copy of a large structure.
        unsafe { (call.word(2) as *const UniqueId).read_unaligned() }
    }
}

/// The ranks that `ncclCommShrink` leaves out, sorted.
fn excluded(call: &Invocation) -> Vec<c_int> {
    let list = call.word(1) as *const c_int;
    let count = if list.is_null() { 0 } else { int(call, 2).max(0) as usize };
    // SAFETY: the caller passes that many.
    let mut ranks: Vec<_> = (0..count).map(|index| unsafe { *list.add(index) }).collect();
    ranks.sort_unstable();
    ranks
}

impl Amount {
    /// # Safety
    /// The library has accepted it for a communicator of `ranks`.
    pub unsafe fn bytes(self, ranks: Option<u32>) -> Option<u64> {
        let (count, kind) = match self {
            Self::Whole(count, kind) => (count, kind),
            Self::ForEachRank(count, kind) => (count.checked_mul(ranks? as usize)?, kind),
            Self::ByRank(counts, _) if counts.is_null() => return None,
            Self::ByRank(counts, kind) => {
                // SAFETY: the caller's promise.
                let counts = unsafe { std::slice::from_raw_parts(counts, ranks? as usize) };
                (counts.iter().try_fold(0_usize, |sum, count| sum.checked_add(*count))?, kind)
            }
        };
        Some(count.checked_mul(*TYPE_SIZES.get(usize::try_from(kind).ok()?)?)? as u64)
    }
}
