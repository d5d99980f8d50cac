// Stands in for the CUDA driver and CUPTI on a machine with two GPUs, with NVIDIA's own headers, so
// that the tracer's layouts are checked against them. It behaves as the real pair was seen to.
// CUPTI's device ids are the reverse of CUDA's ordinals here, so that mixing them up shows.
#include <cuda.h>
#include <cupti.h>
#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "cupti_profilers.h"

#if CUPTI_API_VERSION >= 130000
using Kernel = CUpti_ActivityKernel10;
#else
using Kernel = CUpti_ActivityKernel9;
#endif
union Record {
  Kernel kernel;
  CUpti_ActivityMemcpy6 copy;
  CUpti_ActivityMemcpyPtoP4 peer;
  CUpti_ActivityMemset4 fill;
};

static const char *functions[] = {nullptr, "cudaLaunchKernel_v7000", "cudaMemcpy_v3020", "cudaProfilerStart_v4000",
                                  "cudaProfilerStop_v4000"};
#define DRIVER_FUNCTION(name) {CUPTI_DRIVER_TRACE_CBID_##name, #name}
static const auto &driver_functions = *new std::map<uint32_t, const char *>{
    DRIVER_FUNCTION(cuLaunchKernel),          DRIVER_FUNCTION(cuLaunchKernelEx_ptsz), DRIVER_FUNCTION(cuGraphLaunch),
    DRIVER_FUNCTION(cuStreamBeginCapture_v2), DRIVER_FUNCTION(cuStreamEndCapture),    DRIVER_FUNCTION(cuMemcpy),
    DRIVER_FUNCTION(cuMemAlloc_v2),           DRIVER_FUNCTION(cuMemFree_v2),          DRIVER_FUNCTION(cuMemCreate),
    DRIVER_FUNCTION(cuEventRecord),           DRIVER_FUNCTION(cuStreamWaitEvent),     DRIVER_FUNCTION(cuStreamSynchronize),
    DRIVER_FUNCTION(cuMemMap),                DRIVER_FUNCTION(cuMemUnmap),            DRIVER_FUNCTION(cuMemRelease)};
static CUpti_CallbackFunc callback;
static void *subscribers_data;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static CUpti_TimestampCallbackFunc now;
static thread_local int current;
static thread_local uint32_t correlation;
static std::atomic<uint32_t> correlations;
static std::atomic<bool> is_followed[CUPTI_CB_DOMAIN_SIZE][2048];
// CUPTI is started by the first subscription, and until it is finalized.
static std::atomic<bool> is_started, is_tracing;
static std::atomic<int> finalizations;
static bool has_faulted[2], has_times_on_host, reports_backwards;
static CUstream captured;
static auto &guard = *new std::mutex;
static auto &records = *new std::vector<Record>;

// Makes a call on the current device, during which `work` is done.
template <class Work>
static void enter(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *parameters, int result,
                  const char *kernel, Work work) {
  CUpti_CallbackData data = {};
  data.functionParams = parameters, data.functionReturnValue = &result, data.symbolName = kernel;
  data.context = context_of(current), data.contextUid = current + 1, data.correlationId = correlation;
  if (is_followed[domain][id]) callback(subscribers_data, domain, id, &data);
  work();
  data.callbackSite = CUPTI_API_EXIT;
  if (is_followed[domain][id]) callback(subscribers_data, domain, id, &data);
}

// Gives a call its correlation id, and keeps the record that `work` fills in.
template <class Work> static void recorded(Work work) {
  Record record;
  memset(&record, 0, sizeof record);
  correlation = ++correlations;
  work(record);
  std::lock_guard hold(guard);
  if (is_tracing && record.kernel.kind) records.push_back(record);
}

template <class Work> static void call(CUpti_CallbackId id, int result, const char *kernel, Work work) {
  recorded([&](Record &record) { enter(CUPTI_CB_DOMAIN_RUNTIME_API, id, nullptr, result, kernel, [&] { work(record); }); });
}

#define DRIVER(name, ...) enter(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name, __VA_ARGS__)

static void announce(CUpti_CallbackIdResource id, void *descriptor = nullptr) {
  CUpti_ResourceData data = {};
  data.context = context_of(current), data.resourceDescriptor = descriptor;
  if (is_followed[CUPTI_CB_DOMAIN_RESOURCE][id]) callback(subscribers_data, CUPTI_CB_DOMAIN_RESOURCE, id, &data);
}

static void create_context() {
  announce(CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
  // The module's bytes are valid only during the callback.
  std::string copy = cubin();
  CUpti_ModuleResourceData module = {1, copy.size(), copy.data()};
  announce(CUPTI_CBID_RESOURCE_MODULE_LOADED, &module);
  copy.assign(copy.size(), 0);
}

template <class T> static void describe(T &record, CUpti_ActivityKind kind) {
  record.kind = kind, record.deviceId = 1 - current, record.streamId = 7, record.correlationId = correlation;
  if (now && !has_faulted[current]) record.start = now(), record.end = record.start + 1000 * (current + 1) + 190 * has_times_on_host;
}

static void run(Kernel &kernel, const char *name, unsigned blocks) {
  describe(kernel, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  kernel.name = name, kernel.registersPerThread = 40, kernel.localMemoryPerThread = 16;
  kernel.gridX = blocks, kernel.gridY = 3, kernel.gridZ = 2, kernel.blockX = 32, kernel.blockY = 2, kernel.blockZ = 1;
  kernel.staticSharedMemory = 256, kernel.dynamicSharedMemory = 1024;
  gpus[current].run(name, blocks);
}

// Through the runtime, which calls the driver.
static void launch(const char *name, int result = 0, bool is_reported = true, unsigned blocks = 4) {
  call(1, result, name, [=](Record &record) {
    cuLaunchKernel_params parameters = {nullptr, blocks, 3, 2, 32, 2, 1, 1024, captured};
    DRIVER(cuLaunchKernel, &parameters, result, name, [&] {
      if (!result && is_reported && !captured) run(record.kernel, name, blocks);
    });
  });
}

static void launch_with_configuration(const char *name, unsigned blocks) {
  recorded([=](Record &record) {
    CUlaunchConfig configuration = {blocks, 3, 2, 32, 2, 1, 1024};
    cuLaunchKernelEx_ptsz_params parameters = {&configuration};
    DRIVER(cuLaunchKernelEx_ptsz, &parameters, 0, name, [&] { run(record.kernel, name, blocks); });
  });
}

// Each has its own number of blocks, which its counters and samples show.
static void launches() {
  reports_backwards = true;
  launch("_Z6secondPf", 0, true, 5);
  launch("_Z6secondPf", cudaErrorInvalidValue, true, 6);
  launch("ncclDevKernel_AllReduce", 0, true, 7);
  launch_with_configuration("_Z6secondPf", 8);
  current = 0;
  launch("_Z6secondPf", 0, true, 9);
  announce(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
  gpus[0].destroy();
}

static void graph() {
  recorded([](Record &) { DRIVER(cuStreamBeginCapture_v2, nullptr, 0, nullptr, [] { captured = (CUstream)9; }); });
  launch("_Z6secondPf", 0, true, 5);
  recorded([](Record &) { DRIVER(cuStreamEndCapture, nullptr, 0, nullptr, [] { captured = nullptr; }); });
  recorded([](Record &record) {
    DRIVER(cuGraphLaunch, nullptr, 0, nullptr, [&] { run(record.kernel, "_Z6secondPf", 5), record.kernel.graphId = 1; });
  });
  launch("_Z6secondPf", 0, true, 6);
}

static void threads() {
  std::vector<std::thread> all;
  for (const char *name : {"_Z1av", "_Z1bv", "_Z1cv", "_Z1dv"})
    all.emplace_back([name] {
      current = name[3] == 'd';
      for (unsigned blocks = 1; blocks <= 50; blocks++) {
        launch(name, 0, true, blocks);
        recorded([](Record &) { DRIVER(cuMemcpy, nullptr, 0, nullptr, [] { gpus[current].copy(); }); });
      }
    });
  for (auto &thread : all) thread.join();
}

static void transfers() {
  call(2, 0, nullptr, [](Record &record) {
    describe(record.copy, CUPTI_ACTIVITY_KIND_MEMCPY);
    record.copy.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, record.copy.bytes = 100;
  });
  call(2, 0, nullptr, [](Record &record) {
    describe(record.peer, CUPTI_ACTIVITY_KIND_MEMCPY2);
    record.peer.srcDeviceId = 1 - current, record.peer.dstDeviceId = current, record.peer.bytes = 200;
  });
  call(2, 0, nullptr, [](Record &record) {
    describe(record.fill, CUPTI_ACTIVITY_KIND_MEMSET);
    record.fill.bytes = 300, record.fill.graphId = 5;
  });
}

// Kernels of 2 and 4 blocks are between a start and a stop. CUPTI still reports the one after a stop.
static void pauses() {
  for (unsigned blocks = 1; blocks <= 5; blocks++) {
    launch("_Z6secondv", 0, true, blocks);
    if (blocks < 5) call(blocks % 2 ? 3 : 4, 0, nullptr, [](Record &) {});
  }
}

// 1000 bytes on the current device, then 200 on the first, whose handle is released while they are
// mapped. The 1000 are freed, and the 200 unmapped.
static void memory() {
  CUdeviceptr address = 0x7000;
  CUmemGenericAllocationHandle handle = address;
  CUmemAllocationProp where = {CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  cuMemAlloc_v2_params allocation = {&address, 1000};
  cuMemCreate_params creation = {&handle, 200, &where};
  cuMemFree_v2_params release = {address};
  recorded([&](Record &) { DRIVER(cuMemAlloc_v2, &allocation, CUDA_ERROR_OUT_OF_MEMORY, nullptr, [] {}); });
  recorded([&](Record &) { DRIVER(cuMemAlloc_v2, &allocation, 0, nullptr, [] {}); });
  recorded([&](Record &) { DRIVER(cuMemCreate, &creation, 0, nullptr, [] {}); });
  cuMemMap_params mapping = {0x9000, 200, 0, handle};
  cuMemRelease_params giving_up = {handle};
  cuMemUnmap_params unmapping = {0x8000, 0x2000};
  recorded([&](Record &) { DRIVER(cuMemMap, &mapping, 0, nullptr, [] {}); });
  recorded([&](Record &) { DRIVER(cuMemRelease, &giving_up, 0, nullptr, [] {}); });
  recorded([&](Record &) { DRIVER(cuMemFree_v2, &release, 0, nullptr, [] {}); });
  recorded([&](Record &) { DRIVER(cuMemUnmap, &unmapping, 0, nullptr, [] {}); });
}

#include "cuda_driver.h"

extern "C" int scenario(int, char **argv) {
  std::string name = argv[1];
  if (name == "taken") callback = [](void *, CUpti_CallbackDomain, CUpti_CallbackId, const void *) {};
  ((int (*)())dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), "InitializeInjection"))();
  create_context();
  launch("_Z5firstv");
  current = 1;
  create_context();
  if (name == "launches") launches();
  if (name == "pauses") pauses();
  if (name == "memory") memory();
  if (name == "repeats") for (unsigned blocks : {5, 6, 5, 6, 5}) launch("_Z6secondPf", 0, true, blocks);
  if (name == "linger") launch("_Z6secondv"), std::this_thread::sleep_for(std::chrono::milliseconds(500));
  if (name == "graph") graph();
  if (name == "threads") threads();
  if (name == "work") launch("_Z6secondv"), transfers();
  if (name == "refused") launch("_Z6secondv", cudaErrorInvalidConfiguration);
  if (name == "fault") has_faulted[1] = true, launch("_Z6secondv"), launch("_Z5thirdv");
  if (name == "unreported") launch("_Z6secondv", 0, false);
  if (name == "many") for (int i = 0; i < 20000; i++) launch("_Z6secondv");
  return 0;
}

CUresult cuDriverGetVersion(int *version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int *count) { return *count = 2, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char *name, int, CUdevice) { return strcpy(name, "Stand-in"), CUDA_SUCCESS; }
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) { return memset(uuid, 0xa0 + device, 16), CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice *device) { return *device = current, CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext context) { return current = context == context_of(1), CUDA_SUCCESS; }
CUresult cuCtxSynchronize() {
  require(!captured, "waiting for a context ends the capture of its streams");
  gpus[current].is_busy = false;
  return has_faulted[current] ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  return *status = captured && stream == captured ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE, CUDA_SUCCESS;
}
CUresult cuGetErrorName(CUresult error, const char **name) {
  return *name = error == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : nullptr, CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  *value = attribute == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID                 ? 0x40 - device
           : attribute == CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID            ? 3
           : attribute == CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID            ? 1
           : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 8
           : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 6
           : attribute == CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE        ? 8000000
           : attribute == CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH  ? 384
           : attribute == CU_DEVICE_ATTRIBUTE_CLOCK_RATE               ? 1800000
                                                                       : 0;
  return CUDA_SUCCESS;
}

CUptiResult cuptiGetVersion(uint32_t *version) { return *version = CUPTI_API_VERSION, CUPTI_SUCCESS; }
CUptiResult cuptiGetResultString(CUptiResult, const char **) { return CUPTI_ERROR_UNKNOWN; }
CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *id) { return *id = context == context_of(0), CUPTI_SUCCESS; }
CUptiResult cuptiActivityEnable(CUpti_ActivityKind) { return use_for(Use::Tracing), is_tracing = true, CUPTI_SUCCESS; }
CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t *, void *) {
  return has_times_on_host |= attribute == CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED, CUPTI_SUCCESS;
}
CUptiResult cuptiActivityDisable(CUpti_ActivityKind) { return is_tracing = false, CUPTI_SUCCESS; }
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t *count) { return *count = 0, CUPTI_SUCCESS; }
CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) { return now = clock, CUPTI_SUCCESS; }
static CUptiResult subscribe(CUpti_CallbackFunc function, void *data) {
  if (callback) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  return is_started = true, callback = function, subscribers_data = data, CUPTI_SUCCESS;
}
static CUptiResult unsubscribe() {
  for (auto &domain : is_followed) std::fill(std::begin(domain), std::end(domain), false);
  return callback = nullptr, CUPTI_SUCCESS;
}
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *, CUpti_CallbackFunc function, void *data) { return subscribe(function, data); }
#if CUPTI_API_VERSION >= 130000
CUptiResult cuptiSubscribe_v2(CUpti_SubscriberHandle *, CUpti_CallbackFunc function, void *data, CUpti_SubscriberParams *names) {
  REQUIRE(names->structSize == offsetof(CUpti_SubscriberParams, oldSubscriberSize) + sizeof(size_t));
  if (callback) snprintf(names->oldSubscriberName, names->oldSubscriberSize, "Nsight Systems");
  return subscribe(function, data);
}
#endif
CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) { return unsubscribe(); }
CUptiResult cuptiFinalize() {
  require(launches_under_way == 0, "a launch at the same time as cuptiFinalize fails");
  is_started = is_tracing = false, now = nullptr, request = nullptr, correlations = 0, finalizations++;
  return unsubscribe();
}
CUptiResult cuptiGetStreamIdEx(CUcontext, CUstream stream, uint8_t, uint32_t *id) {
  require(!captured, "asking for a stream's id ends its capture");
  return *id = id_of(stream), CUPTI_SUCCESS;
}
CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API && driver_functions.count(id)) return *name = driver_functions.at(id), CUPTI_SUCCESS;
  if (domain != CUPTI_CB_DOMAIN_RUNTIME_API || id == 0 || id >= std::size(functions)) return CUPTI_ERROR_INVALID_PARAMETER;
  return *name = functions[id], CUPTI_SUCCESS;
}
CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  // Only a run that measures has a use for these, so a plain one must not pay for them.
  if (domain == CUPTI_CB_DOMAIN_RESOURCE && id != CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) use_for(Use::Measuring);
  return is_followed[domain][id] = enable, CUPTI_SUCCESS;
}
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc lend, CUpti_BuffersCallbackCompleteFunc take) {
  return request = lend, complete = take, CUPTI_SUCCESS;
}
CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, CUpti_Activity **record) {
  uint8_t *next = *record ? (uint8_t *)*record + sizeof(Record) : buffer;
  return next < buffer + used ? (*record = (CUpti_Activity *)next, CUPTI_SUCCESS) : CUPTI_ERROR_MAX_LIMIT_REACHED;
}
CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  std::lock_guard hold(guard);
  if (has_faulted[1] && flags != CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) return CUPTI_SUCCESS;
  // CUPTI promises no order.
  if (reports_backwards) std::reverse(records.begin(), records.end());
  for (size_t done = 0, size, most; request && done < records.size();) {
    uint8_t *buffer;
    request(&buffer, &size, &most);
    size_t count = std::min(records.size() - done, size / sizeof(Record));
    if (count == 0) break;
    memcpy(buffer, &records[done], count * sizeof(Record));
    complete(nullptr, 0, buffer, size, count * sizeof(Record));
    done += count;
  }
  records.clear();
  return CUPTI_SUCCESS;
}
