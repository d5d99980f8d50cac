// plain_hsa [NAME]: programs with no HIP, each of which submits work in another way that HSA allows.
// Those that need ROCm 10 get its functions from newer_runtime.cpp.
#include <dlfcn.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <string>

#include "newer_runtime.h"

static hsa_agent_t cpu, gpu;  // The last of each.
static hsa_queue_t *queue;
static uint64_t kernel;
static void *pinned[2];
// More than fit into the ring.
static const int DISPATCHES = 100;

static hsa_signal_t new_signal(int value) {
  hsa_signal_t signal;
  hsa_signal_create(value, 0, nullptr, &signal);
  return signal;
}

static void wait_for(hsa_signal_t signal) {
  while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED)) {}
}

// Each dispatch has a grid of its own.
static void write_dispatch(uint64_t slot, hsa_signal_t signal) {
  static uint32_t grid;
  while (slot - hsa_queue_load_read_index_scacquire(queue) >= queue->size) usleep(100);
  hsa_kernel_dispatch_packet_t packet = {HSA_PACKET_TYPE_INVALID, 1, 8, 1, 1, 0, grid += 24, 1, 1};
  packet.kernel_object = kernel, packet.completion_signal = signal;
  auto *place = (hsa_kernel_dispatch_packet_t *)queue->base_address + slot % queue->size;
  *place = packet;
  __atomic_store_n(&place->header, HSA_PACKET_TYPE_KERNEL_DISPATCH, __ATOMIC_RELEASE);
}

static void ring(uint64_t slot) { hsa_signal_store_screlease(queue->doorbell_signal, slot); }

static void dispatch(hsa_signal_t signal) {
  uint64_t slot = hsa_queue_add_write_index_relaxed(queue, 1);
  write_dispatch(slot, signal), ring(slot);
}

// One dispatch and one copy. It prints whether its own timing of each still works.
static void own_timing() {
  hsa_amd_profiling_set_profiler_enabled(queue, 1);
  hsa_signal_t signal = new_signal(1);
  dispatch(signal), wait_for(signal);
  hsa_amd_profiling_dispatch_time_t ran = {};
  hsa_amd_profiling_get_dispatch_time(gpu, signal, &ran);

  hsa_amd_profiling_async_copy_enable(true);
  hsa_signal_store_relaxed(signal, 1);
  hsa_amd_memory_async_copy(pinned[1], gpu, pinned[0], cpu, 8192, 0, nullptr, signal);
  wait_for(signal);
  hsa_amd_profiling_async_copy_time_t copied = {};
  hsa_amd_profiling_get_async_copy_time(signal, &copied);
  printf("%d %d\n", ran.start && ran.end > ran.start, copied.start > ran.end && copied.end >= copied.start);
  hsa_signal_destroy(signal);
}

// Submits one dispatch at a time with `submit`, and waits for each.
template <typename Submit> static void one_by_one(Submit submit) {
  hsa_signal_t signal = new_signal(0);
  for (int i = 0; i < DISPATCHES; i++) hsa_signal_add_relaxed(signal, 1), submit(i, signal), wait_for(signal);
  hsa_signal_destroy(signal);
}

// All count one signal down, which is set beforehand or counted up for each.
static void shared_signal(bool is_counted_up) {
  hsa_signal_t signal = new_signal(is_counted_up ? 0 : DISPATCHES);
  for (int i = 0; i < DISPATCHES; i++) hsa_signal_add_relaxed(signal, is_counted_up), dispatch(signal);
  wait_for(signal), hsa_signal_destroy(signal);
}

template <typename Function> static Function *newer(int slot) {
  return (Function *)((void *(*)(int))dlsym(RTLD_DEFAULT, "newer_function"))(slot);
}

// A copy of 4,096 bytes, and an operation with entries of 100 and 200 bytes.
static void batch() {
  size_t sources[] = {(size_t)pinned[0], (size_t)pinned[0]}, sizes[] = {100, 200};
  size_t destinations[] = {kernel, kernel + 100}, agents[] = {gpu.handle, gpu.handle};
  CopyOperation all[] = {{1, 0, 0, 0, new_signal(1), sources[0], cpu, gpu.handle, kernel, 4096},
                         {1, 0, 2, 0, new_signal(1), (size_t)sources, cpu, (size_t)agents, (size_t)destinations, (size_t)sizes}};
  newer<hsa_status_t(CopyOperation *, uint32_t, uint32_t, void *)>(78)(all, 2, 0, nullptr);
  for (auto &operation : all) wait_for(operation.completion), hsa_signal_destroy(operation.completion);
}

static void run(const std::string &name) {
  if (name == "" || name == "descriptor") own_timing();
  if (name == "batch") batch();
  for (int i = 0; name == "leaves-work-running" && i < DISPATCHES; i++) dispatch({});
  if (name == "shared") shared_signal(false);
  if (name == "shared-counted-up") shared_signal(true);
  if (name == "refused-copy") {
    hsa_signal_t signal = new_signal(1);
    printf("%d\n", hsa_amd_memory_async_copy(nullptr, gpu, pinned[0], cpu, 8, 0, nullptr, signal) != HSA_STATUS_SUCCESS);
    dispatch(signal), wait_for(signal), hsa_signal_destroy(signal);
  }
  if (name == "reserves-ahead")
    one_by_one([first = uint64_t(0)](int i, hsa_signal_t signal) mutable {
      if (i % 4 == 0) first = hsa_queue_add_write_index_relaxed(queue, 4);
      write_dispatch(first + i % 4, signal), ring(first + i % 4);
    });
  if (name == "loads-and-stores" || name == "counts-by-itself")
    one_by_one([&](int i, hsa_signal_t signal) {
      uint64_t slot = name == "counts-by-itself" ? i : hsa_queue_load_write_index_relaxed(queue);
      write_dispatch(slot, signal), hsa_queue_store_write_index_screlease(queue, slot + 1), ring(slot);
    });
  if (name == "swaps")
    one_by_one([](int, hsa_signal_t signal) {
      uint64_t slot = 0;
      for (uint64_t found; (found = hsa_queue_cas_write_index_relaxed(queue, slot, slot + 1)) != slot;) slot = found;
      write_dispatch(slot, signal), ring(slot);
    });
}

int main(int argc, char **argv) {
  alarm(90);
  std::string name = argc > 1 ? argv[1] : "";
  hsa_init();
  hsa_iterate_agents([](hsa_agent_t agent, void *) {
    hsa_device_type_t type;
    hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type);
    (type == HSA_DEVICE_TYPE_GPU ? gpu : cpu) = agent;
    return HSA_STATUS_SUCCESS;
  }, nullptr);
  // The virtual GPU runs no code, and takes any address in its own memory for a kernel.
  hsa_amd_agent_iterate_memory_pools(gpu, [](hsa_amd_memory_pool_t pool, void *) {
    hsa_amd_memory_pool_allocate(pool, 4096, 0, (void **)&kernel);
    return HSA_STATUS_INFO_BREAK;
  }, nullptr);
  static char host[2][8192];
  for (int i = 0; i < 2; i++) hsa_amd_memory_lock(host[i], sizeof host[i], &gpu, 1, &pinned[i]);

  QueueDescriptor descriptor;
  if (name == "descriptor") newer<hsa_status_t(hsa_agent_t, QueueDescriptor *, uint32_t)>(86)(gpu, &descriptor, 1);
  else hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, 0, 0, &descriptor.queue);
  queue = descriptor.queue;
  run(name);
  if (name != "leaves-work-running") hsa_queue_destroy(queue);
  hsa_shut_down();
}
