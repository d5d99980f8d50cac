// scenarios NAME: what the scripts beside it record. It checks no errors, as careless programs don't.
#include <cuda.h>
#include <cuda_profiler_api.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

__global__ void before(float *x) { x[0] = 1; }
__global__ void store(float *x) { x[0] = 2; }
__global__ void after(float *x) { x[0] = 3; }
__global__ void with_shared(float *x) {
  extern __shared__ float shared[];
  x[0] = shared[threadIdx.x];
}
__global__ void spin(long long nanoseconds) {
  long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now - start < nanoseconds);
}
__global__ void increment(float *x) { x[blockIdx.x * blockDim.x + threadIdx.x] += 1; }
__global__ void with_stack(float *x, int n) {
  float own[1024];
  for (int i = 0; i < 1024; i++) own[i] = i * n;
  x[0] = own[n * threadIdx.x % 1024];
}
// Each load needs the one before it.
__global__ void chase(unsigned *next) {
  unsigned place = threadIdx.x;
#pragma unroll 1
  for (int i = 0; i < 20000; i++) place = __ldcg(next + place);
  next[threadIdx.x] = place;
}

// Prints 3, however often a profiler has replayed the kernels.
static void count(float *x) {
  float first;
  cudaMemset(x, 0, 2 << 20);
  for (int blocks = 1; blocks <= 3; blocks++) increment<<<blocks * 100, 128>>>(x);
  cudaMemcpy(&first, x, sizeof first, cudaMemcpyDeviceToHost);
  printf("%g\n", first);
}

static void everything(float *x) {
  std::vector<char> host(1 << 20);
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  nvtxRangePushA("transfers");
  cudaMemcpy(x, host.data(), 1 << 20, cudaMemcpyHostToDevice);
  cudaMemcpy(x + (1 << 18), x, 1 << 19, cudaMemcpyDeviceToDevice);
  cudaMemcpy(host.data(), x, 1 << 18, cudaMemcpyDeviceToHost);
  cudaMemset(x, 0, 1 << 17);
  nvtxRangePop();
  with_shared<<<dim3(4, 3, 2), dim3(32, 2), 1024, stream>>>(x);

  cudaFunction_t function;
  void *arguments[] = {&x};
  cudaGetFuncBySymbol(&function, (void *)after);
  cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr);
}

// 100 nodes on two streams, launched 10 times.
static void graph(float *x) {
  cudaStream_t streams[2];
  cudaEvent_t events[2];
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  for (int i = 0; i < 2; i++) cudaStreamCreate(&streams[i]), cudaEventCreate(&events[i]);
  cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal);
  cudaEventRecord(events[0], streams[0]);
  cudaStreamWaitEvent(streams[1], events[0]);
  for (int i = 0; i < 50; i++) before<<<1, 1, 0, streams[0]>>>(x), after<<<1, 1, 0, streams[1]>>>(x);
  cudaEventRecord(events[1], streams[1]);
  cudaStreamWaitEvent(streams[0], events[1]);
  cudaStreamEndCapture(streams[0], &graph);
  cudaGraphInstantiate(&executable, graph, 0);
  for (int i = 0; i < 10; i++) cudaGraphLaunch(executable, streams[0]);
}

// Keeps a 2 ms kernel running for `seconds`.
static void steady(int seconds) {
  auto end = std::chrono::steady_clock::now() + std::chrono::seconds(seconds);
  while (std::chrono::steady_clock::now() < end) spin<<<1, 1>>>(2'000'000), cudaDeviceSynchronize();
}

template <class Work> static cudaGraphExec_t capture(cudaStream_t stream, Work work) {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
  work();
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph, 0);
  cudaGraphDestroy(graph);
  return executable;
}

// Answers each number N of its input at once, and launches N blocks twice: 100 ms of `spin`, and a
// graph that it made before. 0 waits for the GPU.
static void serve(float *x) {
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  cudaGraphExec_t graphs[10];
  for (int blocks = 1; blocks < 10; blocks++)
    graphs[blocks] = capture(stream, [&] { after<<<blocks, 1, 0, stream>>>(x); });
  for (int blocks; std::cin >> blocks; std::cout << "done" << std::endl) {
    if (blocks) spin<<<blocks, 1, 0, stream>>>(100'000'000), cudaGraphLaunch(graphs[blocks], stream);
    else cudaDeviceSynchronize();
  }
}

// Launches 1 to 5 blocks: 2 with the profiler started, and 4 in a range.
static void choose(float *x, bool by_range) {
  for (int blocks = 1; blocks <= 5; blocks++) {
    if (blocks == 2 && !by_range) cudaProfilerStart();
    if (blocks == 4) nvtxRangePushA("request");
    store<<<blocks, 1>>>(x);
    if (blocks == 4) nvtxRangePop();
    if (blocks == 2 && !by_range) cudaProfilerStop();
  }
}

// Two kernels of one name and one with a stack, launched singly and by a graph that was made before
// the profiler's start. Then a wait of one stream for another, and a copy from each kind of memory.
static void details(float *x) {
  cudaStream_t streams[2];
  CUfunction namesakes[2];
  for (int i = 0; i < 2; i++) {
    CUmodule module;
    std::string code = ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry twin() {";
    cuModuleLoadData(&module, (code + (i ? "bar.sync 0; ret; }" : "ret; }")).c_str());
    cuModuleGetFunction(&namesakes[i], module, "twin");
    cudaStreamCreate(&streams[i]);
  }
  auto launch = [&] {
    for (int i : {0, 1, 1}) cuLaunchKernel(namesakes[i], i + 1, 1, 1, 1, 1, 1, 0, streams[0], nullptr, nullptr);
    with_stack<<<1, 1, 0, streams[0]>>>(x, 1);
  };
  cudaGraphExec_t graph = capture(streams[0], launch);
  cudaGraphLaunch(graph, streams[0]);
  cudaEvent_t event;
  float pageable[100], *pinned;
  cudaEventCreate(&event), cudaMallocHost(&pinned, 800);
  cudaProfilerStart();
  launch(), cudaGraphLaunch(graph, streams[0]);
  cudaEventRecord(event, streams[0]), cudaStreamWaitEvent(streams[1], event);
  after<<<1, 1, 0, streams[1]>>>(x), before<<<1, 1>>>(x);
  cudaEventSynchronize(event), cudaStreamSynchronize(streams[1]), cudaStreamSynchronize(0);
  cudaMemcpy(x, pageable, 400, cudaMemcpyHostToDevice), cudaMemcpy(pinned, x, 800, cudaMemcpyDeviceToHost);
}

// Threads launch, capture and replay, while CUPTI is taken from the tracer 100 times. Prints the errors.
static void churn(float *x) {
  std::atomic<bool> is_over{false};
  std::atomic<int> errors{0};
  std::vector<std::thread> threads;
  for (int kind = 0; kind < 4; kind++)
    threads.emplace_back([&, kind] {
      cudaStream_t stream;
      cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
      auto launch = [&] { for (int i = 0; i < 20; i++) store<<<1, 1, 0, stream>>>(x); };
      for (cudaGraphExec_t graph = capture(stream, launch); !is_over && !errors;) {
        if (kind < 2) launch(), cudaMemsetAsync(x, 0, 4, stream);
        else cudaGraphLaunch(graph, stream);
        if (cudaStreamSynchronize(stream) || cudaGetLastError()) errors++;
        if (kind == 3) cudaGraphExecDestroy(graph), graph = capture(stream, launch), usleep(5000);
      }
    });
  void *cupti = dlopen("libcupti.so.13", RTLD_LAZY | RTLD_NOLOAD) ?: dlopen("libcupti.so.12", RTLD_LAZY | RTLD_NOLOAD);
  for (int i = 0; i < 100 && !errors; i++) usleep(20000), ((int (*)())dlsym(cupti, "cuptiFinalize"))();
  is_over = true;
  for (auto &thread : threads) thread.join();
  printf("%d\n", errors.load());
}

int main(int, char **argv) {
  std::string name = argv[1];
  if (name == "fork") fork(), fork();
  float *x;
  cudaMalloc(&x, 2 << 20);

  if (name == "everything") everything(x);
  if (name == "count") count(x);
  if (name == "chase") cudaMemset(x, 0, 2 << 20), chase<<<100, 128>>>((unsigned *)x), after<<<1, 1>>>(x);
  if (name == "graph") graph(x);
  if (name == "refused") store<<<1, 4096>>>(x), after<<<1, 1>>>(x);
  if (name == "fault" || name == "seen-fault") {
    before<<<1, 1>>>(x), store<<<1, 1>>>(x + (1ll << 40)), after<<<1, 1>>>(x);
    if (name == "seen-fault" && cudaDeviceSynchronize()) abort();
  }
  if (name == "hang") before<<<1, 1>>>(x), spin<<<1, 1>>>(8'000'000'000);
  if (name == "fork") spin<<<1, 1>>>(100'000'000), _exit(0);
  if (name == "reset") {
    before<<<1, 1>>>(x), cudaDeviceSynchronize(), cudaDeviceReset();
    spin<<<1, 1>>>(1000), cudaDeviceSynchronize(), cudaDeviceReset();
  }
  if (name == "threads") {
    std::vector<std::thread> threads;
    for (int t = 0; t < 4; t++)
      threads.emplace_back([x] {
        for (int i = 0; i < 25000; i++) store<<<1, 1, 0, cudaStreamPerThread>>>(x);
      });
    for (auto &thread : threads) thread.join();
  }
  if (name == "steady") steady(3);
  if (name == "details") details(x);
  if (name == "churn") churn(x);
  if (name == "serve") serve(x);
  if (name == "start-stop" || name == "range") choose(x, name == "range");
  if (name == "allocate") cudaMalloc(&x, 1 << 30), steady(1), cudaFree(x);
  if (name == "repeat")
    for (int i = 0; i < 40; i++) increment<<<100, 128>>>(x);
  if (name == "kill") {
    steady(1);
    auto now = std::chrono::system_clock::now().time_since_epoch();
    printf("%lld\n", (long long)std::chrono::nanoseconds(now).count());
    fflush(stdout), raise(SIGKILL);
  }
}
