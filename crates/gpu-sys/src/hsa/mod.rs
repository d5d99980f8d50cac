//! The types of the HSA functions that the tracer calls, from `hsa.h` and `hsa_ext_amd.h`.
//!
//! A function is declared safe where the runtime checks its handles and Rust its pointers.

pub mod exported;
pub mod loader;
mod names;
pub mod packet;
mod queue;
pub mod table;

use std::ffi::{c_char, c_void};
use std::sync::atomic::AtomicI64;

use crate::aqlprofile::Hsa;
use packet::Packet;
pub use queue::{QueueDescriptor, RawQueue};
use table::{Slot, Table};

pub type Status = u32;
pub const SUCCESS: Status = 0;
pub const ERROR: Status = 0x1000;
pub const INVALID_ARGUMENT: Status = 0x1001;

/// An `hsa_agent_t`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct AgentHandle(pub u64);

/// An `hsa_signal_t`, which is also the address of an `amd_signal_t`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Signal(pub u64);

/// The fields of `amd_signal_t` (`amd_hsa_signal.h`).
impl Signal {
    /// `HSA_AMD_SIGNAL_AMD_GPU_ONLY`.
    pub const NO_INTERRUPT: u64 = 1;
    pub const VALUE_OFFSET: u64 = 8;
    pub const TIMES_OFFSET: u64 = 32;

    /// # Safety
    /// The signal outlives the result.
    pub unsafe fn value<'signal>(self) -> &'signal AtomicI64 {
        // SAFETY: the caller's promise.
        unsafe { AtomicI64::from_ptr((self.0 + Self::VALUE_OFFSET) as *mut i64) }
    }

    /// Where the GPU writes the start and the end of a packet, in its own ticks.
    pub fn times(self) -> *mut Ticks {
        (self.0 + Self::TIMES_OFFSET) as *mut Ticks
    }
}

/// The address of an `hsa_queue_t`.
pub type QueueHandle = usize;
pub type QueueErrorCallback = Option<unsafe extern "C" fn(Status, QueueHandle, *mut c_void)>;
pub type PacketWriter = unsafe extern "C" fn(*const Packet, u64);
pub type PacketHandler = unsafe extern "C" fn(*const Packet, u64, u64, *mut c_void, PacketWriter);
/// The start and the end of a dispatch or a copy, in system ticks.
pub type Ticks = [u64; 2];

pub type Init = extern "C" fn() -> Status;
pub type QueueCreate = unsafe extern "C" fn(
    AgentHandle,
    u32,
    u32,
    QueueErrorCallback,
    *mut c_void,
    u32,
    u32,
    *mut QueueHandle,
) -> Status;
pub type QueueCreateFromDescriptors =
    unsafe extern "C" fn(AgentHandle, *mut QueueDescriptor, u32) -> Status;
pub type QueueDestroy = unsafe extern "C" fn(QueueHandle) -> Status;
pub type LoadIndex = unsafe extern "C" fn(QueueHandle) -> u64;
pub type StoreIndex = unsafe extern "C" fn(QueueHandle, u64);
pub type ChangeIndex = unsafe extern "C" fn(QueueHandle, u64) -> u64;
pub type CasIndex = unsafe extern "C" fn(QueueHandle, u64, u64) -> u64;
pub type InterceptRegister =
    unsafe extern "C" fn(QueueHandle, PacketHandler, *mut c_void) -> Status;
pub type SetProfilerEnabled = unsafe extern "C" fn(QueueHandle, i32) -> Status;
pub type SignalDestroy = unsafe extern "C" fn(Signal) -> Status;
pub type SignalStore = unsafe extern "C" fn(Signal, i64);
pub type SignalCreate = unsafe extern "C" fn(i64, u32, *const AgentHandle, *mut Signal) -> Status;
pub type SignalCreateWithAttributes =
    unsafe extern "C" fn(i64, u32, *const AgentHandle, u64, *mut Signal) -> Status;
pub type ExecutableDestroy = unsafe extern "C" fn(u64) -> Status;
pub type ExecutableFreeze = unsafe extern "C" fn(u64, *const c_char) -> Status;
pub type AsyncCopyProfiling = extern "C" fn(bool) -> Status;
pub type GetDispatchTime = unsafe extern "C" fn(AgentHandle, Signal, *mut Ticks) -> Status;
pub type GetAsyncCopyTime = unsafe extern "C" fn(Signal, *mut Ticks) -> Status;
pub type AsyncCopy =
    unsafe extern "C" fn(usize, AgentHandle, usize, AgentHandle, u64, u32, usize, Signal) -> Status;
pub type AsyncCopyOnEngine = unsafe extern "C" fn(
    usize,
    AgentHandle,
    usize,
    AgentHandle,
    u64,
    u32,
    usize,
    Signal,
    u32,
    bool,
) -> Status;
pub type AsyncCopyRect = unsafe extern "C" fn(
    *const usize,
    usize,
    *const usize,
    usize,
    *const [u32; 3],
    AgentHandle,
    u32,
    u32,
    usize,
    Signal,
) -> Status;
pub type AsyncBatchCopy = unsafe extern "C" fn(*const CopyOperation, u32, u32, usize) -> Status;
pub type MemoryCopy = unsafe extern "C" fn(*mut u8, *const u8, usize) -> Status;
pub type IterateAgents = unsafe extern "C" fn(AgentVisitor, *mut c_void) -> Status;
pub type IteratePools = extern "C" fn(AgentHandle, PoolVisitor, &mut Vec<u64>) -> Status;
pub type PoolAllocate = extern "C" fn(u64, usize, u32, &mut *mut u8) -> Status;
pub type PoolFree = unsafe extern "C" fn(*mut u8) -> Status;
pub type PoolAccess = extern "C" fn(AgentHandle, u64, u32, &mut u32) -> Status;
pub type AllowAccess = extern "C" fn(u32, &AgentHandle, usize, *mut u8) -> Status;
pub type HandleCreate = unsafe extern "C" fn(u64, usize, u32, u64, *mut u64) -> Status;
pub type HandleRelease = unsafe extern "C" fn(u64) -> Status;

type AgentVisitor = unsafe extern "C" fn(AgentHandle, *mut c_void) -> Status;
type PoolVisitor = extern "C" fn(u64, &mut Vec<u64>) -> Status;
type SymbolVisitor = unsafe extern "C" fn(u64, u64, *mut c_void) -> Status;
type EventHandler = unsafe extern "C" fn(*const c_void, *mut c_void) -> Status;
/// Writes the value of an attribute of the object with this handle.
pub type GetInfo = unsafe extern "C" fn(u64, u32, *mut c_void) -> Status;

macro_rules! functions {
    (always { $($name:ident = $slot:ident$(($order:literal))?: $type:ty,)* } newer { $($new:ident = $new_slot:ident: $new_type:ty,)* }) => {
        pub struct Functions {
            $(pub $name: $type,)*
            $(pub $new: Option<$new_type>,)*
        }

        impl Functions {
            pub fn read(table: &Table) -> Self {
                let missing = "the HSA runtime left a function out of its table";
                // SAFETY: each type is written beside its slot.
                unsafe {
                    Self {
                        $($name: table.get(Slot::$slot$(($order))?).expect(missing),)*
                        $($new: table.get(Slot::$new_slot),)*
                    }
                }
            }
        }
    };
}

functions! {
    always {
        init = Init: Init,
        shut_down = ShutDown: Init,
        system_get_info = SystemGetInfo: extern "C" fn(u32, &mut u64) -> Status,
        iterate_agents = IterateAgents: IterateAgents,
        agent_get_info = AgentGetInfo: GetInfo,
        queue_create = QueueCreate: QueueCreate,
        queue_destroy = QueueDestroy: QueueDestroy,
        queue_read_index = QueueReadIndex: LoadIndex,
        load_write_index = LoadWriteIndex(0): LoadIndex,
        store_write_index = StoreWriteIndex(1): StoreIndex,
        cas_write_index = CasWriteIndex(0): CasIndex,
        add_write_index = AddWriteIndex(0): ChangeIndex,
        signal_create = SignalCreate: SignalCreate,
        signal_store = SignalStore(1): SignalStore,
        signal_silent_store = SignalSilentStore(1): SignalStore,
        signal_destroy = SignalDestroy: SignalDestroy,
        signal_subtract = SignalSubtract: unsafe extern "C" fn(Signal, i64),
        executable_destroy = ExecutableDestroy: ExecutableDestroy,
        executable_freeze = ExecutableFreeze: ExecutableFreeze,
        symbol_get_info = SymbolGetInfo: GetInfo,
        iterate_symbols = IterateSymbols: unsafe extern "C" fn(u64, SymbolVisitor, *mut c_void) -> Status,
        status_string = StatusString: extern "C" fn(Status, &mut *const c_char) -> Status,
        get_extension_table = GetExtensionTable: unsafe extern "C" fn(u16, u16, usize, *mut c_void) -> Status,
        set_profiler_enabled = SetProfilerEnabled: SetProfilerEnabled,
        async_copy_profiling = AsyncCopyProfiling: AsyncCopyProfiling,
        get_dispatch_time = GetDispatchTime: GetDispatchTime,
        get_async_copy_time = GetAsyncCopyTime: GetAsyncCopyTime,
        memory_copy = MemoryCopy: MemoryCopy,
        pool_get_info = PoolGetInfo: GetInfo,
        pool_access = PoolAccess: PoolAccess,
        iterate_pools = IteratePools: IteratePools,
        pool_allocate = PoolAllocate: PoolAllocate,
        pool_free = PoolFree: PoolFree,
        allow_access = AllowAccess: AllowAccess,
        async_copy = AsyncCopy: AsyncCopy,
        pointer_info = PointerInfo: extern "C" fn(usize, &mut PointerInfo, usize, usize, usize) -> Status,
        signal_create_with_attributes = SignalCreateWithAttributes: SignalCreateWithAttributes,
        register_event_handler = RegisterEventHandler: extern "C" fn(EventHandler, usize) -> Status,
        intercept_create = InterceptCreate: QueueCreate,
        async_copy_rect = AsyncCopyRect: AsyncCopyRect,
    }
    newer {
        handle_create = HandleCreate: HandleCreate,
        handle_release = HandleRelease: HandleRelease,
        async_copy_on_engine = AsyncCopyOnEngine: AsyncCopyOnEngine,
        async_batch_copy = AsyncBatchCopy: AsyncBatchCopy,
        queue_create_from_descriptors = QueueCreateFromDescriptors: QueueCreateFromDescriptors,
    }
}

impl Functions {
    pub fn for_aqlprofile(&self) -> Hsa {
        let Self { agent_get_info, iterate_pools, pool_get_info, pool_allocate, .. } = *self;
        let Self { iterate_agents, pool_free, pool_access, allow_access, memory_copy, .. } = *self;
        Hsa {
            iterate_agents,
            agent_get_info,
            iterate_pools,
            pool_get_info,
            pool_allocate,
            pool_free,
            pool_access,
            allow_access,
            memory_copy,
        }
    }
}

/// All agents, CPUs too.
pub fn agents(iterate: IterateAgents) -> Vec<AgentHandle> {
    unsafe extern "C" fn add(agent: AgentHandle, all: *mut c_void) -> Status {
        // SAFETY: it is the vector below.
        unsafe { (*all.cast::<Vec<AgentHandle>>()).push(agent) };
        SUCCESS
    }
    let mut all = Vec::new();
    // SAFETY: the vector outlives the call.
    unsafe { iterate(add, (&raw mut all).cast()) };
    all
}

/// The memory pools of an agent.
pub fn pools(iterate: IteratePools, agent: AgentHandle) -> Vec<u64> {
    extern "C" fn add(pool: u64, all: &mut Vec<u64>) -> Status {
        all.push(pool);
        SUCCESS
    }
    let mut all = Vec::new();
    iterate(agent, add, &mut all);
    all
}

/// `hsa_amd_memory_copy_op_t`: one operation of a batch, with its own signal.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct CopyOperation {
    pub version: u16,
    pub kind: u16,
    /// If not 0, the addresses, the destination agent and the size are pointers to arrays of this
    /// length. A broadcast still has one source and one size.
    pub entries: u16,
    pub traffic_class: u16,
    pub completion: Signal,
    pub source: usize,
    pub source_agent: AgentHandle,
    pub destination_agent: u64,
    pub destination: usize,
    pub bytes: usize,
    pub rest: [u64; 9],
}

impl CopyOperation {
    pub const VERSION: u16 = 1;
    // `hsa_amd_memory_copy_op_type_t`.
    pub const LINEAR: u16 = 0;
    pub const BROADCAST: u16 = 1;
    pub const SWAP: u16 = 2;
}

/// The start of `hsa_amd_pointer_info_t`. The runtime fills in as much as `size` says.
#[derive(Default)]
#[repr(C)]
pub struct PointerInfo {
    pub size: u32,
    pub kind: u32,
    pub range_and_user_data: [usize; 4],
    pub owner: AgentHandle,
}

/// An attribute of an agent or a symbol, if the runtime knows it.
///
/// # Safety
/// The handle is valid, and the attribute is an integer or text that fits a `T`.
pub unsafe fn attribute<T: Copy>(get: GetInfo, handle: u64, attribute: u32) -> Option<T> {
    let mut value = std::mem::MaybeUninit::<T>::zeroed();
    // SAFETY: the caller's promise; zeros are valid for integers and bytes.
    unsafe {
        (get(handle, attribute, value.as_mut_ptr().cast()) == SUCCESS).then(|| value.assume_init())
    }
}

/// `hsa_agent_info_t` and `hsa_amd_agent_info_t`.
pub mod agent_info {
    pub const NAME: u32 = 0;
    pub const NODE: u32 = 16;
    pub const DEVICE_TYPE: u32 = 17;
    pub const COMPUTE_UNIT_COUNT: u32 = 0xA002;
    pub const BDFID: u32 = 0xA006;
    pub const PRODUCT_NAME: u32 = 0xA009;
    pub const SHADER_ENGINES: u32 = 0xA00C;
    pub const ARRAYS_PER_ENGINE: u32 = 0xA00D;
    pub const DOMAIN: u32 = 0xA00F;
    pub const UUID: u32 = 0xA011;
    pub const DIES: u32 = 0xA111;
    pub const DRIVER_UID: u32 = 0xA112;
    pub const NEAREST_CPU: u32 = 0xA113;

    // The values of `DEVICE_TYPE`.
    pub const CPU: u32 = 0;
    pub const GPU: u32 = 1;
}
