//! The driver's functions that take and free device memory, and their parameters
//! (`generated_cuda_meta.h`). The runtime's functions call them.

use std::collections::{BTreeMap, HashMap};
use std::ffi::c_void;

use wavetap_gpu_sys::cuda::ON_DEVICE;

use super::Cuda;
use crate::session::{Allocation, Session};
use crate::system::{field, lock};

#[derive(Clone, Copy)]
pub enum Function {
    /// Arguments: a pointer to receive the address, and the size.
    Allocate,
    /// Arguments: pointers to receive the address and the pitch, then the width and the height.
    AllocatePitched,
    /// Arguments: a pointer to receive the handle, the size, and a `CUmemAllocationProp`.
    CreateHandle,
    Free,
    ReleaseHandle,
    /// Arguments: a pointer to receive the handle.
    RetainHandle,
    /// Arguments: the address, the size, an offset and the handle.
    Map,
    /// Arguments: the address and the size.
    Unmap,
}

/// A handle's memory is freed only once it is neither held nor mapped.
#[derive(Default)]
pub struct Mappings {
    references: HashMap<u64, u32>,
    /// The handle at each address.
    mapped: BTreeMap<u64, u64>,
}

impl Mappings {
    /// Adds a reference. Returns false for a handle that another process created.
    fn refer(&mut self, handle: u64) -> bool {
        self.references.get_mut(&handle).map(|count| *count += 1).is_some()
    }

    fn release(&mut self, handle: u64, session: &Session) {
        match self.references.get_mut(&handle) {
            Some(count @ 2..) => *count -= 1,
            _ => {
                self.references.remove(&handle);
                session.freed(Allocation::Handle(handle));
            }
        }
    }

    fn unmap(&mut self, address: u64, bytes: u64, session: &Session) {
        let within = address..address.saturating_add(bytes);
        let ended: Vec<_> = self.mapped.extract_if(within, |_, _| true).collect();
        ended.into_iter().for_each(|(_, handle)| self.release(handle, session));
    }
}

impl Function {
    /// `name` has no variant suffix, such as `_v2`.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "cuMemAlloc" | "cuMemAllocManaged" | "cuMemAllocAsync" | "cuMemAllocFromPoolAsync" => {
                Self::Allocate
            }
            "cuMemAllocPitch" => Self::AllocatePitched,
            "cuMemCreate" => Self::CreateHandle,
            "cuMemFree" | "cuMemFreeAsync" => Self::Free,
            "cuMemRelease" => Self::ReleaseHandle,
            "cuMemRetainAllocationHandle" => Self::RetainHandle,
            "cuMemMap" => Self::Map,
            "cuMemUnmap" => Self::Unmap,
            _ => return None,
        })
    }
}

impl Cuda {
    /// # Safety
    /// `function` is about to be called with `parameters`.
    pub(super) unsafe fn count_freed(&self, function: Function, parameters: *const c_void) {
        // SAFETY: the caller's promise.
        let word = |index: usize| unsafe { field::<u64>(parameters, 8 * index) };
        match function {
            Function::Free => self.session.freed(Allocation::Address(word(0))),
            Function::ReleaseHandle => lock(&self.mappings).release(word(0), self.session),
            Function::Unmap => lock(&self.mappings).unmap(word(0), word(1), self.session),
            _ => {}
        }
    }

    /// # Safety
    /// `function` has succeeded with `parameters`.
    pub(super) unsafe fn count_allocated(&self, function: Function, parameters: *const c_void) {
        // SAFETY: the caller's promise, and such a call has filled in its places.
        unsafe {
            let word = |index: usize| field::<u64>(parameters, 8 * index);
            let place = |index: usize| field::<*const c_void>(parameters, 8 * index);
            let (allocation, device, bytes) = match function {
                Function::RetainHandle => {
                    lock(&self.mappings).refer(field(place(0), 0));
                    return;
                }
                Function::Map => {
                    let mappings = &mut *lock(&self.mappings);
                    if mappings.refer(word(3)) {
                        mappings.mapped.insert(word(0), word(3));
                    }
                    return;
                }
                Function::Allocate => {
                    (Allocation::Address(field(place(0), 0)), self.current_device(), word(1))
                }
                Function::AllocatePitched => {
                    let bytes = field::<u64>(place(1), 0).saturating_mul(word(3));
                    (Allocation::Address(field(place(0), 0)), self.current_device(), bytes)
                }
                Function::CreateHandle => {
                    let [kind, ordinal]: [u32; 2] = field(place(2), 8);
                    let device = self.known_devices().get(ordinal as usize);
                    lock(&self.mappings).references.insert(field(place(0), 0), 1);
                    let device = device.filter(|_| kind == ON_DEVICE);
                    (Allocation::Handle(field(place(0), 0)), device, word(1))
                }
                Function::Free | Function::ReleaseHandle | Function::Unmap => return,
            };
            device.inspect(|it| self.session.allocated(allocation, it.description.id, bytes));
        }
    }
}
