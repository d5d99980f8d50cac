//! Which kernels communicate, by their names.

use rustc_hash::FxHashMap;
use wavetap_profile::{NameId, Names, Operation};
use wavetap_wire::assignment::is_collective;

/// What the name of each kernel tells.
#[derive(Default)]
pub struct CollectiveKernels(FxHashMap<NameId, Option<Operation>>);

impl CollectiveKernels {
    /// `None` for a kernel that computes.
    #[inline]
    pub fn operation(&mut self, kernel: NameId, names: &Names) -> Option<Operation> {
        *self.0.entry(kernel).or_insert_with(|| {
            let name = &names[kernel];
            // The types of its parameters say nothing of what it does.
            let head = name.replace("(anonymous namespace)", "");
            is_collective(head.split('(').next().unwrap_or(name)).then(|| Operation::in_name(name))
        })
    }
}
