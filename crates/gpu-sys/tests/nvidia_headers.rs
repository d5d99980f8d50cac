//! The declarations of CUDA, CUPTI and NVTX against the headers of CUDA 12 and 13. The C++ compiler
//! checks them. The structures of CUPTI's profilers are checked by the stand-in that `record`'s tests use.

use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

use wavetap_gpu_sys::cupti::activity;
use wavetap_gpu_sys::{cuda, cupti, nvtx};
use wavetap_virtual_node::test_tool;

/// Each constant of C, with our value.
macro_rules! constants {
    ($($theirs:ident = $ours:expr),* $(,)?) => {
        vec![$((stringify!($theirs).to_owned(), $ours as usize)),*]
    };
}

/// Each field of a structure of C, with the offset of ours.
macro_rules! fields {
    ($structure:ident = $own:ty: $($theirs:ident = $($ours:ident).+),* $(,)?) => {
        vec![$((
            concat!("offsetof(", stringify!($structure), ", ", stringify!($theirs), ")").to_owned(),
            offset_of!($own, $($ours).+),
        )),*]
    };
}

fn check(versions: &[u32], header: &str, facts: &[Vec<(String, usize)>]) {
    let mut source = format!("#include <cstddef>\n#include <{header}>\n");
    for (expression, value) in facts.iter().flatten() {
        source +=
            &format!("static_assert((size_t)({expression}) == {value}u, \"{expression}\");\n");
    }
    for version in versions {
        let Some(headers) = test_tool(format!("cuda-{version}/targets/x86_64-linux/include"))
        else {
            return;
        };
        let mut compiler = Command::new("g++");
        compiler.args(["-fsyntax-only", "-xc++", "-", "-isystem"]).arg(headers);
        let mut compiler = compiler.stdin(Stdio::piped()).spawn().unwrap();
        compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
        assert!(compiler.wait().unwrap().success(), "CUDA {version}");
    }
}

#[test]
fn the_driver() {
    use cuda::*;
    let facts = [
        constants! {
            CUDA_ERROR_NOT_READY = NOT_READY,
            CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = MULTIPROCESSOR_COUNT,
            CU_DEVICE_ATTRIBUTE_PCI_BUS_ID = PCI_BUS,
            CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID = PCI_DEVICE,
            CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID = PCI_DOMAIN,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = CAPABILITY_MAJOR,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = CAPABILITY_MINOR,
            CU_MEM_LOCATION_TYPE_DEVICE = ON_DEVICE,
            CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES = LOCAL_BYTES,
            CU_STREAM_CAPTURE_STATUS_ACTIVE = CAPTURING,
            CU_GRAPH_NODE_TYPE_KERNEL = KERNEL_NODE,
            CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH = DEVICE_LAUNCH,
        },
        fields!(CUlaunchConfig = Configuration: blockDimX = block, sharedMemBytes = shared_bytes, hStream = stream),
        fields!(CUDA_KERNEL_NODE_PARAMS_v2 = KernelNode: func = function, kern = kernel),
        vec![("sizeof(CUDA_KERNEL_NODE_PARAMS_v2)".to_owned(), size_of::<KernelNode>())],
    ];
    check(&[12, 13], "cuda.h", &facts);
}

#[test]
fn cuptis_callbacks() {
    use cupti::*;
    let facts = [
        constants! {
            CUPTI_ERROR_INVALID_PARAMETER = INVALID,
            CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED = TAKEN,
            CUPTI_CB_DOMAIN_DRIVER_API = DRIVER,
            CUPTI_CB_DOMAIN_RUNTIME_API = RUNTIME,
            CUPTI_CB_DOMAIN_RESOURCE = RESOURCE,
            CUPTI_CBID_RESOURCE_CONTEXT_CREATED = CONTEXT_CREATED,
            CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING = CONTEXT_DESTROYED,
            CUPTI_CBID_RESOURCE_CU_INIT_FINISHED = DRIVER_STARTED,
            CUPTI_CBID_RESOURCE_MODULE_LOADED = MODULE_LOADED,
            CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel = LAUNCH_KERNEL[0],
            CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz = LAUNCH_KERNEL[1],
            CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel = LAUNCH_COOPERATIVE[0],
            CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz = LAUNCH_COOPERATIVE[1],
            CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx = LAUNCH_EXTENDED[0],
            CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz = LAUNCH_EXTENDED[1],
        },
        fields!(CUpti_CallbackData = CallbackData: callbackSite = is_exit, functionParams = parameters,
            functionReturnValue = result, symbolName = kernel, context = context,
            contextUid = context_id, correlationId = correlation),
    ];
    check(&[12, 13], "cupti.h", &facts);
    let names = fields!(CUpti_SubscriberParams = SubscriberNames: subscriberName = own,
        oldSubscriberName = holder, oldSubscriberSize = holder_bytes);
    check(&[13], "cupti.h", &[names]);
}

#[test]
fn cuptis_records() {
    use activity::*;
    let facts = [
        constants! {
            CUPTI_ACTIVITY_KIND_MEMCPY = COPY,
            CUPTI_ACTIVITY_KIND_MEMSET = FILL,
            CUPTI_ACTIVITY_KIND_KERNEL = SERIAL_KERNEL,
            CUPTI_ACTIVITY_KIND_DRIVER = DRIVER_CALL,
            CUPTI_ACTIVITY_KIND_RUNTIME = RUNTIME_CALL,
            CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL = KERNEL,
            CUPTI_ACTIVITY_KIND_MEMCPY2 = PEER_COPY,
            CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE = PAGEABLE,
            CUPTI_ACTIVITY_MEMORY_KIND_PINNED = PINNED,
            CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_SIZE = DEVICE_BUFFER_SIZE,
            CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED = HOST_PINNED,
            CUPTI_ACTIVITY_FLAG_FLUSH_FORCED = FORCED,
        },
        fields!(CUpti_ActivityKernel9 = Kernel: registersPerThread = registers, start = times,
            deviceId = lane.device, streamId = lane.stream, gridX = blocks, blockX = block,
            staticSharedMemory = static_shared_bytes, dynamicSharedMemory = dynamic_shared_bytes,
            localMemoryPerThread = local_bytes, correlationId = correlation, name = symbol,
            graphNodeId = node, graphId = graph),
        fields!(CUpti_ActivityMemcpy6 = Transfer: copyKind = direction, srcKind = memories,
            bytes = bytes, start = times, deviceId = lane.device, streamId = lane.stream),
        fields!(CUpti_ActivityMemset4 = Transfer: bytes = bytes, start = times, deviceId = lane),
        fields!(CUpti_ActivityMemcpyPtoP4 = Transfer: bytes = bytes, start = times, deviceId = lane),
        fields!(CUpti_ActivityMemcpy6 = LocalTransfer: correlationId = correlation, graphNodeId = node, graphId = graph),
        fields!(CUpti_ActivityMemset4 = LocalTransfer: correlationId = correlation, graphNodeId = node, graphId = graph),
        fields!(CUpti_ActivityMemcpyPtoP4 = PeerCopy: srcDeviceId = source_device,
            dstDeviceId = destination_device, correlationId = correlation, graphNodeId = node, graphId = graph),
    ];
    check(&[12, 13], "cupti.h", &facts);
}

#[test]
fn nvtx() {
    use nvtx::*;
    let facts = [
        constants! {
            NVTX_ETID_CALLBACKS = CALLBACKS_TABLE,
            NVTX_CB_MODULE_CORE = CORE_MODULE,
            NVTX_CB_MODULE_CORE2 = DOMAINS_MODULE,
            NVTX_MESSAGE_TYPE_ASCII = NARROW,
            NVTX_MESSAGE_TYPE_UNICODE = WIDE,
            NVTX_MESSAGE_TYPE_REGISTERED = REGISTERED,
            NVTX_EVENT_ATTRIB_STRUCT_SIZE = size_of::<Attributes>(),
        },
        fields!(NvtxExportTableCallbacks = Callbacks: GetModuleFunctionTable = functions_of),
        fields!(nvtxEventAttributes_t = Attributes: size = size, messageType = message_type, message = message),
    ];
    check(&[12, 13], "nvtx3/nvToolsExt.h", &facts);
}
