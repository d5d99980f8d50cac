// A program for the stand-in of cupti.cpp that calls the driver as the CUDA runtime does, and that
// may have a profiler of its own.
#include <cuda.h>
#include <cupti.h>
#include <dlfcn.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

extern "C" {
CUresult cuProfilerStart();
CUresult cuProfilerStop();
bool stand_in_has_cupti_started();
bool stand_in_follows_runtime_launches();
void stand_in_runtime_launch(decltype(&cuLaunchKernel), CUfunction, CUstream);
int ncclAllReduce(const void *, void *, size_t, int, int, void (*)(), void *);
}

static const CUstream first = (CUstream)0x10, second = (CUstream)0x20;
static decltype(&cuLaunchKernel) for_runtime, for_program;
static CUgraphExec graph;

static CUfunction load(const char *image) {
  CUmodule module;
  return cuModuleLoadData(&module, image), (CUfunction)module;
}

// These are for Python too.
extern "C" {
void start() {
  cuInit(0);
  for (auto launch : {&for_runtime, &for_program}) cuGetProcAddress("cuLaunchKernel", (void **)launch, CUDA_VERSION, 0, nullptr);
}
void launch(const char *image) { stand_in_runtime_launch(for_runtime, load(image), first); }
void begin_capture() { cuStreamBeginCapture(first, CU_STREAM_CAPTURE_MODE_GLOBAL); }
void end_capture() {
  CUgraph captured;
  cuStreamEndCapture(first, &captured), cuGraphInstantiateWithFlags(&graph, captured, 0);
}
void replay() { cuGraphLaunch(graph, first); }
}

template <class Condition, class Work> static bool repeat_until(Condition is_met, Work work) {
  auto end = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!is_met() && std::chrono::steady_clock::now() < end) work();
  return is_met();
}

// Two captures of one replay each, and a replay all the time in between. Prints whether CUPTI is started.
static void captures() {
  CUdeviceptr memory;
  cuMemAlloc(&memory, 1000);
  begin_capture(), launch("in_graph"), end_capture();
  for (int i = 0; i < 2; i++) {
    printf("%d", stand_in_has_cupti_started());
    cuProfilerStart(), replay(), cuMemAlloc(&memory, 200 + i), cuProfilerStop();
    repeat_until([] { return !stand_in_has_cupti_started(); }, [] { replay(), std::this_thread::yield(); });
    replay();
  }
  printf("%d", stand_in_has_cupti_started());
}

static uint64_t own_clock() { return 42; }
static void lend(uint8_t **buffer, size_t *bytes, size_t *) { *buffer = (uint8_t *)malloc(*bytes = 1 << 16); }
static void take(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t used) {
  for (CUpti_Activity *record = nullptr; cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS;) {
    const auto *kernel = (CUpti_ActivityKernel9 *)record;
    printf("%s at %llu; ", kernel->name, (unsigned long long)kernel->start);
  }
  free(buffer);
}
static void ignore(void *, CUpti_CallbackDomain, CUpti_CallbackId, const void *) {}

// As PyTorch's profiler, which subscribes and sets its clock once, and never lets go.
static void like_pytorch() {
  CUpti_SubscriberHandle subscriber = nullptr;
  launch("before");
  printf("%d ", cuptiSubscribe(&subscriber, ignore, nullptr));
  cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
  cuptiActivityRegisterTimestampCallback(own_clock);
  for (const char *after : {"between", "after"}) {
    cuptiActivityRegisterCallbacks(lend, take), cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    launch("inside");
    cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL), cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    uint8_t off = 0;
    size_t size = sizeof off;
    cuptiActivitySetAttribute(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, &size, &off);
    launch(after);
  }
}

// As Proton, which opens a copy of its own and ends the program at any error.
static void like_proton(const char *copy) {
  launch("before");
  void *library = dlopen(copy, RTLD_NOW | RTLD_LOCAL);
  CUpti_SubscriberHandle subscriber = nullptr;
#define CALL(function, ...) \
  if (((decltype(&function))dlsym(library, #function))(__VA_ARGS__)) abort()
  CALL(cuptiSubscribe, &subscriber, ignore, nullptr);
  CALL(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  CALL(cuptiActivityRegisterCallbacks, lend, take);
  launch("inside");
  CALL(cuptiActivityFlushAll, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  CALL(cuptiActivityDisable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  CALL(cuptiUnsubscribe, subscriber);
  CALL(cuptiFinalize);
  launch("after");
}

// Kernels of one name from two modules, singly and in a graph from before the profiler's start.
static void namesakes() {
  auto all = [] { launch("twin 0"), launch("twin 4096"), launch("twin 4096"); };
  begin_capture(), all(), end_capture(), replay();
  cuProfilerStart(), all(), replay();
}

static void waits_and_copies() {
  const CUevent event = (CUevent)0x99;
  launch("kernel"), cuEventRecord(event, first), cuStreamWaitEvent(second, event, 0), cuStreamSynchronize(second);
  for (int kind : {CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE, CUPTI_ACTIVITY_MEMORY_KIND_PINNED, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE})
    cuMemcpy(0, kind, 100 * kind);
}

static void collectives() {
  auto all_reduce = [](size_t doubles) { ncclAllReduce(nullptr, nullptr, doubles, 8, 0, [] { launch("ncclDevKernel_Generic"); }, first); };
  begin_capture(), all_reduce(100), end_capture();
  cuProfilerStart(), all_reduce(10), replay(), replay(), launch("ncclDevKernel_Generic");
}

// As an NCCL that is linked in, with four ranks. Each group has one kernel.
static void static_nccl() {
  struct Event {
    uint64_t type;
    void *parent;
    int rank;
    uintptr_t details[12];
  };
  struct Plugin {
    const char *name;
    int (*init)(void **, uint64_t, int *, const char *, int, int, int, void *);
    int (*start)(void *, void **, const Event *), (*stop)(void *);
  };
  const char *path = getenv("NCCL_PROFILER_PLUGIN");
  const auto *plugin = (Plugin *)dlsym(dlopen(path, RTLD_NOW), "ncclProfiler_v5");
  void *context = nullptr;
  int mask = 0;
  plugin->init(&context, 77, &mask, "", 1, 4, 0, nullptr);
  auto start = [&](const Event &event) {
    void *handle = nullptr;
    if (mask & event.type) plugin->start(context, &handle, &event);
    return handle;
  };
  auto group = [&](uint64_t type, const char *function, size_t floats, int events) {
    void *outer = start({1 << 8}), *call = nullptr;
    for (int i = 0; i < events; i++) call = start({type, outer, 0, {(uintptr_t)function, floats, (uintptr_t) "ncclFloat32"}});
    void *kernel = start({1 << 11, outer});
    launch("ncclDevKernel_Generic"), plugin->stop(kernel);
    if (type == 1 << 10) start({1 << 2, call, 0, {0, 0, 0, 0, 3}});
    plugin->stop(outer);
  };
  begin_capture(), group(1 << 9, "AllReduce", 1, 1), end_capture();
  cuProfilerStart(), replay();
  group(1 << 9, "AllGather", 10, 1), group(1 << 10, "AlltoAll", 100, 8), group(1 << 10, "Send", 1000, 1);
}

// Prints how many launches went through the runtime. One more does not.
static void storm() {
  CUfunction function = load("tiny");
  int launches = 0;
  auto some = [&] {
    for (int i = 0; i < 500; i++, launches++) stand_in_runtime_launch(for_runtime, function, first);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  };
  if (!repeat_until([] { return !stand_in_follows_runtime_launches(); }, some)) abort();
  some(), for_program(function, 1, 1, 1, 1, 1, 1, 0, first, nullptr, nullptr);
  printf("%d", launches);
}

extern "C" int client(int, char **argv) {
  std::string name = argv[1];
  start();
  if (name == "captures") captures();
  if (name == "pytorch") like_pytorch();
  if (name == "proton") like_proton(argv[2]);
  if (name == "namesakes") namesakes();
  if (name == "waits") waits_and_copies();
  if (name == "collectives") collectives();
  if (name == "static-nccl") static_nccl();
  if (name == "storm") storm();
  return 0;
}
