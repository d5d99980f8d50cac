//! The HSA runtime as an ordinary program uses it, through its exported functions.

use super::*;
use crate::library::functions;

/// ROCm's name for the library, and that of the copy in PyTorch's wheels.
pub const LIBRARIES: [&str; 2] = ["libhsa-runtime64.so.1", "libhsa-runtime64.so"];

functions! {
    /// The functions needed to list the GPUs.
    AgentFunctions {
        iterate_agents = c"hsa_iterate_agents": IterateAgents,
        agent_get_info = c"hsa_agent_get_info": GetInfo,
    }
}

functions! {
    /// The functions needed to create a queue and run commands on it.
    QueueFunctions {
        init = c"hsa_init": Init,
        queue_create = c"hsa_queue_create": QueueCreate,
        queue_destroy = c"hsa_queue_destroy": QueueDestroy,
        add_write_index = c"hsa_queue_add_write_index_relaxed": ChangeIndex,
        set_profiler_enabled = c"hsa_amd_profiling_set_profiler_enabled": SetProfilerEnabled,
        signal_create = c"hsa_signal_create": SignalCreate,
        signal_destroy = c"hsa_signal_destroy": SignalDestroy,
        signal_store = c"hsa_signal_store_screlease": SignalStore,
        signal_wait = c"hsa_signal_wait_scacquire": unsafe extern "C" fn(Signal, u32, i64, u64, u32) -> i64,
    }
}
