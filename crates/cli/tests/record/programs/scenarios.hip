// scenarios NAME [NUMBER]: the HIP programs that the tests record. Like careless programs, they
// check no errors.
#include <dirent.h>
#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

__global__ void first() {}
__global__ void second() {}
__global__ void hungry(float *out, int index) {
  __shared__ float fixed[64];
  fixed[threadIdx.x] = out[index];
  __syncthreads();
  asm volatile("" ::: "v37", "s40");
  out[0] = fixed[index];
}

static int device_count() {
  int count = 0;
  hipGetDeviceCount(&count);
  return count;
}

// Device D gets grids of D + 1 blocks, in turns, with no waiting.
static void on_every_device(int launches) {
  for (int i = 0, count = device_count(); i < launches; i++)
    for (int device = 0; device < count; device++) hipSetDevice(device), first<<<device + 1, 1>>>();
}

static void wait_for_the_second() {
  hipSetDevice(0), first<<<1, 1>>>();
  hipSetDevice(1), second<<<1, 1>>>();
  hipDeviceSynchronize();
}

static void details() {
  hipStream_t streams[2];
  hipEvent_t events[2];
  for (int i = 0; i < 2; i++) hipStreamCreate(&streams[i]), hipEventCreate(&events[i]);
  float unused[1] = {};
  first<<<1, 1>>>();
  hungry<<<dim3(4, 3, 2), dim3(32, 2), 1024, streams[0]>>>(unused, 0);
  // These events are timed by the kernel's own signal.
  void *no_arguments[1] = {};
  hipExtLaunchKernel((void *)second, 1, 1, no_arguments, 0, streams[1], events[0], events[1], 0);
  hipDeviceSynchronize();
  float milliseconds = 0;
  hipEventElapsedTime(&milliseconds, events[0], events[1]);
  printf("%.0f\n", milliseconds);
}

static void transfers() {
  std::vector<char> sent(4 << 20, 7), received(2 << 20);
  char *near, *far;
  hipStream_t stream;
  hipSetDevice(1), hipMalloc(&far, 4 << 20);
  hipSetDevice(0), hipMalloc(&near, 8 << 20);
  hipStreamCreate(&stream);
  hipMemcpy(near, sent.data(), sent.size(), hipMemcpyDefault);
  hipMemcpyWithStream(received.data(), near, received.size(), hipMemcpyDeviceToHost, stream);
  hipMemcpy(near + (4 << 20), near, 1 << 20, hipMemcpyDeviceToDevice);
  hipMemcpyPeer(far, 1, near, 0, 512 << 10);
  hipMemsetD32Async((hipDeviceptr_t)near, 0, 1000, stream);
  printf("%d\n", received.back());
}

// 100 nodes on two streams, launched 10 times.
static void graph() {
  hipStream_t streams[2];
  hipEvent_t events[2];
  hipGraph_t graph;
  hipGraphExec_t executable;
  for (int i = 0; i < 2; i++) hipStreamCreate(&streams[i]), hipEventCreate(&events[i]);
  hipStreamBeginCapture(streams[0], hipStreamCaptureModeGlobal);
  first<<<1, 1, 0, streams[0]>>>();
  hipEventRecord(events[0], streams[0]);
  hipStreamWaitEvent(streams[1], events[0], 0);
  for (int i = 0; i < 49; i++) first<<<1, 1, 0, streams[0]>>>(), second<<<2, 1, 0, streams[1]>>>();
  hipEventRecord(events[1], streams[1]);
  hipStreamWaitEvent(streams[0], events[1], 0);
  second<<<2, 1, 0, streams[0]>>>();
  hipStreamEndCapture(streams[0], &graph);
  hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0);
  for (int i = 0; i < 10; i++) hipGraphLaunch(executable, streams[0]);
  hipStreamSynchronize(streams[0]);
}

// Says when it has begun, and then launches every millisecond or so.
static void steady(int milliseconds) {
  signal(SIGINT, SIG_DFL);  // A shell has it ignored when it runs the tests in the background.
  first<<<1, 1>>>(), hipDeviceSynchronize();
  printf("%d\n", getpid()), fflush(stdout);
  auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(milliseconds);
  while (std::chrono::steady_clock::now() < end) first<<<1, 1>>>(), hipDeviceSynchronize(), usleep(1000);
}

// Four children that each see one GPU. Two are forked and two are spawned; one ends with `_exit`.
static void workers(char *self) {
  for (int worker = 0; worker < 4; worker++) {
    if (fork() != 0) continue;
    setenv(worker % 2 ? "HIP_VISIBLE_DEVICES" : "ROCR_VISIBLE_DEVICES", std::to_string(worker).c_str(), 1);
    if (worker >= 2) execl(self, self, "blocks", std::to_string(worker + 1).c_str(), nullptr);
    first<<<worker + 1, 1>>>();
    worker == 0 ? _exit(0) : exit(0);
  }
  while (wait(nullptr) > 0) {}
}

// A host function keeps the runtime's thread for signal handlers busy until a copy and a timed
// kernel on another stream are done. It gives up after 20 s.
static void blocked_handlers() {
  static std::atomic<int> stage;
  hipStream_t streams[2];
  hipEvent_t events[2];
  char *device, *host;
  void *no_arguments[1] = {};
  for (int i = 0; i < 2; i++) hipStreamCreate(&streams[i]), hipEventCreate(&events[i]);
  hipMalloc(&device, 4 << 20), hipHostMalloc(&host, 4 << 20);
  second<<<1, 1, 0, streams[0]>>>();
  hipStreamAddCallback(streams[0], [](hipStream_t, hipError_t, void *) {
    stage = 1;
    for (int i = 0; i < 20000 && stage == 1; i++) usleep(1000);
    stage = 3;
  }, nullptr, 0);
  while (stage == 0) usleep(1000);
  hipMemcpyAsync(device, host, 4 << 20, hipMemcpyHostToDevice, streams[1]);
  hipExtLaunchKernel((void *)first, 1, 1, no_arguments, 0, streams[1], events[0], events[1], 0);
  while (hipEventQuery(events[1]) == hipErrorNotReady) usleep(1000);
  puts(stage.exchange(2) == 1 ? "in time" : "too late");
  hipDeviceSynchronize();
}

// Two threads launch while two others fork children that leave at once, in each way.
static void fork_in_threads() {
  first<<<1, 1>>>();
  std::atomic<int> failures(0);
  std::vector<std::thread> threads;
  for (int t = 0; t < 2; t++) {
    threads.emplace_back([] {
      for (int i = 0; i < 1000; i++) second<<<1, 1>>>(), usleep(200);
    });
    threads.emplace_back([&] {
      for (int i = 0, status = 0; i < 30; i++) {
        int child = fork();
        if (child == 0) alarm(30), i % 2 ? _exit(7) : (void)execl("/bin/sh", "sh", "-c", "exit 7", nullptr);
        waitpid(child, &status, 0), failures += status != 7 << 8;
      }
    });
  }
  for (auto &thread : threads) thread.join();
  printf("%d failures\n", failures.load());
}

// Then says so, and returns 5.
static int storm(int launches) {
  alarm(3600);
  printf("%d\n", getpid()), fflush(stdout);
  for (int i = 1; i <= launches; i++) {
    first<<<1, 1>>>();
    if (i % 1000 == 0 || i == launches) hipDeviceSynchronize();
  }
  return puts("done"), 5;
}

// Of 30 launches, ten from number `from` on are watched as roctracer does. It prints how many of
// them HIP offered to its callback.
static void own_profiler(int from) {
  using Callback = int (*)(unsigned, unsigned, void *);
  static auto *name_of = (const char *(*)(unsigned))dlsym(RTLD_DEFAULT, "hipApiName");
  static int seen;
  auto set = (void (*)(Callback))dlsym(RTLD_DEFAULT, "hipRegisterTracerCallback");
  for (int i = 0; i < 30; i++) {
    if (i == from)
      set([](unsigned domain, unsigned id, void *) { return seen += domain == 3 && name_of(id) == std::string("hipLaunchKernel"), -1; });
    if (i == from + 10) set(nullptr);
    first<<<1, 1>>>();
  }
  printf("%d\n", seen);
}

// One thread launches without a break, and so is mostly within a call, while recording goes on and off.
static void toggled() {
  std::atomic<bool> is_over(false);
  first<<<1, 1>>>(), hipDeviceSynchronize();
  std::thread launcher([&] {
    for (int i = 1; !is_over; i++) first<<<1, 1>>>(), i % 200 ? hipSuccess : hipDeviceSynchronize();
  });
  for (int i = 0; i < 200; i++) usleep(300), hipProfilerStart(), usleep(300), hipProfilerStop();
  is_over = true, launcher.join();
}

// Times kernels by their own signals, pauses, and then times a wait of 5 ms with events until HIP
// has used each of its signals again. It says whether all those times were right.
static void times_after_pause() {
  hipEvent_t events[2];
  void *no_arguments[1] = {};
  for (auto &event : events) hipEventCreate(&event);
  for (int i = 0; i < 80; i++) hipExtLaunchKernel((void *)first, 1, 1, no_arguments, 0, nullptr, events[0], events[1], 0);
  hipDeviceSynchronize(), hipProfilerStop(), usleep(100000);
  float shortest = 1e9, milliseconds = 0;
  for (int i = 0; i < 40; i++) {
    hipEventRecord(events[0], nullptr), hipEventSynchronize(events[0]), usleep(5000);
    hipEventRecord(events[1], nullptr), hipEventSynchronize(events[1]);
    hipEventElapsedTime(&milliseconds, events[0], events[1]), shortest = std::min(shortest, milliseconds);
  }
  printf("%s\n", shortest >= 4.9 ? "right" : "wrong");
}

// The second stream waits for the first, and the host for an event and then a stream.
static void waits() {
  hipStream_t streams[2];
  hipEvent_t events[2];
  for (int i = 0; i < 2; i++) hipStreamCreate(&streams[i]), hipEventCreate(&events[i]);
  first<<<1, 1, 0, streams[0]>>>(), hipEventRecord(events[0], streams[0]);
  hipStreamWaitEvent(streams[1], events[0], 0);
  second<<<1, 1, 0, streams[1]>>>(), hipEventRecord(events[1], streams[1]);
  hipEventSynchronize(events[1]), hipStreamSynchronize(streams[0]);
  // The next event is likely to get the same address.
  hipEventDestroy(events[1]), hipEventCreate(&events[1]), hipEventRecord(events[1], nullptr);
}

// Copies of 1, 2, 3 and 4 MiB: twice from pageable memory, from pinned and from registered memory.
static void host_memories() {
  std::vector<char> pageable(4 << 20), registered(4 << 20);
  char *pinned, *device;
  hipMalloc(&device, 4 << 20), hipHostMalloc(&pinned, 4 << 20), hipHostRegister(registered.data(), 4 << 20, 0);
  int mebibytes = 0;
  for (char *host : {pageable.data(), pageable.data(), pinned, registered.data()})
    hipMemcpyAsync(device, host, ++mebibytes << 20, hipMemcpyHostToDevice, nullptr);
  hipDeviceSynchronize(), hipHostUnregister(registered.data());
}

extern "C" int scenario(int argc, char **argv) {
  alarm(90);  // A hang fails its test.
  std::string name = argv[1];
  int number = argc > 2 ? atoi(argv[2]) : 1;
  if (name == "every") on_every_device(number);
  if (name == "blocks") first<<<number, 1>>>();
  if (name == "early-exit") wait_for_the_second();
  if (name == "details") details();
  if (name == "transfers") transfers();
  if (name == "graph") graph();
  if (name == "blocked-handlers") blocked_handlers();
  if (name == "steady") steady(number);
  if (name == "workers") workers(argv[0]);
  if (name == "fork-in-threads") fork_in_threads();
  if (name == "storm") return storm(number);
  if (name == "nothing") device_count();
  if (name == "refused") {
    hipSetDevice(1), first<<<1, 4096>>>();
    printf("%s\n", hipGetErrorName(hipGetLastError()));
    second<<<1, 1>>>();
  }
  if (name == "fault") {
    hipSetDevice(1), first<<<1, 1>>>(), second<<<1, 1>>>(), first<<<1, 1>>>();
    hipDeviceSynchronize();
  }
  if (name == "hang") {
    wait_for_the_second();
    _exit(0);  // HIP 6 and later would wait for ever in `exit`.
  }
  if (name == "threads") {
    std::vector<std::thread> threads;
    for (int t = 1; t <= 4; t++)
      threads.emplace_back([t] {
        for (int i = 0; i < 2000; i++) first<<<t, 1>>>();
      });
    for (auto &thread : threads) thread.join();
  }
  if (name == "fork-after") {
    first<<<1, 1>>>();
    if (fork() == 0) _exit(0);
    wait(nullptr), second<<<1, 1>>>();
  }
  if (name == "in-exit-handler") {
    device_count(), atexit([] { second<<<1, 1>>>(); });
    first<<<1, 1>>>();
  }
  if (name == "quick-exit") first<<<1, 1>>>(), quick_exit(0);
  if (name == "busy-thread") {
    first<<<1, 1>>>();
    std::thread([] {
      for (;;) second<<<1, 1>>>(), usleep(5000);
    }).detach();
    _exit(0);
  }
  if (name == "overwrite-tools") setenv("HSA_TOOLS_LIB", "libanother.so", 1), first<<<1, 1>>>();
  if (name == "callback") own_profiler(number);
  if (name == "refused-on-stream") {
    hipStream_t stream = (hipStream_t)(size_t)number;  // 1 is hipStreamLegacy, and 2 hipStreamPerThread.
    if (number == 0) hipStreamCreate(&stream), hipStreamDestroy(stream);
    first<<<1, 4096, 0, stream>>>();
    printf("%s\n", hipGetErrorName(hipGetLastError()));
  }
  if (name == "times-after-pause") times_after_pause();
  if (name == "toggled") toggled();
  if (name == "waits") waits();
  if (name == "host-memories") host_memories();
  for (int blocks = 1; name == "three" && blocks <= 3; blocks++) first<<<blocks, 1>>>(), hipDeviceSynchronize();
  if (name == "crash") steady(300), *(volatile int *)8 = 0;
  if (name == "fill-disk") {
    steady(100);
    rlimit limit = {64, 64};
    setrlimit(RLIMIT_FSIZE, &limit);
    steady(300);
    return 5;
  }
  return 0;
}

// Python extensions do this: they use the GPU while the loader holds its lock.
__attribute__((constructor)) static void in_constructor() {
  if (!getenv("START_IN_CONSTRUCTOR")) return;
  device_count();
  // The tracer waits for its own thread to have made the log.
  if (DIR *logs = opendir("profile/logs"))
    while (dirent *entry = readdir(logs)) puts(entry->d_name);
}

int main(int argc, char **argv) { return scenario(argc, argv); }
