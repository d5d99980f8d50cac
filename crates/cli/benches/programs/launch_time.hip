// launch_time: for each line of its input, it launches a batch and prints the CPU time that the
// launching thread took for each launch, in nanoseconds.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <ctime>

__global__ void tiny() {}

static double thread_nanoseconds() {
  timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

int main() {
  // They fit into the queue, so no launch waits for the GPU.
  const int launches = 500;
  while (getchar() == '\n') {
    double start = thread_nanoseconds();
    for (int i = 0; i < launches; i++) tiny<<<1, 1>>>();
    double each = (thread_nanoseconds() - start) / launches;
    hipDeviceSynchronize();
    printf("%f\n", each), fflush(stdout);
  }
}
