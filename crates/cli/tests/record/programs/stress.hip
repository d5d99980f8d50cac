// stress SEED THREADS STEPS NODES: each thread gives its own stream a random mix of kernels, timed
// kernels, fills, waits, and replays of a graph of up to NODES kernels. With the seed 0, all only
// replay a graph of NODES. Thread T's kernels have T + 1 blocks.
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>
#include <vector>

__global__ void launched() {}
__global__ void replayed() {}

struct Worker {
  hipStream_t stream;
  hipEvent_t start, end;
  hipGraphExec_t graph;
  void *buffer;
};

static void prepare(Worker &worker, int blocks, int nodes) {
  hipGraph_t graph;
  hipStreamCreate(&worker.stream), hipEventCreate(&worker.start), hipEventCreate(&worker.end);
  hipMalloc(&worker.buffer, 4096);
  hipStreamBeginCapture(worker.stream, hipStreamCaptureModeGlobal);
  for (int i = 0; i < nodes; i++) replayed<<<blocks, 1, 0, worker.stream>>>();
  hipStreamEndCapture(worker.stream, &graph), hipGraphInstantiate(&worker.graph, graph, nullptr, nullptr, 0);
}

static void step(Worker &worker, int blocks, unsigned choice) {
  void *no_arguments[1] = {};
  switch (choice) {
    case 0: hipGraphLaunch(worker.graph, worker.stream); break;
    case 1: hipExtLaunchKernel((void *)launched, blocks, 1, no_arguments, 0, worker.stream, worker.start, worker.end, 0); break;
    case 2: hipMemsetAsync(worker.buffer, 0, 4096, worker.stream); break;
    case 3: hipEventRecord(worker.end, worker.stream); break;
    case 4: hipStreamSynchronize(worker.stream); break;
    default: launched<<<blocks, 1, 0, worker.stream>>>();
  }
}

int main(int, char **argv) {
  alarm(600);
  int seed = atoi(argv[1]), steps = atoi(argv[3]), nodes = atoi(argv[4]);
  std::vector<Worker> workers(atoi(argv[2]));
  std::mt19937 random(seed);
  for (size_t t = 0; t < workers.size(); t++) prepare(workers[t], t + 1, seed ? 1 + random() % nodes : nodes);
  std::vector<std::thread> threads;
  for (size_t t = 0; t < workers.size(); t++)
    threads.emplace_back([&, t, own = std::mt19937(random())]() mutable {
      for (int i = 0; i < steps; i++) step(workers[t], t + 1, seed ? own() % 12 : 0);
      hipStreamSynchronize(workers[t].stream);
    });
  for (auto &thread : threads) thread.join();
  puts("done");
}
