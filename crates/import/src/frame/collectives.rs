//! Recognises communication kernels by name.

use rustc_hash::FxHashMap;
use wavetap_profile::{NameId, Names, Operation};
use wavetap_wire::assignment::is_collective;

/// Caches the collective operation that each kernel name stands for.
#[derive(Default)]
pub struct CollectiveKernels(FxHashMap<NameId, Option<Operation>>);

impl CollectiveKernels {
    /// Returns `None` for a compute kernel.
    #[inline]
    pub fn operation(&mut self, kernel: NameId, names: &Names) -> Option<Operation> {
        *self.0.entry(kernel).or_insert_with(|| {
            let name = &names[kernel];
            // Ignore the parameter types, which say nothing about what the kernel does.
            let head = name.replace("(anonymous namespace)", "");
            is_collective(head.split('(').next().unwrap_or(name)).then(|| Operation::in_name(name))
        })
    }
}
