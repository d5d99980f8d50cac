// A tool that is loaded before the tracer, and shows it the extension table of a later runtime.
// LAYOUT=unknown gives that table a new major version, and LAYOUT=longer one more function.
// Otherwise it is the table of ROCm 10, with batched copies and hsa_amd_queue_create.
#include <hsa/hsa_api_trace.h>

#include <cstdlib>
#include <cstring>
#include <string>

#include "newer_runtime.h"

static struct {
  ApiTableVersion version;
  void *slots[92];
} table;

static decltype(hsa_queue_create) *create_queue;
static decltype(hsa_amd_memory_async_copy) *copy;

static hsa_status_t create_queues(hsa_agent_t gpu, QueueDescriptor *one, uint32_t) {
  return create_queue(gpu, one->ring_bytes / 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, 0, 0, &one->queue);
}

// Of an operation with several entries, only the first is really copied.
static hsa_status_t copy_batch(const CopyOperation *all, uint32_t count, uint32_t, const hsa_signal_t *) {
  for (const CopyOperation *it = all; it < all + count; it++) {
    auto first = [it](size_t value) { return it->entries ? *(size_t *)value : value; };
    hsa_status_t status = copy((void *)first(it->destination), {first(it->destination_agent)}, (void *)first(it->source),
                               it->source_agent, first(it->bytes), 0, nullptr, it->completion);
    if (status != HSA_STATUS_SUCCESS) return status;
  }
  return HSA_STATUS_SUCCESS;
}

extern "C" bool OnLoad(HsaApiTable *root, uint64_t, uint64_t, const char *const *) {
  std::string layout = getenv("LAYOUT") ? getenv("LAYOUT") : "";
  create_queue = root->core_->hsa_queue_create_fn, copy = root->amd_ext_->hsa_amd_memory_async_copy_fn;
  memcpy(&table, root->amd_ext_, root->amd_ext_->version.minor_id);
  table.version = {layout == "unknown" ? 9u : 2u, uint32_t(sizeof table - (layout == "longer" ? 0 : 8)), 0x12, 0};
  table.slots[78] = (void *)copy_batch, table.slots[86] = (void *)create_queues;
  root->amd_ext_ = (AmdExtTable *)&table;
  return true;
}

extern "C" void *newer_function(int slot) { return table.slots[slot]; }
