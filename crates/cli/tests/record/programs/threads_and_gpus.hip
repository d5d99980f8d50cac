// Each of three GPUs has a thread. The threads meet after each step, and GPU 1 has the most work.
#include <hip/hip_runtime.h>
#include <pthread.h>

#include <thread>
#include <vector>

__global__ void compute() {}

int main() {
  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, nullptr, 3);
  const auto drive = [&](int gpu) {
    hipSetDevice(gpu);
    for (int step = 0; step < 15; step++) {
      for (int launch = 0; launch < (gpu == 1 ? 8 : 2); launch++) compute<<<1, 1>>>();  // launches
      hipDeviceSynchronize();
      pthread_barrier_wait(&barrier);
    }
  };
  std::vector<std::thread> threads;
  for (int gpu = 0; gpu < 3; gpu++) threads.emplace_back(drive, gpu);
  for (auto& thread : threads) thread.join();
}
