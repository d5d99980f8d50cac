// server: does what each line of its input says, and answers it with a line. Steps are as in
// launches.hip, but it waits for no kernel.
//
//   first=N second=N gpu=N     launch that kernel with N workgroups; go on there
//   push=NAME pop pause resume roctx
//   allocate=MB free           device memory
//   sleep=MS wait
//
// As a library, `launch` is its one step for Python.
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <iostream>
#include <sstream>
#include <string>

extern "C" {
int roctxRangePushA(const char *), roctxRangePop();
int roctxProfilerPause(uint64_t), roctxProfilerResume(uint64_t);
}

__global__ void first() {}
__global__ void second() {}

static hipStream_t capturing;

extern "C" void launch(int workgroups) { first<<<workgroups, 1, 0, capturing>>>(); }

// Captures what `work` launches, resumes recording, and replays that twice.
extern "C" void capture_and_replay(void (*work)()) {
  hipGraph_t graph;
  hipGraphExec_t instance;
  hipStreamCreate(&capturing), hipStreamBeginCapture(capturing, hipStreamCaptureModeGlobal);
  work();
  hipStreamEndCapture(capturing, &graph), hipGraphInstantiate(&instance, graph, nullptr, nullptr, 0);
  hipProfilerStart(), hipGraphLaunch(instance, capturing), hipGraphLaunch(instance, capturing);
  hipStreamSynchronize(capturing);
}

int main() {
  alarm(90);  // A hang fails its test.
  void *memory = nullptr;
  for (std::string line; getline(std::cin, line); std::cout << "done" << std::endl) {
    std::istringstream steps(line);
    for (std::string step; steps >> step;) {
      std::string name = step.substr(0, step.find('=')), value = step.substr(step.find('=') + 1);
      int number = atoi(value.c_str());
      if (name == "first") launch(number);
      if (name == "second") second<<<number, 1>>>();
      if (name == "gpu") hipSetDevice(number);
      if (name == "push") roctxRangePushA(value.c_str());
      if (name == "pop") roctxRangePop();
      if (name == "pause") roctxProfilerPause(0);
      if (name == "resume") roctxProfilerResume(0);
      if (name == "allocate") hipMalloc(&memory, number * 1000000ul);
      if (name == "free") hipFree(memory);
      if (name == "sleep") usleep(1000 * number);
      if (name == "wait") hipDeviceSynchronize();
    }
  }
}
