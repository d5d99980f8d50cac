//! NCCL and RCCL, which share one interface (`nccl.h`, `rccl.h`).

use std::ffi::c_int;

/// `ncclResult_t`.
pub type Status = c_int;
pub const SUCCESS: Status = 0;
/// `ncclInProgress`, which a non-blocking communicator returns.
pub const IN_PROGRESS: Status = 7;

/// `ncclComm_t`.
pub type Handle = usize;

/// `ncclUniqueId`. Whoever has it can join the communicator.
pub type UniqueId = [usize; 16];

/// `ncclCommCount` and `ncclCommCuDevice`.
pub type Query = unsafe extern "C" fn(Handle, &mut c_int) -> Status;

/// The bytes of each `ncclDataType_t`: 8, 32 and 64-bit integers, half, float, double, bfloat16, FP8.
pub const TYPE_SIZES: [usize; 12] = [1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1];

/// The functions of `rcclApiFuncTable` (`api_trace.h`), in order.
pub const RCCL_TABLE: &str = "\
    ncclAllGather ncclAllReduce ncclAllToAll ncclAllToAllv ncclBroadcast ncclGather ncclReduce \
    ncclReduceScatter ncclScatter ncclSend ncclRecv ncclRedOpCreatePreMulSum ncclRedOpDestroy \
    ncclGroupStart ncclGroupEnd ncclGetVersion ncclGetUniqueId ncclCommInitRank ncclCommInitAll \
    ncclCommInitRankConfig ncclCommFinalize ncclCommDestroy ncclCommAbort ncclCommSplit \
    ncclGetErrorString ncclGetLastError ncclCommGetAsyncError ncclCommCount ncclCommCuDevice \
    ncclCommUserRank ncclMemAlloc ncclMemFree mscclLoadAlgo mscclRunAlgo mscclUnloadAlgo \
    ncclCommRegister ncclCommDeregister ncclAllReduceWithBias ncclCommShrink \
    ncclCommWindowRegister ncclCommWindowDeregister ncclAlltoAll ncclAlltoAllv \
    ncclCommGetUniqueId ncclCommGrow";
