//! The HIP runtime (`hip_runtime_api.h`, `hip_api_trace.hpp`).

use std::ffi::{c_char, c_int};

// `hipError_t`.
pub const INVALID_HANDLE: c_int = 400;
pub const CONTEXT_IS_DESTROYED: c_int = 709;

/// `hipStreamLegacy`, which is the null stream.
pub const LEGACY: usize = 1;
/// `hipStreamPerThread`.
pub const PER_THREAD: usize = 2;

crate::functions! {
    /// The HIP functions that the tracer calls. None of them fails, so none sets the program's last
    /// error.
    Functions {
        version = c"hipRuntimeGetVersion": extern "C" fn(&mut c_int) -> c_int,
        error_name = c"hipGetErrorName": extern "C" fn(c_int) -> *const c_char,
        device_count = c"hipGetDeviceCount": extern "C" fn(&mut c_int) -> c_int,
        bus_id = c"hipDeviceGetPCIBusId": extern "C" fn(&mut [u8; 32], c_int, c_int) -> c_int,
        uuid = c"hipDeviceGetUuid": extern "C" fn(&mut [u8; 16], c_int) -> c_int,
        stream_device = c"hipGetStreamDeviceId": unsafe extern "C" fn(usize) -> c_int,
        host_function_name = c"hipKernelNameRefByPtr": unsafe extern "C" fn(usize, usize) -> *const c_char,
        module_function_name = c"hipKernelNameRef": unsafe extern "C" fn(usize) -> *const c_char,
    }
}

/// Whether a function is called by programs and returns a `hipError_t`. `function` is the name
/// without `hip`. The other functions return names or are meant for profilers.
pub fn returns_status(function: &str) -> bool {
    const OTHERS: [&str; 8] = [
        "ApiName",
        "CreateChannelDesc",
        "GetCmdName",
        "GetErrorName",
        "GetErrorString",
        "GetStreamDeviceId",
        "KernelNameRef",
        "rtc",
    ];
    let is_for_tools = function.ends_with("Callback") && !function.starts_with("Stream");
    !is_for_tools && !OTHERS.iter().any(|other| function.starts_with(other))
}

/// The functions of `HipDispatchTable`, in order, up to its step version 18.
pub const DISPATCH_TABLE: &str = "\
    hipApiName hipArray3DCreate hipArray3DGetDescriptor hipArrayCreate hipArrayDestroy \
    hipArrayGetDescriptor hipArrayGetInfo hipBindTexture hipBindTexture2D hipBindTextureToArray \
    hipBindTextureToMipmappedArray hipChooseDevice hipChooseDeviceR0000 hipConfigureCall \
    hipCreateSurfaceObject hipCreateTextureObject hipCtxCreate hipCtxDestroy \
    hipCtxDisablePeerAccess hipCtxEnablePeerAccess hipCtxGetApiVersion hipCtxGetCacheConfig \
    hipCtxGetCurrent hipCtxGetDevice hipCtxGetFlags hipCtxGetSharedMemConfig hipCtxPopCurrent \
    hipCtxPushCurrent hipCtxSetCacheConfig hipCtxSetCurrent hipCtxSetSharedMemConfig \
    hipCtxSynchronize hipDestroyExternalMemory hipDestroyExternalSemaphore \
    hipDestroySurfaceObject hipDestroyTextureObject hipDeviceCanAccessPeer \
    hipDeviceComputeCapability hipDeviceDisablePeerAccess hipDeviceEnablePeerAccess hipDeviceGet \
    hipDeviceGetAttribute hipDeviceGetByPCIBusId hipDeviceGetCacheConfig \
    hipDeviceGetDefaultMemPool hipDeviceGetGraphMemAttribute hipDeviceGetLimit \
    hipDeviceGetMemPool hipDeviceGetName hipDeviceGetP2PAttribute hipDeviceGetPCIBusId \
    hipDeviceGetSharedMemConfig hipDeviceGetStreamPriorityRange hipDeviceGetUuid \
    hipDeviceGraphMemTrim hipDevicePrimaryCtxGetState hipDevicePrimaryCtxRelease \
    hipDevicePrimaryCtxReset hipDevicePrimaryCtxRetain hipDevicePrimaryCtxSetFlags hipDeviceReset \
    hipDeviceSetCacheConfig hipDeviceSetGraphMemAttribute hipDeviceSetLimit hipDeviceSetMemPool \
    hipDeviceSetSharedMemConfig hipDeviceSynchronize hipDeviceTotalMem hipDriverGetVersion \
    hipDrvGetErrorName hipDrvGetErrorString hipDrvGraphAddMemcpyNode hipDrvMemcpy2DUnaligned \
    hipDrvMemcpy3D hipDrvMemcpy3DAsync hipDrvPointerGetAttributes hipEventCreate \
    hipEventCreateWithFlags hipEventDestroy hipEventElapsedTime hipEventQuery hipEventRecord \
    hipEventSynchronize hipExtGetLinkTypeAndHopCount hipExtLaunchKernel \
    hipExtLaunchMultiKernelMultiDevice hipExtMallocWithFlags hipExtStreamCreateWithCUMask \
    hipExtStreamGetCUMask hipExternalMemoryGetMappedBuffer hipFree hipFreeArray hipFreeAsync \
    hipFreeHost hipFreeMipmappedArray hipFuncGetAttribute hipFuncGetAttributes \
    hipFuncSetAttribute hipFuncSetCacheConfig hipFuncSetSharedMemConfig hipGLGetDevices \
    hipGetChannelDesc hipGetDevice hipGetDeviceCount hipGetDeviceFlags \
    hipGetDevicePropertiesR0600 hipGetDevicePropertiesR0000 hipGetErrorName hipGetErrorString \
    hipGetLastError hipGetMipmappedArrayLevel hipGetSymbolAddress hipGetSymbolSize \
    hipGetTextureAlignmentOffset hipGetTextureObjectResourceDesc \
    hipGetTextureObjectResourceViewDesc hipGetTextureObjectTextureDesc hipGetTextureReference \
    hipGraphAddChildGraphNode hipGraphAddDependencies hipGraphAddEmptyNode \
    hipGraphAddEventRecordNode hipGraphAddEventWaitNode hipGraphAddHostNode hipGraphAddKernelNode \
    hipGraphAddMemAllocNode hipGraphAddMemFreeNode hipGraphAddMemcpyNode hipGraphAddMemcpyNode1D \
    hipGraphAddMemcpyNodeFromSymbol hipGraphAddMemcpyNodeToSymbol hipGraphAddMemsetNode \
    hipGraphChildGraphNodeGetGraph hipGraphClone hipGraphCreate hipGraphDebugDotPrint \
    hipGraphDestroy hipGraphDestroyNode hipGraphEventRecordNodeGetEvent \
    hipGraphEventRecordNodeSetEvent hipGraphEventWaitNodeGetEvent hipGraphEventWaitNodeSetEvent \
    hipGraphExecChildGraphNodeSetParams hipGraphExecDestroy hipGraphExecEventRecordNodeSetEvent \
    hipGraphExecEventWaitNodeSetEvent hipGraphExecHostNodeSetParams \
    hipGraphExecKernelNodeSetParams hipGraphExecMemcpyNodeSetParams \
    hipGraphExecMemcpyNodeSetParams1D hipGraphExecMemcpyNodeSetParamsFromSymbol \
    hipGraphExecMemcpyNodeSetParamsToSymbol hipGraphExecMemsetNodeSetParams hipGraphExecUpdate \
    hipGraphGetEdges hipGraphGetNodes hipGraphGetRootNodes hipGraphHostNodeGetParams \
    hipGraphHostNodeSetParams hipGraphInstantiate hipGraphInstantiateWithFlags \
    hipGraphKernelNodeCopyAttributes hipGraphKernelNodeGetAttribute hipGraphKernelNodeGetParams \
    hipGraphKernelNodeSetAttribute hipGraphKernelNodeSetParams hipGraphLaunch \
    hipGraphMemAllocNodeGetParams hipGraphMemFreeNodeGetParams hipGraphMemcpyNodeGetParams \
    hipGraphMemcpyNodeSetParams hipGraphMemcpyNodeSetParams1D \
    hipGraphMemcpyNodeSetParamsFromSymbol hipGraphMemcpyNodeSetParamsToSymbol \
    hipGraphMemsetNodeGetParams hipGraphMemsetNodeSetParams hipGraphNodeFindInClone \
    hipGraphNodeGetDependencies hipGraphNodeGetDependentNodes hipGraphNodeGetEnabled \
    hipGraphNodeGetType hipGraphNodeSetEnabled hipGraphReleaseUserObject \
    hipGraphRemoveDependencies hipGraphRetainUserObject hipGraphUpload \
    hipGraphicsGLRegisterBuffer hipGraphicsGLRegisterImage hipGraphicsMapResources \
    hipGraphicsResourceGetMappedPointer hipGraphicsSubResourceGetMappedArray \
    hipGraphicsUnmapResources hipGraphicsUnregisterResource hipHostAlloc hipHostFree \
    hipHostGetDevicePointer hipHostGetFlags hipHostMalloc hipHostRegister hipHostUnregister \
    hipImportExternalMemory hipImportExternalSemaphore hipInit hipIpcCloseMemHandle \
    hipIpcGetEventHandle hipIpcGetMemHandle hipIpcOpenEventHandle hipIpcOpenMemHandle \
    hipKernelNameRef hipKernelNameRefByPtr hipLaunchByPtr hipLaunchCooperativeKernel \
    hipLaunchCooperativeKernelMultiDevice hipLaunchHostFunc hipLaunchKernel hipMalloc hipMalloc3D \
    hipMalloc3DArray hipMallocArray hipMallocAsync hipMallocFromPoolAsync hipMallocHost \
    hipMallocManaged hipMallocMipmappedArray hipMallocPitch hipMemAddressFree \
    hipMemAddressReserve hipMemAdvise hipMemAllocHost hipMemAllocPitch hipMemCreate \
    hipMemExportToShareableHandle hipMemGetAccess hipMemGetAddressRange \
    hipMemGetAllocationGranularity hipMemGetAllocationPropertiesFromHandle hipMemGetInfo \
    hipMemImportFromShareableHandle hipMemMap hipMemMapArrayAsync hipMemPoolCreate \
    hipMemPoolDestroy hipMemPoolExportPointer hipMemPoolExportToShareableHandle \
    hipMemPoolGetAccess hipMemPoolGetAttribute hipMemPoolImportFromShareableHandle \
    hipMemPoolImportPointer hipMemPoolSetAccess hipMemPoolSetAttribute hipMemPoolTrimTo \
    hipMemPrefetchAsync hipMemPtrGetInfo hipMemRangeGetAttribute hipMemRangeGetAttributes \
    hipMemRelease hipMemRetainAllocationHandle hipMemSetAccess hipMemUnmap hipMemcpy hipMemcpy2D \
    hipMemcpy2DAsync hipMemcpy2DFromArray hipMemcpy2DFromArrayAsync hipMemcpy2DToArray \
    hipMemcpy2DToArrayAsync hipMemcpy3D hipMemcpy3DAsync hipMemcpyAsync hipMemcpyAtoH \
    hipMemcpyDtoD hipMemcpyDtoDAsync hipMemcpyDtoH hipMemcpyDtoHAsync hipMemcpyFromArray \
    hipMemcpyFromSymbol hipMemcpyFromSymbolAsync hipMemcpyHtoA hipMemcpyHtoD hipMemcpyHtoDAsync \
    hipMemcpyParam2D hipMemcpyParam2DAsync hipMemcpyPeer hipMemcpyPeerAsync hipMemcpyToArray \
    hipMemcpyToSymbol hipMemcpyToSymbolAsync hipMemcpyWithStream hipMemset hipMemset2D \
    hipMemset2DAsync hipMemset3D hipMemset3DAsync hipMemsetAsync hipMemsetD16 hipMemsetD16Async \
    hipMemsetD32 hipMemsetD32Async hipMemsetD8 hipMemsetD8Async hipMipmappedArrayCreate \
    hipMipmappedArrayDestroy hipMipmappedArrayGetLevel hipModuleGetFunction hipModuleGetGlobal \
    hipModuleGetTexRef hipModuleLaunchCooperativeKernel \
    hipModuleLaunchCooperativeKernelMultiDevice hipModuleLaunchKernel hipModuleLoad \
    hipModuleLoadData hipModuleLoadDataEx hipModuleOccupancyMaxActiveBlocksPerMultiprocessor \
    hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags \
    hipModuleOccupancyMaxPotentialBlockSize hipModuleOccupancyMaxPotentialBlockSizeWithFlags \
    hipModuleUnload hipOccupancyMaxActiveBlocksPerMultiprocessor \
    hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags hipOccupancyMaxPotentialBlockSize \
    hipPeekAtLastError hipPointerGetAttribute hipPointerGetAttributes hipPointerSetAttribute \
    hipProfilerStart hipProfilerStop hipRuntimeGetVersion hipSetDevice hipSetDeviceFlags \
    hipSetupArgument hipSignalExternalSemaphoresAsync hipStreamAddCallback \
    hipStreamAttachMemAsync hipStreamBeginCapture hipStreamCreate hipStreamCreateWithFlags \
    hipStreamCreateWithPriority hipStreamDestroy hipStreamEndCapture hipStreamGetCaptureInfo \
    hipStreamGetCaptureInfo_v2 hipStreamGetDevice hipStreamGetFlags hipStreamGetPriority \
    hipStreamIsCapturing hipStreamQuery hipStreamSynchronize hipStreamUpdateCaptureDependencies \
    hipStreamWaitEvent hipStreamWaitValue32 hipStreamWaitValue64 hipStreamWriteValue32 \
    hipStreamWriteValue64 hipTexObjectCreate hipTexObjectDestroy hipTexObjectGetResourceDesc \
    hipTexObjectGetResourceViewDesc hipTexObjectGetTextureDesc hipTexRefGetAddress \
    hipTexRefGetAddressMode hipTexRefGetFilterMode hipTexRefGetFlags hipTexRefGetFormat \
    hipTexRefGetMaxAnisotropy hipTexRefGetMipMappedArray hipTexRefGetMipmapFilterMode \
    hipTexRefGetMipmapLevelBias hipTexRefGetMipmapLevelClamp hipTexRefSetAddress \
    hipTexRefSetAddress2D hipTexRefSetAddressMode hipTexRefSetArray hipTexRefSetBorderColor \
    hipTexRefSetFilterMode hipTexRefSetFlags hipTexRefSetFormat hipTexRefSetMaxAnisotropy \
    hipTexRefSetMipmapFilterMode hipTexRefSetMipmapLevelBias hipTexRefSetMipmapLevelClamp \
    hipTexRefSetMipmappedArray hipThreadExchangeStreamCaptureMode hipUnbindTexture \
    hipUserObjectCreate hipUserObjectRelease hipUserObjectRetain hipWaitExternalSemaphoresAsync \
    hipCreateChannelDesc hipExtModuleLaunchKernel hipHccModuleLaunchKernel hipMemcpy_spt \
    hipMemcpyToSymbol_spt hipMemcpyFromSymbol_spt hipMemcpy2D_spt hipMemcpy2DFromArray_spt \
    hipMemcpy3D_spt hipMemset_spt hipMemsetAsync_spt hipMemset2D_spt hipMemset2DAsync_spt \
    hipMemset3DAsync_spt hipMemset3D_spt hipMemcpyAsync_spt hipMemcpy3DAsync_spt \
    hipMemcpy2DAsync_spt hipMemcpyFromSymbolAsync_spt hipMemcpyToSymbolAsync_spt \
    hipMemcpyFromArray_spt hipMemcpy2DToArray_spt hipMemcpy2DFromArrayAsync_spt \
    hipMemcpy2DToArrayAsync_spt hipStreamQuery_spt hipStreamSynchronize_spt \
    hipStreamGetPriority_spt hipStreamWaitEvent_spt hipStreamGetFlags_spt \
    hipStreamAddCallback_spt hipEventRecord_spt hipLaunchCooperativeKernel_spt \
    hipLaunchKernel_spt hipGraphLaunch_spt hipStreamBeginCapture_spt hipStreamEndCapture_spt \
    hipStreamIsCapturing_spt hipStreamGetCaptureInfo_spt hipStreamGetCaptureInfo_v2_spt \
    hipLaunchHostFunc_spt hipGetStreamDeviceId hipDrvGraphAddMemsetNode \
    hipGraphAddExternalSemaphoresWaitNode hipGraphAddExternalSemaphoresSignalNode \
    hipGraphExternalSemaphoresSignalNodeSetParams hipGraphExternalSemaphoresWaitNodeSetParams \
    hipGraphExternalSemaphoresSignalNodeGetParams hipGraphExternalSemaphoresWaitNodeGetParams \
    hipGraphExecExternalSemaphoresSignalNodeSetParams \
    hipGraphExecExternalSemaphoresWaitNodeSetParams hipGraphAddNode hipGraphInstantiateWithParams \
    hipExtGetLastError hipTexRefGetBorderColor hipTexRefGetArray hipGetProcAddress \
    hipStreamBeginCaptureToGraph hipGetFuncBySymbol hipSetValidDevices hipMemcpyAtoD \
    hipMemcpyDtoA hipMemcpyAtoA hipMemcpyAtoHAsync hipMemcpyHtoAAsync hipMemcpy2DArrayToArray \
    hipDrvGraphAddMemFreeNode hipDrvGraphExecMemcpyNodeSetParams \
    hipDrvGraphExecMemsetNodeSetParams hipGraphExecGetFlags hipGraphNodeSetParams \
    hipGraphExecNodeSetParams hipExternalMemoryGetMappedMipmappedArray \
    hipDrvGraphMemcpyNodeGetParams hipDrvGraphMemcpyNodeSetParams hipExtHostAlloc \
    hipDeviceGetTexture1DLinearMaxWidth hipStreamBatchMemOp hipGraphAddBatchMemOpNode \
    hipGraphBatchMemOpNodeGetParams hipGraphBatchMemOpNodeSetParams \
    hipGraphExecBatchMemOpNodeSetParams hipLinkAddData hipLinkAddFile hipLinkComplete \
    hipLinkCreate hipLinkDestroy hipEventRecordWithFlags hipLaunchKernelExC hipDrvLaunchKernelEx \
    hipMemGetHandleForAddressRange hipModuleGetFunctionCount hipMemsetD2D8 hipMemsetD2D8Async \
    hipMemsetD2D16 hipMemsetD2D16Async hipMemsetD2D32 hipMemsetD2D32Async hipStreamGetAttribute \
    hipStreamSetAttribute hipModuleLoadFatBinary hipMemcpyBatchAsync hipMemcpy3DBatchAsync \
    hipMemcpy3DPeer hipMemcpy3DPeerAsync hipGetDriverEntryPoint hipGetDriverEntryPoint_spt \
    hipMemPrefetchAsync_v2 hipMemAdvise_v2 hipStreamGetId hipLibraryLoadData \
    hipLibraryLoadFromFile hipLibraryUnload hipLibraryGetKernel hipLibraryGetKernelCount \
    hipStreamCopyAttributes hipLibraryEnumerateKernels hipKernelGetLibrary hipKernelGetName \
    hipOccupancyAvailableDynamicSMemPerBlock";
