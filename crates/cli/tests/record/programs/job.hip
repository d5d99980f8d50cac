// job WHAT: one rank of a parallel job.
//
//   train     steps of one kernel and an all-reduce
//   dawdle    the same, and before each all-reduce rank 1 sleeps for 0.3 s
//   kinds     collectives of several kinds, a group and a split
//   every     each of RCCL's collectives once
//   one       one process with two GPUs, the second through dlsym as with ctypes
//   crowded   a kernel on the first GPU, and none on the last rank
#include <dlfcn.h>

#include <string>

#include "rank.h"

__global__ void forward() {}

static void one_process() {
  ncclComm_t all[2];
  void *data[2];
  CHECK(ncclCommInitAll(all, 2, nullptr));
  for (int gpu : {0, 1}) CHECK(hipSetDevice(gpu)), data[gpu] = device_buffer();
  void *looked_up = dlsym(dlopen("librccl.so.1", RTLD_NOW), "ncclAllReduce");
  using AllReduce = decltype(ncclAllReduce);
  AllReduce *all_reduce[] = {ncclAllReduce, (AllReduce *)looked_up};
  CHECK(ncclGroupStart());
  for (int gpu : {0, 1}) CHECK(all_reduce[gpu](data[gpu], data[gpu], 10, ncclFloat32, ncclSum, all[gpu], nullptr));
  CHECK(ncclGroupEnd());
  for (int gpu : {0, 1}) CHECK(hipSetDevice(gpu)), CHECK(hipDeviceSynchronize());
  printf("%d\n", ncclAllReduce(data[0], data[0], 10, (ncclDataType_t)-1, ncclSum, all[0], nullptr));
  for (ncclComm_t communicator : all) CHECK(ncclCommDestroy(communicator));
}

static void train(ncclComm_t world, bool dawdles) {
  void *gradients = device_buffer();
  for (int step = 0; step < 12; step++) {
    forward<<<1, 1>>>();
    if (dawdles) CHECK(hipDeviceSynchronize()), usleep(300000);
    CHECK(ncclAllReduce(gradients, gradients, 2000000, ncclFloat32, ncclSum, world, nullptr));
  }
}

static void kinds(ncclComm_t world, int rank, int size) {
  void *from = device_buffer(), *to = device_buffer();
  ncclComm_t half;
  CHECK(ncclCommSplit(world, rank % 2, rank, &half, nullptr));
  // The halves take turns, since the virtual node tells communicators apart by their size alone.
  if (rank % 2 == 0) CHECK(ncclAllReduce(from, to, 7, ncclFloat32, ncclSum, half, nullptr));
  CHECK(ncclBcast(from, 100, ncclInt8, 1, world, nullptr));
  CHECK(ncclAllGather(from, to, 1000, ncclBfloat16, world, nullptr));
  CHECK(ncclGroupStart());
  for (int peer = 0; peer < size; peer++) {
    CHECK(ncclSend(from, 50, ncclFloat32, peer, world, nullptr));
    CHECK(ncclRecv(to, 50, ncclFloat32, peer, world, nullptr));
  }
  CHECK(ncclGroupEnd());
  if (rank % 2 == 1) CHECK(ncclAllReduce(from, to, 7, ncclFloat32, ncclSum, half, nullptr));
  CHECK(hipDeviceSynchronize());
  CHECK(ncclCommDestroy(half));
}

// For two ranks. No two collectives have the same number of elements.
static void every(ncclComm_t world) {
  void *from = device_buffer(), *to = device_buffer();
  size_t counts[] = {800, 800}, offsets[] = {0, 800};
  CHECK(ncclAllReduce(from, to, 100, ncclFloat32, ncclSum, world, nullptr));
  CHECK(ncclAllGather(from, to, 200, ncclFloat16, world, nullptr));
  CHECK(ncclReduceScatter(from, to, 300, ncclFloat64, ncclSum, world, nullptr));
  CHECK(ncclBroadcast(from, to, 400, ncclInt8, 0, world, nullptr));
  CHECK(ncclReduce(from, to, 500, ncclInt32, ncclMax, 1, world, nullptr));
  CHECK(ncclAllToAll(from, to, 600, ncclBfloat16, world, nullptr));
  CHECK(ncclGather(from, to, 700, ncclInt64, 0, world, nullptr));
  CHECK(ncclAllToAllv(from, counts, offsets, to, counts, offsets, ncclFloat32, world, nullptr));
  CHECK(ncclScatter(from, to, 900, ncclUint8, 1, world, nullptr));
}

extern "C" int job(int, char **argv) {
  alarm(600);  // A hang fails its test.
  std::string what = argv[1];
  int rank = world_rank(), size = world_size(), devices;
  if (what == "one") return one_process(), 0;
  if (what == "crowded" && rank == size - 1) return 0;
  CHECK(hipGetDeviceCount(&devices));
  CHECK(hipSetDevice(what == "crowded" ? 0 : rank % devices));
  forward<<<1, 1>>>();
  CHECK(hipDeviceSynchronize());
  if (what == "crowded") return 0;

  ncclComm_t world;
  CHECK(ncclCommInitRank(&world, size, shared_id(), rank));
  if (what == "train" || what == "dawdle") train(world, what == "dawdle" && rank == 1);
  if (what == "kinds") kinds(world, rank, size);
  if (what == "every") every(world);
  CHECK(hipDeviceSynchronize());
  return ncclCommDestroy(world);
}

int main(int argc, char **argv) { return job(argc, argv); }
