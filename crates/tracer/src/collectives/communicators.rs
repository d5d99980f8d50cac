//! The communicators of a process, under names that all their ranks agree on.

use std::collections::HashMap;
use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;

use wavetap_gpu_sys::nccl::{Handle, Query, SUCCESS, UniqueId};

use super::Queries;
use super::requests::Partner;
use crate::log::Collective;
use crate::system::{lock, now};

/// What a new communicator is made from.
pub enum Origin {
    /// The id is a secret, so only its hash is logged.
    Id(UniqueId),
    /// All its ranks are in this process.
    ThisProcess,
    Split {
        parent: Handle,
        color: c_int,
    },
    Shrunk {
        parent: Handle,
        excluded: Vec<c_int>,
    },
    Grown {
        size: c_int,
    },
    Unknown,
}

#[derive(Default)]
pub struct Communicators(Mutex<HashMap<Handle, Communicator>>);

#[derive(Default)]
struct Communicator {
    /// `None` if the communicator's creation was not seen.
    name: Option<u64>,
    /// The communicator's size and device, once the library has been queried.
    described: Option<[Option<u32>; 2]>,
    splits: u64,
    /// The number of shrinks for each set of excluded ranks. Excluded ranks make no call, so one
    /// count would differ between ranks.
    shrinks: HashMap<Vec<c_int>, u64>,
    /// The number of calls so far: one count for collectives, and one for each peer and direction.
    calls: HashMap<Partner, u64>,
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Communicators {
    /// The name of the communicator that is being made.
    pub(super) fn name(&self, origin: Origin) -> Option<u64> {
        match origin {
            Origin::Id(id) => Some(hash(id)),
            Origin::ThisProcess => Some(hash((std::process::id(), now()))),
            Origin::Split { parent, color } => {
                let mut all = lock(&self.0);
                let parent = all.get_mut(&parent)?;
                parent.splits += 1;
                Some(hash((parent.name?, parent.splits, color)))
            }
            Origin::Shrunk { parent, excluded } => {
                let mut all = lock(&self.0);
                let parent = all.get_mut(&parent)?;
                let count = parent.shrinks.entry(excluded.clone()).or_default();
                *count += 1;
                Some(hash((parent.name?, excluded, *count)))
            }
            // The old ranks know only the parent, and the new ones only an id.
            Origin::Grown { size } => Some(hash(("grown", size))),
            Origin::Unknown => None,
        }
    }

    pub(super) fn add(&self, handle: Handle, name: u64) {
        lock(&self.0).insert(handle, Communicator { name: Some(name), ..Communicator::default() });
    }

    /// Adds a communicator that cannot be queried. `id` is the same on all its ranks.
    pub(super) fn introduce(&self, handle: Handle, id: u64, size: Option<u32>) {
        let known = Communicator {
            name: Some(hash(id)),
            described: Some([size, None]),
            ..Communicator::default()
        };
        lock(&self.0).insert(handle, known);
    }

    pub(super) fn size_of(&self, handle: Handle) -> Option<u32> {
        lock(&self.0).get(&handle)?.described?[0]
    }

    pub(super) fn remove(&self, handle: Handle) {
        lock(&self.0).remove(&handle);
    }

    /// Asks the library about a communicator, once.
    pub(super) fn describe(&self, handle: Handle, queries: Queries) {
        let is_known = || lock(&self.0).get(&handle).is_some_and(|it| it.described.is_some());
        if handle == 0 || queries[0].is_none() || is_known() {
            return;
        }
        let ask = |query: Option<Query>| {
            let mut answer = 0;
            // SAFETY: the program is about to use the handle with the same library.
            let status = unsafe { query?(handle, &mut answer) };
            answer.try_into().ok().filter(|_| status == SUCCESS)
        };
        let answers = queries.map(ask);
        lock(&self.0).entry(handle).or_default().described = Some(answers);
    }

    /// Counts a call, and returns a record with the communicator's fields and the sequence number
    /// filled in.
    pub(super) fn next(&self, handle: Handle, partner: Partner) -> Collective {
        let mut all = lock(&self.0);
        let own = all.entry(handle).or_default();
        let [size, ordinal] = own.described.unwrap_or_default();
        let series = if let Partner::Root(_) = partner { Partner::All } else { partner };
        let calls = own.calls.entry(series).or_default();
        *calls += 1;
        let (communicator, sequence) = (own.name, Some(*calls - 1));
        Collective { communicator, size, ordinal, sequence, ..Collective::default() }
    }
}
