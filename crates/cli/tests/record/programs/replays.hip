// replays NAME: a rank of a job whose collectives are not simply launched by their calls.
#include <string>

#include "rank.h"

static ncclComm_t communicator;
static hipStream_t stream;
static void *buffer;

// For a communicator that does not block.
static void await(ncclResult_t status) {
  if (status != ncclInProgress) CHECK(status);
  do usleep(200), ncclCommGetAsyncError(communicator, &status);
  while (status == ncclInProgress);
  CHECK(status);
}

// Two collectives are captured and replayed twice, and then three times more with recording on.
static void graph() {
  hipGraph_t captured;
  hipGraphExec_t instance;
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal));
  CHECK(ncclAllReduce(buffer, buffer, 1000, ncclFloat, ncclSum, communicator, stream));
  CHECK(ncclAllReduce(buffer, buffer, 2000, ncclFloat, ncclSum, communicator, stream));
  CHECK(hipStreamEndCapture(stream, &captured));
  CHECK(hipGraphInstantiate(&instance, captured, nullptr, nullptr, 0));
  for (int i = 0; i < 5; i++) {
    if (i == 2) (void)hipProfilerStart();
    CHECK(hipGraphLaunch(instance, stream)), CHECK(hipStreamSynchronize(stream));
  }
  CHECK(hipGraphExecDestroy(instance)), CHECK(hipGraphDestroy(captured));
}

int main(int, char **argv) {
  alarm(300);
  std::string name = argv[1];
  CHECK(hipSetDevice(world_rank())), CHECK(hipStreamCreate(&stream));
  buffer = device_buffer();
  ncclConfig_t settings = NCCL_CONFIG_INITIALIZER;
  settings.blocking = name != "nonblocking";
  await(ncclCommInitRankConfig(&communicator, world_size(), shared_id(), world_rank(), &settings));
  if (name == "graph") graph();
  if (name == "nonblocking") {
    await(ncclAllReduce(buffer, buffer, 1000, ncclFloat, ncclSum, communicator, stream));
    await(ncclAllToAll(buffer, (char *)buffer + (8 << 20), 3000, ncclFloat, communicator, stream));
  }
  CHECK(hipStreamSynchronize(stream));
  CHECK(ncclCommDestroy(communicator));
}
