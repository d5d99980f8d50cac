// Another profiler that is loaded into the HSA runtime. TOOL says what it does:
//   forbids   nothing, but no one may use the runtime's intercepted queues
//   watches   intercepts the queues, and passes their packets on
//   traces    the same, but treats the second dispatch as rocprofiler-sdk does while it traces
// It prints how many dispatches it saw.
#include <hsa/hsa_api_trace.h>

#include <cstdio>
#include <cstdlib>
#include <string>

static std::string mode;
static AmdExtTable extensions;
static int dispatches;

static void handle(const void *packets, uint64_t count, uint64_t, void *, hsa_amd_queue_intercept_packet_writer write) {
  for (auto *it = (const hsa_kernel_dispatch_packet_t *)packets; count--; it++) {
    bool is_dispatch = (it->header & 0xff) == HSA_PACKET_TYPE_KERNEL_DISPATCH;
    if (is_dispatch && ++dispatches == 2 && mode == "traces") {
      hsa_kernel_dispatch_packet_t both[2] = {*it, {HSA_PACKET_TYPE_BARRIER_AND | 1 << HSA_PACKET_HEADER_BARRIER}};
      std::swap(both[0].completion_signal, both[1].completion_signal);
      write(both, 2);
    } else {
      write(it, 1);
    }
  }
}

static hsa_status_t create(hsa_agent_t gpu, uint32_t size, hsa_queue_type32_t type, void (*on_error)(hsa_status_t, hsa_queue_t *, void *),
                           void *data, uint32_t scratch, uint32_t lds, hsa_queue_t **queue) {
  hsa_status_t status = extensions.hsa_amd_queue_intercept_create_fn(gpu, size, type, on_error, data, scratch, lds, queue);
  return status ? status : extensions.hsa_amd_queue_intercept_register_fn(*queue, handle, nullptr);
}

extern "C" bool OnLoad(HsaApiTable *root, uint64_t, uint64_t, const char *const *) {
  mode = getenv("TOOL"), extensions = *root->amd_ext_;
  if (mode == "forbids") root->amd_ext_->hsa_amd_queue_intercept_create_fn = (decltype(hsa_queue_create) *)(void *)abort;
  else root->core_->hsa_queue_create_fn = create;
  return true;
}

__attribute__((destructor)) static void report() {
  if (!mode.empty()) printf("%d\n", dispatches);
}
