//! The two binary interfaces of MPI, from the `mpi.h` of Open MPI and of MPICH.
//!
//! Intel MPI, Cray MPICH and MVAPICH have that of MPICH. Functions and the order of their arguments
//! are the standard's, and so the same in both.

use std::ffi::c_int;

/// A communicator, a group, a datatype or a request: a pointer in Open MPI, and an `int` in MPICH.
pub type Handle = usize;

/// `MPI_SUCCESS`.
pub const SUCCESS: c_int = 0;

crate::library::functions! {
    /// The MPI functions that the tracer calls.
    Functions {
        is_initialized = c"PMPI_Initialized": unsafe extern "C" fn(*mut c_int) -> c_int,
        type_size = c"PMPI_Type_size_x": unsafe extern "C" fn(Handle, *mut i64) -> c_int,
        rank = c"PMPI_Comm_rank": unsafe extern "C" fn(Handle, *mut c_int) -> c_int,
        is_inter = c"PMPI_Comm_test_inter": unsafe extern "C" fn(Handle, *mut c_int) -> c_int,
        group = c"PMPI_Comm_group": unsafe extern "C" fn(Handle, *mut Handle) -> c_int,
        remote_group = c"PMPI_Comm_remote_group": unsafe extern "C" fn(Handle, *mut Handle) -> c_int,
        group_size = c"PMPI_Group_size": unsafe extern "C" fn(Handle, *mut c_int) -> c_int,
        translate = c"PMPI_Group_translate_ranks": unsafe extern "C" fn(Handle, c_int, *const c_int, Handle, *mut c_int) -> c_int,
        free_group = c"PMPI_Group_free": unsafe extern "C" fn(*mut Handle) -> c_int,
    }
}

/// What differs between the interfaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abi {
    /// The size of a [`Handle`].
    pub handle_bytes: usize,
    /// `MPI_ANY_SOURCE`.
    pub any_source: c_int,
    /// `MPI_STATUS_IGNORE` and `MPI_STATUSES_IGNORE`.
    pub status_ignore: usize,
    /// The size of an `MPI_Status`, in `int`s.
    pub status_ints: usize,
}

/// `MPI_ANY_TAG`.
pub const ANY_TAG: c_int = -1;
/// Open MPI's interface.
pub const OPEN_MPI: Abi = Abi { handle_bytes: 8, any_source: -1, status_ignore: 0, status_ints: 6 };
/// MPICH's interface.
pub const MPICH: Abi = Abi { handle_bytes: 4, any_source: -2, status_ignore: 1, status_ints: 5 };
/// `MPI_COMM_WORLD` in MPICH. In Open MPI it is the communicator with the Fortran number 0.
pub const MPICH_WORLD: Handle = 0x4400_0000;
/// `MPI_COMM_NULL` in MPICH.
pub const MPICH_NO_COMMUNICATOR: Handle = 0x0400_0000;
/// The Fortran number of `MPI_COMM_NULL` in Open MPI.
pub const OPEN_MPI_NO_COMMUNICATOR: c_int = 2;

/// What an `MPI_Status` says of a message that was received.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub source: c_int,
    pub tag: c_int,
    pub bytes: u64,
    pub is_cancelled: bool,
}

impl Abi {
    /// Reads the `int`s of an `MPI_Status`.
    pub fn status(ints: &[c_int]) -> Option<Status> {
        let wide = |low: c_int, high: c_int| {
            u64::from(high.cast_unsigned()) << 32 | u64::from(low.cast_unsigned())
        };
        Some(match *ints {
            [source, tag, _, cancelled, low, high] => {
                Status { source, tag, bytes: wide(low, high), is_cancelled: cancelled != 0 }
            }
            [low, high, source, tag, _] => {
                Status { source, tag, bytes: wide(low, high >> 1), is_cancelled: high & 1 != 0 }
            }
            _ => return None,
        })
    }
}
