//! MPI's operations, from the call that begins each to the one that completes it.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetap_gpu_sys::mpi::{ANY_TAG, Handle, Status};

use super::communicators::{Communicator, Series};
use super::functions::{Buffer, Operation};
use super::library::Library;
use crate::interpose::Invocation;
use crate::log::Message;

/// An operation as the arguments of a call describe it.
#[derive(Clone)]
pub struct Described {
    communicator: Arc<Communicator>,
    /// The operation's name in the log.
    name: &'static str,
    /// `None` for a receive from any rank or with any tag.
    series: Option<Series>,
    /// The peer's rank in `MPI_COMM_WORLD`.
    peer: Option<u32>,
    bytes: Option<u64>,
}

/// An operation under way.
pub struct Begun {
    described: Described,
    called: u64,
    sequence: Option<u64>,
}

/// A call that has succeeded.
pub struct Arguments<'a> {
    pub call: &'a Invocation,
    pub library: &'a Library,
    pub name: &'static str,
    pub has_wide_counts: bool,
}

impl Arguments<'_> {
    /// `None` if the peer is `MPI_PROC_NULL`.
    ///
    /// # Safety
    /// `operation` is one of the call's function, on this communicator.
    pub unsafe fn describe(
        &self,
        operation: Operation,
        on: &Arc<Communicator>,
    ) -> Option<Described> {
        let int = |position| self.call.word(position) as c_int;
        let (name, series, peer, buffer) = match operation {
            Operation::Send { buffer, peer } => {
                let series = Series::Sends(int(peer), int(peer + 1).try_into().ok()?);
                ("send", Some(series), Some(int(peer)).filter(|it| *it >= 0)?, Some(buffer))
            }
            Operation::Receive { peer } => {
                let (source, tag) = (int(peer), int(peer + 1));
                (source >= 0 || source == self.library.abi.any_source).then_some(())?;
                let is_sure = source >= 0 && tag != ANY_TAG;
                ("recv", is_sure.then_some(Series::Receives(source, tag as u32)), source, None)
            }
            // In these collectives, only some ranks wait for each other.
            Operation::Collective { .. } if on.is_inter || self.name.contains("eighbor") => {
                ("other", Some(Series::Collectives), -1, None)
            }
            Operation::Collective { buffer, root, at_root } => {
                let root = root.map_or(-1, int);
                let buffer = at_root.filter(|_| root == on.own_rank).or(buffer);
                (self.name, Some(Series::Collectives), root, buffer)
            }
        };
        Some(Described {
            communicator: on.clone(),
            name,
            series,
            peer: (peer >= 0).then(|| on.world_rank_of(peer, self.library)).flatten(),
            // SAFETY: the buffer is one that MPI reads on this rank.
            bytes: buffer.and_then(|buffer| unsafe { self.bytes(buffer, on.size) }),
        })
    }

    unsafe fn bytes(&self, buffer: Buffer, ranks: u32) -> Option<u64> {
        let widened =
            |word: usize| if self.has_wide_counts { word as u64 } else { (word as u32).into() };
        let (elements, datatype) = match buffer {
            Buffer::One(count, datatype) => (widened(self.call.word(count)), datatype),
            Buffer::ForEach(count, datatype) => {
                (widened(self.call.word(count)).checked_mul(ranks.into())?, datatype)
            }
            Buffer::Varying(counts, datatype) => {
                let array = self.call.word(counts);
                // SAFETY: the array has a count for each rank.
                let count = |rank| unsafe {
                    match self.has_wide_counts {
                        true => *(array as *const u64).add(rank),
                        false => (*(array as *const u32).add(rank)).into(),
                    }
                };
                ((0..ranks as usize).map(count).try_fold(0, u64::checked_add)?, datatype)
            }
        };
        // With a count of 0, the datatype need not be valid.
        if elements == 0 {
            return Some(0);
        }
        // SAFETY: the call has accepted it.
        unsafe { self.library.type_size(self.library.handle(self.call.word(datatype))) }?
            .checked_mul(elements)
    }
}

impl Described {
    pub fn begin(self, called: u64) -> Begun {
        let sequence = self.series.map(|series| self.communicator.count(series));
        Begun { described: self, called, sequence }
    }
}

impl Begun {
    /// Returns the operation's name and record, without the fields of the completing call. `None`
    /// if it was cancelled.
    pub fn complete(
        self,
        status: Option<Status>,
        library: &Library,
    ) -> Option<(&'static str, Message)> {
        let Described { communicator, name, mut series, mut peer, mut bytes } = self.described;
        if let Some(status) = status.filter(|_| name == "recv") {
            (!status.is_cancelled).then_some(())?;
            bytes = Some(status.bytes);
            if series.is_none() {
                series = Some(Series::Receives(status.source, status.tag.try_into().ok()?));
                peer = communicator.world_rank_of(status.source, library);
            }
        }
        let tag = match series? {
            Series::Sends(_, tag) | Series::Receives(_, tag) => Some(tag),
            Series::Collectives => None,
        };
        let message = Message {
            called: self.called,
            bytes,
            communicator: communicator.name,
            size: communicator.size,
            rank: communicator.world_rank,
            peer,
            tag,
            sequence: self.sequence.or_else(|| Some(communicator.count(series?)))?,
            ..Message::default()
        };
        Some((name, message))
    }
}

/// The operations behind the program's requests.
#[derive(Default)]
pub struct Requests {
    /// A queue per handle, since Open MPI and MPICH return the same handle for all sends that
    /// complete immediately.
    active: FxHashMap<Handle, VecDeque<Vec<Begun>>>,
    pub persistent: FxHashMap<Handle, Vec<Described>>,
}

impl Requests {
    pub fn add(&mut self, request: Handle, operations: Vec<Described>, called: u64) {
        let begun = operations.into_iter().map(|operation| operation.begin(called));
        self.active.entry(request).or_default().push_back(begun.collect());
    }

    pub fn take(&mut self, request: Handle) -> Vec<Begun> {
        let Some(queue) = self.active.get_mut(&request) else { return Vec::new() };
        let operations = queue.pop_front().unwrap_or_default();
        if queue.is_empty() {
            self.active.remove(&request);
        }
        operations
    }
}
