//! The libraries whose functions the tracer wraps, as soon as a program has loaded them.

use std::ffi::{CStr, c_char, c_void};

use wavetap_gpu_sys::rocprofiler::{DispatchTable, REGISTER_TABLES};

use crate::interpose::{self, Object, Target, wrap};
use crate::markers::roctx;
use crate::{amd, collectives, mpi, nvidia, stacks};

const TARGETS: &[Target] = &[
    (c"hsa_init", amd::startup::attach),
    (amd::hip::MARKER, amd::hip::attach),
    (c"roctxRangePushA", roctx::attach),
    (c"ncclAllReduce", collectives::attach),
    (REGISTER_TABLES, attach_register),
    (c"cuInit", nvidia::hooks::attach),
    (c"cuptiSubscribe", nvidia::own_profiler::attach),
    (mpi::MARKER, mpi::attach),
    (stacks::backward::EXECUTE, stacks::backward::attach),
];

pub fn find() {
    stacks::library_loaded();
    interpose::find(TARGETS);
}

/// AMD's builds of HIP and RCCL hand rocprofiler-register the tables that all their calls go
/// through, also those of a caller that got its functions from `hipGetProcAddress`.
fn attach_register(library: &Object) {
    library.redirect(|name, original| {
        (name.as_bytes() == REGISTER_TABLES.to_bytes()).then_some(())?;
        wrap(name, original, |call| {
            let (name, tables) =
                (call.word(0) as *const c_char, call.word(3) as *const *mut c_void);
            if name.is_null() || tables.is_null() || call.word(4) == 0 {
                return call.pass_on();
            }
            // SAFETY: the library's name, and its tables, which it does not use until this returns.
            unsafe {
                let (name, table) = (CStr::from_ptr(name).to_bytes(), *tables);
                if name == b"hsa" {
                    amd::watch_other_tools(table);
                }
                // Other tools come first, so that a call is timed as the program sees it.
                let status = call.pass_on();
                match name {
                    b"hip" => amd::hip::attach_table(DispatchTable::at(table)),
                    b"rccl" => collectives::attach_table(DispatchTable::at(table)),
                    _ => {}
                }
                status
            }
        })
    });
}
