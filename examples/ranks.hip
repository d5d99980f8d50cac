// Each rank smooths its part of a grid. One of them also does a chore that holds the others up.
//
//   hipcc -O2 -g ranks.hip $(mpicxx -show | cut -d' ' -f2-) -o ranks
#include <hip/hip_runtime.h>
#include <mpi.h>

#include <algorithm>
#include <random>
#include <vector>

constexpr int CELLS = 1 << 20;

__global__ void smooth(float *cells) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  cells[i] = 0.9f * cells[i] + 0.1f;
}

__attribute__((noinline)) float median_of_probes() {
  std::vector<float> probes(CELLS / 4);
  std::generate(probes.begin(), probes.end(), std::minstd_rand());
  std::sort(probes.begin(), probes.end());
  return probes[probes.size() / 2];
}

int main(int count, char **arguments) {
  int rank, gpus;
  float *cells, median = 0;
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (hipGetDeviceCount(&gpus) || hipSetDevice(rank % gpus) || hipMalloc(&cells, CELLS * sizeof(float))) return 1;
  for (int step = 0; step < 20; step++) {
    smooth<<<CELLS / 256, 256>>>(cells);
    if (hipDeviceSynchronize()) return 1;
    if (rank == 2) median = median_of_probes();
    MPI_Bcast(&median, 1, MPI_FLOAT, 2, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  MPI_Finalize();
}
