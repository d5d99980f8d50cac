// halo SLOW ring|all: ranks compute, pack and exchange. Rank SLOW packs for 50 ms, and the others for
// 1 ms. Rank 1 also takes a second longer to set itself up.
#include <hip/hip_runtime.h>
#include <mpi.h>
#include <unistd.h>

__global__ void stencil() {}

__attribute__((noinline)) void pack(int milliseconds) {
  if (usleep(1000 * milliseconds)) abort();  // packs
}

int main(int count, char **arguments) {
  int rank, size, devices;
  double sent[100] = {}, received[100];
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &size);
  hipGetDeviceCount(&devices), hipSetDevice(rank % devices);
  stencil<<<1, 1>>>();
  if (rank == 1) sleep(1);
  for (int step = 0; step < 12; step++) {
    stencil<<<1, 1>>>();
    hipDeviceSynchronize();
    pack(rank == atoi(arguments[1]) ? 50 : 1);
    if (arguments[2][0] == 'a') {
      MPI_Allreduce(sent, received, 100, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
      continue;
    }
    MPI_Request requests[4];
    for (int side = 0; side < 2; side++) {
      int peer = (rank + (side ? 1 : size - 1)) % size;
      MPI_Irecv(received + 50 * side, 50, MPI_DOUBLE, peer, side, MPI_COMM_WORLD, &requests[side]);
      MPI_Isend(sent, 50, MPI_DOUBLE, peer, 1 - side, MPI_COMM_WORLD, &requests[2 + side]);
    }
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
  }
  MPI_Finalize();
}
