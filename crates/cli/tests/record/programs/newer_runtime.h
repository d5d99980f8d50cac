// The structures that ROCm 10 has and the headers at hand do not.
#include <hsa/hsa.h>

// hsa_amd_queue_create_desc_t
struct QueueDescriptor {
  uint16_t version = 1, flags = 0;
  uint32_t engine = 0, ring_bytes = 4096, priority = 1;
  void *callback = nullptr, *data = nullptr;
  hsa_queue_t *queue = nullptr;
  uint8_t compute_and_reserved[56] = {};
};

// hsa_amd_memory_copy_op_t
struct CopyOperation {
  uint16_t version = 1, type = 0, entries = 0, traffic_class = 0;
  hsa_signal_t completion = {};
  size_t source = 0;
  hsa_agent_t source_agent = {};
  size_t destination_agent = 0, destination = 0, bytes = 0, rest[9] = {};
};
