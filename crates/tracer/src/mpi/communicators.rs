//! Names communicators and numbers their operations, so that all ranks agree without any extra
//! messages.

use std::ffi::c_int;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex};

use rustc_hash::{FxBuildHasher, FxHashMap};
use wavetap_gpu_sys::mpi::Handle;

use super::library::{Library, Side};
use crate::system::lock;

/// A communicator is identified by about this many of its members. Querying all would be slow in a
/// large job.
const NAMING_MEMBERS: c_int = 64;
/// Tags that differ by a multiple of this are counted together, since a program may never reuse one.
const COUNTED_TAGS: u32 = 4096;

#[derive(Default)]
pub struct Communicators {
    known: FxHashMap<Handle, Arc<Communicator>>,
    /// How many communicators have been created with each set of members. All members create them
    /// in the same order.
    made: FxHashMap<u64, u64>,
}

pub struct Communicator {
    pub name: u64,
    /// The size of the group that the process talks to: the remote group of an intercommunicator.
    pub size: u32,
    pub own_rank: c_int,
    pub world_rank: u32,
    pub is_inter: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` once the program has freed the communicator. Its requests may outlive it.
    handle: Option<Handle>,
    world_ranks: FxHashMap<c_int, Option<u32>>,
    counts: FxHashMap<Series, u64>,
}

/// Operations that MPI keeps in order. The fields are the peer and the tag.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Series {
    Collectives,
    Sends(c_int, u32),
    Receives(c_int, u32),
}

impl Communicators {
    /// # Safety
    /// `handle` is a valid communicator.
    pub unsafe fn get(&mut self, handle: Handle, library: &Library) -> Option<Arc<Communicator>> {
        // SAFETY: the caller's promise.
        self.known.get(&handle).cloned().or_else(|| unsafe { self.add(handle, library) })
    }

    /// # Safety
    /// `handle` is a valid communicator.
    pub unsafe fn add(&mut self, handle: Handle, library: &Library) -> Option<Arc<Communicator>> {
        let spread =
            |size: c_int| (0..size).step_by(1 + (size / NAMING_MEMBERS) as usize).collect();
        // SAFETY: the caller's promise.
        let (own_rank, world_rank, local, remote) = unsafe {
            let remote =
                library.is_inter(handle).then(|| library.members(handle, Side::Remote, spread));
            let local = library.members(handle, Side::Local, spread)?;
            (library.rank(handle)?, library.rank(library.world()?)?, local, remote.flatten())
        };
        // The two sides of an intercommunicator must come to the same sum.
        let sides = [&local].into_iter().chain(&remote).map(|side| FxBuildHasher.hash_one(side));
        let members = sides.fold(0, u64::wrapping_add);
        let made = self.made.entry(members).or_default();
        *made += 1;
        // One profile may hold several jobs.
        let job = ["PMIX_NAMESPACE", "SLURM_STEP_ID"].map(std::env::var_os);
        let communicator = Arc::new(Communicator {
            name: FxBuildHasher.hash_one((job.iter().flatten().next(), members, *made)),
            size: remote.as_ref().unwrap_or(&local).0.try_into().ok()?,
            own_rank,
            world_rank: world_rank.try_into().ok()?,
            is_inter: remote.is_some(),
            state: Mutex::new(State { handle: Some(handle), ..State::default() }),
        });
        self.known.insert(handle, communicator.clone());
        Some(communicator)
    }

    pub fn forget(&mut self, handle: Handle) {
        self.known.remove(&handle).inspect(|it| lock(&it.state).handle = None);
    }
}

impl Communicator {
    /// The number of the next operation of a series.
    pub fn count(&self, series: Series) -> u64 {
        let series = match series {
            Series::Sends(peer, tag) => Series::Sends(peer, tag % COUNTED_TAGS),
            Series::Receives(peer, tag) => Series::Receives(peer, tag % COUNTED_TAGS),
            Series::Collectives => series,
        };
        let state = &mut lock(&self.state);
        let count = state.counts.entry(series).or_default();
        std::mem::replace(count, *count + 1)
    }

    /// Translates a peer's rank to its rank in `MPI_COMM_WORLD`.
    pub fn world_rank_of(&self, peer: c_int, library: &Library) -> Option<u32> {
        let State { handle, world_ranks, .. } = &mut *lock(&self.state);
        *world_ranks.entry(peer).or_insert_with(|| {
            let side = if self.is_inter { Side::Remote } else { Side::Local };
            // SAFETY: it has not been freed.
            let (_, ranks) = unsafe { library.members((*handle)?, side, |_| vec![peer]) }?;
            (*ranks.first()?).try_into().ok()
        })
    }
}
