// As much of NCCL as one all-reduce needs. Its communicator is the function that launches its kernel.
#include <stddef.h>

int ncclCommInitAll(void) { return 0; }

int ncclAllReduce(const void *from, void *to, size_t count, int type, int operation, void (*launch)(void), void *stream) {
  return launch(), 0;
}
