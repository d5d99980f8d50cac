// The functions of the stand-in's driver that cuda_client.cpp calls. Each behaves as it was seen to
// on an H200 with CUDA 13.0.

// A module's image is the text "SYMBOL LOCAL_BYTES", which stays valid.
struct CUmod_st {
  char symbol[64];
  int local_bytes;
};
// A module has one function, whose handle is the same.
static CUmod_st &module_of(CUfunction function) { return *(CUmod_st *)function; }
struct CUgraphNode_st {
  CUfunction function;
};
struct CUgraph_st {
  std::vector<CUgraphNode> nodes;
};
struct CUgraphExec_st {
  std::vector<CUgraphNode> nodes;
  // The number of finalizations when it was last traced, and when it then ran with tracing off.
  int traced_in = -1, stale_in = -1;
};
static CUgraph captured_graph;
static std::atomic<int> launches_under_way;
static thread_local bool is_in_runtime;

static uint32_t id_of(CUstream stream) { return 7 + (uintptr_t)stream; }

static void run(Kernel &kernel, CUfunction function, CUstream stream) {
  run(kernel, module_of(function).symbol, 1);
  kernel.localMemoryPerThread = 0, kernel.streamId = id_of(stream);
}

template <class Work> static CUresult driver_call(CUpti_CallbackId id, const void *parameters, const char *kernel, Work work) {
  if (!is_in_runtime) correlation = ++correlations;
  launches_under_way++;
  enter(CUPTI_CB_DOMAIN_DRIVER_API, id, parameters, 0, kernel, work);
  launches_under_way--;
  return CUDA_SUCCESS;
}
#define DRIVER_CALL(name, ...) driver_call(CUPTI_DRIVER_TRACE_CBID_##name, __VA_ARGS__)

template <class Work> static void keep(Work work) {
  Record record;
  memset(&record, 0, sizeof record);
  std::lock_guard hold(guard);
  if (is_tracing) work(record), records.push_back(record);
}

// The driver gives its own functions by their true addresses, whatever its symbols say.
static CUresult launch_kernel(CUfunction function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                              CUstream stream, void **, void **) {
  cuLaunchKernel_params parameters = {function, 1, 1, 1, 1, 1, 1, 0, stream};
  return DRIVER_CALL(cuLaunchKernel, &parameters, module_of(function).symbol, [=] {
    if (captured && stream == captured) captured_graph->nodes.push_back(new CUgraphNode_st{function});
    else keep([=](Record &record) { run(record.kernel, function, stream); });
  });
}

extern "C" {
bool stand_in_has_cupti_started() { return is_started; }
bool stand_in_follows_runtime_launches() { return is_followed[CUPTI_CB_DOMAIN_RUNTIME_API][1]; }

// The part of cudaLaunchKernel that CUPTI sees.
void stand_in_runtime_launch(decltype(&launch_kernel) driver, CUfunction function, CUstream stream) {
  correlation = ++correlations, is_in_runtime = true;
  enter(CUPTI_CB_DOMAIN_RUNTIME_API, 1, nullptr, 0, module_of(function).symbol,
        [=] { driver(function, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr); });
  is_in_runtime = false;
}

CUresult cuInit(unsigned) {
  if (const char *tool = getenv("CUDA_INJECTION64_PATH")) ((int (*)())dlsym(dlopen(tool, RTLD_NOW), "InitializeInjection"))();
  return CUDA_SUCCESS;
}
CUresult cuGetProcAddress_v2(const char *name, void **function, int, cuuint64_t, CUdriverProcAddressQueryResult *) {
  REQUIRE(!strcmp(name, "cuLaunchKernel"));
  return *function = (void *)launch_kernel, CUDA_SUCCESS;
}
CUresult cuProfilerStart() { return CUDA_SUCCESS; }
CUresult cuProfilerStop() { return CUDA_SUCCESS; }
CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
  cuMemAlloc_v2_params parameters = {address, bytes};
  return DRIVER_CALL(cuMemAlloc_v2, &parameters, nullptr, [=] { *address = 0x1000 * bytes; });
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  *module = new CUmod_st();
  return sscanf((const char *)image, "%63s %d", (*module)->symbol, &(*module)->local_bytes), CUDA_SUCCESS;
}
CUresult cuFuncGetModule(CUmodule *module, CUfunction function) { return *module = &module_of(function), CUDA_SUCCESS; }
CUresult cuFuncGetName(const char **name, CUfunction function) { return *name = module_of(function).symbol, CUDA_SUCCESS; }
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
  REQUIRE(attribute == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
  return function ? (*value = module_of(function).local_bytes, CUDA_SUCCESS) : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  cuEventRecord_params parameters = {event, stream};
  return DRIVER_CALL(cuEventRecord, &parameters, nullptr, [] {});
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  cuStreamWaitEvent_params parameters = {stream, event};
  return DRIVER_CALL(cuStreamWaitEvent, &parameters, nullptr, [] {});
}
CUresult cuStreamSynchronize(CUstream stream) {
  cuStreamSynchronize_params parameters = {stream};
  return DRIVER_CALL(cuStreamSynchronize, &parameters, nullptr, [] {});
}
// The source is the kind of memory.
CUresult cuMemcpy(CUdeviceptr, CUdeviceptr source, size_t bytes) {
  return DRIVER_CALL(cuMemcpy, nullptr, nullptr, [=] {
    keep([=](Record &record) {
      describe(record.copy, CUPTI_ACTIVITY_KIND_MEMCPY);
      record.copy.copyKind = source == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOD : CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
      record.copy.srcKind = source, record.copy.dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, record.copy.bytes = bytes;
    });
  });
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode) {
  return DRIVER_CALL(cuStreamBeginCapture_v2, nullptr, nullptr, [=] { captured = stream, captured_graph = new CUgraph_st; });
}
CUresult cuStreamEndCapture(CUstream, CUgraph *graph) {
  return DRIVER_CALL(cuStreamEndCapture, nullptr, nullptr, [=] { captured = nullptr, *graph = captured_graph; });
}
CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *, CUgraph *graph,
                                   const CUgraphNode **last, size_t *count) {
  cuStreamIsCapturing(stream, status);
  if (*status) *graph = captured_graph, *last = &captured_graph->nodes.back(), *count = 1;
  return CUDA_SUCCESS;
}
CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
  if (nodes) std::copy_n(graph->nodes.begin(), *count, nodes);
  return *count = graph->nodes.size(), CUDA_SUCCESS;
}
CUresult cuGraphNodeGetType(CUgraphNode, CUgraphNodeType *type) { return *type = CU_GRAPH_NODE_TYPE_KERNEL, CUDA_SUCCESS; }
CUresult cuGraphKernelNodeGetParams_v2(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *launch) {
  return *launch = {node->function}, CUDA_SUCCESS;
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long) {
  return *executable = new CUgraphExec_st{graph->nodes}, CUDA_SUCCESS;
}
CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  cuGraphLaunch_params parameters = {graph, stream};
  return DRIVER_CALL(cuGraphLaunch, &parameters, nullptr, [=] {
    require(graph->stale_in < 0 || graph->stale_in == finalizations,
            "a graph that ran between the end of tracing and cuptiFinalize fails ever after");
    if (is_tracing) graph->traced_in = finalizations, graph->stale_in = -1;
    else if (graph->traced_in == finalizations) graph->stale_in = finalizations;
    for (size_t place = 0; place < graph->nodes.size(); place++)
      keep([=](Record &record) {
        run(record.kernel, graph->nodes[place]->function, stream);
        record.kernel.graphId = 2, record.kernel.graphNodeId = 2ull << 32 | place;
      });
  });
}
}
