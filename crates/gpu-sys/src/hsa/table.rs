//! The HSA runtime's table of functions (`hsa_api_trace.h`), whose layout differs between versions.

use std::ffi::c_void;

use super::names;
use crate::c::field;

/// A function in the table.
#[derive(Clone, Copy, Debug)]
pub enum Slot {
    Init,
    ShutDown,
    SystemGetInfo,
    IterateAgents,
    AgentGetInfo,
    QueueCreate,
    QueueDestroy,
    /// The index selects one of four memory orders.
    AddWriteIndex(usize),
    CasWriteIndex(usize),
    /// The index selects one of two memory orders. Index 1 is the stronger order, except for the
    /// load.
    LoadWriteIndex(usize),
    StoreWriteIndex(usize),
    SignalStore(usize),
    SignalSilentStore(usize),
    QueueReadIndex,
    MemoryCopy,
    SignalDestroy,
    SignalCreate,
    SignalSubtract,
    ExecutableDestroy,
    ExecutableFreeze,
    SymbolGetInfo,
    IterateSymbols,
    StatusString,
    GetExtensionTable,

    SetProfilerEnabled,
    AsyncCopyProfiling,
    GetDispatchTime,
    GetAsyncCopyTime,
    PoolGetInfo,
    PoolAccess,
    IteratePools,
    PoolAllocate,
    PoolFree,
    HandleCreate,
    HandleRelease,
    AllowAccess,
    AsyncCopy,
    AsyncCopyOnEngine,
    PointerInfo,
    SignalCreateWithAttributes,
    RegisterEventHandler,
    InterceptCreate,
    InterceptRegister,
    AsyncCopyRect,
    AsyncBatchCopy,
    QueueCreateFromDescriptors,

    /// Any function, by its index in the core table.
    Core(usize),
    /// Any function, by its index in this version's extension table.
    Extension(usize),
}

/// `ApiTableVersion`, with which each table starts. Its `minor_id` holds the table's size.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct Version {
    major: u32,
    bytes: u32,
}

const VERSION_BYTES: usize = 16;

pub struct Table {
    core: *mut usize,
    extensions: *mut usize,
    extension_count: usize,
    /// ROCm 5.6 put two functions into the middle of the extensions, with no new major version.
    has_copy_engines: bool,
}

impl Table {
    /// Fails with a reason if the table's layout is unknown.
    ///
    /// # Safety
    /// `root` is an `HsaApiTable`, and stays one for as long as the result is used.
    pub unsafe fn new(root: *const c_void) -> Result<Self, String> {
        let unknown = |table, Version { major, bytes }| {
            Err(format!(
                "this wavetap does not know the HSA runtime's {table} table \
                 (version {major}, {bytes} bytes). Use a newer wavetap, or --backend rocprofv3"
            ))
        };
        // SAFETY: every version of each table starts with its version, and the versions of the
        // root that are known go on with pointers to these two.
        unsafe {
            match field(root, 0) {
                Version { major: 1..=3, .. } => {}
                version => return unknown("main", version),
            }
            let (core, extensions): (*mut c_void, *mut c_void) = (field(root, 16), field(root, 24));
            match field(core, 0) {
                Version { major: 1 | 2, bytes: 1016.. } => {}
                version => return unknown("core", version),
            }
            let version: Version = field(extensions, 0);
            let has_copy_engines = match version {
                Version { major: 1, bytes: 400..=424 } => false,
                Version { major: 1, bytes: 456 } | Version { major: 2, bytes: 456.. } => true,
                _ => return unknown("extension", version),
            };
            Ok(Self {
                core: core.byte_add(VERSION_BYTES).cast(),
                extensions: extensions.byte_add(VERSION_BYTES).cast(),
                extension_count: (version.bytes as usize - VERSION_BYTES) / size_of::<usize>(),
                has_copy_engines,
            })
        }
    }

    /// How many functions at the end of the table are newer than this code.
    pub fn unknown_functions(&self) -> usize {
        self.extension_count.saturating_sub(names::EXTENSIONS.split(' ').count())
    }

    fn entry(&self, slot: Slot) -> Option<*mut usize> {
        let core = |index| Some(self.core.wrapping_add(index));
        let extension =
            |index| (index < self.extension_count).then(|| self.extensions.wrapping_add(index));
        let moved = |index: usize| extension(index + if self.has_copy_engines { 2 } else { 0 });
        match slot {
            Slot::Init => core(0),
            Slot::ShutDown => core(1),
            Slot::SystemGetInfo => core(2),
            Slot::IterateAgents => core(5),
            Slot::AgentGetInfo => core(6),
            Slot::QueueCreate => core(7),
            Slot::QueueDestroy => core(9),
            Slot::LoadWriteIndex(order) => core(13 + order % 2),
            Slot::StoreWriteIndex(order) => core(15 + order % 2),
            Slot::CasWriteIndex(order) => core(17 + order % 4),
            Slot::AddWriteIndex(order) => core(21 + order % 4),
            Slot::QueueReadIndex => core(11),
            Slot::MemoryCopy => core(35),
            Slot::SignalDestroy => core(38),
            Slot::SignalCreate => core(37),
            Slot::SignalStore(order) => core(41 + order % 2),
            Slot::SignalSilentStore(order) => core(102 + order % 2),
            Slot::SignalSubtract => core(67),
            Slot::ExecutableDestroy => core(84),
            Slot::ExecutableFreeze => core(86),
            Slot::SymbolGetInfo => core(93),
            Slot::IterateSymbols => core(94),
            Slot::StatusString => core(95),
            Slot::GetExtensionTable => core(98),

            Slot::SetProfilerEnabled => extension(2),
            Slot::AsyncCopyProfiling => extension(3),
            Slot::GetDispatchTime => extension(4),
            Slot::GetAsyncCopyTime => extension(5),
            Slot::PoolGetInfo => extension(11),
            Slot::IteratePools => extension(12),
            Slot::PoolAllocate => extension(13),
            Slot::PoolFree => extension(14),
            Slot::HandleCreate => extension(57),
            Slot::HandleRelease => extension(58),
            Slot::PoolAccess => moved(16),
            Slot::AllowAccess => moved(17),
            Slot::AsyncCopy => extension(15),
            Slot::AsyncCopyOnEngine => extension(16).filter(|_| self.has_copy_engines),
            Slot::PointerInfo => moved(26),
            Slot::SignalCreateWithAttributes => moved(31),
            Slot::RegisterEventHandler => moved(34),
            Slot::InterceptCreate => moved(35),
            Slot::InterceptRegister => moved(36),
            Slot::AsyncCopyRect => moved(38),
            Slot::AsyncBatchCopy => extension(78),
            Slot::QueueCreateFromDescriptors => extension(86),

            Slot::Core(index) => core(index),
            Slot::Extension(index) => extension(index),
        }
    }

    /// Every function of this version whose name is known.
    pub fn named_slots(&self) -> impl Iterator<Item = (Slot, String)> {
        let is_present = |name: &&str| match *name {
            "memory_async_copy_on_engine" | "memory_copy_engine_status" => self.has_copy_engines,
            // ROCm 5.5 put these before `queue_cu_get_mask`, which until then was the last.
            "spm_acquire" | "spm_release" | "spm_set_dest_buffer" => self.extension_count > 48,
            _ => true,
        };
        let core = names::CORE.split(' ').enumerate();
        let extensions =
            names::EXTENSIONS.split(' ').filter(is_present).take(self.extension_count).enumerate();
        core.map(|(index, name)| (Slot::Core(index), format!("hsa_{name}"))).chain(
            extensions.map(|(index, name)| (Slot::Extension(index), format!("hsa_amd_{name}"))),
        )
    }

    /// The function in a slot, if this version has it.
    ///
    /// # Safety
    /// `F` is that function's pointer type.
    pub unsafe fn get<F: Copy>(&self, slot: Slot) -> Option<F> {
        const { assert!(size_of::<Option<F>>() == size_of::<usize>()) };
        // SAFETY: `entry` stays within the table, and null is `None`.
        unsafe { self.entry(slot)?.cast::<Option<F>>().read() }
    }

    /// The address of the function in a slot, if this version has it.
    pub fn address(&self, slot: Slot) -> Option<usize> {
        // SAFETY: only the address is taken.
        unsafe { self.get::<extern "C" fn()>(slot) }.map(|function| function as usize)
    }

    /// Replaces the function in a slot with `hook`, a function pointer of the slot's type.
    pub fn replace<F: Copy>(&self, slot: Slot, hook: F) {
        const { assert!(size_of::<F>() == size_of::<usize>()) };
        // SAFETY: `entry` stays within the table, which no other thread uses before `hsa_init` ends.
        unsafe {
            if let Some(entry) = self.entry(slot).filter(|entry| entry.read() != 0) {
                entry.cast::<F>().write(hook);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The byte offset at which a slot is looked for, given the extension table's version.
    fn offset(major: u64, bytes: u64, slot: Slot) -> Result<Option<usize>, String> {
        let (core, extensions) = ([2_u64 | 1016 << 32], [major | bytes << 32; 3]);
        let root = [3, 0, core.as_ptr().addr(), extensions.as_ptr().addr()];
        // SAFETY: only the versions are read.
        let table = unsafe { Table::new(root.as_ptr().cast()) }?;
        Ok(table.entry(slot).map(|entry| entry.addr() - extensions.as_ptr().addr()))
    }

    #[test]
    fn the_size_tells_two_layouts_of_one_version_apart() {
        assert_eq!(offset(1, 400, Slot::InterceptCreate), Ok(Some(296)));
        assert_eq!(offset(1, 456, Slot::InterceptCreate), Ok(Some(312)));
        assert_eq!(offset(2, 624, Slot::InterceptCreate), Ok(Some(312)));
    }

    #[test]
    fn a_function_is_not_looked_for_in_a_version_without_it() {
        assert_eq!(offset(1, 400, Slot::AsyncCopyOnEngine), Ok(None));
        assert_eq!(offset(2, 624, Slot::QueueCreateFromDescriptors), Ok(None));
        assert_eq!(offset(2, 744, Slot::QueueCreateFromDescriptors), Ok(Some(704)));
    }

    #[test]
    fn the_slots_for_memory_are_those_of_their_names() {
        let named = |name| names::EXTENSIONS.split(' ').position(|it| it == name).unwrap();
        for (slot, name) in [
            (Slot::PoolFree, "memory_pool_free"),
            (Slot::HandleCreate, "vmem_handle_create"),
            (Slot::HandleRelease, "vmem_handle_release"),
        ] {
            assert_eq!(offset(2, 624, slot), offset(2, 624, Slot::Extension(named(name))));
        }
    }

    #[test]
    fn unknown_layouts_are_named() {
        for (major, bytes) in [(3, 800), (1, 440), (1, 392), (2, 100)] {
            let reason = offset(major, bytes, Slot::Init).unwrap_err();
            assert!(reason.contains(&format!("version {major}, {bytes} bytes")), "{reason}");
        }
    }
}
