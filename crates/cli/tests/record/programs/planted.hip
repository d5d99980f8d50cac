// Loops with one planted problem each. A kernel takes 20 ms. Tests find lines by their comments.
#include <hip/hip_runtime.h>
#include <time.h>

#include <string>

__global__ void compute() {}

static double now() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

__attribute__((noinline)) void prepare(double milliseconds) {
  const double end = now() + milliseconds;
  while (now() < end) {
  }
}

int main(int, char** arguments) {
  const std::string problem = arguments[1];
  for (int step = 0; step < 20; step++) {
    void* scratch = nullptr;
    if (problem == "allocation") hipMalloc(&scratch, 1 << 20);
    compute<<<1, 1>>>();
    if (problem == "sync") hipStreamSynchronize(nullptr);  // waits
    if (scratch) hipFree(scratch);                         // frees
    prepare(problem == "host_work" ? 60 : 14);             // prepares
  }
  hipDeviceSynchronize();
}
