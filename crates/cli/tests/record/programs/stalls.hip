// Ten steps in which the GPU waits for the host: 30 ms for one function, and 20 ms for a sleep.
// It fails if a system call is interrupted. Tests find lines by the words in their comments.
#include <hip/hip_runtime.h>
#include <sys/epoll.h>
#include <time.h>

__global__ void stencil() {}

static inline __attribute__((always_inline)) void spin(long nanoseconds) {
  timespec start, now;
  clock_gettime(CLOCK_MONOTONIC, &start);
  do clock_gettime(CLOCK_MONOTONIC, &now); while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < nanoseconds);  // spins
}

__attribute__((noinline)) void prepare() {
  spin(30000000);  // prepares
}

// The kernel does not restart this call after a signal or a stop.
__attribute__((noinline)) void await_input(int events) {
  epoll_event event;
  if (epoll_wait(events, &event, 1, 20) != 0) exit(3);  // sleeps
}

int main() {
  int events = epoll_create1(0), *memory, value = 0;
  hipMalloc(&memory, sizeof value);  // allocates
  for (int step = 0; step < 11; step++) {
    stencil<<<1, 1>>>();     // launches
    hipDeviceSynchronize();  // waits
    if (step == 10) break;
    prepare();            // calls prepare
    await_input(events);  // calls await_input
  }
  hipMemcpy(&value, memory, sizeof value, hipMemcpyDeviceToHost);  // copies
}
