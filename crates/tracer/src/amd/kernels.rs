//! From the kernel object in a packet to the kernel's name and registers.

use std::collections::HashMap;
use std::ffi::{c_char, c_void};
use std::sync::Mutex;

use super::hip::graphs::Symbol;
use super::hsa::loader::Loader;
use super::hsa::{self, Functions, SUCCESS, Status};
use super::table::{Slot, Table};
use super::{Runtime, runtime};
use crate::log::Registers;
use crate::session::Fingerprint;
use crate::system::{field, lock};

// `hsa_executable_symbol_info_t` and `hsa_symbol_kind_t`.
const SYMBOL_KIND: u32 = 0;
const NAME_LENGTH: u32 = 1;
const NAME: u32 = 2;
const KERNEL_OBJECT: u32 = 22;
const KERNEL: u32 = 1;

pub struct Kernels {
    /// Libraries load kernels by the ten thousand and run few, so names are read on first use.
    loaded: Mutex<HashMap<u64, (u64, Option<Fingerprint>)>>,
    used: Mutex<HashMap<u64, KernelInfo>>,
    loader: Loader,
}

#[derive(Clone, Copy)]
pub struct KernelInfo {
    pub name: u32,
    pub symbol: Symbol,
    pub code_object: Option<u32>,
    pub registers: Registers,
    pub purpose: Purpose,
}

/// HIP does some copies and all fills with kernels of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Compute,
    Copy,
    Fill,
}

impl Kernels {
    pub fn new(hsa: &Functions) -> Self {
        Self { loaded: Mutex::default(), used: Mutex::default(), loader: Loader::of(hsa) }
    }

    pub fn describe(&self, runtime: &Runtime, object: u64, arch: &str) -> KernelInfo {
        if let Some(info) = lock(&self.used).get(&object) {
            return *info;
        }
        let name = self.symbol(runtime, object, arch);
        let code_object = lock(&self.loaded).get(&object).and_then(|(_, code_object)| *code_object);
        let info = KernelInfo {
            name: runtime.session.name(name.as_bytes()),
            symbol: Symbol::new(name.split(" #").next().unwrap_or_default()),
            code_object: code_object.map(|it| runtime.session.code_object_name(it)),
            registers: self
                .descriptor(object)
                .map(|words| registers(words, arch))
                .unwrap_or_default(),
            purpose: match name.strip_prefix("__amd_rocclr_") {
                Some(rest) if rest.starts_with("copy") => Purpose::Copy,
                Some(rest) if rest.starts_with("fill") => Purpose::Fill,
                _ => Purpose::Compute,
            },
        };
        lock(&self.used).insert(object, info);
        info
    }

    pub fn symbol(&self, runtime: &Runtime, object: u64, arch: &str) -> String {
        let loaded = lock(&self.loaded).get(&object).copied();
        let name = loaded.and_then(|(symbol, code_object)| {
            let name = String::from_utf8_lossy(&symbol_name(&runtime.hsa, symbol)?).into_owned();
            // HIP compiles its copy kernels anew for each GPU.
            let code_object = code_object.filter(|_| !name.starts_with("__amd_rocclr_"));
            Some(
                code_object
                    .map_or(name.clone(), |it| runtime.session.distinct_symbol(&name, arch, it)),
            )
        });
        name.unwrap_or_else(|| format!("(unnamed kernel at {object:#x})"))
    }

    fn descriptor(&self, object: u64) -> Option<Descriptor> {
        let address = self.loader.host_address(object)?;
        // SAFETY: this is the loader's own copy of the 64-byte kernel descriptor.
        Some(unsafe {
            Descriptor {
                rsrc3: field(address, 44),
                rsrc1: field(address, 48),
                properties: field(address, 56),
            }
        })
    }
}

/// Fields of `kernel_descriptor_t`, as LLVM's AMDGPU guide describes them.
#[derive(Clone, Copy)]
struct Descriptor {
    rsrc3: u32,
    rsrc1: u32,
    properties: u16,
}

/// The registers that the hardware allocates: the kernel's needs, rounded up to whole blocks.
fn registers(descriptor: Descriptor, arch: &str) -> Registers {
    let vector_blocks = (descriptor.rsrc1 & 0x3f) + 1;
    let scalar = Some(((descriptor.rsrc1 >> 6 & 0xf) / 2 + 1) * 16);
    let is_wave32 = descriptor.properties & 1 << 10 != 0;
    match arch.strip_prefix("gfx").unwrap_or_default() {
        // Both kinds share one register file, and ACCUM_OFFSET says where the accumulation
        // registers start.
        "90a" | "940" | "941" | "942" | "950" => {
            let vector = ((descriptor.rsrc3 & 0x3f) + 1) * 4;
            let accumulation = (vector_blocks * 8).checked_sub(vector);
            Registers { vector: Some(vector), accumulation, scalar }
        }
        // On gfx908 the count is the larger of the two kinds.
        number if number.len() == 3 => {
            Registers { vector: Some(vector_blocks * 4), accumulation: None, scalar }
        }
        number if number.len() == 4 && number < "1250" => Registers {
            vector: Some(vector_blocks * if is_wave32 { 8 } else { 4 }),
            accumulation: None,
            scalar: Some(128),
        },
        // A wave can address 1,024 registers there, so the blocks are twice as large.
        "1250" | "1251" => {
            Registers { vector: Some(vector_blocks * 16), accumulation: None, scalar: Some(128) }
        }
        _ => Registers::default(),
    }
}

fn symbol_name(hsa: &Functions, symbol: u64) -> Option<Vec<u8>> {
    // SAFETY: the symbol's executable is loaded, and the buffer has the length that it gives.
    unsafe {
        let mut name =
            vec![0; hsa::attribute::<u32>(hsa.symbol_get_info, symbol, NAME_LENGTH)? as usize];
        ((hsa.symbol_get_info)(symbol, NAME, name.as_mut_ptr().cast()) == SUCCESS).then_some(name)
    }
}

/// The kernel objects of an executable, each with its symbol.
fn kernels_of(executable: u64) -> Vec<(u64, u64)> {
    unsafe extern "C" fn add(_: u64, symbol: u64, all: *mut c_void) -> Status {
        let get = runtime().hsa.symbol_get_info;
        // SAFETY: the attributes have these sizes, and `all` is the list below.
        unsafe {
            if hsa::attribute(get, symbol, SYMBOL_KIND) == Some(KERNEL)
                && let Some(object) = hsa::attribute(get, symbol, KERNEL_OBJECT)
            {
                (*all.cast::<Vec<(u64, u64)>>()).push((object, symbol));
            }
        }
        SUCCESS
    }
    let mut all = Vec::new();
    // SAFETY: the list outlives the call.
    unsafe { (runtime().hsa.iterate_symbols)(executable, add, (&raw mut all).cast()) };
    all
}

pub fn install(table: &Table) {
    table.replace(Slot::ExecutableFreeze, freeze as hsa::ExecutableFreeze);
    table.replace(Slot::ExecutableDestroy, destroy as hsa::ExecutableDestroy);
}

unsafe extern "C" fn freeze(executable: u64, options: *const c_char) -> Status {
    let runtime = runtime();
    // SAFETY: the program's arguments, passed on.
    let status = unsafe { (runtime.hsa.executable_freeze)(executable, options) };
    if status == SUCCESS {
        runtime.session.guard(|| {
            // SAFETY: HSA has the program keep the files until their executable is frozen.
            let objects = unsafe { runtime.kernels.loader.code_objects(executable) };
            let prints: Vec<_> = objects.iter().map(|it| Fingerprint::of(it.file)).collect();
            let kernels = kernels_of(executable).into_iter().map(|(kernel, symbol)| {
                let holder = objects.iter().position(|it| it.addresses.contains(&kernel));
                (kernel, (symbol, holder.map(|index| prints[index])))
            });
            lock(&runtime.kernels.loaded).extend(kernels);
            runtime.measuring.iter().for_each(|it| it.code.loaded(it, executable, &objects));
        });
        super::attach_companions();
    }
    status
}

/// Another kernel may be loaded at the same address later.
unsafe extern "C" fn destroy(executable: u64) -> Status {
    let runtime = runtime();
    runtime.session.guard(|| {
        for (object, _) in kernels_of(executable) {
            lock(&runtime.kernels.loaded).remove(&object);
            lock(&runtime.kernels.used).remove(&object);
        }
        runtime.measuring.iter().for_each(|it| it.code.unloaded(executable));
    });
    // SAFETY: the program's argument, passed on.
    unsafe { (runtime.hsa.executable_destroy)(executable) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_family_counts_registers_in_its_own_blocks() {
        let descriptor = Descriptor { rsrc3: 8, rsrc1: 2 << 6 | 7, properties: 1 << 10 };
        let counts = |arch| {
            let Registers { vector, accumulation, scalar } = registers(descriptor, arch);
            (vector, accumulation, scalar)
        };
        assert_eq!(counts("gfx90a"), (Some(36), Some(28), Some(32)));
        assert_eq!(counts("gfx908"), (Some(32), None, Some(32)));
        assert_eq!(counts("gfx1100"), (Some(64), None, Some(128)));
        assert_eq!(counts("gfx1250"), (Some(128), None, Some(128)));
        assert_eq!(counts("gfx1300"), (None, None, None));
    }
}
