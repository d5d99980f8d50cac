//! One loaded MPI library: its ABI, and the queries that the tracer makes.
//!
//! A wrong argument aborts the program, so the tracer only queries handles that a call has just
//! accepted.

use std::ffi::{CStr, c_int};

use wavetap_gpu_sys::mpi::{self, Abi, Functions, Handle, SUCCESS};

use crate::interpose::Object;

pub struct Library {
    pub abi: Abi,
    functions: Functions,
    /// Open MPI's `MPI_Comm_f2c`.
    from_fortran: Option<extern "C" fn(c_int) -> Handle>,
}

/// The ranks that a process can talk to on a communicator.
#[derive(Clone, Copy)]
pub enum Side {
    Local,
    /// The other group of an intercommunicator.
    Remote,
}

impl Library {
    /// `None` if the library's ABI is unknown.
    pub fn new(object: &Object) -> Option<Self> {
        let has = |name: &CStr| object.function(name).is_some();
        let (abi, from_fortran) = match object.function(c"PMPI_Comm_f2c") {
            Some(address) if has(c"OMPI_C_MPI_COMM_DUP_FN") => {
                // SAFETY: that is its type.
                (
                    mpi::OPEN_MPI,
                    Some(unsafe {
                        std::mem::transmute::<usize, extern "C" fn(c_int) -> Handle>(address)
                    }),
                )
            }
            // The MPI standard ABI library also has this function, but different constants.
            _ if has(c"MPIR_Dup_fn") && !object.path().contains("libmpi_abi") => (mpi::MPICH, None),
            _ => return None,
        };
        // SAFETY: each address is that of the function with the name.
        let functions = unsafe { Functions::find(|name| object.function(name)) }.ok()?;
        Some(Self { abi, functions, from_fortran })
    }

    /// The handle in an argument, whose upper half is arbitrary if it is an `int`.
    pub fn handle(&self, word: usize) -> Handle {
        if self.abi.handle_bytes == 4 { word as u32 as Handle } else { word }
    }

    /// # Safety
    /// `array` has a handle at `index`.
    pub unsafe fn handle_at(&self, array: usize, index: usize) -> Handle {
        let (mut handle, bytes) = (0, self.abi.handle_bytes);
        // SAFETY: the caller's promise. Both processors are little-endian.
        unsafe { ((array + index * bytes) as *const u8).copy_to((&raw mut handle).cast(), bytes) };
        handle
    }

    /// `None` in a program that uses only MPI's sessions, and so has no world.
    pub fn world(&self) -> Option<Handle> {
        // SAFETY: it may be asked at any time.
        (answer(|flag| unsafe { (self.functions.is_initialized)(flag) })? != 0)
            .then(|| self.from_fortran.map_or(mpi::MPICH_WORLD, |convert| convert(0)))
    }

    pub fn is_null(&self, communicator: Handle) -> bool {
        let null = self.from_fortran.map(|convert| convert(mpi::OPEN_MPI_NO_COMMUNICATOR));
        communicator == null.unwrap_or(mpi::MPICH_NO_COMMUNICATOR)
    }

    /// # Safety
    /// Here and below, each handle is a valid one.
    pub unsafe fn type_size(&self, datatype: Handle) -> Option<u64> {
        // SAFETY: the caller's promise.
        answer(|size| unsafe { (self.functions.type_size)(datatype, size) })?.try_into().ok()
    }

    pub unsafe fn rank(&self, communicator: Handle) -> Option<c_int> {
        // SAFETY: the caller's promise.
        answer(|rank| unsafe { (self.functions.rank)(communicator, rank) })
    }

    pub unsafe fn is_inter(&self, communicator: Handle) -> bool {
        // SAFETY: the caller's promise.
        answer(|flag| unsafe { (self.functions.is_inter)(communicator, flag) })
            .is_some_and(|it| it != 0)
    }

    /// The size of a group, and the world ranks of the members that `choose` picks given that size.
    pub unsafe fn members(
        &self,
        communicator: Handle,
        side: Side,
        choose: impl FnOnce(c_int) -> Vec<c_int>,
    ) -> Option<(c_int, Vec<c_int>)> {
        let Functions { group, remote_group, group_size, translate, free_group, .. } =
            self.functions;
        let of_side = if matches!(side, Side::Remote) { remote_group } else { group };
        let world = self.world()?;
        // SAFETY: the caller's promise, and only ranks that the group has are translated.
        unsafe {
            let mut own = answer(|place| of_side(communicator, place))?;
            let mut all = answer(|place| group(world, place))?;
            let size = answer(|place| group_size(own, place)).unwrap_or(0);
            let mut chosen = choose(size);
            chosen.retain(|rank| (0..size).contains(rank));
            let mut ranks = vec![-1; chosen.len()];
            translate(own, chosen.len() as c_int, chosen.as_ptr(), all, ranks.as_mut_ptr());
            free_group(&mut own);
            free_group(&mut all);
            Some((size, ranks))
        }
    }
}

fn answer<T: Default>(ask: impl FnOnce(*mut T) -> c_int) -> Option<T> {
    let mut value = T::default();
    (ask(&mut value) == SUCCESS).then_some(value)
}
