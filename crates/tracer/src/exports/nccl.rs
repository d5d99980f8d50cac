//! The functions of `nccl.h` and `rccl.h` that a preloaded tracer stands in front of.
//!
//! Buffers, streams and options are only passed on, so their type is `Opaque`.

use std::ffi::{CStr, c_int};

use crate::collectives::Request::*;
use crate::collectives::{self, Amount, Handle, Origin, Status, UniqueId};

type Opaque = usize;

macro_rules! stand_in_front {
    ($($name:ident($($argument:ident: $type:ty),*) => $request:expr;)*) => {$(
        #[cfg_attr(not(test), unsafe(no_mangle))]
        pub unsafe extern "C" fn $name($($argument: $type),*) -> Status {
            const NAME: &CStr = match CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                Ok(name) => name,
                Err(_) => unreachable!(),
            };
            // SAFETY: callers keep the contract of the header, which also gives these types.
            unsafe {
                collectives::call(NAME, $request, |address| {
                    let real: unsafe extern "C" fn($($type),*) -> Status = std::mem::transmute(address);
                    real($($argument),*)
                })
            }
        }
    )*};
}

stand_in_front! {
    ncclCommInitRank(made: *const Handle, size: c_int, id: UniqueId, rank: c_int)
        => Create { made, count: 1, origin: Origin::Id(&raw const id) };
    ncclCommInitRankConfig(made: *const Handle, size: c_int, id: UniqueId, rank: c_int, options: Opaque)
        => Create { made, count: 1, origin: Origin::Id(&raw const id) };
    ncclCommInitRankScalable(made: *const Handle, size: c_int, rank: c_int, count: c_int, ids: *const UniqueId, options: Opaque)
        => Create { made, count: 1, origin: Origin::Id(ids) };
    ncclCommInitAll(made: *const Handle, count: c_int, devices: Opaque)
        => Create { made, count, origin: Origin::ThisProcess };
    ncclCommSplit(parent: Handle, color: c_int, key: c_int, made: *const Handle, options: Opaque)
        => Create { made, count: 1, origin: Origin::Split { parent, color } };
    ncclCommDestroy(on: Handle) => Destroy(on);
    ncclCommAbort(on: Handle) => Destroy(on);
    ncclGroupStart() => StartGroup;
    ncclGroupEnd() => EndGroup;
    ncclGroupSimulateEnd(estimate: Opaque) => DropGroup;

    ncclAllReduce(from: Opaque, to: Opaque, count: usize, kind: c_int, how: c_int, on: Handle, stream: Opaque)
        => Collective { on, amount: Amount::Whole(count, kind), root: None };
    ncclReduce(from: Opaque, to: Opaque, count: usize, kind: c_int, how: c_int, root: c_int, on: Handle, stream: Opaque)
        => Collective { on, amount: Amount::Whole(count, kind), root: Some(root) };
    ncclBroadcast(from: Opaque, to: Opaque, count: usize, kind: c_int, root: c_int, on: Handle, stream: Opaque)
        => Collective { on, amount: Amount::Whole(count, kind), root: Some(root) };
    ncclBcast(buffer: Opaque, count: usize, kind: c_int, root: c_int, on: Handle, stream: Opaque)
        => Collective { on, amount: Amount::Whole(count, kind), root: Some(root) };
    ncclAllGather(from: Opaque, to: Opaque, count: usize, kind: c_int, on: Handle, stream: Opaque)
        => Collective { on, amount: Amount::ForEachRank(count, kind), root: None };
    ncclReduceScatter(from: Opaque, to: Opaque, count: usize, kind: c_int, how: c_int, on: Handle, stream: Opaque)
        => Collective { on, amount: Amount::ForEachRank(count, kind), root: None };
    ncclGather(from: Opaque, to: Opaque, count: usize, kind: c_int, root: c_int, on: Handle, stream: Opaque)
        => Collective { on, amount: Amount::ForEachRank(count, kind), root: Some(root) };
    ncclScatter(from: Opaque, to: Opaque, count: usize, kind: c_int, root: c_int, on: Handle, stream: Opaque)
        => Collective { on, amount: Amount::ForEachRank(count, kind), root: Some(root) };
    // NCCL's spelling, then RCCL's.
    ncclAlltoAll(from: Opaque, to: Opaque, count: usize, kind: c_int, on: Handle, stream: Opaque)
        => Collective { on, amount: Amount::ForEachRank(count, kind), root: None };
    ncclAllToAll(from: Opaque, to: Opaque, count: usize, kind: c_int, on: Handle, stream: Opaque)
        => Collective { on, amount: Amount::ForEachRank(count, kind), root: None };
    ncclAllToAllv(
        from: Opaque, counts: *const usize, from_offsets: Opaque, to: Opaque, to_counts: Opaque,
        to_offsets: Opaque, kind: c_int, on: Handle, stream: Opaque
    ) => Collective { on, amount: Amount::ByRank(counts, kind), root: None };
    ncclSend(from: Opaque, count: usize, kind: c_int, peer: c_int, on: Handle, stream: Opaque)
        => Exchange { on, amount: Amount::Whole(count, kind), peer, sends: true };
    ncclRecv(to: Opaque, count: usize, kind: c_int, peer: c_int, on: Handle, stream: Opaque)
        => Exchange { on, amount: Amount::Whole(count, kind), peer, sends: false };
}
