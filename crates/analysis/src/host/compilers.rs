//! Recognises code that compiles or tunes GPU kernels while a program runs.

use wavetap_profile::{Catalog, NameId};

/// Substrings of the file, library and range names of compilers and autotuners.
const COMPILERS: &str = "_dynamo/convert_frame _inductor/compile_fx triton/compiler triton/testing \
                         jax/_src/compiler libnvrtc libhiprtc libamd_comgr ptxjitcompiler dynamo_timed \
                         XlaCompile backend_compile Autotun";

pub fn compiles(name: Option<NameId>, catalog: &Catalog) -> bool {
    name.is_some_and(|name| COMPILERS.split(' ').any(|word| catalog.names[name].contains(word)))
}
