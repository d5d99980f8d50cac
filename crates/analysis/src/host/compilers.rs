//! What compiles or tunes GPU code while a program runs.

use wavetap_profile::{Catalog, NameId};

/// Parts of the names of the files, libraries and ranges that do.
const COMPILERS: &str = "_dynamo/convert_frame _inductor/compile_fx triton/compiler triton/testing \
                         jax/_src/compiler libnvrtc libhiprtc libamd_comgr ptxjitcompiler dynamo_timed \
                         XlaCompile Autotun";

pub fn compiles(name: Option<NameId>, catalog: &Catalog) -> bool {
    name.is_some_and(|name| COMPILERS.split(' ').any(|word| catalog.names[name].contains(word)))
}
